"""What the tickets of a reduction across blocks can be, in whichever order the blocks arrive."""

from collections.abc import Iterator
from itertools import chain

from sympy import Symbol

from fusersym.indexing import Indexer
from fusersym.kernel_ir import (
    HARDWARE,
    Arrival,
    ClusterBarrier,
    IterationSpace,
    Program,
    Ticket,
    launch_space,
    memory_accesses,
    statements,
)
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.symbolic import Expr, all_of, equal
from fusersym.verify.goals import NO_PROOF, Goal, within


class Tickets:
    """The blocks that share a counter take its numbers from 0 up, in some order.

    Attributes:
        counts: how many blocks compete for each ticket.
    """

    def __init__(self, indexer: Indexer, program: Program) -> None:
        self._program, launch = program, launch_space(program).loops
        self._blocks = {
            last_block.ticket: [indexer.hardware[kind] for kind in last_block.kinds]
            for last_block in indexer.last_blocks.values()
        }
        self._numbers = {
            ticket: MixedRadix.of((i, launch[i]) for i in blocks)
            for ticket, blocks in self._blocks.items()
        }
        self.counts = {ticket: number.count for ticket, number in self._numbers.items()}

    def goals(self) -> Iterator[Goal]:
        """That each set of competitors has a counter to itself, and that all of them get there."""
        blocks, counters = self._program.hardware[2::-1], []
        for statement, space in statements(self._program):
            if not isinstance(statement, Arrival):
                continue
            if isinstance(statement, Ticket):
                own = self._blocks[statement.symbol]
            else:
                own = [self._program.hardware[statement.axis]]
                yield from self._in_windows(statement, space)
            steps = [i for i in space.loops if i not in self._program.hardware]
            others = [i for i in blocks if i not in own]
            team = MixedRadix.of((i, space.loops[i]) for i in others + steps)
            even = team.count.free_symbols.isdisjoint(space.loops)
            if space.conditions or not even or statement.counters in counters:
                yield NO_PROOF
            counters.append(statement.counters)
            yield Goal(space, equal(space.written_out(statement.index), team.index))

    def _in_windows(self, barrier: ClusterBarrier, space: IterationSpace) -> Iterator[Goal]:
        """That a cluster keeps to its own places in each step, and has room for two steps."""
        if barrier.window is None:
            return
        team, has_steps = space.written_out(barrier.index), len(space.loops) > len(HARDWARE)
        share = barrier.window // (1 + has_steps)
        for touch, place, _ in memory_accesses(self._program):
            if touch.buffer in barrier.parts:
                yield Goal(place, all_of(*within(touch.index - share * team, share)))

    def order_is_irrelevant(self, index: Expr, space: IterationSpace) -> bool:
        """Whether it is all the same to a store which block drew its ticket."""
        formulas = index, *space.conditions, *space.loops.values()
        used = set().union(*(formula.free_symbols for formula in formulas))
        blocks = [*chain(*(self._blocks[ticket] for ticket in space.tickets if ticket in used))]
        return used.isdisjoint(blocks) and len(blocks) == len(set(blocks))

    def first_block_last(self) -> dict[Symbol, Expr]:
        """Each block's ticket, if the blocks arrive in reverse, so that block 0 is the last."""
        return {ticket: n.count - 1 - n.index for ticket, n in self._numbers.items()}
