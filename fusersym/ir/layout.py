"""All that a kernel may depend on in an array: everything but its address and its values."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from fusersym.ir import DType
from fusersym.ir.orders import Order

#: The widest access, in bytes. No kernel can use a better alignment.
MAX_ALIGNMENT = 16
BYTE = np.dtype(np.uint8)
#: Added to offsets, so that they make addresses which are not null.
_FAR = 1 << 56


@dataclass(frozen=True)
class Layout:
    """``strides`` count elements. ``gpu`` is the device's ordinal, or None for host memory.

    An array that is ``swapped`` has the other byte order, and a kernel sees a copy in ``dtype``.
    """

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int = MAX_ALIGNMENT
    gpu: int | None = None
    swapped: bool = False

    @property
    def own_dtype(self) -> DType:
        """The dtype that the caller's array has."""
        return self.dtype.newbyteorder() if self.swapped else self.dtype

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    @property
    def contiguity(self) -> tuple[bool, ...]:
        """For each axis, whether it steps over just the next stored axis.

        An axis of size 1 never steps, so its stride means nothing. Nor do an empty array's.
        """
        flags, dense = [], 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            flags.append(self.empty or size == 1 or stride == dense)
            dense = dense if size == 1 else stride * size
        return tuple(flags[::-1])

    @property
    def is_nested(self) -> bool:
        """Whether each stride steps over all the smaller ones, so that no two elements meet."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return self.empty
            reach += stride * (size - 1)
        return True

    @cached_property
    def span(self) -> range:
        """The bytes from the lowest element to the highest, as offsets from element 0."""
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
        return range(low * self.dtype.itemsize, (high + 1) * self.dtype.itemsize)


def dense_strides(shape: tuple[int, ...], order: Order | None = None) -> tuple[int, ...]:
    """The strides of an array with no gaps, whose axes lie in this order, or else in C's."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def array_at(address: int, layout: Layout) -> np.ndarray[Any, Any]:
    """A NumPy array over memory that something else owns."""
    size = layout.dtype.itemsize
    interface = {
        "data": (address, False),
        "shape": layout.shape,
        "strides": tuple(stride * size for stride in layout.strides),
        "typestr": f"V{size}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(layout.dtype)


def overlap(first: tuple[int, Layout], second: tuple[int, Layout]) -> bool:
    """Whether arrays at these addresses may share a byte. No memory is read."""
    (a, ours), (b, theirs) = first, second
    if ours.empty or theirs.empty:
        return False
    if a + ours.span.stop <= b + theirs.span.start or b + theirs.span.stop <= a + ours.span.start:
        return False
    try:
        arrays = array_at(_FAR + a, ours), array_at(_FAR + b, theirs)
        return np.shares_memory(*arrays, max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
