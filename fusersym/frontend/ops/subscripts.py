"""``x[index]`` and ``x[index] = value`` for any index, and the functions that write at indices."""

from typing import Any, NamedTuple

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.arrays import leaf_types, plain_array
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.gathering import Selection, along_axis, gathered, integers, with_mode
from fusersym.frontend.ops.generators import counting
from fusersym.frontend.ops.masks import Masked
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements, ufunc_method, writes_first
from fusersym.frontend.ops.scalars import plain
from fusersym.frontend.ops.scattering import COMBINERS, assigned, combined
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.slicing import ALL, getitem
from fusersym.frontend.ops.writes import fitted, merged, writable, write
from fusersym.ir import Tensor
from fusersym.symbolic import equal


class _Parsed(NamedTuple):
    """The ``view`` that the basic items give, with the ``items`` for some of its ``axes``.

    The axes of those come after the ``first`` of the others.
    """

    view: Tensor
    axes: list[int]
    items: list[Any]
    first: int

    def selection(self) -> Selection:
        return Selection.of(as_tensor(self.view), self.axes, self.items, self.first)


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or type(item) is np.ndarray


def _items(index: Any) -> list[Any]:
    """Each list as an array, and each array with no axes as its number."""
    items = []
    for item in map(plain, index if isinstance(index, tuple) else (index,)):
        if isinstance(item, list | tuple | range):
            is_symbolic = Tensor in leaf_types(item)
            item = (
                np.stack(item)
                if is_symbolic
                else plain_array(item)
                if len(item)
                else np.array([], int)
            )
        items.append(item[()] if type(item) is np.ndarray and not item.ndim else item)
    return items


def _parsed(tensor: Tensor, items: list[Any]) -> _Parsed:
    widths = [
        x.ndim if _is_array(x) and x.dtype.kind == "b" else x is not None and x is not ...
        for x in items
    ]
    rest, sizing = tensor.ndim - sum(widths), Sizing(tensor)
    basic, axes, arrays, advanced = list[Any](), list[int](), list[Any](), list[tuple[int, int]]()
    taken = kept = 0
    for n, (item, width) in enumerate(zip(items, widths, strict=True)):
        width = rest if item is ... else width
        if not (item is None or item is ... or isinstance(item, slice)):
            advanced.append((n, kept - len(axes)))
        if not _is_array(item):
            basic.append(item)
            kept += width if item is ... else item is None or isinstance(item, slice)
        elif item.dtype.kind == "b" and isinstance(item, Tensor):
            raise DefinitionError(
                f"How many elements the mask {item!r} selects depends on its values. Beside other "
                "arrays in an index, use np.where(mask, a, b) instead."
            )
        else:
            lengths = zip(item.shape, tensor.extents[taken:], strict=False)
            if item.dtype.kind == "b" and not all(sizing.expect(equal(*x)) for x in lengths):
                raise DefinitionError(f"A mask of shape {item.shape} does not fit {tensor!r}.")
            arrays += item.nonzero() if item.dtype.kind == "b" else [item]
            basic, axes, kept = (
                basic + [ALL] * width,
                [*axes, *range(kept, kept + width)],
                kept + width,
            )
        taken += width
    is_whole = all(x is ... or (isinstance(x, slice) and x == ALL) for x in basic) and rest >= 0
    are_adjacent = advanced[-1][0] - advanced[0][0] < len(advanced)
    view = tensor if is_whole else getitem(tensor, tuple(basic))
    return _Parsed(view, axes, arrays, advanced[0][1] if are_adjacent else 0)


def _masked(tensor: Tensor, items: list[Any]) -> Masked | None:
    """The selection by a symbolic mask, if that is the only array in the index."""
    arrays = [k for k, item in enumerate(items) if _is_array(item)]
    if (
        len(arrays) > 1
        or not isinstance(mask := items[arrays[0]], Tensor)
        or mask.dtype.kind != "b"
    ):
        return None
    before, after = items[: arrays[0]], items[arrays[0] + 1 :]
    view = getitem(tensor, (*before, *[ALL] * mask.ndim, *after)) if items[1:] else tensor
    # A stand-in for the mask shows where its axes are in the view, and where NumPy puts them.
    probe = (
        _parsed(tensor, [*before, *[np.zeros(1, int)] * mask.ndim, *after])
        if items[1:] and mask.ndim
        else None
    )
    first = probe.axes[0] if probe else 0
    if (probe and probe.first != first) or not mask.ndim:
        raise DefinitionError(f"Cannot index {tensor!r} by this mask. Use np.where(mask, a, b).")
    return Masked.of(view, mask, first)


def subscript(tensor: Tensor, index: Any) -> Any:
    """``tensor[index]``."""
    if not any(map(_is_array, items := _items(index))):
        return getitem(tensor, tuple(items))
    if (masked := _masked(tensor, items)) is not None:
        return masked
    view, axes, arrays, first = _parsed(tensor, items)
    return gathered(as_tensor(view), axes, arrays, first)


def setitem(tensor: Tensor, index: Any, value: Any) -> None:
    """``tensor[index] = value``."""
    writable(tensor)
    if not any(map(_is_array, items := _items(index))):
        write(
            getitem(tensor, (*items, ...) if not any(x is ... for x in items) else tuple(items)),
            value,
        )
    elif (masked := _masked(tensor, items)) is not None:
        write(masked.view, merged(masked.view, masked.operand(value), masked.mask), is_fresh=True)
    else:
        parsed = _parsed(tensor, items)
        write(parsed.view, assigned(parsed.selection(), value), is_fresh=True)


def set_attribute(tensor: Tensor, name: str, value: Any) -> None:
    """``tensor.flat = value`` and ``tensor.real = value``. Other attributes change its layout."""
    if name not in ("flat", "real"):
        raise DefinitionError(
            f"Cannot set .{name} of {tensor!r}. Use reshape or view, and keep the result."
        )
    if name == "flat" and np.ndim(value):
        if not np.size(value):
            return
        value = _repeated(value, tensor)
    write(tensor, value)


def _repeated(values: Any, model: Tensor) -> Any:
    """The values in order, again and again until they fill the model's shape."""
    flat: Any = np.ravel(as_tensor(values, model))
    return np.tile(flat, -(-model.size // flat.size))[: model.size].reshape(model.shape)


@ufunc_method
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    writable(a)
    name, [_, value] = ufunc.__name__, operands_of(a, b)
    if ufunc is np.subtract and a.dtype.kind != "b":
        name, value = "add", np.negative(as_tensor(value, a).astype(np.result_type(a, value)))
    is_logical = name.startswith("logical") and a.dtype.kind != "b"
    if (
        name not in COMBINERS
        or is_logical
        or not np.can_cast(np.result_type(a, value), a.dtype, "same_kind")
    ):
        raise DefinitionError(
            f"np.{name}.at cannot update {a!r} with these values in any order. It takes values of "
            f"the array's kind, and the ufuncs subtract, {', '.join(COMBINERS)}. "
            "The logical ones need an array of booleans."
        )
    items = _items(indices)
    if not any(map(_is_array, items)) or _masked(a, items) is not None:
        setitem(a, indices, ufunc(subscript(a, indices), b))
        return
    parsed = _parsed(a, items)
    write(parsed.view, combined(parsed.selection(), value, name), is_fresh=True)


@writes_first
@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    writable(a)
    flat, indices = as_tensor(np.ravel(a)), as_tensor(np.ravel(integers(ind, a)))
    selection = Selection.of(flat, [0], [with_mode(indices, flat.extents[0], mode)], 0)
    if np.size(v):
        write(a, assigned(selection, _repeated(v, indices) if np.ndim(v) else v).reshape(a.shape))


@writes_first
@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    writable(arr)
    result = assigned(along_axis(arr, indices, axis), values)
    write(arr, result.reshape(arr.shape) if axis is None else result, is_fresh=True)


@writes_first
@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    value = fitted(src, dst)
    own = value.dtype if isinstance(value, Tensor) else np.result_type(dst, value)
    if not np.can_cast(own, dst.dtype, casting):
        raise DefinitionError(
            f"Cannot copy {own} to {dst!r} under the rule {casting!r}. Use astype."
        )
    write(dst, value if where is True else merged(dst, value, where))


@writes_first
@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    writable(a)
    value = _repeated(values, a) if np.ndim(values) else values
    write(a, merged(a, value, as_tensor(mask, a).reshape(a.shape)), is_fresh=True)


@writes_first
@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    sizing = Sizing(writable(a))
    if (
        wrap
        or a.ndim < 2
        or (a.ndim > 2 and not all(sizing.same(a.extents[0], n) for n in a.extents))
    ):
        raise DefinitionError("np.fill_diagonal takes a matrix or a cube, and no wrap=.")
    steps = counting(sizing, a.extents[a.shape[1] < a.shape[0]])
    setitem(a, (steps,) * a.ndim, _repeated(val, steps) if np.ndim(val) else val)
