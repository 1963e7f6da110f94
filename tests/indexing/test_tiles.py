"""Partial splits, halos and swizzles, where they meet."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from tests import reference
from tests.support import ar, chain, check, schedule, tensor

N = fs.sizes("N")


def difference(size):
    """``y[i] = a[i + 1] - a[i - 1]``, which is invalid at both ends."""
    a = ((x := tensor("x", size)) * x).named("a")
    return x, a, (fs.shift(a, -1, padding=0) - fs.shift(a, 1, padding=0)).named("y")


def test_a_partial_split_tiles_only_the_valid_positions(device):
    x, a, y = difference(N)
    s = schedule([x], [y]).split(y, 0, 4, partial=True).compute_at(x, y, 1)
    k = check(s, [ar(10)], [[0, *range(4, 36, 4), 0]], device)
    assert (fs.evaluate(s.extents(y)[0], N=10), k.allocation(a)) == (2, 6)


def test_a_replayed_partial_split_leaves_out_nothing_that_is_valid(device):
    x, a, y = difference(N)
    s = schedule([x], [y, a]).split(y, 0, 4, partial=True).propagate(y)
    for loops in (s, s.inline()):
        check(loops, [ar(10)], [[0, *range(4, 36, 4), 0], ar(10) ** 2], device)


@pytest.mark.parametrize(("size", "error"), [(2, ScheduleError), (N, LaunchError)])
def test_a_partial_split_needs_a_valid_position(size, error, device):
    x, _, y = difference(size)
    check(schedule([x], [y]).split(y, 0, 4), [ar(2)], [[0, 0]], device)
    with pytest.raises(error, match=r"partial split of axis .* of y needs a valid position"):
        check(schedule([x], [y]).split(y, 0, 4, partial=True), [ar(2)], [[0, 0]], device)


def test_a_halo_must_leave_a_swizzle_its_shape(device):
    x, xs = tensor("x", 8, 4), ar(8, 4)
    y = fs.shift(a := x.copy().named("a"), (1, 0))
    s = schedule([x], [y]).split(y, 0, 4).propagate(y)
    with pytest.raises(ScheduleError, match=r"widen those axes to i\{5\} and i\{4\}.*ZShape"):
        s.swizzle(a, "cyclic", 1, 2).inline(a, 1)
    for legal in (s.swizzle(a, "cyclic", 1, 2).inline(), s.swizzle(a, "zshape", 1, 2).inline(a, 1)):
        check(legal, [xs], [reference.shift(xs, (1, 0))], device)


def test_inlining_does_not_part_two_swizzled_loops(device):
    s = chain(4, 4).swizzle("a", "xor", 0, 1, "loop")
    assert [s.inline(position=k).position("a") for k in (1, 2)] == [0, 2]
    k = check(s.inline(), [ar(4, 4)], [2 * (ar(4, 4) + 1)], device)
    assert k.accesses("y")["offset"].tolist() == [4 * r + (r ^ c) for r, c in np.ndindex(4, 4)]


def test_a_loop_swizzle_passes_shared_memory_between_threads(device):
    s = chain(4, 5).parallelize("y", 0, "TIDx").swizzle("a", "zshape", 1, 0, "loop")
    check(s.memory("a", "shared").inline(), [ar(4, 5)], [2 * (ar(4, 5) + 1)], device)


@pytest.mark.parametrize("kind", ["transpose", "xor"])
def test_a_loop_swizzle_does_not_mix_folded_loops_with_others(kind, device):
    x = tensor("x", 4, 4)
    y = (a := (x + 1).named("a")).sum(1).named("y")
    s = schedule([x], [y]).swizzle(a, kind, 1, 0, "loop")
    check(s.inline(), [ar(4, 4)], [(ar(4, 4) + 1).sum(1)], device)
    with pytest.raises(ScheduleError, match=r"axes 1 and 0 of a.*y"):
        s.inline(a, 2)


def test_a_loop_swizzle_does_not_mix_broadcast_loops_with_others(device):
    x, w = tensor("x", 4, 4), tensor("w", 1, 4)
    y = (a := x + 1) + (b := 2 * w)
    s = schedule([x, w], [y, b]).swizzle(a, "transpose", 0, 1, "loop").parallelize(y, 0, "TIDx")
    check(s.inline(), [ar(4, 4), ar(1, 4)], [ar(4, 4) + 1 + 2 * ar(1, 4), 2 * ar(1, 4)], device)


def test_a_swizzled_result_is_accumulated_apart(device):
    x, xs = tensor("x", 4, 4, 3), ar(4, 4, 3)
    y = (total := x.sum(2)) + 1
    s = schedule([x], [y]).swizzle(total, "transpose", 0, 1).split(total, 0, 3)
    check(s, [xs], [xs.sum(2) + 1], device)
