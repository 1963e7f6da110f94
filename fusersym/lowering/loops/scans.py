"""A scan: each thread folds its own elements in order, and threads exchange what comes before.

With the loops ``[steps, TIDx, lanes]`` along the axis, each step is one tile::

    own   = fold of this thread's lanes                  # the first pass
    state = carry, merged with the `own` of earlier threads
    carry = carry, merged with the `own` of all threads
    for each lane: take it into state, and write state   # the second pass

Operands keep their order in every merge, so the fold need not commute.
"""

from collections.abc import Iterable
from dataclasses import replace

from sympy import Integer, Mul, S

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import THREAD_TYPES, Fold, MemoryType, ParallelType, Scan, Split
from fusersym.kernel_ir import Allocate, Block, Buffer, Exchange, If, Store, guarded, loop
from fusersym.lowering.elements.accumulators import Accumulator
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.lowering.loops.reductions import MAX_REGISTERS
from fusersym.lowering.memory.buffers import Buffers, Place, load, local
from fusersym.symbolic import Div, Mod, equal, less
from fusersym.target import WARP


def scanned_loops(site: Site, scan: Scan) -> list[int]:
    """The positions of the loops along a scan's axis."""
    reached = site.domain.downstream([site.roots[scan.axis]])
    return [k for k, leaf in enumerate(site.domain.leaves) if leaf in reached]


class Scanning:
    """What comes before a scan's loops, and between its two passes.

    Attributes:
        depth: inside how many loops a line starts.
        tile: inside how many a thread's part of a tile does, if threads share a line.
        computation, first_pass: what takes in one element, with and without writing.
        slots: the shared memory that holds each warp's total.
    """

    def __init__(self, indexer: Indexer, buffers: Buffers, site: Site, scan: Scan) -> None:
        self._indexer, self._site, self._scan = indexer, site, scan
        self._name, scanned = indexer.fusion.names[site.tensor], scanned_loops(site, scan)
        self.depth = scanned[0]
        self.tile = next((k + 1 for k in scanned if site.loops[k].parallel.is_hardware), None)
        # Lines that run side by side in one thread have a state each.
        self._slice = {
            i: indexer.ranges[i]
            for k, (i, x) in enumerate(zip(site.variables, site.loops, strict=True))
            if k > self.depth and k not in scanned and i != 0 and not x.parallel.is_hardware
        }
        if cause := self._obstacle(scanned):
            raise ScheduleError(f"Cannot scan {self._name} along axis {scan.axis}: {cause}.")
        started = replace(scan.fold, initial=scan.start)
        self._state = self._accumulator("state", scan.fold if self.tile else started)
        self._carry = self._accumulator("carry", started) if self.tile else self._state
        self._own = self._accumulator("own", scan.fold)
        state, own = ([buffer for buffer, _ in x.places] for x in (self._state, self._own))
        buffers.scans[site] = state, own if self.tile else []
        self.computation = Computation(indexer, buffers, site, self._state)
        self.first_pass = Computation(indexer, buffers, site, self._own, writes=False)

        threads = [indexer.dimensions.get(kind, S.One) for kind in THREAD_TYPES]
        self._warps = max(int(threads[0]) // WARP, 1) if self.tile else 1
        self.slots = [
            Buffer(
                f"{self._name}_slots", x.dtype, MemoryType.Shared, Mul(self._warps, *threads[1:]), 8
            )
            for x in own
            if self._warps > 1
        ]

    def _obstacle(self, scanned: list[int]) -> str:
        site, indexer = self._site, self._indexer
        reached = site.domain.downstream([site.roots[self._scan.axis]])
        digits = MixedRadix.of((site.variables[k], indexer.extents[site.loops[k]]) for k in scanned)
        kinds = [site.loops[k].parallel for k in scanned if site.loops[k].parallel.is_hardware]
        if any(type(x) is not Split for x in site.domain.transforms if x in reached):
            return "that axis may only be split, with no merge or halo. Inline it less deeply"
        if not site.context.proves(equal(site.index[site.roots[self._scan.axis]], digits.index)):
            return "the loops of that axis must stay in their order, with no swizzle"
        if kinds not in ([], [ParallelType.TIDx]):
            return "only TIDx can share that axis. Leave its other loops serial"
        if not self.tile:
            return ""
        threads = indexer.dimensions[ParallelType.TIDx]
        block = Mul(*(indexer.dimensions.get(kind, S.One) for kind in THREAD_TYPES))
        fits = threads.is_Integer and int(threads).bit_count() == 1
        if not (fits and threads == indexer.extents[site.loops[self.tile - 1]]):
            return "its TIDx loop must be a constant power of two, and as wide as the block"
        if not indexer.sizes.divides(WARP, block):
            return f"threads exchange in whole warps, so a block needs a multiple of {WARP}"
        if self._slice:
            return "threads share it, so the serial loops of other axes must be outside its own"
        siblings = len(indexer.fusion.definition(site.tensor).outputs)
        if any(len(x.members) > siblings for x in site.loops[self.tile :]):
            return f"it runs its loops from {self.tile} on twice. Inline nothing deeper than that"
        return ""

    def _accumulator(self, role: str, fold: Fold) -> Accumulator:
        line, simplify = MixedRadix.of(self._slice.items()), self._site.context.simplify
        types = (fold.precision or x.dtype for x in fold.initial)
        buffers = (local(f"{self._name}_{role}", dtype, line.count) for dtype in types)
        return Accumulator(fold, [(buffer, simplify(line.index)) for buffer in buffers])

    def start(self) -> Block:
        block, size = self._carry.reset(), Mul(*self._slice.values())
        unroll = bool(size.is_Integer and size <= MAX_REGISTERS)
        for variable, extent in reversed(self._slice.items()):
            block = loop(variable, extent, block, unroll=unroll)
        return (*_allocated(self._carry), *block)

    def in_two_passes(self, first: Block, second: Block) -> Block:
        own, state = self._own, self._state
        before, other, both = (
            self._accumulator(role, own.fold) for role in ("before", "other", "both")
        )
        block = [
            *_allocated(own, state, before, other, both),
            *own.reset(),
            *first,
            *before.reset(),
        ]
        tx, threads = self._indexer.hardware[ParallelType.TIDx], self._indexer.dimensions
        # A butterfly: `own` becomes the total of a run of threads, and `before` its earlier part.
        for k in range(min(int(threads[ParallelType.TIDx]), WARP).bit_length() - 1):
            pairs = zip(other.places, own.places, strict=True)
            block += (Exchange(target, load(*place), 1 << k) for (target, _), place in pairs)
            later = (
                *(*_set(both.places, other.places), *_merge(both, before.places)),
                *(*_set(before.places, both.places), *_merge(other, own.places)),
                *_set(own.places, other.places),
            )
            block.append(If(less(Mod(tx, 2 << k), 1 << k), _merge(own, other.places), later))
        return (*block, *self._across_warps(), *_merge(state, before.places), *second)

    def _across_warps(self) -> Block:
        """The state becomes the carry and all earlier warps. The carry takes the whole tile."""
        own, state, carry, indexer = self._own, self._state, self._carry, self._indexer
        resume = _set(state.places, carry.places)
        if not self.slots:
            return (*resume, *_merge(carry, own.places))
        tx = indexer.hardware[ParallelType.TIDx]
        kinds = (kind for kind in THREAD_TYPES[:0:-1] if kind in indexer.dimensions)
        line = MixedRadix.of((indexer.hardware[k], indexer.dimensions[k]) for k in kinds).index
        warp = indexer.extra_variable("w", Integer(self._warps))
        ours, each = (
            [(x, self._warps * line + k) for x in self.slots] for k in (Div(tx, WARP), warp)
        )
        step = (*guarded([equal(warp, Div(tx, WARP))], resume), *_merge(carry, each))
        return (
            *guarded([less(Mod(tx, WARP), 1)], _set(ours, own.places)),
            *loop(warp, Integer(self._warps), step, unroll=True),
        )


def _allocated(*accumulators: Accumulator) -> Block:
    return tuple(Allocate(buffer) for x in accumulators for buffer, _ in x.places)


def _set(targets: Iterable[Place], sources: Iterable[Place]) -> Block:
    return tuple(Store(*to, load(*origin)) for to, origin in zip(targets, sources, strict=True))


def _merge(accumulator: Accumulator, later: Iterable[Place]) -> Block:
    return accumulator.merge([load(*place) for place in later])
