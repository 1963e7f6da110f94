"""Worked examples that other projects have published. papers/README.md lists the sources.

The numbers and formulas are theirs; the schedules that reproduce them are ours.
"""

import itertools

import numpy as np
import pytest

import fusersym as fs
from tests.support import copying, extents, parallelize

M, N = fs.sizes("M N")


def visits(s, **sizes):
    return fs.lower(s).accesses("y", **sizes)["offset"].tolist()


def unguarded(s, **sizes):
    """The offset of ``y`` at every iteration, in order, whether or not its guard holds."""
    kernel = fs.lower(s)
    shape = [fs.evaluate(high, **sizes) for _, high in kernel.ranges.values()]
    loops = dict(zip(kernel.ranges, np.indices(shape), strict=True))
    return fs.evaluate(kernel.index("y"), **loops, **sizes).ravel().tolist()


class TestNvFuser:
    """doc/reading/divisibility-of-split.md and iterdomain.md, in NVIDIA/Fuser."""

    def test_six_split_by_four_has_two_holes(self):
        s = copying(N).split("y", 0, 4)
        assert unguarded(s, N=6) == list(range(8))
        assert visits(s, N=6) == list(range(6))

    def test_three_uneven_splits_repeat_elements_if_only_the_root_is_guarded(self):
        s = copying(N).split("y", 0, 6).split("y", 1, 4).split("y", 0, 2)
        assert extents(s, "y", N=15) == (2, 2, 2, 4)
        published = [0, 1, 2, 3, 4, 5, 6, 7, 6, 7, 8, 9, 10, 11, 12, 13, 12, 13, 14]
        assert [i for i in unguarded(s, N=15) if i < 15] == published
        assert visits(s, N=15) == list(range(15))

    @pytest.mark.parametrize("columns", range(1, 13))
    def test_merging_and_splitting_commute_if_the_split_is_even(self, columns):
        split_first = copying(M, N).split("y", 1, 4).merge("y", 0)
        merge_first = copying(M, N).merge("y", 0).split("y", 0, 4)
        one, other = (unguarded(s, M=2, N=columns) for s in (split_first, merge_first))
        assert (one == other) == (columns % 4 == 0)
        if columns == 5:
            assert extents(split_first, "y", M=2, N=5) == (4, 4)
            assert extents(merge_first, "y", M=2, N=5) == (3, 4)

    @pytest.mark.parametrize(("m", "n"), [(2, 3), (4, 4), (5, 2)])
    def test_two_splits_can_be_made_in_either_order(self, m, n):
        one = copying(N).split("y", 0, n).split("y", 0, m)
        other = copying(N).split("y", 0, m * n).split("y", 1, n)
        assert [fs.simplify(x, {}) for x in one.extents("y")] == list(other.extents("y"))
        assert fs.lower(one).index("y") == fs.lower(other).index("y")


class TestHalide:
    """tutorial/lesson_05_scheduling_1.cpp and src/Simplify_Mod.cpp, in halide/Halide."""

    def test_the_order_of_two_by_two_tiles(self):
        s = copying(4, 4).split("y", 1, 2).split("y", 0, 2).reorder("y", {2: 1})
        loops = itertools.product(range(2), repeat=4)
        assert visits(s) == [4 * (2 * yo + yi) + 2 * xo + xi for yo, xo, yi, xi in loops]

    @pytest.mark.parametrize(
        ("formula", "published"),
        [("(8*x + y) % 4", "y % 4"), ("(y - 8*x) % 4", "y % 4"), ("(x + 9) % 4", "(x + 1) % 4")],
    )
    def test_remainders_drop_multiples(self, formula, published):
        ranges = {"x": (0, "N"), "y": (0, "N")}
        assert fs.formula(fs.simplify(formula, ranges)) == published


class TestLoopy:
    """doc/tutorial.rst, in inducer/loopy."""

    def test_groups_of_128(self):
        kernel = fs.lower(parallelize(copying(N).split("y", 0, 128), "y", "BIDx", "TIDx"))
        group, local, n = np.ogrid[:3, :128, 1:385]
        guard = fs.evaluate(kernel.predicate("y"), bx=group, tx=local, N=n)
        assert np.array_equal(guard, -1 - 128 * group - local + n >= 0)
        assert np.array_equal(fs.evaluate(kernel.ranges["bx"][1], N=n), (127 + n) // 128)

    def test_a_divisibility_removes_the_guard(self):
        s = copying(N).split("y", 0, 4).parallelize("y", 1, "Unroll")
        assert str(fs.lower(s).predicate("y")) != "True"
        assert str(fs.lower(s.assume("N % 4 == 0")).predicate("y")) == "True"


def test_exo_multiplies_loops():
    """``mult_loops`` in docs/primitives/loop_ops.md, in exo-lang/exo, gives k/c and k%c."""
    kernel = fs.lower(copying(M, 5, contiguous=False).merge("y", 0))
    k = np.arange(20)
    offsets = fs.evaluate(kernel.index("x"), i0=k, x_s0=100, x_s1=1)
    assert np.array_equal(offsets, 100 * (k // 5) + k % 5)


def test_tinygrad_drops_a_nested_remainder():
    """An example in a comment of tinygrad/uop/divandmod.py, in tinygrad/tinygrad."""
    ranges = {"a": (0, "N"), "b": (0, "N")}
    assert fs.formula(fs.simplify("(a % 4 + b) % 2", ranges)) == "(a + b) % 2"


class TestCuTe:
    """media/docs/cpp/cute/01_layout.md, in NVIDIA/cutlass. Its leftmost mode varies fastest."""

    def test_a_nested_layout_in_one_dimension(self):
        s = copying(8).split("y", 0, 4).split("y", 1, 2)  # (2,(2,2)):(4,(2,1))
        assert visits(s.reorder("y", [2, 1, 0])) == [0, 4, 2, 6, 1, 5, 3, 7]

    def test_a_nested_layout_as_a_table(self):
        s = copying(24).split("y", 0, 12).split("y", 1, 3)  # strides 12, 3 and 1
        table = np.reshape(visits(s.reorder("y", [1, 2, 0])), (4, 6))
        published = [[0, 12, 1, 13, 2, 14], [3, 15, 4, 16, 5, 17], [6, 18, 7, 19, 8, 20]]
        assert table[:3].tolist() == published  # (3,(2,3)):(3,(12,1))
