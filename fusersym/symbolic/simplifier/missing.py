"""Which fact a simplification is waiting for. Likely facts are assumed in turn, to see."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import sympy

from fusersym.symbolic.algebra import divide
from fusersym.symbolic.bridge import read, symbols_in, write
from fusersym.symbolic.conditions import Condition, all_of, equal, less, less_equal, negate
from fusersym.symbolic.convert import to_expr
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.contradictions import Solver
from fusersym.symbolic.simplifier.premises import bounds_of
from fusersym.symbolic.terms import DIVISIONS, RELATIONS, Poly, apply, walk

_MOST_TRIALS = 12


class MissingFact(NamedTuple):
    """If `fact` were known, the formula would simplify to `result`."""

    fact: Condition
    result: Expr | Condition


def missing_facts(formula: Expr | Condition, context: Context) -> tuple[MissingFact, ...]:
    """For each cheaper result that one more fact would allow, the first such fact."""
    result = context.simplify(formula)
    now = context.simplifier.cost(result)

    def gain(fact: Condition) -> Expr | Condition | None:
        better = context.assuming(fact).simplify(formula)
        then = context.simplifier.cost(better)
        gains = then.work < now.work or (not now.work and then.length < now.length)
        return better if gains and not solver.contradictory([*premises, read(fact)]) else None

    solver = Solver()
    premises = [read(x) for x in (*context.facts, *bounds_of(context.ranges))]
    unbounded = [s for s in symbols_in(result) if _lacks_lower_bound(s, context)]
    signs = [bound(0, s) for s in unbounded for bound in (less_equal, less)]
    likely = dict.fromkeys([*_multiples(read(result), context), *_bounds(read(result), context)])
    found: dict[Expr | Condition, MissingFact] = {}
    for facts in (likely, signs):
        undecided = (c for c in facts if not context.proves(c) and not context.proves(negate(c)))
        for fact in itertools.islice(undecided, _MOST_TRIALS):
            if (better := gain(fact)) is not None:
                found.setdefault(better, MissingFact(fact, better))

    # Several names may each need a bound before any of them gains.
    together = [less(0, s) for s in unbounded if not context.proves(less_equal(s, 0))]
    if len(together) > 1 and (better := gain(all_of(*together))) not in (None, *found):
        for fact in together[:_MOST_TRIALS]:
            others = [other for other in together if other != fact]
            together = others if gain(all_of(*others)) == better else together
        found[better] = MissingFact(all_of(*together), better)
    return tuple(found.values())


def _lacks_lower_bound(name: sympy.Symbol, context: Context) -> bool:
    return name in context.ranges and context.ranges[name][0] is None


def _multiples(x: Poly, context: Context) -> Iterator[Condition]:
    """That a split is even, or that a size is a multiple of a stride beside it."""
    loops = context.simplifier.prover.loops
    ends = [
        read(to_expr(end)) for pair in context.ranges.values() for end in pair if end is not None
    ]
    pairs: list[tuple[Poly, Poly]] = []
    for atom in walk(x, *ends):
        if atom.op in DIVISIONS and not loops.varies(atom):
            pairs.append((atom.args[0], atom.args[1]))
        elif atom.op in DIVISIONS or atom.op in RELATIONS:
            moving, limit = loops.sides(atom)[1:] if atom.op in RELATIONS else atom.args
            strides = [c for m, c in loops.linear(moving).items() if m]
            pairs += [pair for c in strides for pair in ((limit, c), (c, limit))]
    for size, factor in pairs:
        if not size.is_constant and factor and not loops.moves(size + factor):
            yield equal(write(apply("%", size, factor)), 0)


def _bounds(x: Poly, context: Context) -> Iterator[Condition]:
    """That a dividend, less its multiples of the divisor, is too small to carry."""
    for atom in walk(x):
        if atom.op in ("//", "%"):
            rest, d = write(divide(atom.args[0], atom.args[1])[1]), write(atom.args[1])
            claims = (less_equal(0, rest), less(rest, d))
            yield all_of(*(claim for claim in claims if not context.proves(claim)))
