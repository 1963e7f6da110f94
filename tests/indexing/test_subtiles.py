"""A halo that is shared below further splits of its tile."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from tests.support import ar, check, parallelize, schedule, tensor

N = fs.sizes("N")


def shifted(x, by):
    return np.pad(x, 4)[4 - by :][: len(x)]


def one_shift(by):
    x = tensor("x", N)
    return schedule([x], [fs.shift((x + 1).named("a"), by).named("y")])


@pytest.mark.parametrize(
    ("by", "factors", "inner", "size"),
    [(-1, (8, 3), True, 4), (2, (8, 4), True, 6), (3, (8, 3), False, 6), (1, (12, 5, 2), True, 3)],
)
def test_the_innermost_tile_takes_the_halo(by, factors, inner, size, device):
    s = one_shift(by).split("y", 0, factors[0])
    for factor in factors[1:]:
        s = s.split("y", -1, factor, inner=inner)
    k = fs.lower(s.compute_at("x", "y", len(factors)))
    for n in (2, 16, 29):
        check(k, [ar(n)], [shifted(ar(n) + 1, by)], device)
    assert k.allocation("a") == size and k.verify().ok


@pytest.mark.parametrize("kinds", [(), ("BIDx", "TIDx")])
def test_halos_add_up_and_an_output_is_written_once(kinds, device):
    x = tensor("x", N)
    b = fs.shift(a := (x + 1).named("a"), 1).named("b")
    s = schedule([x], [fs.shift(b, -2).named("y"), a]).split("y", 0, 8).split("y", 1, 3)
    s = parallelize(s.compute_at(a, "y", 2), "y", *kinds)
    k = check(s, [ar(21)], [shifted(shifted(ar(21) + 1, 1), -2), ar(21) + 1], device)
    assert fs.evaluate(k.allocation(b)) == 5 and k.verify().ok


def test_threads_share_the_inner_tile(device):
    s = one_shift(-1).split("y", 0, 8).split("y", 1, 3).compute_at("x", "y", 2)
    s = parallelize(s.memory("a", "shared"), ["a", "y"], "BIDx", None, "TIDx")
    assert check(s, [ar(21)], [shifted(ar(21) + 1, -1)], device).verify().ok


def test_the_innermost_loop_is_not_shared():
    s = one_shift(-1).split("y", 0, 8).split("y", 1, 3).propagate("y")
    assert s.inline().position("a") == 2
    with pytest.raises(ScheduleError, match="at an offset"):
        s.inline("a", 3)
