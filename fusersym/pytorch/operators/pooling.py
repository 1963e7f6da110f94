"""Pooling over the last two axes. Windows are unrolled, and gradients need no atomics."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from sympy import true

from fusersym.frontend.ops.generators import counting
from fusersym.frontend.ops.reductions import identity
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing
from fusersym.pytorch.operators.table import (
    Kind,
    Result,
    aten,
    converted,
    left_to_aten,
    maps,
    widened,
)
from fusersym.pytorch.taps import POOL, UNPOOL, window
from fusersym.symbolic import Div, Mod, all_of, less, less_equal

#: A kernel with more loads than this for each element would be slow to compile.
MOST_TAPS = 64
_BYTE = np.dtype(np.int8)


class Axis(NamedTuple):
    """Window ``i`` of ``count`` has the positions ``stride*i - padding + dilation*tap``."""

    size: Any
    count: Any
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    def starts(self, sizing: Sizing) -> Any:
        return counting(sizing, sizing.integer(self.count)) * self.stride - self.padding


def _axes(x: Any, *options: Any) -> list[Axis]:
    """With ``ceil``, a last window may hang over the end, if it starts before the padding there."""
    ceil = any(options[4:])
    axes = []
    for size, *numbers in zip(x.shape[-2:], *window(*options), strict=True):
        taps, step, margin, gap = map(operator.index, numbers)
        last = (size + 2 * margin - gap * (taps - 1) - 1 + (step - 1) * ceil) // step
        count = last if ceil and last * step >= size + margin else last + 1
        axes.append(Axis(size, count, taps, step, margin, gap))
    return axes


def _offsets(counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
    left_to_aten(prod(counts) <= MOST_TAPS, "Its windows are too large to unroll.")
    return itertools.product(*map(range, counts))


def _tap(x: Any, axes: Sequence[Axis], tap: Sequence[int], fill: Any) -> Any:
    """The same element of each window, or ``fill`` where that is padding."""
    sizing = Sizing(x)
    shape = (*x.extents[:-2], *sizing.shape([axis.count for axis in axes]))
    place, tests = [*coordinates(shape)], []
    for k, axis, n in zip((-2, -1), axes, tap, strict=True):
        first = axis.dilation * n - axis.padding
        place[k] = axis.stride * place[k] + first
        tests += [less_equal(0, place[k])] * (first < 0)
        tests += [less(place[k], x.extents[k])]
    return remap("pool", shape, x.dtype, [Choice(x, place, all_of(*tests)), Choice(fill)], sizing)


def _steps_back(axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    """The windows that may span a position, in their order, by how far each is before the last."""
    return [*_offsets([-(-axis.span // axis.stride) for axis in axes])][::-1]


def _reaching(y: Any, axes: Sequence[Axis], fill: Any) -> Iterator[Any]:
    """For each position of the input, the element of each window that spans it, in their order."""
    sizing = Sizing(y)
    shape = (*y.extents[:-2], *sizing.shape([axis.size for axis in axes]))
    for steps in _steps_back(axes):
        place, tests = [*coordinates(shape)], []
        for k, axis, back in zip((-2, -1), axes, steps, strict=True):
            padded, room = place[k] + axis.padding, axis.span - back * axis.stride
            place[k] = Div(padded, axis.stride) - back
            tests += [less_equal(0, place[k]) if back else true, less(place[k], y.extents[k])]
            tests += [less(Mod(padded, axis.stride), room)] * (room < axis.stride)
        choices = Choice(y, place, all_of(*tests)), Choice(fill)
        yield remap("unpool", shape, y.dtype, choices, sizing)


def _greatest(
    result: Result, x: Any, axes: Sequence[Axis], label: Callable[[Any, Any], Any]
) -> tuple[Any, Any]:
    """Of each window, and its tap's label. The first wins, or else the last NaN, and no padding."""
    best = least = identity(np.maximum, x.dtype).item()
    row, column = (_first_inside(axis, result.sizing) for axis in axes)
    where = label(row[:, None], column)
    for i, j in _offsets([axis.taps for axis in axes]):
        tap = _tap(x, axes, (i, j), least)
        wins = (tap > best) | (tap != tap)
        best, where = np.where(wins, tap, best), np.where(wins, label(i, j), where)
    return best, where


def _first_inside(axis: Axis, sizing: Sizing) -> Any:
    """The first tap of each window that is not padding."""
    return (np.maximum(-axis.starts(sizing), 0) + (axis.dilation - 1)) // axis.dilation


@maps(Kind.WINDOW, aten.max_pool2d_with_indices.default)
def max_pool(result: Result, x: Any, *options: Any) -> Any:
    rows, columns = axes = _axes(x, *options)
    corner = rows.starts(result.sizing)[:, None] * columns.size + columns.starts(result.sizing)

    def index(i: Any, j: Any) -> Any:
        return corner + (i * rows.dilation * columns.size + j * columns.dilation)

    return _greatest(result, x, axes, index)


@maps(Kind.WINDOW, POOL)
def max_pool_with_taps(result: Result, x: Any, *options: Any) -> Any:
    axes = _axes(x, *options)
    return _greatest(result, x, axes, lambda i, j: converted(i * axes[1].taps + j, _BYTE))


def _routed(grad: Any, winners: Any, axes: Sequence[Axis], own: Iterable[Any]) -> Any:
    """A position gets the gradient of each window whose winner has the position's ``own`` label."""
    terms = zip(_reaching(winners, axes, 0), own, _reaching(grad, axes, 0), strict=False)
    return reduce(np.add, (np.where(winner == label, widened(g), 0) for winner, label, g in terms))


@maps(Kind.WINDOW, aten.max_pool2d_with_indices_backward.default)
def max_pool_backward(result: Result, grad: Any, x: Any, *options: Any) -> Any:
    """The indices are the forward pass's, so each lies in its own window."""
    rows, columns = (counting(result.sizing, size) for size in x.extents[-2:])
    own = itertools.repeat(rows[:, None] * x.shape[-1] + columns)
    return _routed(grad, options[-1], _axes(x, *options[:-1]), own)


@maps(Kind.WINDOW, UNPOOL)
def max_pool_backward_by_taps(result: Result, grad: Any, x: Any, *options: Any) -> Any:
    rows, columns = axes = _axes(x, *options[:-1])

    def own(up: int, left: int) -> Any:
        i, j = _own_tap(rows, up, result.sizing), _own_tap(columns, left, result.sizing)
        return np.maximum(i[:, None] * columns.taps + j, -1).astype(_BYTE)

    return _routed(grad, options[-1], axes, itertools.starmap(own, _steps_back(axes)))


def _own_tap(axis: Axis, back: int, sizing: Sizing) -> Any:
    """Which tap each position is of a window that spans it. It is far below 0 if it is none."""
    positions = counting(sizing, sizing.integer(axis.size))
    offset = (positions + axis.padding) % axis.stride + back * axis.stride
    if axis.dilation == 1:
        return offset
    return np.where(offset % axis.dilation == 0, offset // axis.dilation, -(1 << 30))


def _averaged(
    result: Result, total: Any, axes: Sequence[Axis], counts_padding: bool, divisor: int | None
) -> Any:
    """What hangs over the padding is never counted."""

    def length(axis: Axis) -> Any:
        margin = axis.padding * counts_padding
        end = axis.stride * (axis.count - 1) - axis.padding + axis.taps
        if margin == axis.padding and end <= axis.size + margin:
            return axis.taps
        start = axis.starts(result.sizing)
        inside = np.minimum(start + axis.taps, axis.size + margin) - np.maximum(start, -margin)
        return inside.astype(total.dtype)

    left_to_aten(result.dtype.kind not in "biu", "It averages integers.")
    if divisor is not None:
        return total / divisor
    height, width = map(length, axes)
    return total / ((height[:, None] if np.ndim(height) else height) * width)


@maps(Kind.WINDOW, aten.avg_pool2d.default)
def avg_pool(
    result: Result,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    axes = _axes(x, kernel_size, stride, padding, 1, ceil_mode)
    taps = (widened(_tap(x, axes, tap, 0)) for tap in _offsets([axis.taps for axis in axes]))
    return _averaged(result, reduce(np.add, taps), axes, count_include_pad, divisor_override)


@maps(Kind.WINDOW, aten.avg_pool2d_backward.default)
def avg_pool_backward(result: Result, grad: Any, x: Any, *options: Any) -> Any:
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor = options
    axes = _axes(x, kernel_size, stride, padding, 1, ceil_mode)
    shares = _averaged(result, widened(grad), axes, count_include_pad, divisor)
    return reduce(np.add, _reaching(shares, axes, 0))
