"""Whether a condition holds in every iteration of a space, for all sizes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sympy import S, Symbol

from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Context, Expr, Min, Mod, conjuncts, less, less_equal
from fusersym.symbolic.conditions import replaced
from fusersym.verify.encoding import Encoding

#: What z3 may spend on one query: in its own steps and, should it not count some, in time.
SOLVER_STEPS = 400_000
SOLVER_MILLISECONDS = 5000


@dataclass(frozen=True)
class Goal:
    """That ``condition`` holds throughout ``space``. Any one of its ``reasons`` implies it."""

    space: IterationSpace
    condition: Condition
    reasons: Callable[[], Iterable[Sequence["Goal"]]] = tuple


@dataclass(frozen=True)
class GoalProver:
    """Knows the ``facts`` that each launch checks, and how many values each ticket takes.

    Of ``sizes``, the ``strides`` may be any integer, and the others are at least 1.
    """

    sizes: Sequence[Symbol]
    strides: frozenset[Symbol]
    facts: tuple[Condition, ...]
    tickets: Mapping[Symbol, Expr]

    def proves(self, goal: Goal) -> bool:
        """By the simplifier where it can, and else by z3. False only means no proof was found."""
        if self.simplifier_proves(goal):
            return True
        for first, *rest in goal.reasons():
            if self.simplifier_proves(first) and all(map(self.proves, rest)):
                return True
        if (cases := _by_parity(goal)) and all(map(self.simplifier_proves, cases)):
            return True
        return self.solve(goal)[0]

    def simplifier_proves(self, goal: Goal) -> bool:
        """Whether the simplifier finds a proof: first from the ranges, then with the branches."""
        if not self._is_closed(goal):
            return False
        ranges, conditions = self._premises(goal.space)
        context = Context(ranges, self.facts)
        return all(
            part in conditions or context.proves(part) or context.assuming(*conditions).proves(part)
            for part in conjuncts(goal.condition)
        )

    def solve(self, goal: Goal, shrink: bool = False) -> tuple[bool, Sizes | None]:
        """Whether z3 proves the goal, and else any sizes at which it says that the goal fails."""
        if not self._is_closed(goal):
            return False, None
        encoding = Encoding()
        z3, premises = encoding.z3, [*map(encoding.read, self._all_premises(goal.space))]
        failure = z3.Not(encoding.read(goal.condition))
        terms = {size: encoding.read(size) for size in self.sizes}

        def check(limit: int | None) -> tuple[bool, Sizes | None]:
            solver = encoding.solver(SOLVER_STEPS)
            solver.set(timeout=SOLVER_MILLISECONDS)
            solver.add(*premises, failure)
            solver.add(*(z3.And(-limit <= x, x <= limit) for x in terms.values() if limit))
            if (verdict := solver.check()) != z3.sat:
                return verdict == z3.unsat, None
            model = solver.model()
            return False, {size: model.eval(x, True).as_long() for size, x in terms.items()}

        proved, sizes = check(None)
        low = 0
        while shrink and sizes and low + 1 < (high := max(map(abs, sizes.values()))):
            middle = min((low + high) // 2, 16 * (low + 1))
            smaller = check(middle)[1]
            low, sizes = (low, smaller) if smaller else (middle, sizes)
        return proved, sizes

    def _extents(self, space: IterationSpace) -> dict[Symbol, Expr]:
        return {**space.loops, **{ticket: self.tickets[ticket] for ticket in space.tickets}}

    def _is_closed(self, goal: Goal) -> bool:
        """Whether each name is a size or one of the goal's loops. Another would pass for a size."""
        extents = self._extents(goal.space)
        formulas = goal.condition, *goal.space.conditions, *extents.values()
        return all(f.free_symbols <= {*self.sizes, *extents} for f in formulas)

    def _premises(
        self, space: IterationSpace
    ) -> tuple[dict[Symbol, tuple[Expr | None, Expr | None]], list[Condition]]:
        """Ranges and conditions for the simplifier. ``j < min(4, N - i)`` gives one of each."""
        ranges: dict[Symbol, tuple[Expr | None, Expr | None]]
        ranges = dict.fromkeys(sorted(self.strides, key=str), (None, None))
        conditions = [part for condition in space.conditions for part in conjuncts(condition)]
        extents = self._extents(space)
        for variable, extent in extents.items():
            ends = extent.args if isinstance(extent, Min) else (extent,)
            fixed = [end for end in ends if end.free_symbols.isdisjoint(extents)]
            ranges[variable] = S.Zero, Min(*fixed) if fixed else None
            conditions += [less(variable, end) for end in ends if end not in fixed]
        return ranges, conditions

    def _all_premises(self, space: IterationSpace) -> Iterator[Condition]:
        yield from self.facts
        yield from (less_equal(1, size) for size in self.sizes if size not in self.strides)
        for variable, extent in self._extents(space).items():
            yield from within(variable, extent)
        yield from space.conditions


def _by_parity(goal: Goal) -> list[Goal]:
    """The goal with 0, and with 1, for some ``x % 2``. That makes a zigzag's product linear."""
    parities = sorted((x for x in goal.condition.atoms(Mod) if x.args[1] == 2), key=str)
    return [
        Goal(goal.space, replaced(goal.condition, {parity: value}))
        for parity in parities[:1]
        for value in (S.Zero, S.One)
    ]


def within(index: Expr, end: Expr, start: Expr = S.Zero) -> tuple[Condition, Condition]:
    return less_equal(start, index), less(index, end)
