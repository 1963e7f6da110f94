"""Combining the partial results of many threads, and of many blocks, in a fixed order.

Nothing here places a barrier for shared memory: the barrier analysis does, as for any buffer.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Mul, S

from fusersym.indexing import Indexer
from fusersym.indexing.last_blocks import LastBlock, across_blocks
from fusersym.indexing.sites import Site
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, MemoryType, ParallelType
from fusersym.kernel_ir import (
    Allocate,
    Block,
    Buffer,
    ClusterBarrier,
    Exchange,
    Statement,
    Store,
    Ticket,
    Value,
    guarded,
    loop,
)
from fusersym.lowering.elements.accumulators import Accumulator
from fusersym.lowering.loops.barriers import with_barriers
from fusersym.lowering.loops.reductions import Accumulation
from fusersym.lowering.loops.slots import Batch, Slots, batched, fits
from fusersym.lowering.memory.buffers import Place, load, local
from fusersym.lowering.memory.precision import RUN, is_one_run, starts_a_run
from fusersym.symbolic import CeilDiv, Div, Expr, Min, Mod, all_of, less
from fusersym.target import MAX_THREADS, WARP


@dataclass(frozen=True)
class MixedRadix:
    """An index, and how many values it takes."""

    index: Expr = S.Zero
    count: Expr = S.One

    @classmethod
    def of(cls, digits: Iterable["MixedRadix | tuple[Expr, Expr]"]) -> "MixedRadix":
        """The mixed-radix number with these digits, most significant first."""
        index, count = S.Zero, S.One
        for digit in digits:
            value, radix = (digit.index, digit.count) if isinstance(digit, MixedRadix) else digit
            index, count = index * radix + value, count * radix
        return cls(index, count)


def each_thread_gathers(indexer: Indexer, site: Site) -> bool:
    """Whether a cluster has so few blocks that every thread folds the parts of them all."""
    cluster = indexer.schedule._cluster
    return bool(
        cluster and site.tensor in indexer.clustered and is_one_run(indexer.dimensions[cluster])
    )


class CrossThreadReduction:
    """Leaves the total in the accumulators of every thread that took part."""

    def __init__(self, accumulation: Accumulation) -> None:
        self.accumulation, self.indexer = accumulation, accumulation.indexer
        self.buffers = accumulation.buffers
        self.accumulators = [
            Accumulator(x.fold.merging, x.places) for x in accumulation.accumulators
        ]
        self.state = [place for x in self.accumulators for place in x.places]
        self.element = MixedRadix.of(accumulation.slice.items())
        self.threads = [k for k in reversed(THREAD_TYPES) if k in self.indexer.dimensions]

        # Shuffles fold each run of `lanes` threads, and its first thread is the leader. Leaders
        # with one `group` then fold their results together, and `rank` numbers them.
        self.lanes, self.leader = self._lanes(), S.true
        digits = {kind: self._digit(kind) for kind in self.threads}
        if self.lanes > 1:
            x = digits[ParallelType.TIDx]
            digits[ParallelType.TIDx] = MixedRadix(
                Div(x.index, self.lanes), Div(x.count, self.lanes)
            )
            self.leader = self.simplify(less(Mod(x.index, self.lanes), 1))
        rank = MixedRadix.of(digit for kind, digit in digits.items() if kind in accumulation.kinds)
        self.rank = MixedRadix(rank.index, self.simplify(rank.count))
        self.group = MixedRadix.of(
            n for kind, n in digits.items() if kind not in accumulation.kinds
        )

    @cached_property
    def batches(self) -> list[tuple[Batch, bool]]:
        """The batches for shared memory, each with whether all its elements fit at once."""
        if self.rank.count == 1:
            return []
        leaders, size = self.simplify(self.rank.count * self.group.count), self.element.count
        most, found = self._at_most(leaders), []
        for members in batched(self.accumulators, most):
            at_once = bool(size.is_Integer) and fits(members, most * int(size))
            found.append((Batch(members, leaders * size if at_once else leaders), at_once))
        return found

    def emit(self, slots: Slots) -> Block:
        indexer, site = self.indexer, self.accumulation.site
        block = self._across_threads(slots)
        if kinds := across_blocks(indexer.loops, indexer.dimensions, site.tensor):
            block += self._across_blocks(kinds, indexer.last_blocks.get(site.tensor))
            block += () if each_thread_gathers(indexer, site) else self._across_threads(slots)
        return block

    def _across_threads(self, slots: Slots) -> Block:
        """First within each warp, by a butterfly of shuffles, then through shared memory."""
        block: list[Statement] = []
        for mask in (self.lanes >> k for k in range(1, self.lanes.bit_length())):
            others = [local(f"{buffer.name}_other", buffer.dtype) for buffer, _ in self.state]
            block += map(Allocate, others)
            block += (
                Exchange(x, load(*at), mask) for x, at in zip(others, self.state, strict=True)
            )
            block += _merge(self.accumulators, map(load, others))
        shared = (s for batch in self.batches for s in self._through_shared(slots, *batch))
        return (*self.accumulation.each(tuple(block)), *shared)

    def _lanes(self) -> int:
        """How many neighbours along x can fold by shuffles. That takes whole warps."""
        sizes, dimensions = self.indexer.sizes, self.indexer.dimensions
        total = Mul(*(dimensions[kind] for kind in self.threads))
        if ParallelType.TIDx not in self.accumulation.kinds or not sizes.divides(WARP, total):
            return 1
        return next(
            n for n in (32, 16, 8, 4, 2, 1) if sizes.divides(n, dimensions[ParallelType.TIDx])
        )

    def _at_most(self, leaders: Expr) -> int:
        return int(leaders) if leaders.is_Integer else MAX_THREADS // self.lanes

    def _through_shared(self, slots: Slots, batch: Batch, at_once: bool) -> Block:
        """Fold pairs of partial results until a few are left. Each thread then folds those."""
        each, rank, count = self.accumulation.each, self.rank.index, self.rank.count
        element = self.element if at_once else MixedRadix()

        def at(position: Expr) -> Expr:
            return self.simplify(MixedRadix.of([element, (position, count), self.group]).index)

        def merge(position: Expr) -> Block:
            return _merge(batch.accumulators, slots.read(batch, at(position)))

        publish = slots.write(batch, at(rank))
        phases = [guarded([self.leader], publish)]
        halves = (1 << k for k in reversed(range((self._at_most(count) - 1).bit_length())))
        for half in (half for half in halves if half >= RUN):
            active = self.simplify(all_of(self.leader, less(rank, half), less(rank + half, count)))
            phases.append(guarded([active], merge(rank + half) + publish))
        left = self.simplify(Min(count, RUN))
        other = self.indexer.extra_variable("r", left)
        rest = loop(other, left - 1, merge(other + 1), unroll=left.is_Integer)
        phases.append(_assign(batch.places, slots.read(batch, at(S.Zero))) + rest)
        if at_once:
            return tuple(s for phase in phases for s in each(phase))
        steps = tuple(s for phase in phases for s in phase)
        return each(with_barriers(steps, self.buffers.slots, repeats=True))

    def _across_blocks(self, kinds: Sequence[ParallelType], last: LastBlock | None) -> Block:
        """Each block leaves its part in a workspace. The last to arrive reads all, in order.

        In a cluster there is no last block: each waits for the others, and then reads all.
        """
        accumulation, site = self.accumulation, self.accumulation.site
        blocks = [kind for kind in reversed(self.indexer.dimensions) if kind.is_block]
        outer = zip(site.variables[: accumulation.depth], site.loops, strict=False)
        steps = [
            (i, self.indexer.ranges[i]) for i, x in outer if i != 0 and not x.parallel.is_hardware
        ]
        # A team is the blocks that fold one result. It has a counter and a workspace to itself.
        team = MixedRadix.of([*(self._digit(k) for k in blocks if k not in kinds), *steps])
        block = MixedRadix.of(self._digit(kind) for kind in blocks if kind in kinds)
        rank = MixedRadix.of(self._digit(k) for k in self.threads if k in accumulation.kinds)
        group = MixedRadix.of(self._digit(k) for k in self.threads if k not in accumulation.kinds)

        share = self.indexer.sizes.simplify(MixedRadix.of([block, self.element, group]).count)
        size = self.indexer.sizes.simplify(team.count * share)
        parts = tuple(
            Buffer(f"{b.name}_parts", b.dtype, MemoryType.Global, size, b.dtype.itemsize)
            for b, _ in self.state
        )
        int32 = np.dtype(np.int32)
        counters = Buffer("arrived", int32, MemoryType.Global, self.simplify(team.count), 4)
        self.buffers.workspaces += [*parts, counters]

        def at(position: Expr) -> list[Place]:
            number = MixedRadix.of([team, (position, block.count), self.element, group])
            return [(buffer, self.simplify(number.index)) for buffer in parts]

        counter = counters, self.simplify(team.index)
        if last:
            arrival: Statement = Ticket(last.ticket, *counter, block.index)
            gathering = guarded([last.is_last], self._gather(at, block.count, rank))
        else:
            # A block may write its part for the next step while another still reads this one's.
            window = int(share) * (2 if steps else 1) if share.is_Integer else None
            name, axis = self.buffers.names[site.tensor], BLOCK_TYPES.index(kinds[0])
            arrival = ClusterBarrier(name, axis, *counter, parts, window)
            readers = MixedRadix() if each_thread_gathers(self.indexer, site) else rank
            gathering = self._gather(at, block.count, readers)
        publish = accumulation.each(_assign(at(block.index), (load(*x) for x in self.state)))
        return (
            *guarded([self.simplify(less(rank.index, 1))], publish),
            arrival,
            *accumulation.each(tuple(s for x in self.accumulators for s in x.reset())),
            *gathering,
        )

    def _gather(self, at: Callable[[Expr], list[Place]], count: Expr, rank: MixedRadix) -> Block:
        """Fold the ``count`` blocks' results. Of ``n`` threads, each takes every ``n``-th."""
        each, accumulators = self.accumulation.each, self.accumulators
        rounds = self.simplify(CeilDiv(count, rank.count))
        step = self.indexer.extra_variable("r", rounds)
        other = step * rank.count + rank.index
        exists, parts = self.simplify(less(other, count)), [load(*place) for place in at(other)]
        if is_one_run(rounds):
            return loop(step, rounds, guarded([exists], each(_merge(accumulators, parts))))
        accumulators = [x.with_totals(self.accumulation.computation.beside) for x in accumulators]
        carry = guarded(
            [starts_a_run(step)], each(tuple(s for x in accumulators for s in x.carry()))
        )
        return (
            *(Allocate(buffer) for x in accumulators for buffer, _ in x.totals),
            *each(tuple(s for x in accumulators for s in x.clear())),
            *loop(step, rounds, guarded([exists], carry + each(_merge(accumulators, parts)))),
            *each(tuple(s for x in accumulators for s in x.settle())),
        )

    def simplify(self, formula: Expr) -> Expr:
        return self.indexer.everywhere.simplify(formula)

    def _digit(self, kind: ParallelType) -> MixedRadix:
        return MixedRadix(self.indexer.hardware[kind], self.indexer.dimensions[kind])


def _merge(accumulators: Sequence[Accumulator], values: Iterable[Value]) -> Block:
    """Fold in the values of as many other accumulators."""
    rest = iter(values)
    return tuple(s for x in accumulators for s in x.merge([next(rest) for _ in x.places]))


def _assign(targets: Iterable[Place], values: Iterable[Value]) -> Block:
    return tuple(Store(*target, value) for target, value in zip(targets, values, strict=True))
