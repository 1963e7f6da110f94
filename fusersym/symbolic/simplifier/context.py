"""What is known about the symbols of a formula, and what follows from it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import sympy

from fusersym.symbolic.bridge import expand, read, write
from fusersym.symbolic.conditions import Condition, conjuncts, equal
from fusersym.symbolic.convert import to_condition, to_expr, to_formula
from fusersym.symbolic.functions import Expr, Mod, as_sympy
from fusersym.symbolic.intervals import SymbolicIntervals
from fusersym.symbolic.simplifier.knowledge import learn
from fusersym.symbolic.simplifier.passes import Simplifier
from fusersym.symbolic.terms import TRUE, ZERO, at_least_zero

Range: TypeAlias = tuple[Expr | None, Expr | None]

_MOST_REMEMBERED = 5000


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
    return Simplifier(learn(half_open, [read(fact) for fact in facts]))
