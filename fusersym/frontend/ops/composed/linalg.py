"""Norms, and chains of matrix products. Nothing here needs a factorization."""

import itertools
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    at_least,
    inexact,
    of_rank,
    promoted,
    same_length,
    tensors,
)
from fusersym.frontend.ops.composed.contraction import Term
from fusersym.frontend.ops.composed.einsum import chained
from fusersym.frontend.ops.generators import eye
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.sizing import axes_of, whole


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(axis, x.ndim)
    if len(axes) == 2:
        return _of_matrices(inexact(x), value_of(ord), axes, keepdims)
    if len(axes) != 1 and not (axis is None and ord is None):
        raise DefinitionError("np.linalg.norm is over one axis or two. Use np.linalg.vector_norm.")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, order, how = inexact(x), value_of(ord), {"axis": axis, "keepdims": keepdims}
    if order is not None and not isinstance(order, int | float | np.number):
        raise DefinitionError(f"The order of a vector norm must be a number, not {order!r}.")
    if order in (None, 2):
        return np.sqrt(np.sum(x * x, **how))
    if order in (np.inf, -np.inf):
        return np.max(abs(x), **how, initial=0) if order > 0 else np.min(abs(x), **how)
    if order in (0, 1):
        return np.sum(abs(x) if order else x != 0, dtype=x.dtype, **how)
    return np.sum(abs(x) ** float(order), **how) ** (1 / float(order))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def _of_matrices(x: Any, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if order in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if order not in (1, -1, np.inf, -np.inf):
        raise DefinitionError(
            f'A matrix norm may be of order "fro", 1, -1, inf or -inf, not {order!r}: the others '
            "need singular values. Call it outside the fusion."
        )
    first, second = axes if abs(order) == 1 else axes[::-1]
    sums = np.sum(abs(x), first, keepdims=True)
    extreme = vector_norm(sums, axis=second, keepdims=True, ord=order * np.inf)
    return extreme if keepdims else np.squeeze(extreme, axes)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    same_length(of_rank(a, at_least(2), "linalg.matrix_power"), a, "linalg.matrix_power", -2, -1)
    if (power := whole(n)) < 0:
        raise DefinitionError("A negative matrix power needs an inverse. Pass that in instead.")
    if not power:
        return np.full_like(a, eye(a.shape[-1], dtype=a.dtype))
    result = a
    for bit in f"{power:b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    if len(factors := tensors(*arrays)) < 2:
        raise DefinitionError("np.linalg.multi_dot needs at least two arrays.")
    if len(factors) == 2:
        return np.dot(*factors)
    terms, last = [], len(factors)
    for k, x in enumerate(factors):
        of_rank(x, (1, 2) if k in (0, last - 1) else (2,), "linalg.multi_dot")
        terms.append(Term(x, [k, k + 1] if x.ndim == 2 else [k or 1]))
    for a, b in itertools.pairwise(factors):
        same_length(a, b, "linalg.multi_dot", -1)
    ends = [0] * (factors[0].ndim - 1) + [last] * (factors[-1].ndim - 1)
    return chained(terms, ends, promoted(*factors), "linalg.multi_dot")
