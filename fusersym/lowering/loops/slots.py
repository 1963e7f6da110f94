"""The shared memory through which threads pass partial results. Every exchange reuses it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fusersym.ir import DType, MemoryType
from fusersym.kernel_ir import Block, Buffer, Reinterpret, Store, Value
from fusersym.lowering.elements.accumulators import Accumulator
from fusersym.lowering.elements.values import converted
from fusersym.lowering.memory.buffers import Place, load
from fusersym.symbolic import Context, Expr, Max
from fusersym.target import DEFAULT_SHARED_BYTES

#: There is a buffer of 4-byte slots and one of 8-byte slots, each with at most so many. That is
#: 48 KB, which every GPU has, and is enough for a Welford state from each thread of any block.
MAX_SLOTS = DEFAULT_SHARED_BYTES // (4 + 8)


@dataclass(frozen=True)
class Batch:
    """Accumulators that are exchanged together. Each of their values takes ``size`` slots."""

    accumulators: Sequence[Accumulator]
    size: Expr

    @property
    def places(self) -> list[Place]:
        return [place for accumulator in self.accumulators for place in accumulator.places]


def fits(accumulators: Iterable[Accumulator], size: int) -> bool:
    """Whether there is room for so many of each of their values."""
    widths = Counter(_slot_type(b.dtype).itemsize for x in accumulators for b, _ in x.places)
    return size * max(widths.values()) <= MAX_SLOTS


def batched(accumulators: Iterable[Accumulator], size: int) -> Iterator[list[Accumulator]]:
    """The accumulators in order, as many at a time as fit."""
    batch: list[Accumulator] = []
    for accumulator in accumulators:
        if batch and not fits([*batch, accumulator], size):
            yield batch
            batch = []
        batch.append(accumulator)
    yield batch


class Slots:
    """Room for the largest of some batches. A buffer has the type of the first value in it."""

    def __init__(self, batches: Iterable[Batch], sizes: Context) -> None:
        types: dict[int, DType] = {}
        ends: dict[int, set[Expr]] = defaultdict(set)
        for batch in batches:
            for dtype, start in _layout(batch):
                types.setdefault(dtype.itemsize, dtype)
                ends[dtype.itemsize].add(start + batch.size)
        self.buffers = {
            width: Buffer("slots", t, MemoryType.Shared, sizes.simplify(Max(*ends[width])), width)
            for width, t in types.items()
        }

    def write(self, batch: Batch, index: Expr) -> Block:
        """Put the batch's values in their slots with this number."""
        block = []
        for place, (dtype, start) in zip(batch.places, _layout(batch), strict=True):
            buffer, value = self.buffers[dtype.itemsize], converted(load(*place), dtype)
            block.append(Store(buffer, start + index, _viewed(value, buffer.dtype)))
        return tuple(block)

    def read(self, batch: Batch, index: Expr) -> list[Value]:
        """The values that were put there."""
        return [
            converted(_viewed(load(self.buffers[dtype.itemsize], start + index), dtype), own.dtype)
            for (own, _), (dtype, start) in zip(batch.places, _layout(batch), strict=True)
        ]


def _layout(batch: Batch) -> Iterator[tuple[DType, Expr]]:
    """For each value, its type in a slot, and its first slot."""
    taken: Counter[int] = Counter()
    for buffer, _ in batch.places:
        dtype = _slot_type(buffer.dtype)
        yield dtype, taken[dtype.itemsize] * batch.size
        taken[dtype.itemsize] += 1


def _slot_type(dtype: DType) -> DType:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def _viewed(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else Reinterpret(value, value.dtype, dtype)
