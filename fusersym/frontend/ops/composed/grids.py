"""Coordinates: grids of them, and their conversion to and from flat positions."""

import math
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.choosing import bounded
from fusersym.frontend.ops.composed.common import INT64, cast, in_range, is_float, of_rank, tensors
from fusersym.frontend.ops.composed.contraction import arranged
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import listed


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise DefinitionError(f'The indexing of np.meshgrid is "xy" or "ij", not {indexing!r}.')
    places = list(range(len(xi)))
    places[:2] = places[:2][:: -1 if indexing == "xy" else 1]
    lines = (x if x.ndim == 1 else x.ravel() for x in tensors(*xi))
    grids: Any = [arranged(x, [k], range(len(xi))) for x, k in zip(lines, places, strict=True)]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(x.copy() if copy else x for x in grids)


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    lines = [of_rank(x, (1,), "ix_") for x in tensors(*args)]
    if any(x.dtype == BOOL for x in lines):
        raise DefinitionError("np.ix_ of a mask has a shape that depends on data. Use indices.")
    return meshgrid(*lines, copy=False, sparse=True, indexing="ij")


def _integers(x: Any, function: str) -> Any:
    if is_float(x):
        raise DefinitionError(f"np.{function} takes integers, not {x.dtype}. Use astype.")
    return cast(x, INT64)


def _slowest_first(values: Any, order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise DefinitionError(f'The order must be "C" or "F", not {order!r}.')
    return list(values)[:: 1 if order == "C" else -1]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    sizes = _slowest_first(listed(shape), order)
    if not sizes:
        raise DefinitionError("np.unravel_index needs a shape with at least one axis.")
    rest, found = in_range(_integers(indices, "unravel_index"), math.prod(sizes)), []
    for size in reversed(sizes):
        rest, digit = np.divmod(rest, size)
        found.append(digit)
    return tuple(_slowest_first(reversed(found), order))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    indices, sizes = tensors(*multi_index), listed(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(indices) == len(sizes) == len(modes):
        raise DefinitionError("np.ravel_multi_index needs an index and a mode for each size.")
    flat = 0
    for index, size, how in _slowest_first(zip(indices, sizes, modes, strict=True), order):
        flat = flat * size + bounded(_integers(index, "ravel_multi_index"), size, how)
    return flat
