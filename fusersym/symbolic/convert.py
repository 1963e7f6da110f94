"""The way in: whatever a user may call a formula, as a SymPy object made of our functions."""

import functools
import numbers
from typing import Any

import numpy as np
import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of, negate
from fusersym.symbolic.functions import CeilDiv, Div, Expr, Max, Min, Mod
from fusersym.symbolic.limits import (
    MAX_DEGREE,
    MAX_PRINTED,
    MAX_TERMS,
    TOO_DEEP,
    TOO_MANY_FACTORS,
    TOO_MANY_TERMS,
    brief,
    excess,
)
from fusersym.symbolic.text.parser import parse

_COUNTERPARTS: dict[type, Any] = {
    sympy.Mod: Mod,
    sympy.Min: Min,
    sympy.Max: Max,
    sympy.And: all_of,
    sympy.Or: any_of,
    sympy.Not: negate,
}


def to_formula(value: Any) -> Expr | Condition:
    """`value` as an integer expression or a condition, whichever it is."""
    if isinstance(value, str):
        return parse(value)
    if isinstance(value, bool | np.bool_):
        return sympy.true if value else sympy.false
    if not isinstance(value, sympy.Basic):
        if isinstance(value, numbers.Integral):
            value = sympy.Integer(int(value))
        elif hasattr(type(value), "_sympy_"):
            value = value._sympy_()
        else:
            raise FormulaError(
                f"Expected an integer, a size, text or a SymPy expression, "
                f"but got the {type(value).__name__} {brief(value)}."
            )
    try:
        return _adopt(value)
    except RecursionError:
        raise FormulaError(f"{TOO_DEEP}.") from None


def to_expr(value: Any) -> Expr:
    """An integer, text, a `Size` or a SymPy expression, as an integer expression."""
    result = to_formula(value)
    if not isinstance(result, sympy.Expr):
        raise FormulaError(f"Expected an integer expression, but {result} is a condition.")
    if read(result).size > MAX_PRINTED:  # SymPy visits a shared part each time that it occurs
        raise FormulaError(f"Written out, a size may have about {MAX_PRINTED:,} characters.")
    return result


def to_condition(value: Any) -> Condition:
    """Text, a bool, a comparison of sizes or a SymPy relation, as a condition."""
    result = to_formula(value)
    if isinstance(result, sympy.Expr):
        raise FormulaError(f"Expected a condition such as 'N % 4 == 0', but {result} is a number.")
    return result


def raised(base: Expr, exponent: int) -> Expr:
    """A power. SymPy would work out the numbers in it, however long that takes."""
    if exponent > MAX_DEGREE:
        raise FormulaError(f"{TOO_MANY_FACTORS}.")
    return base**exponent


@functools.lru_cache(maxsize=2048, typed=True)
def _adopt(node: Any) -> Expr | Condition:
    """`node` in our terms, if it is within the limits."""
    if len(node.args) > MAX_TERMS:
        raise FormulaError(f"{TOO_MANY_TERMS}.")
    result = _translate(node)
    if problem := excess(read(result)):
        raise FormulaError(f"{problem}.")
    return result


def _translate(node: Any) -> Expr | Condition:
    """`node` with SymPy's roundings replaced by ours. Refuses what is not an integer."""
    if node.is_Symbol or node.is_Integer or node is sympy.true or node is sympy.false:
        return node
    if isinstance(node, sympy.floor | sympy.ceiling):
        rounded = Div if isinstance(node, sympy.floor) else CeilDiv
        return rounded(*_fraction(node.args[0]))
    if node.is_Pow and node.exp.is_Integer and node.exp.p >= 0:
        return raised(_adopt(node.base), node.exp.p)
    if isinstance(node, sympy.Abs):
        return Max(x := _adopt(node.args[0]), -x)
    ours = node.is_Function and node.is_integer
    if not (ours or node.is_Add or node.is_Mul or node.is_Relational) and (
        type(node) not in _COUNTERPARTS
    ):
        raise FormulaError(
            f"{node} is not an integer formula. Write a quotient with // or floor()."
        )
    args = tuple(map(_adopt, node.args))
    if node.is_Relational:
        return COMPARISONS[node.rel_op](*args)
    if type(node) in _COUNTERPARTS:
        return _COUNTERPARTS[type(node)](*args)
    return node if args == node.args else node.func(*args)


def _fraction(node: Any) -> tuple[Expr, Expr]:
    """A rational expression as an integer numerator and denominator."""
    if node.is_Rational:
        return sympy.Integer(node.p), sympy.Integer(node.q)
    if node.is_Pow and node.exp.is_Integer:
        top, bottom = _fraction(node.base)[:: 1 if node.exp > 0 else -1]
        return _adopt(raised(top, abs(node.exp.p))), _adopt(raised(bottom, abs(node.exp.p)))
    if node.is_Mul:
        tops, bottoms = zip(*map(_fraction, node.args), strict=True)
        return sympy.Mul(*tops), sympy.Mul(*bottoms)
    if node.is_Add:
        top, bottom = sympy.S.Zero, sympy.S.One
        for x, d in map(_fraction, node.args):
            widen, scale = sympy.fraction(d / bottom)  # bottom * widen == d * scale
            top, bottom = top * widen + x * scale, bottom * widen
        return top, bottom
    return _adopt(node), sympy.S.One
