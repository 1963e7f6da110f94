"""The operations that only add, stretch, drop or permute axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Integer, S

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.operands import broadcast_shape, fresh, stretches
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, listed
from fusersym.ir import Broadcast, Expand, IterDomain, IterType, Rearrange, Tensor, TensorDomain
from fusersym.ir.operations import define
from fusersym.symbolic import equal


def with_new_axes(source: Tensor, new: Sequence[bool]) -> Tensor:
    """Insert an axis of size 1 at each flagged position."""
    sizes = iter(source.extents)
    output = fresh([S.One if flag else next(sizes) for flag in new], source.dtype, [source])
    define(Broadcast((output,), (source,), tuple(new)))
    return output


def with_rank(source: Tensor, rank: int) -> Tensor:
    """The tensor, with leading axes of size 1 if it has too few."""
    missing = rank - source.ndim
    return with_new_axes(source, [k < missing for k in range(rank)]) if missing > 0 else source


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tensor:
    source = as_tensor(a)
    rank = source.ndim + len(listed(axis))
    new = axes_of(listed(axis), rank)
    return with_new_axes(source, [k in new for k in range(rank)])


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tensor:
    sizing = Sizing(array, shape)
    source, sizes = as_tensor(array, sizing.trace), sizing.shape(shape)
    if not stretches(source.extents, sizes, sizing):
        raise DefinitionError(
            f"Cannot broadcast {source.name or 'a tensor'} {sizing.show(source.extents)} "
            f"to {sizing.show(sizes)}: only axes of size 1 stretch."
        )
    before = (S.One,) * (len(sizes) - source.ndim) + source.extents
    axes = [
        IterDomain(S.One, IterType.Broadcast, size) if old == 1 != size else IterDomain.of_size(old)
        for old, size in zip(before, sizes, strict=True)
    ]
    output = Tensor(TensorDomain.of(axes), source.dtype, witness=sizing.trace)
    define(Expand((output,), (source,), facts=sizing.facts))
    return output


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tensor, ...]:
    tensors = [as_tensor(value, *args) for value in args]
    shape = broadcast_shape(tensors)
    return tuple(broadcast_to(tensor, shape) for tensor in tensors)


def _keeping(function: str, source: Tensor, order: Sequence[int], sizing: Sizing) -> Tensor:
    """The tensor whose axis ``k`` is axis ``order[k]`` of the source."""
    output = fresh([source.extents[k] for k in order], source.dtype, [source])
    places = tuple(order.index(k) if k in order else None for k in range(source.ndim))
    define(Rearrange((output,), (source,), function, places, facts=sizing.facts))
    return output


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tensor:
    source = as_tensor(a)
    order = axes_of(axes, source.ndim)[:: -1 if axes is None else 1]
    if len(order) != source.ndim:
        raise DefinitionError(f"To transpose {source!r}, list all of its axes, not {axes!r}.")
    return _keeping("transpose", source, order, Sizing(source))


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: Any, axis2: Any) -> Tensor:
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Tensor) -> Tensor:
    return swapaxes(x, -2, -1)


@implements(np.moveaxis)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Tensor:
    old, new = axes_of(listed(source), a.ndim), axes_of(listed(destination), a.ndim)
    if len(old) != len(new):
        raise DefinitionError("np.moveaxis needs as many destinations as sources.")
    moved, others = dict(zip(new, old, strict=True)), (k for k in range(a.ndim) if k not in old)
    return transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    source, sizing = as_tensor(a), Sizing(a)
    ones = [k for k, size in enumerate(source.extents) if size == 1]
    dropped = ones if axis is None else axes_of(axis, source.ndim)
    for k in dropped:
        if not sizing.expect(equal(source.extents[k], Integer(1))):
            size = sizing.show(source.extents[k])
            raise DefinitionError(f"Cannot squeeze axis {k} of {source!r}: it has size {size}.")
    return _keeping("squeeze", source, [k for k in range(source.ndim) if k not in dropped], sizing)
