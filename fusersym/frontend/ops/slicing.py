"""Basic indexing, and the functions that are slices under another name."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import S

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, listed, whole
from fusersym.frontend.ops.views import with_new_axes
from fusersym.ir import Scalar, Tensor, limits
from fusersym.symbolic import CeilDiv, Div, Expr, Mod, Size, equal, less, less_equal

ALL = slice(None)


class Run(NamedTuple):
    """The positions ``first + step*i`` for ``i < length``. An integer index has none."""

    first: Expr
    step: int = 0
    length: Expr | None = None


def getitem(tensor: Tensor, index: Any, function: str = "slice") -> Tensor:
    """``tensor[index]``, for integers, slices, ``None`` and ``...``."""
    source, sizing = as_tensor(tensor), Sizing(tensor, index)
    items = spelled_out(source, index)
    if all(item is None or item is ALL for item in items):
        return with_new_axes(source, [item is None for item in items])
    runs = runs_of(source, items, sizing)
    shape = [S.One if run is None else run.length for run in runs if run is None or run.step]
    along, position = iter(coordinates(shape)), []
    for run in runs:
        i = next(along) if run is None or run.step else S.Zero
        position += [] if run is None else [run.first + run.step * i]
    is_array = shape or any(x is ... for x in (index if isinstance(index, tuple) else (index,)))
    if not is_array:  # A NumPy scalar is a copy, and is never byte-swapped.
        return remap("item", shape, supported(source.dtype), [Choice(source, position)], sizing)
    return remap(function, shape, source.dtype, [Choice(source, position)], sizing)


def spelled_out(tensor: Tensor, index: Any) -> list[Any]:
    """The items of an index, with one for each axis of the tensor, and no ``...``."""
    items = index if isinstance(index, tuple) else (index,)
    limits.RANK.check(sum(item is None for item in items))
    for item in items:
        integer = isinstance(item, int | np.integer | Scalar | Size | sympy.Expr)
        if isinstance(item, bool) or not (integer or item is None or _is_range(item)):
            raise DefinitionError(
                f"Cannot index {tensor!r} with {item!r}. Use integers, slices, None, ..., or "
                "arrays of integers or booleans."
            )
    ellipses = sum(item is ... for item in items)
    rest = tensor.ndim - sum(item is not None and item is not ... for item in items)
    if rest < 0 or ellipses > 1:
        cause = "too many indices" if rest < 0 else "more than one ..."
        raise DefinitionError(f"Cannot index {tensor!r} with {cause}.")
    spelled: list[Any] = []
    for item in items if ellipses else (*items, ...):
        plain = isinstance(item, slice) and item.start is item.stop is item.step is None
        spelled += [ALL] * rest if item is ... else [ALL if plain else item]
    return spelled


def _is_range(item: Any) -> bool:
    return item is ... or isinstance(item, slice)


def runs_of(tensor: Tensor, items: list[Any], sizing: Sizing) -> list[Run | None]:
    """What each item of a spelled-out index takes from its axis. A new axis takes nothing."""
    sizes = iter(tensor.extents)
    return [
        None if x is None else (_sliced if isinstance(x, slice) else _at)(x, next(sizes), sizing)
        for x in items
    ]


def _from_start(position: Any, size: Expr, sizing: Sizing) -> Expr:
    index = sizing.integer(position)
    return index if sizing.expect(less_equal(0, index)) else index + size


def _at(item: Any, size: Expr, sizing: Sizing) -> Run:
    index = _from_start(item, size, sizing)
    if not (sizing.expect(less_equal(0, index)) and sizing.expect(less(index, size))):
        shown = sizing.show(sizing.integer(item))
        raise DefinitionError(f"Index {shown} is out of range for size {sizing.show(size)}.")
    return Run(index)


def _sliced(item: slice, size: Expr, sizing: Sizing) -> Run:
    """Python's clamping, with each comparison left to ``sizing``, so no min or max remains."""
    if not (step := 1 if item.step is None else whole(item.step)):
        raise DefinitionError("The step of a slice cannot be zero.")
    low, high = (S.Zero, size) if step > 0 else (S.NegativeOne, size - 1)

    def clamped(bound: Any, default: Expr) -> Expr:
        if bound is None:
            return default
        index = sizing.integer(bound)
        if sizing.expect(less_equal(0, index)):
            return index if sizing.expect(less_equal(index, high)) else high
        return index + size if sizing.expect(less_equal(low, index + size)) else low

    begin, end = (low, high) if step > 0 else (high, low)
    first, last = clamped(item.start, begin), clamped(item.stop, end)
    span = last - first if step > 0 else first - last
    if span != size and not sizing.expect(less_equal(0, span)):
        span = S.Zero
    return Run(first, step, sizing.extent(CeilDiv(span, abs(step))))


def along(a: Tensor, axis: Any, item: Any) -> Tensor:
    """Index one axis."""
    return getitem(a, (ALL,) * axis_of(axis, a.ndim) + (item,))


@implements(np.flip)
def flip(m: Tensor, axis: Any = None) -> Tensor:
    axes = axes_of(axis, m.ndim)
    return getitem(m, tuple(np.s_[::-1] if k in axes else ALL for k in range(m.ndim)), "flip")


@implements(np.flipud)
def flipud(m: Tensor) -> Tensor:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Tensor) -> Tensor:
    return flip(m, 1)


@implements(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: Any = 0) -> list[Tensor]:
    sizing, size = Sizing(ary), ary.extents[axis_of(axis, ary.ndim)]
    if isinstance(indices_or_sections, tuple | list | range | np.ndarray):
        cuts = (None, *listed(indices_or_sections), None)
        return [along(ary, axis, slice(*ends)) for ends in pairwise(cuts)]
    sections = whole(indices_or_sections)
    if sections < 1 or not sizing.expect(equal(Mod(size, sections), 0)):
        raise DefinitionError(f"Cannot split size {sizing.show(size)} into {sections} equal parts.")
    limits.OPERATIONS.check(sections)
    axis, shape = axis_of(axis, ary.ndim), list(ary.extents)
    shape[axis] = part = sizing.extent(Div(size, sections))
    source, index = as_tensor(ary), coordinates(shape)
    starts = (
        [i + (n * part if k == axis else 0) for k, i in enumerate(index)] for n in range(sections)
    )
    return [remap("slice", shape, ary.dtype, [Choice(source, at)], sizing) for at in starts]
