"""Primitives that add a copy of a tensor, so that loads, arithmetic and stores can differ."""

from collections.abc import Iterable
from dataclasses import replace

from fusersym.analysis import replay_consumer_as_producer
from fusersym.errors import ScheduleError
from fusersym.ir import LoadStore, Operation, Tensor
from fusersym.ir.fusion import in_place_of, like
from fusersym.ir.operations import copy_into
from fusersym.ir.substitution import substitute
from fusersym.schedule.state import AnyState, State, check_new_names, locked, with_domains


def cache_after(state: AnyState, tensor: Tensor, name: str, instruction: str | None) -> AnyState:
    """``tensor -> consumers`` becomes ``tensor -> cache -> consumers``."""
    fusion = state.fusion
    if not fusion.consumers(tensor):
        raise ScheduleError(
            f"Cannot cache {fusion.names[tensor]} after it is made: nothing reads it. "
            "For an output, use cache_before()."
        )
    _check_not_inlined(state, tensor, state.domains[tensor].position)
    cache = _new_tensor(state, tensor, name)
    if instruction not in (None, "async", "matrix"):
        raise ScheduleError(
            f"Cannot copy {fusion.names[tensor]} by {instruction!r}. Use 'async' or 'matrix'."
        )
    load = LoadStore((cache,), (tensor,), instruction) if instruction else copy_into(cache, tensor)
    operations: list[Operation] = [load] if fusion.is_input(tensor) else []
    for op in fusion.operations:
        op = op.reading(tensor, cache) if tensor in {*op.producers} else op
        operations += [op, load] if tensor in {*op.outputs} else [op]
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
    if fusion.memory_of(tensor) is not tensor:
        raise ScheduleError(
            f"Cannot cache {fusion.names[tensor]} before it is made: it is written in place. "
            "Cache what it reads, with cache_after()."
        )
    if fusion.siblings(tensor):
        raise ScheduleError(
            f"Cannot cache {fusion.names[tensor]} before it is made: its operation has other "
            "outputs, on the same axes. Define the fusion with a .copy() of it instead."
        )
    # The cache takes over the operation, and so the axes. The copy gets a replay of the loops.
    cache, domain = _new_tensor(state, tensor, name), state.domains[tensor]
    domain = replace(domain, allocation=None)
    cache.domain = substitute(domain, {axis: replace(axis) for axis in domain.axes})
    operation = fusion.definition(tensor)
    stages = [replace(operation, outputs=(cache,)), copy_into(tensor, cache)]
    operations = [new for op in fusion.operations for new in (stages if op is operation else [op])]
    state = _rewired(state, operations, fusion.outputs, cache)
    state = with_domains(state, {tensor: in_place_of(tensor).domain})
    copy = replay_consumer_as_producer(state, tensor, cache)
    kinds = {copy.images[a]: kind for a, kind in cache.domain.parallel.items() if a in copy.images}
    return with_domains(state, {tensor: replace(copy.domain, parallel=kinds)})


def cache_fork(state: AnyState, tensor: Tensor, name: str) -> AnyState:
    """An output that is also read becomes an intermediate, and a copy of it the output."""
    fusion = state.fusion
    if not fusion.is_output(tensor) or not fusion.consumers(tensor):
        raise ScheduleError(
            f"Cannot fork {fusion.names[tensor]}: only an output that other tensors read can be "
            "forked. Use cache_after() or cache_before()."
        )
    _check_not_inlined(state, tensor, state.domains[tensor].position)
    check_new_names(state, tensor, [name])
    fork = in_place_of(tensor, name)
    outputs = [fork if y is tensor else y for y in fusion.outputs]
    state = _rewired(state, [*fusion.operations, copy_into(fork, tensor)], outputs, fork)
    return with_domains(state, {fork: replay_consumer_as_producer(state, fork, tensor).domain})


def _new_tensor(state: State, model: Tensor, name: str) -> Tensor:
    check_new_names(state, model, [name])
    return like(model, name)


def _rewired(
    state: AnyState, operations: Iterable[Operation], outputs: Iterable[Tensor], new: Tensor
) -> AnyState:
    fusion = state.fusion._rewired(operations, outputs, {**state.fusion.names, new: str(new.name)})
    return state._with(fusion=fusion, domains={**state.domains, new: new.domain})


def _check_not_inlined(state: State, tensor: Tensor, shared: int) -> None:
    if shared:
        raise ScheduleError(
            f"Cannot put a cache beside {state.fusion.names[tensor]}: inlining shares its axes "
            f"before {shared} with another tensor. Add caches first, then inline."
        )
