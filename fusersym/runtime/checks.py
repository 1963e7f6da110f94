"""Raising for an index that is out of range, from what the kernels that test them have found.

On a GPU they write to host memory, and a call waits only for them. Nothing can wait while a graph
is captured. So a graph raises a flag of its own, and the next call that has checks looks at that.
"""

import ctypes
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from fusersym import backends
from fusersym.backends.cuda.driver import call, driver, on_device, outside_capture
from fusersym.backends.executable import Launch
from fusersym.compile import Checks
from fusersym.errors import OutOfRangeError
from fusersym.frontend.ops import tensor
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.ir import Fusion
from fusersym.lowering import lower
from fusersym.runtime import gpu
from fusersym.runtime.libraries.base import Allocator
from fusersym.schedule import Schedule

Cells = ctypes.Array[ctypes.c_int64]

#: The flags of each call in a graph. A graph may be replayed at any time, so they are never freed.
_CAPTURED: list[tuple[Cells, Checks]] = []


def _cells(count: int, device: int | None) -> Cells:
    """Zeros in host memory that the device can write."""
    kind = ctypes.c_int64 * count
    if device is None:
        return kind()
    with on_device(device), outside_capture():
        flags = driver().CU_MEMHOSTALLOC_PORTABLE | driver().CU_MEMHOSTALLOC_DEVICEMAP
        address = int(call("cuMemHostAlloc", ctypes.sizeof(kind), flags))
    ctypes.memset(address, 0, ctypes.sizeof(kind))
    return kind.from_address(address)


class _Slot:
    """What one call at a time needs. It goes back to its pool when the call is over."""

    def __init__(self, count: int, device: int | None) -> None:
        self.cells, self.event = _cells(count, device), None
        if device is not None:
            with on_device(device):
                self.event = call("cuEventCreate", driver().CUevent_flags.CU_EVENT_DISABLE_TIMING)


@cache
def _pool(count: int, device: int | None) -> list[_Slot]:
    return []


@cache
def _flag_raiser(count: int, device: int) -> Launch:
    """A kernel that keeps whatever is not 0, from one replay to the next."""
    old, new = (tensor(name, (count,), np.uint64) for name in ("old", "new"))
    program = lower(Schedule(Fusion([old, new], [as_tensor(np.maximum(old, new))]))).program
    return backends.load(program, "cuda", False, device).bind({})


class Checker(threading.local):
    """The checks of one plan, in the call that this thread is making."""

    def __init__(self, checks: Checks, device: int | None) -> None:
        self._checks, self._device, self._count = checks, device, len(checks.tensors)
        self._slot: Any = None

    def allocator(self, position: int) -> Allocator:
        """Gives the place for one result."""

        def allocate(stream: int) -> tuple[Any, int]:
            if self._slot is None:
                self._slot = self._take()
            return None, ctypes.addressof(self._slot.cells) + 8 * position

        return allocate

    def _take(self) -> _Slot:
        try:
            return _pool(self._count, self._device).pop()
        except IndexError:
            return _Slot(self._count, self._device)

    def mark(self, _: Sequence[int], numbers: Sequence[Any], stream: int, scratch: int) -> None:
        """A step after the last kernel that tests an index."""
        if self._device is None:
            self._finish()
        elif gpu.is_capturing(stream):
            slot, self._slot, flags = self._slot, None, _cells(self._count, self._device)
            old, new = ctypes.addressof(flags), ctypes.addressof(slot.cells)
            _flag_raiser(self._count, self._device)([old, new, old], (), stream)
            _CAPTURED.append((flags, self._checks))
        else:
            with on_device(self._device):
                call("cuEventRecord", self._slot.event, stream)

    def wait(self, *_: Any) -> None:
        """A step before the first write to an argument, or else at the end."""
        if self._slot is not None:
            call("cuEventSynchronize", self._slot.event)
            self._finish()

    def _finish(self) -> None:
        slot, self._slot = self._slot, None
        found = slot.cells[:]
        _pool(self._count, self._device).append(slot)
        _raise_for(found, self._checks)
        for flags, checks in _CAPTURED:
            if any(found := flags[:]):
                flags[:] = [0] * len(found)
                _raise_for(found, checks, " This was in an earlier replay of a CUDA graph.")


def _raise_for(found: Sequence[int], checks: Checks, remark: str = "") -> None:
    for index, size, text in zip(found, checks.sizes, checks.errors, strict=True):
        if index:
            error = OutOfRangeError(text.format(index=index, size=size) + remark)
            error.is_located = True
            raise error
