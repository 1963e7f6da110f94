"""Differences, derivatives and integrals along an axis."""

import functools
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    if_present,
    inexact,
    of_rank,
    promoted,
    same_length,
    tensor,
    tensors,
)
from fusersym.frontend.ops.composed.contraction import arranged
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, whole
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.views import with_rank
from fusersym.symbolic import less


def _cut(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return along(a, axis, slice(start, stop))


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if (order := whole(n)) < 0:
        raise DefinitionError(f"The order of np.diff cannot be negative, but it is {order}.")
    if not order:
        return a
    a = tensor(a, prepend, append)
    axis = axis_of(axis, a.ndim)
    if prepend is not None or append is not None:
        parts = tensors(*(x for x in (prepend, a, append) if x is not None))
        layer = [1 if k == axis else size for k, size in enumerate(a.shape)]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, layer) for x in parts], axis)
    subtract = np.not_equal if a.dtype == BOOL else np.subtract
    for _ in range(order):
        a = subtract(_cut(a, axis, 1, None), _cut(a, axis, None, -1))
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = tensor(ary, to_end, to_begin).ravel()
    parts = [x for x in (to_begin, flat[1:] - flat[:-1], to_end) if x is not None]
    return np.concatenate(parts, axis=None, dtype=flat.dtype) if parts[1:] else parts[0]


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, *spacings = operands_of(tensor(f, *varargs), *varargs)
    axes, order = axes_of(axis, f.ndim), whole(edge_order)
    if not spacings or (len(spacings) == 1 and not getattr(spacings[0], "ndim", 0)):
        spacings = (spacings or [1.0]) * len(axes)
    if len(spacings) != len(axes) or order not in (1, 2) or f.dtype == BOOL:
        raise DefinitionError(
            "np.gradient takes numbers, one spacing for all axes or one for each, and an "
            "edge_order of 1 or 2."
        )
    slopes = [_derivative(inexact(f), h, k, order) for h, k in zip(spacings, axes, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _derivative(f: Any, spacing: Any, axis: int, order: int) -> Any:
    sizing = Sizing(f)
    if not sizing.expect(less(order, f.extents[axis])):
        raise DefinitionError(
            f"np.gradient needs {order + 1} elements along axis {axis}, but there are "
            f"{sizing.show(f.extents[axis])}. Leave that axis out of axis=."
        )
    at = functools.partial(_cut, f, axis)
    if getattr(spacing, "ndim", 0):
        same_length(f, of_rank(spacing, (1,), "gradient"), "gradient", axis)
        steps = arranged(diff(inexact(spacing)), [axis], range(f.ndim))
        gap = functools.partial(_cut, steps, axis)
        g, h = gap(None, -1), gap(1, None)
        # Even steps never read the centre, so a NaN there does not spread.
        centre = np.where(np.all(g == h), 0, at(1, -1))
        inner = (
            -h / (g * (g + h)) * at(None, -2)
            + (h - g) / (g * h) * centre
            + g / (h * (g + h)) * at(2, None)
        )
    else:
        inner = (at(2, None) - at(None, -2)) / (2.0 * spacing)

    def step(k: int) -> Any:
        return gap(k, k + 1 or None) if getattr(spacing, "ndim", 0) else spacing

    def edge(*places: int) -> Any:
        """The slope at the first place, looking inward."""
        near, middle, *far = (at(k, k + 1 or None) for k in places[: order + 1])
        g, sign = step(places[0]), places[1] - places[0]
        if not far:
            return (middle - near if sign > 0 else near - middle) / g
        h = step(places[1])
        slope = -(2.0 * g + h) / (g * (g + h)) * near + (g + h) / (g * h) * middle
        return sign * (slope - g / (h * (g + h)) * far[0])

    return np.concatenate([edge(0, 1, 2), inner, edge(-1, -2, -3)], axis, dtype=f.dtype)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = tensor(y, x)
    axis = axis_of(axis, y.ndim) - y.ndim
    if x is not None:
        x = tensor(x, y)
        dx = arranged(diff(x), [axis], range(-y.ndim, 0)) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum(dx * (_cut(y, axis, 1, None) + _cut(y, axis, None, -1)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    steps = diff(p, axis=axis)
    dtype = promoted(*operands_of(steps, period))
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if dtype.kind not in "iu" or period % 2 == 0:
        wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    rest = _cut(p, axis, 1, None) + np.cumsum(jumps, axis)
    return np.concatenate([_cut(p, axis, None, 1), rest], axis, dtype=dtype, casting="unsafe")


def _cumulative(
    function: Any,
    identity: int,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and x.ndim > 1:
        raise DefinitionError(f"A cumulative sum or product of {x!r} needs axis=.")
    axis = axis_of(0 if axis is None else axis, max(x.ndim, 1))
    result = function(with_rank(x, 1), axis, dtype)
    widths = [(int(k == axis), 0) for k in range(result.ndim)]
    return np.pad(result, widths, constant_values=identity) if include_initial else result


implements(*if_present("cumulative_sum"))(functools.partial(_cumulative, np.cumsum, 0))
implements(*if_present("cumulative_prod"))(functools.partial(_cumulative, np.cumprod, 1))
