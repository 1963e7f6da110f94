"""The kernel IR as numba.cuda source."""

from math import prod

import numpy as np
from sympy import S

from fusersym.backends.printing.storage import MAILBOX, Arena, Home, aligned_bytes, shared_arena
from fusersym.backends.printing.values import print_value
from fusersym.backends.printing.writer import Listing, Writer
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType
from fusersym.ir.dtypes import HALVES
from fusersym.kernel_ir import (
    Apply,
    Barrier,
    Buffer,
    Collective,
    Exchange,
    Literal,
    MatrixLoad,
    MatrixMultiply,
    Program,
    Ticket,
    Value,
)
from fusersym.symbolic import Expr
from fusersym.target import MAX_THREADS, VECTOR_BYTES


class CudaWriter(Writer):
    """Shared buffers lie in the block's dynamic shared memory, and large local ones in scratch."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        threads = prod(program.grid + program.block, start=S.One)
        placed = [buffer for buffer in self.allocated if self.home(buffer) is Home.ARENA]
        self.grid, self.shared = program.grid, shared_arena(program)
        self.scratch = Arena.of({b: threads for b in placed if b.memory is MemoryType.Local})

    def listing(self) -> Listing:
        program, scope = self.program, self.scope
        for kind, register in self.registers().items():
            if kind in scope.hardware_read:
                self.line(f"{kind.value} = {scope.call('index', f'cuda.{register}')}")
        if self.shared.offsets:
            self.line(f"shared = {scope.call('shared_memory')}")
        if MAILBOX in self.shared.offsets:
            self.allocate(MAILBOX)
        if self.scratch.offsets:
            self._number_the_threads()
        self.body()

        threads = prod(program.block, start=S.One)
        most = min(threads, MAX_THREADS) if threads.is_Integer else MAX_THREADS
        imports = "from numba import cuda", ""
        options = f"max_threads={most}", *self.options()
        return self.assemble(program.index_bits, [], *options, imports=imports)

    def registers(self) -> dict[ParallelType, str]:
        """Where the hardware has the index of each type."""
        names = (f"{register}.{axis}" for register in ("blockIdx", "threadIdx") for axis in "xyz")
        return dict(zip(BLOCK_TYPES + THREAD_TYPES, names, strict=True))

    def body(self) -> None:
        self.block(self.program.body)

    def options(self) -> list[str]:
        """What else the compiler must know."""
        return []

    def _number_the_threads(self) -> None:
        self.line(f"thread = {self.scope.call('int64', 0)}")
        for index, extent, formulas in (
            ("blockIdx", "gridDim", self.grid),
            ("threadIdx", "blockDim", self.program.block),
        ):
            for axis, formula in zip("zyx", reversed(formulas), strict=True):
                if formula != 1:
                    self.line(f"thread = thread*cuda.{extent}.{axis} + cuda.{index}.{axis}")

    def array_kind(self, buffer: Buffer) -> str:
        is_packed = (
            buffer.dtype in HALVES and buffer.size % 2 == 0 and 2 * buffer.size > VECTOR_BYTES
        )
        return "packed_array" if is_packed else "local_array"

    def in_arena(self, buffer: Buffer) -> str:
        if buffer.memory is MemoryType.Shared:
            return self.view(buffer, "shared", self.shared.offsets[buffer])
        stride = self.scope.wide(aligned_bytes(buffer), f"{self.name(buffer)}_bytes")
        return self.view(buffer, "scratch", self.scratch.offsets[buffer], stride, "thread")

    def atomic(self, buffer: Buffer, index: Expr, function: str, value: Value) -> None:
        place = self.name(buffer), self.scope.print(index)
        operand = print_value(value, self.scope, self.element)
        self.line(self.scope.call(f"atomic_{function}", *place, operand))

    def together(self, statement: Collective) -> None:
        scope, name = self.scope, self.name
        match statement:
            case Barrier():
                self.line("cuda.syncthreads()")
            case Ticket():
                self.ticket(statement, name(MAILBOX))
            case Exchange(target, value, mask):
                operands = value, Literal(np.int32(mask))
                self.store(target, S.Zero, Apply("exchange", operands, value.dtype))
            case MatrixLoad(fragment, buffer, index, transposed):
                function = "load_transposed_matrices" if transposed else "load_matrices"
                row = name(buffer), scope.print(index)
                self.line(scope.call(function, name(fragment), *row, fragment.size // 2))
            case MatrixMultiply(accumulator, offset, a, b):
                total = name(accumulator), scope.print(offset)
                self.line(scope.call("multiply_matrices", *total, name(a), name(b)))
