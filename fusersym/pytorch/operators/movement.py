"""Views, the operators that move elements by a formula, and those that make them from numbers."""

from typing import Any

import numpy as np

from fusersym.frontend.ops.elementwise import plain_copy
from fusersym.frontend.ops.generators import filled, stepping
from fusersym.frontend.ops.remap import Choice, coordinates, remap
from fusersym.frontend.ops.slicing import ALL, along
from fusersym.frontend.ops.writes import patched
from fusersym.pytorch.operators.table import (
    Kind,
    Result,
    aten,
    converted,
    left_to_aten,
    maps,
    prims,
)
from fusersym.symbolic import equal

RESHAPES = aten.view.default, aten._unsafe_view.default
#: A slice with no end has this one.
_END = 2**63 - 1


@maps(Kind.VIEW, aten.alias.default, aten.detach.default)
def alias(_: Result, x: Any) -> Any:
    return x


@maps(Kind.VIEW, *RESHAPES)
def view(_: Result, x: Any, size: Any) -> Any:
    """Reshapes in a row are one."""
    while getattr(x._origin, "function", "") == "reshape":
        [x] = x._origin.producers
    y: Any = np.reshape(x, size)
    return x if y.extents == x.extents else y


@maps(Kind.VIEW, aten.permute.default)
def permute(_: Result, x: Any, dims: Any) -> Any:
    return np.transpose(x, dims)


@maps(Kind.VIEW, aten.expand.default)
def expand(_: Result, x: Any, size: Any, implicit: bool = False) -> Any:
    old = (1,) * (len(size) - x.ndim) + x.shape
    pairs = zip(size, old, strict=True)
    y: Any = np.broadcast_to(x, [m if type(n) is int and n == -1 else n for n, m in pairs])
    return x if y.extents == x.extents else y


@maps(Kind.VIEW, aten.unsqueeze.default)
def unsqueeze(_: Result, x: Any, dim: int) -> Any:
    return np.expand_dims(x, dim)


@maps(Kind.VIEW, aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def squeeze(_: Result, x: Any, dim: Any = None) -> Any:
    dims = range(x.ndim) if dim is None or not x.ndim else np.atleast_1d(dim).tolist()
    return np.squeeze(x, [k for k in dims if x.extents[k] == 1])


def _range(start: Any, end: Any, step: Any) -> slice:
    return slice(start, None if type(end) is int and end >= _END else end, step)


@maps(Kind.VIEW, aten.slice.Tensor)
def slice_(
    _: Result, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    y = along(x, dim, _range(start, end, step))
    return x if y.extents == x.extents else y


@maps(Kind.VIEW, aten.select.int)
def select(_: Result, x: Any, dim: int, index: Any) -> Any:
    return x[(ALL,) * (dim % x.ndim) + (index, ...)]


@maps(Kind.VIEW, aten.diagonal.default)
def diagonal(_: Result, x: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return np.diagonal(x, offset, dim1, dim2)


@maps(Kind.VIEW, aten.unfold.default)
def unfold(_: Result, x: Any, dimension: int, size: Any, step: Any) -> Any:
    if not x.ndim:
        return x[None][:size]
    windows: Any = np.lib.stride_tricks.sliding_window_view(x, size, dimension)
    return along(windows, dimension % x.ndim, _range(None, None, step))


@maps(Kind.MOVE, aten.cat.default)
def cat(result: Result, tensors: Any, dim: int = 0) -> Any:
    """Torch skips an empty vector, whatever the rank of the others."""
    parts = [x for x in tensors if x.extents != (0,)] or tensors
    return np.concatenate([converted(x, result.dtype) for x in parts], dim)


@maps(Kind.MOVE, aten.constant_pad_nd.default)
def pad(result: Result, x: Any, pad: Any, value: Any = 0) -> Any:
    """The pairs run from the last axis back, and a negative width cuts."""
    widths = [(0, 0)] * x.ndim
    for k, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        left_to_aten(x.shape[-k] + min(before, 0) + min(after, 0) >= 0, "It cuts into the padding.")
        x = slice_(result, x, -k, -min(before, 0), after if after < 0 else None)
        widths[-k] = max(before, 0), max(after, 0)
    if all(type(n) is int and n <= 0 for n in pad):
        return x
    return np.pad(x, widths, constant_values=converted(value, result.dtype))


@maps(Kind.MOVE, aten.flip.default, prims.rev.default)
def flip(_: Result, x: Any, dims: Any) -> Any:
    return np.flip(x, dims) if x.ndim else x


@maps(Kind.MOVE, aten.roll.default)
def roll(_: Result, x: Any, shifts: Any, dims: Any = ()) -> Any:
    return np.roll(x, shifts, dims or None) if x.ndim else x


@maps(Kind.MOVE, aten.repeat.default)
def repeat(_: Result, x: Any, repeats: Any) -> Any:
    return np.tile(x, repeats)


@maps(Kind.MOVE, aten.copy.default)
def copy(result: Result, x: Any, src: Any, non_blocking: bool = False) -> Any:
    return expand(result, converted(src, result.dtype), x.shape)


@maps(Kind.STEP, aten.copy_.default)
def copy_(*arguments: Any, **options: Any) -> Any:
    """What is written must be computed, even if it is another input."""
    value = copy(*arguments, **options)
    return plain_copy(value) if value._origin is None else value


@maps(Kind.MOVE, aten.slice_scatter.default)
def slice_scatter(
    result: Result,
    x: Any,
    src: Any,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Any:
    part, new = along(x, dim, _range(start, end, step)), converted(src, result.dtype)
    return new if part.extents == x.extents else patched(part, new)


@maps(Kind.MOVE, aten.select_scatter.default)
def select_scatter(result: Result, x: Any, src: Any, dim: int, index: Any) -> Any:
    return patched(select(result, x, dim, index), converted(src, result.dtype))


@maps(Kind.MOVE, aten.diagonal_scatter.default)
def diagonal_scatter(
    result: Result, x: Any, src: Any, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Any:
    here, axes = coordinates(x.extents), (dim1 % x.ndim, dim2 % x.ndim)
    row, column = (here[k] for k in axes)
    place = [*(i for k, i in enumerate(here) if k not in axes), row + min(offset, 0)]
    new = Choice(converted(src, result.dtype), place, equal(column, row + offset))
    return remap(
        "embed",
        x.extents,
        x.dtype,
        [new] * (0 not in src.extents) + [Choice(x, here)],
        result.sizing,
    )


@maps(Kind.FILL, aten.full.default)
def full(result: Result, size: Any, fill_value: Any, pin_memory: Any = None, **_: Any) -> Any:
    left_to_aten(not pin_memory, "Only torch can pin memory.")
    value = converted(fill_value, result.dtype)
    return filled(result.sizing, size, value, result.dtype)


@maps(Kind.FILL, aten.scalar_tensor.default)
def scalar_tensor(result: Result, value: Any, **options: Any) -> Any:
    return full(result, (), value, **options)


@maps(Kind.FILL, aten.empty.memory_format, aten.empty_permuted.default, aten.empty_strided.default)
@maps(Kind.FILL, aten._efficientzerotensor.default)
def empty(result: Result, size: Any, *_: Any, **options: Any) -> Any:
    return full(result, size, 0, **options)


@maps(Kind.FILL, prims.iota.default)
def iota(result: Result, length: Any, *, start: Any, step: Any, **_: Any) -> Any:
    return stepping(result.sizing, start, start + length * step, step, dtype=result.dtype)
