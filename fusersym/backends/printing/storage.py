"""Where each local, shared and workspace buffer lives."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

import numpy as np
from sympy import S

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Allocate, Arrival, Buffer, ClusterBarrier, Program, Ticket, find
from fusersym.symbolic import CeilDiv, Expr
from fusersym.target import VECTOR_BYTES

# 256 floats: a GPU thread has no more registers than that.
_LARGEST_ON_STACK = 1024

#: Where the GPU thread that takes a ticket leaves it for the rest of its block.
MAILBOX = Buffer("mailbox", np.dtype(np.int32), MemoryType.Shared, S.One, VECTOR_BYTES)


class Home(Enum):
    VARIABLE = "a plain variable"
    STACK = "a small array, in registers where it can be"
    ARENA = "a stretch of memory that the launch provides"


def home(buffer: Buffer, outliving_barriers: Collection[Buffer] = ()) -> Home:
    """The CPU must keep a copy, for every thread, of the buffers that outlive a barrier."""
    if buffer.memory is not MemoryType.Local or buffer in outliving_barriers:
        return Home.ARENA
    if buffer.size == 1:
        return Home.VARIABLE
    small = buffer.size.is_Integer and buffer.size * buffer.dtype.itemsize <= _LARGEST_ON_STACK
    return Home.STACK if small else Home.ARENA


def aligned_bytes(buffer: Buffer) -> Expr:
    """The bytes of a buffer, rounded up so that whatever follows is aligned for vectors."""
    return VECTOR_BYTES * CeilDiv(buffer.size, VECTOR_BYTES // buffer.dtype.itemsize)


@dataclass(frozen=True)
class Arena:
    """Buffers laid end to end. Offsets and the size are formulas, in bytes."""

    offsets: dict[Buffer, Expr]
    size: Expr

    @classmethod
    def of(cls, copies: dict[Buffer, Expr]) -> "Arena":
        """Room for so many copies of each. Constant sizes go first, to have constant offsets."""
        lengths = {buffer: count * aligned_bytes(buffer) for buffer, count in copies.items()}
        offsets, end = {}, S.Zero
        for buffer in sorted(lengths, key=lambda buffer: not lengths[buffer].is_Integer):
            offsets[buffer], end = end, end + lengths[buffer]
        return cls(offsets, end)


def allocated(program: Program) -> list[Buffer]:
    return list({s.buffer: None for s in find(program.body, Allocate)})


def _counters(program: Program) -> list[Buffer]:
    return (
        list({s.counters: None for s in find(program.body, Arrival)}) if program.workspaces else []
    )


def cluster_axis(program: Program) -> int | None:
    """The axis of the grid along which blocks wait for each other, if they do."""
    return next((barrier.axis for barrier in find(program.body, ClusterBarrier)), None)


def shared_arena(program: Program, others: Collection[Buffer] = ()) -> Arena:
    """A block's shared memory on the GPU."""
    buffers = [buffer for buffer in allocated(program) if buffer.memory is MemoryType.Shared]
    buffers += [MAILBOX] if find(program.body, Ticket) else []
    return Arena.of(dict.fromkeys([*buffers, *others], S.One))


@dataclass(frozen=True)
class Workspace(Arena):
    """The memory that all blocks share. Counters come first, so that one fill zeroes them all."""

    counter_bytes: Expr

    @classmethod
    def for_program(cls, program: Program) -> "Workspace":
        counters = Arena.of(dict.fromkeys(_counters(program), S.One))
        rest = Arena.of({b: S.One for b in program.workspaces if b not in counters.offsets})
        offsets = {buffer: counters.size + offset for buffer, offset in rest.offsets.items()}
        return cls(counters.offsets | offsets, counters.size + rest.size, counters.size)
