"""Rewrite one tensor's loops to be those of a neighbour."""

from dataclasses import dataclass, replace

from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.replay import ReplayTransformations
from fusersym.analysis.roots import AxisMap, Scheduled
from fusersym.ir import Swizzle, TensorDomain, TensorRef, Transform


@dataclass(frozen=True)
class Replayed:
    """A rewritten domain. ``images`` takes the model's leaves to its first leaves, in order."""

    domain: TensorDomain
    images: AxisMap

    @property
    def position(self) -> int:
        return len(self.images)


def replay_producer_as_consumer(
    schedule: Scheduled, producer: TensorRef, consumer: TensorRef, position: int | None = None
) -> Replayed:
    """The producer's domain, made to start with the consumer's first ``position`` loops."""
    return _rewrite(BestEffortReplay.producer_as_consumer(schedule, producer, consumer, position))


def replay_consumer_as_producer(
    schedule: Scheduled, consumer: TensorRef, producer: TensorRef, position: int | None = None
) -> Replayed:
    """The consumer's domain, made to start with the producer's first ``position`` loops.

    It leaves out those that conflict with the consumer's frozen transforms.
    """
    return _rewrite(
        BestEffortReplay.consumer_as_producer(schedule, consumer, producer, position, strict=False)
    )


def _rewrite(match: BestEffortReplay) -> Replayed:
    """Keep what matches, replay what is missing, then keep what else still applies."""
    model, domain = match.target, match.replay
    absent = match.target_forwarding.absent
    images = {leaf: match.leaf_image(leaf) for leaf in match.targets if leaf not in absent}
    if tuple(images.values()) == domain.leaves[: len(images)]:
        return Replayed(domain, dict(zip(images, domain.leaves, strict=False)))

    agreed = {axis for axis in match.leaves if domain.use(axis) not in domain.frozen}
    kept = domain.history([*domain.logical, *agreed])
    frontier = {axis: image for axis, image in match.map.items() if image in agreed}
    for swizzle in (step for step in kept if isinstance(step, Swizzle)):
        # A swizzle that is kept for one of its axes has consumed the other one too.
        outputs = dict(zip(swizzle.inputs, swizzle.outputs, strict=True))
        frontier = {axis: outputs.get(image, image) for axis, image in frontier.items()}
    fresh = ReplayTransformations(model, match.targets, frontier, absent=absent)
    first = {leaf: fresh.map[leaf] for leaf in match.targets if leaf in fresh.map}

    steps: list[Transform] = [*kept, *fresh.transforms]
    free = dict.fromkeys([*domain.root, *(axis for step in steps for axis in step.outputs)])
    for axis in (axis for step in steps for axis in step.inputs):
        del free[axis]
    forwards = match.replay_forwarding.map
    for step in domain.transforms:
        # The new leading loops may still go through a swizzle, or a merge that is forwarded over.
        if all(a in free and (a in forwards or a not in first.values()) for a in step.inputs):
            steps.append(step)
            free = dict.fromkeys([*(a for a in free if a not in step.inputs), *step.outputs])
            first = {leaf: forwards[a] if a in step.inputs else a for leaf, a in first.items()}
    free = {axis: None for axis in free if axis not in first.values()}

    # What is left follows the model's order where it has a counterpart, and else its own.
    leaves = (*first.values(), *free)
    result = replace(domain, leaves=leaves, transforms=tuple(steps))
    if len(free) > 1:
        later = BestEffortReplay(
            model, result, match.roots, target_forwarding=match.target_forwarding, strict=False
        )
        order = [*first.values(), *map(later.leaf_image, model.leaves), *domain.leaves, *free]
        leaves = tuple(leaf for leaf in dict.fromkeys(order) if leaf and leaf in leaves)
    parallel = {leaf: kind for leaf, kind in domain.parallel.items() if leaf in leaves}
    return Replayed(replace(result, leaves=leaves, parallel=parallel), first)
