"""That two threads never touch one address, one of them to write, unless something orders them.

Each pair of accesses is judged with two copies of the variables, one for each of two threads.
Within a block, a barrier between the two orders them. Across blocks only a ticket or a cluster's
barrier does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

from sympy import Symbol, false, true

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Arrival, AsyncCopy, ClusterBarrier, IterationSpace, statements
from fusersym.symbolic import Condition, all_of, equal, less, less_equal, negate
from fusersym.verify.addresses import ADDRESS, are_told_by, equal_digits, equal_in_a_tile, inverse
from fusersym.verify.barriers import Stops
from fusersym.verify.goals import Binding, Fault, Goal, at_line, bound, joined, runs
from fusersym.verify.order import precedes, shared_steps, steps
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import LANE, Visit


class Races:
    def __init__(self, prover: GoalProver) -> None:
        self.prover, self.stops = prover, Stops(prover.program)
        self.blocks, self.threads = prover.program.hardware[:3], prover.program.hardware[3:]
        self._plain: dict[tuple[object, ...], bool] = {}
        self._safe: set[tuple[object, ...]] = set()

    def goals(self, visits: Sequence[Visit]) -> Iterator[Goal]:
        """For all the accesses to one buffer, in the order of the program."""
        elements = (x.by_element() for x in visits)
        spans = [(x, self.prover.span(x.space, x.touch.index)) for x in elements]
        for (a, ours), (b, theirs) in combinations_with_replacement(spans, 2):
            conflict = (a.touch.writes or b.touch.writes) and not (a.is_atomic and b.is_atomic)
            if conflict and ours.meets(theirs):
                if a.touch.buffer.memory is MemoryType.Global:
                    yield from self._across_blocks(a, b)
                if isinstance(a.statement, AsyncCopy) or not self.stops.part(a.space, b.space):
                    yield from self._within_a_block(a, b)

    def _within_a_block(self, a: Visit, b: Visit) -> Iterator[Goal]:
        """In the same step of their loops, and then with either in a later step of some loop."""
        shared = [i for i in shared_steps(a.space, b.space) if i != LANE]
        serial = [i for i in shared if i not in a.space.at_once]
        cases = [(a, b, None), *((a, b, i) for i in serial)]
        for first, second, loop in cases + [(b, a, i) for i in serial if a is not b]:
            same = serial if loop is None else serial[: serial.index(loop)]
            own = [*self.threads, *(i for i in steps(second.space) if i not in same)]
            pair = Pair(self.prover, first, second, own, loop)

            # An asynchronous copy goes on until its thread waits, whatever barriers it passes.
            is_pending = isinstance(first.statement, AsyncCopy) and first.touch.writes
            is_pending &= first is not second or loop is not None
            unparted = []
            for is_barrier, tests in self.stops.between(
                first.space, second.space, pair.later, loop
            ):
                passes = all_of(*tests)
                is_sure = (
                    self.prover.shows(pair.space, passes) if is_barrier != is_pending else False
                )
                if is_barrier and is_sure:
                    break
                if is_barrier and not is_pending and pair.can_test(passes):
                    unparted.append(negate(passes))
                is_pending &= not is_sure
            else:
                who = [*self.threads, *(i for i in a.space.at_once if a is b and loop is None)]
                yield from self._apart(pair, None if is_pending else who, unparted)

    def _across_blocks(self, a: Visit, b: Visit) -> Iterator[Goal]:
        """What a block reads once all its team have arrived, the others wrote before they did."""
        pair = Pair(self.prover, a, b, [*self.blocks, *self.threads, *steps(b.space)], None)
        for arrival, space in self._arrivals:
            if (
                precedes(a.space, space)
                and self._follows_all(arrival, b)
                and {*steps(space)} <= {*shared_steps(a.space, space)}
            ):
                team = space.written_out(arrival.index).free_symbols
                yield from self._apart(pair, [i for i in space.loops if i in team], [])
                return
        yield from self._apart(pair, self.blocks, [])

    def _follows_all(self, arrival: Arrival, visit: Visit) -> bool:
        """Whether all the blocks of a team have arrived by the time of an access."""
        if isinstance(arrival, ClusterBarrier):
            return arrival.reduction in visit.space.gathered and visit.touch.buffer in arrival.parts
        return arrival.symbol in visit.space.tickets and self.prover.shows(
            visit.space, less_equal(self.prover.tickets[arrival.symbol] - 1, arrival.symbol)
        )

    def _apart(
        self, pair: "Pair", who: Sequence[Symbol] | None, premises: list[Condition]
    ) -> Iterator[Goal]:
        """Where the two meet, they agree in the variables of `who`. Without that, they never do."""
        agree = false if who is None else all_of(*(pair.agree(i) for i in who))
        space = pair.space.where(*premises)
        key = (agree, *pair.addresses, *space.conditions, *space.loops.items())
        if agree is true or key in self._safe:
            return
        if self._is_plain(pair, agree) or pair.implies(space, agree):
            self._safe.add(key)
            return
        is_certain = space.is_certain and self.stops.are_certain
        space = replace(space.where(equal(*pair.addresses)), is_certain=is_certain)
        yield Goal(space, agree, pair.fault(), lines=pair.first.lines + pair.second.lines)

    def _is_plain(self, pair: "Pair", agree: Condition) -> bool:
        """Whether the digits tell it with no help from branches. Many pairs then share a proof."""
        anywhere = replace(pair.space, conditions=())
        if (key := (agree, *pair.addresses, *anywhere.loops.items())) not in self._plain:
            digits = equal_digits(self.prover, anywhere, *pair.addresses)
            self._plain[key] = self.prover.shows(anywhere.where(*digits), agree)
        return self._plain[key]

    @cached_property
    def _arrivals(self) -> list[tuple[Arrival, IterationSpace]]:
        return [(x, at) for x, at in statements(self.prover.program) if isinstance(x, Arrival)]


class Pair:
    """Two accesses, where the second has its `own` copies of some variables.

    Attributes:
        space: the iterations of both, with the second in a later step of `loop` if that is given.
        later: the second one's variables there.
    """

    def __init__(
        self,
        prover: GoalProver,
        first: Visit,
        second: Visit,
        own: list[Symbol],
        loop: Symbol | None,
    ) -> None:
        self.prover, self.first, self.second, self.own = prover, first, second, own
        space, self.later = joined(
            first.space, second.space, own, {i: i for i in second.space.loops}
        )
        # The second one's tickets need not be the first's, so nothing is assumed of them.
        tests = runs(second.space, self.later, ())
        kept = [test for test in tests if test.free_symbols.isdisjoint(second.space.tickets)]
        is_certain = space.is_certain and second.space.is_certain and kept == tests
        kept += [less(loop, self.later[loop])] if loop else []
        self.space = replace(
            space.where(*(x for x in kept if x not in space.conditions)), is_certain=is_certain
        )
        self.addresses = first.touch.index, bound(second.touch.index, self.later)

    def agree(self, variable: Symbol) -> Condition:
        return true if self.space.loops[variable] == 1 else equal(variable, self.later[variable])

    def can_test(self, condition: Condition) -> bool:
        return condition.free_symbols <= {*self.prover.program.sizes, *self.space.loops}

    def implies(self, space: IterationSpace, condition: Condition) -> bool:
        """Whether a condition follows from the addresses being equal, as their digits show."""
        prover, (ours, theirs) = self.prover, self.addresses
        listed = equal_in_a_tile(prover, space, ours, theirs, self.later)
        if listed and prover.proves(Goal(space.where(*listed), condition)):
            return True
        if prover.shows(space, less(ours, theirs)) or prover.shows(space, less(theirs, ours)):
            return True
        digits = equal_digits(prover, space, ours, theirs)
        if prover.proves(Goal(space.where(*digits), condition)):
            return True
        sides = [x.args for x in digits if x.is_Relational]
        if (
            len(sides) > 1
            and self.first.space.loops == self.second.space.loops
            and all(bound(a, self.later) == b for a, b in sides)
        ):
            used = [i for i in self.own if any(a.has(i) for a, _ in sides)]
            if are_told_by(prover, self.first.space, [a for a, _ in sides], used):
                return prover.proves(Goal(space.where(*map(self.agree, used)), condition))
        solved = inverse(prover, self.second.space, self.second.touch.index, self.own) or {}
        values: Binding = {
            self.later[i]: bound(x, {**self.later, ADDRESS: ours})
            for i, x in solved.items()
            if self.later[i].is_Symbol
        }
        rest = replace(
            space, loops={i: bound(n, values) for i, n in space.loops.items() if i not in values}
        )
        rest = replace(rest, conditions=(*runs(space, values), equal(ours, bound(theirs, values))))
        return bool(values) and prover.proves(Goal(rest, bound(condition, values)))

    def fault(self) -> Fault:
        hardware, address = self.prover.program.hardware, self.addresses[0]
        other = tuple(self.later[i] for i in hardware)
        who: tuple[object, ...] = "thread ", other[3:], " of block ", other[:3]
        if lanes := self.first.space.at_once if self.first is self.second else ():
            who = "lane ", [self.later[i] for i in lanes], " of block ", other[:3]
        then = f" {self.second.verb} it", *map(at_line, self.second.lines)
        where: tuple[object, ...] = (" in lane ", list(lanes)) if lanes else ()
        words = (
            *self.first.words(address),
            *where,
            ", and ",
            *who,
            *then,
            " with no order between them",
        )
        return Fault(words, self.first.touch.buffer.name, address, hardware, other)
