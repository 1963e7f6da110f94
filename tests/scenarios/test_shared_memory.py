"""Swizzles, barriers and double buffers."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.kernel_ir import Barrier
from tests.support import ar, chain, check, count, parallelize, schedule, tensor


@pytest.mark.parametrize(
    ("kind", "n", "stored"),
    [
        ("zshape", 3, [1, 2, 3, 6, 5, 4, 7, 8, 9]),
        ("xor", 4, [1, 2, 3, 4, 6, 5, 8, 7, 11, 12, 9, 10, 16, 15, 14, 13]),
        ("cyclic", 4, [1, 2, 3, 4, 8, 5, 6, 7, 11, 12, 9, 10, 14, 15, 16, 13]),
    ],
)
def test_s39_three_swizzles(kind, n, stored, device):
    k = check(chain(n, n).swizzle("a", kind, 0, 1), [ar(n, n)], [2 * (ar(n, n) + 1)], device)
    accesses = k.accesses("a")
    assert (np.argsort(accesses["offset"][accesses["write"]]) + 1).tolist() == stored


def worst_conflict(accesses):
    """The most accesses that one warp, a row of threads, makes to one of the 32 banks."""
    return np.bincount(32 * accesses["ty"] + accesses["offset"] % 32).max()


@pytest.mark.parametrize(("kind", "ways"), [(None, 32), ("xor", 1), ("cyclic", 1)])
def test_s40_a_swizzle_removes_bank_conflicts(kind, ways, device):
    x = tensor("x", 32, 32)
    y = (a := x.copy()).T
    s = parallelize(schedule([x], [y]).memory(a, "shared"), [a, y], "TIDy", "TIDx")
    k = check(s.swizzle(a, kind, 0, 1) if kind else s, [ar(32, 32)], [ar(32, 32).T], device)
    accesses = k.accesses(a)
    assert worst_conflict(accesses[accesses["write"]]) == 1
    assert worst_conflict(accesses[~accesses["write"]]) == ways
    assert k.allocation(a) == 1024


def test_s41_data_that_changes_threads(device):
    s = chain(17).split("y", 0, 4).compute_at("x", "y", 1)
    s = s.parallelize("a", 1, "TIDx").parallelize("y", 1, "TIDy")
    k = check(s.memory("a", "shared"), [ar(17)], [2 * (ar(17) + 1)], device)
    assert count(k, Barrier) == 2
    with pytest.raises(ScheduleError, match=r"y cannot read a: axis 1 .*memory\('a', 'shared'\)"):
        fs.lower(s)


def test_s42_a_double_buffer_is_filled_one_step_ahead(device):
    x = tensor("x", 1000)
    y = (a := x.copy()) + 1
    s = schedule([x], [y]).split(y, 0, 128).split(y, 1, 32).propagate(y).inline(a, 1)
    s = parallelize(s, [a, y], None, "BIDx", "TIDx").memory(a, "shared").double_buffer(a)
    k = check(s, [ar(1000)], [ar(1000) + 1], device)
    assert k.allocation(a) == 64
    assert sorted(k.accesses(x)["offset"]) == list(range(1000))
    reads, uses = (r[(r["bx"] == 3) & (r["tx"] == 9)] for r in (k.accesses(x), k.accesses(a)))
    assert reads["offset"].tolist() == list(range(32 * 3 + 9, 1000, 128))
    expected = [(9, True), (41, True), (9, False), (9, True), (41, False), (41, True)]
    assert uses[["offset", "write"]][:6].tolist() == expected


def test_s43_a_prefetch_cannot_run_ahead_of_its_producer(device):
    x = tensor("x", 1000)
    y = (b := (a := (x + 1).named("a")).copy().named("b")) + 1
    s = schedule([x], [y]).split(y, 0, 128).split(y, 1, 32).propagate(y)
    s = parallelize(s.memory(a, "shared").inline(a, 1), [a, b, y], None, None, "TIDx")
    with pytest.raises(ScheduleError, match="double-buffer b: its producer a"):
        fs.lower(s.inline(b, 1).double_buffer(b))
    check(s.inline(b, 2).double_buffer(b), [ar(1000)], [ar(1000) + 2], device)
