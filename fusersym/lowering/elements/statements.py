"""The statements that compute one element of a tensor, at the heart of its loops."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from sympy import Symbol

from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Element, Site
from fusersym.indexing.storage import Storage
from fusersym.ir import DType, MemoryType, Put, Reduction, Tensor, compute_type
from fusersym.kernel_ir import Atomic, Block, Store, Value, guarded
from fusersym.lowering.elements.accumulators import Accumulator
from fusersym.lowering.elements.operands import Operands
from fusersym.lowering.elements.values import converted, evaluate
from fusersym.lowering.memory.buffers import Buffers, Place, load, local
from fusersym.lowering.memory.precision import Carry, carry_of
from fusersym.lowering.memory.vectors import combines
from fusersym.symbolic import Condition, all_of, conjuncts


@dataclass
class Computation:
    """Reads the operands of a site, and folds them in or writes the result.

    A scan has a ``running`` state. In its first pass over a tile it ``writes`` nothing.
    """

    indexer: Indexer
    buffers: Buffers
    site: Site
    running: Accumulator | None = None
    writes: bool = True

    @cached_property
    def in_range(self) -> tuple[Condition, ...]:
        return self.simplified([*guards.in_range(self.site), *guards.counted_once(self.site)])

    def once(self, tensor: Tensor) -> tuple[Condition, ...]:
        """What selects the one thread and iteration that writes to global or shared memory."""
        return self.simplified(self.indexer.writes_once(tensor))

    def simplified(self, conditions: Iterable[Condition]) -> tuple[Condition, ...]:
        return conjuncts(self.site.context.simplify(all_of(*conditions)))

    def scalar(self) -> Block:
        return guarded(self.in_range, self.element({}, self.once(self.site.tensor)))

    def element(
        self,
        staged: Mapping[Element, Place],
        once: Iterable[Condition],
        bound: Iterable[Symbol] = (),
    ) -> Block:
        """One iteration, unguarded. `staged` and `bound` are as in `Operands`."""
        site, step = self.site, self.indexer.recipes[self.site].steps[-1]
        if isinstance(step.operation, Put) and (once := tuple(once)) and not staged:
            return guarded(once, self.element(staged, (), bound))  # No other may read the target.
        reader = Operands(self.indexer, self.buffers, site, staged, set(bound))
        operands = reader.of(step)
        if isinstance(step.operation, Reduction):
            parts = zip(self.accumulators, step.operation.parts(), strict=True)
            return (
                *reader.block,
                *(s for x, (_, read, _) in parts for s in x.take(operands[read])),
            )
        if combine := combines(step.operation):
            address = site.context.simplify(self.indexer.output_address(site))
            update = Atomic(self.buffers.of(site.tensor), address, combine, operands)
            return (*reader.block, *guarded(once, (update,)))
        if self.running:
            reader.block += self.running.take(operands)
            outputs = self.indexer.fusion.definition(site.tensor).outputs if self.writes else ()
            parts_kept = zip(outputs, self.running.places, strict=False)
            values = {y: converted(load(*at), compute_type(y.dtype)) for y, at in parts_kept}
        else:
            values = {
                site.tensor: evaluate(step, operands, site.context.simplify, self.indexer.fusion)
            }
        for tensor, value in values.items():
            if place := self.on_chip(tensor, MemoryType.Local):
                reader.block.append(Store(*place, value))
                value = load(*place)
            if tensor is site.tensor:
                target = staged.get(site.element(site.domain.shown)) if staged else None
                reader.block += self.publish(tensor, value, once, target)
            else:
                reader.block += self.publish(tensor, value, self.once(tensor))
        return tuple(reader.block)

    def publish(
        self, tensor: Tensor, value: Value, once: Iterable[Condition], target: Place | None = None
    ) -> Block:
        """Write an output, or a shared tensor."""
        if target is None and tensor in self.buffers.external:
            address = self.site.context.simplify(self.indexer.output_address(self.site))
            target = self.buffers.external[tensor], address
        target = target or self.on_chip(tensor, MemoryType.Shared)
        return guarded(once, (Store(*target, value),) if target else ())

    def on_chip(self, tensor: Tensor, memory: MemoryType) -> Place | None:
        """Where the element goes, if the tensor has a buffer in that memory."""
        buffer = self.buffers.on_chip.get(tensor)
        if buffer is None or buffer.memory is not memory:
            return None
        return buffer, self.site.context.simplify(self.indexer.write_address(tensor))

    @cached_property
    def results(self) -> list[Place]:
        """Where a reduction builds each of its outputs."""
        outputs = self.indexer.fusion.definition(self.site.tensor).outputs
        found = (self.buffers.accumulators[tensor] for tensor in outputs)
        simplify = self.site.context.simplify
        return [(buffer, simplify(storage.address(self.site.leaves))) for buffer, storage in found]

    @cached_property
    def carry(self) -> Carry | None:
        return carry_of(self.indexer, self.site)

    @cached_property
    def accumulators(self) -> list[Accumulator]:
        """One for each fold of a reduction."""
        reduction, found = self.indexer.fusion.definition(self.site.tensor).core, []
        assert isinstance(reduction, Reduction)
        for fold, _, kept in reduction.parts():
            places = self.results[kept]
            if fold.partial is not fold:
                first = places[0][0]
                places.append(self.beside(f"{first.name}_residue", first.dtype))
            accumulator = Accumulator(fold, places)
            found.append(accumulator.with_totals(self.beside) if self.carry else accumulator)
        return found

    def beside(self, name: str, dtype: DType) -> Place:
        """A new local buffer, with an element for each accumulator that is live at once."""
        storage = Storage(self.site, MemoryType.Local, self.site.fold_depth)
        size, address = self.indexer.size(storage.size), storage.address(self.site.leaves)
        return local(name, dtype, size), self.site.context.simplify(address)
