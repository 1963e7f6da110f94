"""Launching a kernel through the driver, which takes a fraction of the time of numba's launcher."""

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from sympy import Symbol

from fusersym.backends.cuda.compiler import KERNEL_NAME, cubin
from fusersym.backends.cuda.driver import call, driver, failure, on_device, primary_context
from fusersym.backends.cuda.properties import require_gpu
from fusersym.backends.executable import Executable, Launch, Shape
from fusersym.backends.printing.writer import Listing
from fusersym.errors import LaunchError
from fusersym.kernel_ir import Program
from fusersym.target import Target, check_block, check_grid, check_parameters


@lru_cache(maxsize=512)
def _load(source: str, target: Target, ordinal: int) -> Any:
    """The kernel on a device. It is never unloaded, since a CUDA graph may hold on to it."""
    with on_device(ordinal):
        module = call("cuModuleLoadData", cubin(source, target))
        function = call("cuModuleGetFunction", module, KERNEL_NAME.encode())
        # A launch gets only 48 KB of shared memory unless the kernel has asked for more.
        limit = driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", function, limit, target.max_shared_bytes)
    return function


class CudaExecutable(Executable):
    def __init__(self, program: Program, listing: Listing, ordinal: int) -> None:
        super().__init__(program, listing)
        self.all_parameters = self.gpu_parameters
        codes = self.all_parameters.format
        check_parameters(self.all_parameters.size)
        pointers = len(program.buffers) + bool(listing.workspace.offsets)
        pointers += listing.scratch_bytes != 0
        self.changing = pointers + len(program.arguments)
        self.changing_parameters = struct.Struct(codes[: self.changing])
        # A count of zero adds no field, but does pad to the alignment of one.
        self.offsets = [struct.calcsize(f"{codes[:n]}0{code}") for n, code in enumerate(codes)]

        self.target = require_gpu(ordinal)
        self.ordinal, self.context = ordinal, primary_context(ordinal)
        self.function = _load(listing.text, self.target, ordinal)

    def bind(self, sizes: Mapping[Symbol, int]) -> Launch:
        shape = self.shape(sizes)
        check_block(shape.block, shape.shared_bytes, self.target)
        if self.listing.cooperative:
            with on_device(self.ordinal):
                block = self.function, prod(shape.block), shape.shared_bytes
                each = call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *block)
            shape = self.in_teams(shape, each * self.target.multiprocessors)
        check_grid(shape.grid)
        return CudaLaunch(self, shape)


class _Parameters(threading.local):
    """Each thread's own packed parameters, with the table of their addresses that CUDA reads."""

    def __init__(self, executable: CudaExecutable, shape: Shape) -> None:
        packed = executable.all_parameters.pack(*[0] * executable.changing, *shape.parameters)
        memory = ctypes.create_string_buffer(packed)
        addresses = [ctypes.addressof(memory) + offset for offset in executable.offsets]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self.memory_and_table = memory, ctypes.addressof(self._table)


class CudaLaunch(Launch):
    def __init__(self, executable: CudaExecutable, shape: Shape) -> None:
        # The caller's scratch memory holds the workspace, and then the threads' own buffers.
        self.scratch_bytes = shape.workspace_bytes + shape.scratch_bytes
        self._parts = [0] if executable.listing.workspace.offsets else []
        self._parts += [shape.workspace_bytes] if executable.listing.scratch_bytes != 0 else []
        self._counters = shape.counter_bytes // 4
        self._ordinal, self._context = executable.ordinal, executable.context
        self._configuration = executable.function, *shape.grid, *shape.block, shape.shared_bytes
        self._parameters = _Parameters(executable, shape)
        self._pack = executable.changing_parameters.pack_into
        self._current_context, self._launch = driver().cuCtxGetCurrent, driver().cuLaunchKernel
        if executable.listing.cooperative:
            self._launch = lambda *how: driver().cuLaunchCooperativeKernel(*how[:-1])
        self._fill = driver().cuMemsetD32Async

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        if self._current_context()[1] != self._context:
            with on_device(self._ordinal):
                self(addresses, arguments, stream, scratch)
            return
        memory, table = self._parameters.memory_and_table
        if not self._parts:
            self._pack(memory, 0, *addresses, *arguments)
        elif scratch or not self.scratch_bytes:
            self._pack(memory, 0, *addresses, *arguments, *[scratch + n for n in self._parts])
        else:
            raise LaunchError(f"This launch needs {self.scratch_bytes} bytes of scratch memory.")
        if self._counters and (status := self._fill(scratch, 0, self._counters, stream)[0]):
            raise failure("cuMemsetD32Async", status)
        # The bindings take longer to convert a 0 than a None.
        if status := self._launch(*self._configuration, stream or None, table, 0)[0]:
            raise failure("cuLaunchKernel", status)
