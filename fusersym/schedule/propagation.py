"""Copy one tensor's loops through the fusion."""

from collections.abc import Collection
from dataclasses import replace

from fusersym.analysis import (
    replay_consumer_as_producer,
    replay_producer_as_consumer,
    spanning_tree,
)
from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.loops import LoopNest
from fusersym.analysis.roots import AxisMap, neighbour_map
from fusersym.errors import ScheduleError
from fusersym.ir import Tensor, TensorDomain
from fusersym.schedule.state import AnyState, State, locked
from fusersym.schedule.storage import padding

#: For each tensor that was reached, its leaf for each of the reference's.
Images = dict[Tensor, AxisMap]


def propagate(
    state: AnyState, reference: Tensor, position: int, skipped: set[Tensor], *, parallel: bool
) -> AnyState:
    within = {*state.fusion.tensors}.difference(skipped, *map(state.fusion.siblings, skipped))
    how = state, reference, position, within
    result, images = _as_they_are(*how) or copy_transforms(*how)
    for tensor in filter(images.__contains__, result._padding):
        padding(result, tensor)  # Padded loops must still be there.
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
    result = state._with(domains=domains)
    images = {reference: {leaf: leaf for leaf in domains[reference].leaves[:position]}}
    for known, new in spanning_tree(state, reference, position, within):
        if any(new is sibling for sibling in fusion.siblings(known)):
            domains[new], images[new] = domains[known], images[known]
            continue
        upwards = fusion.graph.has_edge(new, known)
        replay = replay_producer_as_consumer if upwards else replay_consumer_as_producer
        replayed = replay(result, new, known, _span(domains[known], images[known]))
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


def _as_they_are(
    state: AnyState, reference: Tensor, position: int, within: Collection[Tensor]
) -> tuple[AnyState, Images] | None:
    """The images, if every computed tensor has the reference's first leaves already, in order.

    Before and between them may be loops over axes that the reference lacks, unless they reduce.
    Inputs run no loops, so those are replayed in any case.
    """
    fusion, domains = state.fusion, dict(state.domains)
    result = state._with(domains=domains)
    images = {reference: {leaf: leaf for leaf in domains[reference].leaves[:position]}}
    related = {reference: set(domains[reference].axes)}
    for known, new in spanning_tree(state, reference, position, within):
        if any(new is sibling for sibling in fusion.siblings(known)):
            images[new], related[new] = images[known], related[known]
            continue
        span = _span(domains[known], images[known])
        try:
            if fusion.is_input(new):
                domains[new] = replay_producer_as_consumer(result, new, known, span).domain
            if fusion.graph.has_edge(new, known):
                match = BestEffortReplay.producer_as_consumer(result, new, known, span)
            else:
                match = BestEffortReplay.consumer_as_producer(result, new, known, span)
        except ScheduleError:
            return None
        domain, wanted = domains[new], {*match.targets} - match.target_forwarding.absent
        found = {a: match.leaf_image(b) for a, b in images[known].items() if b in wanted}
        images[new] = {leaf: image for leaf, image in found.items() if image is not None}
        facing = [b for a, b in neighbour_map(result, known, new).items() if a in related[known]]
        related[new] = domain.downstream(facing) | domain.upstream(facing)
        first = domain.leaves[: _span(domain, images[new])]
        if [a for a in first if a in related[new] or a.is_reduction] != [*found.values()]:
            return None
    return result, images


def _span(domain: TensorDomain, images: AxisMap) -> int:
    """How many leading loops it takes to include all the images."""
    return max((domain.leaves.index(leaf) + 1 for leaf in images.values()), default=0)


def _copy_parallel_types(state: AnyState, reference: Tensor, images: Images) -> AnyState:
    model, domains = state.domains[reference], dict(state.domains)
    optional = set(state._optional_vectors)
    for tensor, leaves in images.items():
        if domains[tensor] is model:
            continue
        copied = {leaves[leaf]: kind for leaf, kind in model.parallel.items() if leaf in leaves}
        if not _touches_global_memory(state, tensor):
            copied = {leaf: k for leaf, k in copied.items() if not k.is_vector}
        own = domains[tensor].parallel
        optional.update(leaf for leaf, k in copied.items() if k.is_vector and k != own.get(leaf))
        kept = {leaf: k for leaf, k in own.items() if not any(map(k.excludes, copied.values()))}
        updated = replace(domains[tensor], parallel=kept | copied)
        domains.update(dict.fromkeys((tensor, *state.fusion.siblings(tensor)), updated))
    return state._with(domains=domains, _optional_vectors=frozenset(optional))


def _touches_global_memory(state: State, tensor: Tensor) -> bool:
    fusion = state.fusion
    outputs = (tensor, *fusion.siblings(tensor))
    return any(fusion.is_output(y) for y in outputs) or any(
        map(fusion.is_input, fusion.producers(tensor))
    )
