"""Copy one tensor's loops through the fusion."""

from collections.abc import Collection
from dataclasses import replace

from fusersym.analysis import (
    replay_consumer_as_producer,
    replay_producer_as_consumer,
    spanning_tree,
)
from fusersym.analysis.loops import LoopNest
from fusersym.analysis.roots import AxisMap
from fusersym.errors import ScheduleError
from fusersym.ir import ParallelType, Tensor
from fusersym.schedule.state import AnyState, State, changed, locked

#: For each tensor that was reached, its leaf for each of the reference's. They come first.
Images = dict[Tensor, AxisMap]


def propagate(state: AnyState, reference: Tensor, position: int, *, parallel: bool) -> AnyState:
    result, images = copy_transforms(state, reference, position)
    if parallel:
        result = _copy_parallel_types(result, reference, images)
    if any(domain.position for domain in result.domains.values()):
        LoopNest(result)  # Loops that were shared before must still agree.
    return result


def copy_transforms(
    state: AnyState, reference: Tensor, position: int, within: Collection[Tensor] | None = None
) -> tuple[AnyState, Images]:
    """Replay the reference's first leaves along the spanning tree."""
    fusion, domains = state.fusion, dict(state.domains)
    result = changed(state, domains=domains)
    images = {reference: {leaf: leaf for leaf in domains[reference].leaves[:position]}}
    for known, new in spanning_tree(state, reference, position, within):
        upwards = fusion.graph.has_edge(new, known)
        replay = replay_producer_as_consumer if upwards else replay_consumer_as_producer
        replayed = replay(result, new, known, len(images[known]))
        shared = locked(state, new)
        if replayed.domain.leaves[:shared] != domains[new].leaves[:shared]:
            raise ScheduleError(
                f"Cannot give {fusion.names[new]} the loops of {fusion.names[reference]}: "
                f"inlining shares its axes before {shared} with another tensor. "
                "Propagate first, then inline."
            )
        domains[new] = replayed.domain
        images[new] = {
            leaf: replayed.images[image]
            for leaf, image in images[known].items()
            if image in replayed.images
        }
    return result, images


def _copy_parallel_types(state: AnyState, reference: Tensor, images: Images) -> AnyState:
    model, domains = state.domains[reference], dict(state.domains)
    optional = set(state.optional_vectors)
    for tensor, leaves in images.items():
        if tensor is reference:
            continue
        copied = {leaves[leaf]: kind for leaf, kind in model.parallel.items() if leaf in leaves}
        if not _touches_global_memory(state, tensor):
            copied = {leaf: k for leaf, k in copied.items() if k is not ParallelType.Vectorize}
        own = domains[tensor].parallel
        optional.update(a for a, k in copied.items() if k is ParallelType.Vectorize != own.get(a))
        # A hardware index runs one loop of a tensor, so the copy takes it from any other.
        exclusive = {k for k in copied.values() if k.is_hardware or k is ParallelType.Vectorize}
        kept = {leaf: kind for leaf, kind in own.items() if kind not in exclusive}
        domains[tensor] = replace(domains[tensor], parallel=kept | copied)
    return changed(state, domains=domains, optional_vectors=frozenset(optional))


def _touches_global_memory(state: State, tensor: Tensor) -> bool:
    fusion = state.fusion
    return tensor in fusion.outputs or any(map(fusion.is_input, fusion.producers(tensor)))
