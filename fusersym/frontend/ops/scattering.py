"""New values for a tensor that is written at integer arrays."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from sympy import S

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import astype, number_as
from fusersym.frontend.ops.gathering import Selection, aligned
from fusersym.frontend.ops.generators import counting, filled
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.operands import fresh, operands_of, stretches
from fusersym.frontend.ops.remap import coordinates
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import ARange, Expand, Patch, Scatter, Tensor, Unpack, compute_type
from fusersym.ir.operations import define
from fusersym.ir.views import is_view
from fusersym.symbolic import Expr, Size

#: The ufuncs that can update memory in any order, and what each is on booleans as 0 and 1.
COMBINERS = {
    **dict.fromkeys(["add", "maximum", "fmax", "bitwise_or", "logical_or"], "bitwise_or"),
    **dict.fromkeys(["multiply", "minimum", "fmin", "bitwise_and", "logical_and"], "bitwise_and"),
    **dict.fromkeys(["bitwise_xor", "logical_xor"], "bitwise_xor"),
}


def scattered(base: Tensor, operands: Sequence[Any], patch: Patch, mask: Any = None) -> Tensor:
    """The base after a `Put` of the indices and the value in ``operands``, where the mask holds.

    An element whose index is out of range is left out too.
    """
    *tensors, value = operands
    if trace_of(base, *operands) is None:
        raise DefinitionError("Writing at an integer array takes two kernels. Use fs.fuse.")
    masks = [] if mask is None else [(mask, aligned(mask, coordinates(patch.shape)))]
    for tensor, source, index in zip(tensors, patch.sources, patch.indices, strict=False):
        if index.error:
            size = Size(base.extents[index.axis])
            masks.append(((tensor >= (-size if index.wraps else 0)) & (tensor < size), source))
    sources = (*patch.sources[:-1], *(source for _, source in masks), patch.sources[-1])
    output = fresh(base.extents, base.dtype, [base, *operands])
    everything = (*tensors, *(x for x, _ in masks), value, base)
    define(Scatter((output,), everything, replace(patch, sources=sources)))
    return output


def _value(selection: Selection, value: Any) -> Any:
    """In the source's type, once it is known to fit the selection."""
    sizing, dtype = Sizing(selection.source, value), selection.source.dtype
    [value] = operands_of(value, trace=sizing.trace)
    if not isinstance(value, Tensor):
        return number_as(value, dtype)
    while value.ndim > len(selection.shape) and value.extents[0] == 1:
        value = value[0, ...]
    if not stretches(value.extents, selection.shape, sizing):
        raise DefinitionError(
            f"Cannot write shape {sizing.show(value.extents)} at indices that select shape "
            f"{sizing.show(selection.shape)}. Give the value a shape that broadcasts to that."
        )
    return value if value.dtype == dtype else astype(value, dtype)


def _put(selection: Selection, value: Any, combine: str, mask: Any = None) -> Tensor:
    sources = (*selection.sources, aligned(value, coordinates(selection.shape)))
    patch = Patch(selection.shape, sources, selection.place, selection.indices, combine)
    return scattered(selection.source, [*selection.tensors, value], patch, mask)


def combined(selection: Selection, value: Any, function: str, mask: Any = None) -> Tensor:
    """Each value folded into its element. Memory is updated in words of at least 32 bits."""
    value, dtype = _value(selection, value), supported(selection.source.dtype)
    if 0 in selection.shape:
        return selection.source.copy()
    wide = compute_type(dtype) if compute_type(dtype).itemsize >= 4 else np.dtype(np.int32)
    selection = selection._replace(source=astype(selection.source, wide, copy=False))
    function = COMBINERS[function] if dtype.kind == "b" else function
    return astype(_put(selection, _value(selection, value), function, mask), dtype, copy=False)


def assigned(selection: Selection, value: Any) -> Tensor:
    """Of several values for one element, the last is kept, as in NumPy.

    Unless there are surely none, each element first learns the number of the last one for it.
    """
    source, shape, value = selection.source, selection.shape, _value(selection, value)
    if 0 in shape:
        return source.copy()
    own = coordinates(shape)
    rivals = [k for k, i in enumerate(own) if i != 0 and i not in selection.place]
    varies = {*aligned(value, own).coordinates}.intersection(own[k] for k in rivals)
    if not varies or _are_distinct(selection, {own[k] for k in rivals}):
        return _put(selection, value, "assign")

    # The winners have only those axes of the source along which the indices differ.
    sizing, used = Sizing(source, value), {i for x in selection.sources for i in x.coordinates}
    is_told = [i in used or i not in own for i in selection.place]
    sizes = [n if told else S.One for n, told in zip(source.extents, is_told, strict=True)]
    count = prod((shape[k] for k in rivals), start=S.One)
    numbers = counting(sizing, count)
    numbered = numbers.reshape([Size(n) if k in rivals else 1 for k, n in enumerate(shape)])
    contest = selection._replace(
        source=filled(sizing, sizes, -1, np.int64),
        shape=tuple(n if i in used else S.One for i, n in zip(own, shape, strict=True)),
        place=tuple(
            i if told else S.Zero for i, told in zip(selection.place, is_told, strict=True)
        ),
    )
    won = contest._replace(source=_put(contest, numbered, "maximum")).taken() == numbered
    return _put(selection, value, "assign", won)


def _are_distinct(selection: Selection, rivals: set[Expr]) -> bool:
    """Whether each axis that could repeat a place has an index of its own that never does."""
    trace = trace_of(selection.source, *selection.tensors)
    for tensor, source in zip(selection.tensors, selection.sources, strict=True):
        while tensor._origin and is_view(tensor._origin) and not _repeats(tensor):
            [tensor] = tensor._origin.producers
        constant = trace.constants.get(tensor) if trace else None
        is_counted = isinstance(tensor._origin, ARange) and all(
            isinstance(x, np.integer) and x >= least
            for x, least in zip(tensor._origin.operands, (0, 1), strict=True)
        )
        if is_counted or (
            constant is not None
            and constant.min() >= 0
            and np.unique(constant).size == constant.size
        ):
            rivals = rivals - {*source.coordinates}
    return not rivals


def _repeats(view: Tensor) -> bool:
    return (
        isinstance(view._origin, Expand | Unpack)
        or getattr(view._origin, "function", "") == "window"
    )
