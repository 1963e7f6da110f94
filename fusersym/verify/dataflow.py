"""Which write a read gets its value from.

With no race, every order of the threads gives the same values. So take the order in which they all
run each statement together. A read then gets the latest earlier write to its address. Writes are
tried from the latest back, and the address tells which iteration of each could be the one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, NamedTuple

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

#: For a write, the iteration in which it is likely to have made what is read.
Guess = Callable[[Write], Binding]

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
        address, candidates = view(index), list(self._candidates(view, buffer))
        placed = cache(lambda n: self._placed(view.space, candidates[n], address, guess))
        pending = [(view.space, 0)]
        while pending:
            space, n = pending.pop()
            if n == len(candidates):
                yield Goal(space, false, self.unwritten(view, buffer, address))
                continue
            candidate = candidates[n]
            if not isinstance(candidate, Candidate):  # Nothing is followed back for two steps.
                yield Goal(space, candidate)
                pending.append((space.where(candidate), n + 1))
                continue
            if (binding := placed(n)) is None:
                yield Goal(space, false)
                continue
            if binding is False:
                pending.append((space, n + 1))
                continue

            # The address may leave some variables open. Any step of those may be the last.
            write, loose = candidate.write, [i for i in candidate.own if i not in binding]
            inside, anywhere = joined(space, write.space, loose, binding)
            tests = self._undecided(inside, self._hits(view, candidate, anywhere, address))
            if tests is not None:
                yield Source(View(inside.where(*tests), write.space, anywhere), write)
            if tests is not None and inside.loops != space.loops:
                first = {**binding, **dict.fromkeys(loose, S.Zero)}
                tests = self._undecided(space, self._hits(view, candidate, first, address))
            if tests is None:
                pending.append((space, n + 1))
            for k, test in enumerate(tests or ()):
                pending.append((space.where(*tests[:k], negate(test)), n + 1))

    def is_written(self, visit: Visit) -> Goal:
        """That some write comes before a read, whichever is the last."""
        view, (buffer, address, _, _) = View.own(visit.space), visit.touch
        ways = []
        for candidate in self._candidates(view, buffer):
            if not isinstance(candidate, Candidate) or not candidate.write.space.is_certain:
                continue
            guesses = [candidate]
            if loop := candidate.loop:  # What the first step wrote is still there.
                guesses.append(candidate._replace(binding={**candidate.binding, loop: S.Zero}))
            for guess in guesses:
                if (
                    binding := self._placed(view.space, guess, address)
                ) is None or binding is False:
                    continue
                for default in ({i: i for i in self.hardware}, {}):
                    whole = {i: default.get(i, S.Zero) for i in guess.own} | binding
                    tests = [
                        *self._hits(view, guess, whole, address),
                        *([less(0, loop)] if loop else []),
                    ]
                    if (open_tests := self._undecided(view.space, tests)) == []:
                        return Goal(view.space, true)
                    ways += [] if open_tests is None else [all_of(*open_tests)]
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

    def _candidates(self, view: View, buffer: Buffer) -> Iterator[Candidate | Condition]:
        """The latest first. After the step before, of a loop, comes the test for its first step."""
        loops, scope = steps(view.place), self._scopes.get(buffer, ())
        found = [(x, shared_steps(x.space, view.place)) for x in reversed(self.writes[buffer])]

        def candidate(write: Write, kept: list[Symbol], loop: Symbol | None = None) -> Candidate:
            own = (*self._others(buffer), *steps(write.space)[len(kept) :])
            binding = {
                i: view.of_loop(i) - int(i == loop) for i in write.space.loops if i not in own
            }
            return Candidate(write, binding, own, loop)

        for depth in range(len(loops), -1, -1):
            kept = loops[:depth]
            yield from (
                candidate(x, kept)
                for x, at in found
                if at == kept and precedes(x.space, view.place)
            )
            if (
                depth
                and kept[-1] not in (*scope, LANE)
                and (inside := [x for x, at in found if kept[-1] in at])
            ):
                yield from (candidate(x, kept, kept[-1]) for x in inside)
                yield less(view.of_loop(kept[-1]), 1)

    def _placed(
        self, space: IterationSpace, candidate: Candidate, address: Expr, guess: Guess | None = None
    ) -> Binding | Literal[False] | None:
        """The only iteration of the write that could touch the address, as far as that tells.

        False if there is none, and None if no way was found to tell.
        """
        write, own = candidate.write, candidate.own
        solved = self._inverse(write, own, patient=False)
        if (
            solved is None
            and guess
            and (guessed := self._guessed(space, candidate, address, guess)) is not None
        ):
            return guessed
        if solved is None and (solved := self._inverse(write, own, patient=True)) is None:
            return None
        known = {**candidate.binding, ADDRESS: address}
        found = {i: self.prover.simplified(space, bound(x, known)) for i, x in solved.items()}
        return {**candidate.binding, **found}

    def _inverse(self, write: Write, own: tuple[Symbol, ...], *, patient: bool) -> Binding | None:
        key = (write.index, own, patient, *write.space.loops.items(), *write.space.conditions)
        if key not in self._inverses:
            self._inverses[key] = inverse(
                self.prover, write.space, write.index, own, patient=patient
            )
        return self._inverses[key]

    def _guessed(
        self, space: IterationSpace, candidate: Candidate, address: Expr, guess: Guess
    ) -> Binding | Literal[False] | None:
        """In a small tile, a list shows that each address has one iteration. A guess finds it."""
        prover, write = self.prover, candidate.write
        used = [i for i in candidate.own if write.index.has(i)]
        ranges = prover.context(write.space).ranges
        box = IterationSpace({i: ranges[i][1] for i in write.space.loops})
        found = {i: prover.simplified(space, x) for i, x in guess(write).items() if i in used}
        binding = {**candidate.binding, **found}
        fits = all_of(equal(bound(write.index, binding), address), *runs(box, binding, found))
        if len(found) == len(used) and prover.shows(space, fits):
            twice, copies = joined(box, box, used, {})
            same = equal_in_a_tile(prover, twice, write.index, bound(write.index, copies), copies)
            return binding if {*(same or ())} >= {equal(*x) for x in copies.items()} else None
        both, anywhere = joined(space, box, used, candidate.binding)
        return (
            False
            if equal_in_a_tile(prover, both, address, bound(write.index, anywhere), {}) == [false]
            else None
        )

    def _hits(
        self, view: View, candidate: Candidate, binding: Binding, address: Expr
    ) -> list[Condition]:
        """That an iteration of the write runs, and touches the address."""
        write, changed = candidate.write, [*candidate.own, *filter(None, [candidate.loop])]
        sure = {x for x in view.place.conditions if not x.has(*changed)}
        space = replace(
            write.space, conditions=tuple(x for x in write.space.conditions if x not in sure)
        )
        unsure = [i for i, n in write.space.loops.items() if i in changed or n.has(*changed)]
        return [*runs(space, binding, unsure), equal(bound(write.index, binding), address)]

    def _undecided(self, space: IterationSpace, tests: list[Condition]) -> list[Condition] | None:
        """Those of the tests that are not proved. None if it is proved that some test fails."""
        known = {part for test in space.conditions for part in conjuncts(test)}
        if any(x is false or {*conjuncts(negate(x))} <= known for x in tests if x is not true):
            return None
        left = [x for x in tests if not self.prover.shows(space, x)]
        if any(self.prover.shows(space, negate(x)) for x in left):
            return None
        left = [x for x in left if not self.prover.solves(space, x)]
        return None if left and self.prover.solves(space, negate(all_of(*left))) else left
