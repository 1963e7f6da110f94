"""Tensors as strided parts of buffers, at the sizes of one call."""

from collections.abc import Sequence
from math import gcd
from operator import mul
from typing import NamedTuple

from sympy import Integer

from fusersym.ir import DType, IterDomain, Tensor, TensorDomain
from fusersym.ir.layout import Layout, dense_strides, overlap
from fusersym.ir.remap import coordinate
from fusersym.ir.sizes import Sizes, size_value
from fusersym.symbolic import Expr


class View(NamedTuple):
    """The elements of ``buffer`` that have these strides, from so many elements after its first."""

    buffer: Tensor
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(
        cls, buffer: Tensor, offset: int, shape: Sequence[int], strides: Sequence[int]
    ) -> "View":
        """An axis of size 1 never steps, so equal views compare equal if its stride is 0."""
        pairs = zip(shape, strides, strict=True)
        return cls(buffer, offset, tuple(shape), tuple(0 if n == 1 else x for n, x in pairs))

    @property
    def key(self) -> tuple[object, ...]:
        return id(self.buffer), *self[1:]

    @property
    def start(self) -> int:
        """The offset in bytes."""
        return self.offset * self.buffer.itemsize

    @property
    def layout(self) -> Layout:
        return Layout(self.buffer.dtype, self.shape, self.strides)

    def alignment(self, of_buffer: int) -> int:
        return gcd(of_buffer, self.start)

    def meets(self, other: "View") -> bool:
        places = (self.start, self.layout), (other.start, other.layout)
        return self.buffer is other.buffer and overlap(*places)

    def at(self, coordinates: Sequence[Expr], shape: Sequence[int], sizes: Sizes) -> "View":
        """The view of this shape that reads at coordinates which are linear in its own."""
        own = [coordinate(k) for k in range(len(shape))]
        origin = sizes | dict.fromkeys(own, 0)
        first = [int(size_value(i, origin)) for i in coordinates]

        def stride(axis: Expr) -> int:
            moving = ((k, i) for k, i in enumerate(coordinates) if axis in i.free_symbols)
            steps = ((k, int(size_value(i, origin | {axis: 1})) - first[k]) for k, i in moving)
            return sum(self.strides[k] * step for k, step in steps)

        offset = self.offset + sum(map(mul, first, self.strides))
        return View.of(self.buffer, offset, shape, list(map(stride, own)))

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """None if a new axis would span old ones that are not contiguous with each other."""
        old = [(n, stride) for n, stride in zip(self.shape, self.strides, strict=True) if n != 1]
        left, step, strides = 1, 0, []
        for size in reversed(shape):
            while left % size:
                more, stride = old.pop()
                if left > 1 and stride != step * left:
                    return None
                left, step = left * more, step if left > 1 else stride
            strides.append(step)
            left, step = left // size, step * size
        return View.of(self.buffer, self.offset, shape, strides[::-1])

    @property
    def suits_blas(self) -> bool:
        """Whether its matrices are in rows or columns that are contiguous and do not overlap."""
        (_, rows, columns), (batch, down, across) = self.shape, self.strides
        in_rows, in_columns = across == 1 and down >= columns, down == 1 and across >= rows
        return batch >= 0 and (in_rows or in_columns)


def whole(buffer: Tensor, shape: Sequence[int]) -> View:
    return View.of(buffer, 0, shape, dense_strides(tuple(shape)))


def new_buffer(shape: Sequence[int], dtype: DType) -> Tensor:
    """Memory between kernels."""
    return Tensor(TensorDomain.of(IterDomain.of_size(Integer(n)) for n in shape), dtype)
