"""What a proof about some code may take for granted, and what it must show first.

With symbolic sizes nearly every fixed-width index overflows at some size. A proof is about the
sizes at which none does, and says so. That holds only for values that fit at small sizes: one that
can wrap even then, such as ``threadIdx.x - 1`` or a hash, is followed exactly.
"""

from collections.abc import Callable, Iterable, Iterator

import sympy

from fusersym.kernel_ir import Iterations
from fusersym.proving.decide import Verdict, decide
from fusersym.proving.domain import Domain, Point
from fusersym.symbolic import Condition, Context, Expr, all_of, formula, less, negate
from fusersym.symbolic.bridge import read, write, write_condition, write_like
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.hardware import MOST_BLOCKS, is_hardware_index
from fusersym.symbolic.intervals import NumericIntervals
from fusersym.symbolic.partial import defined, total
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.simplifier.problem import Problem, bounds_of
from fusersym.symbolic.terms import (
    TRUE,
    ZERO,
    Atom,
    Poly,
    apply,
    constant,
    transform,
    walk,
)
from fusersym.verify.report import Claim, Verification

#: What counts as a small size. A shift by a size overflows so soon that signed values get less.
_SMALL_UNSIGNED, _SMALL_SIGNED = 64, 16


class Setting:
    """The outputs of a problem as formulas that have a value everywhere, under its assumptions."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.context = problem, problem.context
        reading = problem.reading
        self._fitting: list[Poly] = []
        self._unwrapped: dict[Atom, Poly] = {}
        exact = [read(x) for _, x in reading.outputs]
        facts = [read(x) for x in problem.context.facts]
        for wrap in walk(*facts, *exact, *(x.condition for x in reading.needs)):
            if wrap in reading.wraps:
                self._unwrap(wrap)
        if not self._unwrapped.keys().isdisjoint(
            walk(*facts)
        ):  # A guard is about what the code computes.
            ideal = (write_condition(transform(x, self._unwrapped)) for x in facts)
            self.context = Context(self.context.ranges, ideal)

        partial = (
            Need(defined(x), "it divides by zero, or shifts by a negative count") for x in exact
        )
        needs = sorted(reading.needs, key=lambda x: (x.fault, x.condition.key)) or partial
        self.needs: list[Need] = []
        self._not_overflowing: list[Poly] = []
        for need in needs:
            condition = self._ideal(need.condition)
            if need.is_overflow and self._holds_if_small(condition):
                self._not_overflowing += [condition] * (not _is_evident(condition, self._intervals))
            elif not self._proves(condition):
                self.needs.append(need._replace(condition=condition))
        self.formulas = [write_like(x, self._ideal(read(x))) for _, x in reading.outputs]
        self.assumed = all_of(*map(write_condition, (*self._fitting, *self._not_overflowing)))
        self._needed = all_of(*(write_condition(x.condition) for x in self.needs))
        self.is_sound = all_of(self.assumed, self._needed)
        """Where the code has a value, and that is the value of `formulas`."""

    @property
    def _intervals(self) -> NumericIntervals:
        return self.context.simplifier.prover.intervals

    def _proves(self, condition: Poly) -> bool:
        return self.context.proves(write_condition(condition))

    def _ideal(self, x: Poly) -> Poly:
        return total(transform(x, self._unwrapped), self._proves)

    def total(self, x: Expr) -> Expr:
        """A formula that is the same wherever that has a value, and has one everywhere."""
        return write(total(read(x), self._proves))

    def _small(self, x: Poly, size: int, loops_too: bool) -> NumericIntervals:
        """Intervals in which each name that the user left without an upper bound has a small one."""
        prover, ranges = self.context.simplifier.prover, {}
        names = Domain(self.context, *(a.source for a in walk(x) if not a.args)).names
        for atom in (read(name).atoms[0] for name in names):
            first, last = prover.ranges.get(atom, (None, None))
            low, high = prover.intervals.of_atom(atom)
            is_grid = high in (MOST_BLOCKS[0], MOST_BLOCKS[0] - 1) and "." in self._hardware(atom)
            is_open = high is None or (is_grid and atom.source not in self.problem.bounded)
            if last is not None and not last.is_constant:
                ranges[atom] = first, last
            elif is_open and (loops_too or first is None or last is not None):
                low = -size if low is None else low
                ranges[atom] = constant(low), constant(max(low, 0) + size)
            else:
                ranges[atom] = tuple(None if end is None else constant(end) for end in (low, high))
        return NumericIntervals(ranges)

    def _hardware(self, name: Atom) -> str:
        return self.problem.reading.aliases.get(name.source.name, name.source.name)

    def _unwrap(self, wrap: Atom) -> None:
        x, end = transform(wrap.args[0], self._unwrapped), wrap.args[1]
        low, high = self._small(x, _SMALL_UNSIGNED, loops_too=False).of(x)
        tests = apply("<=", ZERO, x), apply("<", x, end)
        if all(map(self._proves, tests)):
            self._unwrapped[wrap] = x
        elif high is not None and high < end.offset and not self._proves(tests[1]):
            half = end.offset // 2 * (x.offset >= end.offset // 4)  # A signed value was moved up.
            self._fitting.append(apply("<", x - half, end - half))
            if self._proves(tests[0]):
                self._unwrapped[wrap] = x
            elif low is not None and low >= -end.offset:
                least = ZERO if low >= 0 and half else -end
                self._fitting += (
                    [y] if not self._proves(y := apply("<=", least - half, x - half)) else []
                )
                self._unwrapped[wrap] = apply("if", tests[0], x, x + end) if least else x
            else:
                self._fitting.pop()

    def _holds_if_small(self, condition: Poly) -> bool:
        return _is_evident(condition, self._small(condition, _SMALL_SIGNED, loops_too=True))

    def assumptions(self, *formulas: Expr | Condition, ranges: bool = True) -> tuple[str, ...]:
        """All that a proof about these formulas relies on, but for the ranges that were given.

        Without `ranges`, those of the hardware are left out too.
        """
        problem = self.problem
        sizes = Domain(self.context, *self.formulas, *formulas).sizes
        unstated = {
            i: ends for i, ends in problem.ranges.items() if ranges and i not in problem.bounded
        }
        conditions = *self.context.facts, *bounds_of(unstated), *map(write_condition, self._fitting)
        positive = {less(0, size): f"{formula(size)} >= 1" for size in sizes}
        stated = [_spelled(x) for x in conditions if x not in positive]
        overflow = ["no signed integer overflows"] * bool(self._not_overflowing)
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


def _is_evident(condition: Poly, intervals: NumericIntervals) -> bool:
    """Whether intervals alone show it."""
    atom = condition.atom
    if atom is None:
        return condition == TRUE
    if atom.op in ("and", "or"):
        return (all if atom.op == "and" else any)(_is_evident(x, intervals) for x in atom.args)
    return atom.op in ("<", "<=") and intervals.at_least(
        atom.args[1] - atom.args[0], atom.op == "<"
    )
