"""The two ways in which a GPU runs blocks that wait for each other.

From sm_90 on, a few blocks make a hardware cluster, and write to each other's shared memory.
Anywhere else the launch is cooperative, so all its blocks run at once and can wait on a counter.
"""

from dataclasses import replace
from math import prod

from sympy import Dummy, Integer, S

from fusersym.backends.printing.cuda import CudaWriter
from fusersym.backends.printing.storage import cluster_axis, shared_arena
from fusersym.backends.printing.values import print_value
from fusersym.backends.printing.writer import Access, Listing
from fusersym.ir import BLOCK_TYPES, MemoryType, ParallelType
from fusersym.kernel_ir import (
    Buffer,
    ClusterBarrier,
    Collective,
    Program,
    Statement,
    UDiv,
    UMod,
    Value,
    find,
    touched,
)
from fusersym.symbolic import Expr
from fusersym.target import Target

#: The most that the partial results of a cluster may take of each block's shared memory.
MOST_PART_BYTES = 16 << 10


def gpu_writer(program: Program, target: Target) -> CudaWriter:
    if (axis := cluster_axis(program)) is None:
        return CudaWriter(program)
    barriers, blocks = find(program.body, ClusterBarrier), program.grid[axis]
    size = sum((x.window or S.Infinity) * b.dtype.itemsize for x in barriers for b in x.parts)
    if blocks.is_Integer and blocks <= target.max_cluster and size <= MOST_PART_BYTES:
        return ClusterWriter(program, axis)
    return CooperativeWriter(program, axis)


class ClusterWriter(CudaWriter):
    """Each block has its cluster's window of the workspace, and a store goes to all the copies."""

    def __init__(self, program: Program, axis: int) -> None:
        super().__init__(replace(program, workspaces=()))
        self.cluster = tuple(int(n) if k == axis else 1 for k, n in enumerate(program.grid))
        self.windows = {
            part: replace(part, memory=MemoryType.Shared, size=Integer(barrier.window))
            for barrier in find(program.body, ClusterBarrier)
            for part in barrier.parts
        }
        self.shared = shared_arena(program, self.windows.values())

    def listing(self) -> Listing:
        return replace(super().listing(), cluster=self.cluster)

    def options(self) -> list[str]:
        return [f"cluster={self.cluster}"]

    def body(self) -> None:
        """No block may write to another that has not started."""
        for part, window in self.windows.items():
            self.line(f"{self.name(part)} = {self.in_arena(window)}")
        self.line(self.scope.call("announce_start"))
        self._has_started = False
        super().body()

    def statement(self, statement: Statement) -> None:
        if not self._has_started and not self.windows.keys().isdisjoint(touched((statement,))):
            self.line(self.scope.call("wait_for_start"))
            self._has_started = True
        super().statement(statement)

    def subscript(self, buffer: Buffer, index: Expr, lanes: int, access: Access) -> str:
        window = self.windows.get(buffer)
        return self.scope.print(UMod(index, window.size) if window else index)

    def store(self, buffer: Buffer, index: Expr, value: Value) -> None:
        if buffer not in self.windows:
            super().store(buffer, index, value)
            return
        rank, scope = Dummy("rank", integer=True), self.scope
        with self.loop(rank, scope.call("unrolled", prod(self.cluster))):
            theirs = scope.call("in_block", self.name(buffer), scope.print(rank))
            place = self.subscript(buffer, index, 1, Access.WRITE)
            self.line(f"{theirs}[{place}] = {print_value(value, scope, self.element)}")

    def together(self, statement: Collective) -> None:
        if isinstance(statement, ClusterBarrier):
            self.line(self.scope.call("wait_for_cluster"))
        else:
            super().together(statement)


class CooperativeWriter(CudaWriter):
    """A *team* lies along the launch's x. Those along its y take the program's clusters in turn."""

    def __init__(self, program: Program, axis: int) -> None:
        super().__init__(program)
        self.kind, self.blocks = BLOCK_TYPES[axis], program.grid[axis]
        grid = zip(program.hardware, program.grid, strict=False)
        self.others = {i: n for k, (i, n) in enumerate(grid) if k != axis}
        self.grid = self.blocks, prod(self.others.values()), S.One

    def listing(self) -> Listing:
        return replace(super().listing(), cooperative=True)

    def registers(self) -> dict[ParallelType, str]:
        threads = {kind: name for kind, name in super().registers().items() if kind.is_thread}
        return {self.kind: "blockIdx.x", **threads}

    def body(self) -> None:
        scope, (turn, team) = self.scope, (Dummy(name, integer=True) for name in ("turn", "team"))
        first, step = (scope.call("index", f"cuda.{name}.y") for name in ("blockIdx", "gridDim"))
        left = f"{scope.print(scope.on_host(self.grid[1], 'teams'))} - {first}"
        with self.loop(turn, scope.call("serial", scope.call("ceildiv", left, step))):
            self.line(f"{scope.print(team)} = {scope.print(turn)}*{step} + {first}")
            (inner, count), (outer, rest) = self.others.items()
            count = scope.on_host(count, "grid")
            self.let(inner, team if rest == 1 else UMod(team, count))
            self.let(outer, S.Zero if rest == 1 else UDiv(team, count))
            super().body()
            self.line("cuda.syncthreads()")

    def together(self, statement: Collective) -> None:
        if not isinstance(statement, ClusterBarrier):
            super().together(statement)
            return
        counter = self.place(statement.counters, statement.index, 1, Access.WRITE)
        count = self.scope.call("index", "cuda.gridDim.x")
        self.line(self.scope.call("wait_for_blocks", *counter, count))
