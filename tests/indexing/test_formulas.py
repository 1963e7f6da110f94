"""The formulas that a kernel shows."""

import numpy as np
import pytest

import fusersym as fs
from tests.support import ar, assert_formula, chain, check, parallelize, schedule, tensor


def bias(m, n):
    x, b = tensor("x", m, n), tensor("b", n)
    s = schedule([x, b], [(x + b).named("y")]).merge("y", 0).split("y", 0, 4).split("y", 0, 8)
    return parallelize(s, "y", "BIDx", "TIDx").propagate("y").inline()


@pytest.mark.parametrize("simplify", [True, False])
def test_values(simplify):
    k, t = fs.lower(bias(*fs.sizes("M N"))), "(32*bx + 4*tx + i2)"
    assert_formula(k, k.index("x", simplify=simplify), t, M=5, N=7)
    assert_formula(k, k.index("b", simplify=simplify), f"{t} % N", M=5, N=7)
    assert_formula(k, k.predicate("y", simplify=simplify), f"{t} < M*N", M=5, N=7)


@pytest.mark.parametrize("names", ["bx tx", "i2 i0", "n0 u0", "x y", "range np"])
def test_sizes_may_have_the_kernels_own_names(names, device):
    check(bias(*fs.sizes(names)), [ar(5, 7), ar(7)], [ar(5, 7) + ar(7)], device)


def test_a_tensor_that_is_read_in_two_ways():
    x = tensor("x", 3)
    k = fs.lower(schedule([x], [(x + 1).named("p"), x[:, None].named("q")]).split("p", 0, 2))
    with pytest.raises(fs.FusersymError, match=r"several ways.*at="):
        k.index(x)
    assert_formula(k, k.index(x, at="p"), "2*i0 + i1")


def test_an_index_that_is_zero_is_not_an_unallocated_loop(device):
    s = chain(3, 5).merge("y", 0).split("y", 0, 1).split("y", 0, 4).propagate("y").inline("a", 1)
    k = check(s, [ar(3, 5)], [2 * (ar(3, 5) + 1)], device)
    np.testing.assert_array_equal(k.accesses("a")["offset"][:8], [0, 1, 2, 3] * 2)
