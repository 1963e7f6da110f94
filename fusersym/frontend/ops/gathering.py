"""Reading at integer arrays: ``table[ids]``, ``take`` and ``take_along_axis``."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import S

from fusersym.errors import DefinitionError, OutOfRangeError
from fusersym.frontend.ops.blame import here
from fusersym.frontend.ops.bounds import range_of
from fusersym.frontend.ops.elementwise import as_tensor, astype
from fusersym.frontend.ops.memory import is_scalar
from fusersym.frontend.ops.operands import broadcast_shape, fresh, stretches
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import coordinates
from fusersym.frontend.ops.reshape import ravel
from fusersym.frontend.ops.sizing import Shape, Sizing, axis_of
from fusersym.ir import Index, Source, Take, Tensor
from fusersym.ir.indexed import loaded
from fusersym.ir.operations import define
from fusersym.symbolic import Expr, Size, less, less_equal

OUTSIDE = "Index {index} is out of bounds for axis {axis} with size {size}."


class Selection(NamedTuple):
    """The elements of ``source`` at some index tensors, as an array of this ``shape``.

    Attributes:
        tensors: the int64 indices, which are read at ``sources`` and used as ``indices`` say.
        place: the coordinates in the source.
    """

    source: Tensor
    shape: Shape
    tensors: tuple[Tensor, ...]
    sources: tuple[Source, ...]
    indices: tuple[Index, ...]
    place: tuple[Expr, ...]

    @classmethod
    def of(
        cls, source: Tensor, axes: Sequence[int], items: Sequence[Any], first: int
    ) -> "Selection":
        """NumPy's rule: the items broadcast, and their axes follow the `first` of the others."""
        tensors = [integers(item, source) for item in items]
        common = broadcast_shape(tensors)
        others = [n for k, n in enumerate(source.extents) if k not in axes]
        shape = (*others[:first], *common, *others[first:])
        own, end = coordinates(shape), first + len(common)
        rest = iter(own[:first] + own[end:])
        place = (loaded(axes.index(k)) if k in axes else next(rest) for k in range(source.ndim))
        indices = (index_for(x, source, k, 0 in common) for x, k in zip(tensors, axes, strict=True))
        sources = (aligned(x, own[:end]) for x in tensors)
        return cls(source, shape, tuple(tensors), tuple(sources), tuple(indices), tuple(place))

    def taken(self, function: str = "take") -> Tensor:
        output = fresh(self.shape, self.source.dtype, [self.source, *self.tensors])
        place = (
            S.Zero if n == 1 else i for i, n in zip(self.place, self.source.extents, strict=True)
        )
        operands, sources = (*self.tensors, self.source), (*self.sources, Source(tuple(place)))
        define(Take((output,), operands, function, sources, self.indices))
        return output


def aligned(operand: Any, own: Sequence[Expr]) -> Source:
    """Where an operand is read if its axes are the last of these."""
    shape = operand.extents if isinstance(operand, Tensor) else ()
    pairs = zip(own[len(own) - len(shape) :], shape, strict=True)
    return Source(tuple(S.Zero if size == 1 else index for index, size in pairs))


def integers(item: Any, *peers: Any) -> Tensor:
    is_empty = type(item) in (list, tuple) and not np.size(item)
    tensor = as_tensor(np.array(item, np.int64) if is_empty else item, *peers)
    if tensor.dtype.kind not in "iub":
        raise DefinitionError(f"An index must be an integer, but {tensor!r} is not. Use astype.")
    return tensor if tensor.dtype == np.int64 else astype(tensor, np.int64)


def index_for(
    tensor: Tensor,
    source: Tensor,
    axis: int,
    is_unused: bool = False,
    *,
    wraps: bool = True,
    error: str = OUTSIDE,
) -> Index:
    """What a kernel must do with an index, and whether calls must check it."""
    sizing, size = Sizing(tensor, source), source.extents[axis]
    error = error.replace("{axis}", str(axis))
    if is_unused:
        return Index(axis)
    if size == 0:
        raise OutOfRangeError(f"Cannot index axis {axis} of {source!r}, which is empty.")
    low, high = range_of(tensor, sizing)
    is_negative = wraps and not (low >= 0 if low.is_Integer else sizing.holds(less_equal(0, low)))
    tests = less_equal(-size if is_negative else 0, low), less(high, size)
    is_wide = any(abs(end) >= 2**31 - 1 for end in (low, high) if end.is_Integer)
    if not is_wide and all(map(sizing.holds, tests)):
        return Index(axis, is_negative)
    return Index(axis, is_negative, here().replace("{", "{{").replace("}", "}}") + error)


def gathered(source: Tensor, axes: Sequence[int], items: Sequence[Any], first: int) -> Tensor:
    """If each index is a NumPy scalar, the result is a view, as it is for an ``int``."""
    selection = Selection.of(source, axes, items, first)
    is_view = selection.shape and all(isinstance(x, Tensor) and is_scalar(x) for x in items)
    return selection.taken("row" if is_view else "take")


def with_mode(indices: Any, size: Expr, mode: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise DefinitionError(f'The mode must be "raise", "wrap" or "clip", not {mode!r}.')
    if mode == "raise":
        return indices
    return indices % Size(size) if mode == "wrap" else indices.clip(0, Size(size - 1))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tensor:
    source = as_tensor(a, indices)
    source = ravel(source) if (axis is None and source.ndim != 1) or not source.ndim else source
    axis = axis_of(0 if axis is None else axis, source.ndim)
    chosen = with_mode(integers(indices, source), source.extents[axis], mode)
    return Selection.of(source, [axis], [chosen], axis).taken()


def along_axis(arr: Any, indices: Any, axis: Any) -> Selection:
    """For each position of the other axes, which broadcast, the elements at its own indices."""
    source, tensor = as_tensor(arr, indices), integers(indices, arr)
    source, axis = (ravel(source), 0) if axis is None else (source, axis_of(axis, source.ndim))
    sizing = Sizing(source, tensor)
    pairs = list(zip(source.extents, tensor.extents, strict=False))
    shape = tuple(n if k == axis or m == 1 else m for k, (m, n) in enumerate(pairs))
    if tensor.ndim != source.ndim or not stretches(tensor.extents, shape, sizing):
        raise DefinitionError(
            f"The indices {tensor!r} need the axes of {source!r}, or size 1, but for axis {axis}. "
            "Add that one with np.expand_dims, or with keepdims=True."
        )
    own = coordinates(shape)
    place = tuple(
        loaded(0) if k == axis else i for k, i in enumerate(aligned(source, own).coordinates)
    )
    index = index_for(tensor, source, axis, 0 in shape)
    return Selection(source, shape, (tensor,), (aligned(tensor, own),), (index,), place)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    return along_axis(arr, indices, axis).taken()
