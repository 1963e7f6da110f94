"""A vector loop: wide accesses, with the arithmetic unrolled between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sympy import Integer, S, Symbol, false

from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.ir import MemoryType, ParallelType, Remap
from fusersym.kernel_ir import (
    Allocate,
    AsyncCopy,
    Block,
    Buffer,
    If,
    LetLoaded,
    Statement,
    Store,
    VectorLoad,
    VectorStore,
    end,
    find,
    guarded,
    loop,
    rewrite,
    symbols_used,
)
from fusersym.lowering.elements.operands import Operands
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.elements.values import number
from fusersym.lowering.loops.async_copies import is_async, is_too_narrow, vector_async
from fusersym.lowering.loops.choices import by_choice, has_many_parts
from fusersym.lowering.loops.overlaps import borrowed, overlaps
from fusersym.lowering.loops.unswitch import throughout
from fusersym.lowering.memory.buffers import Place, load, local
from fusersym.lowering.memory.vectors import VectorAccess, only_moves, vector_accesses
from fusersym.symbolic import Condition, Expr, all_of, conjuncts, less, less_equal
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.functions import Division
from fusersym.target import VECTOR_BYTES


@dataclass
class VectorLoop:
    """All the lanes of a computation. Where a guard may cut them short, they run one by one."""

    computation: Computation
    lane: Symbol

    def __post_init__(self) -> None:
        self.indexer, self.buffers = self.computation.indexer, self.computation.buffers
        self.site = self.computation.site
        self.lanes = self.indexer.ranges[self.lane]
        accesses = vector_accesses(self.indexer, self.site)
        self.accesses = [x for x in accesses if self.computation.writes or not x.is_write]
        self.reader = Operands(self.indexer, self.buffers, self.site)

    def _shared(self, formula: Expr) -> Expr:
        """A simplifier may leave the lane in a long guard, which all the lanes would then test."""
        if self.indexer.recipes[self.site].indices:
            return formula
        varying = frozenset(self.indexer.ranges)
        return Lanes(self.lane, int(self.lanes), self.site.context, varying).shared(formula)

    def emit(self) -> Block:
        computation = self.computation
        fallback = self._each_lane(computation.scalar())
        once = () if self.site.folded else computation.once(self.site.tensor)
        uniform = [guard for guard in once if self.lane not in guard.free_symbols]
        if is_async(computation) and not is_too_narrow(self.accesses):
            body = guarded(uniform, vector_async(computation, self.accesses))
        elif registers := self._copied_registers():
            body = guarded(uniform, tuple(self._moves(self.accesses[0], registers)))
        else:
            body = self._staged(uniform)
            body = by_choice(body, self.site.context, tuple) if has_many_parts(body) else body
        ragged = [guard for guard in once if guard not in uniform]
        guards = [*computation.in_range, *ragged]
        if not body:
            return fallback
        if self.accesses[0].kind is not ParallelType.MisalignedVectorize:
            return self._all_lanes(guards, body, fallback)
        return self._with_ends(guards, body, fallback)

    def _with_ends(self, guards: list[Condition], body: Block, fallback: Block) -> Block:
        """Every skewed row has two vectors that are cut short, so those must be quick too."""
        started = [
            replaced(x, {self.lane: S.Zero}) for x in guards if _ends_the_lanes(x, self.lane)
        ]
        if find(body, AsyncCopy) and self._may_copy_whole():
            read = self.accesses[0]
            inside = less(read.at_lane(0) + self.lane, self.buffers.of(read.tensor).size)
            guards = [*(x for x in guards if not x.has(self.lane)), inside]
        elif not only_moves(self.indexer.fusion.definition(self.site.tensor)):
            fallback = self._loads_first() or fallback
        return guarded(
            self.computation.simplified(started), self._all_lanes(guards, body, fallback)
        )

    def _may_copy_whole(self) -> bool:
        """Whether the lanes beyond a row are in its array, and have unused places in the copy."""
        (read, write), storage = self.accesses, self.indexer.storage[self.site.tensor]
        return (
            read.proved_width() == self.lanes
            and all(read.tensor.domain.contiguity)
            and not (storage.is_compact or storage.swizzles or self.computation.once(write.tensor))
            and not any(
                isinstance(x.operation, Remap) for x in self.indexer.recipes[self.site].steps
            )
        )

    def _loads_first(self) -> Block:
        """The lanes one by one, but with all their loads from global memory in flight at once."""
        computation, before, staged = self.computation, list[Statement](), {}
        for access in self.accesses if not self.indexer.recipes[self.site].indices else ():
            if access.is_global and not (access.is_write or self.reader.guard(access.element)):
                lanes = self._registers(access, "_end", access.lanes)
                one = Store(lanes, self.lane, load(*self.reader.place(access.element)))
                before += Allocate(lanes), *self._each_lane(guarded(computation.in_range, (one,)))
                staged[access.element] = lanes, self.lane
        element = computation.element(staged, computation.once(self.site.tensor))
        return (*before, *self._each_lane(guarded(computation.in_range, element))) if staged else ()

    def _all_lanes(self, guards: list[Condition], body: Block, fallback: Block) -> Block:
        """``body`` where the guards hold in every lane, and else ``fallback``."""
        ragged = [guard for guard in guards if self.lane in guard.free_symbols]
        tests = [throughout(guard, {self.lane: self.lanes}, self.site.context) for guard in ragged]
        test = false if None in tests else self.site.context.simplify(all_of(*tests))
        if test is false:
            return fallback
        body = (If(test, body, fallback),) if conjuncts(test) else body
        return guarded((guard for guard in guards if guard not in ragged), body)

    def _each_lane(self, body: Block, lanes: int | None = None) -> Block:
        return loop(self.lane, Integer(lanes or self.lanes), body, unroll=True)

    def _staged(self, once: list[Condition]) -> Block:
        """Move lanes through registers, wherever that saves accesses."""
        before: list[Statement] = []
        after: list[Statement] = []
        staged = {}
        reads = [x for x in self.accesses if not (x.is_write or self.reader.guard(x.element))]
        loans = overlaps(reads)
        # A branch would hold up the wide loads from global memory that follow it.
        streams = any(x.is_global and not x.is_write and _width(x) > 1 for x in self.accesses)
        for access in sorted(self.accesses, key=lambda x: x.element in loans):
            if access.element in loans:
                lanes = self._registers(access, "_lanes", access.lanes)
                memory, staged[access.element] = (
                    self.buffers.read_from(access.tensor),
                    (lanes, self.lane),
                )
                before += borrowed(access, lanes, memory, loans[access.element], staged)
            elif _width(access) > 1:
                lanes = self._registers(access, "_lanes", access.lanes)
                before.append(Allocate(lanes))
                staged[access.element] = lanes, self.lane
                if access.is_write:
                    after += self._moves(access, lanes)
                else:
                    before += self._load(access, lanes)
            elif self._is_uniform(access):
                value = self.buffers.registers(access.tensor, "_value")
                staged[access.element] = value, S.Zero
                element = load(self.buffers.read_from(access.tensor), access.at_lane(0))
                before += [Allocate(value), Store(value, S.Zero, element)]
            elif access in reads and not streams and (test := access.seamless()) is not None:
                lanes = self._registers(access, "_lanes", access.lanes)
                staged[access.element] = lanes, self.lane
                before += self._between_seams(access, lanes, test)
        if not staged:
            return ()
        indices, bound = self._indices((*before, *after))
        body = self._each_lane(rewrite(self.computation.element(staged, once, bound), self._shared))
        return (*indices, *before, *body, *guarded(once, tuple(after)))

    def _registers(self, access: VectorAccess, role: str, count: int) -> Buffer:
        """A copy leaves 16-bit floats as they are stored."""
        registers = self.buffers.registers(access.tensor, role, count)
        fusion = self.indexer.fusion
        sources = (self.buffers.read_from(x) for x in fusion.producers(self.site.tensor))
        if not only_moves(fusion.definition(self.site.tensor)) or any(
            x.dtype == registers.dtype for x in sources
        ):
            return registers
        return local(registers.name, self.buffers.of(access.tensor).dtype, count)

    def _indices(self, moves: Block) -> tuple[Block, set[Symbol]]:
        """Load the indices that vectors need. All the lanes share those, so lane 0 has them."""
        reader = Operands(self.indexer, self.buffers, self.site)
        reader.bind(symbols_used(moves))

        def first(formula: Expr) -> Expr:
            return self.site.context.simplify(replaced(formula, {self.lane: S.Zero}))

        block = rewrite(tuple(reader.block), first)
        named = (
            replace(x, position=first(x.position)) if type(x) is LetLoaded else x for x in block
        )
        return tuple(named), reader.bound

    def _is_uniform(self, access: VectorAccess) -> bool:
        indices = self.indexer.recipes[self.site].indices.values()
        is_index = any(index.element == access.element for index in indices)
        plain = not (is_index or access.is_write or self.reader.guard(access.element))
        return plain and access.analyse(access.lanes) == (Pattern.UNIFORM, ())

    def _load(self, access: VectorAccess, lanes: Buffer) -> Block:
        """Fill the lanes, with zeros where the element does not exist."""
        moves = tuple(self._moves(access, lanes))
        if not (guards := [*map(self._shared, self.reader.guard(access.element))]):
            return moves
        zeros = self._each_lane((Store(lanes, self.lane, number(0, lanes.dtype)),))
        one = Store(lanes, self.lane, load(*self.reader.place(access.element)))
        one_by_one = self._each_lane(guarded(guards, (one,)))
        if not self._may_load_whole(access, guards):
            return zeros + self._all_lanes(list(guards), moves, one_by_one)
        whole = self._registers(access, "_whole", access.lanes)
        taken = guarded(guards, (Store(lanes, self.lane, load(whole, self.lane)),))
        moves = Allocate(whole), *self._moves(access, whole), *self._each_lane(taken)
        return zeros + self._all_lanes(self._in_memory(access), moves, one_by_one)

    def _may_load_whole(self, access: VectorAccess, guards: Sequence[Condition]) -> bool:
        """Whether guards come and go among the lanes, and those that fail may be loaded too."""
        fusion = self.indexer.fusion
        return (
            any(x.has(self.lane) for guard in guards for x in guard.atoms(Division))
            and access.is_global
            and all(access.tensor.domain.contiguity)
            and not (access.address - self.lane).has(self.lane)
            and not self.indexer.recipes[self.site].indices
            and all(fusion.memory_of(y) is not access.memory for y in fusion.outputs)
        )

    def _in_memory(self, read: VectorAccess) -> list[Condition]:
        address = read.at_lane(0) + self.lane
        return [less_equal(0, address), less(address, self.buffers.of(read.tensor).size)]

    def _between_seams(self, access: VectorAccess, lanes: Buffer, test: Condition) -> Block:
        """One load for all the lanes where the test says that they share an element."""
        memory = self.buffers.read_from(access.tensor)
        first, own = (
            self._each_lane((Store(lanes, self.lane, load(memory, at)),))
            for at in (access.at_lane(0), access.address)
        )
        return Allocate(lanes), If(test, first, own)

    def _copied_registers(self) -> Buffer | None:
        """For a plain copy between memory and a local buffer of one vector, that buffer."""
        tensor, recipe = self.site.tensor, self.indexer.recipes[self.site]
        if len(self.accesses) != 1 or not only_moves(self.indexer.fusion.definition(tensor)):
            return None
        [access], [source] = self.accesses, recipe.loads
        kept = self.computation.on_chip(tensor, MemoryType.Local)
        place: Place | None = (
            (None if kept else self.reader.place(source)) if access.is_write else kept
        )
        if place is None or self.reader.guard(source) or _width(access) == 1:
            return None
        buffer, index = place
        return (
            buffer
            if (buffer.memory, buffer.size, index) == (MemoryType.Local, self.lanes, self.lane)
            else None
        )

    def _moves(self, access: VectorAccess, lanes: Buffer) -> Iterator[Statement]:
        """The widest vector accesses that together move all the lanes."""
        width, memory = _width(access), self.buffers.of(access.tensor)
        for start in range(0, access.lanes, width):
            index, part = access.at_lane(start), lanes
            copy: Block = ()
            if width < access.lanes:
                part = self._registers(access, "_part", width)
                ends = [(part, self.lane), (lanes, start + self.lane)]
                target, source = ends if access.is_write else ends[::-1]
                copy = self._each_lane((Store(*target, load(*source)),), width)
                yield Allocate(part)
            if access.is_write:
                yield from (*copy, VectorStore(memory, index, part))
            else:
                yield from (VectorLoad(part, memory, index, not access.is_shifted), *copy)


def _ends_the_lanes(guard: Condition, lane: Symbol) -> bool:
    """Whether a guard that fails in one lane fails in all the later ones."""
    return guard.has(lane) and end(guard, lane) is not None


def _width(access: VectorAccess) -> int:
    return (
        VECTOR_BYTES // access.tensor.dtype.itemsize if access.is_shifted else access.proved_width()
    )
