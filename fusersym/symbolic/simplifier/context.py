"""What is known about the symbols of a formula, and what follows from it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sympy

from fusersym.symbolic.bridge import expand, read, write
from fusersym.symbolic.conditions import Condition, conjuncts, equal
from fusersym.symbolic.convert import to_condition, to_expr, to_formula
from fusersym.symbolic.functions import Expr, Mod, as_sympy
from fusersym.symbolic.intervals import Ranges, SymbolicIntervals, distances
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.simplifier.equations import Equation, as_a_root, solve, solve_multiple
from fusersym.symbolic.simplifier.normal import Normaliser
from fusersym.symbolic.simplifier.passes import Simplifier
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.terms import TRUE, ZERO, Atom, Poly, at_least_zero, operands_of, walk

Range: TypeAlias = tuple[Expr | None, Expr | None]

_MOST_REMEMBERED = 5000
_FEW_FACTS, _MOST_SUBSETS = 4, 21


class Context:
    """Half-open ranges of variables, and facts. It is immutable, and remembers its answers.

    A symbol without a range is a size, which is at least 1. One with the range ``(None, None)``
    is any integer that the loops do not change, such as a stride. All others are loop variables.
    """

    def __init__(
        self, ranges: Mapping[sympy.Symbol, Range], facts: Iterable[Condition] = ()
    ) -> None:
        self.ranges: Mapping[sympy.Symbol, Range] = dict(ranges)
        self.facts = tuple(dict.fromkeys(c for x in facts for c in conjuncts(to_condition(x))))

    def within(self, variable: sympy.Symbol, low: Expr | None, high: Expr | None) -> Context:
        """This context inside one more loop."""
        return Context({**self.ranges, variable: (low, high)}, self.facts)

    def assuming(self, *conditions: Condition) -> Context:
        """This context where `conditions` hold too."""
        return Context(self.ranges, (*self.facts, *conditions))

    def simplify(self, expr: Expr | Condition) -> Expr | Condition:
        """The cheapest equal formula that can be found."""
        return self.simplifier.simplify(to_formula(expr))

    def proves(self, condition: Condition) -> bool:
        """Whether `condition` provably holds. False means only that no proof was found."""
        return self.simplifier.proves(to_condition(condition))

    def shows(self, condition: Condition) -> bool:
        """Whether its normal form is true. That finds most proofs, and fails sooner."""
        return self.simplifier.normaliser.normal(self.simplifier.expanded(condition)) == TRUE

    def divides(self, divisor: Expr | int, expr: Expr | int) -> bool:
        """Whether `expr` is provably a multiple of `divisor`."""
        return self.proves(equal(Mod(to_expr(expr), to_expr(divisor)), 0))

    def bounds(self, extents: Mapping[sympy.Symbol, Expr]) -> Callable[[Expr], tuple[Expr, Expr]]:
        """A function from an index to its least and greatest value in loops of these extents.

        Those are formulas without the loops' variables. This context tells the signs of the rest.
        """
        normal = self.simplifier.normaliser.normal
        ranges = {read(i).atoms[0]: (ZERO, read(as_sympy(n)) - 1) for i, n in extents.items()}
        intervals = SymbolicIntervals(ranges, lambda x: normal(at_least_zero(expand(x))) == TRUE)

        def bounds(index: Expr) -> tuple[Expr, Expr]:
            low, high = intervals.of(read(index))
            assert low is not None and high is not None, f"{index} calls an unknown function."
            return write(low), write(high)

        return bounds

    @functools.cached_property
    def simplifier(self) -> Simplifier:
        """Made on first use, and shared between equal contexts."""
        shared = _simplifier(tuple((v, *bounds) for v, bounds in self.ranges.items()), self.facts)
        if shared.queries > _MOST_REMEMBERED:
            _simplifier.cache_clear()
        return shared

    def __reduce__(self) -> tuple[Any, ...]:
        return Context, (self.ranges, self.facts)

    def __repr__(self) -> str:
        return f"Context({self.ranges}, {list(self.facts)})"


@functools.lru_cache(maxsize=64)
def _simplifier(ranges: tuple[tuple[Any, ...], ...], facts: tuple[Condition, ...]) -> Simplifier:
    def bound(x: Any) -> Any:
        return None if x is None else read(to_expr(x))

    half_open = {read(to_expr(v)).atoms[0]: (bound(low), bound(high)) for v, low, high in ranges}

    @functools.cache
    def knowing(some: tuple[Condition, ...]) -> Normaliser:
        return learn(half_open, [read(fact) for fact in some])

    def with_fewer_facts() -> Iterator[Normaliser]:
        """Of many facts, only none, each alone and all but each are tried."""
        counts = range(len(facts)) if len(facts) <= _FEW_FACTS else (0, 1, len(facts) - 1)
        subsets = (some for count in counts for some in itertools.combinations(facts, count))
        return map(knowing, itertools.islice(subsets, _MOST_SUBSETS))

    return Simplifier(knowing(facts), with_fewer_facts)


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
            implied += map(at_least_zero, distances(equation.pivot[0], ranges))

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
    gap = as_a_root(left - right, prover.nonnegative)
    left, right = (left, right) if gap is None else (gap, ZERO)
    return solve(left, right, prover.loops, equality.poly)
