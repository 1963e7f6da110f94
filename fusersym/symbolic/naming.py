"""Names for the subexpressions that formulas share."""

from collections.abc import Iterable

import sympy

from fusersym.symbolic.functions import Expr


def name_subexpressions(
    exprs: Iterable[Expr],
    names: Iterable[sympy.Symbol] | None = None,
    loop_variables: Iterable[sympy.Symbol] | None = None,
) -> tuple[list[tuple[sympy.Symbol, Expr]], list[Expr]]:
    """Definitions, each using only earlier ones, and `exprs` in terms of them."""
    return [], list(exprs)
