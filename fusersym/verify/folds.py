"""That a reduction folds each of its terms exactly once.

A thread's *run* resets its state and then takes terms into it, perhaps with totals on the side. The
takes must partition the owners of the reduced axes, which `owners.py` defines. `partials.py` then
follows the runs as they are merged. A reduction across blocks has a second run, in the last block
or in each block of a cluster, which merges the result of each block once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

from sympy import Dummy, S, false

from fusersym.indexing.guards import validity
from fusersym.ir import Fold
from fusersym.kernel_ir import Accumulate, Buffer, IterationSpace, Load, launch_space
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.symbolic import CeilDiv, Expr, all_of, equal, less
from fusersym.verify.candidates import View
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.goals import NO_PROOF, Fault, Goal, within
from fusersym.verify.order import are_alternatives, precedes, shared_steps, steps
from fusersym.verify.owners import Faults, Ownership, ownership, partition, step_premises
from fusersym.verify.partials import Layout, Partial, Partials
from fusersym.verify.writes import is_in_a_run


class Move(NamedTuple):
    """A move in the iterations of ``view``. Of a take, ``region`` is where it counts a term."""

    statement: Accumulate
    view: View
    region: IterationSpace | None


def terms(layout: Layout, launch: IterationSpace) -> Ownership:
    """For each result, the iterations that have one of its terms each.

    The first stage of an ``rfactor`` has those of its terms that lie within the original axes.
    """
    site, domain = layout.site, layout.site.domain
    made = (*site.roots, *(axis for step in domain.frozen for axis in step.outputs))
    reduced = (axis for axis in made if axis.is_reduction and domain.use(axis) not in domain.frozen)
    axes = [axis for axis in reduced if axis.extent != 1]
    blocks = {layout.indexer.hardware[kind] for kind in layout.blocks}
    free = [i for i in layout.result if i not in blocks]
    owned = ownership(layout.indexer, site, axes, launch, free)
    inputs = (axis for step in domain.frozen for axis in step.inputs if axis.is_reduction)
    inside = [
        test
        for axis in inputs
        for test in (*within(site.index[axis], axis.extent), *validity(axis, site.index[axis]))
    ]
    return replace(owned, owners=owned.owners.where(*inside))


class Folding:
    """The proof for one fold of a reduction. ``results`` are the buffers of its outputs."""

    def __init__(
        self,
        flow: Dataflow,
        layout: Layout,
        fold: Fold,
        results: Sequence[Buffer],
        moves: Sequence[Move],
    ) -> None:
        self.flow, self.layout, self.fold = flow, layout, fold
        self.results, self.moves = results, moves
        self.partials = Partials(flow, layout)
        self._launch = launch_space(flow.prover.program)

    @cached_property
    def goals(self) -> list[Goal]:
        layout, states = (
            self.layout,
            {tuple(x.buffer for x in m.statement.state) for m in self.moves},
        )
        is_ours = all(m.statement.fold in (self.fold, self.fold.merging) for m in self.moves)
        if (
            len(states) != 1
            or [*min(states)[: len(self.results)]] != [*self.results]
            or not is_ours
        ):
            return [NO_PROOF]
        found: list[Goal] = []
        for move, view, _ in self.moves:
            if move.move == "reset":
                stage = layout.stage(view.place)
                stride = 1 if stage and layout.each_thread_gathers else None
                self.partials.known[view.place.time] = Partial(stage, stride=stride)
            elif move.move == "merge" and not is_in_a_run(move):
                found += self.partials.merged(move, view.place)
        for stage in range(1 + layout.has_two_stages):
            found += self._run(stage)
        if not layout.has_two_stages:
            found.append(Goal(IterationSpace(), equal(layout.block().count, 1)))
        return [*found, *self._read_afterwards()]

    def result(
        self, view: View, value: Load, part: int
    ) -> Iterator[Goal | tuple[View, dict[Expr, Expr]]]:
        """The goals that a read gets a finished result, and in which iteration that was made."""
        assert self.goals is not None  # They tell what each move leaves.
        origins, goals = self.partials.origins(view, value)
        yield from goals
        for origin in origins:
            yield from self.partials.is_whole(origin, part, int(self.layout.has_two_stages))
            tests = map(origin.view, self.layout.premises(origin.write.space))
            fault = Fault(
                (f"reads a part of {self.layout.name} that is not computed",),
                self.layout.name,
                who=self.flow.hardware,
            )
            yield Goal(origin.view.space, all_of(*tests), fault)
            yield origin.view, self.layout.absent(origin.write.space)
        yield from self._read_afterwards()

    def _run(self, stage: int) -> Iterator[Goal]:
        """Reset, clear, fold and settle, in that order, with the same state and totals."""
        moves = [x for x in self.moves if self.layout.stage(x.view.place) == stage]
        run = [x for x in moves if is_in_a_run(x.statement)]
        resets, clears, settles = (
            [x for x in moves if x.statement.move == name] for name in ("reset", "clear", "settle")
        )
        inner = [x for x in run if x not in settles]
        totals = {tuple(x.buffer for x in move.statement.totals) for move in (*clears, *run)}
        phases = [x for x in (resets + clears, inner, settles) if x]
        pairs = (pair for a, b in pairwise(phases) for pair in product(a, b))
        if len(totals) > 1 or not all(
            self._is_before(a.view.place, b.view.place) for a, b in pairs
        ):
            yield NO_PROOF
        if any(i not in self.layout.result for x in resets + clears for i in steps(x.view.place)):
            yield NO_PROOF

        for move, view, _ in run:
            for starts, places in (resets, move.state), (clears, move.totals):
                times = {x.view.place.time for x in starts}
                for part, place in enumerate(places):
                    origins, goals = self.partials.origins(view, place)
                    yield from goals
                    for origin in origins:
                        is_start = origin.write.space.time in times and origin.write.part == part
                        is_direct = origin.reader.time == view.place.time
                        yield from (
                            self.partials.same_result(view, origin)
                            if is_start and is_direct
                            else [Goal(origin.view.space, false)]
                        )

        adding = [x for x in inner if x.statement.move != "carry"]
        if any(x.statement.move != ("merge" if stage else "take") for x in adding):
            yield NO_PROOF
        yield from self._blocks(adding) if stage else self._terms(adding)
        if any(totals) or (self.fold.residue is not None and not stage):
            fault = self._fault("does not settle the sums of ", self.layout.name, " just once")
            owners = ownership(
                self.layout.indexer,
                self.layout.site,
                (),
                self._launch,
                [*self.layout.result, *self.flow.hardware],
            ).owners
            yield from self._partition(
                owners, run, [x.view.place for x in settles], Faults(fault, fault, fault)
            )

    def _terms(self, takes: list[Move]) -> Iterator[Goal]:
        site, name, owned = self.layout.site, self.layout.name, terms(self.layout, self._launch)
        term = [site.index[axis] for axis in site.roots]
        faults = Faults(
            self._fault(
                "folds in term ", term, f" of {name}, which is out of range or not its own"
            ),
            self._fault("folds in term ", term, f" of {name} twice"),
            self._fault("leaves out term ", term, f" of {name}"),
        )
        yield from owned.premises
        for step in site.domain.frozen:
            source = step.inputs[0]
            yield from (
                Goal(IterationSpace(owned.owners.loops), x)
                for x in step_premises(step, S(source.start), source.extent - source.stop)
            )
        yield from self._partition(
            owned.owners, takes, [x.region for x in takes if x.region], faults
        )

    def _blocks(self, merges: list[Move]) -> Iterator[Goal]:
        """Of ``n`` threads, each merges the result of every ``n``-th block, or else of all."""
        layout, block = self.layout, self.layout.block()
        rank = MixedRadix() if layout.each_thread_gathers else layout.rank()
        loops = {i for x in merges for i in steps(x.view.place) if i not in layout.result}
        if len(loops) > 1:
            yield NO_PROOF
            return
        [step] = loops or [Dummy("step", integer=True)]
        wanted, others = (
            step * rank.count + rank.index,
            [layout.indexer.hardware[kind] for kind in layout.blocks],
        )
        for move, view, _ in merges:
            for part, operand in enumerate(move.operands):
                origins, goals = self.partials.origins(view, operand)
                yield from goals
                for origin in origins:
                    number = origin.view(block.index)
                    fault = self._fault(
                        f"takes the part of {layout.name} of block ",
                        number,
                        " for that of block ",
                        wanted,
                    )
                    yield Goal(origin.view.space, equal(number, wanted), fault)
                    yield from self.partials.same_result(view, origin, but=others)
                    yield from self.partials.is_whole(origin, part, 0)
        every = ownership(
            layout.indexer, layout.site, (), self._launch, [*layout.result, *self.flow.hardware]
        ).owners
        owners = replace(
            every, loops={**every.loops, step: CeilDiv(block.count, rank.count)}
        ).where(less(wanted, block.count))
        fault = self._fault("does not fold in the part of block ", wanted, " just once")
        yield from self._partition(
            owners, merges, [x.view.place for x in merges], Faults(fault, fault, fault)
        )

    def _partition(
        self,
        owners: IterationSpace,
        moves: list[Move],
        regions: list[IterationSpace],
        faults: Faults,
    ) -> Iterator[Goal]:
        """Only where the result matters."""
        tickets = {i: x for move in moves for i, x in move.view.place.tickets.items()}
        owners = replace(owners, tickets=tickets)
        premises = self.layout.premises(owners)
        return partition(owners.where(*premises), [x.where(*premises) for x in regions], faults)

    def _read_afterwards(self) -> Iterator[Goal]:
        """Whatever reads the state that a run began comes after all of that run."""
        while self.partials.readers:
            stage, place = self.partials.readers.pop()
            run = (x.view.place for x in self.moves if is_in_a_run(x.statement))
            if not all(self._is_before(x, place) for x in run if self.layout.stage(x) == stage):
                yield NO_PROOF

    def _is_before(self, a: IterationSpace, b: IterationSpace) -> bool:
        """Whether, for any one result, all that the one does comes before the other."""
        is_ordered = precedes(a, b) or are_alternatives(a, b)
        return is_ordered and all(i in self.layout.result for i in shared_steps(a, b))

    def _fault(self, *words: object) -> Fault:
        return Fault(words, self.layout.name, S.Zero, self.flow.hardware)
