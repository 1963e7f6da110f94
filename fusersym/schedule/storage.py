"""Primitives that choose how a tensor is stored."""

from collections.abc import Mapping
from numbers import Integral

from fusersym.errors import ScheduleError
from fusersym.ir import IterDomain, MemoryType, Reduction, Scan, Tensor
from fusersym.schedule.state import AnyState, State, wrap


def memory(state: AnyState, tensor: Tensor, kind: MemoryType) -> AnyState:
    if kind is state.memory_type(tensor):
        return state
    _check_on_chip(state, tensor, f"put {state.fusion.names[tensor]} in {kind.value} memory")
    if kind is MemoryType.Global:
        raise ScheduleError(
            f"Cannot put {state.fusion.names[tensor]} in global memory: only inputs and outputs "
            "are there. Make it an output of the fusion, or use 'shared' or 'local'."
        )
    return state._with(_in_shared_memory=state._in_shared_memory ^ {tensor})


def double_buffer(state: AnyState, tensor: Tensor) -> AnyState:
    name = state.fusion.names[tensor]
    _check_on_chip(state, tensor, f"double-buffer {name}")
    if isinstance(state.fusion.definition(tensor).core, Reduction | Scan):
        raise ScheduleError(
            f"Cannot double-buffer {name}: it is a reduction or a scan, not a load. "
            "Double-buffer a cache of what it reads."
        )
    return state._with(_double_buffered=state._double_buffered | {tensor})


def compact(state: AnyState, tensor: Tensor) -> AnyState:
    _check_on_chip(state, tensor, f"compact {state.fusion.names[tensor]}")
    return state._with(_compact=state._compact | {tensor})


def pad(state: AnyState, tensor: Tensor, axis: int, by: int) -> AnyState:
    axis, domain = wrap(state, tensor, axis), state.domains[tensor]
    leaf, action = domain.leaves[axis], f"pad axis {axis} of {state.fusion.names[tensor]}"
    _check_on_chip(state, tensor, action)
    if not isinstance(by, Integral) or by < 0:
        raise ScheduleError(f"Cannot {action} by {by!r}. Give an integer of at least 0.")
    if leaf.is_broadcast or leaf.is_reduction or domain.parallel_type(leaf).is_block:
        raise ScheduleError(
            f"Cannot {action} {domain}: no buffer spans a broadcast, a reduction or blocks. "
            "Pad the axis that runs along a row of the tile."
        )
    lengths = dict(state._padding.get(tensor, {}))
    if by:
        lengths[leaf] = lengths.get(leaf, 0) + int(by)
    return state._with(_padding={**state._padding, tensor: lengths})


def padding(state: State, tensor: Tensor) -> dict[int, int]:
    """By how much each loop of a tensor is longer in storage, by position."""
    leaves, lengths = state.domains[tensor].leaves, state._padding.get(tensor, {})
    if lost := [leaf for leaf in lengths if leaf not in leaves]:
        raise ScheduleError(
            f"Cannot pad the axis {lost[0]} of {state.fusion.names[tensor]}: its loops have since "
            f"become {state.domains[tensor]}. Cache, transform and propagate first, then pad."
        )
    return {k: lengths[leaf] for k, leaf in enumerate(leaves) if leaf in lengths}


def with_padding_moved(state: AnyState, moved: Mapping[IterDomain, IterDomain]) -> AnyState:
    """Keep the padding of leaves that others take the place of."""
    padded = state._padding.items()
    return state._with(_padding={t: {moved.get(a, a): n for a, n in x.items()} for t, x in padded})


def _check_on_chip(state: State, tensor: Tensor, action: str) -> None:
    if state.memory_type(tensor) is MemoryType.Global:
        raise ScheduleError(
            f"Cannot {action}: an input or output is in global memory. "
            "Use a copy of it, made with cache_after() or cache_before()."
        )
