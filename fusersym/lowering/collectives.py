"""Combining the partial results of many threads, and of many blocks, in a fixed order.

Nothing here places a barrier for shared memory: the barrier analysis does, as for any buffer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sympy import Mul, S

from fusersym.indexing.finishers import Finisher
from fusersym.ir import THREAD_TYPES, MemoryType, ParallelType
from fusersym.lowering.barriers import with_barriers
from fusersym.lowering.blocks import guarded, loop
from fusersym.lowering.buffers import Place, load, local
from fusersym.lowering.folds import merge_in
from fusersym.lowering.program import (
    MAX_THREADS,
    WARP,
    Allocate,
    Block,
    Buffer,
    Exchange,
    Statement,
    Store,
    Ticket,
)
from fusersym.lowering.reductions import Accumulation
from fusersym.symbolic import CeilDiv, Div, Expr, Mod, all_of, less

#: A slice goes through shared memory at once if it takes no more than this, else bit by bit.
MAX_SLOT_BYTES = 32 * 1024


@dataclass(frozen=True)
class Number:
    """An index, and how many values it takes."""

    index: Expr = S.Zero
    count: Expr = S.One

    @classmethod
    def of(cls, digits: Iterable["Number | tuple[Expr, Expr]"]) -> "Number":
        """The mixed-radix number with these digits, most significant first."""
        index, count = S.Zero, S.One
        for digit in digits:
            value, radix = (digit.index, digit.count) if isinstance(digit, Number) else digit
            index, count = index * radix + value, count * radix
        return cls(index, count)


class Collective:
    """Leaves the total in the accumulators of every thread that took part."""

    def __init__(self, accumulation: Accumulation) -> None:
        self.accumulation, self.indexer = accumulation, accumulation.indexer
        self.state, self.buffers = accumulation.state, accumulation.buffers
        self.element = Number.of(accumulation.slice.items())
        self.threads = [k for k in reversed(THREAD_TYPES) if k in self.indexer.dimensions]

    def emit(self) -> Block:
        finisher = self.indexer.finishers.get(self.accumulation.site.tensor)
        if finisher is None or finisher.tensor is not self.accumulation.site.tensor:
            return self._across_threads()
        return (*self._across_threads(), *self._across_blocks(finisher), *self._across_threads())

    def _across_threads(self) -> Block:
        """First within each warp, by a butterfly of shuffles, then through shared memory."""
        kinds, lanes = self.accumulation.kinds, self._lanes()
        block: list[Statement] = []
        for mask in (lanes >> k for k in range(1, lanes.bit_length())):
            others = [local(f"{buffer.name}_other", buffer.dtype) for buffer, _ in self.state]
            block += map(Allocate, others)
            block += (
                Exchange(x, load(*at), mask) for x, at in zip(others, self.state, strict=True)
            )
            block += self._merge(self.state, [(other, S.Zero) for other in others])

        digits = {kind: self._digit(kind) for kind in self.threads}
        leader = S.true
        if lanes > 1:
            x = digits[ParallelType.TIDx]
            digits[ParallelType.TIDx] = Number(Div(x.index, lanes), Div(x.count, lanes))
            leader = self.simplify(less(Mod(x.index, lanes), 1))
        rank = Number.of(digit for kind, digit in digits.items() if kind in kinds)
        group = Number.of(digit for kind, digit in digits.items() if kind not in kinds)
        shuffles = self.accumulation.each(tuple(block))
        if self.simplify(rank.count) == 1:
            return shuffles
        return shuffles + self._through_shared(rank, group, leader, MAX_THREADS // lanes)

    def _lanes(self) -> int:
        """How many neighbours along x can fold by shuffles. That takes whole warps."""
        sizes, dimensions = self.indexer.sizes, self.indexer.dimensions
        total = Mul(*(dimensions[kind] for kind in self.threads))
        if ParallelType.TIDx not in self.accumulation.kinds or not sizes.divides(WARP, total):
            return 1
        return next(
            n for n in (32, 16, 8, 4, 2, 1) if sizes.divides(n, dimensions[ParallelType.TIDx])
        )

    def _through_shared(self, rank: Number, group: Number, leader: Expr, most: int) -> Block:
        each, count = self.accumulation.each, self.simplify(rank.count)
        threads = self.simplify(count * group.count)
        size = self.element.count * (threads if threads.is_Integer else most)
        at_once = (
            size.is_Integer
            and size * sum(b.dtype.itemsize for b, _ in self.state) <= MAX_SLOT_BYTES
        )
        element = self.element if at_once else Number()
        slots = self._copies("slots", MemoryType.Shared, element.count * threads)
        self.buffers.exchanged.update(slots)

        def at(position: Expr) -> list[Place]:
            index = self.simplify(Number.of([element, (position, count), group]).index)
            return [(buffer, index) for buffer in slots]

        phases = [guarded([leader], _copy(at(rank.index), self.state))]
        most = int(count) if count.is_Integer else most
        if most <= WARP:
            other = self.indexer.extra_variable("r", count)
            merge = self._merge(self.state, at(other + 1))
            rest = loop(other, count - 1, merge, unroll=count.is_Integer)
            phases.append((*_copy(self.state, at(S.Zero)), *rest))
        else:
            for half in (1 << k for k in reversed(range((most - 1).bit_length()))):
                active = self.simplify(
                    all_of(leader, less(rank.index, half), less(rank.index + half, count))
                )
                phases.append(guarded([active], self._merge(at(rank.index), at(rank.index + half))))
            phases.append(_copy(self.state, at(S.Zero)))
        if at_once:
            return (*map(Allocate, slots), *(s for phase in phases for s in each(phase)))
        steps = tuple(s for phase in phases for s in phase)
        return (*map(Allocate, slots), *each(with_barriers(steps, set(slots), repeats=True)))

    def _across_blocks(self, finisher: Finisher) -> Block:
        """Each block leaves its part in a workspace. The last to arrive reads all, in order."""
        accumulation, site = self.accumulation, self.accumulation.site
        blocks = [kind for kind in reversed(self.indexer.dimensions) if kind.is_block]
        outer = zip(site.variables[: accumulation.depth], site.loops, strict=False)
        steps = [
            (i, self.indexer.ranges[i]) for i, x in outer if i != 0 and not x.parallel.is_hardware
        ]
        team = Number.of([*steps, *(self._digit(k) for k in blocks if k not in finisher.kinds)])
        block = Number.of(self._digit(kind) for kind in blocks if kind in finisher.kinds)
        rank = Number.of(self._digit(k) for k in self.threads if k in accumulation.kinds)
        group = Number.of(self._digit(k) for k in self.threads if k not in accumulation.kinds)

        size = Number.of([team, block, self.element, group]).count
        parts = self._copies("parts", MemoryType.Global, size)
        int32 = np.dtype(np.int32)
        counters = Buffer("arrived", int32, MemoryType.Global, self.simplify(team.count), 4)
        self.buffers.workspaces += [*parts, counters]

        def at(position: Expr) -> list[Place]:
            number = Number.of([team, (position, block.count), self.element, group])
            return [(buffer, self.simplify(number.index)) for buffer in parts]

        rounds = self.simplify(CeilDiv(block.count, rank.count))
        step = self.indexer.extra_variable("r", rounds)
        other = step * rank.count + rank.index
        gather = accumulation.each(self._merge(self.state, at(other)))
        exists = self.simplify(less(other, block.count))
        publish = accumulation.each(_copy(at(block.index), self.state))
        return (
            *guarded([self.simplify(less(rank.index, 1))], publish),
            Ticket(finisher.ticket, counters, self.simplify(team.index), block.index),
            *accumulation.each(accumulation.reset()),
            *guarded([finisher.is_last], loop(step, rounds, guarded([exists], gather))),
        )

    def simplify(self, formula: Expr) -> Expr:
        return self.indexer.everywhere.simplify(formula)

    def _digit(self, kind: ParallelType) -> Number:
        return Number(self.indexer.hardware[kind], self.indexer.dimensions[kind])

    def _copies(self, role: str, memory: MemoryType, size: Expr) -> list[Buffer]:
        """A buffer of ``size`` elements for each accumulator."""
        size = self.indexer.sizes.simplify(size)
        return [
            Buffer(f"{b.name}_{role}", b.dtype, memory, size, b.dtype.itemsize)
            for b, _ in self.state
        ]

    def _merge(self, state: Sequence[Place], others: Sequence[Place]) -> Block:
        return merge_in(self.accumulation.reduction, state, [load(*place) for place in others])


def _copy(targets: Sequence[Place], sources: Sequence[Place]) -> Block:
    return tuple(Store(*t, load(*s)) for t, s in zip(targets, sources, strict=True))
