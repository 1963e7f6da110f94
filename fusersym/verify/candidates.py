"""The writes that a read could get its value from, and which iteration of each that would be.

With no race, every order of the threads gives the same values. So take the order in which they all
run each statement together. Going back from a read, first come the statements before it in its own
step of each loop, and then the step before. Its address tells which iteration of each could matter.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sympy import Symbol, false, true

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Allocate, Buffer, IterationSpace, statements
from fusersym.symbolic import Condition, Expr, all_of, conjuncts, less, less_equal, negate
from fusersym.verify.addresses import ADDRESS, inverse
from fusersym.verify.goals import Binding, Goal, bound, runs
from fusersym.verify.order import precedes, shared_steps, steps
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import LANE
from fusersym.verify.writes import Write, writes


@dataclass(frozen=True)
class View:
    """One iteration of the statement at ``place``, seen from the ``space`` that goals are about.

    ``binding`` has its variables in terms of those of the space, where they are not the same.
    """

    space: IterationSpace
    place: IterationSpace
    binding: Binding

    @classmethod
    def own(cls, place: IterationSpace, *premises: Condition) -> "View":
        return cls(place.where(*premises), place, {})

    def __call__(self, formula: Any) -> Any:
        """A formula of the statement's."""
        return bound(self.place.written_out(formula), self.binding)

    def of_loop(self, variable: Symbol) -> Expr:
        return self.binding.get(variable, variable)


class Candidate(NamedTuple):
    """A write that may have come last. ``binding`` has the variables that are not its ``own``.

    It is in the reader's step of their shared loops, or else in the step before, of ``loop``.
    """

    write: Write
    binding: Binding
    own: tuple[Symbol, ...]
    loop: Symbol | None = None

    def runs(self, reader: View, binding: Binding) -> list[Condition]:
        """That an iteration of the write runs, less what the reader's own running shows."""
        space, changed = self.write.space, [*self.own, *filter(None, [self.loop])]
        sure = {x for x in reader.place.conditions if not x.has(*changed)}
        conditions = tuple(x for x in space.conditions if x not in sure)
        unsure = [i for i, n in space.loops.items() if i in changed or n.has(*changed)]
        return runs(replace(space, conditions=conditions), binding, unsure)


class Candidates:
    """Knows the ``writes`` to each buffer, and the loops around its allocation, its ``scope``."""

    def __init__(self, prover: GoalProver) -> None:
        self.prover, self.hardware = prover, prover.program.hardware
        self.writes: dict[Buffer, list[Write]] = defaultdict(list)
        for write in writes(prover.program):
            self.writes[write.buffer].append(write)
        found = statements(prover.program)
        self.scope = {x.buffer: steps(space) for x, space in found if isinstance(x, Allocate)}
        self._inverses: dict[Hashable, Binding | None] = {}

    def sharers(self, buffer: Buffer) -> tuple[Symbol, ...]:
        """The hardware indices in which a writer may differ from a reader."""
        first = {MemoryType.Global: 0, MemoryType.Shared: 3, MemoryType.Local: 6}[buffer.memory]
        return self.hardware[first:]

    def of(self, view: View, buffer: Buffer, address: Expr) -> Iterator[Candidate | Condition]:
        """The latest first. After the step before, of a loop, comes the test for its first step."""
        loops, scope = steps(view.place), self.scope.get(buffer, ())
        near = self.writes[buffer]
        if buffer.memory is MemoryType.Shared:
            span = self.prover.span(view.space, address)
            near = [x for x in near if span.meets(self.prover.span(x.space, x.index))]
        found = [(x, shared_steps(x.space, view.place)) for x in reversed(near)]

        def candidate(write: Write, kept: list[Symbol], loop: Symbol | None = None) -> Candidate:
            own = (*self.sharers(buffer), *steps(write.space)[len(kept) :])
            shared = (i for i in write.space.loops if i not in own)
            binding = {i: view.of_loop(i) - int(i == loop) for i in shared}
            return Candidate(write, binding, own, loop)

        def is_of_no_earlier_step(anywhen: Candidate, loop: Symbol) -> bool:
            """Whether the address tells a step, and that is not one before the reader's own."""
            step = (self.solved(view.space, anywhen, address, patient=False) or {}).get(loop)
            ways = () if step is None else (less_equal(view.of_loop(loop), step), less(step, 0))
            return any(self.prover.shows(view.space, x) for x in ways) or any(
                self.prover.proves(Goal(view.space, x)) for x in ways
            )

        for depth in range(len(loops), -1, -1):
            kept = loops[:depth]
            earlier = (x for x, at in found if at == kept and precedes(x.space, view.place))
            yield from (candidate(write, kept) for write in earlier)
            if depth and (loop := kept[-1]) not in (*scope, LANE):
                inside = [write for write, at in found if loop in at]
                if not all(is_of_no_earlier_step(candidate(x, kept[:-1]), loop) for x in inside):
                    yield from (candidate(write, kept, loop) for write in inside)
                    yield less(view.of_loop(loop), 1)

    def solved(
        self, space: IterationSpace, candidate: Candidate, address: Expr, *, patient: bool = True
    ) -> Binding | None:
        """The only iteration of the write that could touch the address, as far as that tells.

        None if no way was found to tell.
        """
        write, own = candidate.write, candidate.own
        key = (write.index, own, patient, *write.space.loops.items(), *write.space.conditions)
        if key not in self._inverses:
            found = inverse(self.prover, write.space, write.index, own, patient=patient)
            self._inverses[key] = found
        if (solved := self._inverses[key]) is None:
            return None
        known = {**candidate.binding, ADDRESS: address}
        found = {i: self.prover.simplified(space, bound(x, known)) for i, x in solved.items()}
        return {**candidate.binding, **found}

    def undecided(self, space: IterationSpace, tests: list[Condition]) -> list[Condition] | None:
        """Those of the tests that are not proved. None if it is proved that some test fails."""
        known = {part for test in space.conditions for part in conjuncts(test)}
        if any(x is false or {*conjuncts(negate(x))} <= known for x in tests if x is not true):
            return None
        prover = self.prover
        if not (left := [x for x in tests if not prover.shows(space, x)]):
            return left
        is_ruled_out = prover.solves(space, negate(all_of(*left)))
        if is_ruled_out is None:
            is_ruled_out = any(prover.shows(space, negate(x)) for x in left)
        return None if is_ruled_out else [x for x in left if not prover.solves(space, x)]
