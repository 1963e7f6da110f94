"""Mistakes that tensor compilers have made with splits, broadcasts, vectors and launches."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from tests.support import (
    ar,
    assert_formula,
    check,
    copying,
    parallelize,
    run,
    schedule,
    strided,
    tensor,
)


def test_an_inner_split_has_its_own_guard(device):
    k = check(copying(20).split("y", 0, 6).split("y", 1, 4), [ar(20)], [ar(20)], device)
    assert_formula(k, k.predicate("y"), "6*i0 + 4*i1 + i2 < 20 and 4*i1 + i2 < 6")


@pytest.mark.parametrize("shape", [(5, 7), fs.sizes("M N")])
@pytest.mark.parametrize("kind", ["Unswitch", "Unroll"])
def test_unswitching_does_not_trust_the_last_iteration(shape, kind, device):
    s = copying(*shape).split("y", 1, 3).merge("y", 0).split("y", 0, 2).parallelize("y", 1, kind)
    check(s, [ar(5, 7)], [ar(5, 7)], device)


def test_a_merged_broadcast_has_its_consumers_extent(device):
    x, b = tensor("x", 2, 3, 5), tensor("b", 2, 3, 1)
    y = x + 100 * b
    s = schedule([x, b], [y]).merge(y, 0).merge(y, 0).split(y, 0, 4).propagate(y).inline()
    k = check(s, [ar(2, 3, 5), ar(2, 3, 1)], [ar(2, 3, 5) + 100 * ar(2, 3, 1)], device)
    assert_formula(k, k.index(b), "(4*i0 + i1) // 5")


def test_one_producer_under_two_broadcasts(device):
    x = tensor("x", 3)
    y = (2 * x).named("y")
    s = schedule([x], [y[None, :] + y[:, None]])
    with pytest.raises(ScheduleError, match="Cannot inline y"):
        s.inline(y, -1)
    for legal in (s.inline(), s.recompute(y).inline()):
        check(legal, [ar(3)], [[[0, 2, 4], [2, 4, 6], [4, 6, 8]]], device)


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
def test_an_outer_stride_limits_the_width(scheduler, device):
    xs = strided((2, 4, 2, 2), (28, 1, 14, 7), np.float16)
    [k] = fs.fuse(lambda x: x.astype(np.float32), scheduler=scheduler).kernels(xs, device="cuda")
    assert k.vector_width(k.inputs[0]) == 1
    np.testing.assert_array_equal(k(xs, device=device), xs.astype(np.float32), strict=True)


def test_the_grid_is_limited_along_y(device):
    s, xs = copying(fs.sizes("M"), 4), ar(65537, 4)
    if device == "cuda":
        with pytest.raises(LaunchError, match=r"BIDy has extent 65537.*65535"):
            check(s.parallelize("y", 0, "BIDy"), [xs], [xs], device)
    else:
        check(s.parallelize("y", 0, "BIDy"), [xs], [xs], device)
    check(parallelize(s.split("y", 0, 32769), "y", "BIDz", "BIDy"), [xs], [xs], device)


@pytest.mark.parametrize(
    ("shape", "kinds", "cause"),
    [
        ((1025, 1), ["TIDx"], "TIDx has extent 1025"),
        ((65, 1), ["TIDz"], "TIDz has extent 65"),
        ((33, 32), ["TIDy", "TIDx"], "1056 threads"),
    ],
)
def test_a_block_is_limited(shape, kinds, cause, device):
    s = parallelize(copying(*fs.sizes("M N")), "y", *kinds)
    with pytest.raises(LaunchError, match=cause):
        check(s, [ar(*shape)], [ar(*shape)], device)


def test_a_reshape_keeps_an_expanded_extent(device):
    x = tensor("x", 2, 3, 1)
    y = np.broadcast_to(x, (2, 3, 2)).reshape(4, 3)
    s, expected = schedule([x], [y]), [[0, 0, 1], [1, 2, 2], [3, 3, 4], [4, 5, 5]]
    for loops in (s, s.propagate(y).inline(), s.merge(y, 0).split(y, 0, 5).propagate(y).inline()):
        check(loops, [ar(2, 3, 1)], [expected], device)


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
def test_the_width_through_a_reshape(scheduler, device):
    def define(x):
        return np.broadcast_to(x, (2, 4, 6)).reshape(2, 6, 4).swapaxes(0, 1).reshape(12, 4)

    xs = ar(2, 1, 6, dtype=np.float16)
    [k] = fs.fuse(define, scheduler=scheduler).kernels(xs, device="cuda")
    [got] = run(k, xs, device=device)
    assert k.vector_width(k.inputs[0]) <= 2 and got[2].tolist() == [4, 5, 0, 1]
    np.testing.assert_array_equal(got, define(xs), strict=True)


def test_an_empty_tensor_is_reshaped(device):
    f, xs = fs.fuse(lambda x: x.reshape(0, 7) + 1, device=device), ar(2, 0, 3)
    assert f(xs).shape == (0, 7) and not f.kernels(xs)
    with pytest.raises(fs.FusersymError, match="reshape"):
        fs.fuse(lambda x: x.reshape(0, -1), device=device)(xs)
