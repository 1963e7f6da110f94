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
    """Pair the producer's logical axes with the consumer's roots.

    With ``exact``, leave out each broadcast that the consumer stretches to a real axis.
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
    return {
        axis: roots[place]
        for axis, place in zip(schedule.domains[producer].logical, placement, strict=True)
        if place is not None and not (exact and axis.is_broadcast != roots[place].is_broadcast)
    }


def inverse(mapping: AxisMap) -> AxisMap:
    return {image: axis for axis, image in mapping.items()}
