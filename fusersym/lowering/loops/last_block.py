"""The end of a kernel that reduces across blocks, which all but the last block can skip."""

from fusersym.indexing import Indexer
from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Arrival,
    Block,
    If,
    Ticket,
    find,
    guards_of,
    touches_in,
    unguarded,
    with_children,
)
from fusersym.symbolic import Condition


def ending_early(indexer: Indexer, body: Block) -> Block:
    """One branch around all that follows a ticket, if only the last block would store any of it."""
    for k, ticket in ((k, x) for k, x in enumerate(body, 1) if isinstance(x, Ticket)):
        last = next(x for x in indexer.last_blocks.values() if x.ticket == ticket.symbol)
        tests, rest = {last.is_last, indexer.everywhere.simplify(last.is_last)}, body[k:]
        lasting = (x.buffer.memory for x in touches_in(_without(rest, tests)) if x.writes)
        if not find(rest, Arrival) and MemoryType.Global not in lasting:
            return (*body[:k], If(last.is_last, _given(rest, tests)))
    return body


def _without(block: Block, tests: set[Condition]) -> Block:
    """What runs if the tests fail."""
    kept = (x for x in block if tests.isdisjoint(guards_of(x)))
    return tuple(with_children(x, lambda inner: _without(inner, tests)) for x in kept)


def _given(block: Block, tests: set[Condition]) -> Block:
    """What runs if they hold."""
    inside = (with_children(x, lambda inner: _given(inner, tests)) for x in block)
    return tuple(y for x in inside for y in unguarded(x, guards_of(x) & tests))
