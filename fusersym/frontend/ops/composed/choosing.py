"""Choosing among several values for each element."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sympy import Basic

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    INT64,
    cast,
    in_range,
    is_float,
    promoted,
    tensor,
    tensors,
)
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import DType, Elementwise, Scalar, Tensor
from fusersym.ir.ancestry import ancestry


def bounded(index: Any, size: Any, mode: str) -> Any:
    """An index that is brought into range as ``mode`` says."""
    if mode not in ("raise", "wrap", "clip"):
        raise DefinitionError(f'The mode must be "raise", "wrap" or "clip", not {mode!r}.')
    if mode == "raise" or (type(size) is int and size < 1):
        return in_range(index, size)
    return index % size if mode == "wrap" else np.clip(index, 0, size - 1)


def _first(conditions: Sequence[Any], choices: Sequence[Any], default: Any, dtype: DType) -> Any:
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        operands = operands_of(condition, choice, default)
        default = elementwise("where", operands, (BOOL, dtype, dtype), dtype)
    return default


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    condlist, choicelist = list(condlist), list(choicelist)
    trace = trace_of(*condlist, *choicelist, default)
    conditions = [tensor(x, trace) for x in condlist]
    *choices, default = operands_of(*choicelist, default, trace=trace)
    if not 0 < len(conditions) == len(choices) or any(x.dtype != BOOL for x in conditions):
        raise DefinitionError("np.select needs one boolean condition for each of its choices.")
    return _first(conditions, choices, default, promoted(*choices, default))


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    index, *options = operands_of(a, *choices)
    index = tensor(index, *options)
    if is_float(index) or not options:
        raise DefinitionError("np.choose needs integers, and at least one choice for them.")
    if index.dtype != BOOL or len(options) < 2:
        index = bounded(cast(index, INT64), len(options), mode)
    return _first([index == k for k in range(len(options))], options, 0, promoted(*options))


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    one = not isinstance(condlist, list | tuple) and np.ndim(condlist) <= np.ndim(x)
    x, *conditions = tensors(x, *([condlist] if one else condlist))
    if len(funclist) - len(conditions) not in (0, 1) or any(c.ndim != x.ndim for c in conditions):
        raise DefinitionError(
            "np.piecewise needs conditions of the shape of x, a function for each, and at most "
            "one more for the rest."
        )
    masks = [np.broadcast_to(cast(c, BOOL), x.shape) for c in conditions]
    pieces = [_piece(f, x, args, kw) if callable(f) else f for f in funclist]
    if any(np.ndim(p) for p, f in zip(pieces, funclist, strict=True) if not callable(f)):
        raise DefinitionError("Each piece of np.piecewise must be a function or a single number.")
    values = [cast(tensor(p, x), x.dtype) for p in (*pieces, 0)]
    return _first(masks[::-1], values[: len(masks)][::-1], values[len(masks)], x.dtype)


def _piece(function: Callable[..., Any], x: Any, args: Any, kw: Any) -> Any:
    """NumPy shows a function only the elements that it is for, so it must treat each alone."""
    argument, sizing = x.copy(), Sizing(x)
    facts = set(sizing.trace.facts) if sizing.trace else set()
    [result] = operands_of(function(argument, *args, **kw), trace=sizing.trace)
    made = (
        ancestry(result, {id(argument)})
        if isinstance(result, Tensor) and result is not argument
        else []
    )
    operands = [result, *(v for y in made if y._origin for v in y._origin.operands)]
    numbers = (n for v in operands if isinstance(v, Scalar) for n in ancestry(v, ()))
    sized = any(isinstance(v, Basic) for n in numbers for v in n.operands)
    measured = sizing.trace and not facts >= set(sizing.trace.facts)
    if sized or measured or not all(isinstance(y._origin, Elementwise) for y in made):
        raise DefinitionError(
            "Each function of np.piecewise must be elementwise, and read only its argument and "
            "numbers. Use np.select."
        )
    return result
