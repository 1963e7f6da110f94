"""How wide each global access in a Vectorize loop is, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.indexing.sites import Element, Site
from fusersym.ir import ParallelType, Tensor
from fusersym.symbolic import Condition, Expr, formula

VECTOR_BYTES = 16


@dataclass(frozen=True)
class VectorAccess:
    """An access to global memory in the Vectorize loop, at ``position``, of a site."""

    indexer: Indexer
    site: Site
    position: int
    element: Element
    address: Expr

    @property
    def tensor(self) -> Tensor:
        return self.element.tensor

    @property
    def lane(self) -> Symbol:
        return self.site.variables[self.position]

    @property
    def lanes(self) -> int:
        return int(self.indexer.ranges[self.lane])

    @property
    def widest(self) -> int:
        size = self.indexer.schedule.alignments.get(self.tensor, VECTOR_BYTES)
        return max(min(self.lanes, size // self.tensor.dtype.itemsize), 1)

    @property
    def is_optional(self) -> bool:
        schedule = self.indexer.schedule
        return schedule.domains[self.site.tensor].leaves[self.position] in schedule.optional_vectors

    def analyse(self, width: int) -> tuple[Pattern, tuple[Condition, ...]]:
        """The pattern of groups of ``width`` lanes, and the unproved facts that it needs."""
        lanes = Lanes(self.lane, width, self.site.context, frozenset(self.indexer.ranges))
        return lanes.pattern(self.address), tuple(lanes.needs)

    def proved_width(self) -> int:
        """The widest access that the known facts allow."""
        width = self.widest
        while width > 1 and self.analyse(width) != (Pattern.CONSECUTIVE, ()):
            width //= 2
        return width

    def requirements(self) -> tuple[Condition, ...]:
        """What a launch must check for the access to be as wide as the schedule demands."""
        pattern, needs = self.analyse(self.widest)
        if pattern is Pattern.SCATTERED and self.widest > 1:
            names = self.indexer.fusion.names
            name, site = names[self.tensor], names[self.site.tensor]
            raise ScheduleError(
                f"Cannot vectorize axis {self.position} of {site}: it accesses {name} at "
                f"{formula(self.address)}, which is not an aligned run of {self.widest} elements "
                f"with stride 1 as {self.lane} varies. Make that axis of {name} contiguous, or "
                f"unroll instead: parallelize({site!r}, {self.position}, 'Unroll')."
            )
        # Lanes that may straddle two broadcast elements are simply loaded one by one.
        return needs if pattern is Pattern.CONSECUTIVE else ()


def vector_position(indexer: Indexer, site: Site) -> int | None:
    """Where a site's Vectorize loop is, if it has one of several lanes."""
    for position, loop in enumerate(site.loops):
        if loop.parallel is ParallelType.Vectorize and site.variables[position] != 0:
            extent = indexer.extents[loop]
            return position if extent.is_Integer and int(extent).bit_count() == 1 else None
    return None


def vector_accesses(indexer: Indexer, site: Site) -> Iterator[VectorAccess]:
    """The reads of inputs, then the write of an output."""
    if (position := vector_position(indexer, site)) is None:
        return
    fusion = indexer.fusion
    loads = (x for x in indexer.recipes[site.tensor].loads if fusion.is_input(x.tensor))
    addresses = {element: indexer.read_address(site, element) for element in loads}
    if site.tensor in fusion.outputs:
        addresses[site.element(site.domain.logical)] = indexer.output_address(site)
    for element, address in addresses.items():
        yield VectorAccess(indexer, site, position, element, site.context.simplify(address))
