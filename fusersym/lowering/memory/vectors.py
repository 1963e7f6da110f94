"""How wide each access to global or shared memory in a vector loop is, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sympy import Dummy, Integer, Symbol

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.indexing.sites import Element, Site
from fusersym.ir import (
    Broadcast,
    Composite,
    DType,
    Elementwise,
    Fusion,
    LoadStore,
    Operation,
    ParallelType,
    Put,
    Rearrange,
    Reduction,
    Remap,
    Tensor,
    compute_type,
)
from fusersym.ir.views import is_view
from fusersym.symbolic import Condition, Div, Expr, Mod, formula, less
from fusersym.symbolic.bridge import symbols_in
from fusersym.target import VECTOR_BYTES


def only_moves(operation: Operation) -> bool:
    """Whether an operation's elements are those of its one operand."""
    if isinstance(operation, Composite):
        return all(map(only_moves, operation.body))
    if isinstance(operation, Remap):
        return is_view(operation)
    is_copy = isinstance(operation, Elementwise) and operation.function == "copy"
    return bool(operation.producers) and (
        is_copy or isinstance(operation, Broadcast | LoadStore | Rearrange)
    )


def combines(operation: Operation) -> str:
    """The ufunc with which an operation folds its elements into memory, if it does."""
    return operation.core.combine if isinstance(operation.core, Put) else ""


def stored_type(fusion: Fusion, tensor: Tensor) -> DType:
    """What shared memory holds: a 16-bit float as it is, if that loses nothing."""
    readers = fusion.consumers(tensor)
    if readers and all(_only_stores(fusion, y) for y in readers):
        return tensor.dtype
    source = tensor
    while not fusion.is_input(source) and only_moves(fusion.definition(source)):
        source = fusion.producers(source)[0]
    operation = None if fusion.is_input(source) else fusion.definition(source).core
    rounded = isinstance(operation, Elementwise) and operation.function == "astype"
    return tensor.dtype if operation is None or rounded else compute_type(tensor.dtype)


def _only_stores(fusion: Fusion, tensor: Tensor) -> bool:
    return only_moves(fusion.definition(tensor)) and not fusion.consumers(tensor)


@dataclass(frozen=True)
class VectorAccess:
    """An access to global or shared memory in the vector loop, at ``position``, of a site."""

    indexer: Indexer
    site: Site
    position: int
    element: Element
    address: Expr

    @property
    def tensor(self) -> Tensor:
        return self.element.tensor

    @property
    def memory(self) -> Tensor:
        return self.indexer.fusion.memory_of(self.tensor)

    @property
    def is_write(self) -> bool:
        return self.tensor is self.site.tensor

    @property
    def is_global(self) -> bool:
        return self.tensor not in self.indexer.schedule._in_shared_memory

    @property
    def lane(self) -> Symbol:
        return self.site.variables[self.position]

    @property
    def kind(self) -> ParallelType:
        return self.site.loops[self.position].parallel

    @property
    def lanes(self) -> int:
        return int(self.indexer.ranges[self.lane])

    @property
    def limits(self) -> dict[str, int]:
        """What bounds the width whatever the address is, in elements."""
        size = self.indexer.schedule._alignments.get(self.memory, VECTOR_BYTES)
        dtype = (
            self.tensor.dtype if self.is_global else stored_type(self.indexer.fusion, self.tensor)
        )
        bound = "an access is at most" if size == VECTOR_BYTES else "the array is aligned to only"
        return {
            "the vector loop has that many lanes": self.lanes,
            f"{bound} {size} bytes": max(size // dtype.itemsize, 1),
        }

    @property
    def widest(self) -> int:
        return min(self.limits.values())

    @property
    def is_demanded(self) -> bool:
        """Whether the schedule is refused, or a launch checked, to make this access a vector."""
        schedule = self.indexer.schedule
        leaf = schedule.domains[self.site.tensor].leaves[self.position]
        explicit = self.kind is ParallelType.Vectorize and leaf not in schedule._optional_vectors
        return explicit and self.is_global

    def at_lane(self, lane: int) -> Expr:
        return self.site.context.simplify(self.address.xreplace({self.lane: Integer(lane)}))

    def analyse(self, width: int) -> tuple[Pattern, tuple[Condition, ...]]:
        """The pattern of groups of ``width`` lanes, and the unproved facts that it needs."""
        indices, context = self.indexer.recipes[self.site].indices, self.site.context
        loaded = {i: [*map(context.simplify, x.element.coordinates)] for i, x in indices.items()}
        lanes = Lanes(self.lane, width, context, frozenset([*self.indexer.ranges, *loaded]), loaded)
        # All the lanes of the loop must share an index, since it is loaded once, before them.
        whole = replace(lanes, width=self.lanes)
        used = symbols_in(self.address, self.element.valid)
        if any(whole.pattern(i) is not Pattern.UNIFORM for i in loaded if i in used):
            return Pattern.SCATTERED, ()
        return lanes.pattern(self.address), tuple(lanes.needs)

    def proved_width(self) -> int:
        """The widest access that the known facts allow."""
        width = self.widest
        while width > 1 and self.analyse(width) != (Pattern.CONSECUTIVE, ()):
            width //= 2
        return width

    @property
    def is_shifted(self) -> bool:
        """Whether a read's lanes are adjacent but unaligned, and are cut out of aligned vectors.

        That pays only for narrow elements: wider ones take as few instructions one by one.
        """
        itemsize = self.tensor.dtype.itemsize
        return (
            self.is_global
            and not self.is_write
            and itemsize <= min(2, self.indexer.schedule._alignments.get(self.memory, 2))
            and self.lanes * itemsize >= VECTOR_BYTES
            and self.indexer.loaded.keys().isdisjoint(symbols_in(self.address, self.element.valid))
            and not (self.address - self.lane).has(self.lane)
            and self.proved_width() <= 2
        )

    def seamless(self) -> Condition | None:
        """When all the lanes read one element, as they mostly do at ``(i + lane) // N``."""
        steps = [x for x in self.address.atoms(Div) if x.has(self.lane)]
        if len(steps) != 1 or self.indexer.recipes[self.site].indices:
            return None
        [step], lane = steps, self.lane
        first, length = step.args[0] - lane, step.args[1]
        if any(x.has(lane) for x in (first, length, self.address.xreplace({step: Dummy()}))):
            return None
        if length.is_Integer or not self.site.context.proves(less(0, length)):
            return None
        return self.site.context.simplify(less(Mod(first, length) + self.lanes - 1, length))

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


def uses_tensor_cores(site: Site) -> bool:
    return any(loop.parallel is ParallelType.Mma for loop in site.loops)


def vector_position(indexer: Indexer, site: Site) -> int | None:
    """Where a site's vector loop is, if it has one of several lanes that can go innermost."""
    found = vector_loop(indexer, site)
    return found if isinstance(found, int) else None


def vector_loop(indexer: Indexer, site: Site) -> int | str:
    """The position of a site's vector loop, or else why it has none."""
    for position, loop in enumerate(site.loops):
        if not loop.parallel.is_vector or site.variables[position] == 0:
            continue
        extent = indexer.extents[loop]
        if not (extent.is_Integer and int(extent).bit_count() == 1):
            return f"axis {position} has {formula(extent)} lanes, not a constant power of two"
        if isinstance(indexer.fusion.definition(site.tensor).core, Reduction) and (
            position < min(site.folded, default=len(site.loops))
        ):
            return f"axis {position} is not inside a loop that its reduction folds"
        return position
    return "none of its loops is marked Vectorize and has several lanes"


def vector_accesses(indexer: Indexer, site: Site) -> Iterator[VectorAccess]:
    """The reads, then the write. A reduction writes its result after this loop."""
    if (position := vector_position(indexer, site)) is None:
        return
    fusion, shared = indexer.fusion, indexer.schedule._in_shared_memory
    loads = [
        x for x in indexer.recipes[site].loads if fusion.is_input(x.tensor) or x.tensor in shared
    ]
    addresses = {element: indexer.read_address(site, element) for element in loads}
    stores = not (site.folded or combines(fusion.definition(site.tensor)))
    if stores and fusion.is_output(site.tensor):
        addresses[site.element(site.domain.shown)] = indexer.output_address(site)
    elif stores and site.tensor in shared:
        addresses[site.element(site.domain.shown)] = indexer.write_address(site.tensor)
    for element, address in addresses.items():
        yield VectorAccess(indexer, site, position, element, site.context.simplify(address))
