"""Every formula of a schedule: launch dimensions, addresses, guards and allocations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count

from sympy import S, Symbol

from fusersym.analysis import ComputeAtMap
from fusersym.analysis.loops import Loop, or_recompute
from fusersym.errors import ScheduleError
from fusersym.indexing import guards
from fusersym.indexing.addresses import Lookup, global_address
from fusersym.indexing.last_blocks import in_cluster, last_blocks
from fusersym.indexing.recipes import Recipe
from fusersym.indexing.sites import Element, LoadedIndex, Site
from fusersym.indexing.storage import Storage, storage_of
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType, Take, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Context, Expr, Max, all_of, equal, formula, less_equal


class Indexer:
    """Gives formulas as the transforms make them. A site's context simplifies them.

    Attributes:
        sizes: knows the facts, and that a stride may be any integer.
        extents: the simplified extent of each loop.
        dimensions: how many blocks or threads there are of each type in use.
        hardware: the index of each of those.
        clustered: the reductions that the blocks of a cluster share.
        sites: where each computed tensor is computed. Siblings have the same site.
        loaded: the variables whose values are elements of tensors.
    """

    def __init__(
        self,
        schedule: Schedule,
        facts: Iterable[Condition] = (),
        loops: ComputeAtMap | None = None,
        own_guards: Mapping[Tensor, Condition] | None = None,
    ) -> None:
        self.schedule, self.fusion = schedule, schedule.fusion
        self.own_guards = dict(own_guards or {})
        self.loops = loops or ComputeAtMap(schedule)
        self.facts = tuple(dict.fromkeys((*schedule.facts, *facts)))
        strides = dict.fromkeys(sorted(self.fusion.stride_symbols, key=str), (None, None))
        self.sizes = Context(strides, self.facts + self.fusion._nonempty)
        self._single = dict.fromkeys(filter(self._is_one, {*self.loops.extents.values()}), S.One)
        self.extents = {loop: self.size(n) for loop, n in self.loops.extents.items()}

        self.dimensions: dict[ParallelType, Expr] = {}
        self.hardware: dict[ParallelType, Symbol] = {}
        launch = self.sizes
        for kind in BLOCK_TYPES + THREAD_TYPES:
            if extents := {n: 0 for loop, n in self.extents.items() if loop.parallel is kind}:
                self.dimensions[kind] = self.sizes.simplify(Max(*extents))
                self.hardware[kind] = self.loops.hardware[kind]
                launch = launch.within(self.hardware[kind], S.Zero, self.dimensions[kind])
        shares, cluster = (self.loops, self.dimensions), schedule._cluster
        self.clustered = in_cluster(*shares, cluster) if cluster else set()
        self.last_blocks = {} if cluster else last_blocks(*shares)
        self._extra = {
            last_block.ticket: last_block.count for last_block in self.last_blocks.values()
        }
        for ticket, blocks in self._extra.items():
            launch = launch.within(ticket, S.Zero, blocks)
        self._contexts: dict[tuple[Symbol, ...], Context] = {(): launch}
        self.sites: dict[Tensor, Site] = {}
        self.loaded: dict[Symbol, LoadedIndex] = {}
        self._recipes: dict[Site, Recipe] = {}
        names = (self.loops.fresh_symbol(f"v{n}") for n in count())
        for operation in self.fusion.operations:
            site = self._site(operation.outputs[0])
            if any(isinstance(x, Take) for x in getattr(operation, "body", (operation,))):
                recipe = Recipe.of(site, operation, names)
                self._recipes[site := replace(site, context=recipe.context)] = recipe
                self.loaded |= recipe.indices
            self.sites |= dict.fromkeys(operation.outputs, site)
        self._lookups: dict[tuple[Site, Element], tuple[Expr, ...]] = {}

    def size(self, size: Expr) -> Expr:
        """A formula in the extents of loops, simplified. Registers hold only a constant one."""
        return self.sizes.simplify(size.xreplace(self._single))

    def _is_one(self, extent: Expr) -> bool:
        """Bounds on the sizes may prove that of an extent which the simplifier leaves as it is."""
        is_bounded = any(x.is_Relational and x.rel_op != "==" for x in self.facts)
        return is_bounded and not extent.is_Atom and self.sizes.proves(less_equal(extent, 1))

    @cached_property
    def ranges(self) -> dict[Symbol, Expr]:
        """The extent of each loop variable."""
        serial = {self.loops.variables[loop]: n for loop, n in self.extents.items()}
        found = {i: n for i, n in serial.items() if i != 0}
        return found | {self.hardware[kind]: n for kind, n in self.dimensions.items()}

    @cached_property
    def everywhere(self) -> Context:
        """Knows the range of every variable."""
        context = self.context(self.extents)
        for symbol, index in self.loaded.items():
            context = context.within(symbol, S.Zero, index.extent)
        return context

    @property
    def variables(self) -> dict[Symbol, Expr]:
        """The extent of each loop variable, ticket, extra variable and loaded index."""
        return self.ranges | self._extra | {i: x.extent for i, x in self.loaded.items()}

    def extra_variable(self, name: str, extent: Expr) -> Expr:
        """The variable of a loop that lowering adds."""
        variable = self.loops.fresh_symbol(name, self.variables)
        self._extra[variable] = extent
        self.everywhere = self.everywhere.within(variable, S.Zero, extent)
        return variable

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
        """The buffer of each computed tensor that is read."""
        read = filter(self.fusion.consumers, self.fusion.computed)
        return {t: storage_of(self.schedule, t, self.sites[t], self.extents) for t in read}

    @cached_property
    def recipes(self) -> dict[Site, Recipe]:
        """What each site reads and evaluates for one element."""
        sites = dict.fromkeys(self.sites.values())
        return {
            x: self._recipes.get(x) or Recipe.of(x, self.fusion.definition(x.tensor), iter(()))
            for x in sites
        }

    def reads(self, tensor: Tensor) -> list[tuple[Site, Element]]:
        """Each element of a tensor that is read, and where."""
        sites = dict.fromkeys(self.sites[c] for c in self.fusion.consumers(tensor))
        return [(s, x) for s in sites for x in self.recipes[s].loads if x.tensor is tensor]

    def output_address(self, site: Site) -> Expr:
        """Siblings have one shape, and so one address."""
        place = self._recipes[site].steps[-1].place if site in self._recipes else None
        return global_address(self.fusion, place or site.element(site.domain.shown), site)

    def write_address(self, tensor: Tensor) -> Expr:
        return self.storage[tensor].address(self.sites[tensor].leaves).xreplace(self._single)

    def read_address(self, site: Site, element: Element) -> Expr:
        if self.fusion.is_input(element.tensor):
            return global_address(self.fusion, element, site)
        storage, leaves = self.storage[element.tensor], self.lookup(site, element)
        for position in storage.private:
            if not self._same_owner(site, element, position):
                raise self._foreign(site, element, position)
        return storage.address(leaves).xreplace(self._single)

    def in_range(self, site: Site) -> Condition:
        return all_of(*guards.in_range(site))

    def writes_once(self, tensor: Tensor) -> guards.Tests:
        """What selects one writer for each element of an output or a shared tensor."""
        site, last_block = self.sites[tensor], self.last_blocks.get(tensor)
        if tensor in self.schedule._in_shared_memory:
            return guards.idle(site, {k: i for k, i in self.hardware.items() if k.is_thread})
        if not self.fusion.is_output(tensor):
            return {}
        if last_block is None:
            return guards.first_visit(site, self.hardware)
        others = {kind: i for kind, i in self.hardware.items() if kind not in last_block.kinds}
        last = guards.Purpose("only the last block to arrive has the result")
        return guards.first_visit(site, others) | {last_block.is_last: last}

    def is_exchanged(self, tensor: Tensor) -> bool:
        """Whether some thread reads from a shared buffer what another wrote."""
        storage, site = self.storage[tensor], self.sites[tensor]
        if storage.memory is not MemoryType.Shared:
            return False
        if any(x.parallel is ParallelType.Mma for r, _ in self.reads(tensor) for x in r.loops):
            return True
        spread = [k for k in storage.spanned if site.loops[k].parallel.is_thread]
        if any(site.leaves[k] != site.variables[k] for k in spread):
            return True  # Under a loop swizzle, a place may pass from one thread to another.
        return not site.context.proves(all_of(*self.writes_once(tensor))) or not all(
            self._same_owner(reader, x, k) for reader, x in self.reads(tensor) for k in spread
        )

    def _site(self, tensor: Tensor) -> Site:
        loops = tuple(self.loops.loops(tensor))
        variables = tuple(self.loops.variables[loop] for loop in loops)
        leaves = list(variables)
        for (x, y), kind in self.loops.swizzles.items():
            if x in loops:
                pair = variables[x.depth], variables[y.depth], self.extents[x], self.extents[y]
                leaves[x.depth], leaves[y.depth] = kind.apply(*pair)
        promoted = self.loops.promoted(tensor)
        guard = self.own_guards.get(tensor)
        return Site(tensor, promoted, loops, variables, tuple(leaves), self.context(loops), guard)

    def lookup(self, site: Site, element: Element) -> tuple[Expr, ...]:
        """The index of each of the writer's loops in the iteration that made an element."""
        if (site, element) not in self._lookups:
            self._lookups[site, element] = Lookup(
                self.sites[element.tensor], element, site
            ).leaves()
        return self._lookups[site, element]

    def _same_owner(self, reader: Site, element: Element, position: int) -> bool:
        """Whether the reader has the block or thread index, on one axis, that the writer had."""
        writer, needed = self.sites[element.tensor], self.lookup(reader, element)[position]
        own = writer.leaves[position]
        if needed == own:
            return True
        # The writer's own serial variables mean nothing here, whatever they are called.
        local = own.free_symbols - set(self.hardware.values())
        context = reader.context.assuming(self.in_range(reader), element.valid)
        return not local and context.proves(equal(needed, own))

    def _foreign(self, reader: Site, element: Element, position: int) -> ScheduleError:
        p, c = self.fusion.names[element.tensor], self.fusion.names[reader.tensor]
        writer, needed = self.sites[element.tensor], self.lookup(reader, element)[position]
        kind, fix = writer.loops[position].parallel, f"propagate({c!r}) and inline()"
        if kind.is_thread and not self.fusion.is_output(element.tensor):
            fix += f", or use memory({p!r}, 'shared')"
        fix += or_recompute(self.fusion, element.tensor)
        theirs = formula(reader.context.simplify(needed))
        return ScheduleError(
            f"{c} cannot read {p}: axis {position} of {p} is {kind}, so each "
            f"{'thread' if kind.is_thread else 'block'} holds only its own elements, but "
            f"{writer.variables[position]} needs those of {theirs}. "
            f"Give both the same loops with {fix}."
        )
