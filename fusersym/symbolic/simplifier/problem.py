"""`simplify`, with its formula, ranges and facts given as users like to give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, symbols_in, write, write_condition
from fusersym.symbolic.conditions import Condition, less, matched_by_name
from fusersym.symbolic.convert import to_condition, to_expr, to_formula
from fusersym.symbolic.functions import Expr, is_size, symbol
from fusersym.symbolic.limits import brief
from fusersym.symbolic.simplifier.context import Context, Range
from fusersym.symbolic.simplifier.premises import context_of, declared
from fusersym.symbolic.terms import transform


def simplify(
    expr: Any, ranges: Mapping[Any, Any] | None = None, facts: Iterable[Any] = ()
) -> Expr | Condition:
    """The cheapest formula that can be found to equal `expr` within `ranges`, given `facts`.

    `expr` is text or SymPy. `ranges` is like ``{"i": (0, "N")}``, and half-open; a bound is a
    number, a formula or None. A fact is a condition such as ``"N % 4 == 0"``.

    A name with no range is any integer, unless it is a size, which is at least 1. A size begins
    with a capital, came from `sizes` or is a range's upper bound, and has no lower bound of its own
    among the facts and SymPy's assumptions.

    >>> simplify("(N*i + j) // N", {"i": (0, "M"), "j": (0, "N")})
    i
    """
    formula, context = pose(expr, ranges, facts)
    return context.simplify(formula)


def pose(
    expr: Any, ranges: Mapping[Any, Any] | None, facts: Iterable[Any], *, sizes: bool = True
) -> tuple[Expr | Condition, Context]:
    """The formula and its context. Without `sizes`, no name is taken for one."""
    formula = to_formula(expr)
    if ranges is not None and not isinstance(ranges, Mapping):
        raise FormulaError(
            f"Give the ranges as a dict such as {{'i': (0, 'N')}}, not {brief(ranges)}."
        )
    bounds = [(_variable(key), *_range(key, value)) for key, value in (ranges or {}).items()]
    single = isinstance(facts, str) or not isinstance(facts, Iterable)
    stated = () if facts is None else [facts] if single else facts
    conditions = [_fact(fact) for fact in stated]

    everywhere = symbols_in(formula, *(x for b in bounds for x in b if x is not None), *conditions)
    chosen = _by_name(everywhere, formula)
    twins = {read(s).atoms[0]: read(chosen[s.name]) for s in everywhere if chosen[s.name] != s}

    def unified(x: Any) -> Any:
        if x is None or not twins:
            return x
        return (write if isinstance(x, sympy.Expr) else write_condition)(transform(read(x), twins))

    loops: dict[sympy.Symbol, Range] = {}
    for variable, low, high in (map(unified, b) for b in bounds):
        if loops.setdefault(variable, (low, high)) != (low, high):
            raise FormulaError(f"{variable} has two ranges. Give the second as a fact.")
    known = [unified(condition) for condition in conditions]
    return unified(formula), context_of(list(chosen.values()), loops, known, sizes=sizes)


def size_facts(
    sizes: Iterable[sympy.Symbol], ranges: Mapping[Any, Any], facts: Iterable[Condition]
) -> tuple[Condition, ...]:
    """That each of `sizes` is at least 1, where `simplify` would not take that for granted."""
    unranged = sorted((s for s in set(sizes) if s.name not in ranges), key=lambda s: s.name)
    free = pose(sympy.Add(*unranged), ranges, facts)[1].ranges
    return tuple(less(0, s) for s in unranged if s in free)


def _by_name(symbols: list[sympy.Symbol], formula: Expr | Condition) -> dict[str, sympy.Symbol]:
    """The one symbol that each name means: the user's own, if any, and not that of the text."""
    in_formula = set(symbols_in(formula))
    chosen: dict[str, sympy.Symbol] = {}
    for s in sorted(symbols, key=lambda s: (s == symbol(s.name), not is_size(s))):
        first = chosen.setdefault(s.name, s)
        if first != s:
            from_text = s == symbol(s.name) and not {s, first} <= in_formula
            alike = matched_by_name(declared(s), [first]) == declared(first)
            if s.is_Dummy or not (from_text or alike):
                raise FormulaError(f"Two different symbols are both called {s.name!r}; rename one.")
    return chosen


def _variable(key: Any) -> sympy.Symbol:
    variable = symbol(key) if isinstance(key, str) else to_expr(key)
    if not variable.is_Symbol:
        raise FormulaError(
            f"A range belongs to a name, not to {brief(variable)}. State that as a fact."
        )
    return variable


def _range(name: Any, value: Any) -> Range:
    if isinstance(value, range) and value.step == 1:
        value = (value.start, value.stop)
    if not isinstance(value, tuple | list | sympy.Tuple) or len(value) != 2:
        raise FormulaError(
            f"The range of {name} must be a pair such as (0, 'N'), not {brief(value)}."
        )
    try:
        low, high = (None if bound is None else to_expr(bound) for bound in value)
    except FormulaError as error:
        raise FormulaError(f"In the range of {name} (None means no bound): {error}") from None
    if low is not None and high is not None:
        length = read(high) - read(low)
        if length.is_constant and length.offset <= 0:
            raise FormulaError(
                f"The range of {name}, from {low} up to but not including {high}, is empty."
            )
    return low, high


def _fact(fact: Any) -> Condition:
    condition = to_condition(fact)
    if condition is sympy.false:
        hint = " On plain SymPy symbols, == compares their form; use text or sympy.Eq."
        raise FormulaError(f"The fact {fact!r} is never true.{hint * (fact is False)}")
    return condition
