"""The end of a kernel that reduces across blocks, which all but the last block can skip."""

from collections.abc import Collection, Iterator

from fusersym.indexing import Indexer
from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Arrival,
    Block,
    If,
    Statement,
    Ticket,
    find,
    guarded,
    touches_in,
    with_children,
)
from fusersym.symbolic import Condition, conjuncts


def ending_early(indexer: Indexer, body: Block) -> Block:
    """One branch around all that follows a ticket, if only the last block would store any of it."""
    for k, ticket in ((k, x) for k, x in enumerate(body, 1) if isinstance(x, Ticket)):
        last = next(x for x in indexer.last_blocks.values() if x.ticket == ticket.symbol)
        tests, rest = {last.is_last, indexer.everywhere.simplify(last.is_last)}, body[k:]
        lasting = (x.buffer.memory for x in touches_in(_without(rest, tests)) if x.writes)
        if not find(rest, Arrival) and MemoryType.Global not in lasting:
            return (*body[:k], If(last.is_last, tuple(_given(rest, tests))))
    return body


def _is_under(statement: Statement, tests: Collection[Condition]) -> bool:
    if not isinstance(statement, If) or statement.otherwise:
        return False
    return any(x in tests for x in conjuncts(statement.condition))


def _without(block: Block, tests: Collection[Condition]) -> Block:
    """What runs if the tests fail."""
    kept = (x for x in block if not _is_under(x, tests))
    return tuple(with_children(x, lambda inner: _without(inner, tests)) for x in kept)


def _given(block: Block, tests: Collection[Condition]) -> Iterator[Statement]:
    """What runs if they hold."""
    for statement in block:
        new = with_children(statement, lambda inner: tuple(_given(inner, tests)))
        if isinstance(new, If) and _is_under(new, tests):
            yield from guarded((x for x in conjuncts(new.condition) if x not in tests), new.body)
        else:
            yield new
