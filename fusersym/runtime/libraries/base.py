"""What a call needs of a library: to look at its arrays, find their stream, and allocate.

``read``, and what ``checker``, ``allocator`` and ``current_stream`` return, run on every call, so
they do little. Checks belong in ``layout``, which runs once for each distinct ``Reading``.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from fusersym.errors import DefinitionError, LaunchError
from fusersym.frontend.ops.kinds import supported
from fusersym.ir import DType
from fusersym.ir.dtypes import bfloat16
from fusersym.ir.layout import MAX_ALIGNMENT, Layout, dense_strides
from fusersym.ir.orders import Order
from fusersym.runtime.gpu import Stream

#: The library; then, in its own terms, device, dtype, shape and strides; then the address
#: modulo the greatest alignment. Arrays with equal readings can run the same launches.
Reading = tuple["Library", Any, Any, Any, Any, int]

#: Given the stream that will write it, makes an array and gives its address too.
Allocator = Callable[[int], tuple[Any, int]]

#: Given the arrays of a call and their addresses, refuses what a reading cannot show to be wrong.
#: It then says whether the library ``owns`` all of its own among them.
Checker = Callable[[list[Any], list[int]], bool]


class Reader(ABC):
    @abstractmethod
    def read(self, value: Any) -> tuple[Any, int, Reading]:
        """The array that a kernel will see, its address, and its reading."""


class Library(Reader):
    #: Whether memory that is allocated during the capture of a CUDA graph stays with the graph.
    knows_graphs = False
    #: Whether the stream of its arrays waits for a call that was sent to another with ``stream=``.
    waits_for_others = True
    #: Whether it has a ``check_results`` or an ``in_shape`` that must be called.
    checks_results = False

    def checker(self, layouts: Mapping[int, Layout]) -> Checker | None:
        """For calls that have its arrays in these places."""
        return None

    def check_results(self, results: list[Any]) -> None:
        """Refuse outputs that the library would misread."""

    def why_not_writable(self, value: Any, array: Any) -> str:
        """What is wrong with writing to an argument, which was read as this array, if anything."""
        return ""

    def note_write(self, value: Any, array: Any) -> None:
        """Called when the kernels that write to that array have been queued."""

    @abstractmethod
    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        """Makes arrays with no gaps, aligned for the widest access, in this order or else C's."""

    def in_shape(self, result: Any, order: Order) -> Any:
        """What the caller gets for an output in this order, once it is filled."""
        return result

    def temporary(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        """The same, for memory that the caller never sees, and that is dropped while in use."""
        return self.allocator(shape, dtype, device)

    def ran_out(self, error: Exception) -> bool:
        """Whether an allocator means by this that there is no memory."""
        return isinstance(error, MemoryError)

    def stream(self, array: Any, device: int) -> int:
        """The stream whose work must come before any use of a GPU array."""
        current = self.current_stream(device)
        return 0 if current is None else current()

    def current_stream(self, device: int) -> Callable[[], int] | None:
        """What gives the stream of all its arrays, unless each array names its own."""
        return None

    def owns(self, array: Any) -> bool:
        """Whether a GPU array's memory is reused only after the work on its ``stream``."""
        return False

    def record_stream(self, array: Any, stream: Stream, device: int) -> bool:
        """Delay the reuse of its own memory until ``stream`` is done. Says whether it could."""
        return False

    def keeper(self, array: Any) -> Any:
        """What keeps an array's memory alive, whatever becomes of the array."""
        return array

    def release(self, stream: int, device: int) -> None:
        """Called when the kernels that read its arrays have been queued on ``stream``."""

    def working_on(self, stream: Stream, device: int) -> AbstractContextManager[Any]:
        """Makes ``stream`` current, so that a memory pool knows who uses what it hands out."""
        return contextlib.nullcontext()

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        """Decode a reading whose strides count bytes."""
        # The CUDA array interface has no name for bfloat16, which arrives as two untyped bytes.
        element = element_type(bfloat16 if device is not None and dtype == "V2" else dtype)
        width = element.itemsize
        strides = strides or [width * stride for stride in dense_strides(shape)]
        steps = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
        aligned = 0 in shape or not any(n % width for n in (offset, *steps))
        if not (aligned and dtype.isnative):
            raise LaunchError(
                f"The {element} elements of an array are not aligned, or not in native byte "
                "order. Pass a copy of it."
            )
        in_elements = tuple(stride // width for stride in strides)
        return Layout(element, tuple(shape), in_elements, alignment_of(offset), device)


def element_type(dtype: Any) -> DType:
    try:
        return supported(dtype)
    except DefinitionError as error:
        raise LaunchError(f"Cannot run on this array. {error}") from None


def alignment_of(offset: int) -> int:
    """The greatest power of two, up to the limit, that divides an address with this remainder."""
    return offset & -offset or MAX_ALIGNMENT
