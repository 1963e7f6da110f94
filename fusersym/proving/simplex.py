"""Inequalities that not even fractions can meet, found by the simplex method.

Eliminating unknowns in turn can square the number of inequalities at each step, and pivoting does
not. Its answer is a sum of multiples of the inequalities that says ``0 <= -1``, which is checked.
"""

import math
from collections.abc import Iterable
from typing import TypeAlias

from fusersym.symbolic.algebra import lowest_terms
from fusersym.symbolic.simplifier.contradictions import Budget
from fusersym.symbolic.terms import Monomial, Poly, collect

#: A sum that is zero. A number stands for the value of that inequality, and ``()`` for 1.
Row: TypeAlias = dict[Monomial | int, int]


def is_absurd(nonnegative: Iterable[Poly], budget: Budget) -> bool:
    """Whether some multiples of these add up to a negative number. Each monomial is an unknown."""
    known = sorted(dict.fromkeys(map(lowest_terms, nonnegative)), key=len)
    # Each row gives the value of its own inequality, which has a negative coefficient there.
    rows: dict[int, Row] = {k: {**dict(x.ordered), k: -1} for k, x in enumerate(known)}

    def eliminate(name: Monomial | int, row: Row) -> None:
        for k, other in rows.items():
            if name in other:
                budget.spend((len(row) + len(other)) // 4)
                rows[k] = _without(other, name, row)

    for k in range(len(known)):
        if unknown := next((m for m in rows[k] if isinstance(m, tuple) and m), None):
            eliminate(unknown, rows.pop(k))
    # All the values that have no row are 0. Always taking the first choice rules out a cycle.
    while failing := [k for k, row in rows.items() if row.get((), 0) < 0]:
        row = rows.pop(min(failing))
        weights = {k: -c for k, c in row.items() if isinstance(k, int)}
        if not (raising := [k for k, weight in weights.items() if weight < 0]):
            total = collect(t for k, n in weights.items() for t in (known[k] * n).terms.items())
            return total.is_constant and total.offset < 0
        eliminate(min(raising), row)
        rows[min(raising)] = {name: -c for name, c in row.items()}
    return False


def _without(row: Row, name: Monomial | int, pivot: Row) -> Row:
    """A positive multiple of a row, plus that multiple of the pivot which takes a name out."""
    a, b = abs(pivot[name]), row[name] if pivot[name] > 0 else -row[name]
    total = {x: a * c for x, c in row.items()}
    for x, c in pivot.items():
        total[x] = total.get(x, 0) - b * c
    common = math.gcd(*total.values())
    return {x: c // common for x, c in total.items() if c}
