"""Histograms of several coordinates."""

import functools
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    FLOAT64,
    cast,
    of_rank,
    promoted,
    same_length,
    tensor,
    tensors,
)
from fusersym.frontend.ops.composed.searching import searchsorted
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements


def _edges(x: Any, bins: Any, ends: Any) -> Any:
    """The edges that are given, or those of so many equal bins."""
    if np.ndim(bins):
        return of_rank(tensor(bins, x), (1,), "histogramdd")
    if bins < 1 or (ends is not None and not -np.inf < ends[0] <= ends[1] < np.inf):
        raise DefinitionError("A histogram needs at least one bin, and a finite, rising range.")
    if ends is None:
        ends = (0, 1) if x.extents[0] == 0 else (x.min(), x.max())
    low, high = (cast(end, promoted(*operands_of(*ends), 1.0)) for end in tensors(x, *ends)[1:])
    first, last = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
    return np.linspace(first, last, bins + 1)


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    if isinstance(sample, list | tuple):
        sample = np.stack(tensors(*sample, *[weights] * (weights is not None))[: len(sample)], 1)
    points = of_rank(tensor(sample, weights), (1, 2), "histogramdd")
    columns = list(np.atleast_2d(points.T))
    each = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(columns) == len(each) == len(ranges):
        raise DefinitionError("A histogram needs bins and a range for each coordinate.")
    edges = list(map(_edges, columns, each, ranges))
    # Each axis has a spare bin at either end, and its last edge belongs to the bin below it.
    pairs = zip(columns, edges, strict=True)
    places = tuple(searchsorted(e, x, "right") - (x == e[-1]) for x, e in pairs)
    if weights is not None:
        same_length(
            points, weights := of_rank(tensor(weights, points), (1,), "histogramdd"), "histogramdd"
        )
    counts = np.zeros_like(points, FLOAT64, shape=[e.shape[0] + 1 for e in edges])
    np.add.at(counts, places, 1 if weights is None else weights)
    counts = counts[(np.s_[1:-1],) * len(edges)]
    if density:
        counts = counts / functools.reduce(np.multiply.outer, map(np.diff, edges)) / counts.sum()
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    shared = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins] * 2 if shared else bins, range, density, weights)
    return counts, *edges
