"""The kernel IR as numba source for the CPU: a function that runs a range of blocks."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from math import prod

from sympy import Dummy, S

from fusersym.backends.printing.barriers import (
    EachThread,
    Step,
    UniformBranch,
    UniformLoop,
    cut,
    outliving_barriers,
)
from fusersym.backends.printing.storage import (
    Arena,
    Home,
    aligned_bytes,
    cluster_axis,
    home,
    shared_arena,
)
from fusersym.backends.printing.warps import thread_number, without_warps
from fusersym.backends.printing.writer import Listing, Writer
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType
from fusersym.kernel_ir import (
    Allocate,
    Apply,
    Block,
    Buffer,
    Collective,
    Load,
    Program,
    Ticket,
    UDiv,
    UMod,
    Value,
    touched,
)
from fusersym.symbolic import Expr


class CpuWriter(Writer):
    """Shared buffers, large local ones and those that outlive a barrier lie in one arena.

    The blocks of a cluster run as one: each piece between barriers is run by all of their threads.

    Attributes:
        kept: for each buffer of which several copies are live, the running copy's number.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(without_warps(program))
        self.shared = shared_arena(program)
        self.thread = thread_number(program)
        varying = [i for i, n in zip(program.hardware[3:], program.block, strict=True) if n != 1]
        self.axis, self.rank, self.blocks = cluster_axis(program), S.Zero, S.One
        if self.axis is not None:
            self.rank, self.blocks = program.hardware[self.axis], program.grid[self.axis]
        self.steps = tuple(cut(self.program.body, [*varying, self.rank]))
        number = self.thread * self.scope.on_host(self.blocks, "cluster") + self.rank
        self.kept = dict.fromkeys(outliving_barriers(self.steps), number)
        self.copies: dict[Buffer, Expr] = {}
        for buffer in (x for x in self.allocated if self.home(x) is Home.ARENA):
            self.place_in_arena(buffer)

    def place_in_arena(self, buffer: Buffer) -> None:
        if buffer in self.kept:
            self.copies[buffer] = self.blocks * prod(self.program.block)
        elif self.axis is not None and buffer.memory is MemoryType.Shared:
            self.kept[buffer], self.copies[buffer] = self.rank, self.blocks
        else:
            self.copies[buffer] = S.One

    @property
    def index_bits(self) -> int:
        """Always 64, which costs nothing here, and lets LLVM see that an address cannot wrap."""
        return 64

    def listing(self) -> Listing:
        self.scratch = Arena.of(self.copies)
        self._each_block()
        return self.assemble(self.index_bits, self.parameters())

    def parameters(self) -> list[str]:
        return [f"{name}: {self.scope.use('Index')}," for name in ("first", "last")]

    def counter(self, *bounds: str) -> str:
        """What counts through blocks or threads."""
        return self.scope.call("serial", *bounds)

    def home(self, buffer: Buffer) -> Home:
        return home(buffer, self.kept)

    def together(self, statement: Collective) -> None:
        """A cut has already made the threads wait for each other."""
        if isinstance(statement, Ticket):
            self.ticket(statement)

    def atomic(self, buffer: Buffer, index: Expr, function: str, value: Value) -> None:
        """One worker runs all the blocks of such a kernel, so a plain update will do."""
        operands = Load(buffer, index, value.dtype), value
        self.store(buffer, index, Apply(function, operands, value.dtype))

    def start_block(self) -> None:
        """Told where a block begins."""

    def _each_block(self) -> None:
        scope = self.scope
        grid = zip(BLOCK_TYPES, self.program.grid, strict=True)
        axes = [(k, n) for k, n in grid if n != 1 and scope.hardware[k] != self.rank]
        number = scope.hardware[axes[0][0]] if len(axes) == 1 else Dummy("block")
        self._zero(BLOCK_TYPES, self.program.grid)
        self._zero(THREAD_TYPES, self.program.block)
        with self.loop(number, self.counter("first", "last")):
            if len(axes) > 1:
                for kind, extent in axes[:-1]:
                    count = scope.on_host(extent, f"grid_{kind.value[1]}")
                    self.let(scope.hardware[kind], UMod(number, count))
                    number = UDiv(number, count)
                self.let(scope.hardware[axes[-1][0]], number)
            self.start_block()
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
                case UniformLoop(variable, extent, inner):
                    counter = self.scope.call("serial", self.scope.print(extent))
                    with self.loop(variable, counter):
                        self._steps(inner)
                case UniformBranch(condition, inner, otherwise):
                    with self.indented(f"if {self.scope.print(condition)}:"):
                        self._steps(inner)
                    if otherwise:
                        with self.indented("else:"):
                            self._steps(otherwise)
                case Allocate(buffer) if buffer in self.kept:
                    self.allocate_copies(buffer)
                case _:
                    self.statement(step)

    def _threads(self) -> list[tuple[Expr, Expr]]:
        """The index and the extent of each real axis of a block, outermost first."""
        return [
            (self.scope.hardware[kind], self.scope.on_host(extent, f"block_{kind.value[1]}"))
            for kind, extent in zip(THREAD_TYPES, self.program.block, strict=True)
            if extent != 1
        ][::-1]

    @contextmanager
    def each_of_cluster(self, buffers: Iterable[Buffer] = ()) -> Iterator[None]:
        """Once for each block, with its own copies of some shared buffers."""
        with ExitStack() as loops:
            if self.axis is not None:
                count = self.scope.print(self.scope.on_host(self.blocks, "cluster"))
                loops.enter_context(self.loop(self.rank, self.counter(count)))
                for buffer in buffers:
                    self.line(f"{self.name(buffer)} = {self.in_arena(buffer)}")
            yield

    def beside(self, body: Block) -> list[Buffer]:
        """The buffers that running a block of statements takes, besides those that it names."""
        return []

    def _each_thread(self, body: Block) -> None:
        with self.each_of_cluster(self.beside(body)), ExitStack() as loops:
            for index, extent in self._threads():
                counter = self.counter(self.scope.print(extent))
                loops.enter_context(self.loop(index, counter))
            for buffer in touched(body):
                if buffer in self.kept:
                    self.line(f"{self.name(buffer)} = {self.in_arena(buffer)}")
            self.block(body)

    def allocate_copies(self, buffer: Buffer) -> None:
        """Told where every thread's copy comes to life. The arena has room for them already."""

    def in_arena(self, buffer: Buffer) -> str:
        if buffer not in self.kept:
            return self.start_of(buffer)
        stride = self.scope.wide(aligned_bytes(buffer), f"{self.name(buffer)}_bytes")
        return self.start_of(buffer, stride, self.scope.print(self.kept[buffer]))

    def start_of(self, buffer: Buffer, *copy: str) -> str:
        return self.view(buffer, "scratch", self.scratch.offsets[buffer], *copy)
