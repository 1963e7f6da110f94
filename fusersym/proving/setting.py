"""What a proof about some code may take for granted, and what it must show first."""

from collections.abc import Callable, Iterable, Iterator

import sympy

from fusersym.kernel_ir import Iterations
from fusersym.proving.decide import Verdict, decide
from fusersym.proving.domain import Domain, Point
from fusersym.proving.overflow import Overflows
from fusersym.proving.report import Claim, Verification
from fusersym.symbolic import Condition, Context, Expr, all_of, formula, less, negate
from fusersym.symbolic.bridge import read, substituted, write, write_condition, write_like
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.hardware import is_hardware_index
from fusersym.symbolic.partial import total
from fusersym.symbolic.simplifier.problem import Problem, bounds_of
from fusersym.symbolic.terms import (
    Poly,
    transform,
    walk,
)


class Setting:
    """The outputs of a problem as formulas that have a value everywhere, under its assumptions."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.context = problem, problem.context
        self._overflows = overflows = Overflows(problem)
        reading, facts = problem.reading, [read(x) for x in problem.context.facts]
        exact = [read(x) for _, x in reading.outputs]
        needs = sorted(reading.needs, key=lambda x: (x.at, x.fault, x.condition.key))
        for atom in walk(*facts, *exact, *(x.condition for x in needs)):
            if atom in reading.wraps:
                overflows.unwrap(atom)
        if overflows.unwrapped:  # A guard is about what the code computes, too.
            guards = (write_condition(transform(x, overflows.unwrapped)) for x in facts)
            self.context = Context(self.context.ranges, guards)
        self.unwrapped = [substituted(x, overflows.unwrapped) for _, x in reading.outputs]
        """The outputs as a person would write them, which may lack a value at some points."""
        self.formulas = [write_like(x, self._ideal(read(x))) for _, x in reading.outputs]

        self.needs = [
            need
            for need in (x._replace(condition=self._ideal(x.condition)) for x in needs)
            if not (need.is_overflow and overflows.excuses(need.condition))
            if not self._proves(need.condition)
        ]
        self.assumed = all_of(*map(write_condition, (*overflows.fitting, *overflows.signed)))
        self._needed = all_of(*(write_condition(x.condition) for x in self.needs))
        self.is_sound = all_of(self.assumed, self._needed)
        """Where the code has a value, and that is the value of `formulas`."""

    def _proves(self, condition: Poly) -> bool:
        return self.context.proves(write_condition(condition))

    def _ideal(self, x: Poly) -> Poly:
        return total(transform(x, self._overflows.unwrapped), self._proves)

    def total(self, x: Expr) -> Expr:
        """A formula that is the same wherever that has a value, and has one everywhere."""
        return write(total(read(x), self._proves))

    def assumptions(self, *formulas: Expr | Condition, ranges: bool = True) -> tuple[str, ...]:
        """All that a proof about these formulas relies on, but for the ranges that were given.

        Without `ranges`, those of the hardware are left out too.
        """
        problem = self.problem
        sizes = sorted(Domain(self.context, *self.formulas, *formulas).sizes, key=str)
        unstated = {
            i: ends for i, ends in problem.ranges.items() if ranges and i not in problem.bounded
        }
        conditions = (
            *self.context.facts,
            *bounds_of(unstated),
            *map(write_condition, self._overflows.fitting),
        )
        positive = {less(0, size): f"{formula(size)} >= 1" for size in sizes}
        stated = [_spelled(x) for x in conditions if x not in positive]
        overflow = ["no signed integer overflows"] * bool(self._overflows.signed)
        return tuple(dict.fromkeys([*positive.values(), *stated, *overflow]))

    def judge(self, statement: str, claim: Condition, fault: Callable[[Point], str]) -> Claim:
        """The claim, at the points where the code has a value."""
        verdict = decide(any_of(negate(self._needed), claim), self.context, self.assumed)
        return self.claim(statement, verdict, fault)

    def claim(
        self, statement: str, verdict: Verdict, fault: Callable[[Point], str], complete: bool = True
    ) -> Claim:
        """If it is to be `complete`, a counterexample also has the names that cancelled out."""
        if verdict.point is None:
            return Claim(statement, verdict.status, verdict.bound)
        named = {name.name: int(value) for name, value in verdict.point.items()}
        for name in self.problem.reading.names if complete else ():
            named.setdefault(name, int(not is_hardware_index(name)))
        return Claim(
            statement,
            "refuted",
            counterexample=dict(sorted(named.items())),
            fault=fault(verdict.point),
        )

    def has_value(self) -> list[Claim]:
        """That nothing divides by zero or overflows, unless that is plain."""
        if not self.needs:
            return []

        def fault(point: Point) -> str:
            return next(
                x.fault for x in self.needs if not value_of(write_condition(x.condition), point)
            )

        verdict = decide(self._needed, self.context, self.assumed)
        return [self.claim("every operation has a value", verdict, fault)]

    def unmet(self, points: Iterations) -> Iterator[str]:
        """What goes wrong at any of these points."""
        yield from (x.fault for x in self.needs if not points[write_condition(x.condition)].all())
        if not points[self.assumed].all():
            yield "an integer overflows"

    def verification(self, claims: Iterable[Claim], *formulas: Expr | Condition) -> Verification:
        return Verification((*claims, *self.has_value()), self.assumptions(*formulas))


def _spelled(condition: Condition) -> str:
    text = formula(condition)
    return f"({text})" if isinstance(condition, sympy.Or) else text
