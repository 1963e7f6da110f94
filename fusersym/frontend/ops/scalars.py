"""Arithmetic among scalars and sizes. It is left to the host, so a new value needs no kernel."""

import numbers
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sympy import Basic

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.host import compute
from fusersym.frontend.ops.kinds import kind_of, one
from fusersym.frontend.ops.trace import Trace, trace_of
from fusersym.ir import Scalar
from fusersym.symbolic import Size, formula

Number = Scalar | Size | int | float | np.generic

_LONGEST_NAME = 60
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip


def plain(value: Any) -> Any:
    """A size or a scalar that has left its trace as the number that it was. All else as it is."""
    if type(value) is Scalar:
        trace = value._witness
        return value_of(value) if isinstance(trace, Trace) and _has_left(trace) else value
    return value._plain() if hasattr(type(value), "_plain") else value


def _has_left(trace: Trace) -> bool:
    return trace.closed or not (trace.finished or trace.is_running)


def arithmetic(function: Callable[..., Any], *operands: Any) -> Any:
    """A Python operator. Tensors and arrays are left to answer for themselves."""
    operands = tuple(map(plain, operands))
    if not any(isinstance(x, Scalar | Size) for x in operands):
        return function(*operands)
    if not all(isinstance(x, Number) for x in operands):
        exotic = all(isinstance(x, Number | numbers.Number) for x in operands)  # as a Fraction is
        return function(*map(value_of, operands)) if exotic else NotImplemented
    result = derived(function, *operands)
    if trace := trace_of(result):
        if result.kind is bool:  # which `is` and `match` tell from any stand-in
            return trace.ask(result, bool)
        if function is operator.pow:
            trace.ask(result, type)  # 2**n is an int or a float, as n's sign has it
    return result


def derived(
    function: Callable[..., Any], *values: Any, name: str | None = None, trace: Trace | None = None
) -> Scalar:
    """The scalar ``function(*values)``. Its kind is found by trying the function."""
    values = tuple(map(plain, values))
    operands = tuple(x.expr if isinstance(x, Size) else x for x in values)
    draft = Scalar(name or _describe(function, operands), float, function, operands)
    if trace := trace_of(*values, trace):
        trace.count_operation()
        return trace.adopt(draft, compute(draft, [trace.peek(x) for x in operands]))
    samples = [one(kind_of(x)) if isinstance(x, Scalar) else x for x in values]
    with np.errstate(all="ignore"):
        value = compute(draft, [1 if isinstance(x, Size) else x for x in samples])
    return replace(draft, kind=kind_of(value))


def value_of(number: Any) -> Any:
    """A plain number. What is traced from here on holds only for that value."""
    if not isinstance(number, Scalar):
        return int(number) if isinstance(number, Size) else number
    if not isinstance(trace := number._witness, Trace):
        raise DefinitionError(f"The scalar {number.name} is symbolic, so it has no value yet.")
    trace.ask(number, exactly)
    return trace.peek(number)


def exactly(value: Any) -> str:
    """Equal for the same number only. Unlike ``==``, it knows NaN, and -0.0 from 0.0."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def _describe(function: Callable[..., Any], operands: tuple[Any, ...]) -> str:
    name = getattr(function, "func", function).__name__
    words = [
        x.name if isinstance(x, Scalar) else formula(x) if isinstance(x, Basic) else str(x)
        for x in operands
    ]
    if name in _SIGNS and function is getattr(operator, name):
        text = f" {_SIGNS[name]} ".join(f"({w})" if " " in w else w for w in words)
    else:
        text = f"{name}({', '.join(words)})"
    return text if len(text) <= _LONGEST_NAME else f"{name}(...)"
