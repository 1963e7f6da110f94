"""What is known about the symbols of a formula, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from fusersym.symbolic.conditions import Condition, all_of, conjuncts, equal
from fusersym.symbolic.convert import to_condition, to_expr, to_formula
from fusersym.symbolic.functions import Expr, Mod, symbol


class Context:
    """Half-open ranges of variables, and facts. A symbol without a range is at least 1."""

    def __init__(
        self,
        ranges: Mapping[sympy.Symbol, tuple[Expr | None, Expr | None]],
        facts: Iterable[Condition] = (),
    ) -> None:
        self.ranges = dict(ranges)
        self.facts = tuple(c for fact in facts for c in conjuncts(to_condition(fact)))

    def within(self, variable: sympy.Symbol, low: Expr | None, high: Expr | None) -> Context:
        """This context inside one more loop."""
        return Context({**self.ranges, variable: (low, high)}, self.facts)

    def assuming(self, *conditions: Condition) -> Context:
        """This context where `conditions` hold too."""
        return Context(self.ranges, (*self.facts, *conditions))

    def simplify(self, expr: Expr | Condition) -> Expr | Condition:
        """An equal formula that is cheaper to compute."""
        expr = to_formula(expr)
        if isinstance(expr, sympy.Expr):
            return expr
        return all_of(*(c for c in conjuncts(expr) if c not in self.facts))

    def proves(self, condition: Condition) -> bool:
        """Whether `condition` provably holds."""
        return self.simplify(condition) is sympy.true

    def divides(self, divisor: Expr | int, expr: Expr | int) -> bool:
        """Whether `expr` is provably a multiple of `divisor`."""
        return self.proves(equal(Mod(divisor=divisor, dividend=expr), 0))


def simplify(expr: Any, ranges: Mapping[Any, Any], facts: Iterable[Any] = ()) -> Expr | Condition:
    """An equal formula that is cheaper to compute."""
    bounds = {symbol(k) if isinstance(k, str) else to_expr(k): v for k, v in ranges.items()}
    return Context(bounds, facts).simplify(expr)


derive = simplify
