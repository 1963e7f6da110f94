"""Primitives that choose how a tensor is stored."""

from fusersym.errors import ScheduleError
from fusersym.ir import MemoryType, Reduction, Scan, Tensor
from fusersym.schedule.state import AnyState, State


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


def _check_on_chip(state: State, tensor: Tensor, action: str) -> None:
    if state.memory_type(tensor) is MemoryType.Global:
        raise ScheduleError(
            f"Cannot {action}: an input or output is in global memory. "
            "Use a copy of it, made with cache_after() or cache_before()."
        )
