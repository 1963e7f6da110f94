"""Turning, splitting and joining. What is a view in NumPy is made of views here."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as numpy_window_view

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    at_least,
    if_present,
    of_rank,
    promoted,
    tensor,
    tensors,
)
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, listed, whole
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import Tensor, limits
from fusersym.symbolic import less_equal


def _each(function: Callable[[Any], Any], arrays: Sequence[Any]) -> Any:
    results = tuple(function(x if isinstance(x, Tensor) else tensor(x, *arrays)) for x in arrays)
    return results[0] if len(results) == 1 else results


@implements(np.atleast_1d)
def atleast_1d(*arys: Any) -> Any:
    return _each(lambda x: x if x.ndim else x[None], arys)


@implements(np.atleast_2d)
def atleast_2d(*arys: Any) -> Any:
    return _each(lambda x: x if x.ndim > 1 else atleast_1d(x)[None], arys)


@implements(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    return _each(lambda x: x if x.ndim > 2 else atleast_2d(x)[..., None], arys)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    if len(plane := axes_of(listed(axes), m.ndim)) != 2:
        raise DefinitionError(f"np.rot90 turns the plane of two axes, not of {axes!r}.")
    if not (turns := whole(k % 4)):
        return m[...]
    flipped = np.flip(m, {1: plane[1:], 2: plane, 3: plane[:1]}[turns])
    return flipped if turns == 2 else np.swapaxes(flipped, *plane)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    axis, start = axis_of(axis, a.ndim), whole(start)
    before = start if start == a.ndim else axis_of(start, a.ndim)
    return np.moveaxis(a, axis, before - (axis < before))


@implements(*if_present("unstack"))
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(along(x, axis, k) for k in range(x.shape[axis_of(axis, x.ndim)]))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    if isinstance(indices_or_sections, tuple | list | range | np.ndarray):
        return np.split(ary, indices_or_sections, axis)
    if (sections := whole(indices_or_sections)) < 1:
        raise DefinitionError(f"np.array_split needs at least one section, not {sections}.")
    limits.OPERATIONS.check(sections)
    size = ary.shape[axis_of(axis, ary.ndim)]
    lengths = ((size + sections - 1 - k) // sections for k in range(sections - 1))
    return np.split(ary, list(itertools.accumulate(lengths)), axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return np.split(of_rank(ary, at_least(1), "hsplit"), indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return np.split(of_rank(ary, at_least(2), "vsplit"), indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return np.split(of_rank(ary, at_least(3), "dsplit"), indices_or_sections, 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate(
        [x if x.ndim > 1 else np.transpose(with_rank(x, 2)) for x in tensors(*tup)], 1
    )


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([atleast_3d(x) for x in tensors(*tup)], 2)


@implements(np.block)
def block(arrays: Any) -> Any:
    def leaves(item: Any, depth: int) -> list[tuple[Any, int]]:
        if isinstance(item, tuple) or (isinstance(item, list) and not item):
            raise DefinitionError("np.block arranges only lists, and none may be empty.")
        limits.RANK.check(depth)
        nested = isinstance(item, list)
        return [x for part in item for x in leaves(part, depth + 1)] if nested else [(item, depth)]

    values, depths = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise DefinitionError("np.block needs every array to be nested equally deep in its lists.")
    parts = tensors(*values)
    rank, dtype, pending = max(depths[0], *(x.ndim for x in parts)), promoted(*parts), iter(parts)

    def joined(item: Any, axis: int) -> Any:
        if not axis:
            return with_rank(next(pending), rank)
        return np.concatenate([joined(part, axis + 1) for part in item], axis, dtype=dtype)

    return joined(arrays, -depths[0]) if depths[0] else np.copy(arrays)


@implements(numpy_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    source, sizing = tensor(x), Sizing(x, window_shape)
    windows = sizing.shape(window_shape)
    axes = range(x.ndim) if axis is None else [axis_of(k, x.ndim) for k in listed(axis)]
    if len(axes) != len(windows) or writeable:
        raise DefinitionError(
            "sliding_window_view takes one length for each axis, and is read-only."
        )
    counts = list(source.extents)
    for k, length in zip(axes, windows, strict=True):
        if not sizing.expect(less_equal(length, counts[k])):
            raise DefinitionError(
                f"A window of {sizing.show(length)} does not fit in size {sizing.show(counts[k])}. "
                "Pad the tensor."
            )
        counts[k] = sizing.extent(counts[k] - length + 1)
    limits.RANK.check(len(shape := [*counts, *windows]))
    index = coordinates(shape)
    for k, offset in zip(axes, index[x.ndim :], strict=True):
        index[k] += offset
    return remap("window", shape, source.dtype, [Choice(source, index[: x.ndim])], sizing)
