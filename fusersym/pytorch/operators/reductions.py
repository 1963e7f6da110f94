"""Reductions and scans."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from fusersym.frontend.ops import welford
from fusersym.frontend.ops.elementwise import on_host
from fusersym.frontend.ops.operands import operand_of
from fusersym.frontend.ops.sizing import listed
from fusersym.frontend.ops.slicing import along
from fusersym.ir import compute_type
from fusersym.ir.ancestry import ancestry
from fusersym.ir.dtypes import HALVES
from fusersym.pytorch.operators.table import Kind, Result, aten, converted, maps, prims

Axes = tuple[int, ...]
#: Moments across memory of so many terms are taken about the mean of one part in `SAMPLE`.
LONG, SAMPLE = 1 << 12, 16


def _axes(x: Any, dim: Any) -> Axes:
    """An empty list stands for all, and a tensor with no axes accepts 0 and -1."""
    given = () if dim is None or not x.ndim else listed(dim)
    return tuple(k % x.ndim for k in given) or tuple(range(x.ndim))


def _total(
    function: Any, result: Result, x: Any, dim: Any = None, keepdim: bool = False, **_: Any
) -> Any:
    """The terms are converted to the result's type, and then folded in at least float32."""
    is_exact = x.dtype in HALVES and result.dtype.kind == "f" and result.dtype not in HALVES
    x = x if is_exact else converted(x, result.dtype)
    return function(x, _axes(x, dim), result.dtype, keepdims=keepdim)


def _plain(function: Any, _: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return function(x, _axes(x, dim), keepdims=keepdim)


def _test(function: Any, _: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """For these, an empty list is no axes."""
    return function(x, () if dim == () else _axes(x, dim), keepdims=keepdim)


def _position(function: Any, _: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return function(x, dim if x.ndim else None, keepdims=keepdim)


def _extreme_and_position(extreme: Any, position: Any, *arguments: Any, **options: Any) -> Any:
    return _plain(extreme, *arguments, **options), _position(position, *arguments, **options)


_reduction = partial(maps, Kind.REDUCTION)
_reduction(aten.sum.default, aten.sum.dim_IntList)(partial(_total, np.sum))
_reduction(aten.prod.default, aten.prod.dim_int)(partial(_total, np.prod))
_reduction(aten.mean.default, aten.mean.dim)(partial(_total, np.mean))
_reduction(aten.amax.default, aten.max.default)(partial(_plain, np.max))
_reduction(aten.amin.default, aten.min.default)(partial(_plain, np.min))
_reduction(aten.any.default, aten.any.dim, aten.any.dims)(partial(_test, np.any))
_reduction(aten.argmax.default)(partial(_position, np.argmax))
_reduction(aten.argmin.default)(partial(_position, np.argmin))
_reduction(aten.max.dim)(partial(_extreme_and_position, np.max, np.argmax))
_reduction(aten.min.dim)(partial(_extreme_and_position, np.min, np.argmin))


@_reduction(prims.sum.default)
def sum_(result: Result, x: Any, dims: Axes, **_: Any) -> Any:
    return _total(np.sum, result, x, dims) if dims else x


@_reduction(aten.var_mean.correction)
def var_mean(
    _: Result, x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    axes = _axes(x, dim)
    count = operand_of(prod(x.shape[k] for k in axes), x._witness)
    freedom = on_host(_freedom, count, 1 if correction is None else correction)
    if (axis := _axis_to_sample(x, axes)) is None:
        mean, squares, _count = welford(x, axes, keepdim)
    else:
        mean, squares = _about_a_sample(x, axes, keepdim, axis, count)
    return squares / freedom, mean + np.nan if 0 in x.extents else mean


def _axis_to_sample(x: Any, axes: Axes) -> int | None:
    """The slowest of the axes, if these are long and the fastest is kept, as with channels last."""
    orders = (y.domain.allocation for y in ancestry(x, set()) if y.extents == x.extents)
    real = [k for k in next(filter(None, orders), range(x.ndim)) if x.extents[k] != 1]
    is_long = real and real[-1] not in axes and prod(x.shape[k] for k in axes) >= LONG
    return next(k for k in real if k in axes) if is_long else None


def _about_a_sample(x: Any, axes: Axes, keepdim: bool, axis: int, count: Any) -> tuple[Any, Any]:
    """The mean and the squared deviations by two plain sums, for a third of Welford's arithmetic.

    The terms are measured from the mean of a sample. Whatever the data, the square of its distance
    from the true mean is less than `SAMPLE` variances, which bounds what can cancel.
    """
    x = x.astype(compute_type(x.dtype), copy=False)
    pivot = np.mean(along(x, axis, slice(-(-x.shape[axis] // SAMPLE))), axes, keepdims=True)
    pivot = np.where(np.isfinite(pivot), pivot, 0)
    terms = x - pivot
    first, second = (np.sum(y, axes, keepdims=True) for y in (terms, terms * terms))
    moments = pivot + first / count, np.maximum(second - first * (first / count), 0)
    mean, squares = (y if keepdim else np.squeeze(y, axes) for y in moments)
    return mean, squares


def _freedom(count: int, correction: float) -> float:
    return max(count - correction, 0.0)


@_reduction(aten.var.correction)
def var(*arguments: Any, **options: Any) -> Any:
    return var_mean(*arguments, **options)[0]


@_reduction(prims.var.default)
def prims_var(result: Result, x: Any, dims: Axes, correction: Any = 1, **_: Any) -> Any:
    return var(result, x, dims, correction=correction)


def _scan(function: Any, result: Result, x: Any, dim: int, **_: Any) -> Any:
    """On a CPU, torch keeps the running total of float32 terms in float64."""
    x, dtype = converted(x, result.dtype), result.dtype
    wide = compute_type(dtype) if dtype in HALVES or not result.on_cpu else np.float64
    return function(x, dim, wide if compute_type(dtype).kind == "f" else dtype) if x.ndim else x


maps(Kind.STEP, aten.cumsum.default)(partial(_scan, np.cumsum))
maps(Kind.STEP, aten.cumprod.default)(partial(_scan, np.cumprod))
maps(Kind.STEP, aten.logcumsumexp.default)(partial(_scan, np.logaddexp.accumulate))
