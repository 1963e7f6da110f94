"""What the tickets of a reduction across blocks can be, in whichever order the blocks arrive."""

from collections.abc import Iterator
from itertools import chain

from sympy import Symbol

from fusersym.indexing import Indexer
from fusersym.kernel_ir import IterationSpace, Program, Ticket, launch_space, statements
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.symbolic import Expr, equal
from fusersym.verify.goals import NO_PROOF, Goal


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
        for statement, space in statements(self._program) if self.counts else ():
            if not isinstance(statement, Ticket):
                continue
            steps = [i for i in space.loops if i not in self._program.hardware]
            others = [i for i in blocks if i not in self._blocks[statement.symbol]]
            team = MixedRadix.of((i, space.loops[i]) for i in steps + others)
            even = team.count.free_symbols.isdisjoint(space.loops)
            if space.conditions or not even or statement.counters in counters:
                yield NO_PROOF
            counters.append(statement.counters)
            yield Goal(space, equal(space.written_out(statement.index), team.index))

    def order_is_irrelevant(self, index: Expr, space: IterationSpace) -> bool:
        """Whether it is all the same to a store which block drew its ticket."""
        formulas = index, *space.conditions, *space.loops.values()
        used = set().union(*(formula.free_symbols for formula in formulas))
        blocks = [*chain(*(self._blocks[ticket] for ticket in space.tickets if ticket in used))]
        return used.isdisjoint(blocks) and len(blocks) == len(set(blocks))

    def first_block_last(self) -> dict[Symbol, Expr]:
        """Each block's ticket, if the blocks arrive in reverse, so that block 0 is the last."""
        return {ticket: n.count - 1 - n.index for ticket, n in self._numbers.items()}
