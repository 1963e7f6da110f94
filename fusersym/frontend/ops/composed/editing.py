"""Copies of a tensor with elements added or taken out."""

from typing import Any

import numpy as np
from sympy import S

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import INT64, cast, tensor, tensors
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing, axis_of, listed
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.trace import trace_of
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import Scalar, Tensor
from fusersym.symbolic import Expr, Mod, Size, less, less_equal


def _flat_unless(axis: Any, arr: Any) -> tuple[Any, int]:
    return (arr.ravel(), 0) if axis is None else (arr, axis_of(axis, arr.ndim))


def _place(position: Any, size: Expr, spare: int, sizing: Sizing) -> Expr:
    """A position from the start, which may be ``spare`` past the last element."""
    index = sizing.integer(position)
    index = index if sizing.expect(less_equal(0, index)) else index + size
    if not (sizing.expect(less_equal(0, index)) and sizing.expect(less(index, size + spare))):
        raise DefinitionError(f"Position {position} is out of range for size {sizing.show(size)}.")
    return index


def _is_one(positions: Any) -> bool:
    return isinstance(positions, int | np.integer | Scalar | Size) and not isinstance(
        positions, bool
    )


def _order(function: Any, size: Any, positions: Any, *values: Any) -> Any:
    """What NumPy's function does to the numbers of the elements. It fixes the size."""
    if any(isinstance(x, Tensor) for x in listed(positions)):
        raise DefinitionError(
            f"The positions for np.{function.__name__} must be constants, as they decide the "
            "shape. Use np.where, or an array of indices."
        )
    try:
        return function(np.array(range(size), INT64), positions, *values)
    except (IndexError, TypeError, ValueError) as error:
        raise DefinitionError(f"np.{function.__name__} rejects {positions!r}: {error}") from None


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate(tensors(arr, values), axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = _flat_unless(axis, tensor(arr, obj))
    if not _is_one(obj):
        return np.take(arr, _order(np.delete, arr.shape[axis], obj), axis)
    k = _place(obj, arr.extents[axis], 0, Sizing(arr, obj))
    parts: Any = along(arr, axis, np.s_[:k]), along(arr, axis, np.s_[k + 1 :])
    return np.concatenate(parts, axis, dtype=arr.dtype)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = _flat_unless(axis, tensor(arr, obj, values))
    [values] = operands_of(values, trace=trace_of(arr))
    if not isinstance(values, Tensor):
        values = np.full_like(arr, values, shape=())
    values = with_rank(cast(values, arr.dtype), arr.ndim)

    def layers(x: Any, count: Any) -> Any:
        return np.broadcast_to(x, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))

    if _is_one(obj):
        k = _place(obj, arr.extents[axis], 1, Sizing(arr, obj))
        values = np.moveaxis(values, 0, axis)
        parts = (
            along(arr, axis, np.s_[:k]),
            layers(values, values.shape[axis]),
            along(arr, axis, np.s_[k:]),
        )
        return np.concatenate(parts, axis, dtype=arr.dtype)
    size = int(arr.shape[axis])
    count = len(_order(np.insert, size, obj, 0)) - size
    count = int(values.shape[axis]) if count == 1 else count
    order = _order(np.insert, size, obj, range(size, size + count))
    return np.take(np.concatenate([arr, layers(values, count)], axis, dtype=arr.dtype), order, axis)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat, sizing = a.ravel(), Sizing(a, new_shape)
    shape, [size] = sizing.shape(new_shape), flat.extents
    position = S.Zero
    for i, length in zip(coordinates(shape), shape, strict=True):
        position = position * length + i
    choice = Choice(0) if size == 0 else Choice(flat, [Mod(position, size)])
    return remap("resize", shape, a.dtype, [choice], sizing)
