"""Addresses in each kind of memory."""

import numpy as np

import fusersym as fs
from fusersym.kernel_ir import Barrier
from tests.support import (
    ar,
    assert_formula,
    chain,
    check,
    copying,
    count,
    parallelize,
    schedule,
    strided,
    tensor,
)

M, N = fs.sizes("M N")


def divides(formula):
    return any(sign in fs.formula(formula) for sign in ("//", "%"))


def test_s14_a_strided_input_under_a_flat_loop(device):
    s = chain(M, N, contiguous=False).merge("y", 0).split("y", 0, 4).propagate("y").inline("a", 1)
    xs = strided((5, 7), (3, 17))
    k = check(s, [xs], [2 * (xs + 1)], device)
    t, sizes = "(4*i0 + i1)", {"M": 5, "N": 7, "x_s0": 3, "x_s1": 17}
    assert_formula(k, k.index("x"), f"{t} // N * x_s0 + {t} % N * x_s1", **sizes)
    assert_formula(k, k.index("y"), t, **sizes)
    assert_formula(k, k.predicate("y"), f"{t} < M*N", **sizes)
    assert (k.allocation("a"), fs.formula(k.index("a"))) == (4, "i1")


def test_s15_global_and_local_indices(device):
    s = chain(M, N).merge("y", 0).split("y", 0, 4).propagate("y")
    s = parallelize(s, ["a", "y"], "BIDx", "TIDx")
    k = check(s, [ar(5, 7)], [2 * (ar(5, 7) + 1)], device)
    assert [fs.formula(k.index(t)) for t in "xya"] == ["4*bx + tx", "4*bx + tx", "0"]
    assert k.allocation("a") == 1


def test_s16_a_contiguous_merge_without_a_unit_stride(device):
    s = copying(*fs.sizes("A B C"), contiguous=[True, True, False]).merge("y", 1)
    xs = strided((2, 3, 4), (36, 12, 3))
    k, sizes = check(s, [xs], [xs], device, x_s2=3), {"A": 2, "B": 3, "C": 4, "x_s2": 3}
    assert_formula(k, k.index("x"), "(i0*B*C + i1)*x_s2", **sizes)
    assert_formula(k, k.index("y"), "i0*B*C + i1", **sizes)
    assert not any(divides(k.index(t)) for t in "xy")


def test_s18_an_inlined_broadcast_takes_its_consumers_extent(device):
    x, y = tensor("x", 1, 5), tensor("y", 3, 5)
    z = (a := x.copy()) + y
    s = schedule([x, y], [z]).merge(z, 0).split(z, 0, 4, inner=False).propagate(z).inline(a, 1)
    k = check(s, [ar(1, 5), ar(3, 5)], [ar(1, 5) + ar(3, 5)], device)
    assert k.allocation(a) == 4
    assert_formula(k, k.index(a), "i1")
    assert_formula(k, k.index(x), "(4*i0 + i1) % 5")
    assert_formula(k, k.predicate(z), "4*i0 + i1 < 15")


def test_s19_a_split_axis_merges_into_both_neighbours(device):
    def define(x, y, w):
        return (x + 1)[:, None] + y + w

    shapes = {"x": (9,), "y": (9, 5), "w": (13, 9, 5)}
    z = define(*(inputs := [tensor(name, *shape) for name, shape in shapes.items()]))
    s = schedule(inputs, [z]).split(z, 1, 4).merge(z, 2).merge(z, 0).compute_at("x", z, 2)
    arrays = [ar(*shape) for shape in shapes.values()]
    k = check(parallelize(s, z, "BIDx", "TIDx"), arrays, [define(*arrays)], device)
    assert k.ranges == {"bx": (0, 39), "tx": (0, 20)}
    r = "(4*(bx % 3) + tx // 5)"
    assert_formula(k, k.index("x"), r)
    assert_formula(k, k.index("y"), f"5*{r} + tx % 5")
    assert_formula(k, k.index("w"), f"45*(bx // 3) + 5*{r} + tx % 5")
    assert_formula(k, k.predicate(z), f"{r} < 9")
    assert len(np.unique(k.accesses(z)[["bx", "tx"]])) == 585


def test_s15_shared_memory_is_indexed_by_the_thread(device):
    x = tensor("x", M, N)
    y = (b := (a := x + 1) + 1) + 1
    s = schedule([x], [y]).merge(y, 0).split(y, 0, 4).propagate(y).memory(b, "shared")
    k = check(parallelize(s, [a, b, y], "BIDx", "TIDx"), [ar(5, 7)], [ar(5, 7) + 3], device)
    assert [fs.formula(k.index(t)) for t in (x, a, b, y)] == ["4*bx + tx", "0", "tx", "4*bx + tx"]
    assert (k.allocation(a), k.allocation(b), count(k, Barrier)) == (1, 4, 0)


def test_s17_two_reshapes_in_one_nest(device):
    x = tensor("x", 100)
    y = (x.reshape(4, 25) + 1).reshape(5, 2, 10) + 1
    s = schedule([x], [y]).propagate(y).inline()
    k = check(s, [ar(100)], [ar(5, 2, 10) + 2], device)
    assert [fs.formula(k.index(t)) for t in (x, y)] == ["20*i0 + 10*i1 + i2"] * 2
    assert [k.allocation(t) for t in s.fusion.computed[:-1]] == [1, 1, 1]


def test_s20_a_transposed_read_of_a_flat_tile(device):
    x = tensor("x", 100, 100)
    y = (a := x.copy()).T
    s = schedule([x], [y])
    for t in (a, y):
        s = s.split(t, 1, 32).split(t, 0, 32).reorder(t, {2: 1})
        s = s.merge(t, 2).split(t, 2, 128).split(t, 2, 4)
    s = s.reorder(a, {0: 1}).memory(a, "shared").inline(a, 2)
    s = parallelize(s, [a, y], "BIDx", "BIDy", None, "TIDy", "TIDx")
    k = check(s, [ar(100, 100)], [ar(100, 100).T], device)
    u = "(512*i2 + 128*ty + tx)"
    assert_formula(k, k.index(a), u)
    assert_formula(k, k.index(a, at=y), f"32*({u} % 32) + {u} // 32")
    assert (k.allocation(a), count(k, Barrier)) == (1024, 1)
