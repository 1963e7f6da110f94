"""From the tree of loops to the kernel's body."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from math import prod

from sympy import S

from fusersym.analysis.loops import Loop
from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import MemoryType, ParallelType, Scan, Tensor
from fusersym.kernel_ir import (
    Allocate,
    AsyncCopy,
    AsyncWait,
    Barrier,
    Block,
    Statement,
    find,
    guarded,
    loop,
    preceded,
    rewrite,
    sequence,
)
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.loops.async_copies import is_async, scalar_async
from fusersym.lowering.loops.barriers import is_collective, with_barriers
from fusersym.lowering.loops.choices import by_choice
from fusersym.lowering.loops.collectives import CrossThreadReduction
from fusersym.lowering.loops.reductions import MAX_REGISTERS, Accumulation
from fusersym.lowering.loops.scans import Scanning
from fusersym.lowering.loops.slots import Slots
from fusersym.lowering.loops.tensor_cores import multiply
from fusersym.lowering.loops.unswitch import peel, unswitch
from fusersym.lowering.loops.vector_loops import VectorLoop
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.memory.vectors import uses_tensor_cores, vector_position
from fusersym.symbolic import Condition, Expr, less
from fusersym.symbolic.conditions import replaced

_UNROLLED = (ParallelType.Unroll, ParallelType.Group)
#: A loop of up to so many steps is unrolled, if that takes the guards off some of them.
MAX_PEELED = 32


class Nests:
    """Emits loops, with each allocation and computation in its place."""

    def __init__(self, indexer: Indexer, buffers: Buffers) -> None:
        self.indexer, self.buffers = indexer, buffers
        self._computations = {site: Computation(indexer, buffers, site) for site in indexer.recipes}
        self._scans = {
            site: Scanning(indexer, buffers, site, scan)
            for site in indexer.recipes
            if isinstance(scan := indexer.fusion.definition(site.tensor).core, Scan)
        }
        self._computations |= {site: x.computation for site, x in self._scans.items()}
        self._allocated: dict[Loop | None, list[Allocate]] = defaultdict(list)
        self._prefetched: dict[Loop, list[Statement]] = defaultdict(list)
        self._unrolled: set[Loop] = set()
        #: Guards such as ``tx < 1``, which most iterations fail. Unswitching leaves them in place.
        self._rare: set[Condition] = set()
        self._has_least_sizes = any(
            x.is_Relational and x.rel_op in ("<", "<=") and x.lhs.is_Integer and x.lhs > 1
            for x in indexer.facts
        )
        for tensor, storage in indexer.storage.items():
            buffer = buffers.on_chip[tensor]
            self._allocated[storage.scope].append(Allocate(buffer))
            if storage.pipeline and (indexer.recipes[storage.site].indices):
                raise ScheduleError(
                    f"Cannot double-buffer {indexer.fusion.names[tensor]}: it is read at loaded "
                    "indices. Double-buffer a cache of the indices instead."
                )
            if storage.pipeline:
                buffers.exchanged.discard(buffer)  # A pipelined loop has a barrier of its own.
            if buffer.memory is MemoryType.Local and buffer.size != 1:
                self._unroll(storage.site, indexer.write_address(tensor))
                for reader, element in indexer.reads(tensor):
                    self._unroll(reader, indexer.read_address(reader, element))
        for _, storage in buffers.accumulators.values():
            self._unroll(storage.site, storage.address(storage.site.leaves))
        sites = dict.fromkeys(indexer.sites[tensor] for tensor in buffers.accumulators)
        self._collectives = {
            x: CrossThreadReduction(Accumulation(self._computations[x])) for x in sites
        }
        batches = (batch for x in self._collectives.values() for batch, _ in x.batches)
        self._slots = Slots(batches, indexer.sizes)
        buffers.slots += self._slots.buffers.values()
        buffers.slots += (slot for scan in self._scans.values() for slot in scan.slots)
        buffers.exchanged.update(buffers.slots)
        self._allocated[None] += map(Allocate, buffers.slots)

    def body(self) -> Block:
        return self._block(self.indexer.loops.nest.body, (), unswitched=False)

    def _unroll(self, site: Site, address: Expr) -> None:
        """A small buffer stays in registers if the loops that index it are unrolled."""
        used = site.context.simplify(address).free_symbols
        loops = [x for x, i in zip(site.loops, site.variables, strict=True) if i in used]
        steps = prod((self.indexer.extents[x] for x in loops), start=S.One)
        if steps.is_Integer and steps <= MAX_REGISTERS:
            self._unrolled.update(loops)

    def _block(
        self, items: Iterable[Loop | Tensor], around: tuple[Loop, ...], *, unswitched: bool
    ) -> Block:
        statements = [s for item in items for s in self._item(item, around, unswitched)]
        repeats = bool(around) and self._is_emitted(around[-1])
        block = sequence(with_barriers(statements, self.buffers.exchanged, repeats=repeats))
        return (*self._allocated[around[-1] if around else None], *block)

    def _item(self, item: Loop | Tensor, around: tuple[Loop, ...], unswitched: bool) -> Block:
        """A loop or a computation, with the start and end of any fold that begins here."""

        def emit() -> Block:
            if isinstance(item, Loop):
                return self._loop(item, around, unswitched)
            return self._tensor(item)

        block, members = emit(), item.members if isinstance(item, Loop) else (item,)
        for site, scan in ((x, y) for x, y in self._scans.items() if x.tensor in set(members)):
            if scan.tile == len(around):
                self._computations[site] = scan.first_pass
                block = scan.in_two_passes(emit(), block)
                self._computations[site] = scan.computation
            if scan.depth == len(around):
                block = (*scan.start(), *block)
        for collective in self._reductions(members):
            if (accumulation := collective.accumulation).depth == len(around):
                block = (
                    *accumulation.start(),
                    *block,
                    *accumulation.settle(),
                    *collective.emit(self._slots),
                    *accumulation.finish(),
                )
        storage = self.indexer.storage.get(members[0])
        if (
            storage
            and len(around) == self.indexer.schedule.position(members[0])
            and storage.pipeline
        ):
            self._prefetched[storage.pipeline] += block
            return ()
        # Copies are waited for once a tensor's own loops are done.
        own = len(members) == 1 and (not around or len(around[-1].members) > 1)
        return (*block, *_waits(block)) if own else block

    def _reductions(self, members: Iterable[Tensor]) -> list[CrossThreadReduction]:
        sites = dict.fromkeys(self.indexer.sites[tensor] for tensor in members)
        return [self._collectives[site] for site in sites if site in self._collectives]

    def _loop(self, current: Loop, around: tuple[Loop, ...], unswitched: bool) -> Block:
        indexer, kind = self.indexer, current.parallel
        variable, extent = indexer.loops.variables[current], indexer.extents[current]
        hoists = kind is ParallelType.Unswitch or (kind is ParallelType.Unroll and not unswitched)
        block = self._block(current.body, (*around, current), unswitched=unswitched or hoists)
        for accumulation in (x.accumulation for x in self._reductions(current.members)):
            if (carry := accumulation.computation.carry) and carry.position == current.depth:
                block = preceded(variable, accumulation.carry(), block)
        prologue: Block = ()
        if current in self._prefetched:
            prologue, block = self._pipelined(current, block)
        if self._is_emitted(current):
            asked = (kind in _UNROLLED or kind.is_vector) and extent.is_Integer
            unroll = asked or current in self._unrolled
            if (
                self._has_least_sizes
                and extent.is_Integer
                and 2 < extent <= MAX_PEELED
                and not asked
            ):
                peeled = peel(block, variable, int(extent), indexer.context((*around, current)))
                block, unroll = peeled, unroll or peeled is not block
            block = loop(variable, extent, block, unroll=unroll)
        if hoists:
            # Threads may disagree about the unswitched test, and all must reach a barrier or a
            # shuffle together. So only the statements between those are unswitched.
            runs = ((meets, tuple(run)) for meets, run in groupby(block, is_collective))
            context = indexer.context(around)
            hoisted = partial(unswitch, context=context, stay=self._rare)
            block = tuple(
                s
                for meets, run in runs
                for s in (run if meets else by_choice(run, context, hoisted))
            )
        return prologue + block

    def _is_emitted(self, current: Loop) -> bool:
        """Whether a loop becomes a ``For`` here. Vector and Mma loops are left to their tensor."""
        site = self.indexer.sites[current.members[0]]
        innermost = (
            current.parallel is ParallelType.Mma
            or vector_position(self.indexer, site) == current.depth
        )
        return not (current.parallel.is_hardware or innermost or site.variables[current.depth] == 0)

    def _pipelined(self, current: Loop, body: Block) -> tuple[Block, Block]:
        """Load step 0 before the loop. Each step then starts to load the next, and uses its own."""
        step, extent = self.indexer.loops.variables[current], self.indexer.extents[current]
        loads, simplify = sequence(self._prefetched[current]), self.indexer.everywhere.simplify
        first = rewrite(loads, lambda formula: simplify(replaced(formula, {step: S.Zero})))
        following = rewrite(loads, lambda formula: simplify(replaced(formula, {step: step + 1})))
        stored = {s.memory for s in self.indexer.storage.values() if s.pipeline is current}
        barrier = (Barrier(),) if MemoryType.Shared in stored else ()
        ahead = guarded([simplify(less(step + 1, extent))], following)
        return barrier + first, (*_waits(loads), *barrier, *ahead, *body)

    def _tensor(self, tensor: Tensor) -> Block:
        site = self.indexer.sites[tensor]
        computation = self._computations[site]
        for output in self.indexer.fusion.definition(tensor).outputs:
            self._rare.update(computation.once(output))
        if uses_tensor_cores(site):
            return multiply(computation)
        if (position := vector_position(self.indexer, site)) is not None:
            return VectorLoop(computation, site.variables[position]).emit()
        return scalar_async(computation) if is_async(computation) else computation.scalar()


def _waits(block: Block) -> Block:
    return (AsyncWait(),) if find(block, AsyncCopy) else ()
