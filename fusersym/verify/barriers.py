"""That all the threads of a block reach each barrier, and which barriers part two accesses."""

from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

from sympy import S, Symbol, false

from fusersym.kernel_ir import (
    AsyncWait,
    Collective,
    IterationSpace,
    Program,
    Wait,
    statements,
)
from fusersym.symbolic import Condition, all_of, less
from fusersym.verify.goals import Binding, Fault, Goal, at_line, joined, runs
from fusersym.verify.order import precedes, shared_steps, steps


def reached_by_all(program: Program) -> Iterator[Goal]:
    """Whenever one thread gets to a barrier or an instruction of a warp, so does any other."""
    for statement, space in statements(program):
        if not isinstance(statement, Collective):
            continue
        line, threads = getattr(statement, "line", 0), program.hardware[3:]
        lines = (line,) * bool(line)
        if not space.is_certain:
            yield Goal(space, false, lines=lines)
        controls = (*space.conditions, *(space.loops[i] for i in steps(space)))
        if any(x.has(*threads) for x in controls):
            both, other = joined(space, space, threads, {i: i for i in space.loops})
            second = tuple(other[i] for i in program.hardware)
            what = "barrier" if isinstance(statement, Wait) else "instruction of a warp"
            words = f"reaches the {what}{at_line(line)}, and thread ", second[3:], " does not"
            fault = Fault(words, who=program.hardware, other=second)
            yield Goal(both, all_of(*runs(space, other, steps(space))), fault, lines=lines)


class Stop(NamedTuple):
    """A barrier, or a wait for copies, which a thread passes if all the ``tests`` hold."""

    is_barrier: bool
    tests: list[Condition]


class Stops:
    """The barriers of a program, and its waits for copies."""

    def __init__(self, program: Program) -> None:
        found = [x for x in statements(program) if isinstance(x[0], Wait | AsyncWait)]
        self.are_certain = all(space.is_certain for _, space in found)
        self._places = [(not isinstance(x, AsyncWait), at) for x, at in found if at.is_certain]
        self._outermost = [
            int(at.time[0]) for is_barrier, at in self._places if is_barrier and not at.time[1:]
        ]

    def part(self, first: IterationSpace, second: IterationSpace) -> bool:
        """Whether a barrier that is in no loop and no branch stands between two statements."""
        return bisect(self._outermost, int(first.time[0])) < bisect(
            self._outermost, int(second.time[0])
        )

    def between(
        self, first: IterationSpace, second: IterationSpace, later: Binding, loop: Symbol | None
    ) -> list[Stop]:
        """Some of those that lie between two statements, in the order in which they are passed.

        `later` has the second one's variables. It is in a later step of `loop`, if that is given,
        and otherwise in the same step of each loop that the two share.
        """
        shared, found = shared_steps(first, second), []
        outer = shared if loop is None else shared[: shared.index(loop)]
        for is_barrier, place in self._places:
            # Forwards from the first: later in its step, or in the next step of one of its loops.
            around = shared_steps(place, first)
            is_inside = loop in around if loop else precedes(place, second)
            for moved in [None] * (is_inside and precedes(first, place)) + around[len(outer) :]:
                time, tests = _near(place, around, {i: i for i in around}, moved, 1)
                tests += [less(loop + 1, later[loop])] if loop and moved == loop else []
                found.append(((0, time), Stop(is_barrier, tests)))
            # Backwards from the second, within the loops whose steps it does not share.
            around = shared_steps(place, second)
            own = around[len(outer) :]
            for moved in [None] * bool(own and precedes(place, second)) + own[bool(loop) :]:
                time, tests = _near(place, around, later, moved, -1)
                found.append(((1, time), Stop(is_barrier, tests)))
        return [stop for _, stop in sorted(found, key=lambda x: x[0])]


def _near(
    place: IterationSpace, around: list[Symbol], now: Binding, moved: Symbol | None, by: int
) -> tuple[list[int], list[Condition]]:
    """A statement in the present step of the loops `around`, or `by` one step from it in one.

    Gives its time from now, and the tests that it runs. Other loops are at their first step.
    """
    kept = around[: around.index(moved)] if moved else around
    binding = dict.fromkeys(steps(place), S.Zero) | {i: now[i] for i in kept}
    binding |= {moved: now[moved] + by} if moved else {}
    time = [by * (x == moved) if x.is_Symbol else int(x) for x in place.time]
    return time, runs(place, binding, [i for i in steps(place) if i not in kept])
