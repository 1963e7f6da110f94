"""The operations that are one ``Elementwise`` each: ufuncs, where, clip, astype and copy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.kinds import (
    BOOL,
    common_type,
    kind_of,
    loop_types,
    supported,
    with_byte_order,
)
from fusersym.frontend.ops.operands import broadcast_axes, operand_of, operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import derived
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import DType, Elementwise, Operand, Scalar, Tensor, TensorDomain, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.ir.operations import define
from fusersym.ir.orders import Order, by_letter, of_real_axes, permutes
from fusersym.symbolic.limits import brief

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)


def elementwise(
    function: str, operands: Sequence[Any], types: Sequence[DType], result: DType
) -> Tensor:
    """``function`` of the operands, broadcast together and converted to ``types``."""
    output = Tensor(TensorDomain.of(broadcast_axes(operands)), result, witness=trace_of(*operands))
    types = [supported(dtype) for dtype in types]
    typed = tuple(_typed(x, dtype) for x, dtype in zip(operands, types, strict=True))
    define(Elementwise((output,), typed, function, tuple(types)))
    return output


def _typed(operand: Any, dtype: DType) -> Operand:
    if isinstance(operand, Tensor | Scalar):
        return operand
    try:
        return compute_type(dtype).type(operand)
    except (OverflowError, ValueError):
        raise DefinitionError(
            f"The number {brief(operand)} is out of range for {dtype}. "
            "Convert the tensor beside it to a wider type with astype."
        ) from None


def number_as(number: Any, dtype: DType) -> Any:
    """A number as an element of ``dtype``, in the type in which kernels compute with those."""
    if isinstance(number, Tensor):
        raise DefinitionError(f"Expected a number, not the tensor {number!r}.")
    return on_host(_element, number, supported(dtype))


def _element(number: Any, dtype: DType) -> np.generic:
    try:
        return compute_type(dtype).type(dtype.type(number))
    except (OverflowError, ValueError):
        raise DefinitionError(f"The number {brief(number)} is out of range for {dtype}.") from None


def apply_ufunc(
    ufunc: np.ufunc, *values: Any, dtype: Any = None, casting: str = "same_kind"
) -> Tensor:
    operands = operands_of(*values)
    *types, result = loop_types(ufunc, [kind_of(x) for x in operands], dtype, casting)
    if ufunc in _COMPARISONS:
        operands, types = _comparable(operands, types)
    if ufunc is np.power and result.kind in "iu":
        operands[1] = on_host(_integer_exponent, operands[1])
    if ufunc is np.power and _is_a_half(operands[1]):
        operands[1] = 0.5
    if ufunc is np.power and type(operands[1]) in (int, float) and operands[1] in _POWERS:
        ufunc, operands, types = _POWERS[operands[1]], operands[:1], types[:1]
    if ufunc is np.nextafter and result in HALVES:
        raise DefinitionError(f"np.nextafter is not supported for {result}, computed in float32.")
    return elementwise(ufunc.__name__, operands, types, result)


def _is_a_half(exponent: Any) -> bool:
    """NumPy takes a square root then, which differs from ``pow`` at -inf and at -0."""
    trace = trace_of(exponent) if type(exponent) is Scalar and exponent.kind is float else None
    return bool(trace and trace.ask(exponent, _equals_a_half))


def _equals_a_half(number: float) -> bool:
    return number == 0.5


def on_host(function: Any, operand: Any, *literals: Any) -> Any:
    """Apply ``function`` to a number, now or at each call. A tensor is left as it is."""
    if isinstance(operand, Scalar):
        return derived(function, operand, *literals, name=operand.name)
    return operand if isinstance(operand, Tensor) else function(operand, *literals)


def _integer_exponent(exponent: Any) -> Any:
    if exponent < 0:
        raise DefinitionError(
            f"An integer cannot be raised to the negative power {exponent}. Use a float."
        )
    return exponent


def _comparable(operands: list[Any], types: list[DType]) -> tuple[list[Any], list[DType]]:
    """A comparison has no rounding to hide in, so it must see a Python number as NumPy does."""
    kinds = [kind_of(x) for x in operands]
    if (half := types[0]) in HALVES:
        weak = zip(operands, kinds, strict=True)
        return [on_host(half.type, x) if isinstance(k, type) else x for x, k in weak], types
    for side, (operand, dtype) in enumerate(zip(operands, types, strict=True)):
        if kinds[side] is not int or dtype.kind not in "iu":
            continue
        if isinstance(operand, Scalar):  # it may be out of the tensor's range
            return operands, [
                t if t == np.uint64 and n != side else _INT64 for n, t in enumerate(types)
            ]
        if not np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max:
            operands[side] = math.inf if operand > 0 else -math.inf
            return operands, [_FLOAT64, _FLOAT64]
    return operands, types


@implements(np.where)
def where(condition: Any, *choices: Any) -> Tensor:
    if len(choices) != 2:
        raise DefinitionError("np.where is supported only as np.where(condition, x, y).")
    operands = operands_of(condition, *choices)
    dtype = common_type([kind_of(x) for x in operands[1:]])
    return elementwise("where", operands, (BOOL, dtype, dtype), dtype)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Tensor:
    bounds = {
        np.maximum: min if a_min is None else a_min,
        np.minimum: max if a_max is None else a_max,
    }
    given = {ufunc: bound for ufunc, bound in bounds.items() if bound is not None}
    x, *limits = operands_of(a, *given.values())
    if not isinstance(x, Tensor):  # NumPy makes an array of it, which does not adapt
        x = on_host(np.dtype(kind_of(x)).type, x)
    elif x.dtype.kind in "iu":
        limits = [_in_range(b, u, x.dtype) for u, b in zip(given, limits, strict=True)]
    if len(limits) < 2:
        return apply_ufunc(next(iter(given)), x, *limits) if limits else astype(x, kind_of(x))
    dtype = common_type([kind_of(operand) for operand in (x, *limits)])
    return elementwise("clip", (x, *limits), (dtype,) * 3, dtype)


def _in_range(bound: Any, ufunc: np.ufunc, dtype: DType) -> Any:
    """A Python integer that bounds nothing of this dtype may lie outside its range."""
    if kind_of(bound) is not int:
        return bound
    info = np.iinfo(dtype)
    return on_host(max, bound, info.min) if ufunc is np.maximum else on_host(min, bound, info.max)


@implements(np.astype)
def astype(
    x: Any,
    dtype: Any,
    *,
    copy: bool = True,
    casting: Any = "unsafe",
    order: Any = "K",
    **layout: Any,
) -> Tensor:
    [source], target = operands_of(x), with_byte_order(dtype)
    own = _dtype(source)
    if is_number(source):
        target = supported(target)
    if not np.can_cast(own, target, casting):
        raise DefinitionError(f"Cannot cast {own} to {target} under the rule {casting!r}.")
    if not copy and own == target:
        return as_ordered(x, order) if isinstance(x, Tensor) else x
    return ordered_like(elementwise("astype", [source], [own], target), x, order)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Tensor:
    return ordered_like(plain_copy(a), a, order)


def plain_copy(a: Any) -> Tensor:
    """A copy that asks for no order."""
    [source] = operands_of(a)
    return elementwise("copy", [source], [_dtype(source)], _dtype(source))


def ordered_like(fresh: Tensor, model: Any, order: Any) -> Tensor:
    """NumPy's ``order`` of a new array. With "K" or "A", it has any that its model was given."""
    if fresh.ndim < 2:
        return in_c_order(fresh) if order in ("C", "F") else fresh
    if order in ("C", "F"):
        return laid_out(fresh, by_letter(order, fresh.ndim))
    theirs = model.domain.allocation if isinstance(model, Tensor) else None
    is_kept = theirs == by_letter("F", fresh.ndim) or order != "A"
    return laid_out(fresh, theirs) if theirs and len(theirs) == fresh.ndim and is_kept else fresh


def as_ordered(a: Tensor, order: Any) -> Tensor:
    """``np.asarray(a, order=order)``."""
    if order == "C" and not permutes(a.domain.allocation):
        trace = trace_of(a)
        if not trace or (trace.memory.is_dense(a) and not trace.reorders):
            return a
    return may_be_copied(a, order) if order in ("C", "F") else a


def in_c_order(fresh: Tensor) -> Tensor:
    """Note that NumPy has a new array in C's order. As an output, it may still be given another."""
    return trace.memory.in_order(fresh) if (trace := trace_of(fresh)) else fresh


def laid_out(fresh: Tensor, order: Order) -> Tensor:
    """Give a tensor that nothing has read yet its order in memory."""
    fresh.domain = replace(fresh.domain, allocation=order)
    if (trace := trace_of(fresh)) and permutes(of_real_axes(order, fresh.extents)):
        trace.memory.unordered.add(fresh)
    return fresh if permutes(order) else in_c_order(fresh)


def may_be_copied(a: Tensor, order: str = "K") -> Tensor:
    """What NumPy gives as the array itself if its layout is right, and else as a copy."""
    result = copy(a, order)
    if trace := trace_of(result):
        trace.memory.unordered.add(result)
        trace.memory.doubtful.add(result)
    return result


def _dtype(operand: Any) -> DType:
    return operand.dtype if isinstance(operand, Tensor) else np.dtype(kind_of(operand))


def is_number(operand: Any) -> bool:
    """Whether NumPy would hold it as a scalar, which is never byte-swapped, and not as an array."""
    if not isinstance(operand, Tensor):
        return True
    return not operand.ndim and operand._origin is not None and operand.dtype.isnative


def as_tensor(value: Any, *peers: Any) -> Tensor:
    """The value as a tensor of the trace, if any, that it or ``peers`` belong to."""
    operand = operand_of(value, trace_of(value, *peers))
    return operand if isinstance(operand, Tensor) else copy(operand)
