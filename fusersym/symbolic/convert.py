"""The way in: whatever a user may call a formula, as a SymPy object made of our functions."""

import functools
import numbers
from typing import Any

import numpy as np
import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of, negate
from fusersym.symbolic.functions import (
    BitAnd,
    BitOr,
    CeilDiv,
    Div,
    Expr,
    IntegerFunction,
    Max,
    Min,
    Mod,
    PowerOfTwo,
    Select,
    TruncDiv,
    Xor,
)
from fusersym.symbolic.intervals import NumericIntervals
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
from fusersym.symbolic.reading.code import Reading, read_code
from fusersym.symbolic.terms import ZERO, Poly, walk

_COUNTERPARTS: dict[type, Any] = {
    sympy.Mod: Mod,
    sympy.Min: Min,
    sympy.Max: Max,
    sympy.And: all_of,
    sympy.Or: any_of,
    sympy.Not: negate,
    sympy.Implies: lambda a, b: any_of(negate(a), b),
}
#: TorchInductor's functions, by name, so that torch need not be imported.
_INDUCTOR: dict[str, Any] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), Div),
    **dict.fromkeys(("Mod", "PythonMod"), Mod),
    "ModularIndexing": lambda x, d, m: Mod(Div(x, d), m),
    "CeilDiv": CeilDiv,
    "Min": Min,
    "Max": Max,
    "Where": Select,
    "Identity": lambda x: x,
    "LShift": lambda x, k: x * PowerOfTwo(k),
    "RShift": lambda x, k: Div(x, PowerOfTwo(k)),
    "BitwiseFn_bitwise_and": BitAnd,
    "BitwiseFn_bitwise_or": BitOr,
    "BitwiseFn_bitwise_xor": Xor,
}
_ROUNDINGS = {
    **dict.fromkeys(("floor", "FloorToInt"), Div),
    **dict.fromkeys(("ceiling", "CeilToInt"), CeilDiv),
    "TruncToInt": TruncDiv,
}


def to_formula(value: Any) -> Expr | Condition:
    """`value` as an integer expression or a condition, whichever it is."""
    if isinstance(value, str):
        (reading := read_code(value)).settle(_has_no_minus)
        return only_output(reading)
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


def only_output(reading: Reading) -> Expr | Condition:
    if len(reading.outputs) > 1:
        raise FormulaError(f"Expected one formula, but the text gives {len(reading.outputs)}.")
    return reading.outputs[0][1]


def _has_no_minus(x: Poly) -> bool:
    """Whether it is not negative if no name is. The sizes and loops of a kernel never are."""
    return NumericIntervals(dict.fromkeys(walk(x), (ZERO, None))).at_least(x, 0)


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
    name = _library_name(node)
    if name in _ROUNDINGS:
        return _ROUNDINGS[name](*_fraction(node.args[0]))
    if node.is_Pow or name == "PowByNatural":
        return _power(node, *map(_adopt, node.args))
    if isinstance(node, sympy.Abs):
        return Max(x := _adopt(node.args[0]), -x)
    if isinstance(node, sympy.Piecewise) and node.args[-1].cond is sympy.true:
        *cases, value = [(_adopt(x), _adopt(test)) for x, test in node.args]
        return functools.reduce(lambda b, case: Select(case[1], case[0], b), cases[::-1], value[0])
    if node.is_Relational:
        return COMPARISONS[node.rel_op](*map(_adopt, node.args))
    if counterpart := _COUNTERPARTS.get(type(node)) or _INDUCTOR.get(name):
        return counterpart(*map(_adopt, node.args))
    if node.is_Add or node.is_Mul or isinstance(node, IntegerFunction):
        args = tuple(map(_adopt, node.args))
        return node if args == node.args else node.func(*args)
    if node.is_Function:
        raise FormulaError(
            f"The function {type(node).__name__} is not understood. Write it with integer "
            "operators, or put a name with a range in its place."
        )
    raise _no_integer(node)


def _no_integer(node: Any) -> FormulaError:
    return FormulaError(f"{node} is not an integer formula. Write a quotient with // or floor().")


def _library_name(node: Any) -> str:
    """The name of a function of SymPy's or of torch's. A user's own may mean anything."""
    library = (type(node).__module__ or "").partition(".")[0]
    return type(node).__name__ if library in ("sympy", "torch") else ""


def _power(node: Any, base: Expr, exponent: Expr) -> Expr:
    if exponent.is_Integer and exponent.p >= 0:
        return raised(base, exponent.p)
    if exponent.is_Integer or not base.is_Integer or base.p < 2 or base.p.bit_count() > 1:
        raise _no_integer(node)
    return PowerOfTwo(exponent * (base.p.bit_length() - 1))


def _fraction(node: Any) -> tuple[Expr, Expr]:
    """A rational expression as an integer numerator and denominator."""
    if node.is_Rational:
        return sympy.Integer(node.p), sympy.Integer(node.q)
    if _library_name(node) == "IntTrueDiv":
        return _adopt(node.args[0]), _adopt(node.args[1])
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
