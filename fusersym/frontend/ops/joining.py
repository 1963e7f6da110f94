"""Tensors laid end to end, with others or with themselves."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from sympy import Add, Integer, S, true

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.kinds import common_type, kind_of, with_byte_order
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.reshape import ravel, reshape
from fusersym.frontend.ops.scalars import derived
from fusersym.frontend.ops.sizing import Sizing, axis_of, listed, whole
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import DType, Scalar, Tensor, limits
from fusersym.symbolic import Div, Expr, Mod, Size, less

#: A join is a nest of choices, one for each operand, so a longer one is made in groups.
_WIDEST = 16


@implements(np.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    parts = _tensors(arrays)
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    sizing, axis = Sizing(parts), axis_of(axis, parts[0].ndim)
    _check_shapes(parts, sizing, but=axis)
    result = _type(parts, dtype, casting)
    if len(parts) > _WIDEST:
        groups = [concatenate(x, axis, dtype=result, casting="unsafe") for x in _groups(parts)]
        return concatenate(groups, axis, dtype=result)
    shape, sizes = list(parts[0].extents), [part.extents[axis] for part in parts]
    shape[axis] = sizing.extent(Add(*sizes))
    index, choices = coordinates(shape), []
    for part, size, end in zip(parts, sizes, accumulate(sizes), strict=True):
        position = [*index[:axis], index[axis] - (end - size), *index[axis + 1 :]]
        choices.append(Choice(part, position, less(index[axis], end)))
    return _joined("concatenate", shape, result, choices, sizing)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    parts = _tensors(arrays)
    sizing, axis = Sizing(parts), axis_of(axis, parts[0].ndim + 1)
    _check_shapes(parts, sizing)
    result = _type(parts, dtype, casting)
    if len(parts) > _WIDEST:
        groups = [stack(x, axis, dtype=result, casting="unsafe") for x in _groups(parts)]
        return concatenate(groups, axis, dtype=result)
    shape = [*parts[0].extents[:axis], Integer(len(parts)), *parts[0].extents[axis:]]
    index = coordinates(shape)
    which = index.pop(axis)
    choices = [Choice(part, index, less(which, n + 1)) for n, part in enumerate(parts)]
    return _joined("stack", shape, result, choices, sizing)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    parts = [with_rank(part, 1) for part in _tensors(tup)]
    return concatenate(parts, min(1, parts[0].ndim - 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return concatenate([with_rank(x, 2) for x in _tensors(tup)], dtype=dtype, casting=casting)


def _tensors(arrays: Any) -> list[Tensor]:
    values = list(arrays)
    if not values:
        raise DefinitionError("There must be at least one tensor to join.")
    limits.OPERATIONS.check(len(values))
    return [as_tensor(value, *values) for value in values]


def _groups(parts: list[Tensor]) -> list[list[Tensor]]:
    return [parts[start : start + _WIDEST] for start in range(0, len(parts), _WIDEST)]


def _check_shapes(parts: Sequence[Tensor], sizing: Sizing, but: int | None = None) -> None:
    first = parts[0].extents
    for other in (part.extents for part in parts[1:]):
        pairs = (pair for k, pair in enumerate(zip(first, other, strict=False)) if k != but)
        if len(other) != len(first) or not all(sizing.same(*pair) for pair in pairs):
            raise DefinitionError(
                f"Cannot join the shapes {sizing.show(first)} and {sizing.show(other)}: they must "
                f"be the same{'' if but is None else f' but for axis {but}'}."
            )


def _type(parts: Sequence[Tensor], dtype: Any, casting: Any) -> DType:
    wanted = common_type([kind_of(part) for part in parts]) if dtype is None else dtype
    result = with_byte_order(wanted)
    for part in parts:
        if not np.can_cast(part.dtype, result, casting):
            raise DefinitionError(f"Cannot cast {part.dtype} to {result} under {casting!r}.")
    return result


def _joined(
    function: str, shape: Sequence[Expr], dtype: DType, choices: list[Choice], sizing: Sizing
) -> Tensor:
    choices[-1] = choices[-1]._replace(condition=true)
    return remap(function, shape, dtype, choices, sizing)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    sizing = Sizing(a, shift)
    source = as_tensor(a, sizing.trace)
    if axis is None and source.ndim != 1:
        return reshape(roll(ravel(source), shift), source.extents)
    shifts, axes = listed(shift), listed(0 if axis is None else axis)
    count = max(len(shifts), len(axes))
    if {len(shifts), len(axes)} - {1, count}:
        raise DefinitionError("np.roll needs one shift for each axis, or one for all.")
    index = coordinates(source.extents)
    for n in range(count):
        k = axis_of(axes[n % len(axes)], source.ndim)
        if (size := source.extents[k]) not in (0, 1):
            index[k] = Mod(index[k] + _lead(shifts[n % len(shifts)], size, sizing), size)
    return remap("roll", source.extents, source.dtype, [Choice(source, index)], sizing)


def _lead(shift: Any, size: Expr, sizing: Sizing) -> Expr:
    """How far ahead a roll reads. The host wraps a run-time shift, so one kernel serves all."""
    if not (isinstance(shift, Scalar) and sizing.trace):
        return -sizing.integer(shift)
    return sizing.integer(derived(_wrapped, shift, Size(size)))


def _wrapped(shift: Any, size: int) -> int:
    return -operator.index(shift) % size + size  # never 0 or 1, which a trace would single out


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    sizing = Sizing(a, repeats)
    source = as_tensor(a, sizing.trace)
    source = source if axis is not None or source.ndim == 1 else ravel(source)
    axis, counts = axis_of(0 if axis is None else axis, source.ndim), listed(repeats)
    if len(counts) != 1:
        return _repeated_unevenly(source, [*map(whole, counts)], axis, sizing)
    times = sizing.count(counts[0])
    shape = list(source.extents)
    shape[axis] = sizing.extent(shape[axis] * times)
    index = coordinates(shape)
    index[axis] = S.Zero if times == 0 else Div(index[axis], times)
    return remap("repeat", shape, source.dtype, [Choice(source, index)], sizing)


def _repeated_unevenly(source: Any, counts: list[int], axis: int, sizing: Sizing) -> Any:
    if min(counts, default=0) < 0 or not sizing.same(source.extents[axis], Integer(len(counts))):
        raise DefinitionError("np.repeat needs one count, or one for each element, none negative.")
    return np.take(source, np.repeat(np.array(range(len(counts)), np.int64), counts), axis)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:
    sizing = Sizing(A, reps)
    source, times = as_tensor(A, sizing.trace), sizing.shape(reps)
    rank = max(source.ndim, len(times))
    old, times = ((S.One,) * (rank - len(x)) + x for x in (source.extents, times))
    shape = [sizing.extent(size * n) for size, n in zip(old, times, strict=True)]
    steps = zip(coordinates(shape), old, times, strict=True)
    index = [i if n == 1 or size == 0 else Mod(i, size) for i, size, n in steps]
    return remap("tile", shape, source.dtype, [Choice(source, index[rank - source.ndim :])], sizing)
