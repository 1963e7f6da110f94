"""Conditions: ordinary SymPy booleans, built without SymPy's slow attempt to decide them."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import sympy
from sympy.logic.boolalg import Boolean

from fusersym.symbolic.functions import as_sympy

Condition: TypeAlias = Boolean


def less(a: Any, b: Any) -> Condition:
    """``a < b``."""
    return _relate(sympy.StrictLessThan, operator.lt, a, b)


def less_equal(a: Any, b: Any) -> Condition:
    """``a <= b``."""
    return _relate(sympy.LessThan, operator.le, a, b)


def equal(a: Any, b: Any) -> Condition:
    """``a == b``."""
    return _relate(sympy.Equality, operator.eq, a, b)


def unequal(a: Any, b: Any) -> Condition:
    """``a != b``."""
    return _relate(sympy.Unequality, operator.ne, a, b)


def all_of(*conditions: Condition) -> Condition:
    """The conjunction of `conditions`, which is true if there are none."""
    return _connect(sympy.And, conditions)


def any_of(*conditions: Condition) -> Condition:
    """The disjunction of `conditions`, which is false if there are none."""
    return _connect(sympy.Or, conditions)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    """The conditions that must all hold; none for true."""
    if condition is sympy.true:
        return ()
    return condition.args if isinstance(condition, sympy.And) else (condition,)


def negate(condition: Condition) -> Condition:
    """The condition that holds exactly where this one does not."""
    condition = as_sympy(condition)
    if isinstance(condition, sympy.And):
        return any_of(*map(negate, condition.args))
    if isinstance(condition, sympy.Or):
        return all_of(*map(negate, condition.args))
    if not condition.is_Relational:
        return sympy.Not(condition)
    a, b = condition.args
    if condition.rel_op in ("<", "<="):
        return less_equal(b, a) if condition.rel_op == "<" else less(b, a)
    return {">": less_equal, ">=": less, "==": unequal, "!=": equal}[condition.rel_op](a, b)


COMPARISONS: dict[str, Callable[[Any, Any], Condition]] = {
    "<": less,
    "<=": less_equal,
    ">": lambda a, b: less(b, a),
    ">=": lambda a, b: less_equal(b, a),
    "==": equal,
    "!=": unequal,
}


def _relate(kind: Any, test: Callable[[Any, Any], Any], a: Any, b: Any) -> Condition:
    a, b = as_sympy(a), as_sympy(b)
    if a.is_Integer and b.is_Integer:
        return as_sympy(test(a.p, b.p))
    if a == b:
        return as_sympy(test(0, 0))
    return sympy.Basic.__new__(kind, a, b)


def _connect(kind: Any, conditions: tuple[Condition, ...]) -> Condition:
    flat = frozenset(
        inner
        for condition in map(as_sympy, conditions)
        for inner in (condition.args if isinstance(condition, kind) else (condition,))
    ) - {kind.identity}
    if kind.zero in flat:
        return kind.zero
    if len(flat) < 2:
        return next(iter(flat), kind.identity)
    # What And(*flat) builds, less its search for duplicates among the canonical forms.
    result = sympy.Basic.__new__(kind, *sympy.ordered(flat))
    result._argset = flat
    return result


def rebuilt(node: Any, operands: tuple[Any, ...]) -> Any:
    """A formula with other operands. SymPy would try, slowly, to decide a condition."""
    if operands == node.args:
        return node
    if node.is_Relational:
        return COMPARISONS[node.rel_op](*operands)
    connective = isinstance(node, sympy.And | sympy.Or)
    return _connect(type(node), operands) if connective else node.func(*operands)


def replaced(formula: Any, replacements: dict[Any, Any]) -> Any:
    """An expression or a condition with all the replacements made at once."""
    if isinstance(formula, sympy.Expr):
        return formula.xreplace(replacements)
    return rebuilt(formula, tuple(replaced(operand, replacements) for operand in formula.args))


def matched_by_name(formula: Any, symbols: Iterable[sympy.Symbol]) -> Any:
    """A formula over those of `symbols` whose names it uses. Text gives only a symbol's name."""
    known = {s.name: s for s in symbols if not s.is_Dummy}
    used = (s for s in formula.free_symbols if not s.is_Dummy)
    namesakes = {s: known[s.name] for s in used if known.get(s.name, s) != s}
    return replaced(formula, namesakes) if namesakes else formula
