"""``bincount`` and ``histogram``, for a length that does not depend on the data."""

from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.ranges import linspace
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.gathering import Selection, index_for, integers
from fusersym.frontend.ops.generators import filled
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scattering import combined
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import Tensor

_NO_BIN = "np.bincount has no bin for the value {index}: it must be in range(minlength={size})."
_NOT_FINITE = "np.histogram cannot find the range of values that are not finite. Give range=."


def _counted(
    bins: Tensor, length: Any, weights: Any, dtype: Any, error: str, mask: Any = None
) -> Tensor:
    zeros = filled(Sizing(bins, length), [length], 0, dtype)
    index = index_for(bins, zeros, 0, 0 in bins.extents, wraps=False, error=error)
    selection = Selection.of(zeros, [0], [bins], 0)._replace(indices=(index,))
    return combined(selection, weights, "add", mask)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tensor:
    bins = integers(x, weights)
    if not minlength or bins.ndim != 1:
        raise DefinitionError(
            f"np.bincount needs one axis in {bins!r}, and a length that does not depend on its "
            "values. Give minlength=, above the greatest of them."
        )
    if weights is None:
        return _counted(bins, minlength, 1, np.int64, _NO_BIN)
    return _counted(bins, minlength, _like(weights, bins), np.float64, _NO_BIN)


def _like(weights: Any, values: Tensor) -> Any:
    weights = as_tensor(weights, values)
    if weights.ndim != values.ndim or not all(
        map(Sizing(values).same, weights.extents, values.extents)
    ):
        raise DefinitionError(f"The weights {weights!r} must have the shape of {values!r}.")
    return weights


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    x: Any = as_tensor(a, bins, weights)
    x, error = x.astype(np.uint8) if x.dtype.kind == "b" else x, ""
    if isinstance(bins, str):
        raise DefinitionError(
            f"The number of bins for {bins!r} depends on the data. Give a number."
        )
    if np.ndim(bins):
        edges: Any = as_tensor(bins, x).copy()
        count, low, high = edges.shape[0] - 1, edges[0], edges[-1]
        index: Any = np.clip(np.searchsorted(edges, x, "right") - 1, 0, count - 1)
    else:
        count, (low, high) = bins, _ends(x, range)
        edges, index = _even_bins(x, count, low, high)
        if range is None and x.dtype.kind not in "iu":
            index, error = np.where(np.isfinite(low) & np.isfinite(high), index, -1), _NOT_FINITE
    terms = 1 if weights is None else _like(weights, x)
    dtype = np.int64 if weights is None else terms.dtype  # type: ignore[union-attr]
    counts: Any = _counted(index, count, terms, dtype, error, (x >= low) & (x <= high))
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


def _ends(x: Any, given: Any) -> tuple[Any, Any]:
    """A range that is empty is widened."""
    if given is None and 0 not in x.extents:
        low, high = x.min(), x.max()
    else:
        low, high = operands_of(*((0, 1) if given is None else given))
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        if not (low <= high and np.isfinite(low) and np.isfinite(high)):
            raise DefinitionError(f"The range of np.histogram must rise and be finite: {given}.")
        return (low, high) if low < high else (low - 0.5, high + 0.5)
    return np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)


def _even_bins(x: Any, count: Any, low: Any, high: Any) -> tuple[Tensor, Any]:
    """The edges, and each value's bin. Rounding may put a guess one off, which the edges show."""
    if count < 1:
        raise DefinitionError(f"np.histogram needs at least one bin, not {count}.")
    dtype = np.result_type(x, low, high, 1.0)
    edges, x = linspace(low, high, count + 1, dtype=dtype), x.astype(dtype)
    guess = np.clip(
        ((x.astype(np.float64) - low) / (high - low) * count).astype(np.int64), 0, count - 1
    )
    return edges, np.clip(guess - (x < edges[guess]) + (x >= edges[guess + 1]), 0, count - 1)
