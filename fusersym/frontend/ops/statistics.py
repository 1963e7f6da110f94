"""Means and variances. Their totals are kept in at least float32, so that none overflows."""

import functools
import math
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, elementwise, on_host
from fusersym.frontend.ops.kinds import BOOL, supported
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.reductions import checked_mask, fold, sum_
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import axes_of
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import DType, Tensor, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.ir.folds import welford_fold
from fusersym.symbolic import Max

_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)


def welford(t: Any, axis: Any = None, keepdims: bool = False) -> tuple[Tensor, ...]:
    """The mean, the sum of squared deviations from it, and the count, in one stable pass."""
    source = as_tensor(t)
    return _welford(source, axis, keepdims, compute_type(_result_type(source, None)))


def _welford(source: Tensor, axis: Any, keepdims: bool, dtype: DType) -> tuple[Tensor, ...]:
    types = dtype, dtype, _INT64
    return fold([source], [welford_fold(dtype)], types, axes_of(axis, source.ndim), keepdims)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    source = as_tensor(a, where)
    result = _result_type(source, dtype)
    total = sum_(source, axis, compute_type(result), None, keepdims, where=where)
    return _quotient(total, _count(source, axis, keepdims, where), result)


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tensor:
    """The variance, or its ``root``."""
    source, ddof = as_tensor(a, where, mean), degrees_lost(ddof, correction)
    result = _result_type(source, dtype)
    wide = compute_type(result)
    variance = _variance(source, axis, wide if root else result, ddof, keepdims, where, mean)
    return elementwise("sqrt", [variance], [wide], result) if root else variance


implements(np.var)(functools.partial(_spread, False))
implements(np.std)(functools.partial(_spread, True))


def degrees_lost(ddof: Any, correction: Any) -> Any:
    """``ddof``, which the array API calls ``correction``."""
    if correction is not None and ddof != 0:
        raise DefinitionError("ddof and correction are one option. Give only one of them.")
    return ddof if correction is None else correction


def _variance(
    source: Tensor, axis: Any, result: DType, ddof: Any, keepdims: bool, where: Any, given: Any
) -> Tensor:
    wide = compute_type(result)
    freedom = _count(source, axis, keepdims, where)
    if given is not None:
        deviations = np.subtract(source, given, dtype=wide)
        squares = sum_(np.square(deviations), axis, None, None, keepdims, where=where)
    elif where is True:
        squares = _welford(source, axis, keepdims, wide)[1]
    else:  # a fold sees every element, so a mask takes two passes
        centre = mean(source, axis, wide, None, True, where=where)
        squares = about(centre, source, axis, keepdims, np.maximum(freedom, 1), where)[1]
    if type(ddof) is not int or ddof:
        freedom = freedom - operands_of(ddof)[0]
        freedom = np.maximum(freedom, 0) if where is not True else on_host(max, freedom, 0.0)
    return _quotient(squares, freedom, result)


def about(
    centre: Any, source: Any, axis: Any, keepdims: bool, count: Any, where: Any = True
) -> tuple[Any, Any]:
    """How far the mean is from ``centre``, its estimate, and the squared deviations from the mean.

    The estimate's error would count as spread, and for a large mean it may be most of that. It is
    negligible only beside the spacing of 16-bit floats.
    """
    deviations = source.astype(centre.dtype, copy=False) - centre
    second = np.sum(np.square(deviations), axis, keepdims=keepdims, where=where)
    if source.dtype in HALVES:
        return 0, second
    first = np.sum(deviations, axis, keepdims=keepdims, where=where)
    error = np.divide(first, count, dtype=centre.dtype)
    finite, spread = np.isfinite(second), np.maximum(second - first * error, 0)
    return np.where(finite, error, 0), np.where(finite, spread, second)


def _result_type(source: Tensor, dtype: Any) -> DType:
    if dtype is None:
        return _FLOAT64 if source.dtype.kind in "biu" else supported(source.dtype)
    if supported(dtype).kind in "biu":
        raise DefinitionError(f"A mean or a variance needs a float dtype, not {supported(dtype)}.")
    return supported(dtype)


def _count(source: Tensor, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many elements go into each result: a number for the host, unless there is a mask."""
    if where is not True:
        # The mask, with the source's shape and invalid positions.
        mask = elementwise("where", [True, checked_mask(where, source), source], [BOOL] * 3, BOOL)
        return sum_(mask, axis, None, None, keepdims)
    axes = [(source.extents[k], source.domain.shown[k]) for k in axes_of(axis, source.ndim)]
    valid = (Max(n - x.start - x.stop, 0) if n != 1 and x.start + x.stop else n for n, x in axes)
    return operands_of(math.prod(valid), trace=trace_of(source))[0]


def _quotient(total: Tensor, count: Any, result: DType) -> Tensor:
    return elementwise("divide", [total, count], [total.dtype] * 2, result)
