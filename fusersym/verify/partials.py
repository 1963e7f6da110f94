"""Which terms a partial result holds, as threads and then blocks fold theirs together.

Number the threads that share a result from 0. Each starts with its own terms. Then:

- Shuffles with the masks 1, 2, ..., ``L/2`` leave each run of ``L`` threads with the terms of all.
- Call a run's number its *rank*. A partial result at rank ``r`` with *stride* ``s`` has the terms
  of the ranks ``r``, ``r + s``, ``r + 2*s`` and so on, or of ``r`` alone if it has no stride yet.
  Those at ``r`` and ``r + h``, of stride ``2*h``, merge into one of stride ``h``.
- Those at the ranks 0 to ``s - 1``, of stride ``s``, merge into the whole: rank 0, with stride 1.

Across blocks there is a second *stage*, in which each thread starts with some blocks' results.
Each merge is held to one of these rules, by following its operands back to the moves behind them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sympy import S, Symbol, false

from fusersym.indexing import Indexer, guards
from fusersym.indexing.last_blocks import across_blocks
from fusersym.indexing.sites import Site
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, ParallelType
from fusersym.kernel_ir import (
    Accumulate,
    Convert,
    Exchange,
    IterationSpace,
    Load,
    Reinterpret,
    Value,
)
from fusersym.lowering.loops.collectives import MixedRadix, each_thread_gathers
from fusersym.lowering.memory.precision import RUN
from fusersym.symbolic import Condition, Div, Expr, Min, Mod, all_of, equal, less, less_equal
from fusersym.verify.candidates import View
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.goals import NO_PROOF, Fault, Goal, bound
from fusersym.verify.order import shared_steps, steps
from fusersym.verify.writes import Write


class Layout:
    """How the variables of a reduction's site divide into those of a result and those folded.

    Attributes:
        threads, blocks: the hardware types across which it folds, most significant first.
        result: the variables that tell one result from another, or one block's part of it.
        exists: that these are the variables of an element of the result.
    """

    def __init__(
        self, indexer: Indexer, site: Site, hardware: Sequence[Symbol], spanned: Sequence[int]
    ) -> None:
        self.indexer, self.site, self.name = indexer, site, indexer.fusion.names[site.tensor]
        kinds = {site.loops[k].parallel for k in site.folded}
        self.threads = [kind for kind in reversed(THREAD_TYPES) if kind in kinds]
        self.blocks = [kind for kind in reversed(BLOCK_TYPES) if kind in kinds]
        folded = {site.variables[k] for k in site.folded}
        kept = (i for k, i in enumerate(site.variables) if k < site.fold_depth or k in spanned)
        within_block = {indexer.hardware[kind] for kind in self.blocks}
        self.result = [
            i
            for i in dict.fromkeys((*hardware, *kept))
            if i != 0 and (i not in folded or i in within_block)
        ]
        others = {
            i: S.Zero
            for i in site.variables
            if i != 0 and (i not in self.result or i in within_block)
        }
        self.exists = [
            bound(x, others) for x in guards.in_range(replace(site, guard=None), folded=False)
        ]
        self.exists = [test for test in self.exists if not site.context.shows(test)]
        self.last_block = indexer.last_blocks.get(site.tensor)
        self.has_two_stages = bool(across_blocks(indexer.loops, indexer.dimensions, site.tensor))
        self.each_thread_gathers = each_thread_gathers(indexer, site)

    def rank(self, lanes: int = 1) -> MixedRadix:
        """The number of a run of so many threads."""
        digits = [self._digit(kind) for kind in self.threads]
        if lanes > 1:
            digits[-1] = Div(digits[-1][0], lanes), Div(digits[-1][1], lanes)
        return MixedRadix.of(digits)

    def block(self) -> MixedRadix:
        return MixedRadix.of(map(self._digit, self.blocks))

    def _digit(self, kind: ParallelType) -> tuple[Expr, Expr]:
        return self.indexer.hardware[kind], self.indexer.dimensions[kind]

    def stage(self, place: IterationSpace) -> int:
        last = self.last_block
        has_arrived = last.ticket in place.tickets if last else self.name in place.gathered
        return int(self.has_two_stages and has_arrived)

    def premises(self, place: IterationSpace) -> list[Condition]:
        """Where what a statement computes matters."""
        last = self.last_block
        tests = [*self.exists, *([last.is_last] if last and last.ticket in place.tickets else [])]
        return [bound(test, self.absent(place)) for test in tests if test is not S.true]

    def absent(self, place: IterationSpace) -> dict[Symbol, Expr]:
        """A statement outside one of the site's loops counts as that loop's step 0."""
        return {i: S.Zero for i in self.site.variables if i != 0 and i not in place.loops}


class Partial(NamedTuple):
    """What a move leaves. Its rank is that of the thread's run, unless it is the whole."""

    stage: int
    masks: frozenset[int] = frozenset()
    stride: int | None = None

    @property
    def lanes(self) -> int:
        """The length of a run, or 0 if the masks make none."""
        lanes = 2 ** len(self.masks)
        return lanes if self.masks == {lanes >> k for k in range(1, len(self.masks) + 1)} else 0


class Origin(NamedTuple):
    """The move that made a part of a state, and the place at which that part was then read."""

    view: View
    write: Write
    reader: IterationSpace


@dataclass
class Partials:
    """The partial results of one fold."""

    flow: Dataflow
    layout: Layout
    #: For each move that has been judged, by its time.
    known: dict[tuple[Expr, ...], Partial] = field(default_factory=dict)
    #: The places at which the run of each stage is read.
    readers: list[tuple[int, IterationSpace]] = field(default_factory=list)

    def origins(self, view: View, value: Value) -> tuple[list[Origin], list[Goal]]:
        """Follow a value back through its copies, in registers, shared slots and workspaces."""
        found, goals, pending = [], [], [(view, value)]
        while pending:
            view, value = pending.pop()
            while isinstance(value, Convert | Reinterpret):
                value = value.operand
            if not isinstance(value, Load):
                goals.append(Goal(view.space, false))
                continue
            for source in self.flow.sources(view, value.buffer, value.index):
                if isinstance(source, Goal):
                    goals.append(source)
                elif source.write.value is None:
                    found.append(Origin(source.view, source.write, view.place))
                else:
                    pending.append((source.view, source.write.value))
        return found, goals

    def merged(self, move: Accumulate, place: IterationSpace) -> Iterator[Goal]:
        """The goals of a merge within a block. What it leaves is then known."""
        view = View.own(place, *self.layout.premises(place))
        loops = [i for i in steps(place) if i not in self.layout.result]
        before = (
            replace(view, place=replace(place, time=place.time[: place.time.index(loops[0])]))
            if loops
            else view
        )
        ours: Parts = []
        theirs: Parts = []
        for found, at, values in (ours, before, move.state), (theirs, view, move.operands):
            for value in values:
                origins, goals = self.origins(at, value)
                found.append(origins)
                yield from goals
        first = next((self.known.get(x.write.space.time) for x in ours[0]), None)
        if first is None or len(theirs) != len(ours) or not theirs[0]:
            yield Goal(view.space, false)
        elif isinstance(theirs[0][0].write.statement, Exchange):
            yield from self._shuffled(view, first, ours, theirs) if not loops else [NO_PROOF]
        elif not first.lanes or loops[1:]:
            yield NO_PROOF
        elif loops:
            yield from self._gathered(view, first, loops[0], move, ours, theirs)
        else:
            yield from self._halved(view, first, ours, theirs)

    def _shuffled(
        self, view: View, first: Partial, ours: "Parts", theirs: "Parts"
    ) -> Iterator[Goal]:
        layout, masks = self.layout, set()
        for part, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            yield from self._of_this_thread(view, own, part, first)
            for origin in other:
                exchange, place = origin.write.statement, origin.write.space
                if not isinstance(exchange, Exchange):
                    yield Goal(origin.view.space, false)
                    continue
                # Every thread gives the shuffle its own partial result, so the partner does.
                masks.add(exchange.mask)
                yield from self.same_result(view, origin)
                giver = View.own(place, *layout.premises(place))
                given, goals = self.origins(giver, exchange.value)
                yield from (*goals, *self._of_this_thread(giver, given, part, first))
        mask, across_x = min(masks), ParallelType.TIDx in layout.threads
        is_new = masks == {mask} and mask not in first.masks and mask.bit_count() == 1
        if not (is_new and across_x and first.stride is None):
            yield NO_PROOF
            return
        width = layout.indexer.dimensions[ParallelType.TIDx]
        yield Goal(IterationSpace(), equal(Mod(width, 2 * mask), 0))
        self.known[view.place.time] = first._replace(masks=first.masks | {mask})

    def _of_this_thread(
        self, view: View, origins: list[Origin], part: int, wanted: Partial
    ) -> Iterator[Goal]:
        thread = self.layout.rank().index
        for origin in origins:
            fits = self._partial(origin, part) == wanted
            yield Goal(origin.view.space, equal(origin.view(thread), thread) if fits else false)
            yield from self.same_result(view, origin)

    def _halved(self, view: View, first: Partial, ours: "Parts", theirs: "Parts") -> Iterator[Goal]:
        rank, prover = self.layout.rank(first.lanes).index, self.flow.prover
        gaps = (prover.simplified(x.view.space, x.view(rank) - rank) for x in theirs[0])
        if (half := next((int(gap) for gap in gaps if gap.is_Integer and gap > 1), None)) is None:
            yield Goal(view.space, false)
            return
        yield Goal(view.space, less(rank, half))
        for parts, position in (ours, rank), (theirs, rank + half):
            yield from self.hold(view, parts, first._replace(stride=2 * half), position)
        self.known[view.place.time] = first._replace(stride=half)

    def _gathered(
        self,
        view: View,
        first: Partial,
        step: Symbol,
        move: Accumulate,
        ours: "Parts",
        theirs: "Parts",
    ) -> Iterator[Goal]:
        """A thread starts with rank 0, and merges the next in each step of a loop."""
        wanted, count = first._replace(stride=RUN), self.layout.rank(first.lanes).count
        yield from self.hold(view, ours, wanted, S.Zero)
        yield from self.hold(view, theirs, wanted, step + 1)
        fault = self._fault(f"does not merge each part of {self.layout.name} just once")
        steps_wanted = Min(count, RUN) - 1
        yield Goal(view.space, equal(view.place.loops[step], steps_wanted), fault)
        others = (
            x
            for part in move.state
            for x in self.flow.writes[part.buffer]
            if x.space.time != view.place.time
        )
        if any(x.has(step) for x in view.place.conditions) or any(
            step in shared_steps(x.space, view.place) for x in others
        ):
            yield NO_PROOF
        self.known[view.place.time] = first._replace(stride=1)

    def hold(self, view: View, parts: "Parts", wanted: Partial, rank: Expr) -> Iterator[Goal]:
        """That the parts of a state are those of the wanted partial result, at this rank."""
        for part, origins in enumerate(parts):
            for origin in origins:
                yield from self.same_result(view, origin)
                yield from self._holds(origin, part, wanted, rank)

    def is_whole(self, origin: Origin, part: int, stage: int) -> Iterator[Goal]:
        """That a part has the terms of all the threads, in this stage."""
        found = self.known.get(origin.write.space.time, Partial(stage))
        yield from self._holds(origin, part, Partial(stage, found.masks, 1), S.Zero)

    def _holds(self, origin: Origin, part: int, wanted: Partial, rank: Expr) -> Iterator[Goal]:
        found, space = self._partial(origin, part), origin.view.space
        assert wanted.stride is not None
        if (
            not found
            or found[:2] != wanted[:2]
            or not found.lanes
            or (found.stride or 0) % wanted.stride
        ):
            yield Goal(space, false)
            return
        ranks, name = self.layout.rank(found.lanes), self.layout.name
        own = S.Zero if found.stride == 1 else origin.view(ranks.index)
        words = "takes the part of ", name, " at rank ", own, " for that at rank ", rank
        yield Goal(space, equal(own, rank), self._fault(*words))
        if found.stride != wanted.stride:  # It is the same, if no other rank would be in it.
            fault = self._fault(f"lacks the part of {name} at rank ", rank + wanted.stride)
            is_alone = less_equal(ranks.count, rank + wanted.stride)
            yield Goal(space.where(*self.flow.prover.limits), is_alone, fault)

    def _partial(self, origin: Origin, part: int) -> Partial | None:
        found = self.known.get(origin.write.space.time) if origin.write.part == part else None
        if found and origin.write.statement.move == "reset":  # type: ignore[union-attr]
            self.readers.append((found.stage, origin.reader))
        return found

    def same_result(self, view: View, origin: Origin, but: Sequence[Symbol] = ()) -> Iterator[Goal]:
        def at(seen: View, i: Symbol) -> Expr:
            return seen.of_loop(i) if i in seen.place.loops or i in seen.binding else S.Zero

        tests = (equal(at(origin.view, i), at(view, i)) for i in self.layout.result if i not in but)
        yield Goal(
            origin.view.space,
            all_of(*tests),
            self._fault(f"mixes two elements of {self.layout.name}"),
        )

    def _fault(self, *words: object) -> Fault:
        return Fault(words, self.layout.name, S.Zero, self.flow.hardware)


#: The origins of each part of a state.
Parts = list[list[Origin]]
