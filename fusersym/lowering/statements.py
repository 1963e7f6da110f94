"""The statements that compute one tensor, at the heart of its loops."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sympy import Integer, S, Symbol

from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Pattern
from fusersym.indexing.sites import Element, Site
from fusersym.ir import Elementwise, MemoryType, compute_type
from fusersym.lowering.blocks import guarded, loop
from fusersym.lowering.buffers import Buffers
from fusersym.lowering.program import (
    Allocate,
    Block,
    Buffer,
    If,
    Load,
    Statement,
    Store,
    VectorLoad,
    VectorStore,
)
from fusersym.lowering.unswitch import throughout
from fusersym.lowering.values import evaluate
from fusersym.lowering.vectors import VectorAccess, vector_accesses
from fusersym.symbolic import Condition, Expr, all_of, conjuncts

Place = tuple[Buffer, Expr]


def load(buffer: Buffer, index: Expr) -> Load:
    return Load(buffer, index, compute_type(buffer.dtype))


@dataclass
class Computation:
    """Reads the operands of a site, and writes its result on chip, to an output, or both."""

    indexer: Indexer
    buffers: Buffers
    site: Site

    def __post_init__(self) -> None:
        simplify, tensor = self.site.context.simplify, self.site.tensor
        self.is_output = tensor in self.buffers.external
        self.in_range = conjuncts(simplify(self.indexer.in_range(self.site)))
        first = self.indexer.first_visit(self.site) if self.is_output else S.true
        self.first_visit = conjuncts(simplify(first))

    def scalar(self) -> Block:
        """One element."""
        return guarded(self.in_range, self._compute({}, self.first_visit))

    def vector(self, lane: Symbol, lanes: Integer) -> Block:
        """A whole Vectorize loop. If a guard may cut it short, it has a scalar fallback."""
        fallback = loop(lane, lanes, self.scalar(), unroll=True)
        ragged = [c for c in self.in_range + self.first_visit if lane in c.free_symbols]
        tests = [throughout(guard, {lane: lanes}, self.site.context) for guard in ragged]
        if None in tests:
            return fallback
        before: list[Statement] = []
        after: list[Statement] = []
        accesses = list(vector_accesses(self.indexer, self.site))
        first = [guard for guard in self.first_visit if guard not in ragged]
        if registers := self._copied_registers(accesses):
            body = guarded(first, tuple(self._moves(accesses[0], registers)))
        elif staged := {x.element: at for x in accesses if (at := self._stage(x, before, after))}:
            body = loop(lane, lanes, self._compute(staged, first), unroll=True)
            body = (*before, *body, *guarded(first, tuple(after)))
        else:
            return fallback
        if test := conjuncts(self.site.context.simplify(all_of(*tests))):
            body = (If(all_of(*test), body, fallback),)
        return guarded((guard for guard in self.in_range if guard not in ragged), body)

    def _copied_registers(self, accesses: list[VectorAccess]) -> Buffer | None:
        """The local buffer that is just the lanes, if the site only copies to or from it."""
        site, recipe = self.site, self.indexer.recipes[self.site.tensor]
        operation = recipe.steps[-1].operation
        is_copy = isinstance(operation, Elementwise) and operation.function == "copy"
        if not is_copy or len(recipe.steps) > 1 or len(accesses) != 1 or not recipe.loads:
            return None
        if not self.is_output:
            place = self.buffers.on_chip[site.tensor], self.indexer.write_address(site)
        elif site.tensor not in self.buffers.on_chip:
            place = self._place(recipe.loads[0])
        else:
            return None
        (buffer, index), [access] = place, accesses
        fits = (buffer.memory, buffer.size, index) == (MemoryType.Local, access.lanes, access.lane)
        return buffer if fits and access.proved_width() > 1 else None

    def _stage(
        self, access: VectorAccess, before: list[Statement], after: list[Statement]
    ) -> Place | None:
        """Move a tensor's lanes through registers, where that saves accesses."""
        tensor, is_write = access.tensor, access.tensor is self.site.tensor
        if access.proved_width() > 1:
            lanes = self.buffers.registers(tensor, "_lanes", access.lanes)
            before.append(Allocate(lanes))
            (after if is_write else before).extend(self._moves(access, lanes))
            return lanes, access.lane
        if not is_write and access.analyse(access.lanes) == (Pattern.UNIFORM, ()):
            value = self.buffers.registers(tensor, "_value", 1)
            element = load(self.buffers.external[tensor], self._at_lane(access, 0))
            before += [Allocate(value), Store(value, S.Zero, element)]
            return value, S.Zero
        return None

    def _moves(self, access: VectorAccess, lanes: Buffer) -> Iterator[Statement]:
        """The widest vector accesses that together move all the lanes."""
        width, is_write = access.proved_width(), access.tensor is self.site.tensor
        memory, lane = self.buffers.external[access.tensor], access.lane
        for start in range(0, access.lanes, width):
            index, part = self._at_lane(access, start), lanes
            copy: Block = ()
            if width < access.lanes:
                part = self.buffers.registers(access.tensor, "_part", width)
                ends = [(part, lane), (lanes, start + lane)]
                target, source = ends if is_write else ends[::-1]
                copy = loop(lane, Integer(width), (Store(*target, load(*source)),), unroll=True)
                yield Allocate(part)
            if is_write:
                yield from (*copy, VectorStore(memory, index, part))
            else:
                yield from (VectorLoad(part, memory, index), *copy)

    def _at_lane(self, access: VectorAccess, lane: int) -> Expr:
        return self.site.context.simplify(access.address.xreplace({access.lane: Integer(lane)}))

    def _compute(self, staged: Mapping[Element, Place], first_visit: Iterable[Condition]) -> Block:
        """Follow the recipe. ``staged`` has the registers that stand in for global memory."""
        site, recipe = self.site, self.indexer.recipes[self.site.tensor]
        known = {x: load(*(staged.get(x) or self._place(x))) for x in recipe.loads}
        body: list[Statement] = []
        for step in recipe.steps:
            value = evaluate(step.operation, [known.get(x) if x else None for x in step.operands])
            if step is not recipe.steps[-1]:
                register = self.buffers.registers(step.result.tensor, "", 1)
                body += [Allocate(register), Store(register, S.Zero, value)]
                known[step.result] = load(register, S.Zero)
        if buffer := self.buffers.on_chip.get(site.tensor):
            index = site.context.simplify(self.indexer.write_address(site))
            body.append(Store(buffer, index, value))
            value = load(buffer, index)
        if self.is_output:
            address = site.context.simplify(self.indexer.output_address(site))
            place = staged.get(site.element(site.domain.logical))
            store = Store(*(place or (self.buffers.external[site.tensor], address)), value)
            body += guarded(first_visit, (store,))
        return tuple(body)

    def _place(self, element: Element) -> Place:
        buffer = self.buffers.on_chip.get(element.tensor) or self.buffers.external[element.tensor]
        return buffer, self.site.context.simplify(self.indexer.read_address(self.site, element))
