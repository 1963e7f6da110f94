"""The operations that only add or stretch axes."""

from typing import Any

import numpy as np
from sympy import S

from fusersym.errors import DefinitionError
from fusersym.ir import Broadcast, Expand, IterDomain, IterType, Tensor, TensorDomain
from fusersym.ir.operations import define
from fusersym.ops.elementwise import as_tensor
from fusersym.ops.inputs import to_shape
from fusersym.ops.operands import broadcast_shape, fresh, show, stretches
from fusersym.ops.registry import implements
from fusersym.ops.trace import trace_of


def getitem(tensor: Tensor, index: Any) -> Tensor:
    """``tensor[index]``, where the index is made of ``None``, ``...`` and ``:``."""
    source = as_tensor(tensor)
    new = new_axes(source, index)
    sizes = iter(source.extents)
    output = fresh([S.One if flag else next(sizes) for flag in new], source.dtype, [source])
    define(Broadcast((output,), (source,), new))
    return output


def new_axes(tensor: Tensor, index: Any) -> tuple[bool, ...]:
    """For each axis of ``tensor[index]``, whether a ``None`` made it."""
    items = index if isinstance(index, tuple) else (index,)
    for item in items:
        whole = isinstance(item, slice) and item.start is item.stop is item.step is None
        if not (whole or item is None or item is Ellipsis):
            raise DefinitionError(
                f"Cannot index {tensor!r} with {item!r}: only None, ... and : are supported."
            )
    ellipses = sum(item is Ellipsis for item in items)
    rest = tensor.ndim - sum(isinstance(item, slice) for item in items)
    if rest < 0 or ellipses > 1:
        cause = "too many indices" if rest < 0 else "more than one ..."
        raise DefinitionError(f"Cannot index {tensor!r} with {cause}.")
    flags: list[bool] = []
    for item in items if ellipses else (*items, ...):
        flags += [False] * rest if item is Ellipsis else [item is None]
    return tuple(flags)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tensor:
    source, sizes = as_tensor(array), to_shape(shape)
    trace = trace_of(source)
    if not stretches(source.extents, sizes, trace):
        raise DefinitionError(
            f"Cannot broadcast {source.name or 'a tensor'} {show(source.extents, trace)} "
            f"to {show(sizes, trace)}: only axes of size 1 stretch."
        )
    before = (S.One,) * (len(sizes) - source.ndim) + source.extents
    axes = [
        IterDomain(S.One, IterType.Broadcast, size) if old == 1 != size else IterDomain.of_size(old)
        for old, size in zip(before, sizes, strict=True)
    ]
    output = Tensor(TensorDomain.of(axes), source.dtype, witness=trace)
    define(Expand((output,), (source,)))
    return output


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tensor, ...]:
    tensors = [as_tensor(value, *args) for value in args]
    shape = broadcast_shape(tensors)
    return tuple(broadcast_to(tensor, shape) for tensor in tensors)
