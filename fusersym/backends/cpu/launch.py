"""Running a kernel on the CPU."""

import ctypes
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from fusersym.backends.cpu.compiler import compile_for_cpu
from fusersym.backends.cpu.workers import CORES, run_together
from fusersym.backends.executable import Executable, Launch, Shape
from fusersym.backends.printing.writer import Listing
from fusersym.kernel_ir import Atomic, Program, Store, find
from fusersym.target import VECTOR_BYTES

# Waking a thread costs about as much as this many elementwise operations.
_WORK_PER_THREAD = 1 << 20


Memory = NDArray[np.uint8]


def _aligned(length: int) -> Memory:
    memory = np.empty(length + VECTOR_BYTES, np.uint8)
    return memory[-memory.ctypes.data % VECTOR_BYTES :]


class CpuExecutable(Executable):
    checked = False

    def __init__(self, program: Program, listing: Listing) -> None:
        super().__init__(program, listing)
        # Checked kernels are small tests, which take longer to optimise than to run.
        self._compiled = compile_for_cpu(listing.text, not self.checked)
        added = ("P" if listing.scratch_bytes != 0 else "") + 2 * self.index_code
        codes = "PP" + self.parameter_codes(added + ("P?" if self.checked else ""))
        c_types = [ctypes.c_void_p if c == "P" else np.ctypeslib.as_ctypes_type(c) for c in codes]
        self._function = ctypes.CFUNCTYPE(ctypes.c_int, *c_types)(self._compiled.address)
        self._operations = len(find(program.body, Store))
        self._cores = 1 if find(program.body, Atomic) else CORES
        self._arguments = [
            {"b": bool, "f": float}.get(argument.dtype.kind, int) for argument in program.arguments
        ]
        self._unread = ctypes.byref(ctypes.c_void_p())  # numba stores a result of None here

    def bind(self, sizes: Mapping[Symbol, int]) -> Launch:
        shape = self.shape(sizes)
        blocks, work = self.teams(shape), max(shape.buffer_sizes, default=0) * self._operations
        shares = max(1, min(self._cores, blocks, work // _WORK_PER_THREAD))
        return CpuLaunch(
            self, shape, list(pairwise(blocks * n // shares for n in range(shares + 1)))
        )

    def new_workspace(self, shape: Shape) -> Memory | None:
        """What the blocks of one launch share, if anything."""
        if not self.listing.workspace.offsets:
            return None
        workspace = _aligned(shape.workspace_bytes)
        workspace[: shape.counter_bytes] = 0
        return workspace

    def run(
        self,
        shape: Shape,
        addresses: Sequence[int],
        arguments: Sequence[Any],
        workspace: Memory | None,
        *rest: int,
    ) -> None:
        """One call on this thread. ``rest`` starts with the range of blocks."""
        numbers = [plain(x) for plain, x in zip(self._arguments, arguments, strict=True)]
        if self.listing.scratch_bytes != 0:
            scratch = _aligned(shape.scratch_bytes)
            rest = (scratch.ctypes.data, *rest)
        if workspace is not None:
            rest = (workspace.ctypes.data, *rest)
        self._function(self._unread, None, *addresses, *numbers, *rest, *shape.parameters)


class CpuLaunch(Launch):
    def __init__(
        self, executable: CpuExecutable, shape: Shape, ranges: list[tuple[int, int]]
    ) -> None:
        self._executable, self._shape, self.ranges = executable, shape, ranges

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        workspace = self._executable.new_workspace(self._shape)

        def run(first: int, last: int) -> None:
            self._executable.run(self._shape, addresses, arguments, workspace, first, last)

        if len(self.ranges) == 1:
            run(*self.ranges[0])
        else:
            run_together(run, self.ranges)
