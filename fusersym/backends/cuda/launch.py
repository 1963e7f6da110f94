"""Launching a kernel through the driver, which takes a fraction of the time of numba's launcher."""

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
from ctypes import c_uint, c_void_p
from functools import lru_cache
from math import prod
from typing import Any

from sympy import Symbol

from fusersym.backends.cuda.compiler import KERNEL_NAME, cubin
from fusersym.backends.cuda.driver import call, direct, driver, failure, on_device, primary_context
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


class _Configuration(ctypes.Structure):
    """CUDA's ``CUlaunchConfig``."""

    _fields_ = (
        ("grid_block_and_shared_bytes", c_uint * 7),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


#: CUDA's ``CUlaunchAttribute`` that asks for a cooperative launch: its number, padding, and a 1.
_COOPERATIVE = (c_uint * 18)(2, 0, 1)


class _Memory(threading.local):
    """Each thread's own memory for what the driver reads and writes in a launch."""

    def __init__(self, executable: CudaExecutable, shape: Shape) -> None:
        packed = executable.all_parameters.pack(*[0] * executable.changing, *shape.parameters)
        parameters = ctypes.create_string_buffer(packed)
        addresses = [ctypes.addressof(parameters) + offset for offset in executable.offsets]
        how = _Configuration((*shape.grid, *shape.block, shape.shared_bytes))
        if executable.listing.cooperative:
            how.attributes, how.attribute_count = ctypes.addressof(_COOPERATIVE), 1
        table, context = (c_void_p * len(addresses))(*addresses), (c_void_p * 1)()
        launch = ctypes.byref(how), c_void_p(int(executable.function)), table, None
        self.all = context, parameters, how, launch


class CudaLaunch(Launch):
    def __init__(self, executable: CudaExecutable, shape: Shape) -> None:
        # The caller's scratch memory holds the workspace, and then the threads' own buffers.
        self.scratch_bytes = shape.workspace_bytes + shape.scratch_bytes
        self._parts = [0] if executable.listing.workspace.offsets else []
        self._parts += [shape.workspace_bytes] if executable.listing.scratch_bytes != 0 else []
        self._counters = shape.counter_bytes // 4
        self._ordinal, self._context = executable.ordinal, int(executable.context)
        self._memory = _Memory(executable, shape)
        self._pack = executable.changing_parameters.pack_into
        self._current_context = direct("cuCtxGetCurrent", c_void_p)
        self._launch = direct("cuLaunchKernelEx", *[c_void_p] * 4)
        self._fill = direct("cuMemsetD32Async", c_void_p, c_uint, ctypes.c_size_t, c_void_p)

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        context, parameters, how, launch = self._memory.all
        if self._current_context(context) or context[0] != self._context:
            with on_device(self._ordinal):
                self(addresses, arguments, stream, scratch)
            return
        if not self._parts:
            self._pack(parameters, 0, *addresses, *arguments)
        elif scratch or not self.scratch_bytes:
            self._pack(parameters, 0, *addresses, *arguments, *[scratch + n for n in self._parts])
        else:
            raise LaunchError(f"This launch needs {self.scratch_bytes} bytes of scratch memory.")
        if self._counters and (status := self._fill(scratch, 0, self._counters, stream)):
            raise failure("cuMemsetD32Async", status)
        how.stream = stream
        if status := self._launch(*launch):
            raise failure("cuLaunchKernelEx", status)
