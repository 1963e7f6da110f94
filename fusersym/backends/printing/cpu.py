"""The kernel IR as numba source for the CPU: a function that runs a range of blocks."""

from collections.abc import Iterable
from contextlib import ExitStack
from math import prod

from sympy import Dummy, S

from fusersym.backends.printing.barriers import EachThread, InStep, Step, cut, outliving_barriers
from fusersym.backends.printing.listing import Listing
from fusersym.backends.printing.storage import Arena, Home, home, padded_bytes
from fusersym.backends.printing.writer import Writer
from fusersym.backends.queries import touched
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType
from fusersym.lowering.program import Allocate, Block, Buffer, Let, Program, UDiv, UMod
from fusersym.symbolic import Expr


class CpuWriter(Writer):
    """Shared buffers, large local ones and those that outlive a barrier lie in one arena."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.steps = tuple(cut(program.body, [self.scope.hardware[kind] for kind in THREAD_TYPES]))
        self.kept = set(outliving_barriers(self.steps))
        placed = [buffer for buffer in self.allocated if self.home(buffer) is Home.ARENA]
        self.copies = {b: prod(program.block) if b in self.kept else S.One for b in placed}
        self.arena = Arena.of(self.copies)

    @property
    def index_bits(self) -> int:
        """Always 64, which costs nothing here, and lets LLVM see that an address cannot wrap."""
        return 64

    def listing(self) -> Listing:
        self._each_block()
        text, host_values = self.assemble(f"index_bits={self.index_bits}", self.parameters())
        shared = sum(
            (padded_bytes(b) for b in self.copies if b.memory is MemoryType.Shared), S.Zero
        )
        return Listing(text, self.index_bits, host_values, shared, self.arena.size)

    def parameters(self) -> list[str]:
        use = self.scope.use
        scratch = [f"scratch: {use('Array')}[{use('uint8')}],"] if self.arena.offsets else []
        return [*scratch, f"first: {use('Index')},", f"last: {use('Index')},"]

    def counter(self, *bounds: str) -> str:
        """What counts through blocks or threads."""
        return self.scope.call("serial", *bounds)

    def home(self, buffer: Buffer) -> Home:
        return home(buffer, self.kept)

    def barrier(self) -> None:
        raise AssertionError("Every barrier has been replaced by a cut.")

    def _each_block(self) -> None:
        scope = self.scope
        axes = [(k, n) for k, n in zip(BLOCK_TYPES, self.program.grid, strict=True) if n != 1]
        number = scope.hardware[axes[0][0]] if len(axes) == 1 else Dummy("block")
        self._zero(BLOCK_TYPES, self.program.grid)
        self._zero(THREAD_TYPES, self.program.block)
        with self.indented(f"for {scope.print(number)} in {self.counter('first', 'last')}:"):
            if len(axes) > 1:
                for kind, extent in axes[:-1]:
                    count = scope.on_host(extent, f"grid_{kind.value[1]}")
                    self.let(scope.hardware[kind], UMod(number, count))
                    number = UDiv(number, count)
                self.let(scope.hardware[axes[-1][0]], number)
            self._steps(self.steps)

    def _zero(self, kinds: Iterable[ParallelType], extents: Iterable[Expr]) -> None:
        for kind, extent in zip(kinds, extents, strict=True):
            if extent == 1 and kind in self.scope.hardware_read:
                self.let(self.scope.hardware[kind], S.Zero)

    def _steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            match step:
                case EachThread(body):
                    self._each_thread(body)
                case InStep(variable, extent, inner):
                    counter = self.scope.call("serial", self.scope.print(extent))
                    with self.indented(f"for {self.scope.print(variable)} in {counter}:"):
                        self._steps(inner)
                case Allocate(buffer) if buffer in self.kept:
                    self.allocate_copies(buffer)
                case Allocate() | Let():
                    self.statement(step)

    def _threads(self) -> list[tuple[Expr, Expr]]:
        """The index and the extent of each real axis of a block, outermost first."""
        return [
            (self.scope.hardware[kind], self.scope.on_host(extent, f"block_{kind.value[1]}"))
            for kind, extent in zip(THREAD_TYPES, self.program.block, strict=True)
            if extent != 1
        ][::-1]

    def _each_thread(self, body: Block) -> None:
        with ExitStack() as loops:
            for index, extent in self._threads():
                counter = self.counter(self.scope.print(extent))
                loops.enter_context(self.indented(f"for {self.scope.print(index)} in {counter}:"))
            for buffer in touched(body):
                if buffer in self.kept:
                    self.line(f"{self.name(buffer)} = {self.in_arena(buffer)}")
            self.block(body)

    def allocate_copies(self, buffer: Buffer) -> None:
        """Told where every thread's copy comes to life. The arena has room for them already."""

    def in_arena(self, buffer: Buffer) -> str:
        if buffer not in self.kept:
            return self.start_of(buffer)
        thread = S.Zero
        for index, extent in self._threads():
            thread = thread * extent + index
        stride = self.scope.wide(padded_bytes(buffer), f"{self.name(buffer)}_bytes")
        return self.start_of(buffer, stride, self.scope.print(thread))

    def start_of(self, buffer: Buffer, *copy: str) -> str:
        offset = self.scope.wide(self.arena.offsets[buffer], f"{self.name(buffer)}_offset")
        return self.scope.call("array_in", self.element_type(buffer), "scratch", offset, *copy)
