"""Whether a condition holds in every iteration of a space, for all sizes."""

import importlib.util
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from math import lcm, prod

from sympy import Basic, S, Symbol, false

from fusersym.caches import Bounded
from fusersym.errors import FusersymError
from fusersym.kernel_ir import IterationSpace, Program
from fusersym.proving.decide import Verdict, decide
from fusersym.proving.encoding import Encoding
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    Min,
    Mod,
    conjuncts,
    less,
    less_equal,
    negate,
)
from fusersym.symbolic.functions import Bitwise
from fusersym.verify.goals import Binding, Goal, within
from fusersym.verify.restating import by_guards, by_parity

#: What z3 may spend on one query: in its own steps and, should it not count some, in time.
SOLVER_STEPS = 400_000
SOLVER_MILLISECONDS = 5000
#: A condition on so few points is tried at each.
MOST_POINTS = 1 << 19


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
        self.has_z3 = importlib.util.find_spec("z3") is not None
        self._encodings: Bounded[Hashable, Encoding] = Bounded(4)
        self._solved: dict[Hashable, bool | None] = {}

    def verdict(self, goal: Goal) -> Verdict:
        """If there is no proof, then the least iteration that was found to fail, if any."""
        if self.proves(goal):
            return Verdict("proved")
        if not self._is_closed(goal.space, goal.condition):
            return Verdict("unknown")
        return decide(goal.condition, self.context(goal.space).assuming(*self.limits))

    def proves(self, goal: Goal) -> bool:
        """By the simplifier where it can, and else by z3. False only means no proof was found."""
        space, condition = goal.space, goal.condition
        if self.shows(space, condition):
            return True
        if not self._is_closed(space, condition):
            return False
        for first, *rest in goal.reasons():
            if self.shows(first.space, first.condition) and all(map(self.proves, rest)):
                return True
        context = self.context(space)
        if (cases := by_parity(condition)) and all(map(context.proves, cases)):
            return True
        if (general := by_guards(context, space.conditions, condition)) and general[0].proves(
            general[1]
        ):
            return True
        return bool(self.solves(space, condition))

    def shows(self, space: IterationSpace, condition: Condition) -> bool:
        """Whether the quick means find a proof."""
        known = {part for test in space.conditions for part in conjuncts(test)}
        parts = [part for part in conjuncts(condition) if part not in known]
        if not parts or false in known:
            return True
        return self._is_closed(space, condition) and all(
            self.context(space, branches=False).shows(part)
            or self._holds_at_each_point(space, part)
            or self.context(space).shows(part)
            for part in parts
        )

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

    def _holds_at_each_point(self, space: IterationSpace, condition: Condition) -> bool:
        """For a condition that is only about variables with few values, as in a tile."""
        box = self.box(space, condition.free_symbols, condition)
        with suppress(FusersymError):
            return (
                box is not None and bool(box.loops) and not len(box.where(negate(condition)).at({}))
            )
        return False

    def box(
        self, space: IterationSpace, names: Iterable[Symbol], *formulas: Basic
    ) -> IterationSpace | None:
        """Few points of these names, at which the formulas take all the values that they can."""
        ranges, extents = self.context(space).ranges, dict[Symbol, Expr]()
        for name in sorted(names, key=str):
            end = ranges.get(name, (None, None))[1]
            extents[name] = end if end is not None and end.is_Integer else _period(formulas, name)
        if not all(n > 0 for n in extents.values()) or prod(extents.values()) > MOST_POINTS:
            return None
        whole = {name for name, n in extents.items() if ranges.get(name) == (0, n)}
        tests = (x for test in space.conditions for x in conjuncts(test))
        return IterationSpace(
            extents, tuple(x for x in tests if x.free_symbols and x.free_symbols <= whole)
        )

    def solves(self, space: IterationSpace, condition: Condition) -> bool | None:
        """Whether z3 finds a proof, or else a point at which it fails. None for neither."""
        if not (self.has_z3 and self._is_closed(space, condition)):
            return None
        key = (*self._extents(space).items(), *space.conditions)
        if (key, condition) not in self._solved:
            encoding = self._encodings.get(key) or self._encodings.add(key, Encoding())
            terms = [encoding.read(x) for x in (*self._premises(space), negate(condition))]
            solver = encoding.solver(SOLVER_STEPS)
            solver.set(timeout=SOLVER_MILLISECONDS)
            solver.add(*terms)
            answer = solver.check()
            is_exact = answer == encoding.z3.sat and not condition.has(Bitwise)
            self._solved[key, condition] = answer == encoding.z3.unsat or (
                False if is_exact else None
            )
        return self._solved[key, condition]

    def _premises(self, space: IterationSpace) -> Iterator[Condition]:
        yield from self.facts
        yield from (less_equal(1, size) for size in self.program.sizes if size not in self.signed)
        for variable, extent in self._extents(space).items():
            yield from within(variable, extent)
        yield from space.conditions

    def _extents(self, space: IterationSpace) -> dict[Symbol, Expr]:
        tickets = {ticket: self.tickets[ticket] for ticket in space.tickets}
        return {**space.loops, **tickets, **{i: extent for i, (extent, _) in space.loaded.items()}}

    def _is_closed(self, space: IterationSpace, formula: Basic) -> bool:
        """Whether each name is a size or one of the loops. Another would pass for a size."""
        extents = self._extents(space)
        names = {*self.program.sizes, *extents}
        return all(x.free_symbols <= names for x in (formula, *space.conditions, *extents.values()))


def _period(formulas: Iterable[Basic], name: Symbol) -> Expr:
    """After how many values of a name the formulas repeat, if they have only ``(name + c) % d``."""
    period, pending = 1, list(formulas)
    while pending:
        node = pending.pop()
        if isinstance(node, Mod) and (node.args[0] - name).is_Integer and node.args[1].is_Integer:
            period = lcm(period, int(node.args[1]))
        elif node == name:
            return S.Zero
        else:
            pending += node.args
    return S(period)
