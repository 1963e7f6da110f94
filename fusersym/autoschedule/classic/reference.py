"""The output whose loops can serve a whole pointwise fusion."""

from dataclasses import dataclass

import networkx as nx

from fusersym.analysis import root_map, spanning_tree
from fusersym.analysis.roots import neighbour_map
from fusersym.autoschedule.cutting.segments import Segment
from fusersym.autoschedule.steps import real_axes
from fusersym.caches import cached_on_argument
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, IterDomain, Tensor
from fusersym.ir.tensor import Placement
from fusersym.schedule import Schedule


@dataclass(frozen=True)
class Reference:
    """An output, and how the axes of the other tensors relate to its own.

    Attributes:
        places: for each axis of each tensor, the axis of the output that it runs along.
        reshaped: for an axis that reshapes tie to some of the output's, those axes.
    """

    tensor: Tensor
    places: dict[Tensor, Placement]
    reshaped: dict[IterDomain, set[int]]

    @classmethod
    def of(cls, schedule: Schedule, output: Tensor) -> "Reference":
        """Follow the output's axes along the paths that propagation will take."""
        domains = schedule.domains
        own = {axis: position for position, axis in enumerate(domains[output].shown)}
        place = dict(own)
        for known, new in spanning_tree(schedule, output):
            mapping = neighbour_map(schedule, known, new)
            place.update((mapping[axis], place[axis]) for axis in mapping if axis in place)
        places = {
            tensor: tuple(
                place[axis] if axis in place and size == output.extents[place[axis]] != 1 else None
                for axis, size in zip(domains[tensor].shown, tensor.extents, strict=True)
            )
            for tensor in schedule.fusion.tensors
        }
        tied = [(group, {own[a] for a in group if a in own}) for group in _reshaped(schedule)]
        return cls(output, places, {axis: axes for group, axes in tied if axes for axis in group})

    @property
    def cuts(self) -> list[int]:
        """The axes before which a 2D schedule may cut without parting what a reshape ties."""
        spans = {(min(axes), max(axes)) for axes in self.reshaped.values()}
        cuts = range(1, len(self.tensor.extents))
        return [cut for cut in cuts if not any(low < cut <= high for low, high in spans)]

    def real_places(self, tensor: Tensor) -> list[int]:
        """The reference's axes along which a tensor varies, in the tensor's order."""
        return [place for place in self.places[tensor] if place is not None]

    def covers(self, tensor: Tensor) -> bool:
        """Whether each real axis of a tensor is the reference's, or is reshaped from them."""
        places, axes = self.places[tensor], tensor.domain.shown
        return all(places[k] is not None or axes[k] in self.reshaped for k in real_axes(tensor))


def _reshaped(schedule: Schedule) -> list[set[IterDomain]]:
    """The sets of axes that root maps and at least one frozen transform connect."""
    frozen = [step for domain in schedule.domains.values() for step in domain.frozen]
    graph = nx.Graph([(a, b) for step in frozen for a in step.inputs for b in step.outputs])
    for edge in schedule.fusion.graph.edges if frozen else ():
        graph.add_edges_from(root_map(schedule, *edge, exact=True).items())
    touched = {step.inputs[0] for step in frozen}
    return [group for group in nx.connected_components(graph) if group & touched]


def real_rank(tensor: Tensor) -> int:
    return len(real_axes(tensor))


@cached_on_argument
def find_reference(fusion: Fusion) -> Reference:
    """The earliest output with most real axes, among those that cover all the others.

    Every input in use feeds an output, so it is covered too.
    """
    schedule = Schedule(fusion)
    for tensor in fusion.computed:
        if folded := [
            k for k, a in enumerate(tensor.domain.root) if a.is_reduction and a.extent != 1
        ]:
            raise ScheduleError(
                f"The classic scheduler is for pointwise fusions, but {fusion.names[tensor]} "
                f'reduces axis {folded[0]}. Use scheduler="auto".'
            )
    for output in sorted(fusion.outputs, key=real_rank, reverse=True):
        reference = Reference.of(schedule, output)
        if not (uncovered := [y for y in fusion.outputs if not reference.covers(y)]):
            return reference
    raise ScheduleError(
        f"No output has an axis for each axis of the others: {fusion.names[output]} lacks one of "
        f"{fusion.names[uncovered[0]]}. Make a fusion for each shape of output, as fs.fuse does."
    )


@cached_on_argument
def by_reference(fusion: Fusion) -> tuple[Fusion, ...]:
    """Group the outputs under those whose axes cover them. Shared producers are recomputed."""
    groups, pending = [], sorted(fusion.outputs, key=real_rank, reverse=True)
    while pending:
        reference = Reference.of(Schedule(fusion), pending[0])
        group = {y for y in pending if y is pending[0] or reference.covers(y)}
        groups.append([y for y in fusion.outputs if y in group])
        pending = [y for y in pending if y not in group]
    if len(groups) == 1:
        return (fusion,)
    reason = "no output has an axis for each axis of the others"
    parts = (Segment(fusion, fusion.operations, ys, fusion.names, reason) for ys in groups)
    # An output may have been covered only by way of operations that went to another group.
    return tuple(piece for part in parts for piece in by_reference(part))


def recompute_misfits(schedule: Schedule, reference: Tensor) -> Schedule:
    """Recompute each tensor that cannot share the reference's loops, and all that it reads.

    In ``a[:, None] + a[None, :]``, the axis of ``a`` runs along both axes of the output.
    """
    fusion, places = schedule.fusion, Reference.of(schedule, reference).places
    misfits: dict[Tensor, None] = {}

    def fits(tensor: Tensor, consumer: Tensor) -> bool:
        operation, domain = fusion.definition(consumer), schedule.domains[consumer]
        theirs = dict(zip(domain.shown, places[consumer], strict=True))
        placement, reach = operation.placement(tensor), operation.reach(tensor)
        return consumer not in misfits and all(
            (place := placement[k]) is not None
            and places[tensor][k] is not None
            and places[tensor][k] == theirs.get(domain.root[place])
            and not any(reach[k])
            for k in real_axes(tensor)
        )

    for tensor in reversed(fusion.computed):
        if not all(fits(tensor, consumer) for consumer in fusion.consumers(tensor)):
            misfits[tensor] = None
    return schedule.recompute(*misfits) if misfits else schedule
