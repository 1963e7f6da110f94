"""Primitives that change one tensor's loops: split, merge, swizzle, reorder and parallelize."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusersym.analysis.loops import LoopNest
from fusersym.errors import FormulaError, ScheduleError
from fusersym.ir import (
    IterDomain,
    MemoryType,
    Merge,
    ParallelType,
    Scalar,
    Split,
    Swizzle,
    SwizzleMode,
    Tensor,
)
from fusersym.ir.offsets import OffsetSplit, Trim
from fusersym.schedule.assumptions import known_symbols
from fusersym.schedule.permutations import Described, kind_of
from fusersym.schedule.state import AnyState, State, locked, with_domains, wrap
from fusersym.schedule.storage import with_padding_moved
from fusersym.symbolic import Context, formula, less, matched_by_name, symbol, to_expr

_CONSTANT = (ParallelType.Unroll, ParallelType.Group, ParallelType.Mma)


def split(
    state: AnyState, tensor: Tensor, axis: int, factor: Any, *, inner: bool, partial: bool
) -> AnyState:
    axis = wrap(state, tensor, axis)
    leaf = _free_leaf(state, tensor, axis, "split")
    try:
        factor = to_expr(_size_of(state, factor))
    except FormulaError as error:
        name = state.fusion.names[tensor]
        raise ScheduleError(f"Cannot split axis {axis} of {name}. {error}") from None
    if factor.free_symbols:
        factor = matched_by_name(factor, known_symbols(state))
    if not (factor > 0 if factor.is_Integer else Context({}, state.facts).proves(less(0, factor))):
        raise ScheduleError(
            f"Cannot split axis {axis} of {state.fusion.names[tensor]} by {formula(factor)}: "
            "a factor must be at least 1. Use a positive one, or assume() that it is."
        )
    step = Split.of(leaf, factor, inner=inner)
    if partial and (leaf.start or leaf.stop):
        step = OffsetSplit.like(step).trimmed(Trim(leaf.start, leaf.stop))
    return with_domains(state, {tensor: state.domains[tensor].transformed(step)})


def _size_of(state: State, factor: Any) -> Any:
    """An integer input is the size of the same name, which each call binds to its value."""
    if not isinstance(factor, Scalar) or all(factor is not x for x in state.fusion.inputs):
        return factor
    taken = {size.name for size in state.fusion.size_symbols}
    if np.dtype(factor.kind).kind not in "iu" or factor.name in taken:
        raise FormulaError(f"The scalar {factor.name} must be an integer, and not a size's name.")
    return symbol(factor.name)


def merge(state: AnyState, tensor: Tensor, axis: int, other: int | None) -> AnyState:
    axis = wrap(state, tensor, axis)
    other = wrap(state, tensor, axis + 1 if other is None else other)
    if axis == other:
        raise ScheduleError(
            f"Cannot merge axis {axis} of {state.fusion.names[tensor]} with itself. "
            "Name two different axes."
        )
    outer, inner = (_free_leaf(state, tensor, k, "merge") for k in sorted((axis, other)))
    if not Merge.allows(outer, inner):
        raise ScheduleError(
            f"Cannot merge axes {axis} and {other} of {state.fusion.names[tensor]}: only one of "
            "them is a reduction. Merge reductions with reductions, and the rest with the rest."
        )
    return with_domains(state, {tensor: state.domains[tensor].transformed(Merge.of(outer, inner))})


def swizzle(
    state: AnyState, tensor: Tensor, given: Described, axes: tuple[int, int], mode: SwizzleMode
) -> AnyState:
    axes = wrap(state, tensor, axes[0]), wrap(state, tensor, axes[1])
    domain, name = state.domains[tensor], state.fusion.names[tensor]
    for axis in axes:
        _check_unshared(state, tensor, axis, "swizzle")
        _check_not_loop_swizzled(state, tensor, axis, "swizzle")
    x, y = (domain.leaves[axis] for axis in axes)
    kind = kind_of(given, x.extent, y.extent)
    sources = [axis for axis in domain.axes if axis in domain.upstream([x, y])]
    if x is y or any(axis.is_broadcast or axis.is_reduction for axis in sources):
        needs = "two different axes that come from no broadcast and no reduction"
    elif mode is SwizzleMode.Data and state.memory_type(tensor) is MemoryType.Global:
        needs = f"memory of its own. Swizzle a cache of {name}, or use mode='loop'"
    else:
        needs = kind.requirement(x.extent, y.extent) or ""
    if needs:
        raise ScheduleError(
            f"Cannot swizzle axes {axes[0]} and {axes[1]} of {name} {domain}: "
            f"a {mode.value} swizzle by {kind} needs {needs}."
        )
    step = Swizzle.of(x, y, kind, mode)
    renamed = dict(zip(step.inputs, step.outputs, strict=True))
    parallel = {renamed.get(leaf, leaf): how for leaf, how in domain.parallel.items()}
    state = with_padding_moved(state, renamed)
    return with_domains(state, {tensor: replace(domain.transformed(step), parallel=parallel)})


def reorder(state: AnyState, tensor: Tensor, order: Mapping[int, int] | Sequence[int]) -> AnyState:
    domain, name = state.domains[tensor], state.fusion.names[tensor]
    rank = len(domain.leaves)
    if not isinstance(order, Mapping | Sequence) and getattr(order, "ndim", 0) != 1:
        raise ScheduleError(
            f"Cannot reorder {name} by {order!r}. Pass {{old: new}}, or a list of all the axes."
        )
    if not isinstance(order, Mapping) and len(order) != rank:
        raise ScheduleError(
            f"Cannot reorder {name} by {list(order)}: a list must name all {rank} axes. "
            "To move only some, pass {old: new}."
        )
    pairs = order.items() if isinstance(order, Mapping) else zip(order, range(rank), strict=True)
    moves = [(wrap(state, tensor, old), wrap(state, tensor, new)) for old, new in pairs]
    for side in zip(*moves, strict=True):
        if repeated := [axis for axis in side if side.count(axis) > 1]:
            raise ScheduleError(
                f"Cannot reorder {name} by {order}: axis {repeated[0]} is named twice. "
                "Name each axis at most once on each side."
            )
    placed = {new: old for old, new in moves}
    others = (old for old in range(rank) if old not in placed.values())
    new_to_old = [placed[new] if new in placed else next(others) for new in range(rank)]
    for new, old in enumerate(new_to_old):
        if new != old:
            _check_unshared(state, tensor, old, "reorder")
    leaves = tuple(domain.leaves[old] for old in new_to_old)
    return with_domains(state, {tensor: replace(domain, leaves=leaves)})


def parallelize(state: AnyState, tensor: Tensor, axis: int, kind: ParallelType) -> AnyState:
    axis, domain = wrap(state, tensor, axis), state.domains[tensor]
    leaf, where = domain.leaves[axis], f"axis {axis} of {state.fusion.names[tensor]}"
    if (kind.is_vector or kind in _CONSTANT) and not leaf.extent.is_Integer:
        raise ScheduleError(
            f"Cannot {kind.value} {where}: its extent {formula(leaf.extent)} is not a constant. "
            "Split it by a constant first, and use the inner axis."
        )
    if kind.is_vector and int(leaf.extent).bit_count() != 1:
        raise ScheduleError(
            f"Cannot vectorize {where}: its extent {leaf.extent} is not a power of two. "
            "Split it by 2, 4, 8 or 16, or use Unroll."
        )
    if kind.is_hardware or kind.is_vector:
        for other, sibling in enumerate(domain.leaves):
            if other != axis and domain.parallel_type(sibling).excludes(kind):
                raise ScheduleError(
                    f"Cannot make {where} {kind}: axis {other} is {kind} already, and one index "
                    "cannot run two loops. Merge the two axes, or use another type."
                )
    parallel = {
        a: k for a, k in {**domain.parallel, leaf: kind}.items() if k != ParallelType.Serial
    }
    result = with_domains(state, {tensor: replace(domain, parallel=parallel)})
    if axis < locked(state, tensor):
        LoopNest(result)  # The other members of the loop must agree.
    return result._with(_optional_vectors=state._optional_vectors - {leaf})


def _free_leaf(state: State, tensor: Tensor, axis: int, verb: str) -> IterDomain:
    """A leaf that may be consumed by a transform."""
    _check_unshared(state, tensor, axis, verb)
    _check_not_loop_swizzled(state, tensor, axis, verb)
    domain = state.domains[tensor]
    if (leaf := domain.leaves[axis]) in domain.parallel:
        raise ScheduleError(
            f"Cannot {verb} axis {axis} of {state.fusion.names[tensor]}: it is "
            f"{domain.parallel[leaf]} already. Split and merge first, then parallelize."
        )
    for padded in (t for t, lengths in state._padding.items() if leaf in lengths):
        raise ScheduleError(
            f"Cannot {verb} axis {axis} of {state.fusion.names[padded]}: it is padded. "
            "Split and merge first, then pad."
        )
    return leaf


def _check_not_loop_swizzled(state: State, tensor: Tensor, axis: int, verb: str) -> None:
    domain = state.domains[tensor]
    step = domain.definition(domain.leaves[axis])
    if isinstance(step, Swizzle) and step.mode is SwizzleMode.Loop:
        raise ScheduleError(
            f"Cannot {verb} axis {axis} of {state.fusion.names[tensor]}: a loop swizzle permutes "
            "loops, so its axes must stay loops. Swizzle last."
        )


def _check_unshared(state: State, tensor: Tensor, axis: int, verb: str) -> None:
    if axis < locked(state, tensor):
        raise ScheduleError(
            f"Cannot {verb} axis {axis} of {state.fusion.names[tensor]}: inlining shares that "
            "loop with another tensor. Transform first, then inline."
        )
