"""Gives the work of a warp its meaning on a CPU, in plain loads and stores.

Each thread puts its part on a wire, which is a shared buffer. Once all have, each takes what the
instruction would have brought it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from sympy import Dummy, Integer, S

from fusersym.ir import DType, MemoryType, compute_type
from fusersym.kernel_ir import (
    Allocate,
    Apply,
    Barrier,
    Block,
    Buffer,
    Exchange,
    For,
    If,
    Let,
    Load,
    MatrixLoad,
    MatrixMultiply,
    Program,
    Statement,
    Store,
    UDiv,
    UMod,
    VectorLoad,
    VectorStore,
)
from fusersym.symbolic import Expr, Xor, less
from fusersym.target import VECTOR_BYTES, WARP

_ROW = 8  # elements in a row of the matrices that a MatrixLoad reads
_DEPTH = 16  # terms in each sum of a MatrixMultiply


@dataclass(frozen=True)
class Rendezvous(Barrier):
    """The threads meet, but unlike a real barrier this orders nothing except the wires."""


def thread_number(program: Program) -> Expr:
    (x, y, z), (width, height, depth) = program.hardware[3:], program.block
    x, y, z = (S.Zero if n == 1 else i for i, n in ((x, width), (y, height), (z, depth)))
    return x + width * (y + height * z)


def without_warps(program: Program) -> Program:
    """The same program, with no Exchange, MatrixLoad or MatrixMultiply."""
    return replace(program, body=_Emulation(program).block(program.body))


def _read(buffer: Buffer, index: Expr) -> Load:
    return Load(buffer, index, compute_type(buffer.dtype))


def _indices(names: str) -> list[Expr]:
    return [Dummy(name, integer=True) for name in names.split()]


class _Emulation:
    def __init__(self, program: Program) -> None:
        self.thread, self.threads = thread_number(program), prod(program.block, start=S.One)

    def block(self, block: Block) -> Block:
        return tuple(new for statement in block for new in self.statement(statement))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        match statement:
            case For():
                yield replace(statement, body=self.block(statement.body))
            case If(condition, body, otherwise):
                yield If(condition, self.block(body), self.block(otherwise))
            case Exchange():
                yield from self.exchange(statement)
            case MatrixLoad():
                yield from self.matrix_load(statement)
            case MatrixMultiply():
                yield from self.matrix_multiply(statement)
            case _:
                yield statement

    def wire(self, dtype: DType, each: int) -> Buffer:
        return Buffer("wire", dtype, MemoryType.Shared, each * self.threads, VECTOR_BYTES)

    def place(self) -> tuple[Let, Let, Let]:
        """The first thread of the warp, and the quotient and remainder of the lane by 4."""
        first, g, t = _indices("warp g t")
        return (
            Let(first, WARP * UDiv(self.thread, WARP)),
            Let(g, UDiv(UMod(self.thread, WARP), 4)),
            Let(t, UMod(self.thread, 4)),
        )

    def exchange(self, statement: Exchange) -> Iterator[Statement]:
        wire = self.wire(statement.value.dtype, 1)
        yield from (Allocate(wire), Store(wire, self.thread, statement.value), Rendezvous())
        yield Store(statement.target, S.Zero, _read(wire, Xor(self.thread, statement.mask)))

    def matrix_load(self, statement: MatrixLoad) -> Iterator[Statement]:
        fragment, matrices = statement.fragment, statement.fragment.size // 2
        wire = self.wire(fragment.dtype, _ROW)
        row = Buffer("row", fragment.dtype, MemoryType.Local, Integer(_ROW), VECTOR_BYTES)
        fetch = (
            Allocate(row),
            VectorLoad(row, statement.buffer, statement.index),
            VectorStore(wire, _ROW * self.thread, row),
        )
        yield Allocate(wire)
        yield from (If(less(UMod(self.thread, WARP), _ROW * matrices), fetch), Rendezvous())

        yield from (lets := self.place())
        (first, g, t), (m, e) = (let.symbol for let in lets), _indices("m e")
        r, c = (2 * t + e, g) if statement.transposed else (g, 2 * t + e)
        take = Store(fragment, 2 * m + e, _read(wire, _ROW * (first + _ROW * m + r) + c))
        yield For(m, matrices, (For(e, Integer(2), (take,)),))

    def matrix_multiply(self, statement: MatrixMultiply) -> Iterator[Statement]:
        total, dtype = statement.accumulator, statement.accumulator.dtype
        a, b = self.wire(dtype, 8), self.wire(dtype, 4)
        for wire, fragment in ((a, statement.a), (b, statement.b)):
            [n] = _indices("n")
            put = Store(wire, fragment.size * self.thread + n, _read(fragment, n))
            yield from (Allocate(wire), For(n, fragment.size, (put,)))
        yield Rendezvous()

        yield from (lets := self.place())
        (first, g, t), (h, c, k) = (let.symbol for let in lets), _indices("h c k")
        # This thread's sums are for rows 8*h + g and columns 2*t + c. Term k is with these lanes.
        q, lane, e = UDiv(k, 8), first + UDiv(UMod(k, 8), 2), UMod(k, 2)
        left = _read(a, 8 * (lane + 4 * g) + 4 * q + 2 * h + e)
        right = _read(b, 4 * (lane + 4 * (2 * t + c)) + 2 * q + e)
        i = statement.offset + 2 * h + c
        term = Apply("multiply", (left, right), dtype)
        add = Store(total, i, Apply("add", (_read(total, i), term), dtype))
        yield For(h, Integer(2), (For(c, Integer(2), (For(k, Integer(_DEPTH), (add,)),)),))
