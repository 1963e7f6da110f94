"""The values of the kernel IR as source text."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusersym.backends.language.conversion import type_name
from fusersym.backends.printing.scope import Scope
from fusersym.ir import DType
from fusersym.ir.operations import ROOTS, SMALL_EXPONENTS
from fusersym.kernel_ir import (
    Apply,
    Argument,
    Buffer,
    Convert,
    Literal,
    Load,
    Position,
    Reinterpret,
    Select,
    Value,
)
from fusersym.symbolic import Code, Expr, Level

# Numba's own operators are exact on two floats of one type. On integers they would widen.
_FLOAT_OPERATORS = {
    "add": ("+", Level.SUM),
    "subtract": ("-", Level.SUM),
    "multiply": ("*", Level.PRODUCT),
    "divide": ("/", Level.PRODUCT),
}


def print_value(value: Value, scope: Scope, element: Callable[[Buffer, Expr], str]) -> Code:
    """The text of a value, given how to write an element of a buffer."""

    def code(value: Value) -> Code:
        match value:
            case Literal(number):
                return Code(print_literal(number, scope))
            case Argument(scalar):
                return Code(scope.name(value, scalar.name))
            case Load(buffer, index):
                return Code(element(buffer, index))
            case Position(index, dtype):
                return Code(scope.call(type_name(dtype), scope.print(index)))
            case Select(condition, operands):
                return Code(scope.call("where", scope.print(condition), *map(code, operands)))
            case Reinterpret(operand, source, target):
                names = (scope.use(type_name(dtype)) for dtype in (source, target))
                return Code(scope.call("reinterpret", code(operand), *names))
            case Convert(operand, dtype, rounding):
                if rounding is None:
                    return Code(scope.call(type_name(dtype), code(operand)))
                rounded = scope.call(type_name(rounding), code(operand))
                return Code(
                    rounded if dtype == np.float32 else scope.call(type_name(dtype), rounded)
                )
            case Apply("power" | "float_power", (base, Literal(n))) if n.item() in ROOTS:
                return Code(scope.call(ROOTS[n.item()], code(base)))
            case Apply("power" | "float_power", (base, Literal(n))) if _is_small(n):
                return Code(scope.call("integer_power", code(base), int(n.item())))
            case Apply(name, (a, b), dtype) if dtype.kind == "f" and name in _FLOAT_OPERATORS:
                sign, level = _FLOAT_OPERATORS[name]
                # Floating-point operators do not associate, so a right operand keeps its brackets.
                left, right = (
                    scope.enclose(code(a), level),
                    scope.enclose(code(b), Level(level + 1)),
                )
                return Code(f"{left} {sign} {right}", level)
            case Apply(name, operands):
                return Code(scope.call(name, *map(code, operands)))

    return code(value)


def _is_small(exponent: np.generic) -> bool:
    n = exponent.item()
    return n in SMALL_EXPONENTS and (n >= 0 or exponent.dtype.kind == "f")


def print_literal(number: np.generic, scope: Scope) -> str:
    """Text for exactly this number, in its type."""
    value: Any = number.item()
    dtype: DType = number.dtype
    if dtype.kind == "b":
        return str(value)
    if dtype.kind in "iu":
        text = str(value)
    elif np.isfinite(value):
        # The shortest digits of a float32 pass through a float64, which could round them twice.
        short = float(np.format_float_scientific(dtype.type(value)))
        text = repr(short if dtype.type(short) == number else value)
    else:
        text = scope.use("nan" if np.isnan(value) else "inf")
        text = scope.call("negative", text) if np.signbit(value) else text
    return text if dtype == np.float64 else scope.call(type_name(dtype), text)
