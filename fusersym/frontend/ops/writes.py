"""Writes in place: ``y += 1``, ``out=y`` and ``y[1:] = 0``.

A fusion only defines tensors, so a write makes a new one, and the trace reads that wherever the
old one is used afterwards.
"""

from typing import Any

import numpy as np
from sympy import S

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, elementwise
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import operands_of, stretches
from fusersym.frontend.ops.remap import Choice, coordinates, remap, within
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.slicing import ALL, runs_of, spelled_out
from fusersym.frontend.ops.trace import Trace, is_view, trace_of
from fusersym.ir import Tensor
from fusersym.symbolic import Div, Expr, Mod, all_of, equal

_FIX = "Write y = y + 1 for y += 1, leave out out=, or use np.where."


def store(result: Tensor, out: Any, mask: Any = True, casting: Any = "same_kind") -> Tensor:
    """Finish an operation that was given ``out``. ``result`` is fresh, so it can stand for it."""
    target, trace = _writable(out)
    if not np.can_cast(result.dtype, target.dtype, casting):
        raise DefinitionError(
            f"Cannot write {result.dtype} in place into {target.dtype} under the rule "
            f"{casting!r}. {_FIX}"
        )
    whole = mask is True and stretches(target.extents, result.extents, Sizing(trace))
    if not (whole and result.dtype == target.dtype and _fits(result, target, trace)):
        result = _merged(target, result, mask, trace)
    return _replace(target, result, trace)


def setitem(tensor: Tensor, index: Any, value: Any) -> None:
    """``tensor[slices] = value``, or ``tensor[mask] = number``."""
    target, trace = _writable(tensor)
    mask: Any = True
    if isinstance(index, Tensor):
        _, mask, value = operands_of(target, index, value)
        alike = mask.ndim == target.ndim and stretches(target.extents, mask.extents, Sizing(trace))
        if mask.dtype != BOOL or not alike or (isinstance(value, Tensor) and value.ndim):
            raise DefinitionError(
                "y[mask] = value needs a boolean mask of y's shape and a single value. "
                "Use np.where(mask, value, y)."
            )
        mask = index
    elif not all(item is ALL for item in spelled_out(target, index)):
        _replace(target, _patched(target, index, value), trace)
        return
    _replace(target, _merged(target, value, mask, trace), trace)


def set_attribute(tensor: Tensor, name: str, value: Any) -> None:
    """``tensor.flat = value`` and ``tensor.real = value``. Other attributes change its layout."""
    if name not in ("flat", "real"):
        raise DefinitionError(
            f"Cannot set .{name} of a symbolic tensor. Use reshape or view, and keep the result."
        )
    if name == "flat" and np.ndim(value):  # NumPy repeats the values until the array is full
        values: Any = np.ravel(as_tensor(value, tensor))
        if not values.size:
            return
        value = np.tile(values, -(-tensor.size // values.size))[: tensor.size].reshape(tensor.shape)
    setitem(tensor, ..., value)


def _patched(target: Tensor, index: Any, value: Any) -> Tensor:
    """The value where the index reaches, and the target elsewhere."""
    sizing, [_, patch] = Sizing(target, index), operands_of(target, value)
    runs = runs_of(target, spelled_out(target, index), sizing)
    here = coordinates(target.extents)
    along, conditions = iter(here), []
    region: list[Expr] = []
    position: list[Expr] = []
    for run in runs:
        if run is None:
            region.append(S.One)
            position.append(S.Zero)
        elif run.length is None:
            conditions.append(equal(next(along), run.first))
        else:
            steps, gap = (next(along) - run.first) * (1 if run.step > 0 else -1), abs(run.step)
            region.append(run.length)
            position.append(Div(steps, gap))
            conditions += [within(steps, run.length * gap, 1, 1), equal(Mod(steps, gap), 0)]
    shape = patch.extents if isinstance(patch, Tensor) else ()
    if not stretches(shape, tuple(region), sizing):
        raise DefinitionError(
            f"Cannot write shape {sizing.show(shape)} into shape {sizing.show(tuple(region))}."
        )
    inside = Choice(patch, position[len(position) - len(shape) :], all_of(*conditions))
    return remap("assign", target.extents, target.dtype, [inside, Choice(target, here)], sizing)


def _writable(out: Any) -> tuple[Tensor, Trace]:
    if not isinstance(out, Tensor):
        raise DefinitionError(f"Cannot write a symbolic result into a real array. {_FIX}")
    if (trace := trace_of(out)) is None:
        raise DefinitionError(f"A hand-built tensor never changes, so {out!r} cannot. {_FIX}")
    target = trace.current(out)
    if target._origin is None:
        raise DefinitionError(f"A fused function cannot write to its argument {out.name}. {_FIX}")
    if is_view(target):
        raise DefinitionError(f"Cannot write in place to a view of another tensor. {_FIX}")
    return target, trace


def _fits(value: Any, target: Tensor, trace: Trace) -> bool:
    return not isinstance(value, Tensor) or stretches(value.extents, target.extents, Sizing(trace))


def _merged(target: Tensor, value: Any, mask: Any, trace: Trace) -> Tensor:
    operands = operands_of(mask, value, target)
    for operand in operands:
        if not _fits(operand, target, trace):
            raise DefinitionError(
                f"Cannot write shape {Sizing(trace).show(operand.extents)} in place into shape "
                f"{Sizing(trace).show(target.extents)}. {_FIX}"
            )
    return elementwise("where", operands, (BOOL, target.dtype, target.dtype), target.dtype)


def _replace(target: Tensor, result: Tensor, trace: Trace) -> Tensor:
    # With no axes, NumPy may hold an array, which its aliases see change, or a number.
    trace.writes[target] = result if target.ndim else None
    return result
