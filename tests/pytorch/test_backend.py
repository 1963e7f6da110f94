"""What a user of ``torch.compile`` relies on, beyond the value of each operator."""

import copy
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.pytorch import padding, regions
from fusersym.pytorch.backend import backend
from fusersym.pytorch.graphs import FusedGraph
from tests.pytorch import eager

pytestmark = pytest.mark.filterwarnings("error:A fusion is left to ATen")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up = nn.LayerNorm(12), nn.Linear(12, 12)

    def forward(self, x):
        return x + F.gelu(self.up(self.norm(x)))


def test_equal_layers_share_their_kernels_and_are_named_apart():
    model, x = nn.Sequential(*(Block() for _ in range(4))), torch.randn(3, 5, 12)
    with torch.no_grad():
        kernels = fs.torch_kernels(model, x, device="cuda")
    assert kernels[1].schedule is kernels[2].schedule is kernels[3].schedule
    assert "1.norm" in kernels[1].name and "2.norm" in kernels[2].name
    assert f"test_backend.py:{Block.forward.__code__.co_firstlineno + 1}" in kernels[1].name
    kernels = fs.torch_kernels(model[0], x, device="cuda", backward=True)
    assert kernels[-1].name.startswith("backward of")
    assert (kernels.share, kernels.products["addmm"], kernels.left) == (1, 1, {})
    assert all(k.verify().ok for k in kernels)
    assert all(p.grad is None for p in model.parameters())


def test_a_listing_says_what_is_left_and_changes_nothing():
    def function(x):
        x.mul_(2)
        return model(x).sort().values.cummin(0).values

    model, x = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5)), torch.randn(6, 4)
    before = x.clone(), torch.get_rng_state()
    kernels = fs.torch_kernels(function, x)
    assert kernels.left == {"sort": 1, "cummin": 1, "native_dropout": 1} and 0.5 < kernels.share < 1
    assert "not in the table" in kernels.summary().text()
    assert torch.equal(x, before[0]) and torch.equal(torch.get_rng_state(), before[1])
    assert model[0].num_batches_tracked == 0 and not model[0].running_mean.any()


def test_a_listed_kernel_runs():
    x = torch.randn(6, 9)
    [kernel] = fs.torch_kernels(lambda x: x.softmax(-1), x)
    longer = torch.randn(8, 9)
    torch.testing.assert_close(kernel(longer), longer.softmax(-1))


def test_training_draws_eagers_numbers_and_updates_its_statistics(device):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.3)
    model = nn.Sequential(*layers).to(device, torch.float64, memory_format=torch.channels_last)
    twin = copy.deepcopy(model)
    compiled = torch.compile(model, backend=backend, dynamic=True, fullgraph=True)
    for batch, side in (2, 7), (5, 9):
        x = torch.randn(batch, 3, side, side, device=device, dtype=torch.float64)
        results = []
        for call in compiled, twin:
            torch.manual_seed(batch)
            results.append(call(x))
            results[-1].square().sum().backward()
        torch.testing.assert_close(*results, check_stride=True)
        torch.testing.assert_close(model.state_dict(), twin.state_dict())
        torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, twin)))


@pytest.mark.parametrize("drift", [0, 1000])
def test_long_columns_keep_their_variance_beside_a_large_mean(device, drift):
    """The drift puts the first rows, which are the sample, as far from the mean as can be."""
    x = 1e4 + torch.randn(8000, 6, device=device)
    x[:500] += drift
    x[-1, 0] = torch.inf
    variance, mean = torch.compile(torch.var_mean, backend=backend)(x, 0)
    truths = torch.var_mean(x[:, 1:].double(), 0)
    torch.testing.assert_close(
        (variance[1:].double(), mean[1:].double()), truths, rtol=4e-6, atol=0
    )
    assert variance[0].isnan() and not mean[0].isfinite()


def test_the_buffers_of_each_batch_norm_take_one_launch():
    layers = (x for n in (4, 6, 8) for x in (nn.Conv2d(n - 2, n, 1), nn.BatchNorm2d(n)))
    kernels = fs.torch_kernels(nn.Sequential(*layers), torch.randn(3, 2, 5, 7), device="cuda")
    updates = [k for k in kernels if "running_mean" in k.source()]
    assert len(updates) == 3 and len({k.source() for k in updates}) == 1
    assert all(name in updates[0].source() for name in ("running_var", "num_batches_tracked"))
    assert updates[0].verify().status == "proved"


def test_a_sum_reads_a_large_transpose_that_is_stored():
    def function(x):
        y = x.exp().transpose(1, 2).contiguous()
        return y, y.sum((0, 1))

    tiles, total = fs.torch_kernels(function, torch.randn(32, 196, 256), device="cuda")
    assert tiles.parameters.keys() >= {"height", "width"} and "exp(" not in total.source()


def test_every_window_of_a_poolings_gradient_is_read_in_vectors(device):
    def function(x):
        return F.max_pool2d(x, 3, 2, 1)

    x = torch.randn(3, 10, 12, 8).permute(0, 3, 1, 2).requires_grad_()
    backward = fs.torch_kernels(function, x, device="cuda", backward=True)[-1]
    assert backward.source().count("load_vector(") % 8 == 0 and "= x[" not in backward.source()
    eager.check(function, x.detach().to(device).requires_grad_(), dynamic=True)


def saved_by(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        torch.compile(function, backend=backend)(*arguments)
    return [(x.dtype, tuple(x.shape)) for x in saved]


def test_max_pooling_saves_a_byte_for_each_window(device):
    x = torch.randn(2, 3, 12, 10, device=device, requires_grad=True)
    saved = saved_by(lambda x: F.max_pool2d(x, 3, 2, 1), x)
    assert saved == [(x.dtype, x.shape), (torch.int8, (2, 3, 6, 5))]


@pytest.mark.parametrize(
    "window",
    [
        ((2, 3), (1, 2), (1, 0), (3, 2), False),
        ((3, 2), (4, 3), (1, 1), (1, 2), True),
        ((1, 4), (2, 1), (0, 2), 1, True),
        (12, 12, 3, 1, True),
        (9, 1, 4, 1, False),
        (3, 3, 1, 4, False),
    ],
)
def test_a_poolings_gradient_goes_to_the_winners(device, window):
    """A window of 12 has too many taps for a byte, and one of 9 too many to unroll.

    With channels last on a GPU, torch has the image's first element win each window of -inf.
    """
    x = torch.randn(2, 3, 14, 13, device=device).round()
    channels_last = x.contiguous(memory_format=torch.channels_last)
    x[0, 0] = -torch.inf
    channels_last[0, 0] = -torch.inf if device == "cpu" else -9
    for y in x, channels_last, x[0, :, :, :7]:
        eager.check(lambda x: F.max_pool2d(x, *window), y.requires_grad_(), measure="exact")


def test_a_backward_pass_does_not_check_the_same_indices_again():
    def function(table, ids, x):
        return (table[ids] + x).softmax(-1)

    table, x = torch.randn(9, requires_grad=True), torch.randn(50, 4, 6, requires_grad=True)
    ids = torch.randint(-9, 9, (4, 6))
    kernels = fs.torch_kernels(function, table, ids, x, device="cuda", backward=True)
    assert [k.name.startswith("backward") for k in kernels if "check" in k.source()] == [False]
    eager.check(function, table, ids, x)
    with pytest.raises(IndexError):
        torch.compile(function, backend=backend)(table, ids + 9, x)


def test_sizes_that_are_multiples_of_one_batch_stay_related():
    def function(x, w):
        tokens = x.view(-1, 6) @ w
        return tokens.view(4 * x.shape[0], 3, 2, -1).permute(0, 2, 1, 3).exp().contiguous()

    x, w = torch.randn(5, 72), nn.Parameter(torch.randn(6, 16), requires_grad=False)
    torch._dynamo.mark_static(x, 1)
    [kernel] = fs.torch_kernels(function, x, w)
    assert [str(n).isdigit() for n in kernel.outputs[0].shape] == [False, True, True, True]
    eager.check(function, x, w, dynamic=True)


def test_an_output_is_no_view_and_may_be_changed(device):
    def function(x, w):
        return (x @ w).view(2, 2, 3).clone(), x.t().exp().double()

    x = torch.randn(4, 3, device=device, requires_grad=True)
    results = torch.compile(function, backend=backend)(x, torch.eye(3, device=device))
    assert [y._base for y in results] == [None, None]
    sum(y.mul_(2).sum() for y in results).backward()
    torch.testing.assert_close(x.grad, 2 + 2 * x.detach().exp())


def test_a_copy_of_a_part_does_not_keep_the_whole(device):
    x = torch.randn(50, 50, device=device)
    part = torch.compile(lambda x: (x @ x)[:2].clone(), backend=backend)(x)
    assert part.untyped_storage().nbytes() == part.nbytes


def test_a_conversion_has_the_strides_of_the_copy_before_it(device):
    x = torch.randn(5, 3, 4, device=device).permute(1, 2, 0)
    eager.check(lambda x: (x.contiguous().double(), x.contiguous().half().sort(1)[0]), x)


def test_an_empty_part_of_one_element(device):
    eager.check(lambda x: (x + 1)[1:], torch.ones(1, 1, device=device))


def test_a_write_follows_every_read_of_its_input(device):
    def function(x, y):
        old = x.clone()
        x.copy_(x.view(4, 6).t().reshape(24) + y)
        y.copy_(y.as_strided((24,), (0,), 3) * old)
        return old.flip(0)

    eager.check(function, torch.randn(24, device=device), torch.randn(24, device=device))


def test_an_input_may_be_unaligned_or_change_its_strides(device):
    compiled = torch.compile(lambda x: x.relu() * 2, backend=backend, dynamic=True)
    memory = torch.randn(1000, device=device)
    for x in memory[:512], memory[1:513], memory[::2], memory[:0]:
        torch.testing.assert_close(compiled(x), x.relu() * 2)


def test_a_size_may_depend_on_data(device):
    def function(x):
        return (x[x > 0] * 2).sum() + x.nonzero().shape[0]

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(function, backend=backend, fullgraph=True)
        for values in [1, 2, 3, -1], [-1, 0, 5, -1], [0, 0, 0, -1]:
            x = torch.tensor(values, device=device, dtype=torch.float32)
            assert compiled(x) == function(x)


@fs.fuse
def centred(x):
    return x - np.mean(x, axis=-1, keepdims=True)


def test_a_fused_function_is_part_of_the_graph(device):
    def function(x):
        return centred(x.exp()) + 1

    x = torch.randn(4, 6, device=device)
    result = torch.compile(function, backend=backend, fullgraph=True)(x)
    torch.testing.assert_close(result, x.exp() - x.exp().mean(-1, keepdim=True) + 1)
    assert len(fs.torch_kernels(function, x)) == 3


def test_a_product_with_odd_sides_is_padded(device, monkeypatch):
    monkeypatch.setattr(padding, "DEVICES", (device,))
    monkeypatch.setattr(padding, "LEAST_SIDE", 2)
    shapes = (8, 13), (21, 13), (21,)
    given = [torch.randint(-3, 4, s, device=device).bfloat16().requires_grad_() for s in shapes]
    compiled = torch.compile(lambda *x: F.linear(*x), backend=backend, dynamic=False)
    with torch.profiler.profile(record_shapes=True) as profile:
        ours = eager.outcome(compiled, given)
    eager.assert_agree(ours, eager.outcome(F.linear, given), None, "exact")
    products = [x.input_shapes for x in profile.events() if x.name == "aten::addmm"]
    assert products[-1][:3] == [[24], [8, 16], [16, 24]]


def test_a_fusion_that_is_refused_still_runs(monkeypatch):
    def refuse(*_):
        raise ScheduleError("It is too hard.")

    monkeypatch.setattr(regions.Region, "choose", refuse)
    x = torch.randn(3, 5).t()
    with pytest.warns(RuntimeWarning, match="It is too hard"):
        result = torch.compile(lambda x: x.tan() * 7, backend=backend)(x)
    torch.testing.assert_close(result, x.tan() * 7, check_stride=True)


def test_inductors_options_are_refused():
    with pytest.raises(Exception, match="takes no mode"):
        torch.compile(torch.cos, backend=backend, mode="max-autotune")(torch.ones(2))


def run(program):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_torch_is_not_imported_until_it_is_used():
    assert run("import sys, fusersym; print('torch' in sys.modules)").stdout == "False\n"


@pytest.mark.gpu
def test_an_index_out_of_range_is_an_assertion_on_the_device():
    done = run("""
        import torch
        from fusersym.pytorch.backend import backend
        table, f = torch.ones(3, 4).cuda(), torch.compile(torch.embedding, backend=backend)
        for index in 2, 3:
            print(f(table, torch.tensor([0, index]).cuda()).sum().item())
    """)
    assert done.stdout.startswith("8.0\n") and "8.0" not in done.stdout[4:]
    assert done.returncode and "out of bounds for size 3" in done.stdout + done.stderr


def test_an_input_may_be_read_only_in_two_other_shapes(device):
    def function(x):
        return (x.view(4, 6).exp().view(-1) + x.view(6, 4).cos().view(-1),)

    eager.check(function, torch.randn(24, device=device))


def test_a_pad_or_a_patch_that_changes_nothing_is_still_a_copy(device):
    def function(x, z):
        y, old = x.exp(), F.pad(x, (0, 0))
        patched = z.slice_scatter(x, 1)
        x.add_(1)
        z.copy_(F.pad(old, (0, 0)))
        return y, F.pad(y, (0, 0)), x.slice_scatter(y), old, patched, F.pad(y, (0, -1))

    x, z = torch.randn(2, 4, 6, device=device)
    results = eager.check(function, x, z).results
    assert len({y.data_ptr() for y in results}) == len(results)


def test_a_node_notices_each_change_in_its_operands(device):
    """Torch would compile again for most of these, so the graph is called by itself."""
    module = make_fx(lambda x: (x.exp() + x.shape[0],), tracing_mode="symbolic")(
        torch.ones(4, 8, device=device)
    )
    graph, memory = FusedGraph(module), torch.randn(200, device=device)
    first = memory[:64].view(8, 8)
    for x in first, first.t(), memory[1:65].view(8, 8), first[:, :4], first[:4], first[::2]:
        for y in x, x, first:
            torch.testing.assert_close(graph([y])[0], y.exp() + len(y))


def test_shifted_windows_are_proved():
    def function(x, weight):
        y = x.view(-1, 14, 14, x.shape[-1]).float().mul(weight).roll((-3, -3), (1, 2))
        return y.unflatten(2, (2, 7)).unflatten(1, (2, 7)).transpose(2, 3).contiguous()

    x = torch.ones(64, 196, 384, dtype=torch.bfloat16)
    torch._dynamo.mark_static(x, 1)
    [kernel] = fs.torch_kernels(function, x, torch.ones(384), device="cuda")
    assert kernel.verify().status == "proved"


def test_an_input_may_be_written_by_way_of_its_transpose(device):
    def function(x):
        return x.transpose(0, 1).add_(1).mean(1).tanh()

    eager.check(function, torch.randn(4, 3, 3, device=device))
