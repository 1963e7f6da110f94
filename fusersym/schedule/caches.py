"""Primitives that add a copy of a tensor, so that loads, arithmetic and stores can differ."""

from collections.abc import Iterable
from dataclasses import replace

from fusersym.analysis import replay_consumer_as_producer, replay_producer_as_consumer
from fusersym.errors import ScheduleError
from fusersym.ir import Operation, Tensor, TensorDomain
from fusersym.ir.fusion import like
from fusersym.ir.operations import copy_into
from fusersym.schedule.state import AnyState, State, changed, locked, with_domains


def cache_after(state: AnyState, tensor: Tensor, name: str) -> AnyState:
    """``tensor -> consumers`` becomes ``tensor -> cache -> consumers``."""
    fusion = state.fusion
    if not fusion.consumers(tensor):
        raise ScheduleError(
            f"Cannot cache {fusion.names[tensor]} after it is made: nothing reads it. "
            "For an output, use cache_before()."
        )
    _check_not_inlined(state, tensor, state.domains[tensor].position)
    cache = _new_tensor(state, tensor, name)
    load = copy_into(cache, tensor)
    operations: list[Operation] = [load] if fusion.is_input(tensor) else []
    for op in fusion.operations:
        op = op.reading(tensor, cache) if tensor in op.producers else op
        operations += [op, load] if tensor in op.outputs else [op]
    state = _rewired(state, operations, fusion.outputs, cache)
    return with_domains(state, {cache: replay_consumer_as_producer(state, cache, tensor).domain})


def cache_before(state: AnyState, tensor: Tensor, name: str) -> AnyState:
    """``producers -> tensor`` becomes ``producers -> cache -> tensor``."""
    fusion = state.fusion
    if fusion.is_input(tensor):
        raise ScheduleError(
            f"Cannot cache {fusion.names[tensor]} before it is made: it is an input. "
            "Use cache_after()."
        )
    _check_not_inlined(state, tensor, locked(state, tensor))
    cache, operations = _new_tensor(state, tensor, name), []
    cache.domain = TensorDomain.of(replace(axis) for axis in state.domains[tensor].root)
    for op in fusion.operations:
        if tensor in op.outputs:
            outputs = tuple(cache if y is tensor else y for y in op.outputs)
            operations += [replace(op, outputs=outputs), copy_into(tensor, cache)]
        else:
            operations.append(op)
    state = _rewired(state, operations, fusion.outputs, cache)
    return with_domains(state, {cache: replay_producer_as_consumer(state, cache, tensor).domain})


def cache_fork(state: AnyState, tensor: Tensor, name: str) -> AnyState:
    """An output that is also read becomes an intermediate, and a copy of it the output."""
    fusion = state.fusion
    if tensor not in fusion.outputs or not fusion.consumers(tensor):
        raise ScheduleError(
            f"Cannot fork {fusion.names[tensor]}: only an output that other tensors read can be "
            "forked. Use cache_after() or cache_before()."
        )
    _check_not_inlined(state, tensor, state.domains[tensor].position)
    fork = _new_tensor(state, tensor, name)
    outputs = [fork if y is tensor else y for y in fusion.outputs]
    state = _rewired(state, [*fusion.operations, copy_into(fork, tensor)], outputs, fork)
    return with_domains(state, {fork: replay_consumer_as_producer(state, fork, tensor).domain})


def _new_tensor(state: State, model: Tensor, name: str) -> Tensor:
    if not isinstance(name, str) or name in state.fusion.names.values():
        raise ScheduleError(
            f"Cannot call the copy of {state.fusion.names[model]} {name!r}: "
            "give it a name that no other tensor has."
        )
    return like(model, name)


def _rewired(
    state: AnyState, operations: Iterable[Operation], outputs: Iterable[Tensor], new: Tensor
) -> AnyState:
    fusion = state.fusion.rewired(operations, outputs, {**state.fusion.names, new: str(new.name)})
    return changed(state, fusion=fusion, domains={**state.domains, new: new.domain})


def _check_not_inlined(state: State, tensor: Tensor, shared: int) -> None:
    if shared:
        raise ScheduleError(
            f"Cannot put a cache beside {state.fusion.names[tensor]}: inlining shares its axes "
            f"before {shared} with another tensor. Add caches first, then inline."
        )
