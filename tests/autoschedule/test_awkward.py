"""Functions that are easy to write, and whose schedules are easy to get wrong."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.kernel_ir import Ticket
from tests.fuzz.devices import called
from tests.support import ar


def agrees(f, *arguments, device, scheduler="auto"):
    """The GPU's kernel, in checked mode if there is no GPU."""
    fused = fs.fuse(f, scheduler=scheduler)
    results = called(fused, arguments, "checked" if device == "cpu" else device)
    for got, want in zip(results, f(*arguments), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)
    [kernel] = fused.kernels(*arguments, device="cuda")
    return kernel


@pytest.mark.parametrize(
    "f",
    [
        lambda x: [x.T],
        lambda x: [t := x.T, t + 1],
        lambda x: [x.T, x.T[::-1]],
        lambda x: [x.reshape(x.shape[0], -1, 4).transpose(1, 2, 0)],
    ],
)
def test_a_transpose_that_is_itself_an_output_goes_through_a_tile(f, device):
    assert "shared" in agrees(f, ar(670, 20), device=device).source()


def test_a_tile_shares_no_registers_with_other_readers_of_its_source(device):
    x = ar(3100, 2, 2).transpose(1, 2, 0)
    agrees(lambda x: [x, x.reshape(*x.shape[:2], -1) + 1], x, device=device)


@pytest.mark.parametrize("axis", [0, 1, (0, 1), 2])
def test_a_variance_of_what_needs_another_reduction(axis, device):
    def f(x):
        return [(x - x.min(axis, keepdims=True)).var(axis)]

    x = np.sin(ar(5, 6, 7))
    np.testing.assert_allclose(fs.fuse(f)(x), f(x), rtol=1e-5)
    agrees(f, x, device=device)


def test_a_roll_by_an_argument_that_keeps_vectors_aligned(device):
    agrees(lambda x, n: [np.roll(x, n)], ar(64), 4, device=device)


def test_a_row_of_an_input_that_is_also_read_whole_shares_the_loops(device):
    k = agrees(lambda x: [x + x[0] * x[:, :1]], ar(3, 500), device=device, scheduler="classic")
    on_chip = set(k.schedule.fusion.computed) - set(k.outputs)
    assert all(k.allocation(t).is_Integer for t in on_chip)


def test_an_output_that_only_a_recomputed_tensor_joins_to_the_reference(device):
    def f(x):
        t = np.pad(x, [(0, 0), (4, 0)], "wrap")
        return t + 1, t, t.reshape(-1)

    agrees(f, ar(2, 2, dtype=int), device=device, scheduler="classic")


def test_outputs_that_only_another_kernels_operations_join():
    def f(x):
        t = np.pad(x, [(0, 0), (1, 1)])
        return np.tile(np.roll(t, 1), 2), x, np.rint(t)

    x = ar(2, 2)
    for got, want in zip(fs.fuse(f, scheduler="classic")(x), f(x), strict=True):
        np.testing.assert_array_equal(got, want)


def column_norm(x, g):
    mean = x.mean(0, dtype=np.float32)
    return [(g - mean * (g * x).sum(0, dtype=np.float32)) / x.shape[0], mean]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_megabyte_of_few_columns_is_not_left_to_one_block(dtype, device):
    x, g = np.random.default_rng(0).integers(0, 4, (2, 9001, 24)).astype(dtype)
    fused = fs.fuse(column_norm)
    sums, _ = fused.kernels(x, g, device="cuda")
    assert sums.parameters["blocks_per_row"] > 8 and sums.parameters["lanes"] == 4
    assert sums.verify().status == "proved"
    results = called(fused, (x, g), "checked" if device == "cpu" else device)
    for got, want in zip(results, column_norm(x, g), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


def test_only_the_last_block_goes_on_after_its_ticket(device):
    kernel = agrees(lambda x: [np.sqrt(x.sum(0))], ar(40_000, 8) % 5, device=device)
    *_, ticket, rest = kernel._program.body
    assert isinstance(ticket, Ticket) and rest.condition.has(ticket.symbol)


def test_an_exponentials_reciprocal_is_rounded_as_any_other(device):
    """Every significand, at the exponents where results or operands stop being normal."""
    step = 1 if device == "cuda" else 4099
    exponents = np.array([0, 1, 2, 127, 128, 251, 252, 253, 254], np.int32)[:, None] << 23
    d = (exponents + np.arange(0, 1 << 23, step, np.int32)).view(np.float32).ravel()
    d = np.concatenate([d, -d[::1001], np.float32([np.inf, -np.inf, np.nan, -0.0])])
    fused, zero = fs.fuse(lambda d, zero: [1 / (d * np.exp(zero))]), np.zeros(1, np.float32)
    assert "quick_reciprocal" in fused.kernels(d, zero, device="cuda")[0].source()
    [got] = called(fused, (d, zero), device)
    with np.errstate(all="ignore"):
        want = 1 / d
    is_subnormal = (np.abs(want) < np.finfo(np.float32).tiny) & (want != 0)
    np.testing.assert_array_equal(got[~is_subnormal], want[~is_subnormal])
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    np.testing.assert_array_max_ulp(got[is_subnormal], want[is_subnormal], 1)
