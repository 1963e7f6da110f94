"""What a checked kernel calls on the CPU.

A failed check fills in ``report`` with a `Fault`, the buffer's number, the index and up to two
details, and leaves the kernel before the access is made.

To find races in shared memory, barriers divide a block's time into epochs. Two accesses to an
element race if they are in one epoch, are made by different threads, and are not both reads. So it
is enough to remember each element's last writer and its latest readers, whatever the order in which
threads run. An asynchronous copy writes until its thread waits, and other threads know of that wait
only after the next barrier.
"""

from enum import IntEnum

import numpy as np

from fusersym.backends.language.builtin import function, literal
from fusersym.backends.language.memory import address, load, statement, store
from fusersym.backends.language.number import Number, iterate, select
from fusersym.backends.language.types import INT32, Pointer, index_dtype, index_type
from fusersym.backends.numba_internals.extending import memset, raw_memcpy
from fusersym.target import MAX_THREADS

check = function(lambda *operands: index_type())


class Fault(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    RACE_WITH_WRITE = 3
    RACE_WITH_READ = 4
    COPY_IN_FLIGHT = 5


def require(ok: Number, report: Pointer, fault: Fault, *details: Number) -> None:
    with ok.builder.if_then((~ok).value, likely=False):
        for n, field in enumerate((ok.constant(fault, np.int64), *details)):
            store(report, ok.constant(n, np.int64), field)
        ok.builder.ret(INT32(0))  # the status with which numba's functions succeed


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
    memset(length.builder, buffer.value, length.cast(np.int64).value, fill.value)


@statement
def clear(buffer: Pointer, length: Number) -> None:
    memset(length.builder, buffer.value, length.cast(np.int64).value, 0)


class _History(IntEnum):
    """The int32 fields kept for each element. All start at 0, which is before the first epoch."""

    WRITER = 0
    WRITTEN = 1  # the epoch
    WAITS_NEEDED = 2  # by the writer, if it made an asynchronous copy
    READER = 3
    READ = 4  # the epoch


_SEVERAL = -1  # as a reader
HISTORY_FIELDS = len(_History)

# A block's clocks: how often each thread has waited, the same as of the last barrier, the epoch.
_WAITS, _KNOWN_WAITS, _EPOCH = 0, MAX_THREADS, 2 * MAX_THREADS
CLOCKS = _EPOCH + 1


def _advance(clocks: Pointer, i: Number) -> None:
    store(clocks, i, load(clocks, i) + 1)


@statement
def note_barrier(clocks: Pointer, threads: Number) -> None:
    waits, known = (address(clocks, threads.constant(i)) for i in (_WAITS, _KNOWN_WAITS))
    raw_memcpy(threads.builder, known, waits, threads.value, clocks.dtype.itemsize)
    _advance(clocks, threads.constant(_EPOCH))


@statement
def note_wait(clocks: Pointer, thread: Number) -> None:
    _advance(clocks, thread + _WAITS)


def _define(name: str, writes: bool, asynchronous: bool = False) -> None:
    def access(
        i: Number,
        lanes: Number,
        thread: Number,
        history: Pointer,
        clocks: Pointer,
        report: Pointer,
        number: Number,
    ) -> Number:
        """``i``, if the thread may access so many elements from there on."""
        me = thread.cast(np.int32)
        now = load(clocks, i.constant(_EPOCH))

        def visit(element: Number) -> tuple[Number]:
            fields = [HISTORY_FIELDS * element + field for field in _History]
            writer, written, needed, reader, read = (load(history, field) for field in fields)
            waits = load(clocks, writer + select(writer == me, me.constant(_WAITS), _KNOWN_WAITS))
            require(waits >= needed, report, Fault.COPY_IN_FLIGHT, number, element, me, writer)
            settled = (written != now) | (writer == me)
            require(settled, report, Fault.RACE_WITH_WRITE, number, element, me, writer)
            unread = (read != now) | (reader == me)
            if writes:
                require(unread, report, Fault.RACE_WITH_READ, number, element, me, reader)
                needed = load(clocks, me + _WAITS) + 1 if asynchronous else me.constant(0)
                news = {_History.WRITER: me, _History.WRITTEN: now, _History.WAITS_NEEDED: needed}
            else:
                news = {_History.READER: select(unread, me, _SEVERAL), _History.READ: now}
            for field, value in news.items():
                store(history, fields[field], value)
            return (element + 1,)

        iterate(visit, i, until=lambda element: element == i + literal(lanes))
        return i.cast(index_dtype())

    access.__name__ = name
    check(access)


_define("reading", writes=False)
_define("writing", writes=True)
_define("copying", writes=True, asynchronous=True)
