"""CuPy's arrays."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from fusersym.backends.cuda.driver import outside_capture
from fusersym.ir import DType
from fusersym.ir.layout import MAX_ALIGNMENT, Layout
from fusersym.ir.orders import Order, inverse, permuted
from fusersym.runtime.libraries.base import Allocator, Checker, Library, Reading


class CuPy(Library):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        self._pooled = self.cupy.cuda.memory.PooledMemory

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        memory = value.data
        offset = memory.ptr % MAX_ALIGNMENT
        reading = self, memory.device_id, value.dtype, value.shape, value.strides, offset
        return value, memory.ptr, reading

    def checker(self, layouts: Mapping[int, Layout]) -> Checker:
        slots = [slot for slot, layout in layouts.items() if not layout.empty]

        def check(arrays: list[Any], addresses: list[int]) -> bool:
            for slot in slots:  # noqa: SIM110  (a generator would take longer than the test)
                if not self.owns(arrays[slot]):
                    return False
            return True

        return check

    def owns(self, array: Any) -> bool:
        return type(array.data.mem) is self._pooled

    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        lengths, axes = (permuted(shape, order), inverse(order)) if order else (shape, None)

        def allocate(stream: int) -> tuple[Any, int]:
            # If its pool is empty, CuPy calls cudaMalloc, which a strict capture would refuse.
            with self.cupy.cuda.Device(device), outside_capture():
                array = self.cupy.empty(lengths, dtype)
            return array.transpose(axes) if axes else array, array.data.ptr

        return allocate

    def current_stream(self, device: int) -> Callable[[], int]:
        return lambda: self.cupy.cuda.get_current_stream(device).ptr

    @contextlib.contextmanager
    def working_on(self, stream: int, device: int) -> Iterator[None]:
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        with self.cupy.cuda.Device(device), self.cupy.cuda.Stream.from_external(foreign):
            yield
