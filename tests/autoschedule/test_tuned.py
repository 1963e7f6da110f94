"""The default schedulers, on views, transposes, reductions and normalisations of awkward shapes."""

import random

import numpy as np
import pytest

import fusersym as fs
from fusersym.ir.dtypes import bfloat16
from tests.support import run


def softmax(x):
    return softmax_along(x, -1)


def softmax_along(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def layernorm(x, w):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w


def stencil(x):
    p = np.pad(x, 1)
    return x + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


def data(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def tupled(results):
    return results if isinstance(results, tuple) else (results,)


def agrees(function, *arrays, device, tolerance=1e-4):
    """The fused function equals NumPy in float64. So do the GPU's kernels, in checked mode."""
    fused = fs.fuse(function)
    expected = tupled(function(*(x.astype(np.float64) for x in arrays)))

    def close(got, want):
        scale = tolerance * max(1, np.abs(want).max())
        return got.shape == np.shape(want) and np.allclose(got.astype(float), want, 0, scale)

    results = tupled(fused(*arrays, device=device))
    assert all(close(got, want) for got, want in zip(results, expected, strict=True))
    kernels, memory = fused.kernels(*arrays, device="cuda"), {}
    for kernel in kernels if device == "cpu" else ():
        earlier = [memory[tensor] for tensor in kernel.inputs[len(arrays) :]]
        memory |= zip(kernel.outputs, run(kernel, *arrays, *earlier), strict=True)
    if memory:
        assert all(any(close(got, want) for got in memory.values()) for want in expected)
    return kernels


ONE_KERNEL = {
    "heads": (lambda x: x.reshape(2, x.shape[1], -1, 8).swapaxes(1, 2) + 1, (2, 5, 24)),
    "stencil": (stencil, (9, 12)),
    "roll and join": (lambda x: np.concatenate([np.roll(x, 2, 1), x[::-1]], 1), (5, 7)),
    "unrelated outputs": (lambda x, y: (np.exp(x), y + 1, x[1:] * 2), (4, 8), (3,)),
    "shared producer": (lambda x, y: (e := np.exp(x), e + y, e * y), (4, 8), (8,)),
    "transpose": (lambda a, b: a + b.T, (72, 100), (100, 72)),
    "odd transpose": (lambda a, b: a * b.T, (67, 35), (35, 67)),
    "thin transpose": (lambda a: a.T + 1, (150, 6)),
    "symmetric part": (lambda a: a + a.T, (40, 40)),
    "batched transpose": (lambda a: np.moveaxis(a, 1, -1).copy(), (3, 20, 5, 12)),
    "total": (lambda x: x.mean() + x.max(), (300, 401)),
    "columns": (lambda x: x.sum(0), (2100, 36)),
    "narrow columns": (lambda x: x.var(0), (30000, 3)),
    "short rows": (lambda x: x.min(1), (500, 3)),
    "outer and inner": (lambda x: x.sum((0, 2)), (6, 5, 8)),
    "middle": (lambda x: x.sum(1), (6, 50, 7)),
    "trivial": (lambda x: x[:, None].sum(1) + 1, (6, 5)),
    "sum of a transpose": (lambda x: x.T.sum(1), (70, 40)),
    "sum of a stencil": (lambda x: stencil(x).sum(1), (9, 12)),
    "sum beside a map": (lambda x: (x.sum(1), x + 1), (9, 600)),
    "row sums for other columns": (lambda x, y: x.sum(1)[:, None] * y, (9, 40), (9, 7)),
    "column softmax": (lambda x: softmax_along(x, 0), (40, 36)),
    "batch norm": (
        lambda x: (x - x.mean((0, 2), keepdims=True)) / x.std((0, 2), keepdims=True),
        (4, 3, 48),
    ),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(name, device):
    function, *shapes = ONE_KERNEL[name]
    assert len(agrees(function, *(data(*shape) for shape in shapes), device=device)) == 1


@pytest.mark.parametrize("columns", [3, 20, 33, 1160, 1161, 4096, 9000])
def test_normalisations_of_any_row_length_are_one_kernel(columns, device):
    x, w = data(5, columns), data(columns)
    assert len(agrees(softmax, x, device=device)) == 1
    assert len(agrees(layernorm, x, w, device=device)) == 1


def test_16_bit_normalisations_round_once(device):
    x, w = data(6, 1024, dtype=bfloat16), data(1024, dtype=bfloat16)
    agrees(layernorm, x, w, device=device, tolerance=2**-8)


def test_a_short_row_is_read_once():
    x = data(4, 1000)
    [kernel] = fs.fuse(softmax).kernels(x, device="cuda")
    assert sorted(kernel.accesses("x", M=4, N=1000)["offset"]) == list(range(4000))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: (x.sum(0), x.sum(1)), "reduce different axes"),
        (lambda x: x - x.sum(1), "across memory"),
        (lambda x: np.roll(x.sum(1), 1), "rows other than its own"),
        (lambda x: x.sum(1).max(), "reduce different axes"),
    ],
)
def test_a_cut_has_a_reason(function, reason, device):
    kernels = agrees(function, data(12, 12), device=device)
    assert len(kernels) == 2
    assert all(reason in kernel.reason for kernel in kernels)


def test_only_reduced_results_pass_between_kernels():
    first, second = fs.fuse(lambda x: (e := np.exp(x)) - e.sum(1)).kernels(data(12, 12))
    assert [y.ndim for y in first.outputs] == [1]
    assert second.inputs[1:] == first.outputs


def test_an_iterated_stencil_is_stored_every_few_steps(device):
    def smooth(x):
        for _ in range(8):
            x = x[1:] + x[:-1]
        return x, x.sum(0)

    kernels = agrees(smooth, data(19, 12), device=device)
    assert len(kernels) == 2
    assert "would be recomputed 16 times" in kernels[0].reason


def test_few_long_rows_are_shared_between_blocks(device):
    [kernel] = agrees(softmax, data(2, 300_001), device=device)
    too_long = fs.fuse(softmax).kernels(np.empty((2, 10**7), np.float32), device="cuda")
    assert len(too_long) == 2 and 1 not in (kernel._program.grid[1], too_long[0]._program.grid[1])


def test_a_long_float32_sum_stays_accurate(device):
    x = np.full(30_000_001, 0.1, np.float32)
    total = fs.fuse(lambda x: x.sum())(x, device=device)
    assert abs(total / x.sum(dtype=np.float64) - 1) < 1e-5


def test_16_bit_division_is_exact(device):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    divisors = np.array([0, -0.0, 3, -7, 6e-8, 65504, np.inf, np.nan], np.float16)[:, None]
    with np.errstate(all="ignore"):
        expected = every / divisors
    got = fs.fuse(lambda x, d: x / d)(every, divisors, device=device)
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("seed", range(10))
def test_reductions_of_random_layouts(seed, device):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 8, 17, 64, 130]) for _ in range(rng.randint(1, 3))]
    x = data(*shape).transpose(rng.sample(range(len(shape)), len(shape)))
    x = x[..., :: rng.choice([1, 1, -1, 2])]
    axes = tuple(rng.sample(range(x.ndim), rng.randint(1, x.ndim)))
    function = rng.choice(
        [
            lambda x: (x.sum(axes), x.max(axes)),
            lambda x: (x * 2).var(axes) + x.mean(axes, keepdims=True).sum(axes),
            lambda x: softmax_along(x, axes),
            lambda x: (x - x.mean(axes, keepdims=True), x.std(axes), x + 1),
            lambda x: (x.T + 1, np.flip(x, axes).sum(axes)),
        ]
    )
    agrees(function, x, device=device)
