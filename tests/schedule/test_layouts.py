"""Padding, swizzles of one's own, and XOR on tiles that are not square."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.explain.pictures.banks import bank_grids
from fusersym.schedule.log import applied
from tests.support import ar, chain, check, parallelize, schedule, tensor

TILE = {"r": (0, 32), "c": (0, 32)}


def transposing(rows=32, columns=32):
    x = tensor("x", rows, columns)
    s = schedule([x], [x.copy().named("a").T.named("y")]).memory("a", "shared")
    return parallelize(s, ["a", "y"], "TIDy", "TIDx")


def places(k, name="a"):
    """The offsets that one thread writes in turn, or that the threads write in their order."""
    accesses = k.accesses(name)
    written = accesses[accesses["write"]]
    return written["offset"][np.lexsort((written["tx"], written["ty"]))]


def test_padding_removes_the_bank_conflicts_of_a_transpose(device):
    k = check(transposing().pad("a", -1, 1), [ar(32, 32)], [ar(32, 32).T], device)
    row, column = np.indices((32, 32))
    assert k.allocation("a") == 32 * 33 and (places(k) == (33 * row + column).ravel()).all()
    assert k.traffic("a").conflicts == 0 and k.verify().ok
    before, after = bank_grids(k._lowered.indexer, k.schedule.fusion["a"], {}).panels.values()
    assert (before == column).all() and (after == (row + column) % 32).all()


@pytest.mark.parametrize(("by", "width"), [(1, 1), (4, 4)])
def test_padded_tiles_of_any_number_with_vectors_and_two_halves(by, width, device):
    s = chain(fs.sizes("N")).split("y", 0, 4).split("y", 0, 8).parallelize("y", 1, "TIDx")
    s = s.parallelize("y", 2, "Vectorize").propagate("y").memory("a", "shared").pad("a", 2, by)
    k = check(s.inline().double_buffer("a"), [ar(100)], [2 * (ar(100) + 1)], device)
    assert k.allocation("a") == 2 * 8 * (4 + by) and k.verify().ok
    assert np.gcd.reduce([4, *(k.accesses("a", N=32)["offset"][::4])]) == width


def test_inlining_stops_at_a_padded_loop_which_a_swizzle_keeps(device):
    s = chain(3, 4).pad("a", 1, 1).pad("a", 1, 1).swizzle("a", "xor", 0, 1)
    assert chain(3, 4).pad("a", 1, 2).inline().position("a") == 1
    k = check(s, [ar(3, 4)], [2 * (ar(3, 4) + 1)], device)
    assert places(k).tolist() == [6 * i + (i ^ j) for i in range(3) for j in range(4)]
    assert k.verify().ok


def test_a_padded_reduction(device):
    x = tensor("x", 3, 4, 5)
    s = schedule([x], [2 * x.sum(2).named("a")]).pad("a", 1, 3)
    k = check(s, [ar(3, 4, 5)], [2 * ar(3, 4, 5).sum(2)], device)
    assert k.allocation("a") == 21 and k.verify().ok


@pytest.mark.parametrize(("rows", "columns"), [(4, 16), (12, 4), (3, 8)])
def test_xor_on_a_tile_that_is_not_square(rows, columns, device):
    s, x = transposing(rows, columns).swizzle("a", "xor", 0, 1), ar(rows, columns)
    k, (i, j) = check(s, [x], [x.T], device), np.indices(x.shape)
    assert (places(k) == (columns * i + (i % columns ^ j)).ravel()).all() and k.verify().ok


@pytest.mark.parametrize(
    "kind",
    [
        fs.index_map(["r", "(c + 3*r) % 32"], TILE),
        fs.index_map(["y", "(x + 3*y) % W"], {"y": (0, "H"), "x": (0, "W")}),
        fs.index_map("32*r + (c + 3*r) % 32", TILE),
        ["x", "(y + 3*x) % Y"],
    ],
    ids=["map", "any size", "offset", "formulas"],
)
def test_a_swizzle_of_ones_own(kind, device):
    s = transposing().swizzle("a", kind, 0, 1)
    k, (i, j) = check(s, [ar(32, 32)], [ar(32, 32).T], device), np.indices((32, 32))
    assert (places(k) == (32 * i + (j + 3 * i) % 32).ravel()).all()
    assert k.traffic("a").conflicts == 0 and k.verify().ok
    arguments = applied(pickle.loads(pickle.dumps(s))._last_primitive)[-1].arguments
    assert all(type(text) is str for text in arguments[1])
    assert fs.lower(transposing().swizzle(*arguments)).source() == k.source()


@pytest.mark.parametrize(
    "kind", [["(x + 1) % X", "(2*y + x) % Y"], ["(y*X + x) // Y", "(y*X + x) % Y"]]
)
def test_loops_in_an_order_of_ones_own(kind, device):
    s = chain(3, 5).swizzle("a", kind, 0, 1, "loop")
    k, (x, y) = check(s, [ar(3, 5)], [2 * (ar(3, 5) + 1)], device), np.indices((3, 5))
    row, column = (fs.evaluate(part, x=x, y=y, X=3, Y=5) for part in kind)
    assert (places(k) == (5 * row + column).ravel()).all() and k.verify().ok


def own(*formulas, **ranges):
    return lambda s: s.swizzle("a", fs.index_map(formulas, ranges), 0, 1)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (own("r", "2*c % 4", r=(0, 4), c=(0, 4)), r"\(0, 0\) and \(0, 2\) both go to \(0, 0\)"),
        (own("r", "r + c", r=(0, 4), c=(0, 4)), r"\(1, 3\) goes outside it, to \(1, 4\)"),
        (own("r", "c", r=(0, 4), c=(0, 2)), r"Give it the range \(0, 4\)"),
        (own("r", "(c + K) % 4", r=(0, 4), c=(0, 4)), "depends on K"),
        (own("r", r=(0, 16)), "two names"),
        (lambda s: s.swizzle("a", ["x", "y % x"], 0, 1), "no value"),
        (lambda s: s.swizzle("a", ["x", "z"], 0, 1), "two formulas in x, y"),
        (lambda s: s.swizzle("a", ["x", "y +"], 0, 1), "two formulas in x, y"),
        (lambda _: chain(fs.sizes("N"), 4).swizzle("a", ["x", "y"], 0, 1), "constant extents"),
        (lambda s: s.pad("y", 1, 1), "global memory"),
        (lambda s: s.pad("a", 1, -1), "at least 0"),
        (lambda s: s.pad("a", 1, 0.5), "an integer"),
        (lambda s: s.pad("a", 2, 1), "no axis 2"),
        (lambda s: s.parallelize("a", 0, "BIDx").pad("a", 0, 1), "no buffer spans"),
        (lambda s: s.pad("a", 1, 1).merge("a", 0), "then pad"),
        (lambda s: s.pad("a", 1, 1).split("y", 1, 2).propagate("y"), "then pad"),
        (lambda s: s.pad("a", 1, 1).inline("a", 2), "storage is padded"),
        (lambda s: fs.lower(s.inline().pad("a", 1, 1)), "does not span"),
    ],
)
def test_refusals(move, message):
    with pytest.raises(ScheduleError, match=message):
        move(chain(4, 4))


def test_a_swizzle_of_ones_own_must_permute_the_tile_with_its_halo():
    x = tensor("x", 4, 8)
    s = schedule([x], [fs.shift((x + 1).named("a"), [0, 1]).named("y")])
    s = s.split("y", 1, 4).reorder("y", [1, 0, 2]).propagate("y")
    with pytest.raises(ScheduleError, match="4 by 5 tile"):
        s.swizzle("a", ["x", "x ^ y"], 1, 2).inline("a", 1)
    k = check(
        s.swizzle("a", ["x", "(x + y) % Y"], 1, 2).inline("a", 1),
        [ar(4, 8)],
        [np.pad(ar(4, 8) + 1, [(0, 0), (1, 0)])[:, :-1]],
    )
    assert k.verify().ok
