"""Sums, means and moments are as good as NumPy's best, whatever the schedule."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.ir.dtypes import bfloat16
from tests.support import run, schedule, tensor

#: A mean beside which a spread of 1 has only a few bits.
LARGE = {np.float32: 101325, np.float64: 1e13}


def rows(length, dtype):
    """A slow drift, equal terms, noise and an early outlier: each defeats some simple method."""
    noise = np.random.default_rng(0).random(length)
    drift, outlier = np.linspace(0, 1, length), 1e4 * (np.arange(length) == 0)
    found = LARGE[dtype] + drift, np.full(length, 0.1), LARGE[dtype] + noise, noise + outlier
    return np.array(found, dtype)


def moments(x):
    """The sum, mean and variance of each row. Taking off its median is all but exact."""
    wide, middle = x.astype(np.longdouble), np.median(x, -1, keepdims=True)
    return wide.sum(-1), wide.mean(-1), (wide - middle).var(-1)


def assert_ulps(got, want, ulps=4):
    eps = np.finfo(got.dtype).eps
    np.testing.assert_allclose(got, want.astype(got.dtype), rtol=ulps * eps, atol=eps**3)


def statistics(x, axis):
    return x.sum(axis), x.mean(axis), x.var(axis)


def on(target, f, x, device):
    """Run the schedule that is made for ``target``, even if that is a GPU and there is none."""
    [kernel] = f.kernels(x, device=target)
    # The checked mode compiles fastest, and runs slowest.
    return kernel(x, device=device, checked=device == "cpu" and x.size < 10_000)


def test_the_spread_of_pressures(device):
    x = (101325 + np.linspace(0, 1, 500)).astype("f4")
    std, mean = fs.fuse(lambda x: (x.std(), x.mean()))(x, device=device)
    assert_ulps(np.asarray(std), x.astype(float).std(), 2)
    assert_ulps(np.asarray(mean), x.astype(float).mean(), 1)


@pytest.mark.parametrize(
    ("target", "dtype", "axis", "lengths"),
    [
        ("cpu", np.float32, 1, (2, 9, 500, 700_001)),
        ("cpu", np.float64, 0, (2, 500, 30_001)),
        ("cuda", np.float32, 0, (300_001,)),
    ],
)
def test_automatic_schedules(target, dtype, axis, lengths, device):
    f = fs.fuse(lambda x: statistics(x, axis))
    for x in (rows(n, dtype) for n in lengths):
        results = on(target, f, x if axis else x.T.copy(), device)
        for got, want in zip(results, moments(x), strict=True):
            assert_ulps(got, want)


@pytest.mark.parametrize(("target", "dtype"), [("cpu", np.float64), ("cuda", np.float32)])
def test_a_variance_in_two_passes_makes_up_for_the_rounding_of_its_mean(target, dtype, device):
    x = rows(500, dtype)
    f = fs.fuse(lambda x: x * 0 + x.var(1, keepdims=True))
    assert_ulps(on(target, f, x, device)[:, 0], moments(x)[2])


def test_a_masked_variance(device):
    x, mask = rows(500, np.float32), np.arange(500) % 7 > 0
    got = fs.fuse(lambda x, mask: x.var(1, where=mask))(x, mask, device=device)
    assert_ulps(got, moments(x[:, mask])[2])


def test_one_serial_loop_is_exact_past_two_to_the_24():
    x = tensor("x", fs.sizes("N"))
    k = fs.lower(schedule([x], statistics(x, 0)))
    xs = np.repeat(np.linspace(101325, 101326, 129, dtype=np.float32), 2**18)
    total, mean, variance = moments(xs[:: 2**18])
    for got, want in zip(k(xs), (total * 2**18, mean, variance), strict=True):
        assert_ulps(got, want)


def test_sixteen_bit_floats_and_integers(device):
    f = fs.fuse(lambda a, b: (a.sum(), b.mean()))
    ones, large = np.ones(2**20, bfloat16), np.full(2**20, 2**62 + 2**11 * 12345)
    total, mean = f(ones, large, device=device)
    assert total == 2**20
    assert_ulps(np.asarray(mean), np.float64(large[0]), 2)


@pytest.mark.parametrize(("blocks", "dtype"), [(2, np.float64), (3000, np.float32)])
def test_partial_results_cross_stages_threads_and_blocks(blocks, dtype, device):
    x = tensor("x", fs.sizes("N"), dtype=dtype)
    (mean, m2, count), top, total = fs.reduce_together(fs.welford(x), x.max(), x.sum())
    s = schedule([x], [mean, m2, count, top, total]).split(total, 0, 3)
    s = s.split(total, 0, blocks, inner=False).rfactor(total, 1, "own")
    for t in ("own", total):
        s = s.parallelize(t, 0, "BIDx").parallelize(t, -1, "TIDx")
    k = fs.lower(s)
    for xs in rows(40_000, dtype):
        total, mean, variance = moments(xs)
        expected = mean, variance * xs.size, xs.size, xs.max(), total
        for got, want in zip(run(k, xs, device=device), expected, strict=True):
            assert_ulps(got.astype(dtype), np.array(want))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_infinities_and_nan_reach_the_result_from_any_position(target, device):
    x = np.ones((4, 40, 40), np.float32)
    i = np.arange(40)
    x[:, i, i] = np.array([np.inf, -np.inf, np.nan, np.inf])[:, None]
    x[3, i, (7 * i + 1) % 40] = -np.inf
    x = x.reshape(-1, 40)
    f = fs.fuse(lambda x: (x.sum(1), *fs.welford(x, 1)[:2]))
    with np.errstate(all="ignore"):
        expected = x.sum(1), x.mean(1), x.var(1)
    np.testing.assert_array_equal(on(target, f, x, device), expected)


def test_a_sum_that_overflows_is_infinite(device):
    assert fs.fuse(lambda x: x.sum())(np.full(300, 3e37, np.float32), device=device) == np.inf


def test_a_product_of_factors_near_one_does_not_drift(device):
    x = (1 + 1e-4 * np.random.default_rng(0).standard_normal((8, 200_000))).astype(np.float32)
    exact = x.astype(float).prod(1)
    got = fs.fuse(lambda x: x.prod(1))(x, device=device)
    assert abs(got / exact - 1).max() <= abs(x.prod(1) / exact - 1).max()


def test_float32_needs_no_float64():
    f = fs.fuse(lambda x: statistics(x, 0))
    [k] = f.kernels(np.ones((300_000, 4), np.float32), device="cuda")
    assert "float64" not in k.source()


@pytest.mark.parametrize(
    "values", [[1, np.inf, 2], [1, 2, -np.inf], [np.inf], [1, np.nan], [3e30] * 9]
)
def test_variance_at_the_edges(values, device):
    x = np.array(values, np.float32)
    with np.errstate(all="ignore"):
        expected = x.astype(np.float64).var()
    np.testing.assert_array_equal(fs.fuse(lambda x: x.var())(x, device=device), expected)
