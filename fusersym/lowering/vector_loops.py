"""A vector loop: wide accesses, with the arithmetic unrolled between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Integer, S, Symbol, false

from fusersym.errors import ScheduleError
from fusersym.indexing.lanes import Pattern
from fusersym.ir import LoadStore, MemoryType
from fusersym.lowering.blocks import guarded, loop
from fusersym.lowering.buffers import Place, load
from fusersym.lowering.instructions import AsyncCopy
from fusersym.lowering.operands import Operands
from fusersym.lowering.program import (
    Allocate,
    Block,
    Buffer,
    If,
    Statement,
    Store,
    VectorLoad,
    VectorStore,
)
from fusersym.lowering.statements import Computation
from fusersym.lowering.unswitch import throughout
from fusersym.lowering.values import number
from fusersym.lowering.vectors import VectorAccess, only_moves, vector_accesses
from fusersym.symbolic import Condition, Expr, all_of, conjuncts


@dataclass
class VectorLoop:
    """All the lanes of a computation. Where a guard may cut them short, they run one by one."""

    computation: Computation
    lane: Symbol

    def __post_init__(self) -> None:
        computation = self.computation
        self.indexer, self.buffers, self.site = (
            computation.indexer,
            computation.buffers,
            computation.site,
        )
        self.lanes = self.indexer.ranges[self.lane]
        self.accesses = list(vector_accesses(self.indexer, self.site))
        self.reader = Operands(self.indexer, self.buffers, self.site)

    def emit(self) -> Block:
        computation = self.computation
        fallback = self._each_lane(computation.scalar())
        once = () if self.site.folded else computation.once(self.site.tensor)
        uniform = [guard for guard in once if self.lane not in guard.free_symbols]
        if is_async(computation):
            body = guarded(uniform, self._copy_async())
        elif registers := self._copied_registers():
            body = guarded(uniform, tuple(self._moves(self.accesses[0], registers)))
        else:
            body = self._staged(uniform)
        ragged = [guard for guard in once if guard not in uniform]
        return (
            self._all_lanes([*computation.in_range, *ragged], body, fallback) if body else fallback
        )

    def _all_lanes(self, guards: list[Condition], body: Block, fallback: Block) -> Block:
        """``body`` where the guards hold in every lane, and ``fallback`` where they hold in some."""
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
        for access in self.accesses:
            if access.proved_width() > 1:
                lanes = self.buffers.registers(access.tensor, "_lanes", access.lanes)
                before.append(Allocate(lanes))
                staged[access.element] = lanes, self.lane
                if access.is_write:
                    after += self._moves(access, lanes)
                else:
                    before += self._load(access, lanes)
            elif self._is_uniform(access):
                value = self.buffers.registers(access.tensor, "_value")
                staged[access.element] = value, S.Zero
                element = load(self.buffers.read_from(access.tensor), self._at_lane(access, 0))
                before += [Allocate(value), Store(value, S.Zero, element)]
        if not staged:
            return ()
        body = self._each_lane(self.computation.element(staged, once))
        return (*before, *body, *guarded(once, tuple(after)))

    def _is_uniform(self, access: VectorAccess) -> bool:
        plain = not (access.is_write or self.reader.guard(access.element))
        return plain and access.analyse(access.lanes) == (Pattern.UNIFORM, ())

    def _load(self, access: VectorAccess, lanes: Buffer) -> Block:
        """Fill the lanes, with zeros where the element does not exist."""
        moves = tuple(self._moves(access, lanes))
        if not (guards := self.reader.guard(access.element)):
            return moves
        zeros = self._each_lane((Store(lanes, self.lane, number(0, lanes.dtype)),))
        one = Store(lanes, self.lane, load(*self.reader.place(access.element)))
        return zeros + self._all_lanes(
            list(guards), moves, self._each_lane(guarded(guards, (one,)))
        )

    def _copied_registers(self) -> Buffer | None:
        """The local buffer that is just the lanes, if the site only copies to or from it."""
        tensor, recipe = self.site.tensor, self.indexer.recipes[self.site]
        if len(self.accesses) != 1 or not only_moves(self.indexer.fusion.definition(tensor)):
            return None
        [access], [source] = self.accesses, recipe.loads
        kept = self.computation.on_chip(tensor, MemoryType.Local)
        place: Place | None = (
            (None if kept else self.reader.place(source)) if access.is_write else kept
        )
        if place is None or self.reader.guard(source) or access.proved_width() == 1:
            return None
        buffer, index = place
        return (
            buffer
            if (buffer.memory, buffer.size, index) == (MemoryType.Local, self.lanes, self.lane)
            else None
        )

    def _moves(self, access: VectorAccess, lanes: Buffer) -> Iterator[Statement]:
        """The widest vector accesses that together move all the lanes."""
        width, memory = access.proved_width(), self.buffers.of(access.tensor)
        for start in range(0, access.lanes, width):
            index, part = self._at_lane(access, start), lanes
            copy: Block = ()
            if width < access.lanes:
                part = self.buffers.registers(access.tensor, "_part", width)
                ends = [(part, self.lane), (lanes, start + self.lane)]
                target, source = ends if access.is_write else ends[::-1]
                copy = self._each_lane((Store(*target, load(*source)),), width)
                yield Allocate(part)
            if access.is_write:
                yield from (*copy, VectorStore(memory, index, part))
            else:
                yield from (VectorLoad(part, memory, index), *copy)

    def _copy_async(self) -> Block:
        source, target = self.accesses
        width = min(source.proved_width(), target.proved_width())
        check_async_width(self.computation, width)
        buffers = self.buffers.of(target.tensor), self.buffers.of(source.tensor)
        return tuple(
            AsyncCopy(
                buffers[0], self._at_lane(target, k), buffers[1], self._at_lane(source, k), width
            )
            for k in range(0, self.lanes, width)
        )

    def _at_lane(self, access: VectorAccess, lane: int) -> Expr:
        return self.site.context.simplify(access.address.xreplace({self.lane: Integer(lane)}))


def is_async(computation: Computation) -> bool:
    """Whether a site is an asynchronous copy. One that could not be is refused."""
    fusion, tensor = computation.indexer.fusion, computation.site.tensor
    operation = fusion.definition(tensor).core
    if not isinstance(operation, LoadStore):
        return False
    direct = only_moves(fusion.definition(tensor)) and fusion.is_input(fusion.producers(tensor)[0])
    if (
        operation.instruction == "async"
        and direct
        and computation.on_chip(tensor, MemoryType.Shared)
    ):
        return True
    name = fusion.names[tensor]
    raise ScheduleError(
        f"{name} is an asynchronous copy, which goes from an input to shared memory. "
        f"Cache an input, and use memory({name!r}, 'shared')."
        if operation.instruction == "async"
        else f"{name} is a matrix load, which has no loops of its own. Fold it into the product "
        f"that reads it with recompute({name!r})."
    )


def scalar_async(computation: Computation) -> Block:
    """An asynchronous copy of one element."""
    site = computation.site
    check_async_width(computation, 1)
    [element] = computation.indexer.recipes[site].loads
    source = Operands(computation.indexer, computation.buffers, site).place(element)
    target = computation.on_chip(site.tensor, MemoryType.Shared)
    assert target is not None
    return guarded(
        computation.in_range + computation.once(site.tensor), (AsyncCopy(*target, *source, 1),)
    )


def check_async_width(computation: Computation, width: int) -> None:
    tensor = computation.site.tensor
    if width * tensor.dtype.itemsize < 4:
        raise ScheduleError(
            f"{computation.buffers.names[tensor]} is an asynchronous copy, which moves at least 4 "
            f"aligned bytes, but its innermost axis gives {width * tensor.dtype.itemsize}. "
            "Vectorize an axis that is contiguous in both memories."
        )
