"""From the tree of loops to the kernel's body."""

from collections import defaultdict
from collections.abc import Iterable
from math import prod

from fusersym.analysis.loops import Loop
from fusersym.indexing import Indexer
from fusersym.ir import MemoryType, ParallelType, Tensor
from fusersym.lowering.blocks import loop, sequence
from fusersym.lowering.buffers import Buffers
from fusersym.lowering.program import Allocate, Block
from fusersym.lowering.statements import Computation
from fusersym.lowering.unswitch import unswitch
from fusersym.lowering.vectors import vector_position
from fusersym.symbolic import Condition

#: A local buffer up to this size is worth unrolling its loops for, which keeps it in registers.
MAX_REGISTERS = 64


class Nests:
    """Emits loops, with each allocation and computation in its place."""

    def __init__(self, indexer: Indexer, buffers: Buffers) -> None:
        self.indexer, self.buffers = indexer, buffers
        self._allocated: dict[Loop | None, list[Allocate]] = defaultdict(list)
        self._unrolled: set[Loop] = set()
        self._rare: set[Condition] = set()
        for tensor, storage in indexer.storage.items():
            buffer, loops = buffers.on_chip[tensor], storage.site.loops
            self._allocated[loops[storage.depth - 1] if storage.depth else None] += [
                Allocate(buffer)
            ]
            small = buffer.size.is_Integer and buffer.size <= MAX_REGISTERS
            if small and buffer.memory is MemoryType.Local:
                self._unroll_users(tensor)

    def body(self) -> Block:
        return self._block(self.indexer.loops.nest.body, (), unswitched=False)

    def _unroll_users(self, tensor: Tensor) -> None:
        """Unroll the loops whose variables index a tensor's buffer."""
        indexer = self.indexer
        writer = indexer.sites[tensor]
        uses = [(writer, indexer.write_address(writer))]
        for consumer in indexer.fusion.consumers(tensor) if uses[0][1] != 0 else ():
            reader = indexer.sites[consumer]
            uses += [
                (reader, indexer.read_address(reader, x)) for x in indexer.reads(reader, tensor)
            ]
        for site, address in uses:
            used = site.context.simplify(address).free_symbols
            loops = [x for x, i in zip(site.loops, site.variables, strict=True) if i in used]
            steps = indexer.sizes.simplify(prod(indexer.extents[x] for x in loops))
            if steps.is_Integer and steps <= MAX_REGISTERS:
                self._unrolled.update(loops)

    def _block(
        self, items: Iterable[Loop | Tensor], around: tuple[Loop, ...], *, unswitched: bool
    ) -> Block:
        blocks = (
            self._tensor(x) if isinstance(x, Tensor) else self._loop(x, around, unswitched)
            for x in items
        )
        statements = sequence(statement for block in blocks for statement in block)
        return (*self._allocated[around[-1] if around else None], *statements)

    def _loop(self, current: Loop, around: tuple[Loop, ...], unswitched: bool) -> Block:
        indexer, kind = self.indexer, current.parallel
        variable, extent = indexer.loops.variables[current], indexer.extents[current]
        hoists = kind is ParallelType.Unswitch or (kind is ParallelType.Unroll and not unswitched)
        block = self._block(current.body, (*around, current), unswitched=unswitched or hoists)
        # The lanes of a vector are the innermost loop, wherever the schedule lists them.
        is_vector = vector_position(indexer, indexer.sites[current.members[0]]) == current.depth
        if not (kind.is_hardware or is_vector or variable == 0):
            asked = kind in (ParallelType.Unroll, ParallelType.Vectorize) and extent.is_Integer
            block = loop(variable, extent, block, unroll=asked or current in self._unrolled)
        return unswitch(block, indexer.context(around), self._rare) if hoists else block

    def _tensor(self, tensor: Tensor) -> Block:
        site = self.indexer.sites[tensor]
        computation = Computation(self.indexer, self.buffers, site)
        self._rare.update(computation.first_visit)
        if (position := vector_position(self.indexer, site)) is None:
            return computation.scalar()
        lane = site.variables[position]
        return computation.vector(lane, self.indexer.ranges[lane])
