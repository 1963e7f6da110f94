"""Which write a read gets its value from.

With no race, every order of the threads gives the same values. So take the order in which they all
run each statement together. A read then gets the latest earlier write to its address. Writes are
tried from the latest back, and the address tells which iteration of each could be the one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from sympy import Dummy, S, Symbol, false, true

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Allocate, Buffer, IterationSpace, statements
from fusersym.symbolic import Condition, Expr, all_of, conjuncts, equal, less, negate
from fusersym.symbolic.conditions import any_of
from fusersym.verify.addresses import ADDRESS, equal_in_a_tile, inverse
from fusersym.verify.goals import Binding, Fault, Goal, bound, joined, runs
from fusersym.verify.order import precedes, shared_steps, steps
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import LANE, Visit
from fusersym.verify.writes import Write, writes

_EARLY = " before it is written"
_ONCE = Dummy("once", integer=True)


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


class Source(NamedTuple):
    """Throughout the view's space, the read gets what that iteration of the write wrote."""

    view: View
    write: Write


class Candidate(NamedTuple):
    """A write that may have come last. ``binding`` has the variables that are not its ``own``.

    It is in the reader's step of their shared loops, or else in the step before, of ``loop``.
    """

    write: Write
    binding: Binding
    own: tuple[Symbol, ...]
    loop: Symbol | None = None


#: Gives the only iteration of a write that touches an address, if it can prove that in the space.
Guess = Callable[[IterationSpace, Candidate, Expr], Binding | None]


class Dataflow:
    def __init__(self, prover: GoalProver) -> None:
        self.prover, self.hardware = prover, prover.program.hardware
        self.writes: dict[Buffer, list[Write]] = defaultdict(list)
        for write in writes(prover.program):
            self.writes[write.buffer].append(write)
        found = statements(prover.program)
        self._scopes = {x.buffer: steps(space) for x, space in found if isinstance(x, Allocate)}
        self._inverses: dict[tuple[Any, ...], Binding | None] = {}

    def sources(
        self, view: View, buffer: Buffer, index: Expr, guess: Guess | None = None
    ) -> Iterator[Source | Goal]:
        """Each case of a read, and the goals which show that there is no other."""
        address = view(index)
        more, candidates = self._candidates(view, buffer, address), []
        pending = [(view.space, 0)]
        while pending:
            space, n = pending.pop()
            candidates += islice(more, n == len(candidates))
            if n == len(candidates):
                yield Goal(space, false, self.unwritten(view, buffer, address))
                continue
            candidate = candidates[n]
            if not isinstance(candidate, Candidate):  # Nothing is followed back for two steps.
                yield Goal(space, candidate)
                pending.append((space.where(candidate), n + 1))
                continue
            found = guess and self._guessed(space, candidate, address, guess)
            binding, meets = found or self._solved(view.space, candidate, address)
            if binding is None:
                yield Goal(space, false)
                continue
            if meets is false:
                pending.append((space, n + 1))
                continue

            # The address may leave some variables open. Any step of those may be the last.
            write, loose = candidate.write, [i for i in candidate.own if i not in binding]
            inside, anywhere = joined(space, write.space, loose, binding)
            tests = self._undecided(inside, [meets, *self._runs(view, candidate, anywhere)])
            if tests is not None:
                yield Source(View(inside.where(*tests), write.space, anywhere), write)
            if tests is not None and inside.loops != space.loops:
                first = {**binding, **dict.fromkeys(loose, S.Zero)}
                tests = self._undecided(space, [meets, *self._runs(view, candidate, first)])
            if tests is None:
                pending.append((space, n + 1))
            else:
                cases = (space.where(*tests[:k], negate(x)) for k, x in enumerate(tests))
                pending += [(case, n + 1) for case in cases]

    def is_written(self, visit: Visit) -> Goal:
        """That some write comes before a read, whichever is the last."""
        view, (buffer, address, _, _) = View.own(visit.space), visit.touch
        ways = []
        for candidate in self._candidates(view, buffer, address):
            if not isinstance(candidate, Candidate) or not candidate.write.space.is_certain:
                continue
            tries, later = [candidate], true
            if loop := candidate.loop:  # What the first step wrote is still there.
                tries.append(candidate._replace(binding={**candidate.binding, loop: S.Zero}))
                later = less(0, loop)
            for each in tries:
                binding, meets = self._solved(view.space, each, address)
                for default in () if binding is None else ({i: i for i in self.hardware}, {}):
                    whole = {i: default.get(i, S.Zero) for i in each.own} | {**binding}
                    tests = [later, meets, *self._runs(view, each, whole)]
                    if (left := self._undecided(view.space, tests)) == []:
                        return Goal(view.space, true)
                    ways += [] if left is None else [all_of(*left)]
        fault = replace(
            self.unwritten(view, buffer, address), words=(*visit.words(address), _EARLY)
        )
        return Goal(view.space, any_of(*ways), fault, lines=visit.lines)

    def unwritten(self, view: View, buffer: Buffer, address: Expr) -> Fault:
        words = f"reads {buffer.name}[", address, "]", _EARLY
        is_real = partial(self._is_unwritten, view, buffer, address)
        return Fault(
            words, buffer.name, address, tuple(map(view.of_loop, self.hardware)), is_real=is_real
        )

    def _is_unwritten(
        self, view: View, buffer: Buffer, address: Expr, point: Mapping[Symbol, int]
    ) -> bool:
        """By listing the earlier iterations of every write."""
        for write in self.writes[buffer]:
            shared = shared_steps(write.space, view.place)
            loops = [i for i in shared if i not in self._scopes.get(buffer, ())]
            own = [
                *self._others(buffer),
                *(i for i in steps(write.space) if i not in shared or i in loops),
            ]
            space, binding = joined(
                view.space, write.space, own, {i: view.of_loop(i) for i in write.space.loops}
            )
            earlier = true if precedes(write.space, view.place) else false
            for i in reversed(loops):
                earlier = any_of(
                    less(binding[i], view.of_loop(i)),
                    all_of(equal(binding[i], view.of_loop(i)), earlier),
                )
            tests = (
                earlier,
                equal(bound(write.index, binding), address),
                *runs(write.space, binding, ()),
            )
            fresh = {i: n for i, n in space.loops.items() if i not in view.space.loops}
            if len(IterationSpace({_ONCE: S.One} | fresh, tests).at(point)):
                return False
        return True

    def _others(self, buffer: Buffer) -> tuple[Symbol, ...]:
        """The hardware indices in which a writer may differ from a reader."""
        first = {MemoryType.Global: 0, MemoryType.Shared: 3, MemoryType.Local: 6}[buffer.memory]
        return self.hardware[first:]

    def _candidates(
        self, view: View, buffer: Buffer, address: Expr
    ) -> Iterator[Candidate | Condition]:
        """The latest first. After the step before, of a loop, comes the test for its first step."""
        loops, scope = steps(view.place), self._scopes.get(buffer, ())
        found = [(x, shared_steps(x.space, view.place)) for x in reversed(self.writes[buffer])]

        def candidate(write: Write, kept: list[Symbol], loop: Symbol | None = None) -> Candidate:
            own = (*self._others(buffer), *steps(write.space)[len(kept) :])
            shared = (i for i in write.space.loops if i not in own)
            return Candidate(
                write, {i: view.of_loop(i) - int(i == loop) for i in shared}, own, loop
            )

        def is_of_this_step(anywhen: Candidate, loop: Symbol) -> bool:
            """Whether the address belongs to the reader's own step, so that no other writes it."""
            step = (self._solved(view.space, anywhen, address, patient=False)[0] or {}).get(loop)
            return step is not None and self.prover.shows(
                view.space, equal(step, view.of_loop(loop))
            )

        for depth in range(len(loops), -1, -1):
            kept = loops[:depth]
            earlier = (x for x, at in found if at == kept and precedes(x.space, view.place))
            yield from (candidate(write, kept) for write in earlier)
            if depth and (loop := kept[-1]) not in (*scope, LANE):
                inside = [write for write, at in found if loop in at]
                if all(is_of_this_step(candidate(write, kept[:-1]), loop) for write in inside):
                    continue
                yield from (candidate(write, kept, loop) for write in inside)
                yield less(view.of_loop(loop), 1)

    def _solved(
        self, space: IterationSpace, candidate: Candidate, address: Expr, *, patient: bool = True
    ) -> tuple[Binding | None, Condition]:
        """The only iteration of the write that could touch the address, and the test that it does.

        None if no way was found to tell.
        """
        write, own = candidate.write, candidate.own
        key = (write.index, own, patient, *write.space.loops.items(), *write.space.conditions)
        if key not in self._inverses:
            self._inverses[key] = inverse(
                self.prover, write.space, write.index, own, patient=patient
            )
        if (solved := self._inverses[key]) is None:
            return None, true
        known = {**candidate.binding, ADDRESS: address}
        found = {i: self.prover.simplified(space, bound(x, known)) for i, x in solved.items()}
        binding = {**candidate.binding, **found}
        return binding, equal(bound(write.index, binding), address)

    def _guessed(
        self, space: IterationSpace, candidate: Candidate, address: Expr, guess: Guess
    ) -> tuple[Binding, Condition] | None:
        """The same from a guess. A list may show that the write is to a double buffer's other half."""
        write = candidate.write
        if write.index.has(*(i for i in candidate.binding if i not in self.hardware)):
            ranges = self.prover.context(write.space).ranges
            loops = IterationSpace({i: ranges[i][1] for i in write.space.loops})
            both, anywhere = joined(space, loops, candidate.own, candidate.binding)
            theirs = bound(write.index, anywhere)
            if equal_in_a_tile(self.prover, both, address, theirs, {}) == [false]:
                return dict.fromkeys(candidate.own, S.Zero), false
        binding = guess(space, candidate, address)
        return None if binding is None else (binding, true)

    def _runs(self, view: View, candidate: Candidate, binding: Binding) -> list[Condition]:
        """That an iteration of the write runs, less what the reader's own running shows."""
        write, changed = candidate.write, [*candidate.own, *filter(None, [candidate.loop])]
        sure = {x for x in view.place.conditions if not x.has(*changed)}
        conditions = tuple(x for x in write.space.conditions if x not in sure)
        unsure = [i for i, n in write.space.loops.items() if i in changed or n.has(*changed)]
        return runs(replace(write.space, conditions=conditions), binding, unsure)

    def _undecided(self, space: IterationSpace, tests: list[Condition]) -> list[Condition] | None:
        """Those of the tests that are not proved. None if it is proved that some test fails."""
        known = {part for test in space.conditions for part in conjuncts(test)}
        if any(x is false or {*conjuncts(negate(x))} <= known for x in tests if x is not true):
            return None
        prover = self.prover
        left = [x for x in tests if not prover.shows(space, x)]
        if not left or prover.solves(space, negate(all_of(*left))):
            return None if left else left
        if any(prover.shows(space, negate(x)) for x in left):
            return None
        return [x for x in left if not prover.solves(space, x)]
