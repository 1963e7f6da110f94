"""The kernel IR as numba.cuda source."""

from math import prod

from sympy import S

from fusersym.backends.limits import MAX_THREADS
from fusersym.backends.printing.listing import Listing
from fusersym.backends.printing.storage import Arena, Home, padded_bytes
from fusersym.backends.printing.writer import Writer
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType
from fusersym.lowering.program import Buffer, Program


class CudaWriter(Writer):
    """Shared buffers lie in the block's dynamic shared memory, and large local ones in scratch."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        threads = prod(program.grid + program.block, start=S.One)
        placed = [buffer for buffer in self.allocated if self.home(buffer) is Home.ARENA]
        self.shared = Arena.of({b: S.One for b in placed if b.memory is MemoryType.Shared})
        self.scratch = Arena.of({b: threads for b in placed if b.memory is MemoryType.Local})

    def listing(self) -> Listing:
        program, scope = self.program, self.scope
        for register, kinds in (("blockIdx", BLOCK_TYPES), ("threadIdx", THREAD_TYPES)):
            for axis, kind in zip("xyz", kinds, strict=True):
                if kind in scope.hardware_read:
                    self.line(f"{kind.value} = {scope.call('index', f'cuda.{register}.{axis}')}")
        if self.shared.offsets:
            self.line(f"shared = {scope.call('shared_memory')}")
        if self.scratch.offsets:
            self._number_the_threads()
        self.block(program.body)

        threads = prod(program.block, start=S.One)
        most = min(threads, MAX_THREADS) if threads.is_Integer else MAX_THREADS
        text, host_values = self.assemble(
            f"index_bits={program.index_bits}, max_threads={most}",
            [f"scratch: {scope.use('Array')}[{scope.use('uint8')}],"]
            if self.scratch.offsets
            else [],
            ["from numba import cuda", ""],
        )
        return Listing(text, program.index_bits, host_values, self.shared.size, self.scratch.size)

    def _number_the_threads(self) -> None:
        self.line(f"thread = {self.scope.call('int64', 0)}")
        for index, extent, formulas in (
            ("blockIdx", "gridDim", self.program.grid),
            ("threadIdx", "blockDim", self.program.block),
        ):
            for axis, formula in zip("zyx", reversed(formulas), strict=True):
                if formula != 1:
                    self.line(f"thread = thread*cuda.{extent}.{axis} + cuda.{index}.{axis}")

    def in_arena(self, buffer: Buffer) -> str:
        scope, name, element = self.scope, self.name(buffer), self.element_type(buffer)
        if buffer.memory is MemoryType.Shared:
            offset = scope.wide(self.shared.offsets[buffer], f"{name}_offset")
            return scope.call("array_in", element, "shared", offset)
        offset = scope.wide(self.scratch.offsets[buffer], f"{name}_offset")
        stride = scope.wide(padded_bytes(buffer), f"{name}_bytes")
        return scope.call("array_in", element, "scratch", offset, stride, "thread")

    def barrier(self) -> None:
        self.line("cuda.syncthreads()")
