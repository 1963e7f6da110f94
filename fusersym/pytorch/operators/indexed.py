"""Reading and writing at loaded indices. An index that is out of range is an error, as in torch."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fusersym.frontend.ops.gathering import OUTSIDE, Selection, along_axis, index_for
from fusersym.frontend.ops.reductions import identity
from fusersym.frontend.ops.scattering import assigned, combined
from fusersym.pytorch.operators.table import (
    Kind,
    Result,
    aten,
    converted,
    left_to_aten,
    maps,
    widened,
)

_COMBINERS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def _checked(selection: Selection, *, wraps: bool = False, trusted: bool = False) -> Selection:
    """Only ``x[ids]`` counts from the end. Torch's decompositions vouch for their own indices."""
    source, is_unused = selection.source, 0 in selection.shape
    indices = []
    for tensor, old in zip(selection.tensors, selection.indices, strict=True):
        index = index_for(tensor, source, old.axis, is_unused, wraps=wraps)
        error = "" if trusted or not index.error else OUTSIDE.replace("{axis}", str(old.axis))
        indices.append(replace(index, error=error))
    return selection._replace(indices=tuple(indices))


def _subscript(x: Any, indices: Any, trusted: bool) -> Selection:
    """As in NumPy, the axes of the indices come first if a whole axis lies between two of them."""
    axes = [k for k, item in enumerate(indices) if item is not None]
    items = [indices[k] for k in axes]
    left_to_aten(all(item.dtype.kind == "i" for item in items), "An index is a mask.")
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return _checked(Selection.of(x, axes, items, first), wraps=True, trusted=trusted)


@maps(Kind.GATHER, aten.index.Tensor)
def index(_: Result, x: Any, indices: Any) -> Any:
    return _subscript(x, indices, False).taken()


@maps(Kind.GATHER, aten._unsafe_index.Tensor)
def unsafe_index(_: Result, x: Any, indices: Any) -> Any:
    return _subscript(x, indices, True).taken()


@maps(Kind.GATHER, aten.embedding.default)
def embedding(_: Result, weight: Any, indices: Any, *options: Any, **named: Any) -> Any:
    """Its options bear only on the gradient."""
    return _checked(Selection.of(weight, [0], [indices], 0)).taken()


def _lines(x: Any, dim: int, index: Any, *, wraps: bool = False) -> Selection:
    """Whole slices along an axis. A tensor with no axes counts as a vector."""
    x, axis = np.atleast_1d(x), dim % max(x.ndim, 1)
    return _checked(Selection.of(x, [axis], [np.atleast_1d(index)], axis), wraps=wraps)


def _like(y: Any, model: Any) -> Any:
    return y if model.ndim else y.reshape(())


@maps(Kind.GATHER, aten.index_select.default)
def index_select(_: Result, x: Any, dim: int, index: Any) -> Any:
    return _like(_lines(x, dim, index).taken(), x)


def _corner(x: Any, index: Any, but: int | None = None) -> Any:
    """The part of a tensor that an index array covers, as that may be the shorter on any axis."""
    sizes = enumerate(zip(x.shape, index.shape, strict=True))
    ends = [None if k == but or m == n else n for k, (m, n) in sizes]
    return x if all(end is None for end in ends) else x[tuple(map(slice, ends))]


def _elements(x: Any, dim: int, index: Any) -> Selection:
    """One element for each index."""
    x, index = np.atleast_1d(x), np.atleast_1d(index)
    left_to_aten(x.ndim == index.ndim, "There are no indices.")
    return _checked(along_axis(_corner(x, index, dim % x.ndim), index, dim)._replace(source=x))


@maps(Kind.GATHER, aten.gather.default)
def gather(_: Result, x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    return _like(_elements(x, dim, index).taken(), index)


def _updated(result: Result, selection: Selection, value: Any, function: str) -> Any:
    if not function:
        return assigned(selection, converted(value, result.dtype))
    is_exact = result.on_cpu or result.dtype.kind in "biu"
    left_to_aten(
        is_exact or not torch.are_deterministic_algorithms_enabled(), "Atomics have no fixed order."
    )
    return combined(selection, converted(value, result.dtype), function)


@maps(Kind.STEP, aten.index_put.default)
def index_put(result: Result, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    """One value at one mask is a choice for each element."""
    *others, mask = indices
    if mask is not None and mask.dtype.kind == "b" and all(item is None for item in others):
        fits = mask.shape == x.shape[len(others) :][: mask.ndim]
        left_to_aten(fits and all(n == 1 for n in values.extents), "An index is a mask.")
        mask = np.expand_dims(mask, range(mask.ndim, x.ndim - len(others)))
        value = converted(values.reshape(()), result.dtype)
        return np.where(mask, widened(x) + value if accumulate else value, x)
    return _updated(result, _subscript(x, indices, False), values, "add" * accumulate)


@maps(Kind.STEP, aten._unsafe_index_put.default)
def unsafe_put(result: Result, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    return _updated(result, _subscript(x, indices, True), values, "add" * accumulate)


@maps(Kind.STEP, aten.masked_scatter.default)
def masked_scatter(_: Result, x: Any, mask: Any, source: Any) -> Any:
    """Each true element of the mask takes the next of the source."""
    x, mask = np.broadcast_arrays(x, mask)
    places = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, 0)
    return np.where(mask, _checked(Selection.of(source.ravel(), [0], [places], 0)).taken(), x)


@maps(Kind.STEP, aten.index_copy.default)
def index_copy(result: Result, x: Any, dim: int, index: Any, source: Any, reduce: str = "") -> Any:
    return _like(_updated(result, _lines(x, dim, index), source, reduce), x)


@maps(Kind.STEP, aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(result: Result, x: Any, dim: int, index: Any, value: Any) -> Any:
    return _like(_updated(result, _lines(x, dim, index, wraps=True), value, ""), x)


@maps(Kind.STEP, aten.index_add.default)
def index_add(result: Result, x: Any, dim: int, index: Any, source: Any, alpha: Any = 1) -> Any:
    is_one = type(alpha) in (bool, int, float) and alpha == 1
    terms = source if is_one else source * converted(alpha, result.dtype)
    return index_copy(result, x, dim, index, terms, "add")


@maps(Kind.STEP, aten.scatter.src, aten.scatter.value)
@maps(Kind.STEP, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(result: Result, x: Any, dim: int, index: Any, src: Any, reduce: str = "") -> Any:
    selection = _elements(x, dim, index)
    value = _corner(src, np.atleast_1d(index)) if np.ndim(src) else src
    return _like(_updated(result, selection, value, reduce), x)


@maps(Kind.STEP, aten.scatter_add.default)
def scatter_add(result: Result, x: Any, dim: int, index: Any, src: Any) -> Any:
    return scatter(result, x, dim, index, src, "add")


def _reducing(
    write: Any,
    result: Result,
    x: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str,
    include_self: bool = True,
) -> Any:
    left_to_aten(reduce in _COMBINERS, "It must count the values of each element.")
    if not include_self:
        x = write(result, x, dim, index, identity(_COMBINERS[reduce], x.dtype).item())
    return write(result, x, dim, index, src, _COMBINERS[reduce].__name__)


maps(Kind.STEP, aten.scatter_reduce.two)(partial(_reducing, scatter))
maps(Kind.STEP, aten.index_reduce.default)(partial(_reducing, index_copy))
