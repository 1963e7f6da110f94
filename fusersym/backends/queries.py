"""What the statements of the kernel IR mention."""

from collections.abc import Iterator

from sympy import Basic

from fusersym.kernel_ir import blocks
from fusersym.kernel_ir.nodes import (
    Block,
    Buffer,
    Exchange,
    MatrixLoad,
    MatrixMultiply,
    walk,
)
from fusersym.kernel_ir.touches import touches


def touched(block: Block) -> dict[Buffer, bool]:
    """The buffers that a block touches, and whether it ever writes each."""
    found: dict[Buffer, bool] = {}
    for statement in walk(block):
        for touch in touches(statement):
            found[touch.buffer] = found.get(touch.buffer, False) or touch.writes
    return found


def formulas(block: Block) -> Iterator[Basic]:
    """Every index, extent and condition in a block."""
    return (formula for statement in walk(block) for formula in blocks.formulas(statement))


def needs_whole_warps(block: Block) -> bool:
    return any(isinstance(s, Exchange | MatrixLoad | MatrixMultiply) for s in walk(block))
