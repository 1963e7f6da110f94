"""Reductions in stages, across threads and across blocks."""

import numpy as np
import pytest

import fusersym as fs
from tests import reference
from tests.support import ar, check, exposing, parallelize, run, schedule, tensor


def test_s32_rfactor_twice(device):
    x = tensor("x", 3, 1025)
    s = schedule([x], [y := x.sum(1)]).split(y, 1, 128).split(y, 1, 4)
    s = s.rfactor(y, 1, "p").rfactor(y, 1, "q").compute_at(x, y, 1)
    shapes = [" ".join(map(str, s.domain(t).leaves)) for t in ("p", "q", y)]
    assert shapes == ["i{3} r{3} i{4} i{128}", "i{3} r{4} i{128}", "i{3} r{128}"]
    for t in ("p", "q", y):
        s = s.parallelize(t, 0, "BIDx").parallelize(t, -1, "TIDx")
    check(s, [ar(3, 1025)], [[524800, 1575425, 2626050]], device)


def test_s33_a_grid_reduction_feeds_a_pointwise_output(device):
    x, xs = tensor("x", 3, 1000), ar(3, 1000)
    y, z = -(total := x.sum(1)), x + 2
    s = schedule([x], [y, z])
    for t in (total, z):
        s = s.split(t, 1, 128).split(t, 1, 4)
    s = parallelize(s.rfactor(total, 1, "r"), ["r", z], "BIDy", None, "BIDx", "TIDx")
    s = parallelize(s, total, "BIDy", "BIDx", "TIDx").parallelize(y, 0, "BIDy").inline(total, 1)
    k = fs.lower(s)
    for _ in range(2):
        check(k, [xs], [[-499500, -1499500, -2499500], xs + 2], device)


@pytest.mark.parametrize(("n", "row"), [(128, [63.5, 174752, 128]), (10, [4.5, 82.5, 10])])
def test_s34_welford_through_rfactor(n, row, device):
    x = tensor("x", *fs.sizes("M N"))
    mean, m2, count = fs.welford(x, axis=1)
    s = schedule([x], [mean, m2, count.named("n")]).split(mean, 1, 4).rfactor(mean, 2, "r")
    assert s.extents(mean) == s.extents(m2) == s.extents(count)
    k = check(s, [ar(3, n)], reference.welford(ar(3, n), axis=1), device)
    np.testing.assert_allclose([y[0] for y in run(k, ar(3, n), device=device)], row)
    [counts] = run(fs.lower(exposing(s, "r_n")), ar(3, 10), device=device)
    assert counts[0].tolist() == [4, 4, 2]
