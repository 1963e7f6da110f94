"""Transforms, and their replay on other tensors."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.analysis import BestEffortReplay, first_mismatch
from tests.support import ar, check, copying, extents, schedule, tensor


@pytest.mark.parametrize(
    ("step", "formulas", "values"),
    [
        (lambda s: s.split("y", 2, 2), ["A", "B", "(C + 1) // 2", "2"], (5, 6, 6, 2)),
        (lambda s: s.split("y", 2, 4, inner=False), ["A", "B", "4", "(C + 3) // 4"], (5, 6, 4, 3)),
        (lambda s: s.merge("y", 1), ["A", "B*C"], (5, 66)),
    ],
)
def test_s1_extents(step, formulas, values, device):
    s = step(copying(*fs.sizes("A B C")))
    assert extents(s, "y", A=5, B=6, C=11) == values
    for c in range(1, 10):
        sizes = {"A": 2, "B": 3, "C": c}
        assert extents(s, "y", **sizes) == tuple(eval(f, {}, sizes) for f in formulas)
    check(s, [ar(5, 6, 11)], [ar(5, 6, 11)], device)


@pytest.mark.parametrize(
    ("order", "loops"), [({0: -1}, (3, 5, 2)), ({-1: 0}, (5, 2, 3)), ({0: 2, 2: 0}, (5, 3, 2))]
)
def test_s2_partial_reorder(order, loops, device):
    s = copying(2, 3, 5).reorder("y", order)
    assert s.extents("y") == loops
    check(s, [ar(2, 3, 5)], [ar(2, 3, 5)], device)


def test_s3_replay_up_to_a_position():
    x = tensor("x", 22, 105)
    y = np.sin(x)
    s = schedule([x], [y]).split(y, 0, 2).split(y, 2, 3).split(y, 3, 5).propagate(y, 2)
    assert (s.extents(y), s.extents(x)) == ((11, 2, 35, 1, 5), (11, 2, 105))


def test_s4_replay_through_a_broadcast(device):
    x, y = tensor("x", 2, 3, 5, 7), tensor("y", 2, 3, 4, 5, 7, 11)
    s = schedule([x, y], [y + x[:, :, None, :, :, None]]).merge(x, 2).merge(x, 0).propagate(x)
    assert sorted(s.extents(y)) == [4, 6, 11, 35]
    xs, ys = ar(2, 3, 5, 7), ar(2, 3, 4, 5, 7, 11)
    check(s, [xs, ys], [ys + xs[:, :, None, :, :, None]], device)


def test_s5_a_merged_new_axis_is_no_mismatch(device):
    x = tensor("x", 2, 3, 4)
    y = np.cos(b := (a := np.sin(x))[:, None, :, None, :, None])
    s = schedule([x], [y])
    for t in (b, y):
        s = s.merge(t, 0).merge(t, 1).merge(t, 2)
    assert BestEffortReplay.producer_as_consumer(s, a, b).first_mismatch == 3
    assert BestEffortReplay.consumer_as_producer(s, b, a).first_mismatch == 3
    s = s.inline()
    assert (s.position(a), s.position(b)) == (3, 3)
    check(s, [ar(2, 3, 4)], [np.cos(np.sin(ar(2, 1, 3, 1, 4, 1)))], device)


def test_s6_the_first_mismatch_limits_inlining(device):
    x = tensor("x", 2, 3, 4)
    y = np.tan(d := np.cos(c := abs(b := np.exp(a := np.sin(x)))))
    s = schedule([x], [y]).merge(c, 1).inline()
    assert first_mismatch(s, c, b) == first_mismatch(s, c, d) == 1
    assert [s.position(t) for t in (a, b, c, d)] == [3, 1, 1, 3]
    check(s, [ar(2, 3, 4)], [np.tan(np.cos(np.exp(np.sin(ar(2, 3, 4)))))], device)
