"""compute_at and inlining."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from tests.support import ar, check, schedule, tensor


def test_s11_other_consumers_follow(device):
    def define(x):
        a = x / 2
        b, c, d = -a, a + 3, 2 * a
        e = c + b
        return a, b, c, d, e, e + d, a + d

    *middle, y, z = define(x := tensor("x", 129, 127))
    s = schedule([x], [y, z]).merge(z, 0).split(z, 0, 128).split(z, 0, 4).compute_at(x, z, 1)
    k = check(s, [ar(129, 127)], define(ar(129, 127))[-2:], device)
    assert [s.position(t) for t in middle] == [1] * 5
    assert max(k.allocation(t) for t in middle) <= 512
    assert {s.extents(t) for t in (*middle, y, z)} == {(32, 4, 128)}


def test_s12_trailing_broadcasts_are_not_inlined(device):
    def define(x, y, w):
        p, q, r = x[:, None, None, None], y[:, :, None, None], np.sqrt(w)
        return p, q, r, ((p + r) + (q + r)) + (p + q)

    A, B, C, D = fs.sizes("A B C D")
    inputs = [tensor("x", A), tensor("y", A, B), tensor("w", A, B, C, D)]
    p, q, r, z = define(*inputs)
    s = schedule(inputs, [z])
    for t in inputs:
        s = s.compute_at(t, z, 3)
    assert [s.position(t) for t in (p, q, r)] == [1, 2, 3]
    arrays = [ar(2), ar(2, 3), ar(2, 3, 4, 5)]
    k = check(s, arrays, define(*arrays)[-1:], device)
    assert [len(k.accesses(t, A=2, B=3, C=4, D=5)) for t in "xy"] == [2, 6]


def test_s13_a_row_that_is_used_after_its_sum_stays_whole(device):
    x, xs = tensor("x", 99, 101), ar(99, 101)
    y = (a := x.copy().named("a")) + a.sum(1)[:, None]
    s, expected = schedule([x], [y]), [xs + xs.sum(1)[:, None]]
    assert s.inline().position(a) == 1
    assert check(s.inline(), [xs], expected, device).allocation(a) == 101
    with pytest.raises(ScheduleError, match="Cannot inline"):
        s.compute_at(a, y, 2)
