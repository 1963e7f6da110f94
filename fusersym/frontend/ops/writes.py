"""Writes in place: ``y += 1``, ``out=y`` and ``y[1:] = 0``, also to arguments and through views.

A write to a view is carried back to the array that owns the memory, which gets a new version.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import S, true

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.blame import label
from fusersym.frontend.ops.elementwise import astype, elementwise, number_as
from fusersym.frontend.ops.kinds import BOOL, supported
from fusersym.frontend.ops.memory import is_scalar, parent
from fusersym.frontend.ops.operands import fresh, operands_of, stretches
from fusersym.frontend.ops.remap import Choice, coordinates, remap, within
from fusersym.frontend.ops.reshape import reshape
from fusersym.frontend.ops.scattering import scattered
from fusersym.frontend.ops.sizing import Shape, Sizing
from fusersym.frontend.ops.trace import Trace, trace_of
from fusersym.frontend.ops.views import squeeze
from fusersym.ir import Assign, Expand, Operation, Patch, Source, Take, Tensor
from fusersym.ir.operations import define
from fusersym.ir.remap import coordinate
from fusersym.ir.views import viewed
from fusersym.symbolic import Condition, Div, Expr, Mod, all_of, equal

_FIX = "Write y = y + 1 for y += 1, leave out out=, or use np.where."


def store(result: Tensor, out: Any, mask: Any = True, casting: Any = "same_kind") -> Any:
    """Finish an operation that was given ``out``. A NumPy scalar is replaced, not changed."""
    if type(out) is Tensor and trace_of(out) and is_scalar(out):
        return result
    trace = writable(out)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise DefinitionError(
            f"Cannot write {result.dtype} in place into {out!r} under the rule {casting!r}. {_FIX}"
        )
    _check_fit(result, out, trace)
    write(out, result if mask is True else merged(out, result, mask), is_fresh=True)
    return out


def writable(out: Any) -> Trace:
    """The trace of a tensor that may be written to."""
    if not isinstance(out, Tensor):
        raise DefinitionError(
            "Cannot write a symbolic result into a real array that was made outside the function. "
            "Pass that array as an argument, or make it inside, with np.zeros or np.array."
        )
    if (trace := trace_of(out)) is None:
        raise DefinitionError(f"A hand-built tensor never changes, so {out!r} cannot. {_FIX}")
    return trace


def merged(target: Tensor, value: Any, mask: Any) -> Tensor:
    """The value where the mask holds, and else the target."""
    operands = operands_of(mask, value, target)
    for operand in operands:
        _check_fit(operand, target, writable(target))
    return elementwise("where", operands, (BOOL, target.dtype, target.dtype), target.dtype)


def _check_fit(value: Any, target: Tensor, trace: Trace) -> None:
    sizing = Sizing(trace)
    if isinstance(value, Tensor) and not stretches(value.extents, target.extents, sizing):
        raise DefinitionError(
            f"Cannot write shape {sizing.show(value.extents)} into {label(target)} of shape "
            f"{sizing.show(target.extents)}. Give the value a shape that broadcasts to that."
        )


def fitted(value: Any, target: Tensor) -> Any:
    """A value for an assignment, which may have more leading axes of size 1 than its target."""
    [_, value] = operands_of(target, value)
    if isinstance(value, Tensor) and value.ndim > target.ndim:
        extra = value.extents[: value.ndim - target.ndim]
        value = squeeze(value, range(len(extra))) if set(extra) == {1} else value
    _check_fit(value, target, writable(target))
    return value


def write(target: Tensor, value: Any, *, is_fresh: bool = False) -> None:
    """Set all of a tensor. A value that ``is_fresh`` has no other name, so it is the version."""
    trace = writable(target)
    memory, value = trace.memory, fitted(value, target)
    target = _with_certain_owner(target, trace)
    links, owner = memory.links(target), memory.owner(target)
    memory.is_written = True
    if 0 in target.extents or _is_in_place_already(target, value, trace):
        return
    shape, place = target.extents, tuple(coordinates(target.extents))
    for link in links:
        if not isinstance(link, Take) and (read := viewed(link)) is not None:
            at = {coordinate(k): index for k, index in enumerate(place)}
            place = tuple(index.xreplace(at) for index in read)
            continue
        whole = _patched(memory.current(link.outputs[0]), shape, place, value, is_fresh)
        value, is_fresh = _undone(link, whole, memory.current(parent(link))), True
        shape, place = value.extents, tuple(coordinates(value.extents))
    memory.write(owner, _patched(memory.current(owner), shape, place, value, is_fresh))


def patched(view: Tensor, value: Tensor) -> Tensor:
    """The tensor that a slice was taken from, with the value in place of that. Nothing changes."""
    assert view._origin is not None
    [base], place = view._origin.producers, viewed(view._origin)
    assert place is not None
    value = fitted(value, view)
    return base if 0 in view.extents else _patched(base, view.extents, place, value, True)


def _with_certain_owner(target: Tensor, trace: Trace) -> Tensor:
    """The tensor as it is now, once it is known what a write to it would change."""
    memory = trace.memory
    if (owner := memory.owner(target))._origin is None and owner not in memory.latest:
        if owner in trace.constants:
            writable(trace.constants[owner])
        trace.before_write(owner)
    target = memory.current(target)
    for link in memory.links(target):
        if isinstance(link, Expand) or getattr(link, "function", "") in ("diagonal", "window"):
            raise DefinitionError(f"{target!r} is a read-only view, as in NumPy. Write to a copy.")
        if not memory.is_certain(link):
            if memory.owner(target)._origin is None:
                raise DefinitionError(
                    f"{target!r} comes from an argument by a reshape or another dtype, which may "
                    "give a view or a copy. Write to the argument as it is, or to a .copy()."
                )
            memory.detach(link.outputs[0])
            break
    return target


def _is_in_place_already(target: Tensor, value: Any, trace: Trace) -> bool:
    """Python ends ``y[1:] += z`` by assigning that view to itself."""
    memory = trace.memory
    if not isinstance(value, Tensor) or memory.owner(value) is not memory.owner(target):
        return False

    def path(tensor: Tensor) -> list[Any]:
        links = memory.links(tensor)
        return [(*map(id, x.operands[:-1]), viewed(x), x.outputs[0].extents) for x in links]

    return value.dtype == target.dtype and path(value) == path(target)


def _undone(link: Operation, value: Tensor, source: Tensor) -> Tensor:
    """The source of a reshape or of a row, given the new value of that."""
    if not isinstance(link, Take):
        return reshape(value, source.extents)
    *indices, read = link.sources
    own = Source(tuple(coordinates(value.extents)))
    patch = Patch(value.extents, (*indices, own), read.coordinates, link.indices, "assign")
    return scattered(source, [*link.operands[:-1], value], patch)


def _patched(
    base: Tensor, shape: Shape, place: Sequence[Expr], value: Any, is_fresh: bool
) -> Tensor:
    """The base, with the value in the part of this shape that is at these coordinates."""
    sizing, here = Sizing(base), coordinates(base.extents)
    is_tensor = isinstance(value, Tensor)
    if (
        tuple(place) == tuple(here)
        and len(shape) == base.ndim
        and stretches(base.extents, shape, sizing)
    ):
        is_whole = (
            is_tensor and value.dtype == base.dtype and stretches(shape, value.extents, sizing)
        )
        return value if is_fresh and is_whole else merged(base, value, True)
    if is_tensor and supported(value.dtype) != supported(base.dtype):
        value = astype(value, base.dtype)
    position, inside = _inverse(place, shape, here, base.extents, sizing)
    read = coordinates(shape)[len(shape) - value.ndim :] if is_tensor else []
    read = [
        S.Zero if n == 1 else i
        for i, n in zip(read, value.extents if is_tensor else (), strict=True)
    ]
    chosen = Source(tuple(index.xreplace(position) for index in read), inside)
    if inside is true:
        return remap(
            "assign", base.extents, base.dtype, [Choice(value, chosen.coordinates)], sizing
        )
    operands = value if is_tensor else number_as(value, base.dtype), base
    patch = Patch(shape, (Source(tuple(read)),), tuple(place))
    output = fresh(base.extents, base.dtype, [base])
    define(Assign((output,), operands, "assign", (chosen, Source(tuple(here))), patch))
    return output


def _inverse(
    place: Sequence[Expr], shape: Shape, here: Sequence[Expr], extents: Shape, sizing: Sizing
) -> tuple[dict[Expr, Expr], Condition]:
    """For an element of the base, its coordinates in the part, and whether it is in that.

    Each coordinate of the base is a first one, plus a step for each of some of the part's axes. If
    there are several, they are digits, since each step is longer than all the shorter ones reach.
    """
    position, tests = dict[Expr, Expr](), list[Condition]()
    for index, own, size in zip(place, here, extents, strict=True):
        axes = {
            i: n for i, n in zip(coordinates(shape), shape, strict=True) if n != 1 and index.has(i)
        }
        first = index.xreplace(dict.fromkeys(axes, S.Zero))
        steps = {i: int(index.xreplace({j: S(int(i == j)) for j in axes}) - first) for i in axes}
        rest = own - first - sum(min(step, 0) * (axes[i] - 1) for i, step in steps.items())
        for i in sorted(axes, key=lambda i: -abs(steps[i])):
            gap = abs(steps[i])
            is_all = len(axes) == gap == 1 and sizing.canonical(axes[i] - size) == 0
            tests += [] if is_all else [within(rest, axes[i] * gap, 1, 1)]
            position[i] = Div(rest, gap) if steps[i] > 0 else axes[i] - 1 - Div(rest, gap)
            rest = Mod(rest, gap)
        tests.append(equal(rest, 0))
    return position, all_of(*tests)
