"""An input that is written may overlap another in any call, whichever call was traced."""

import itertools

import pytest
import torch

from fusersym.pytorch import graphs, sharing
from fusersym.pytorch.backend import backend

FUNCTIONS = {
    "a write that reads the other": lambda a, b: a.copy_(b.flip(0) * 2).sum(),
    "a read after the write": lambda a, b: (a.add_(1), b * 2)[1],
    "a view of what is written": lambda a, b: b.copy_(a + 1).unflatten(1, (2, -1)),
    "two writes": lambda a, b: (a.add_(1).sum(), b.mul_(2).sum()),
}
#: From two arrays, the arguments of a call.
CALLS = {
    "apart": lambda x, y: (x[1:], y[1:]),
    "ahead": lambda x, y: (x[1:], x[:-1]),
    "behind": lambda x, y: (x[:-1], x[1:]),
    "equal": lambda x, y: (x[1:], x[1:]),
    "by two storages": lambda x, y: (x[1:], torch.from_dlpack(x[:-1].detach())),
}


@pytest.mark.parametrize("traced", ["apart", "ahead"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_call_has_eagers_results_and_writes(name, traced, device):
    torch.compiler.reset()
    compiled = torch.compile(FUNCTIONS[name], backend=backend)
    for call in traced, *CALLS:
        outcomes = []
        for function in compiled, FUNCTIONS[name]:
            x, y = (torch.arange(90.0, device=device).view(9, 10) * k for k in (1, 2))
            outcomes.append((function(*CALLS[call](x, y)), x, y))
        torch.testing.assert_close(*outcomes, atol=0, rtol=0)


def test_a_write_that_autograd_follows_is_in_its_turn():
    def outcome(function, call):
        w = torch.arange(5.0, requires_grad=True)
        y = function(*CALLS[call](w * 2, w * 3))
        return y, torch.autograd.grad(y.square().sum(), w)

    function = FUNCTIONS["a read after the write"]
    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend)
    for call in "apart", "ahead":
        torch.testing.assert_close(outcome(compiled, call), outcome(function, call))


def test_parts_of_one_buffer_that_do_not_meet_are_fused():
    x, seen = torch.zeros(4, 8), []
    torch.compiler.reset()
    compiled = torch.compile(lambda a, b: a.add_(b + 1).sum(), backend=backend)
    assert compiled(x[:, :4], x[:, 4:]) == 16
    token = graphs.OBSERVER.set(lambda graph, inputs: seen.append(graph) or graph.module(inputs))
    try:
        assert compiled(x[:, :4], x[:, 4:]) == 32 and seen
    finally:
        graphs.OBSERVER.reset(token)


def test_overlaps_are_those_of_the_elements():
    x = torch.arange(12)
    parts = [x[a:b:step] for a in (0, 1, 6) for b in (1, 6, 12) for step in (1, 2)]
    for some in itertools.combinations(parts, 3):
        for writes in (True, False, False), (False, False, True):
            own = {*some[writes.index(True)].tolist()}
            others = {
                n for part, k in zip(some, writes, strict=True) if not k for n in part.tolist()
            }
            assert sharing.meet(some, writes) == bool(own & others)


#: In each, the gradient of ``w`` needs what ``y`` held before the write.
RECOMPUTED = {
    "the input": lambda y, w: ((y * 2 * w).sin(), y.sub_(3))[0],
    "a view of it": lambda y, w: ((y[1:].t().exp() * w[:, None]).cos(), y.mul_(0.5))[0],
    "a write to a view": lambda y, w: ((y.tril() * w).square(), y[::2].zero_())[0],
    "before and after": lambda y, w: ((y + 1) * w).sin() * (y.add_(1) * 2 * w).cos(),
    "a write that autograd follows": lambda y, w: ((y * 2 * w).sin(), y.add_(w))[0],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", RECOMPUTED)
def test_gradients_come_from_an_input_as_it_was_before_a_write(name, dynamic, device):
    torch.compiler.reset()
    outcomes = []
    for function in (
        torch.compile(RECOMPUTED[name], backend=backend, dynamic=dynamic),
        RECOMPUTED[name],
    ):
        y = torch.linspace(0, 2, 84, device=device).view(6, 14)[:, : 7 if dynamic else None]
        w = torch.linspace(0, 1, y.shape[1], device=device, requires_grad=True)
        result = function(y, w)
        outcomes.append((result, torch.autograd.grad(result.sum(), w), y))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    "write",
    [lambda x, w: x.mul_(3), lambda x, w: x[1:-1].add_(1), lambda x, w: x.copy_(x.flip(0) * w)],
)
def test_a_returned_view_of_a_written_input_is_of_that_input(write, trains, device):
    """Torch tests no offset before it reuses a graph. The other output has the same values."""

    def function(x, w):
        tripled = x * 3
        write(x, w)
        halves = x.unflatten(1, (2, -1)).chunk(2, 1)
        return halves[1], x[:, x.shape[1] // 2 :], tripled[1:], x.sum() * w

    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, dynamic=True)
    for place in slice(0, 48), slice(1, 49), slice(2, 98, 2):
        outcomes = []
        for call in compiled, function:
            memory = torch.arange(100.0, device=device)
            w = torch.tensor(2.0, device=device, requires_grad=trains)
            results = call(memory[place].view(2, 6, 4).detach(), w)
            outcomes.append(
                (results, memory, [y.data_ptr() - memory.data_ptr() for y in results[:2]])
            )
        torch.testing.assert_close(*outcomes, atol=0, rtol=0)


def test_equal_outputs_have_their_own_memory(device):
    def function(x):
        first, second = x.sort().values, x.sort().values
        return first, second[1:], second, x.max(0).values.unsqueeze(0), x.max(0).values

    x = torch.randn(3, 5, device=device, requires_grad=True)
    results = torch.compile(function, backend=backend)(x)
    torch.testing.assert_close(results, function(x))
    places = [y.untyped_storage().data_ptr() for y in results]
    assert [*map(places.index, places)] == [0, 1, 1, 3, 4]


@pytest.mark.parametrize("trains", [False, True])
def test_a_write_to_a_detached_input_passes_its_gradient_on(trains):
    def function(x, y):
        return x.detach().sub_(y * y)[1:]

    x, y = torch.zeros(3, requires_grad=trains), torch.tensor([1.0, 2, 3], requires_grad=True)
    torch.compiler.reset()
    torch.compile(function, backend=backend)(x, y).sum().backward()
    assert (x.tolist(), x.grad, y.grad.tolist()) == ([-1, -4, -9], None, [0, -4, -6])
