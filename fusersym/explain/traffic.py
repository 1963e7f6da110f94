"""What a kernel's accesses cost the memory system, counted from their formulas.

The threads of a warp that run one access together make a *request*. Global memory serves it in
32-byte *sectors*. Shared memory serves it in *wavefronts*, each with one word from each bank.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.explain.report import Report, Table
from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Arrival,
    Buffer,
    IterationSpace,
    MatrixLoad,
    Program,
    Statement,
    Touch,
    memory_accesses,
)
from fusersym.symbolic import Expr, formula
from fusersym.target import BANK_BYTES, BANKS, SECTOR_BYTES, WARP

_HEADER = "access", "bytes", "requests", "cost", "index"


@dataclass(frozen=True)
class AccessCost:
    """One load or store in the source, summed over the launch. A thread moves ``bytes`` at once.

    ``conflicts`` counts the wavefronts beyond those that the width needs. ``ways`` is the most
    words that one bank had to serve in turn, so 1 means no conflict.
    """

    tensor: str
    index: Expr
    writes: bool
    shared: bool
    bytes: int
    requests: int
    sectors: int = 0
    wavefronts: int = 0
    conflicts: int = 0
    ways: int = 0


@dataclass(frozen=True, repr=False)
class Traffic:
    """The cost of some accesses. ``reads`` and ``writes`` select among them."""

    accesses: tuple[AccessCost, ...]

    @property
    def reads(self) -> "Traffic":
        return Traffic(tuple(access for access in self.accesses if not access.writes))

    @property
    def writes(self) -> "Traffic":
        return Traffic(tuple(access for access in self.accesses if access.writes))

    @property
    def requests(self) -> int:
        """Those to global memory."""
        return sum(access.requests for access in self.accesses if not access.shared)

    @property
    def sectors(self) -> int:
        return sum(access.sectors for access in self.accesses)

    @property
    def sectors_per_request(self) -> float:
        return self.sectors / max(self.requests, 1)

    @property
    def wavefronts(self) -> int:
        return sum(access.wavefronts for access in self.accesses)

    @property
    def conflicts(self) -> int:
        return sum(access.conflicts for access in self.accesses)

    @property
    def ways(self) -> int:
        return max((access.ways for access in self.accesses), default=0)

    def __repr__(self) -> str:
        rows = [_HEADER, *((*_counts(x), formula(x.index)) for x in self.accesses)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        table = Table(_HEADER, [(*_counts(x), x.index) for x in self.accesses])
        return Report("Memory traffic", table if table.rows else "No access is made.").html()


def _counts(access: AccessCost) -> tuple[str, ...]:
    name = f"{'write' if access.writes else 'read'} {access.tensor}"
    return name, str(access.bytes), str(access.requests), in_words(access)


def in_words(access: AccessCost) -> str:
    cost = f"{access.sectors / access.requests:.3g} sectors each"
    if access.shared:
        conflict = f"up to {access.ways}-way conflicts" if access.ways > 1 else "no conflict"
        cost = f"{access.wavefronts / access.requests:.3g} wavefronts each, {conflict}"
    return cost


def traffic(program: Program, buffer: Buffer | None, sizes: Mapping[Symbol, int]) -> Traffic:
    """The accesses to one buffer, or else to all global and shared ones, that run at all."""
    if buffer is not None and buffer.memory is MemoryType.Local:
        raise ScheduleError(
            f"{buffer.name} is in each thread's registers, so it makes no traffic. Ask about an "
            "input, an output or a tensor in shared memory."
        )
    costs = (
        cost(program, touch, space, statement, sizes)
        for touch, space, statement in memory_accesses(program, buffer)
        if touch.buffer.memory is not MemoryType.Local and not isinstance(statement, Arrival)
    )
    return Traffic(tuple(x for x in costs if x.requests))


def cost(
    program: Program,
    touch: Touch,
    space: IterationSpace,
    statement: Statement,
    sizes: Mapping[Symbol, int],
) -> AccessCost:
    """Steps that run at once are taken to go to the threads in turn, the last loop fastest."""
    rows = space.at(sizes)
    bx, by, bz, tx, ty, tz = (rows[i] for i in program.hardware)
    width, height, _ = (rows[extent] for extent in program.block)
    thread = tx + width * (ty + height * tz)
    for i in space.at_once:
        thread = thread * rows[space.loops[i]] + rows[i]
    warp, lane = np.divmod(thread, WARP)
    steps = [rows[i] for i in space.loops if i not in (*program.hardware, *space.at_once)]
    request = groups([bx, by, bz, warp, *steps])
    itemsize, shared = touch.buffer.dtype.itemsize, touch.buffer.memory is MemoryType.Shared
    address, size = rows[touch.index] * itemsize, touch.width * itemsize
    if isinstance(statement, MatrixLoad):  # Only 8 lanes for each matrix give an address.
        used = lane < 4 * int(statement.fragment.size)
        request, lane, address = request[used], lane[used], address[used]

    access = AccessCost(touch.buffer.name, touch.index, touch.writes, shared, size, 0)
    return counted(access, request, lane, address)


def counted(
    access: AccessCost,
    request: NDArray[np.int64],
    lane: NDArray[np.int64],
    address: NDArray[np.int64],
) -> AccessCost:
    """The access with its counts. Each row has a request's number, a lane and a byte's address."""
    access, size = replace(access, requests=_count(request)), access.bytes
    if not access.shared:
        return replace(access, sectors=_count(groups([request, address // SECTOR_BYTES])))
    # A wavefront carries 128 bytes, so wide accesses go by half or quarter warps. An aligned one
    # fills neighbouring banks, which all conflict alike, so its first word stands for it.
    phase = groups([request, lane // (WARP * BANK_BYTES // max(size, BANK_BYTES))])
    word = address // BANK_BYTES
    _, distinct = np.unique(groups([phase, word]), return_index=True)
    phase, bank = phase[distinct], word[distinct] % BANKS
    queues = np.bincount(phase * BANKS + bank, minlength=_count(phase) * BANKS)
    turns = queues.reshape(-1, BANKS).max(axis=1, initial=0)
    wavefronts, ways = int(turns.sum()), int(turns.max(initial=0))
    return replace(access, wavefronts=wavefronts, conflicts=wavefronts - len(turns), ways=ways)


def groups(columns: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    """A number from 0 up for each row, the same for rows that agree in all the columns."""
    numbers: NDArray[Any] = np.zeros(1, np.int64)
    for column in columns:
        shifted = column - column.min(initial=0)
        _, numbers = np.unique(
            numbers * (shifted.max(initial=0) + 1) + shifted, return_inverse=True
        )
    return numbers


def _count(groups: NDArray[np.int64]) -> int:
    return int(groups.max(initial=-1)) + 1
