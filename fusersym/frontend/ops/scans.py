"""Folds with several parts, and folds in order: ``argmax``, ``cumsum``, `fold` and `scan`."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops import reductions
from fusersym.frontend.ops.combining import Combine, commutes, fold_of
from fusersym.frontend.ops.elementwise import as_tensor, astype, number_as
from fusersym.frontend.ops.generators import counting
from fusersym.frontend.ops.operands import broadcast_shape, fresh
from fusersym.frontend.ops.registry import implements, ufunc_method
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.views import broadcast_to
from fusersym.ir import DType, Fold, Scan, Tensor, compute_type
from fusersym.ir.folds import extreme_fold, ufunc_fold
from fusersym.ir.operations import define
from fusersym.symbolic import less

#: Fewer lines than this leave a device idle. If they are long, each is scanned in pieces.
FEW, LONG, PIECE = 64, 1 << 18, 1 << 13


def _position(
    name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """``argmax`` or ``argmin``. The position along all the axes is the row-major one."""
    source, sizing = as_tensor(a), Sizing(a)
    axes = axes_of(
        None if axis is None or not source.ndim else axis_of(axis, source.ndim), source.ndim
    )
    if any(source.extents[k] == 0 for k in axes):
        raise DefinitionError(f"The {name} of no elements has no value.")
    shape = [n if k in axes else 1 for k, n in enumerate(source.shape)]
    positions = counting(sizing, sizing.integer(prod(shape))).reshape(shape)
    dtype, facts = (
        compute_type(source.dtype.newbyteorder("=")),
        [less(0, source.extents[k]) for k in axes],
    )
    worst = reductions.identity(np.maximum if name == "argmax" else np.minimum, dtype)
    fold, types = extreme_fold(name, worst), [dtype, positions.dtype]
    _, found = reductions.fold([source, positions], [fold], types, axes, keepdims, facts)
    return found.copy() if sizing.trace else found  # A scheduler may replace what is no output.


implements(np.argmax)(partial(_position, "argmax"))
implements(np.argmin)(partial(_position, "argmin"))


def _scanned(
    operands: Sequence[Tensor], fold: Fold, types: Sequence[DType], axis: int, start: Sequence[Any]
) -> tuple[Tensor, ...]:
    first = fresh(operands[0].extents, types[0], operands)
    outputs = first, *(Tensor(first.domain, dtype, witness=first._witness) for dtype in types[1:])
    return define(Scan(outputs, tuple(operands), fold, axis, tuple(start))).outputs


def _in_pieces(
    operands: Sequence[Any], axis: int, scan: Callable[..., Sequence[Any]], combine: Combine
) -> Sequence[Any]:
    """``scan(operands, axis, is_first)``, where need be in three steps that each fill the device.

    Those scan each piece, scan the pieces' totals, and put the one before each piece in front.
    """
    shape, sizing = operands[0].extents, Sizing(operands)
    lines = prod(n for k, n in enumerate(shape) if k != axis)
    if not (
        sizing.trace and sizing.holds(less(LONG, shape[axis])) and sizing.holds(less(lines, FEW))
    ):
        return scan(operands, axis, True)
    length, rest = (
        operands[0].shape[axis],
        [n for k, n in enumerate(operands[0].shape) if k != axis],
    )
    count = -(-length // PIECE)
    widths = [(0, 0)] * len(rest) + [(0, count * PIECE - length)]
    padded = (np.pad(np.moveaxis(x, axis, -1), widths) for x in operands)
    own = scan([x.reshape(*rest, count, PIECE) for x in padded], len(rest) + 1, False)
    totals = scan([x[..., -1] for x in own], len(rest), True)
    earlier = [np.roll(x, 1, -1)[..., None] for x in totals]
    is_first = (counting(sizing, sizing.integer(count)) == 0)[:, None]
    both = zip(combine(None, own), combine(earlier, own), strict=True)
    whole = (np.where(is_first, *pair).reshape(*rest, count * PIECE) for pair in both)
    return [np.moveaxis(x[..., :length], -1, axis).copy() for x in whole]


@ufunc_method
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Tensor:
    source = as_tensor(array)
    result, axis = reductions.result_type(ufunc, source.dtype, dtype), axis_of(axis, source.ndim)
    identity = reductions.identity(ufunc, result)
    identity = np.negative(identity) if ufunc is np.add and identity.dtype.kind == "f" else identity
    fold = ufunc_fold(ufunc, identity, in_order=True)
    source = source if np.can_cast(source.dtype, result) else astype(source, result)
    if source.extents[axis] in (0, 1):
        return astype(source, result)

    def scan(operands: Sequence[Tensor], axis: int, is_first: bool) -> Sequence[Tensor]:
        wide = result if is_first and operands[0] is source else identity.dtype
        return _scanned(operands, fold, [wide], axis, [identity])

    def combine(a: Any, b: Any) -> Any:
        return b if a is None else [ufunc(a[0], b[0])]

    return astype(_in_pieces([source], axis, scan, combine)[0], result, copy=False)


def _cumulative(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Tensor:
    source = as_tensor(a)
    source = (
        source.reshape(-1) if (axis is None and source.ndim != 1) or not source.ndim else source
    )
    return accumulate(ufunc, source, 0 if axis is None else axis, dtype)


implements(np.cumsum)(partial(_cumulative, np.add))
implements(np.cumprod)(partial(_cumulative, np.multiply))


class _Users:
    """A user's fold, on their tensors. They may give one tensor and one number, for no tuples."""

    def __init__(self, combine: Combine, tensors: Any, initial: Any) -> None:
        self._is_single, self._combine = not isinstance(tensors, tuple | list), combine
        tensors, initial = ([tensors], [initial]) if self._is_single else (tensors, initial)
        if not (tensors and isinstance(initial, tuple | list) and len(initial) == len(tensors)):
            raise DefinitionError("Give a tuple of tensors, and a tuple with a number for each.")
        operands = [as_tensor(x, *tensors) for x in tensors]
        shape = broadcast_shape(operands)
        self.operands = [x if x.extents == shape else broadcast_to(x, shape) for x in operands]
        self.types = [x.dtype for x in operands]
        self.fold = fold_of(self.combine, operands)
        self.initial = [number_as(value_of(x), t) for x, t in zip(initial, self.types, strict=True)]

    def combine(self, a: Sequence[Any] | None, b: Sequence[Any]) -> list[Any]:
        """With no first operand, that is the initial value."""
        a = (
            [np.full_like(y, x, shape=()) for x, y in zip(self.initial, b, strict=True)]
            if a is None
            else a
        )
        results = (
            [self._combine(a[0], b[0])] if self._is_single else self._combine(tuple(a), tuple(b))
        )
        if not isinstance(results, tuple | list) or len(results) != len(b):
            raise DefinitionError(
                f"combine must give a tuple of {len(b)} values, like those that it takes."
            )
        return [
            astype(as_tensor(x, y), y.dtype, casting="same_kind", copy=False)
            for x, y in zip(results, b, strict=True)
        ]

    def scan(self, operands: Sequence[Tensor], axis: int, is_first: bool) -> Sequence[Tensor]:
        start = (*self.initial, np.True_) if is_first else self.fold.initial
        return _scanned(operands, self.fold, [*self.types, np.dtype(bool)], axis, start)[:-1]

    def result(self, tensors: Sequence[Any]) -> Any:
        return tensors[0] if self._is_single else tuple(tensors)


def scan(combine: Combine, tensors: Any, initial: Any, axis: Any = -1) -> Any:
    """Each prefix of a tuple of tensors along an axis, folded into ``initial``.

    ``combine(a, b)`` takes two tuples, the earlier first, and gives one. It is made of elementwise
    operations, and must be associative.
    """
    users = _Users(combine, tensors, initial)
    axis = axis_of(axis, users.operands[0].ndim)
    if users.operands[0].extents[axis] in (0, 1):
        *firsts, _ = np.broadcast_arrays(*users.combine(None, users.operands), users.operands[0])
        return users.result([np.copy(x) for x in firsts])
    return users.result(_in_pieces(users.operands, axis, users.scan, users.combine))


def fold(
    combine: Combine, tensors: Any, initial: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    """The last prefix that `scan` would give, over some axes in row-major order.

    If ``combine`` is seen to commute, this is a reduction, which may take its terms in any order.
    """
    users = _Users(combine, tensors, initial)
    model = users.operands[0]
    axes = sorted(axes_of(axis, model.ndim))
    if commutes(users.fold) or any(model.extents[k] == 0 for k in axes):
        types = [*users.types, np.dtype(bool)]
        *totals, has_terms = reductions.fold(users.operands, [users.fold], types, axes, keepdims)
        pairs = zip(users.combine(None, totals), users.initial, users.types, strict=True)
        return users.result([np.where(has_terms, x, first).astype(t) for x, first, t in pairs])
    kept = [n for k, n in enumerate(model.shape) if k not in axes]
    operands: list[Any] = users.operands
    lines = (np.moveaxis(x, axes, range(-len(axes), 0)) for x in operands)
    lines = (
        x if len(axes) == 1 else x.reshape(*kept, prod(model.shape[k] for k in axes)) for x in lines
    )
    prefixes = scan(combine, users.result(list(lines)), users.result(users.initial))
    last = (
        along(x, -1, -1).copy() for x in (prefixes if isinstance(prefixes, tuple) else [prefixes])
    )
    return users.result([np.expand_dims(x, axes) if keepdims else x for x in last])
