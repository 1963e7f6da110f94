"""The output whose loops can serve a whole pointwise fusion."""

from dataclasses import dataclass
from functools import lru_cache

from fusersym.analysis import root_map, spanning_tree
from fusersym.analysis.roots import inverse
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Tensor
from fusersym.ir.operations import Placement
from fusersym.schedule import Schedule


@dataclass(frozen=True)
class Reference:
    """An output, and the axis of it that each logical axis of each other tensor runs along."""

    tensor: Tensor
    places: dict[Tensor, Placement]

    @classmethod
    def of(cls, schedule: Schedule, output: Tensor) -> "Reference":
        """Follow the output's axes along the paths that propagation will take."""
        domains = schedule.domains
        place = {axis: position for position, axis in enumerate(domains[output].logical)}
        for known, new in spanning_tree(schedule, output):
            if schedule.fusion.graph.has_edge(known, new):
                mapping = root_map(schedule, known, new)
            else:
                mapping = inverse(root_map(schedule, new, known))
            place.update((mapping[axis], place[axis]) for axis in mapping if axis in place)
        places = {
            tensor: tuple(
                place[axis] if axis in place and size == output.extents[place[axis]] != 1 else None
                for axis, size in zip(domains[tensor].logical, tensor.extents, strict=True)
            )
            for tensor in schedule.fusion.tensors
        }
        return cls(output, places)

    def real_places(self, tensor: Tensor) -> list[int]:
        """The reference's axes along which a tensor varies, in the tensor's order."""
        return [place for place in self.places[tensor] if place is not None]

    def covers(self, tensor: Tensor) -> bool:
        """Whether each real axis of a tensor runs along one of the reference's."""
        return len(self.real_places(tensor)) == real_rank(tensor)


def real_rank(tensor: Tensor) -> int:
    return sum(size != 1 for size in tensor.extents)


@lru_cache(maxsize=256)
def find_reference(fusion: Fusion) -> Reference:
    """The earliest output with most real axes, among those that cover all the others.

    Every input in use feeds an output, so it is covered too.
    """
    schedule = Schedule(fusion)
    for output in sorted(fusion.outputs, key=real_rank, reverse=True):
        reference = Reference.of(schedule, output)
        if not (uncovered := [y for y in fusion.outputs if not reference.covers(y)]):
            return reference
    raise ScheduleError(
        f"No output has an axis for each axis of the others: {fusion.names[output]} lacks one of "
        f"{fusion.names[uncovered[0]]}. Make a fusion for each shape of output, as fs.fuse does."
    )
