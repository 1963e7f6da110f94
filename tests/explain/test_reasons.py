import pickle
from dataclasses import replace

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from fusersym.autoschedule.gpu import pointwise as gpu_pointwise
from tests.explain.reading import M, N, bias, rows, words
from tests.support import ar, parallelize, schedule, tensor


def test_each_step_of_an_index_names_its_cause():
    steps = rows(fs.lower(bias()).explain_index("b"))
    assert [cause for cause, _, _ in steps[:6]] == [
        "loop 0, BIDx",
        "loop 1, TIDx",
        "loop 2, Vectorize",
        "split by 4",
        "split by 4",
        "merge with an axis that inlining added",
    ]
    flat = 16 * 2 + 4 * 3 + 1
    values = [fs.evaluate(index, bx=2, tx=3, i2=1, N=7) for _, _, index in steps]
    assert values == [2, 3, 1, 4 * 2 + 3, flat, flat // 7, flat % 7, flat % 7, flat % 7]


def test_a_contiguous_merge_is_named_only_where_memory_allows_it():
    assert "contiguous merge" in words(fs.lower(bias()).explain_index("x"))
    strided = words(fs.lower(bias(contiguous=False)).explain_index("x"))
    assert "contiguous merge" not in strided and "strides (x_s0, x_s1)" in strided


def test_a_swizzled_read_shows_the_swizzle_and_then_the_rules():
    report = fs.lower(examples.transpose()).explain_index("tile", at="y")
    assert "XOR swizzle of the data" in [cause for cause, _, _ in rows(report)]
    ty, tx, lane = np.indices((8, 32, 4))
    column, row = np.divmod(128 * ty + 4 * tx + lane, 32)
    expected = 32 * row + 4 * ((row // 4) ^ (column // 4)) + column % 4
    for formula in (rows(report)[-1][2], rows(report, 1)[-1][2]):
        assert (fs.evaluate(formula, ty=ty, tx=tx, i5=lane) == expected).all()


def test_each_way_of_reading_an_input_is_explained():
    x = tensor("x", N)
    k = fs.lower(schedule([x], [x[::-1].named("r"), (x + 1).named("y")]))
    assert [part.title for part in k.explain_index("x").parts] == [
        "Index of x, read by r",
        "Index of x, read by y",
    ]
    with pytest.raises(fs.FusersymError, match="y does not read r"):
        k.explain_index("r", at="y")


def test_a_guard_names_the_fact_that_would_remove_it_and_then_the_one_that_did():
    test = "16*bx + 4*tx + i2 < M*N"
    outcomes = {row[0]: row[2] for row in rows(fs.lower(bias()).explain_predicate("y"))}
    assert outcomes[test] == "kept; it would go if you assume M*N % 16 == 0"
    assert outcomes["tx < 4"].startswith("gone") and "earlier split" in outcomes["none"]
    report = fs.lower(bias().assume("M*N % 16 == 0")).explain_predicate("y")
    assert "given M*N % 16 == 0" in rows(report)[0][2] and "No guard is needed" in words(report)


def test_an_uneven_inner_split_keeps_its_own_test():
    x = tensor("x", 10)
    s = schedule([x], [(x + 1).named("y")]).split("y", 0, 5).split("y", 1, 2)
    outer, inner = rows(fs.lower(s).explain_predicate("y"))
    assert inner[:2] == ("2*i1 + i2 < 5", "the last tile of i{5} may pass its end")
    assert inner[2].startswith("kept") and outer[2] == "absorbed by the other tests"


def test_a_single_writer_is_explained():
    x, v = tensor("x", 8), tensor("v", 8, 4)
    s = schedule([x, v], [(x + 1).named("y"), (v + 1).named("z")])
    s = parallelize(s.parallelize("y", 0, "TIDx"), "z", "TIDx", "TIDy")
    [kept] = [row for row in rows(fs.lower(s).explain_predicate("y")) if row[2].startswith("kept")]
    assert kept[:2] == ("ty < 1", "every TIDy has the same element, and one must write it")


def test_the_branches_of_a_ragged_vector_are_listed():
    (whole, wide), (rest, narrow) = rows(fs.lower(bias()).explain_predicate("y"), 1)
    assert (wide, narrow) == ("4", "1") and rest.startswith("otherwise")
    bx, tx = np.indices((3, 4))
    taken = fs.evaluate(whole.removeprefix("if "), bx=bx, tx=tx, M=5, N=7)
    assert (taken == (16 * bx + 4 * tx + 3 < 35)).all()


@pytest.mark.parametrize(
    ("s", "name", "width", "reason"),
    [
        (bias(), "x", 4, "yes: the lanes are adjacent"),
        (bias(), "b", 1, "alignment needs N % 4 == 0"),
        (bias().assume("N % 2 == 0"), "b", 2, "alignment needs N % 4 == 0"),
        (bias(lanes=8), "y", 4, "at most 4 an access is at most 16 bytes"),
        (bias().assume_alignment("x", 8), "x", 2, "aligned to only 8 bytes"),
        (bias(contiguous=False).assume("N % 4 == 0"), "x", 1, "the address moves by x_s1"),
        (fs.Schedule(bias().fusion), "x", 1, "none of its loops is marked Vectorize"),
    ],
)
def test_vector_width(s, name, width, reason):
    report = fs.lower(s).explain_vector_width(name)
    assert report.title == f"Vector width of {name}: {width}" and reason in words(report)


def test_inlining():
    x = tensor("x", M, N)
    a = (x * 2).named("a")
    s = schedule([x], [(a - a.sum(1, keepdims=True).named("total")).named("y")])

    def why(s, name):
        return rows(s.explain_inlining(name))[0][2:]

    assert why(s, "a") == ("0", "nothing stops it: it was not asked to go deeper")
    assert why(s.inline(), "total")[1].startswith("axis 1 stops it, since it is a reduction")
    assert why(s.inline(), "a")[0] == "1" and "position 2 is refused" in why(s.inline(), "a")[1]
    assert "not axis 0 of its consumer y" in why(s.reorder("y", [1, 0]).inline(), "a")[1]
    assert "Vectorize" in why(bias(), "a")[1]
    unrolled = fs.Schedule(bias().fusion).split("y", 1, 2).parallelize("y", 2, "Unroll")
    unrolled = unrolled.reorder("y", {0: 2}).propagate("y")
    assert "Unroll" in why(unrolled.inline(), "a")[1]
    assert why(unrolled.inline("a", 2), "a") == ("2", "it has no more loops")
    assert why(s, "x")[1] == "an input is not computed" and why(s, "y")[1] == "nothing reads it"


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("function", "shape", "scheduler", "device", "name", "value", "reason"),
    [
        (softmax, (8, 1000), "auto", "cuda", "persistent", "True", "stays in registers"),
        (softmax, (8, 1002), "auto", "cuda", "lanes", "2", "divides a run of 1,002"),
        (lambda x: x.sum(0), (9, 64), "auto", "cuda", "blocks_per_row", "1", "too few to share"),
        (lambda x: x.T + 1, (642, 640), "auto", "cuda", "store", "2", "rows allow"),
        (lambda x: x + 1, (8, 8), "auto", "cpu", "tiled", "none", "no operand lies"),
        (lambda x: x.sum(1), (8, 600), "auto", "cpu", "lanes", "True", "has 600 elements"),
        (lambda x: x + 1, (8, 8), "classic", "cuda", "break_point", "0", ""),
    ],
)
def test_parameters(function, shape, scheduler, device, name, value, reason):
    [k] = fs.fuse(function, scheduler=scheduler).kernels(ar(*shape), device=device)
    found = {row[0]: row[1:] for row in rows(k.explain_parameters())}
    assert found[name][0] == value and reason in found[name][1]


def test_calls_that_share_a_kernel_keep_their_own_reasons():
    f = fs.fuse(lambda x: x.sum(1))
    [first], [second] = f.kernels(ar(3, 600)), f.kernels(ar(5, 700))
    assert first.schedule is second.schedule
    assert "3 rows of 600" in words(first.explain_parameters())
    assert "5 rows of 700" in words(pickle.loads(pickle.dumps(second)).explain_parameters())
    assert "by hand" in words(fs.lower(bias()).explain_parameters())


def test_reasons_take_no_part_in_equality():
    p = gpu_pointwise.GpuPointwise(4, 128, 2, None, None, (), {"lanes": "one reason"})
    assert len({p, replace(p, reasons={"lanes": "another"})}) == 1


def test_a_reduction_names_the_guard_of_its_store_too():
    x = fs.tensor("x", (4, 8), np.float32)
    s = fs.Schedule(fs.Fusion([x], [x.sum(1).named("t")])).parallelize("t", 1, "TIDx")
    assert "The result is stored where tx < 1" in str(fs.lower(s).explain_predicate("t"))
