"""From the goals of a claim to its verdict."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sympy import Basic

from fusersym.errors import FusersymError
from fusersym.proving.decide import Verdict
from fusersym.proving.domain import Point
from fusersym.proving.report import Claim, Counterexample
from fusersym.symbolic.evaluation import value_of
from fusersym.verify.goals import Goal
from fusersym.verify.prover import GoalProver

#: Once so many goals of a claim have no proof, the slow means are not tried for the others.
PATIENCE = 4

_UNSURE = "whether it fails depends on a branch that is not about indices"
_NO_Z3 = "no proof was found without the z3 solver: pip install z3-solver"


def judge(
    prover: GoalProver, statement: str, goals: Iterable[Goal], *, kind: str = "", buffer: str = ""
) -> Claim:
    """Proved if every goal is. Refuted only at a point where a fault has been evaluated."""
    claim = Claim(statement, "proved", kind=kind, buffer=buffer)
    found, doubts, lines = None, list[tuple[Goal, Verdict]](), set[int]()
    for goal in goals:
        if found or len(doubts) >= PATIENCE or any(x.is_premise for x, _ in doubts):
            if not goal.lines:
                break
            if not lines.issuperset(goal.lines) and not prover.proves(goal):
                lines.update(goal.lines)
                doubts.append((goal, Verdict("unknown")))
        elif (verdict := prover.verdict(goal)).status != "proved":
            lines.update(goal.lines)
            doubts.append((goal, verdict))
            found = verdict.point is not None and _counterexample(prover, goal, verdict.point)
    claim = replace(claim, lines=tuple(sorted(lines - {0})))
    if found:
        return replace(claim, status="refuted", counterexample=found)
    if not doubts:
        return claim
    bounds = {verdict.bound for _, verdict in doubts}
    advice = "" if prover.has_z3 else _NO_Z3
    if (
        len(doubts) < PATIENCE
        and not any(goal.is_premise for goal, _ in doubts)
        and all(x.status == "checked" for _, x in doubts)
        and len(bounds) == 1
    ):
        return replace(claim, status="checked", bound=bounds.pop(), fault=advice)
    is_unsure = any(x.point is not None and not goal.space.is_certain for goal, x in doubts)
    return replace(claim, status="unknown", fault=_UNSURE if is_unsure else advice)


def _counterexample(prover: GoalProver, goal: Goal, point: Point) -> Counterexample | None:
    if (fault := goal.fault) is None or not goal.space.is_certain:
        return None
    values = dict.fromkeys(prover.program.sizes, 1) | point  # Any size serves that nothing uses.

    def at(x: Any) -> Any:
        if isinstance(x, tuple | list):
            return type(x)(map(at, x))
        return int(value_of(x, values)) if isinstance(x, Basic) else x

    try:
        if fault.is_real and not fault.is_real(values):
            return None
        words, offset, who, other = at((fault.words, fault.offset, fault.who, fault.other))
    except FusersymError:  # There is too much to list, or a formula divides by zero.
        return None
    return Counterexample(
        {size.name: values[size] for size in prover.program.sizes},
        fault.buffer,
        offset,
        who and who[:3],
        who and who[3:],
        "".join(map(str, words)),
        tuple(line for line in goal.lines if line),
        other and (other[:3], other[3:]),
    )
