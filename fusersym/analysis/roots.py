"""Which axis of a producer is which axis of its consumer."""

from collections.abc import Mapping
from typing import Protocol

from fusersym.errors import DefinitionError
from fusersym.ir import Fusion, IterDomain, MemoryType, Tensor, TensorDomain, TensorRef

AxisMap = dict[IterDomain, IterDomain]


class Scheduled(Protocol):
    """All that the analyses ask of a schedule."""

    @property
    def fusion(self) -> Fusion: ...

    @property
    def domains(self) -> Mapping[Tensor, TensorDomain]: ...

    def memory_type(self, tensor: TensorRef) -> MemoryType: ...


def root_map(
    schedule: Scheduled, producer: TensorRef, consumer: TensorRef, *, exact: bool = False
) -> AxisMap:
    """Pair the producer's logical axes, less its reductions, with the consumer's roots.

    With ``exact``, leave out each broadcast that the consumer stretches to a real axis, and each
    axis that it reads at an offset.
    """
    fusion = schedule.fusion
    producer, consumer = fusion[producer], fusion[consumer]
    if not fusion.graph.has_edge(producer, consumer):
        raise DefinitionError(
            f"{fusion.name(consumer)} does not read {fusion.name(producer)}, so their axes are "
            "not paired. Name a producer, then one of its direct consumers."
        )
    roots = schedule.domains[consumer].root
    placement = fusion.definition(consumer).placement(producer)
    reach = fusion.definition(consumer).reach(producer)
    pairs = {}
    for axis, place, offsets in zip(
        schedule.domains[producer].shown, placement, reach, strict=True
    ):
        if place is not None and not axis.is_reduction:
            root = roots[place]
            alike = axis.is_trivial == root.is_trivial and not differ(axis, root)
            if not exact or (alike and offsets == (0, 0)):
                pairs[axis] = root
    return pairs


def differ(axis: IterDomain, root: IterDomain) -> bool:
    """Whether paired axes have different extents. If so, the difference is a constant."""
    return axis.extent != root.extent and (axis.extent - root.extent).is_Integer


def inverse(mapping: AxisMap) -> AxisMap:
    return {image: axis for axis, image in mapping.items()}


def neighbour_map(schedule: Scheduled, tensor: Tensor, other: Tensor) -> AxisMap:
    """From a tensor's axes to those of a producer, a consumer or a sibling."""
    graph = schedule.fusion.graph
    if graph.has_edge(other, tensor):
        return inverse(root_map(schedule, other, tensor))
    if graph.has_edge(tensor, other):
        return root_map(schedule, tensor, other)
    return {axis: axis for axis in schedule.domains[tensor].logical}
