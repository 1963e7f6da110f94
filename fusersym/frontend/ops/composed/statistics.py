"""Ranges, counts, weighted means and covariances."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    FLOAT64,
    INT64,
    cast,
    is_float,
    of_rank,
    promoted,
    same_length,
    tensor,
)
from fusersym.frontend.ops.composed.contraction import arranged
from fusersym.frontend.ops.kinds import BOOL, supported
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, listed
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import compute_type


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(cast(a, BOOL), axis, INT64, keepdims=keepdims)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = tensor(a, weights)
    axes = axes_of(axis, a.ndim)
    if weights is None:
        mean = np.mean(a, axes, keepdims=keepdims)
        scale = math.prod(a.shape[k] for k in axes)
    else:
        w = _aligned(tensor(weights, a), a, axis)
        dtype = promoted(a, w, *[np.float64(1)] * (not is_float(a)))
        scale = np.sum(w, axes, dtype, keepdims=keepdims)
        mean = np.sum(np.multiply(a, w, dtype=dtype), axes, keepdims=keepdims) / scale
    return (mean, np.full_like(mean, scale)) if returned else mean


def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    """Weights of the shape of ``a``, or for just the axes that are averaged, in their order."""
    sizing, axes = Sizing(a, weights), axes_of(axis, a.ndim)
    for places in (range(a.ndim), axes):
        pairs = zip(places, weights.extents, strict=False)
        if weights.ndim == len(places) and all(sizing.same(a.extents[k], n) for k, n in pairs):
            return arranged(weights, places, range(a.ndim))
    raise DefinitionError(
        f"Weights of shape {sizing.show(weights.extents)} do not fit {sizing.show(a.extents)}. "
        "Give them that shape, or the shape of the axes that axis= names."
    )


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    peers = m, y, fweights, aweights
    parts = [of_rank(tensor(x, *peers), (0, 1, 2), "cov") for x in (m, y) if x is not None]
    dtype = promoted(*parts, np.float64(1)) if dtype is None else supported(dtype)
    if dtype.kind in "biu":
        raise DefinitionError(f"A covariance needs a float dtype, not {dtype}.")
    rows: list[Any] = [with_rank(cast(x, dtype), 2) for x in parts]
    if not rowvar:  # NumPy takes a y of one row for one variable, however it is laid out
        turned = parts[0].ndim == 2, rows[-1].extents[0] != 1
        rows = [x.T if turn else x for x, turn in zip(rows, turned, strict=False)]
    if rows[0].extents[0] == 0:
        return np.zeros_like(rows[0], FLOAT64, shape=(0, 0))
    x = np.concatenate(rows) if rows[1:] else rows[0]
    lost = int(not bias) if ddof is None else ddof
    if lost % 1:
        raise DefinitionError(f"The ddof of np.cov must be a whole number, not {lost}.")
    given = [cast(tensor(w, x), FLOAT64) for w in (fweights, aweights) if w is not None]
    for w in given:
        same_length(x, of_rank(w, (1,), "cov"), "cov", 1)
    if not given:
        x = x - x.mean(1, keepdims=True)
        freedom = np.maximum(tensor(x.shape[1] - lost, x), 0, dtype=compute_type(dtype))
        return np.squeeze(cast((x @ x.T) * (1 / freedom), dtype))
    total = np.sum(w := functools.reduce(np.multiply, given))
    x = cast(x - np.sum(x * w, 1, keepdims=True) / total, dtype)
    freedom = total - (lost if aweights is None else lost * np.sum(w * given[-1]) / total)
    return np.squeeze((x @ (x * w).T) * (1 / np.maximum(freedom, 0)))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    if not (c := cov(x, y, rowvar, dtype=dtype)).ndim:
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    rank = a.ndim
    for axis in (axis_of(k, rank) for k in listed(axes)):
        a = of_rank(tensor(func(a, axis), a), (rank - 1, rank), "apply_over_axes")
        a = a if a.ndim == rank else np.expand_dims(a, axis)
    return a
