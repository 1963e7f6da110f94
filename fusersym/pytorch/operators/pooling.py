"""Pooling over the last two axes. Windows are unrolled, and gradients need no atomics."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from sympy import true

from fusersym.frontend.ops.generators import counting
from fusersym.frontend.ops.reductions import identity
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing, listed
from fusersym.pytorch.operators.table import Kind, Result, aten, left_to_aten, maps, widened
from fusersym.symbolic import Div, Mod, all_of, less, less_equal

#: A kernel with more loads than this for each element would be slow to compile.
MOST_TAPS = 64


class Axis(NamedTuple):
    """Window ``i`` of ``count`` has the positions ``stride*i - padding + dilation*tap``."""

    size: Any
    count: Any
    taps: int
    stride: int
    padding: int
    dilation: int

    def starts(self, sizing: Sizing) -> Any:
        return counting(sizing, sizing.integer(self.count)) * self.stride - self.padding


def _axes(x: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> list[Axis]:
    """With ``ceil``, a last window may hang over the end, if it starts before the padding there."""
    options = ((listed(v) * 2)[:2] for v in (kernel, stride or kernel, padding, dilation))
    axes = []
    for size, *numbers in zip(x.shape[-2:], *options, strict=True):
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


def _reaching(y: Any, axes: Sequence[Axis], fill: Any) -> Iterator[Any]:
    """For each position of the input, the element of each window that spans it, in their order."""
    sizing = Sizing(y)
    shape = (*y.extents[:-2], *sizing.shape([axis.size for axis in axes]))
    spans = [axis.dilation * (axis.taps - 1) + 1 for axis in axes]
    counts = [-(-span // axis.stride) for span, axis in zip(spans, axes, strict=True)]
    for steps in [*_offsets(counts)][::-1]:
        place, tests = [*coordinates(shape)], []
        for k, axis, span, back in zip((-2, -1), axes, spans, steps, strict=True):
            padded, room = place[k] + axis.padding, span - back * axis.stride
            place[k] = Div(padded, axis.stride) - back
            tests += [less_equal(0, place[k]) if back else true, less(place[k], y.extents[k])]
            tests += [less(Mod(padded, axis.stride), room)] * (room < axis.stride)
        choices = Choice(y, place, all_of(*tests)), Choice(fill)
        yield remap("unpool", shape, y.dtype, choices, sizing)


@maps(Kind.WINDOW, aten.max_pool2d_with_indices.default)
def max_pool(
    result: Result,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    """The first of the greatest wins, or else the last NaN. Padding never does."""
    rows, columns = axes = _axes(x, kernel_size, stride, padding, dilation, ceil_mode)
    least = identity(np.maximum, x.dtype).item()
    top, left = rows.starts(result.sizing)[:, None], columns.starts(result.sizing)
    best, corner = least, top * columns.size + left
    where = _first_inside(top, rows) * columns.size + _first_inside(left, columns)
    for i, j in _offsets([rows.taps, columns.taps]):
        tap = _tap(x, axes, (i, j), least)
        wins = (tap > best) | (tap != tap)
        offset = i * rows.dilation * columns.size + j * columns.dilation
        best, where = np.where(wins, tap, best), np.where(wins, corner + offset, where)
    return best, where


def _first_inside(start: Any, axis: Axis) -> Any:
    if not axis.padding:
        return start
    return np.maximum(start, start % axis.dilation if axis.dilation > 1 else 0)


@maps(Kind.WINDOW, aten.max_pool2d_with_indices_backward.default)
def max_pool_backward(result: Result, grad: Any, x: Any, *options: Any) -> Any:
    """The indices are the forward pass's, so each lies in its own window."""
    *window, indices = options
    axes = _axes(x, *window)
    rows, columns = (counting(result.sizing, size) for size in x.extents[-2:])
    own = rows[:, None] * x.shape[-1] + columns
    pairs = zip(_reaching(indices, axes, -1), _reaching(grad, axes, 0), strict=True)
    return reduce(np.add, (np.where(winner == own, widened(g), 0) for winner, g in pairs))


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
