"""All that a kernel may depend on in an array: everything but its address and its values."""

from dataclasses import dataclass

import numpy as np

from fusersym.ir import DType

#: The widest access, in bytes. No kernel can use a better alignment.
MAX_ALIGNMENT = 16
BYTE = np.dtype(np.uint8)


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
    def span(self) -> range:
        """The bytes from the lowest element to the highest, as offsets from element 0."""
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
        return range(low * self.dtype.itemsize, (high + 1) * self.dtype.itemsize)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides of a C-contiguous array."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(reversed(strides))
