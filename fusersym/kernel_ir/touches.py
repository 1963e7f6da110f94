"""The accesses to memory that one statement makes."""

from collections.abc import Iterator
from typing import NamedTuple

from sympy import S

from fusersym.kernel_ir.nodes import (
    AsyncCopy,
    Buffer,
    Exchange,
    Load,
    MatrixLoad,
    MatrixMultiply,
    Statement,
    Store,
    Ticket,
    VectorLoad,
    VectorStore,
    values,
)
from fusersym.symbolic import Expr


class Touch(NamedTuple):
    """``width`` adjacent elements of a buffer, from ``index`` on."""

    buffer: Buffer
    index: Expr
    width: int = 1
    writes: bool = False


def touches(statement: Statement) -> Iterator[Touch]:
    """Those of the statement itself, not of its blocks, reads first."""
    match statement:
        case Store(value=value) | Exchange(value=value):
            loads = dict.fromkeys(v for v in values(value) if isinstance(v, Load))
            yield from (Touch(load.buffer, load.index) for load in loads)
            if isinstance(statement, Store):
                yield Touch(statement.buffer, statement.index, writes=True)
            else:
                yield Touch(statement.target, S.Zero, writes=True)
        case VectorLoad(lanes, buffer, index):
            yield Touch(buffer, index, int(lanes.size))
            yield Touch(lanes, S.Zero, int(lanes.size), writes=True)
        case VectorStore(buffer, index, lanes):
            yield Touch(lanes, S.Zero, int(lanes.size))
            yield Touch(buffer, index, int(lanes.size), writes=True)
        case AsyncCopy(target, target_index, source, source_index, width):
            yield Touch(source, source_index, width)
            yield Touch(target, target_index, width, writes=True)
        case MatrixLoad(fragment, buffer, index):
            yield Touch(buffer, index, 8)
            yield Touch(fragment, S.Zero, int(fragment.size), writes=True)
        case MatrixMultiply(accumulator, offset, a, b):
            yield from (Touch(a, S.Zero, 8), Touch(b, S.Zero, 4), Touch(accumulator, offset, 4))
            yield Touch(accumulator, offset, 4, writes=True)
        case Ticket(counters=counters, index=index):
            yield Touch(counters, index, writes=True)
