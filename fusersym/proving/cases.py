"""Proofs by cases. The simplifier proves each case, knowing what sets it apart."""

import time
from collections.abc import Iterator

import sympy

from fusersym.symbolic import Condition, Context, conjuncts, equal
from fusersym.symbolic.bridge import write_condition
from fusersym.symbolic.simplifier.matching import Effort
from fusersym.symbolic.terms import (
    FALSE,
    ZERO,
    Poly,
    apply,
    first_and_rest,
    negation,
    walk,
)

_DEEPEST = 5
_FEW = 33
"""A name with fewer values is tried at each, as is a remainder with a quarter as many."""


def by_cases(claim: Condition, context: Context, deadline: float, depth: int = _DEEPEST) -> bool:
    """False means only that no proof was found in time."""
    if context.proves(claim):
        return True
    simplifier = context.simplifier
    x = simplifier.normaliser.with_effort(Effort.CAUTIOUS).normal(simplifier.expanded(claim))
    if not depth or x == FALSE or time.monotonic() > deadline:
        return False
    if len(parts := conjuncts(claim)) > 1:
        return all(by_cases(part, context, deadline, depth) for part in parts)
    for cases in _splits(x, context):
        if all(by_cases(claim, case, deadline, depth - 1) for case in cases):
            return True
        if depth < _DEEPEST or time.monotonic() > deadline:  # Only the first choice is tried again.
            break
    return False


def _splits(x: Poly, context: Context) -> Iterator[list[Context]]:
    """Ways to divide the context, so that some part of `x` is simpler in each case."""
    atoms, prover = walk(x), context.simplifier.prover

    def either(test: Poly) -> list[Context]:
        if not context.simplifier.normaliser.is_safe(test):  # Some points would be in neither.
            return [context]
        return [context.assuming(write_condition(y)) for y in (test, negation(test))]

    for atom in atoms:
        if atom.op == "if":
            yield either(atom.args[0])
        elif atom.op in ("min", "max"):
            a, b = first_and_rest(atom)
            yield either(apply("<=", ZERO, b - a))
        elif atom.op in ("truncdiv", "truncmod"):
            sign = next((y for y in atom.args if not prover.nonnegative(y)), ZERO)
            yield either(apply("<=", ZERO, sign))
    for fact in context.facts:
        if isinstance(fact, sympy.Or):
            others = Context(context.ranges, (y for y in context.facts if y != fact))
            yield [others.assuming(case) for case in fact.args]
    for atom in atoms:
        low, high = prover.intervals.of_atom(atom)
        if (
            atom.op in ("//", "%")
            and atom.args[1].is_constant
            and 1 < atom.args[1].offset <= _FEW // 4
        ):
            d, name = atom.args[1].offset, next(a.source for a in walk(atom.poly) if not a.args)
            q = sympy.Dummy("q", integer=True)
            ranges = {**context.ranges, q: (None, None)}
            yield [Context(ranges, (*context.facts, equal(name, d * q + r))) for r in range(d)]
        elif not atom.args and low is not None and high is not None and 0 < high - low < _FEW:
            yield [context.assuming(equal(atom.source, n)) for n in range(low, high + 1)]
