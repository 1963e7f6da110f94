"""Under torch.compile, a call of a fused function is one node of the graph, or else a break."""

import random
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch._dynamo.exc import Unsupported

import fusersym as fs
from fusersym.errors import LaunchError

pytestmark = pytest.mark.filterwarnings("ignore")
Pair = namedtuple("Pair", "first second")
SCALE, TABLE = 2.0, np.ones(3, np.float32)
scaled = fs.fuse(lambda x: x * SCALE)


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


def compiled(function, backend="eager", **options):
    """The compiled function, with the ``graphs`` that have been made of it."""
    graphs, inner = [], torch._dynamo.lookup_backend(backend)

    def recording(graph, inputs):
        graphs.append(graph)
        return inner(graph, inputs)

    result = torch.compile(function, backend=recording, **{"fullgraph": True, **options})
    result.graphs = graphs
    return result


def calls(graph):
    return [x for x in graph.graph.nodes if "fusersym.call" in str(x.target)]


def values(*shape, device="cpu"):
    return torch.arange(float(np.prod(shape)), device=device).reshape(shape)


def test_a_call_is_one_node(device):
    f, x = compiled(lambda x: scaled(x - 1) + scaled(x), "aot_eager"), values(3, device=device)
    assert f(x).tolist() == [-2, 2, 6] and f(x + 1).tolist() == [2, 6, 10]
    assert [len(calls(graph)) for graph in f.graphs] == [2]


def test_shapes_stay_symbolic(device):
    fused = fs.fuse(lambda x, y, n: np.concatenate([x + y, x[:n]])[1::2].T, order="F")
    f = compiled(lambda x, y, n: fused(x, y, n) * 1, "aot_eager", dynamic=True)
    for rows, columns, n in (7, 4, 3), (9, 5, 4), (12, 3, 2):
        x, y = values(rows, columns, device=device), values(columns, device=device)
        found = f(x, y, n)
        assert torch.equal(found, torch.cat([x + y, x[:n]])[1::2].T)
        assert found.stride() == (1, columns)
    assert len(f.graphs) == 1


def test_a_branch_on_a_size_or_a_number_becomes_a_guard():
    fused = fs.fuse(lambda x, n: x[:0, None] if x.shape[0] > 4 and np.sqrt(n) > 2 else x[:0])
    f = compiled(lambda x, n: fused(x, n).ndim, dynamic=True)
    assert [f(values(size), n) for size, n in [(6, 9), (3, 9), (7, 3)]] == [2, 1, 1]


def test_arguments_and_results_of_every_kind():
    options = SimpleNamespace(shift=1)

    @fs.fuse
    def fused(pair, weights, by, dtype, how, *, mode="negate", flag=False, gain=3):
        y = (pair.first * weights + by["x"] * gain + how.shift) * pair.second
        return {"y": (-y if mode == "negate" and flag else y).astype(dtype), "z": [None, (y,)]}

    def model(x, a):
        return fused(Pair(x, a), [1, 2, 3], {"x": x}, np.int16, options, flag=True)

    f, x = compiled(model), values(3)
    for a, options.shift in (2.0, 1), (-1.0, 1):
        want = (x.numpy() * [4, 5, 6] + options.shift) * a
        found = f(x, a)
        assert found["y"].dtype == torch.int16 and found["y"].tolist() == (-want).tolist()
        assert found["z"][0] is None and found["z"][1][0].tolist() == want.tolist()


def multiplier(gain):
    return lambda x: x * gain


def test_each_fused_function_and_each_closure_has_its_own_graph():
    apply = fs.fuse(lambda g, x: g(x))
    f = compiled(lambda fused, plain, x: fused(x) + apply(plain, x))
    for gain in 2.0, 3.0:
        times = multiplier(gain)
        assert f(fs.fuse(times), times, values(3)).tolist() == [0, 2 * gain, 4 * gain]


class Layer:
    gain = 2.0

    @fs.fuse
    def scaled(self, x, shape):
        return Pair((x * self.gain).reshape(shape), None)


def test_a_method():
    layer = Layer()
    found = compiled(lambda x: layer.scaled(x, x.shape))(values(3))
    assert found.first.tolist() == [0, 2, 4] and found.second is None


def test_outside_state_is_never_stale(monkeypatch):
    f = compiled(lambda x: scaled(x) + 1)
    assert f(values(3)).tolist() == [1, 3, 5]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert f(values(3)).tolist() == [1, 4, 7] and len(f.graphs) == 1
    monkeypatch.setitem(globals(), "SCALE", np.ones((2, 1)))
    with pytest.raises(LaunchError, match="other shapes or types"):
        f(values(3))


def test_a_write_by_the_compiled_code_is_seen(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    monkeypatch.setitem(globals(), "TABLE", np.ones(3, np.float32))
    holder, cell = SimpleNamespace(gain=1.0), 1.0

    def of_global(x):
        global SCALE
        SCALE = 5.0
        return scaled(x)

    def of_attribute(x, f=fs.fuse(lambda x: x * holder.gain)):  # noqa: B008
        holder.gain = 5.0
        return f(x)

    def of_cell(x, f=fs.fuse(lambda x: x * cell)):  # noqa: B008
        nonlocal cell
        cell = 5.0
        return f(x)

    def of_array(x, f=fs.fuse(lambda x: x * TABLE)):  # noqa: B008
        TABLE[:] = 5.0
        return f(x)

    for model in of_global, of_attribute, of_cell, of_array:
        backend = "aot_eager" if model is of_array else "eager"
        found = compiled(model, backend, fullgraph=False)(values(3))
        assert found.tolist() == [0, 5, 10], model.__name__


def doubled_in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (doubled_in_place, "writes to an argument"),
        (lambda x: x * (random.random() // 1 + 2), "random.random"),
    ],
)
def test_what_cannot_be_an_operator_is_a_break(function, reason):
    fused = fs.fuse(function)
    f = compiled(lambda x: fused(x - 1) + 1, fullgraph=False)
    assert [f(values(3) + k).tolist() for k in (0, 1)] == [[-1, 1, 3], [1, 3, 5]]
    assert len(f.graphs) == 2 and not any(map(calls, f.graphs))
    with pytest.raises(Unsupported, match=reason):
        compiled(lambda x: fused(x) + 1)(values(3))


def test_gradients_are_refused_and_never_left_out():
    x = values(3).requires_grad_()
    with pytest.raises(LaunchError, match="requires gradients"):
        compiled(lambda x: scaled(x + 1) + x, fullgraph=False)(x)
    with pytest.raises(Unsupported, match="requires gradients"):
        compiled(lambda x: scaled(x) + x)(x)
    f = compiled(lambda x: scaled(x))
    with torch.no_grad():
        assert f(x).tolist() == [0, 2, 4]
    with pytest.raises(LaunchError, match="requires gradients"):
        f.graphs[0](x)


def test_inside_an_autograd_function(device):
    slope = fs.fuse(lambda x, g: g * SCALE)

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return scaled(x)

        @staticmethod
        def backward(context, g):
            return slope(*context.saved_tensors, g)

    x = values(3, device=device).requires_grad_()
    y = compiled(lambda x: Scaled.apply(x * x) * x, "aot_eager", dynamic=True)(x)
    y.backward(torch.ones_like(y))
    assert y.tolist() == [0, 2, 16] and x.grad.tolist() == [0, 6, 24]


def test_the_kernels_of_a_node():
    from fusersym.torch_operator import operator_kernels

    f = compiled(lambda x: scaled(x))
    f(x := values(3))
    name, [node], integers = calls(f.graphs[0])[0].args
    for tensor in x, node.meta["example_value"]:
        [kernel] = operator_kernels(name, [tensor], integers, device="cuda")
        assert kernel.source() == scaled.kernels(x, device="cuda")[0].source()
