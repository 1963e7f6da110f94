"""What the statements of the kernel IR mention."""

from collections.abc import Iterator

from sympy import Basic

from fusersym.lowering.program import (
    Block,
    Buffer,
    For,
    If,
    Let,
    Load,
    Statement,
    Store,
    VectorLoad,
    VectorStore,
    values,
    walk,
)


def accesses(statement: Statement) -> Iterator[tuple[Buffer, bool]]:
    """The buffers that one statement itself touches, in order, and whether it writes each."""
    match statement:
        case Store(buffer, _, value):
            yield from ((v.buffer, False) for v in values(value) if isinstance(v, Load))
            yield buffer, True
        case VectorLoad(lanes, buffer, _):
            yield from ((buffer, False), (lanes, True))
        case VectorStore(buffer, _, lanes):
            yield from ((lanes, False), (buffer, True))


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
                yield from (v.index for v in values(value) if isinstance(v, Load))
            case VectorLoad(index=formula) | VectorStore(index=formula):
                yield formula
            case Let(value=formula) | For(extent=formula) | If(condition=formula):
                yield formula
