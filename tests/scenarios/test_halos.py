"""Shifts, windows, and the halos that they need."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.kernel_ir import Barrier
from tests import reference
from tests.support import ar, check, count, parallelize, run, schedule, tensor


def test_s35_opposite_shifts_widen_the_tile(device):
    x, xs = tensor("x", 9, 11), ar(9, 11)
    y, z = fs.shift(a := x + 1, (0, 1)), fs.shift(a, (0, -2))
    s = schedule([x], [y, z]).split(y, 1, 4).split(z, 1, 4).compute_at(x, y, 2).compute_at(x, z, 2)
    k = check(s, [xs], [reference.shift(xs + 1, (0, by)) for by in (1, -2)], device)
    assert k.allocation(a) == 7
    rows = [result[0].tolist() for result in run(k, xs, device=device)]
    assert rows == [[*range(11)], [*range(3, 12), 0, 0]]


def test_s36_there_and_back_is_not_the_identity(device):
    x, xs = tensor("x", 3, 6), ar(3, 6)
    s = schedule([x], [y := fs.shift(fs.shift(x, (0, 1)).named("a"), (0, -1))])
    check(s.split(y, 1, 4).compute_at(x, y, 2), [xs], [xs * [1, 1, 1, 1, 1, 0]], device)
    with pytest.raises(ScheduleError, match=r"reads a at an offset along axis 1.*Split"):
        s.compute_at(x, y, 2)


def test_s37_a_stencil_from_a_shared_tile(device):
    def stencil(a, shift):
        return a + shift(a, (1, 0)) + shift(a, (-1, 0)) + shift(a, (0, 1)) + shift(a, (0, -1))

    x, xs = tensor("x", 9, 11), ar(9, 11)
    s = schedule([x], [y := stencil(a := x.copy(), fs.shift)])
    s = s.split(y, 1, 8).split(y, 0, 4).reorder(y, {2: 1}).compute_at(x, y, 2).memory(a, "shared")
    s = parallelize(s, list(s.fusion.computed), "BIDy", "BIDx", "TIDy", "TIDx")
    k = check(s, [xs], [stencil(xs, reference.shift)], device)
    assert (k.allocation(a), k._program.block, count(k, Barrier)) == (6 * 10, (10, 6, 1), 1)
    assert run(k, xs, device=device)[0][[0, 4, 8], [0, 8, 10]].tolist() == [12, 260, 282]


def test_s38_a_strided_padded_window(device):
    x, xs, how = tensor("x", 11, 13), ar(11, 13), ((1, 3), ((0, 0), (1, 1)), (1, 3))
    k = check(schedule([x], [fs.gather(x, *how)]), [xs], [reference.gather(xs, *how)], device)
    [y] = run(k, xs, device=device)
    assert y.shape == (11, 5, 1, 3)
    np.testing.assert_array_equal(y[1, [0, 4], 0], [[0, 13, 14], [24, 25, 0]])
