"""The code obeys each theorem of the paper, by brute force, and the paper builds."""

import itertools
import shutil

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.analysis import ContigIDs
from fusersym.indexing import guards
from fusersym.indexing.indexer import Indexer
from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.kernel_ir import IterationSpace
from fusersym.lowering.loops.unswitch import throughout
from fusersym.symbolic import Context, Div, Max, Min, Mod, all_of, less, less_equal, symbol
from fusersym.symbolic.simplifier.rules import RULES
from fusersym.verify import GoalProver
from fusersym.verify.addresses import ADDRESS, inverse
from papers import build
from tests.support import copying, schedule, tensor

M, N = fs.sizes("M N")


def histories(s, length, splits=((2, True), (3, True), (2, False))):
    """Every schedule that up to ``length`` more splits and merges of ``y`` give."""
    yield s
    if length:
        axes = range(len(s.extents("y")))
        following = [s.split("y", axis, f, inner) for axis in axes for f, inner in splits]
        following += [s.merge("y", *pair) for pair in itertools.combinations(axes, 2)]
        for other in following:
            yield from histories(other, length - 1, splits)


class Iterations:
    """Evaluates the formulas of one tensor at all of its iterations, guarded off or not."""

    def __init__(self, s, name="y", **sizes):
        self.site = Indexer(s).sites[s.fusion[name]]
        shape = [fs.evaluate(leaf.extent, **sizes) for leaf in self.site.domain.leaves]
        self.grid = np.indices(shape).reshape(len(shape), -1)
        self.values = sizes | dict(zip(map(str, self.site.variables), self.grid, strict=True))

    def __call__(self, formula):
        return np.broadcast_to(fs.evaluate(formula, **self.values), self.grid.shape[1:])

    def valid(self):
        indices = ((self(i), self(axis.extent)) for axis, i in self.site.index.items())
        return np.all([(i >= 0) & (i < extent) for i, extent in indices], axis=0)

    def elements(self, *conditions):
        chosen = self(all_of(*conditions))
        roots = (self(self.site.index[root])[chosen] for root in self.site.roots)
        return sorted(zip(*roots, strict=True))


@pytest.mark.parametrize(("shape", "length"), [((1,), 2), ((5,), 3), ((7,), 3), ((3, 5), 2)])
def test_guards_pass_the_valid_iterations_and_each_element_has_one(shape, length):
    sizes = dict(zip("MN", shape, strict=False))
    for s in histories(copying(*(M, N)[: len(shape)]), length):
        at = Iterations(s, **sizes)
        tests = list(guards.in_range(at.site))
        assert np.array_equal(at(all_of(*tests)), at.valid()), s
        assert at.elements(*tests) == list(np.ndindex(shape)), s


def test_only_covered_splits_go_untested():
    def count(s):
        return len(list(guards.in_range(Iterations(s, N=10).site)))

    s = copying(N).split("y", 0, 5)
    assert count(s.split("y", 0, 2)) == count(s.merge("y", 0).split("y", 0, 3)) == 1
    assert count(s.split("y", 1, 2)) == 2
    at = Iterations(s.split("y", 1, 2), N=10)
    assert at.elements(less(at.site.index[at.site.roots[0]], 10)).count((5,)) == 2


def stretched(factor):
    x, b = tensor("x", M, N), tensor("b", N)
    s = schedule([x, b], [(x + (b * 2).named("a")).named("y")])
    return s.merge("y", 0).split("y", 0, factor).propagate("y").inline()


def with_a_halo(factor):
    x = tensor("x", N)
    a = (x * 2).named("a")
    left, right = fs.shift(a, 1), fs.shift(a, -2)
    s = schedule([x], [(left + right).named("y")]).recompute(left, right)
    return s.split("y", 0, factor).propagate("y").inline()


@pytest.mark.parametrize("promoted", [stretched, with_a_halo])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_promoted_tensor_has_one_first_visit_to_each_element(promoted, factor):
    s = promoted(factor)
    for n in range(1, 10):
        at = Iterations(s, "a", M=3, N=n)
        tests = list(guards.in_range(at.site))
        assert np.array_equal(at(all_of(*tests)), at.valid())
        assert at.elements(*tests, *guards.first_visit(at.site, {})) == list(np.ndindex(n))
    assert len(at.elements(*tests)) > n


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_a_contiguous_merge_has_one_stride(flags):
    shape, strides, step = (2, 3, 4), [], 1
    for extent, flag in reversed(list(zip(shape, flags, strict=True))):
        strides.insert(0, step if flag else step + 1)
        step = strides[0] * extent
    longest = 1
    for order in itertools.permutations(range(3)):
        for s in histories(copying(*shape).reorder("y", list(order)), 2, splits=[(2, True)]):
            at = Iterations(s)
            stride, index = dict(zip(at.site.roots, strides, strict=True)), at.site.index
            for merged, run in ContigIDs(at.site.domain, at.site.roots, flags).runs.items():
                address = sum(stride[axis] * at(index[axis]) for axis in run)
                assert np.array_equal(address, stride[run[-1]] * at(index[merged])), s
                longest = max(longest, len(run))
    assert longest == 1 + flags[0] + flags[1]


i, j, k, n = map(symbol, "ijkN")


def formulas(start, steps, depth):
    """Every formula that up to ``depth`` of the steps make from ``start``."""
    found = {start: None}
    for _ in range(depth):
        found |= {step(e): None for e in found for step in steps}
    return list(found)


def test_lanes_are_uniform_or_consecutive_where_they_are_said_to_be():
    steps = [lambda e, d=d: e + d for d in (2, 4 * i, 2 * i, n * i)]
    steps += [lambda e, f=f, d=d: f(e, d) for f in (Div, Mod) for d in (6, 8, n)]
    context, seen = Context({i: (0, 5), j: (0, 8)}), set()
    rows, lane = np.indices((5, 8)).reshape(2, -1, 4)
    for e in formulas(j, [*steps, lambda e: 2 * e], 3):
        lanes = Lanes(j, 4, context, frozenset({i, j}))
        pattern = lanes.pattern(e)
        for size in range(1, 13):
            if pattern is not Pattern.SCATTERED and fs.evaluate(all_of(*lanes.needs), N=size):
                values = np.broadcast_to(fs.evaluate(e, i=rows, j=lane, N=size), lane.shape)
                first = values[:, :1]
                wanted = first if pattern is Pattern.UNIFORM else first // 4 * 4 + np.arange(4)
                assert np.all(values == wanted), (e, size)
                seen.add((pattern, bool(lanes.needs)))
    assert len(seen) == 4


def test_an_unswitched_test_implies_its_guard_in_every_iteration():
    steps = [lambda e: 4 * e + k, lambda e: 5 - e, lambda e: Min(e, 3), lambda e: Max(e, k)]
    steps += [lambda e: Div(e, 3), lambda e: Mod(e, 3), lambda e: Mod(e, n), lambda e: n * e]
    context, passed = Context({i: (0, 6), j: (0, 2), k: (0, 4)}), 0
    outer, size, first, second = np.indices((6, 14, 2, 4))
    values = {"i": outer, "N": size + 1, "j": first, "k": second}
    for e in formulas(2 * i + j, steps, 2):
        for guard in less(e, n), less_equal(2, e):
            test = throughout(guard, {j: 2, k: 4}, context)
            assert test.free_symbols <= {i, n}
            fast = np.broadcast_to(fs.evaluate(test, **values), outer.shape)
            assert np.all(fs.evaluate(guard, **values) | ~fast), guard
            passed += fast.any()
    assert passed > 50


def test_the_last_iteration_does_not_bound_the_others():
    guard = less(4 * Mod(2 * i + j, 3) + k, 10)
    assert fs.evaluate(guard, i=1, j=1, k=3)
    assert not fs.evaluate(guard, i=1, j=0, k=3)
    assert not fs.evaluate(throughout(guard, {j: 2, k: 4}, Context({i: (0, 9)})), i=1)


def test_the_digits_of_an_address_tell_its_iteration():
    space = IterationSpace({i: n, j: sympy.Integer(3), k: sympy.Integer(2)})
    prover, solved = GoalProver(fs.lower(copying(N))._program, ()), 0
    for a, b, c in itertools.product([1, 2, 6, 7], [1, 2, n, 2 * n], [1, 3, 3 * n]):
        address = 5 + a * i + b * j + c * k
        digits = inverse(prover, space, address, [i, j, k], patient=False)
        solved += digits is not None
        for size in range(1, 6) if digits else ():
            at = dict(zip("ijk", np.indices((size, 3, 2)), strict=True), N=size)
            for variable, digit in digits.items():
                assert np.all(fs.evaluate(digit.subs(ADDRESS, address), **at) == at[variable.name])
    assert solved >= 4


@pytest.mark.parametrize("threads", [1, 5, 32, 64, 96, 100, 256])
def test_the_partial_results_of_a_block_have_each_term_once(threads):
    """Row r of the input has term r alone, so its sum counts how often that is folded in."""
    x = tensor("x", M, N)
    s = schedule([x], [x.sum(1).named("y")]).split("y", 1, threads)
    kernel = fs.lower(s.parallelize("y", 0, "BIDx").parallelize("y", 2, "TIDx"))
    assert kernel.verify().ok
    assert np.all(kernel(np.eye(threads + 3, dtype=np.float32), checked=True) == 1)


@pytest.mark.parametrize(
    ("text", "math"),
    [
        ("(g*q + r) // (g*k)", r"floor((g q + r) \/ (g k))"),
        ("x - (a - b) % d", "x - ((a - b) mod d)"),
        (
            "(a if p and q else b) + (x ^ y & 2**(k + 1))",
            '(a "if" p and q "else" b) + (x thin xor thin (y thin amp thin 2^(k + 1)))',
        ),
        ("-ceildiv(-x, d)", r"-ceil((-x) \/ d)"),
        ("0 <= r < g and min(a, b) == c", "0 <= r < g, thick min(a, b) = c"),
    ],
)
def test_rules_are_typeset_with_their_parentheses(text, math):
    assert build.typeset(text) == math


def test_a_table_is_taken_from_its_own_section():
    page = "# A\n\n## B\n\nText.\n\n## C\n\n| x | y |\n|---|--:|\n| 1 | |\n\n| z |\n|---|\n"
    assert build.markdown_table(page, "C") == [["x", "y"], ["1", ""]]
    with pytest.raises(ValueError, match="## B"):
        build.markdown_table(page, "B")


def test_the_paper_builds_from_the_rules_and_the_manual(tmp_path):
    assert [row[0] for row in build.tables()["rules"]] == list(RULES)
    original = build.build()
    assert original.startswith(b"%PDF")
    docs = shutil.copytree(build.ROOT / "docs", tmp_path / "docs")
    assert build.build(docs) == original
    page = docs / "examples.md"
    page.write_bytes(page.read_bytes().replace(b"| a copy |", b"| a move |"))
    assert build.build(docs) != original
