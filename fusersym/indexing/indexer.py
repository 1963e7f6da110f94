"""Every formula of a schedule: launch dimensions, addresses, guards and allocations."""

from collections.abc import Iterable
from functools import cached_property

from sympy import S, Symbol

from fusersym.analysis import ComputeAtMap
from fusersym.analysis.loops import Loop
from fusersym.errors import ScheduleError
from fusersym.indexing import guards
from fusersym.indexing.addresses import Storage, global_address, leaf_indices
from fusersym.indexing.recipes import Recipe
from fusersym.indexing.sites import Element, Site
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Context, Expr, Max, all_of, equal, formula


class Indexer:
    """Gives formulas as the transforms make them. A site's context simplifies them.

    Attributes:
        sizes: knows the facts, and that a stride may be any integer.
        extents: the simplified extent of each loop.
        dimensions: how many blocks or threads there are of each type in use.
        hardware: the index of each of those.
    """

    def __init__(
        self, schedule: Schedule, facts: Iterable[Condition] = (), loops: ComputeAtMap | None = None
    ) -> None:
        self.schedule, self.fusion = schedule, schedule.fusion
        self.loops = loops or ComputeAtMap(schedule)
        self.facts = tuple(dict.fromkeys((*schedule.facts, *facts)))
        strides = sorted(self.fusion.stride_symbols, key=str)
        self.sizes = Context(dict.fromkeys(strides, (None, None)), self.facts)
        self.extents = {loop: self.sizes.simplify(n) for loop, n in self.loops.extents.items()}

        self.dimensions: dict[ParallelType, Expr] = {}
        self.hardware: dict[ParallelType, Symbol] = {}
        self.launch = self.sizes
        for kind in BLOCK_TYPES + THREAD_TYPES:
            if bound := [loop for loop in self.extents if loop.parallel is kind]:
                extents = dict.fromkeys(self.extents[loop] for loop in bound)
                self.dimensions[kind] = self.sizes.simplify(Max(*extents))
                self.hardware[kind] = self.loops.hardware[kind]
                self.launch = self.launch.within(self.hardware[kind], S.Zero, self.dimensions[kind])
        self._contexts: dict[tuple[Symbol, ...], Context] = {(): self.launch}
        self.sites = {tensor: self._site(tensor) for tensor in self.fusion.computed}

    @cached_property
    def ranges(self) -> dict[Symbol, Expr]:
        """The extent of each loop variable."""
        serial = {self.loops.variables[loop]: n for loop, n in self.extents.items()}
        found = {i: n for i, n in serial.items() if i != 0}
        return found | {self.hardware[kind]: n for kind, n in self.dimensions.items()}

    @cached_property
    def everywhere(self) -> Context:
        """Knows the range of every loop variable."""
        return self.context(self.extents)

    def context(self, loops: Iterable[Loop]) -> Context:
        """What is known inside some loops."""
        variables = (self.loops.variables[x] for x in loops if not x.parallel.is_hardware)
        key: tuple[Symbol, ...] = ()
        for variable in variables:
            if variable != 0 and variable not in key:
                outer, key = self._contexts[key], (*key, variable)
                if key not in self._contexts:
                    self._contexts[key] = outer.within(variable, S.Zero, self.ranges[variable])
        return self._contexts[key]

    @cached_property
    def storage(self) -> dict[Tensor, Storage]:
        """The buffer of each computed tensor that is read. An output is read from its own copy."""
        read = (tensor for tensor in self.fusion.computed if self.fusion.consumers(tensor))
        return {t: Storage(self.sites[t], self._memory(t), self._depth(t)) for t in read}

    @cached_property
    def recipes(self) -> dict[Tensor, Recipe]:
        """What each computed tensor reads and evaluates for one element."""
        return {
            tensor: Recipe.of(site, self.fusion.definition(tensor))
            for tensor, site in self.sites.items()
        }

    def reads(self, site: Site, producer: Tensor) -> list[Element]:
        """The elements of a producer that a site reads."""
        return [x for x in self.recipes[site.tensor].loads if x.tensor is producer]

    def output_address(self, site: Site) -> Expr:
        return global_address(self.fusion, site.element(site.domain.logical), site)

    def write_address(self, site: Site) -> Expr:
        return self.storage[site.tensor].address(site.variables)

    def read_address(self, site: Site, element: Element) -> Expr:
        if self.fusion.is_input(element.tensor):
            return global_address(self.fusion, element, site)
        storage = self.storage[element.tensor]
        leaves = leaf_indices(storage.site, element, site)
        for position in storage.private:
            self._check_same_owner(storage, position, leaves[position], site)
        return storage.address(leaves)

    def in_range(self, site: Site) -> Condition:
        return all_of(*guards.in_range(site))

    def first_visit(self, site: Site) -> Condition:
        return all_of(*guards.first_visit(site, self.hardware))

    def _site(self, tensor: Tensor) -> Site:
        loops = tuple(self.loops.loops(tensor))
        variables = tuple(self.loops.variables[loop] for loop in loops)
        return Site(tensor, self.loops.promoted(tensor), loops, variables, self.context(loops))

    def _memory(self, tensor: Tensor) -> MemoryType:
        memory = self.schedule.memory_type(tensor)
        return MemoryType.Local if memory is MemoryType.Global else memory

    def _depth(self, tensor: Tensor) -> int:
        """At the compute-at position, or outside an unrolled nest, so that its steps overlap."""
        position, loops = self.schedule.position(tensor), self.sites[tensor].loops
        depth = position
        for k in reversed(range(position)):
            if not (loops[k].parallel.is_hardware or self.extents[loops[k]].is_Integer):
                break
            if loops[k].parallel is ParallelType.Unroll:
                depth = k
        return depth

    def _check_same_owner(self, storage: Storage, position: int, index: Expr, reader: Site) -> None:
        """Refuse to read an element that another thread or block holds."""
        variable, kind = storage.site.variables[position], storage.site.loops[position].parallel
        if index == variable or reader.context.assuming(self.in_range(reader)).proves(
            equal(index, variable)
        ):
            return
        p, c = self.fusion.names[storage.site.tensor], self.fusion.names[reader.tensor]
        raise ScheduleError(
            f"{c} cannot read {p}: axis {position} of {p} is {kind}, so each "
            f"{'thread' if kind.is_thread else 'block'} holds only its own elements, but "
            f"{variable} needs that of {formula(reader.context.simplify(index))}. Give both the "
            f"same loops with propagate({c!r}) and inline()."
        )
