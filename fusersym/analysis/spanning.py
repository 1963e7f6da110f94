"""The paths along which one tensor's schedule reaches the others with least loss."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count

from fusersym.analysis.roots import AxisMap, Scheduled, neighbour_map
from fusersym.ir import IterDomain, Tensor, TensorDomain, TensorRef


@dataclass(frozen=True)
class Image:
    """The axes of a tensor that carry one axis of the reference, and whether they carry it all."""

    axes: frozenset[IterDomain]
    whole: bool = True


def spanning_tree(
    schedule: Scheduled,
    reference: TensorRef,
    position: int | None = None,
    within: Collection[Tensor] | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """The edges ``(known, new)`` of a tree grown from ``reference`` by Prim's algorithm.

    It follows the roots of the reference's first ``position`` leaves. The best path preserves
    most of them, then most of them whole, then most as real axes. A path that preserves none
    ends, and so does one that leaves ``within``. Siblings are reached together.
    """
    fusion, domains = schedule.fusion, schedule.domains
    start = fusion[reference]
    needed = domains[start].upstream(domains[start].leaves[:position])
    own = domains[start].logical if domains[start].frozen else domains[start].root
    images = [Image(frozenset({axis})) for axis in own if axis in needed]

    arrival = count()
    queue = [((0, 0, 0, False), next(arrival), start, start, images)]
    visited: set[Tensor] = set()
    while queue:
        _, _, known, tensor, images = heapq.heappop(queue)
        if tensor in visited:
            continue
        group = (tensor, *fusion.siblings(tensor))
        visited.update(group)
        if tensor is not start:
            yield known, tensor
        yield from ((tensor, sibling) for sibling in group[1:])
        for member in group:
            for other in (*fusion.producers(member), *fusion.consumers(member)):
                if other in visited or (within is not None and other not in within):
                    continue
                upwards = fusion.graph.has_edge(other, member)
                mapping = neighbour_map(schedule, member, other)
                moved = (_follow(image, domains[member], mapping, upwards) for image in images)
                if kept := [image for image in moved if image.axes]:
                    # On a tie, lose an axis towards a producer, where a merge can be forwarded.
                    loss = *_loss(kept), not upwards and len(kept) < len(images)
                    heapq.heappush(queue, (loss, next(arrival), member, other, kept))


def _follow(image: Image, domain: TensorDomain, mapping: AxisMap, upwards: bool) -> Image:
    """Carry an image through a tensor's frozen transforms, and across to a neighbour."""
    axes = image.axes
    if domain.frozen:
        facing = domain.root if upwards else domain.logical
        axes = frozenset(facing) & (domain.upstream(axes) | domain.downstream(axes))
    found = frozenset(mapping[axis] for axis in axes if axis in mapping)
    return Image(found, image.whole and len(found) == len(axes))


def _loss(images: list[Image]) -> tuple[int, int, int]:
    real = sum(not all(axis.is_broadcast for axis in image.axes) for image in images)
    return -len(images), -sum(image.whole for image in images), -real
