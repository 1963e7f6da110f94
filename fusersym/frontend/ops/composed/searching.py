"""Finding values in a sorted table."""

import itertools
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
    tensors,
)
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import Tensor
from fusersym.symbolic import less, less_equal

#: The longest table whose every entry is compared, instead of being searched by halves.
_SHORT = 16


def _sorts_before(a: Any, b: Any) -> Any:
    """NaN sorts last."""
    return (a < b) | (np.isnan(b) & ~np.isnan(a)) if is_float(a) else a < b


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise DefinitionError(f'The side must be "left" or "right", not {side!r}.')
    table, keys = tensor(a, v, sorter), tensor(v, a, sorter)
    dtype, sizing = promoted(of_rank(table, (1,), "searchsorted"), keys), Sizing(table, keys)
    if sorter is not None:
        same_length(
            table, order := of_rank(tensor(sorter, table), (1,), "searchsorted"), "searchsorted"
        )
        table = np.take(table, order)
    table, keys, [size] = cast(table, dtype), cast(keys, dtype), table.extents

    def passes(entry: Any, key: Any) -> Any:
        return _sorts_before(entry, key) if side == "left" else ~_sorts_before(key, entry)

    if not (sizing.trace or size.is_Integer) or sizing.holds(less_equal(size, _SHORT)):
        return np.sum(passes(table, keys[..., None]), -1)
    steps = next(n for n in itertools.count(_SHORT.bit_length()) if sizing.holds(less(size, 2**n)))
    count = np.zeros_like(keys, INT64)
    for step in (2**n for n in reversed(range(steps))):
        # Past the end it tries the last entry, and if that passes, all do.
        further = np.minimum(count + step, table.shape[0])
        count = np.where(passes(np.take(table, further - 1, mode="clip"), keys), further, count)
    return count


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """Bins that are a tensor are taken to be monotonic."""
    side, (x, edges) = "left" if right else "right", tensors(x, bins)
    if of_rank(edges, (1,), "digitize").extents[0] in (0, 1):
        return searchsorted(edges, x, side)
    if isinstance(bins, Tensor):
        falling = edges[0] > edges[-1]
        count = searchsorted(np.where(falling, edges[::-1], edges), x, side)
        return np.where(falling, edges.shape[0] - count, count)
    try:
        np.digitize(0, bins)
    except ValueError as error:
        raise DefinitionError(f"np.digitize rejects its bins: {error}. Sort them.") from None
    if bins[0] > bins[-1]:
        return edges.shape[0] - searchsorted(edges[::-1], x, side)
    return searchsorted(edges, x, side)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        raise DefinitionError("np.interp with period= would sort. Wrap x and extend xp yourself.")
    x, xp, fp = (cast(t, FLOAT64) for t in tensors(x, xp, fp))
    same_length(of_rank(xp, (1,), "interp"), of_rank(fp, (1,), "interp"), "interp")
    if xp.extents[0] == 0:
        raise DefinitionError("np.interp needs at least one sample point.")
    y = fp[0]
    if xp.extents[0] != 1:
        j = searchsorted(xp, x, "right") - 1
        x0, x1, y0, y1 = (np.take(t, i, mode="clip") for t in (xp, fp) for i in (j, j + 1))
        slope = (y1 - y0) / (x1 - x0)
        # Beside an infinite value, the line from one end is NaN, but perhaps not the other.
        y = np.where(np.isnan(y := slope * (x - x0) + y0), slope * (x - x1) + y1, y)
        y = np.where((x == x0) | (np.isnan(y) & (y0 == y1)), y0, y)
        y = np.where(np.isnan(x), x, y)
    low, high = (
        end if given is None else of_rank(tensor(given, x), (0,), "interp")
        for given, end in ((left, fp[0]), (right, fp[-1]))
    )
    return np.where(x < xp[0], low, np.where(x > xp[-1], high, y))
