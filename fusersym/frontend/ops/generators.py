"""Tensors that are made from sizes and numbers alone."""

import math
import operator
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, astype, number_as, on_host, ordered_like
from fusersym.frontend.ops.kinds import BOOL, common_type, kind_of, supported, with_byte_order
from fusersym.frontend.ops.operands import fresh, operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.scalars import derived
from fusersym.frontend.ops.sizing import Sizing, whole
from fusersym.frontend.ops.views import broadcast_to
from fusersym.ir import ARange, DType, Full, Random, Tensor, compute_type
from fusersym.ir.operations import UNNUMBERED, define
from fusersym.symbolic import CeilDiv, Expr, equal, less_equal

#: NumPy sends these here when they are given ``like=``, which is not among the arguments.
CREATORS = (np.zeros, np.ones, np.empty, np.full, np.arange, np.eye)
_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """As ``np.full``, for sizes and a value that may be symbolic."""
    return filled(Sizing(shape, fill_value), shape, fill_value, dtype)


def filled(sizing: Sizing, shape: Any, fill_value: Any, dtype: Any) -> Tensor:
    [value] = operands_of(fill_value, trace=sizing.trace)
    own = value.dtype if isinstance(value, Tensor) else kind_of(value)
    result = with_byte_order(own if dtype is None else dtype)
    if isinstance(value, Tensor):
        return astype(broadcast_to(value, shape), result)
    output = fresh(sizing.shape(shape), result, [sizing.trace])
    define(Full((output,), (number_as(value, result),), facts=sizing.facts))
    return output


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Tensor:
    return full(shape, fill_value, dtype)


@implements(np.zeros, np.empty)
def _zeros(shape: Any, dtype: Any = None, order: str = "C") -> Tensor:
    return full(shape, 0.0, dtype)


@implements(np.ones)
def _ones(shape: Any, dtype: Any = None, order: str = "C") -> Tensor:
    return full(shape, 1.0, dtype)


@implements(np.full_like)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    shape, dtype = a.extents if shape is None else shape, a.dtype if dtype is None else dtype
    result = filled(sizing := Sizing(a, shape, fill_value), shape, fill_value, dtype)
    if sizing.trace and order not in ("C", "F") and not sizing.trace.memory.is_ordered(a):
        sizing.trace.memory.unordered.add(result)
    return ordered_like(result, a, order)


@implements(np.zeros_like, np.empty_like)
def _zeros_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    return _full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def _ones_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    return _full_like(a, 1, dtype, order, shape=shape)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """As ``np.arange``, for bounds and a step that may be symbolic."""
    given = (0, start, step) if stop is None else (start, stop, step)
    return stepping(Sizing(given), *given, dtype=dtype)


def stepping(sizing: Sizing, *given: Any, dtype: Any = None) -> Tensor:
    first, last, stride = numbers = operands_of(*given)
    if any(isinstance(x, Tensor) for x in numbers):
        raise DefinitionError("The bounds and the step of arange must be numbers or sizes.")
    natural = common_type([_INT64, *map(kind_of, numbers)])
    if (result := natural if dtype is None else supported(dtype)) == BOOL:
        raise DefinitionError("arange cannot count in booleans. Use an integer dtype.")
    if natural.kind in "iu":
        count = _steps(sizing, *map(sizing.integer, given))
    else:
        count = sizing.integer(_computed(_length, first, last, stride))
    # NumPy rounds the first two elements to the dtype, and continues by their difference.
    through = _INT64 if result.kind in "iu" else compute_type(result)
    stored = through if result.kind in "iu" else result
    first, second = number_as(first, stored), number_as(first + stride, stored)
    ordered = result if dtype is None else with_byte_order(dtype)
    output = fresh([sizing.extent(count)], ordered, [sizing.trace])
    define(ARange((output,), (first, second - first), through, facts=sizing.facts))
    return output


def counting(sizing: Sizing, count: Expr) -> Tensor:
    """The int64 numbers from 0 up to a size."""
    output = fresh([sizing.extent(count)], _INT64, [sizing.trace])
    define(ARange((output,), (np.int64(0), np.int64(1)), _INT64))
    return output


def _steps(sizing: Sizing, start: Expr, stop: Expr, step: Expr) -> Expr:
    if step == 0:
        raise DefinitionError("The step of arange cannot be zero.")
    span, step = (
        (stop - start, step) if sizing.expect(less_equal(1, step)) else (start - stop, -step)
    )
    return CeilDiv(span, step) if sizing.expect(less_equal(0, span)) else sympy.S.Zero


def _length(start: Any, stop: Any, step: Any) -> int:
    if step == 0 or not math.isfinite(steps := float(stop - start) / float(step)):
        raise DefinitionError(f"arange({start}, {stop}, {step}) would never end.")
    return max(math.ceil(steps), 0)


def _computed(function: Any, *numbers: Any) -> Any:
    known = all(type(x) in (bool, int, float) or issubclass(type(x), np.generic) for x in numbers)
    return function(*numbers) if known else derived(function, *numbers)


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    """As ``np.eye``, for sizes and a diagonal that may be symbolic."""
    sizing = Sizing(n, m, k)
    shape = sizing.shape((n, n if m is None else m))
    row, column = coordinates(shape)
    choices = [Choice(1, (), equal(column, row + sizing.integer(k))), Choice(0)]
    return remap("eye", shape, with_byte_order(dtype), choices, sizing)


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C") -> Tensor:
    return eye(N, M, k, dtype)


def random(
    shape: Any,
    seed: Any,
    dtype: Any = np.float32,
    low: Any = 0,
    high: Any = 1,
    *,
    stream: int | None = None,
) -> Tensor:
    """Uniform numbers from ``low`` to ``high``, the same under every schedule and on each device.

    An element depends only on ``seed``, ``stream`` and its row-major position. Draws that name no
    stream are given distinct ones when their fusion is built.
    """
    return _drawn(Sizing(shape, seed, low, high), shape, seed, supported(dtype), low, high, stream)


def random_like(
    t: Any, seed: Any, dtype: Any = None, low: Any = 0, high: Any = 1, *, stream: int | None = None
) -> Tensor:
    """``random``, with the shape of ``t``, and by default its dtype."""
    model = as_tensor(t, seed)
    result = supported(model.dtype if dtype is None else dtype)
    return _drawn(Sizing(model, seed), model.extents, seed, result, low, high, stream)


def _drawn(
    sizing: Sizing, shape: Any, seed: Any, dtype: DType, low: Any, high: Any, stream: int | None
) -> Tensor:
    [key] = operands_of(seed, trace=sizing.trace)
    if dtype.kind in "biu":
        raise DefinitionError(f"Random numbers are floats, not {dtype}. Give a float dtype.")
    if isinstance(key, Tensor) or np.dtype(kind_of(key)).kind not in "iu":
        raise DefinitionError(f"A seed must be an integer, not {seed!r}.")
    if stream is not None and not 0 <= whole(stream) < 2**32:
        raise DefinitionError(f"A stream must be from 0 to 2**32 - 1, not {stream}.")
    unit = fresh(sizing.shape(shape), dtype, [sizing.trace])
    number = UNNUMBERED if stream is None else whole(stream)
    define(Random((unit,), (on_host(_key, key),), number, facts=sizing.facts))
    if (type(low), type(high)) == (int, int) and (low, high) == (0, 1):
        return unit
    return (low + (high - low) * unit).astype(dtype, copy=False)


def _key(seed: Any) -> np.uint64:
    return np.uint64(operator.index(seed) % 2**64)
