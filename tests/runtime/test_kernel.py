"""Calling a lowered schedule: binding sizes, and checking what it assumed."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import FusersymError, LaunchError
from fusersym.frontend.ops import scalar, tensor
from fusersym.ir import Fusion
from fusersym.kernel import lower
from fusersym.runtime.binding import classic_parameters
from fusersym.schedule import Schedule
from fusersym.schedule.launch import blockDim
from fusersym.symbolic import sizes

M, N, F = sizes("M N F")


def ar(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def plain(inputs, *outputs):
    return lower(Schedule(Fusion(inputs, outputs)))


def bias(factor=4, **options):
    x, b = tensor("x", (M, N), **options), tensor("b", (N,))
    y = (x + b).named("y")
    s = Schedule(Fusion([x, b], [y])).merge(y, 0).split(y, 0, factor)
    return s.parallelize(y, 0, "BIDx").parallelize(y, 1, "TIDx").propagate(y).inline()


def vectorized():
    x = tensor("x", (N,), contiguous=True)
    y = x.copy().named("y")
    s = Schedule(Fusion([x], [y])).assume("N % 4 == 0")
    return lower(s.split(y, 0, 4).parallelize(y, 1, "Vectorize"))


def test_any_size_runs(device):
    k = lower(bias())
    for m, n in [(5, 7), (1, 3), (4, 1), (0, 3)]:
        np.testing.assert_array_equal(k(ar(m, n), ar(n), device=device), ar(m, n) + ar(n))


def test_checked_mode():
    np.testing.assert_array_equal(lower(bias())(ar(5, 7), ar(7), checked=True), ar(5, 7) + ar(7))


def test_strides_are_bound_where_they_are_declared_free(device):
    k = lower(bias(contiguous=False))
    for x in (ar(7, 5).T, ar(9, 9)[::-2, 1:8], np.broadcast_to(ar(7), (5, 7))):
        np.testing.assert_array_equal(k(x, ar(7), device=device), x + ar(7))


def test_a_free_stride_on_an_axis_of_size_one_serves_the_axis_outside_it():
    x = ar(4, 6)[:, :1]
    np.testing.assert_array_equal(lower(bias(contiguous=(True, False)))(x, ar(1)), x)


def test_factors_come_from_sizes(device):
    expected = ar(5, 7) + ar(7)
    for factor, given in [(F, {"F": 3}), (F, {F: 5}), (blockDim.x, {blockDim.x: 8})]:
        k = lower(bias(factor))
        np.testing.assert_array_equal(k(ar(5, 7), ar(7), sizes=given, device=device), expected)
    np.testing.assert_array_equal(k(ar(5, 7), ar(7), device=device), expected)


def test_a_factor_may_be_a_scalar_input(device):
    x, f = tensor("x", (N,)), fs.scalar("f", int)
    y = x * f
    k = lower(fs.Schedule(fs.Fusion([x, f], [y])).split(y, 0, f).parallelize(y, 1, "TIDx"))
    for factor in (3, 8):
        np.testing.assert_array_equal(k(ar(7), factor, device=device), ar(7) * factor)
    with pytest.raises(fs.FusersymError, match="f"):
        k(ar(7), 0, device=device)


def test_extents_are_solved():
    x, z = tensor("x", (M * N,)), tensor("z", (2 * N + 1,))
    k = plain([x, z], x * z.shape[0], np.broadcast_to(z, (M, 2 * N + 1)))
    first, second = k(ar(6), ar(7))
    np.testing.assert_array_equal(first, ar(6) * 7)
    np.testing.assert_array_equal(second, np.broadcast_to(ar(7), (2, 7)))
    with pytest.raises(LaunchError, match=r"has size 8, but must be 2\*N \+ 1"):
        k(ar(6), ar(8))
    with pytest.raises(LaunchError, match="at least 1"):
        plain([z], z + 1)(ar(1))


def test_scalars(device):
    x, a, n = tensor("x", (N,)), scalar("a"), scalar("n", np.int8)
    k = plain([a, x, n], x * (a + 1) + n)
    np.testing.assert_array_equal(k(2, ar(3), 5, device=device), ar(3) * 3 + 5, strict=True)
    for bad, cause in [(1.5, "must be an integer"), (300, "out of range"), (ar(3), "integer")]:
        with pytest.raises(LaunchError, match=cause):
            k(2.0, ar(3), bad)
    with pytest.raises(FusersymError, match="scalar a, which is not an input"):
        plain([x], x * a)(ar(3))


def test_one_output_may_be_empty(device):
    x, b = tensor("x", (M, N)), tensor("b", (N,))
    empty, full = plain([x, b], x + b, b * 2)(ar(0, 3), ar(3), device=device)
    assert empty.shape == (0, 3) and full.tolist() == [0, 2, 4]


def test_a_host_array_is_aligned_for_vectors(device):
    x = ar(17)[1:]
    np.testing.assert_array_equal(vectorized()(x, device=device, checked=device == "cpu"), x)


def test_assumptions_are_checked():
    with pytest.raises(LaunchError, match="N % 4 == 0 does not hold, where N = 6"):
        vectorized()(ar(6))


@pytest.mark.parametrize(
    ("args", "options", "cause"),
    [
        ((ar(2, 3),), {}, r"takes 2 arguments \(x, b\), not 1"),
        ((ar(2, 3).astype(float), ar(3)), {}, "dtype float32, but the array is float64"),
        ((ar(6), ar(3)), {}, "rank 2"),
        ((ar(2, 3), ar(4)), {}, "Axis 0 of b has size 4, but must be N, where N = 3"),
        ((ar(2, 3), ar(1)), {}, "Axis 0 of b has size 1"),
        ((ar(3, 2).T, ar(3)), {}, "declared contiguous"),
        ((ar(2, 3), ar(3)), {}, "do not determine F"),
        ((ar(2, 3), ar(3)), {"sizes": {"F": 0}}, "at least 1"),
        ((ar(2, 3), ar(3)), {"sizes": {"F": 2, "G": 2}}, "no size called G"),
        ((ar(2, 3), ar(3)), {"sizes": {"F": 2, "M": 5}}, "must be M, where M = 5"),
        ((ar(2, 3), ar(3)), {"device": "gpu"}, "gpu"),
        ((ar(2, 3), ar(3)), {"device": "cuda", "checked": True}, "runs on the CPU"),
    ],
)
def test_refusals(args, options, cause):
    with pytest.raises(LaunchError, match=cause):
        lower(bias(F))(*args, **options)


def test_it_prints_and_pickles():
    k = lower(bias())
    assert repr(k) == "<Kernel (x, b) -> y: grid (ceildiv(M*N, 4), 1, 1), block (4, 1, 1)>"
    assert "cuda" in k.source() and "cuda" not in k.source("cpu")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(k))(ar(2, 3), ar(3)), ar(2, 3) + ar(3))


def test_classic_parameters_follow_the_arrays():
    x = tensor("x", (N,))
    fusion, data = Fusion([x], [x + 1]), ar((1 << 18) + 4)
    aligned = classic_parameters(fusion, data[:-4])
    assert aligned == classic_parameters(fusion, data[4:]) != classic_parameters(fusion, data[1:-3])
