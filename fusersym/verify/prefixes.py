"""That each result of a scan has the terms up to its own, once each and in order.

The takes into the state must partition the owners of the elements, and run along a line in its
order. A result is read just after its take. Where threads share a line, the same holds of the takes
of the first pass, and `intervals.py` runs the exchange between the passes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from sympy import S, Symbol, false

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import Fold, IterDomain, MemoryType, Scan
from fusersym.kernel_ir import (
    Accumulate,
    Block,
    Buffer,
    For,
    IterationSpace,
    Load,
    launch_space,
    statements,
    touched,
    walk,
)
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.lowering.loops.scans import scanned_loops
from fusersym.symbolic import Expr, all_of, equal
from fusersym.verify.candidates import View
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.goals import NO_PROOF, Binding, Fault, Goal
from fusersym.verify.intervals import exchanges, starts_as
from fusersym.verify.order import are_alternatives, precedes, shared_steps, steps
from fusersym.verify.owners import Faults, ownership, partition

Move = tuple[Accumulate, IterationSpace]


class Prefixes:
    """The proof for one scan. ``state`` and ``own`` are the buffers of its two passes.

    Attributes:
        takes: those of both, each with its place.
    """

    def __init__(
        self,
        flow: Dataflow,
        indexer: Indexer,
        site: Site,
        state: Sequence[Buffer],
        own: Sequence[Buffer],
    ) -> None:
        self.flow, self.indexer, self.site, self.state, self.own = flow, indexer, site, state, own
        operation = indexer.fusion.definition(site.tensor)
        assert isinstance(operation.core, Scan)
        self.scan, self.outputs = operation.core, operation.outputs
        self._scanned = [site.variables[k] for k in scanned_loops(site, self.scan)]
        moves = (x for x in statements(flow.prover.program) if isinstance(x[0], Accumulate))
        takes: list[Move] = [x for x in moves if x[0].move == "take"]  # type: ignore[misc, union-attr]
        self._passes = [[x for x in takes if _buffers(x[0]) == [*of]] for of in (own, state) if of]
        self.takes = [take for each in self._passes for take in each]

    def absent(self, place: IterationSpace) -> Binding:
        return {i: S.Zero for i in self.site.variables if i != 0 and i not in place.loops}

    def goals(self) -> Iterator[Goal]:
        site, name = self.site, self.indexer.fusion.names[self.site.tensor]
        axes = [x for x in site.roots if x.extent != 1]
        hardware = self.flow.hardware
        owned = ownership(
            self.indexer, site, axes, launch_space(self.flow.prover.program), self._free(axes)
        )
        yield from owned.premises
        digits = MixedRadix.of((i, self.indexer.ranges[i]) for i in self._scanned if i != 0)
        yield Goal(owned.owners, equal(owned.index[site.roots[self.scan.axis]], digits.index))
        term = [site.index[axis] for axis in site.roots]
        texts = " out of turn", " twice", " in no step"
        faults = Faults(
            *(Fault(("takes term ", term, f" of {name}{x}"), name, who=hardware) for x in texts)
        )
        for takes in self._passes:
            yield from partition(owned.owners, [place for _, place in takes], faults)
            yield from [] if self._are_in_order(takes) else [NO_PROOF]
        threads = [i for i in self._scanned if i in hardware]
        if threads == [hardware[3]] and self.own:
            tile = self._scanned.index(threads[0])
            yield from self._starts(self._passes[0], self.scan.fold, self._scanned[tile + 1 :])
            yield from self._exchange(self._scanned[:tile])
        elif threads or self.own:
            yield NO_PROOF
        else:
            started = replace(self.scan.fold, initial=self.scan.start)
            yield from self._starts(self._passes[0], started, self._scanned)

    def result(self, view: View, value: Load) -> Iterator[Goal | tuple[View, Binding]]:
        """A read of the state gets the result of the iteration that it is in."""
        place = view.place
        before = [
            take
            for take, at in self._passes[-1]
            if precedes(at, place) and steps(at) == steps(place) == shared_steps(at, place)
            if {*at.conditions} <= {*place.conditions}
            if any(at.written_out(x.index) == place.written_out(value.index) for x in take.state)
        ]
        yield (view, self.absent(place)) if before else Goal(view.space, false)

    def _free(self, axes: list[IterDomain]) -> list[Symbol]:
        """The variables that make other copies of the scan, such as blocks that it ignores."""
        reached = self.site.domain.downstream(axes)
        pairs = list(zip(self.site.domain.leaves, self.site.variables, strict=True))
        used = {i for leaf, i in pairs if leaf in reached}
        return [i for i in (*self.flow.hardware, *self.site.variables) if i != 0 and i not in used]

    def _are_in_order(self, takes: list[Move]) -> bool:
        """Each is in the loops of the axis, in their order, and no two statements share a run."""
        serial = [i for i in self._scanned if i != 0 and i not in self.flow.hardware]
        pairs = combinations((place for _, place in takes), 2)
        return all(are_alternatives(a, b) for a, b in pairs) and all(
            (take.fold.step, take.totals) == (self.scan.fold.step, ())
            and [i for i in steps(place) if i in serial] == serial
            for take, place in takes
        )

    def _starts(self, moves: list[Move], fold: Fold, run: list[Expr]) -> Iterator[Goal]:
        """All that sets the state of these is one reset for each line, outside the loops `run`."""
        for move, place in moves:
            view = View.own(place)
            for part, state in enumerate(move.state):
                for source in self.flow.sources(view, state.buffer, state.index):
                    if isinstance(source, Goal):
                        yield source
                        continue
                    write, seen = source.write, source.view
                    is_right = starts_as(write.statement, fold) and write.part == part
                    line = [i for i in steps(place) if i not in run]
                    same = (equal(seen.of_loop(i), i) for i in line)
                    is_right = is_right and steps(write.space) == line
                    yield Goal(seen.space, all_of(*same) if is_right else false)

    def _exchange(self, tiles: list[Expr]) -> Iterator[Goal]:
        """Between the passes, each state gets all before its thread, and the carry the tile."""
        program = self.flow.prover.program
        first, second = ({id(take) for take, _ in takes} for takes in self._passes)

        def holding(block: Block, takes: set[int]) -> list[int]:
            return [n for n, x in enumerate(block) if any(id(y) in takes for y in walk((x,)))]

        block = program.body
        while len(both := holding(block, first | second)) == 1 and isinstance(
            inner := block[both[0]], For
        ):
            block = inner.body
        starts, ends = holding(block, first), holding(block, second)
        if len(starts) != 1 or len(ends) != 1 or starts >= ends:
            yield NO_PROOF
            return
        between = block[starts[0] + 1 : ends[0]]
        place = next(at for x, at in statements(program) if x is block[ends[0]])
        # The carry is what the exchange writes, and also was written before it.
        inside = {id(x) for x in walk(between)}
        changed = [
            x for x, writes in touched(between).items() if writes and x.memory is MemoryType.Local
        ]
        outside = [
            w
            for x in changed
            if x not in self.own
            for w in self.flow.writes[x]
            if id(w.statement) not in inside
        ]
        carry = [write.buffer for write in outside]
        started, line = (
            replace(self.scan.fold, initial=self.scan.start),
            [i for i in steps(place) if i not in tiles],
        )
        is_started = len({id(x.statement) for x in outside}) == 1 and all(
            starts_as(x.statement, started)
            and precedes(x.space, place)
            and shared_steps(x.space, place) == steps(x.space) == line
            and not x.space.conditions
            for x in outside
        )
        passes = {id(x) for x in walk((block[starts[0]], block[ends[0]]))}
        is_alone = not any(id(w.statement) in passes for x in changed for w in self.flow.writes[x])
        is_alone &= all(not any(x in carry for x in _buffers(take)) for take, _ in self.takes)
        is_right = is_started and is_alone and len(carry) == len(self.state)
        if not (
            is_right
            and exchanges(program, between, place, self.scan.fold, self.own, carry, self.state)
        ):
            yield NO_PROOF


def _buffers(move: Accumulate) -> list[Buffer]:
    return [place.buffer for place in move.state]
