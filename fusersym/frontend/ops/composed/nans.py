"""Reductions and scans that skip NaN."""

import functools
from typing import Any

import numpy as np

from fusersym.frontend.ops.composed.common import (
    in_range,
    is_float,
    tensor,
)
from fusersym.frontend.ops.reductions import reduce
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.statistics import degrees_lost


def _replaced(a: Any, value: float) -> Any:
    return np.where(np.isnan(a), value, a) if is_float(a) else a


def _present(a: Any, where: Any) -> Any:
    if not is_float(a):
        return where
    return (
        ~np.isnan(a) if where is True else ~np.isnan(a) & np.broadcast_to(tensor(where, a), a.shape)
    )


def _total(
    ufunc: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    source = _replaced(tensor(a, where), ufunc.identity)
    return reduce(ufunc, source, axis, dtype, None, keepdims, initial, where)


def _extreme(
    ufunc: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, None, None, keepdims, initial, where)


@implements(np.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = tensor(a, where)
    return np.mean(a, axis, dtype, keepdims=keepdims, where=_present(a, where))


def _spread(
    function: Any,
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
) -> Any:
    a, ddof = tensor(a, where), degrees_lost(ddof, correction)
    present = _present(a, where)
    spread = function(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=present, mean=mean)
    if not is_float(a) or (type(ddof) is int and not ddof):
        return spread
    return np.where(np.sum(present, axis, keepdims=keepdims) > ddof, spread, np.nan)


def _position(
    function: Any,
    worst: float,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    """Where there is only NaN, the call raises as for an index that is out of range."""
    position = function(_replaced(a, worst), axis, keepdims=keepdims)
    if not is_float(a):
        return position
    return position + in_range(np.all(np.isnan(a), axis, keepdims=keepdims), 1)


def _running(
    function: Any, identity: int, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    return function(_replaced(a, identity), axis, dtype)


implements(np.nansum)(functools.partial(_total, np.add))
implements(np.nanprod)(functools.partial(_total, np.multiply))
implements(np.nanmax)(functools.partial(_extreme, np.fmax))
implements(np.nanmin)(functools.partial(_extreme, np.fmin))
implements(np.nanvar)(functools.partial(_spread, np.var))
implements(np.nanstd)(functools.partial(_spread, np.std))
implements(np.nanargmax)(functools.partial(_position, np.argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_position, np.argmin, np.inf))
implements(np.nancumsum)(functools.partial(_running, np.cumsum, 0))
implements(np.nancumprod)(functools.partial(_running, np.cumprod, 1))
