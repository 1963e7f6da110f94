"""MisalignedVectorize: a scalar head and tail around aligned vectors, in rows of any pitch."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.kernel_ir import touches
from tests.support import ar, check, parallelize, run, schedule, strided, tensor

M, N = fs.sizes("M N")
LANES = "MisalignedVectorize"


def biased():
    x, b = tensor("x", M, N), tensor("b", N)
    return schedule([x, b], [((x + b).named("a") * 2).named("y")])


def rows(s, name="y"):
    """A block for each row, and vectors of 4 dealt out to 8 threads."""
    s = s.split(name, 1, 4).split(name, 1, 8)
    return parallelize(s, name, "BIDx", None, "TIDx", LANES).propagate(name)


def tiles(s):
    s = s.split("y", 1, 32).split("y", 2, 4)
    return parallelize(s, "y", "BIDy", "BIDx", "TIDx", LANES).propagate("y")


def flattened(s):
    s = s.split("y", 1, 4).merge("y", 0).split("y", 0, 8)
    return parallelize(s, "y", "BIDx", "TIDx", LANES).propagate("y")


def serial(s):
    return s.split("y", 1, 4).parallelize("y", 2, LANES).propagate("y")


@pytest.mark.parametrize("loops", [rows, tiles, flattened, serial])
def test_rows_of_any_length(loops, device):
    k = fs.lower(loops(biased().cache_after("x", "c")).inline())
    assert [k.vector_width(t) for t in "xyb"] == [4, 4, 1]
    for n in (1, 2, 3, 4, 7, 30, 32, 33, 67):
        check(k, [ar(5, n), ar(n)], [(ar(5, n) + ar(n)) * 2], device)


def test_each_thread_takes_an_aligned_group():
    k = fs.lower(rows(biased()).inline())
    for name in "xy":
        found = k.accesses(name, M=4, N=13)
        assert sorted(found["offset"]) == list(range(52))
        assert np.array_equal(found["tx"], found["offset"] // 4 - 13 * found["bx"] // 4)


def test_only_heads_and_tails_are_scalar(monkeypatch):
    k = fs.lower(rows(biased()).inline())

    def scalars(statement):
        return (touch for touch in touches(statement) if touch.width == 1)

    monkeypatch.setattr("fusersym.kernel_ir.iterations.touches", scalars)
    expected = [i for i in range(52) if i // 4 * 4 // 13 != (i // 4 * 4 + 3) // 13]
    assert sorted(k.accesses("y", M=4, N=13)["offset"]) == expected


def test_an_aligned_row_needs_no_skew():
    k = fs.lower(rows(biased().assume("N % 4 == 0")).inline())
    assert k.vector_width("b") == 4 and "%" not in fs.formula(k.index("y"))


def test_a_read_sets_the_skew_if_it_is_the_one_marked(device):
    x = tensor("x", M, N, contiguous=(False, True))
    s = rows(schedule([x], [(x + 1).named("y")]).cache_after(x, "c"), "c").inline()
    view = strided((4, 37), (39, 1))
    k = check(s, [view], [view + 1], device)
    assert (k.vector_width(x), k.vector_width("y")) == (4, 1)


def test_a_reduction_along_the_rows(device):
    x = tensor("x", M, N)
    s = schedule([x], [x.sum(axis=1).named("y")]).split("y", 1, 4).split("y", 1, 8)
    s = parallelize(s.rfactor("y", [1, 3], "p"), "p", "BIDx", None, "TIDx", LANES)
    k = fs.lower(parallelize(s, "y", "BIDx", "TIDx").inline())
    assert k.vector_width(x) == 4
    for n in (1, 5, 31, 70):
        check(k, [ar(5, n)], [ar(5, n).sum(axis=1)], device)


def test_a_shared_row_is_read_in_any_order(device):
    x = tensor("x", M, N)
    s = schedule([x], [x[:, ::-1].named("y")]).cache_after(x, "c").memory("c", "shared")
    s = parallelize(s.split("c", 1, 4).split("c", 1, 8), "c", "BIDx", None, "TIDx", LANES)
    s = parallelize(s.split("y", 1, 8), "y", "BIDx", None, "TIDx").inline("c", 1)
    assert check(s, [ar(5, 37)], [ar(5, 37)[:, ::-1]], device).vector_width(x) == 4


def test_a_halo(device):
    x = tensor("x", M, N)
    c = x.copy().named("c")
    s = schedule([x], [(c + (moved := fs.shift(c, (0, 1)))).named("y")]).recompute(moved)
    s = s.memory(c, "shared").split("y", 1, 32).propagate("y").split("y", 2, 4)
    s = parallelize(s, "y", "BIDy", "BIDx", "TIDx", LANES).parallelize(c, 2, "TIDx").inline(c, 2)
    a = ar(5, 67)
    assert check(s, [a], [a + np.pad(a, ((0, 0), (1, 0)))[:, :-1]], device).vector_width("y") == 4


def test_halves(device):
    x = tensor("x", M, N, dtype=np.float16)
    s = schedule([x], [(-x).named("y")]).split("y", 1, 8)
    k = fs.lower(parallelize(s, "y", "BIDx", "TIDx", LANES))
    a = ar(9, 27, dtype=np.float16)
    assert k.vector_width(x) == 8 and np.array_equal(run(k, a, device=device)[0], -a)


def test_rows_on_blocks_need_no_inlining(device):
    k = check(rows(biased()), [ar(5, 37), ar(37)], [(ar(5, 37) + ar(37)) * 2], device)
    assert k.vector_width("x") == 4 and k.verify().ok


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_narrow_elements_are_cut_out_of_aligned_vectors(dtype, device):
    x, lanes = tensor("x", M, N, dtype=dtype), 16 // np.dtype(dtype).itemsize
    s = schedule([x], [(x + x[:, :1]).named("y")]).split("y", 1, lanes)
    s = parallelize(s.recompute(*s.fusion.computed[:-1]), "y", "BIDx", "TIDx")
    k = fs.lower(s.parallelize("y", 2, "Vectorize", where_legal=True))
    assert "load_shifted(" in k.source() and k.ptx().count("ld.global.nc.v4") == 2
    a = np.random.default_rng(0).integers(100, size=(17, 67)).astype(dtype)
    assert np.array_equal(run(k, a, device=device)[0], a + a[:, :1])


def test_refusals():
    in_turn = rows(biased()).parallelize("y", 0, "Serial").parallelize("a", 0, "Serial")
    with pytest.raises(fs.FusersymError, match=r"axis 3 of y.*changes along axis 0.*Inline"):
        fs.lower(in_turn.split("a", 0, 2))
    with pytest.raises(fs.FusersymError, match="not have stride 1"):
        fs.lower(biased().split("y", 0, 4).reorder("y", {1: 2}).parallelize("y", 2, LANES))
    x = tensor("x", M, 4, contiguous=(False, True))
    with pytest.raises(fs.FusersymError, match="not the inner axis of a split"):
        fs.lower(schedule([x], [-x]).cache_after(x, "c").parallelize("c", 1, LANES))
    merged = schedule([x], [x.sum(1).named("y")]).split("y", 1, 4).merge("y", 0)
    with pytest.raises(fs.FusersymError, match="reduction of one step is merged"):
        fs.lower(merged.parallelize("y", 1, LANES))
    x = tensor("x", M, N)
    columns = schedule([x], [x.sum(axis=0).named("y")]).split("y", 1, 4).reorder("y", {0: 1})
    with pytest.raises(fs.FusersymError, match="adds up those rows"):
        fs.lower(columns.parallelize("y", 2, LANES))
