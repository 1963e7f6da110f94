"""What a checked kernel calls on the CPU.

A failed check fills in ``report`` with a `Fault`, the buffer's number, the index and up to two
details, and leaves the kernel before the access is made.
"""

from enum import IntEnum

import numpy as np
from numba.core import cgutils

from fusersym.backends.language.builtin import function
from fusersym.backends.language.memory import address, statement, store
from fusersym.backends.language.number import Number, select
from fusersym.backends.language.types import Pointer, index_dtype, index_type

check = function(lambda *operands: index_type())


class Fault(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    RACE_WITH_WRITE = 3
    RACE_WITH_READ = 4
    COPY_IN_FLIGHT = 5


def require(ok: Number, report: Pointer, fault: Fault, *details: Number) -> None:
    with cgutils.if_unlikely(ok.builder, (~ok).value):
        for n, field in enumerate((ok.constant(fault, np.int64), *details)):
            store(report, ok.constant(n, np.int64), field)
        ok.builder.ret(cgutils.int32_t(0))  # the status with which numba's functions succeed


@check
def inside(i: Number, start: Number, size: Number, report: Pointer, number: Number) -> Number:
    """``i``, if it is an index of a buffer of ``size`` elements from ``start`` on."""
    inside = (i.cast(np.int64) - start.cast(np.int64)).bits < size.cast(np.int64).bits
    require(inside, report, Fault.OUT_OF_BOUNDS, number, i, size)
    return i.cast(index_dtype())


@check
def aligned(
    i: Number,
    start: Number,
    size: Number,
    report: Pointer,
    number: Number,
    buffer: Pointer,
    lanes: Number,
) -> Number:
    """``i``, if a vector of so many lanes that starts there is inside the buffer and aligned."""
    inside(i, start, size, report, number)
    inside(i.cast(np.int64) + lanes - 1, start, size, report, number)
    first = lanes.like(i.builder.ptrtoint(address(buffer, i), lanes.value.type))
    misalignment = first.bits % (lanes.bits * buffer.dtype.itemsize)
    require(misalignment == 0, report, Fault.MISALIGNED, number, i, lanes)
    return i.cast(index_dtype())


@statement
def poison(buffer: Pointer, length: Number, backwards: Number) -> None:
    """Fills ``length`` bytes with ones (NaN, -1, True), or with zeros in the backward run."""
    fill = select(backwards, 0, length.constant(0xFF, np.uint8))
    cgutils.memset(length.builder, buffer.value, length.cast(np.int64).value, fill.value)


@statement
def clear(buffer: Pointer, length: Number) -> None:
    cgutils.memset(length.builder, buffer.value, length.cast(np.int64).value, 0)
