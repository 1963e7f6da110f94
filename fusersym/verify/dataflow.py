"""Which write a read gets its value from: the last one to its address.

The candidates are tried from the latest back. Each takes the cases in which it runs and touches the
address, and leaves the others to those before it.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from sympy import S, false

from fusersym.kernel_ir import Buffer, IterationSpace
from fusersym.symbolic import Condition, Expr, all_of, equal, negate
from fusersym.verify.addresses import equal_in_a_tile
from fusersym.verify.candidates import Candidate, Candidates, View
from fusersym.verify.goals import Binding, Goal, bound, joined
from fusersym.verify.order import shared_steps
from fusersym.verify.writes import Write
from fusersym.verify.written import too_early

#: Gives the only iteration of a write that touches an address, if it can prove that in the space.
Guess = Callable[[IterationSpace, Candidate, Expr], Binding | None]


class Source(NamedTuple):
    """Throughout the view's space, the read may get what that iteration of the write wrote."""

    view: View
    write: Write


class Dataflow(Candidates):
    def sources(
        self, view: View, buffer: Buffer, index: Expr, guess: Guess | None = None
    ) -> Iterator[Source | Goal]:
        """Each case of a read, and the goals which show that there is no other."""
        return _Read(self, view, buffer, view(index), guess).cases()


class _Read:
    def __init__(
        self, flow: Dataflow, view: View, buffer: Buffer, address: Expr, guess: Guess | None
    ) -> None:
        self.flow, self.view, self.buffer = flow, view, buffer
        self.address, self.guess = address, guess
        self._more = flow.of(view, buffer, address)
        self._candidates: list[Candidate | Condition] = []

    def cases(self) -> Iterator[Source | Goal]:
        pending = [(self.view.space, 0)]
        while pending:
            space, n = pending.pop()
            if (candidate := self._candidate(n)) is None:
                words = f"reads {self.buffer.name}[", self.address, "]"
                yield Goal(
                    space, false, too_early(self.flow, self.view, self.buffer, self.address, words)
                )
            elif not isinstance(candidate, Candidate):  # Nothing is followed back for two steps.
                yield Goal(space, candidate)
                pending.append((space.where(candidate), n + 1))
            elif isinstance(found := self._touching(space, candidate), Goal):
                yield found
            elif found is None:
                pending.append((space, n + 1))
            else:
                source, tests = found
                yield from (source, *self._rivals(source, candidate, n))
                others = (
                    [space]
                    if tests is None
                    else [space.where(*tests[:k], negate(x)) for k, x in enumerate(tests)]
                )
                pending += [(case, n + 1) for case in others]

    def _candidate(self, n: int) -> Candidate | Condition | None:
        self._candidates += islice(self._more, n == len(self._candidates))
        return self._candidates[n] if n < len(self._candidates) else None

    def _touching(
        self, space: IterationSpace, candidate: Candidate
    ) -> tuple[Source, list[Condition] | None] | Goal | None:
        """Where a write may touch the address, and the tests under which it surely does.

        None if it never does, and a goal if that cannot be told.
        """
        write, flow = candidate.write, self.flow
        if self.guess and self._is_in_another_half(space, candidate):
            return None
        guessed = self.guess and self.guess(space, candidate, self.address)
        if (solved := guessed or flow.solved(self.view.space, candidate, self.address)) is None:
            return Goal(space, false)

        def undecided(where: IterationSpace, binding: Binding) -> list[Condition] | None:
            meets = [] if guessed else [equal(bound(write.index, binding), self.address)]
            return flow.undecided(where, [*meets, *candidate.runs(self.view, binding)])

        # The address may leave some variables open. Any step of those may be the last.
        loose = [i for i in candidate.own if i not in solved]
        inside, anywhere = joined(space, write.space, loose, solved)
        if (tests := undecided(inside, anywhere)) is None:
            return None
        source = Source(View(inside.where(*tests), write.space, anywhere), write)
        first = {**solved, **dict.fromkeys(loose, S.Zero)}
        return source, tests if inside.loops == space.loops else undecided(space, first)

    def _rivals(self, source: Source, winner: Candidate, n: int) -> Iterator[Source | Goal]:
        """A write that stands earlier in the same loop may yet come later, in another step."""
        place = winner.write.space
        while (
            isinstance(other := self._candidate(n := n + 1), Candidate)
            and other.loop == winner.loop
        ):
            loops = [i for i in shared_steps(place, other.write.space) if i in winner.own]
            if not loops:
                return
            found = self._touching(source.view.space, other)
            if isinstance(found, tuple):
                view = found[0].view
                same = all_of(*(equal(view.of_loop(i), source.view.of_loop(i)) for i in loops))
                yield from () if self.flow.prover.shows(view.space, same) else found[:1]
            elif found:
                yield found

    def _is_in_another_half(self, space: IterationSpace, candidate: Candidate) -> bool:
        """Whether a list shows that the two are in different halves of a double buffer."""
        write, prover = candidate.write, self.flow.prover
        if not write.index.has(*(i for i in candidate.binding if i not in self.flow.hardware)):
            return False
        ranges = prover.context(write.space).ranges
        loops = IterationSpace({i: ranges[i][1] for i in write.space.loops})
        both, anywhere = joined(space, loops, candidate.own, candidate.binding)
        return equal_in_a_tile(prover, both, self.address, bound(write.index, anywhere), {}) == [
            false
        ]
