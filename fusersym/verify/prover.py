"""Whether a condition holds in every iteration of a space, for all sizes."""

from collections.abc import Hashable, Iterable, Iterator
from math import inf
from typing import NamedTuple

from sympy import Basic, Eq, S, Symbol, false

from fusersym.caches import Bounded
from fusersym.kernel_ir import IterationSpace, Program
from fusersym.proving.decide import Verdict, decide
from fusersym.proving.encoding import Encoding, has_z3
from fusersym.proving.relaxation import fails_at_a_sample, follows
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    Min,
    conjuncts,
    less,
    less_equal,
    negate,
)
from fusersym.symbolic.bridge import expand, read, write_condition
from fusersym.symbolic.functions import Bitwise
from fusersym.verify.goals import Binding, Goal, bound, within
from fusersym.verify.restating import (
    by_branches,
    by_dividends,
    by_guards,
    by_lanes,
    by_parity,
)
from fusersym.verify.tables import Tables

#: What z3 may spend on one query: in its own steps and, should it not count some, in time.
SOLVER_STEPS = 400_000
SOLVER_MILLISECONDS = 5000
#: The length of a long formula, as `Poly.size` measures it.
_LONG = 120


class Span(NamedTuple):
    first: float
    last: float

    def meets(self, other: "Span") -> bool:
        return self.first <= other.last and other.first <= self.last


class GoalProver:
    """Knows the ``facts`` that each launch checks, and how many values each of ``tickets`` takes.

    Of the program's sizes, the ``signed`` may be any integer, and the others are at least 1. The
    ``limits`` on a block are facts too, but few proofs need them.
    """

    def __init__(
        self,
        program: Program,
        facts: Iterable[Condition] = (),
        signed: frozenset[Symbol] = frozenset(),
        tickets: Binding | None = None,
        limits: Iterable[Condition] = (),
    ) -> None:
        self.program, self.facts, self.signed = program, tuple(facts), signed
        self.tickets, self.limits = dict(tickets or {}), tuple(limits)
        self.has_z3 = has_z3()
        self._encodings: Bounded[Hashable, Encoding] = Bounded(4)
        sides = (x.args[::k] for x in self.facts if isinstance(x, Eq) for k in (1, -1))
        #: The formulas whose values the facts give.
        self._numbers = {x: n for x, n in sides if n.is_Integer and not x.is_Integer}
        self._shown: dict[Hashable, bool] = {}
        self._spans: dict[Hashable, Span] = {}
        self._solved: dict[Hashable, bool | None] = {}

    def verdict(self, goal: Goal) -> Verdict:
        """If there is no proof, then the least iteration that was found to fail, if any."""
        if self.proves(goal):
            return Verdict("proved")
        if not self._is_closed(goal.space, goal.condition):
            return Verdict("unknown")
        return decide(goal.condition, self.context(goal.space).assuming(*self.limits))

    def proves(self, goal: Goal) -> bool:
        """By the simplifier where it can, and else by a solver. False means only no proof."""
        space, condition = goal.space, goal.condition
        if self.shows(space, condition):
            return True
        if not self._is_closed(space, condition):
            return False
        for first, *rest in goal.reasons():
            if self.shows(first.space, first.condition) and all(map(self.proves, rest)):
                return True
        context = self.context(space)
        for cases in by_parity(condition), by_lanes(space, condition):
            if cases and all(map(context.proves, cases)):
                return True
        if (general := by_guards(context, space.conditions, condition)) and general[0].proves(
            general[1]
        ):
            return True
        dividends = by_dividends(self.context(space, branches=False), condition)
        if dividends is not None and self.proves(Goal(space, dividends)):
            return True
        solved = self.solves(space, condition)
        return context.proves(condition) if solved is None else solved

    def shows(self, space: IterationSpace, condition: Condition) -> bool:
        """Whether the quick means find a proof."""
        if (key := (self._key(space), condition)) not in self._shown:
            self._shown[key] = self._shows(space, condition)
        return self._shown[key]

    def _shows(self, space: IterationSpace, condition: Condition) -> bool:
        known = {part for test in space.conditions for part in conjuncts(test)}
        parts = [part for part in conjuncts(condition) if part not in known]
        if not parts or false in known:
            return True
        return self._is_closed(space, condition) and all(self._is_clear(space, x) for x in parts)

    def _is_clear(self, space: IterationSpace, test: Condition) -> bool:
        """A long formula is sooner evaluated than simplified."""
        plain, is_long = self.context(space, branches=False), read(test).size > _LONG
        if not is_long and plain.shows(test):
            return True
        return (
            self.tables(space).show(bound(test, self._numbers))
            or (is_long and plain.shows(test))
            or self.context(space).shows(test)
        )

    def span(self, space: IterationSpace, index: Expr) -> Span:
        """Numbers between which an index stays."""
        if (key := (self._key(space), index)) not in self._spans:
            low = high = None
            if self._is_closed(space, index):
                intervals = self.context(space).simplifier.prover.intervals
                low, high = intervals.of(read(index))
            self._spans[key] = Span(-inf if low is None else low, inf if high is None else high)
        return self._spans[key]

    def simplified(self, space: IterationSpace, formula: Expr) -> Expr:
        if formula.is_Atom or not self._is_closed(space, formula):
            return formula
        return self.context(space).simplify(formula)

    def context(self, space: IterationSpace, *, branches: bool = True) -> Context:
        """What is known in a space. ``j < min(4, N - i)`` gives a range and a condition."""
        ranges: dict[Symbol, tuple[Expr | None, Expr | None]]
        ranges = dict.fromkeys(sorted(self.signed, key=str), (None, None))
        conditions, extents = list(space.conditions), self._extents(space)
        for variable, extent in extents.items():
            ends = extent.args if isinstance(extent, Min) else (extent,)
            fixed = [end for end in ends if end.free_symbols.isdisjoint(extents)]
            ranges[variable] = S.Zero, Min(*fixed) if fixed else extent
            conditions += [less(variable, end) for end in ends if end not in fixed]
        return Context(ranges, (*self.facts, *(conditions if branches else ())))

    def tables(self, space: IterationSpace) -> Tables:
        ends = ((i, end) for i, (_, end) in self.context(space).ranges.items())
        return Tables(
            {i: end for i, end in ends if end is not None and end.is_Integer},
            tuple(bound(x, self._numbers) for test in space.conditions for x in conjuncts(test)),
        )

    def solves(self, space: IterationSpace, condition: Condition) -> bool | None:
        """Whether a solver finds a proof, or else a point at which it fails. None for neither."""
        if not self._is_closed(space, condition):
            return None
        key = self._key(space)
        if (key, condition) not in self._solved:
            found = self._without_z3(space, condition)
            if found is None and self.has_z3:
                found = self._by_z3(key, space, condition)
            self._solved[key, condition] = found
        return self._solved[key, condition]

    def _without_z3(self, space: IterationSpace, condition: Condition) -> bool | None:
        context, tables = self.context(space), self.tables(space)
        if fails_at_a_sample(context, condition):
            return False
        # In a normal form, the sizes that multiply both sides of a comparison are gone.
        normal = self.context(space, branches=False).simplifier.normaliser.normal

        def holds(test: Condition) -> bool:
            if tables.show_with_guards(test := bound(test, self._numbers)):
                return True
            test = tables.flattened(test)
            return (
                tables.show(write_condition(normal(expand(read(test)))))
                or any(all(self.shows(x, test) for x in cases) for cases in by_branches(space))
                or follows(context, test)
            )

        return all(self.shows(space, x) or holds(x) for x in conjuncts(condition)) or None

    def _by_z3(self, key: Hashable, space: IterationSpace, condition: Condition) -> bool | None:
        encoding = self._encodings.get(key) or self._encodings.add(key, Encoding())
        terms = [encoding.read(x) for x in (*self._premises(space), negate(condition))]
        solver = encoding.solver(SOLVER_STEPS)
        solver.set(timeout=SOLVER_MILLISECONDS)
        solver.add(*terms)
        answer = solver.check()
        if answer == encoding.z3.sat and not condition.has(Bitwise):
            return False
        return True if answer == encoding.z3.unsat else None

    def _premises(self, space: IterationSpace) -> Iterator[Condition]:
        yield from self.facts
        yield from (less_equal(1, size) for size in self.program.sizes if size not in self.signed)
        for variable, extent in self._extents(space).items():
            yield from within(variable, extent)
        yield from space.conditions

    def _key(self, space: IterationSpace) -> Hashable:
        """All that a proof can use of a space."""
        return tuple(self._extents(space).items()), space.conditions

    def _extents(self, space: IterationSpace) -> dict[Symbol, Expr]:
        tickets = {ticket: self.tickets[ticket] for ticket in space.tickets}
        return {**space.loops, **tickets, **{i: extent for i, (extent, _) in space.loaded.items()}}

    def _is_closed(self, space: IterationSpace, formula: Basic) -> bool:
        """Whether each name is a size or one of the loops. Another would pass for a size."""
        extents = self._extents(space)
        names = {*self.program.sizes, *extents}
        return all(x.free_symbols <= names for x in (formula, *space.conditions, *extents.values()))
