"""Running a kernel so that a missing guard or barrier fails without a GPU."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.backends.cpu.launch import CpuExecutable
from fusersym.backends.executable import Launch, Shape
from fusersym.backends.language.checks import Fault
from fusersym.errors import LaunchError
from fusersym.ir.sizes import size_value
from fusersym.kernel_ir import Atomic, Buffer, find, touched
from fusersym.target import CPU, check_block


class CheckError(LaunchError):
    """A checked kernel made a bad access, or its results depend on what is undefined."""


class CheckedExecutable(CpuExecutable):
    checked = True

    def bind(self, sizes: Mapping[Symbol, int]) -> Launch:
        shape = self.shape(sizes)
        check_block(shape.block, shape.shared_bytes, CPU)
        return CheckedLaunch(
            self, shape, [size_value(x.start, sizes) for x in self.program.buffers]
        )


class CheckedLaunch(Launch):
    """Runs twice, in opposite orders and with opposite poison, and compares what was written."""

    def __init__(self, executable: CheckedExecutable, shape: Shape, starts: list[int]) -> None:
        self._executable, self._shape, self._starts = executable, shape, starts
        #: What is folded into memory is rounded in the order of the threads.
        self._unordered = {x.buffer for x in find(executable.program.body, Atomic)}
        self._written = touched(executable.program.body)

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        outputs = {}
        buffers, sizes = self._executable.program.buffers, self._shape.buffer_sizes
        for buffer, size, start, address in zip(
            buffers, sizes, self._starts, addresses, strict=True
        ):
            if address % buffer.alignment:
                raise CheckError(
                    f"The address of {buffer.name} is not a multiple of {buffer.alignment}."
                )
            if self._written.get(buffer):
                address += start * buffer.dtype.itemsize
                memory = (ctypes.c_uint8 * (size * buffer.dtype.itemsize)).from_address(address)
                outputs[buffer] = np.frombuffer(memoryview(memory), f"u{buffer.dtype.itemsize}")

        before = {buffer: bits.copy() for buffer, bits in outputs.items()}
        self._run(addresses, arguments, backwards=True)
        backward = {buffer: bits.copy() for buffer, bits in outputs.items()}
        for buffer, bits in outputs.items():
            bits[:] = before[buffer]
        self._run(addresses, arguments, backwards=False)

        for buffer, bits in outputs.items():
            differing = np.flatnonzero(bits != backward[buffer])
            if differing.size and buffer not in self._unordered:
                i = differing[0]
                one, other = (run.view(buffer.dtype)[i] for run in (bits, backward[buffer]))
                raise CheckError(
                    f"{buffer.name}[{i}] is {one} when threads and blocks run forwards, but "
                    f"{other} when they run backwards. Either they race in global memory, or an "
                    "element of a temporary buffer is read before it is written."
                )

    def _run(self, addresses: Sequence[int], arguments: Sequence[Any], backwards: bool) -> None:
        executable, shape, report = self._executable, self._shape, np.zeros(5, np.int64)
        workspace = executable.new_workspace(shape)
        if workspace is not None:
            workspace[shape.counter_bytes :] = 0 if backwards else 0xFF
        rest = 0, executable.teams(shape), report.ctypes.data, backwards
        executable.run(shape, addresses, arguments, workspace, *rest)
        fault, number, *details = report.tolist()
        if fault != Fault.NONE:
            buffer = executable.listing.checked_buffers[number]
            raise CheckError(_describe(Fault(fault), buffer, *details))


def _describe(fault: Fault, buffer: Buffer, index: int, detail: int, other: int) -> str:
    where = f"index {index} of the {buffer.memory.value} buffer {buffer.name}"
    rival = "another thread" if other < 0 else f"thread {other}"
    return {
        Fault.OUT_OF_BOUNDS: f"An access at {where} is out of bounds: its size is {detail}.",
        Fault.MISALIGNED: f"A vector at {where} is not aligned to its "
        f"{detail * buffer.dtype.itemsize} bytes.",
        Fault.RACE_WITH_WRITE: f"Thread {detail} accesses {where}, which {rival} writes. "
        "A barrier is missing between them.",
        Fault.RACE_WITH_READ: f"Thread {detail} writes {where}, which {rival} reads. "
        "A barrier is missing between them.",
        Fault.COPY_IN_FLIGHT: f"Thread {detail} accesses {where}, which {rival} may still be "
        "copying. That thread must wait for its copy, and any other needs a barrier after that.",
    }[fault]
