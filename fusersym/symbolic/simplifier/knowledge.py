"""From ranges and facts, as they were stated, to a normaliser that knows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fusersym.symbolic.bridge import expand
from fusersym.symbolic.intervals import SIZE, Ranges
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.simplifier.equations import Equation, solve, solve_multiple
from fusersym.symbolic.simplifier.normal import Normaliser, operands_of
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.terms import Atom, Poly, at_least_zero, walk


def learn(
    half_open: Mapping[Atom, tuple[Poly | None, Poly | None]], stated: Sequence[Poly]
) -> Normaliser:
    """Facts and bounds are themselves normalised, so that they match the formulas they are for."""
    loops = Loops(v for v, bounds in half_open.items() if bounds != (None, None))
    half_open = {
        v: (low and expand(low), high and expand(high)) for v, (low, high) in half_open.items()
    }
    ranges, circular = _closed(half_open)
    facts = [fact for x in stated for fact in operands_of(x, "and")] + circular
    conditions = [expand(fact, loops.variables) for fact in facts]
    signs = [a.args[1] for x in conditions for a in x.atoms if _is_simple_bound(a)]

    equations: list[Equation] = []
    normaliser = Normaliser(Prover(ranges, loops, facts=signs))
    equalities = [x.atom for x in facts if x.atom and x.atom.op == "=="]
    for equality in sorted(equalities, key=lambda atom: atom.depth):
        if equation := _solved(equality, normaliser):
            equations.append(equation)
            normaliser = Normaliser(Prover(ranges, loops, equations, signs))

    def normal(x: Poly | None) -> Poly | None:
        return x and normaliser.normal(x)

    tidy, circular = _closed(
        {v: (normal(low), normal(high)) for v, (low, high) in half_open.items()}
    )
    implied = [expand(x) for x in circular]
    for first, last in ranges.values():
        if first is not None and last is not None and (last - first).offset < -1:
            implied.append(at_least_zero(last - first))  # the range is not empty
    for equation in equations:
        if equation.defines_symbol:  # what replaces a symbol inherits its range
            first, last = ranges.get(v := equation.pivot[0], SIZE)
            implied += [] if first is None else [at_least_zero(v.poly - first)]
            implied += [] if last is None else [at_least_zero(last - v.poly)]

    # A fact is normalised without the help of the others, which could prove it and so lose it.
    unaided = Normaliser(Prover(tidy, loops, equations))
    known = [y for x in conditions + implied for y in operands_of(unaided.normal(x), "and")]
    inequalities = [fact for x in known for fact in unaided.inequalities(x)]
    if not inequalities and all(x.is_constant for x in known):
        return unaided
    return Normaliser(Prover(tidy, loops, equations, inequalities), known)


def _closed(half_open: Mapping[Atom, tuple[Poly | None, Poly | None]]) -> tuple[Ranges, list[Poly]]:
    """First and last values. A bound that depends on its own variable is returned as a fact."""
    ranges: dict[Atom, tuple[Poly | None, Poly | None]] = {}
    facts: list[Poly] = []

    def depends(x: Poly, v: Atom) -> bool:
        pending, seen = [x], set()
        while pending:
            fresh = [a for a in walk(pending.pop()) if a not in seen]
            seen.update(fresh)
            pending += [bound for a in fresh for bound in ranges.get(a, ()) if bound]
        return v in seen

    for v, (first, high) in half_open.items():
        last = None if high is None else high - 1
        if first and first.atoms and depends(first, v):
            facts.append(at_least_zero(v.poly - first))
            first = None
        if last and last.atoms and depends(last, v):
            facts.append(at_least_zero(last - v.poly))
            last = None
        ranges[v] = (first, last)
    return ranges, facts


def _is_simple_bound(condition: Atom) -> bool:
    return condition.op == "<=" and [a.op for a in condition.args[1].atoms] == ["symbol"]


def _solved(equality: Atom, normaliser: Normaliser) -> Equation | None:
    prover = normaliser.prover

    def normal(x: Poly) -> Poly:
        return normaliser.normal(expand(x))

    for side, other in (equality.args, equality.args[::-1]):
        if side.atom and side.atom.op == "%":
            x, d = map(normal, side.atom.args)
            if other.is_constant and prover.nonnegative(d - 1):
                return solve_multiple(x - other, d, prover.loops, equality.poly)
    left, right = map(normal, equality.args)
    return solve(left, right, prover.loops, equality.poly)
