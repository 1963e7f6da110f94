"""Reading a diagonal, and making a matrix of one."""

import functools
from typing import Any

import numpy as np
from sympy import S

from fusersym.frontend.ops.composed.common import (
    at_least,
    of_rank,
    same_length,
    tensor,
)
from fusersym.frontend.ops.generators import arange
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.sizing import Sizing, axes_of, whole
from fusersym.symbolic import Expr, Min, equal, less_equal


def _corner(offset: Any, sizing: Sizing) -> tuple[Expr, Expr]:
    """The row and the column at which a diagonal starts."""
    k = sizing.integer(offset)
    return (S.Zero, k) if sizing.expect(less_equal(0, k)) else (-k, S.Zero)


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    source, sizing = of_rank(tensor(a), at_least(2), "diagonal"), Sizing(a, offset)
    starts = dict(zip(axes_of((axis1, axis2), source.ndim), _corner(offset, sizing), strict=True))
    rows, columns = (source.extents[k] - start for k, start in starts.items())
    inside = all(n in source.extents or sizing.expect(less_equal(0, n)) for n in (rows, columns))
    if sizing.trace:  # it can ask which is shorter, so that no minimum remains
        rows = columns = rows if sizing.holds(less_equal(rows, columns)) else columns
    length = sizing.extent(Min(rows, columns)) if inside else S.Zero
    shape = [*(n for k, n in enumerate(source.extents) if k not in starts), length]
    *batch, i = coordinates(shape)
    others = iter(batch)
    index = [starts[k] + i if k in starts else next(others) for k in range(source.ndim)]
    return remap("diagonal", shape, source.dtype, [Choice(source, index)], sizing)


@implements(np.linalg.diagonal)
def last_diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def last_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    return diagflat(v, k) if of_rank(v, (1, 2), "diag").ndim == 1 else diagonal(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    source, sizing = tensor(v if v.ndim == 1 else v.ravel()), Sizing(v, k)
    top, left = _corner(k, sizing)
    shape = [sizing.extent(source.extents[0] + top + left)] * 2
    row, column = coordinates(shape)
    on_it = Choice(source, [row - top], equal(row - top, column - left))
    return remap(
        "diag", shape, source.dtype, [on_it] * (source.extents[0] != 0) + [Choice(0)], sizing
    )


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    for k in range(1, of_rank(arr, at_least(2), "diag_indices_from").ndim):
        same_length(arr, arr, "diag_indices_from", 0, k)
    return (tensor(arange(arr.shape[0]), arr),) * arr.ndim


def _triangle_indices(function: Any, arr: Any, k: Any = 0) -> Any:
    """Plain arrays, for these very sizes."""
    rows, columns = map(int, of_rank(arr, (2,), f"{function.__name__}_from").shape)
    return function(rows, whole(k), columns)


implements(np.tril_indices_from)(functools.partial(_triangle_indices, np.tril_indices))
implements(np.triu_indices_from)(functools.partial(_triangle_indices, np.triu_indices))
