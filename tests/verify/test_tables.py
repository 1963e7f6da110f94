"""Evaluation proves a claim only if the points that it lists stand for all the others."""

import sys

import pytest
from sympy import S

from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import CeilDiv, Div, Mod, equal, less, symbol
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.convert import to_formula
from fusersym.verify import GoalProver
from fusersym.verify.goals import Goal
from fusersym.verify.restating import by_branches, by_lanes
from fusersym.verify.tables import Tables
from tests.verify.test_kernels import flat


def tables(*guards):
    return Tables({symbol("i"): S(64), symbol("j"): S(56)}, tuple(map(to_formula, guards)))


def test_one_period_decides_a_comparison_that_repeats():
    claim = "7*(b // 49) + b % 49 // 7 == (b + {}) // 7"
    assert tables().show(to_formula(claim.format(0)))
    assert not tables().show(to_formula(claim.format(1)))


@pytest.mark.parametrize(
    "claim",
    [
        "b // 100 == b // 101",
        "b // 7 < 50",
        "min(b, 9) % 10 != 9",
        "(b*b // 64) % 3 == 0",
        "(b*i // 64) % 2 == 0",
        "b // 8 // 8 % 8 < 7",
        "(b ^ 1) % 4 < 3",
        "b % (i + 1) < 63",
        "(b if b < 5 else 7) % 8 < 7",
    ],
)
def test_what_fails_only_later_is_not_shown(claim):
    assert not tables().show(to_formula(claim))


def test_a_guard_counts_only_if_all_its_values_are_listed():
    claim = to_formula("b % 2 == 0 or i < 32")
    assert tables("32*(b % 2) + i < 64").show_with_guards(claim)
    assert not tables("32*(b % 2) + i < 65").show_with_guards(claim)
    assert not tables("b > 5").show_with_guards(claim)


def test_each_branch_of_a_guard_must_show_a_claim():
    kernel, i = flat(), symbol("i")
    prover, size = GoalProver(kernel._program), kernel._program.sizes[0]
    claim = equal(Mod(i, size + 48), i)
    for most, holds in (49, True), (50, False):
        space = IterationSpace({i: S(64)}).where(any_of(less(i, most), less(i, size + 48)))
        assert all(prover.shows(x, claim) for x in next(by_branches(space))) == holds


def test_a_part_is_flattened_only_where_it_is_a_sum_at_every_point():
    claim = to_formula("b < (8*((49*i + j) // 8) + (i + j) % 8) // 49")
    assert tables("j < 49").flattened(claim) == to_formula("b < i")
    assert tables("j < 50").flattened(claim) == to_formula("b < (49*i + j) // 49")


def test_remainders_are_equal_where_their_dividends_are():
    program, u, i = flat()._program, symbol("u"), symbol("i")
    n = program.sizes[0]
    claim = equal(Mod(Div(8 * u, n), n), Div(Mod(8 * u + i, n * n), n))
    for lanes, holds in (8, True), (9, False):
        space = IterationSpace({u: 64 * n * n, i: S(lanes)}).where(less(Mod(8 * u, n), n - 7))
        assert GoalProver(program).proves(Goal(space, claim)) == holds


def test_each_lane_is_tried_where_a_guard_picks_one():
    program, lane, u = flat()._program, symbol("lane"), symbol("u")
    n = program.sizes[0]
    written = 4 * Div(4 * u + lane - 2, 4) + 2
    space = IterationSpace({u: n, lane: S(4)}).where(equal(written, 4 * u + lane))
    for own, holds in (2, True), (3, False):
        cases = by_lanes(space, equal(Div(written, n * n), Div(4 * u + own, n * n)))
        assert (
            len(cases) == 4 and all(map(GoalProver(program).context(space).proves, cases)) == holds
        )


def test_the_simplifier_may_prove_what_no_solver_does(monkeypatch):
    """As in Swin: images of 14 by 14 are rolled by 3, and cut into four windows each."""
    monkeypatch.setitem(sys.modules, "z3", None)
    program = flat()._program
    n, u = program.sizes[0], to_formula("64*b + 4096*i + 16*j + t")
    window = 4 * Div(u, 196) + 2 * Div(Mod(Div(Mod(u, 196), 14) - 3, 14), 7)
    window += Div(Mod(Mod(Mod(u, 196), 14) - 3, 14), 7)
    loops = dict(zip(map(symbol, "bijt"), (S(64), CeilDiv(49 * n, 1024), S(4), S(16)), strict=True))
    for margin, holds in (48, True), (47, False):
        space = IterationSpace(loops).where(less(u - 16 * symbol("j"), 196 * n - margin))
        assert GoalProver(program).proves(Goal(space, less(window, 4 * n))) == holds
