"""What the statements of the kernel IR mention."""

from collections.abc import Iterator

from sympy import Basic

from fusersym.lowering.instructions import AsyncCopy, MatrixLoad, MatrixMultiply
from fusersym.lowering.program import (
    Block,
    Buffer,
    Exchange,
    For,
    If,
    Let,
    Load,
    Position,
    Select,
    Statement,
    Store,
    Ticket,
    Value,
    VectorLoad,
    VectorStore,
    values,
    walk,
)


def accesses(statement: Statement) -> Iterator[tuple[Buffer, bool]]:
    """The buffers that one statement itself touches, in order, and whether it writes each."""
    match statement:
        case Store(buffer=target, value=value) | Exchange(target, value):
            yield from ((v.buffer, False) for v in values(value) if isinstance(v, Load))
            yield target, True
        case (
            VectorLoad(target, source)
            | VectorStore(buffer=target, lanes=source)
            | AsyncCopy(target=target, source=source)
            | MatrixLoad(target, source)
        ):
            yield from ((source, False), (target, True))
        case MatrixMultiply(accumulator, _, a, b):
            yield from ((a, False), (b, False), (accumulator, False), (accumulator, True))
        case Ticket(counters=counters):
            yield from ((counters, False), (counters, True))


def touched(block: Block) -> dict[Buffer, bool]:
    """The buffers that a block touches, and whether it ever writes each."""
    found: dict[Buffer, bool] = {}
    for statement in walk(block):
        for buffer, writes in accesses(statement):
            found[buffer] = found.get(buffer, False) or writes
    return found


def formulas(block: Block) -> Iterator[Basic]:
    """Every index, extent and condition in a block."""
    for statement in walk(block):
        match statement:
            case Store(_, index, value):
                yield index
                yield from _formulas_in(value)
            case Exchange(value=value):
                yield from _formulas_in(value)
            case AsyncCopy(_, target_index, _, source_index):
                yield from (target_index, source_index)
            case VectorLoad(index=formula) | VectorStore(index=formula) | Ticket(index=formula):
                yield formula
            case MatrixLoad(index=formula) | MatrixMultiply(offset=formula):
                yield formula
            case Let(value=formula) | For(extent=formula) | If(condition=formula):
                yield formula


def _formulas_in(value: Value) -> Iterator[Basic]:
    for part in values(value):
        match part:
            case Load(index=formula) | Position(index=formula) | Select(condition=formula):
                yield formula


def needs_whole_warps(block: Block) -> bool:
    return any(isinstance(s, Exchange | MatrixLoad | MatrixMultiply) for s in walk(block))
