"""Finds races in shared memory, in a checked kernel on the CPU.

Barriers divide a block's time into epochs. Two accesses to an element race if they are in one
epoch, are made by different threads, and are not both reads. So it is enough to remember each
element's last writer and its latest readers, and the order in which threads run does not matter.

An asynchronous copy writes until its thread waits. Other threads know of that wait only after the
next barrier.
"""

from enum import IntEnum

import numpy as np
from numba.core import cgutils

from fusersym.backends.language.builtin import literal
from fusersym.backends.language.checks import Fault, check, require
from fusersym.backends.language.memory import address, load, statement, store
from fusersym.backends.language.number import Number, iterate, select
from fusersym.backends.language.types import Pointer, index_dtype
from fusersym.target import MAX_THREADS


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
    cgutils.raw_memcpy(threads.builder, known, waits, threads.value, clocks.dtype.itemsize)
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
