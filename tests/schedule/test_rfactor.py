"""The two stages of a reduction keep its shape, and see each element once."""

import numpy as np
import pytest

import fusersym as fs
from tests.support import ar, check, schedule, tensor


@pytest.mark.parametrize("axes", [[0], [1], [3], [0, 3]])
def test_kept_dimensions_stay(axes, device):
    x, xs = tensor("x", 5, 3, 4), ar(5, 3, 4)
    total = x.sum((0, 2), keepdims=True)
    s = schedule([x], [total, x - total]).split(total, 0, 2).rfactor(total, axes, "r")
    expected = xs.sum((0, 2), keepdims=True)
    check(s.inline(), [xs], [expected, xs - expected], device)


def test_a_broadcast_that_joins_the_first_stage_stays_in_the_shape(device):
    x = tensor("x", 1, 1, 5)
    s = schedule([x], [y := x.sum((1, 2))]).merge(y, 0).rfactor(y, 0, "r")
    check(s, [ar(1, 1, 5)], [[10]], device)


@pytest.mark.parametrize("axis", [1, 2])
def test_a_trivial_reduction_is_counted_once(axis, device):
    x = tensor("x", 3, 1)
    s = schedule([x], [y := x.sum(1)]).split(y, 1, 8).rfactor(y, axis, "r")
    check(s.split(y, 1, 4).propagate(y).inline(), [ar(3, 1)], [ar(3)], device)


def test_two_operands_do_not_make_a_product_a_group(device):
    a, b = tensor("a", 3, 1, 10, dtype=np.float16), tensor("b", 1, 4, 10, dtype=np.float16)
    s = schedule([a, b], [y := fs.mma(a, b, 2)]).split(y, 2, 4).rfactor(y, 2, "r")
    assert (s.fusion.producers("r"), s.fusion.siblings("r")) == ((a, b), ())
    xs, ws = ar(3, 1, 10, dtype=np.float16), ar(1, 4, 10, dtype=np.float16)
    check(s, [xs, ws], [(xs.astype(float) * ws).sum(2)], device)
