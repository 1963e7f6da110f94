"""A size whose name has no capital is still a size, and text still finds it by that name."""

import pickle

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.symbolic import Min

m, n, tile = fs.sizes("m n tile")


def flattened(rows, columns, facts=()):
    x = fs.tensor("x", (rows, columns), contiguous=False)
    y = (x + 1).named("y")
    return fs.Schedule(fs.Fusion([x], [y], facts=facts)).merge(y, 0)


@pytest.mark.parametrize("name", ["n", "_n", "`row length`"])
def test_a_size_is_known_however_it_travels(name):
    size = fs.sizes(name)
    for same in (size, size.expr, pickle.loads(pickle.dumps(size.expr))):
        assert fs.simplify(Min(sympy.sympify(same), 1)) == 1
        assert fs.simplify(f"min({name}, 1)", facts=[same < 9]) == 1
    assert fs.simplify(f"min({name}, 1)") != 1
    assert fs.simplify(Min(size.expr, 1), facts=[f"{name} >= 0"]) == Min(size.expr, 1)


def test_text_means_the_size_of_that_name():
    s = flattened(m, n, ["m < 9"]).assume("n % 4 == 0").split("y", 0, tile).split("y", 0, "m")
    k, xs = fs.lower(s.assume("tile < 9")), np.arange(24, dtype=np.float32).reshape(3, 8)
    for sizes in ({"tile": 5}, {tile: 5}, {"tile": 5, "n": 8}):
        np.testing.assert_array_equal(k(xs, sizes=sizes), xs + 1)
    with pytest.raises(fs.FusersymError, match="n % 4 == 0"):
        k(xs[:, :7], sizes={"tile": 5})
    with pytest.raises(fs.FusersymError, match="m < 9"):
        k(np.ones((9, 4), np.float32), sizes={"tile": 5})


def test_a_size_may_have_a_name_that_the_kernel_uses_too():
    k = fs.lower(flattened(*fs.sizes("n0 u0")).split("y", 0, 4))
    xs = np.arange(30, dtype=np.float32).reshape(3, 10)[:, ::2]
    np.testing.assert_array_equal(k(xs), xs + 1)
    assert sorted(k.accesses("y", n0=3, u0=5, x_s0=10, x_s1=2)["offset"]) == list(range(15))


@pytest.mark.parametrize("factor", [4, "t", tile, fs.blockDim.x])
@pytest.mark.parametrize("shape", [(m, n), sympy.symbols("p q"), fs.sizes("M N")], ids=str)
def test_a_kernel_states_all_that_its_formulas_assume(shape, factor):
    s = flattened(*shape).assume(f"{shape[0]} - 3 <= {shape[1]}").split("y", 0, factor)
    k = fs.lower(s.merge("y", 0).split("y", 0, 2))
    for ask in (k.index, k.predicate):
        for name in "xy":
            assert fs.simplify(ask(name, simplify=False), k.ranges, k.facts) == ask(name)
