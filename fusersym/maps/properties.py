"""What can be proved of an index map: its bounds, that it is injective and onto, its inverse."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Dummy, Symbol

from fusersym.errors import FusersymError
from fusersym.maps.guessing import bit_inverse, table_inverse
from fusersym.proving.decide import FIRST_POINTS, MOST_POINTS, Verdict, decide
from fusersym.proving.domain import Domain, Point, holding
from fusersym.proving.report import Claim
from fusersym.proving.setting import Setting
from fusersym.proving.solving import solve
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    Max,
    all_of,
    equal,
    formula,
    less,
    less_equal,
    negate,
    symbol,
)
from fusersym.symbolic.bridge import read, substituted, write
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.functions import Select
from fusersym.symbolic.intervals import SymbolicIntervals
from fusersym.symbolic.partial import total
from fusersym.symbolic.simplifier.context import Range
from fusersym.symbolic.terms import Atom, Poly, walk

_SIZES_TRIED = 40


def replacing(names: Sequence[Symbol], values: Sequence[Expr]) -> dict[Atom, Poly]:
    return {read(name).atoms[0]: read(x) for name, x in zip(names, values, strict=True)}


class Properties:
    """Of the map from `inputs` to the setting's formulas, which are called `names`."""

    def __init__(self, setting: Setting, inputs: Sequence[Symbol], names: Sequence[str]) -> None:
        self.setting, self.inputs, self.names = setting, list(inputs), names
        self.context = setting.context
        self.formulas = [
            x if isinstance(x, sympy.Expr) else Select(x, 1, 0) for x in setting.formulas
        ]
        self.domain = Domain(self.context, *self.formulas, *inputs, setting.assumed)
        self.parameters = [s for s in self.domain.names if s not in self.inputs]
        #: These stand for the outputs, whose names may be those of inputs too.
        self.outputs = [Dummy(name, integer=True) for name in names]
        self.conditions = [x for x in self.domain.premises if x.free_symbols & {*inputs}]
        """What restricts the inputs: their ranges, and any guards."""

    def _values(self, point: Point) -> str:
        pairs = zip(self.names, self.formulas, strict=True)
        return ", ".join(f"{name}={value_of(x, point)}" for name, x in pairs)

    # Bounds.

    def within(self, extents: Sequence[Expr]) -> Iterator[Claim]:
        for name, x, extent in zip(self.names, self.formulas, extents, strict=True):

            def fault(point: Point, name: str = name, x: Expr = x, extent: Expr = extent) -> str:
                return f"{name} is {value_of(x, point)}, outside 0 to {value_of(extent, point) - 1}"

            claim = all_of(less_equal(0, x), less(x, extent))
            yield self.setting.judge(f"0 <= {name} < {formula(extent)}", claim, fault)

    @functools.cached_property
    def box(self) -> list[Range]:
        """A range for each output, as tight as could be guessed and proved."""
        return [(self._end(x, upper=False), self._end(x, upper=True)) for x in self.formulas]

    def _end(self, x: Expr, upper: bool) -> Expr | None:
        """The shortest likely bound that is reached at each of a few sizes, and is proved.

        Failing that, it is the one that interval arithmetic gives.
        """
        prover, proves = self.context.simplifier.prover, self.context.proves
        ranges = {i: prover.ranges[i] for i in replacing(self.inputs, self.inputs)}
        intervals = SymbolicIntervals(ranges, lambda y: proves(less_equal(0, write(y))))
        loose = intervals.of(read(x))[upper]
        if loose is not None:
            loose = self.outer.simplify(self.setting.total(write(loose + int(upper))))
        seen = [int(p[x].max()) + 1 if upper else int(p[x].min()) for _, p in self._examples]
        guesses = [sympy.Integer(seen[0]), *self._likely_extents] if seen else []
        for guess in sorted(dict.fromkeys(guesses), key=lambda y: read(y).size):
            if [value_of(guess, sizes) for sizes, _ in self._examples] == seen:
                bounds = less(x, guess) if upper else less_equal(guess, x)
                if guess == loose or decide(bounds, self.context).status == "proved":
                    return guess
        return loose

    @functools.cached_property
    def _likely_extents(self) -> list[Expr]:
        """The invariant parts of the ranges and the formulas, and their products."""
        ends = [
            self.context.simplify(high)
            for high in (self.context.ranges[i][1] for i in self.inputs)
            if high is not None
        ]
        atoms = walk(
            *map(
                read, (*ends, *(self.context.simplify(x) for x in self.formulas), *self.conditions)
            )
        )
        parts = [
            *ends,
            *(
                write(y)
                for a in atoms
                if a.op not in ("and", "or", "if")
                for y in (a.poly, *a.args)
                if not (y.atom and y.atom.op in ("<", "<=", "==", "!="))
            ),
        ]
        parts += [f for end in ends for f in sympy.Mul.make_args(end)]
        fixed = [
            self.setting.total(x)
            for x in dict.fromkeys(parts)
            if not x.free_symbols & {*self.inputs}
        ]
        pairs = (a * b for a, b in itertools.combinations_with_replacement(fixed[:12], 2))
        return [*fixed, *([self.volume] if self.volume is not None else []), *pairs]

    @functools.cached_property
    def outer(self) -> Context:
        """What is known of the parameters alone."""
        ranges = {s: ends for s, ends in self.context.ranges.items() if s not in self.inputs}
        return Context(ranges, (x for x in self.context.facts if x not in self.conditions))

    @functools.cached_property
    def _examples(self) -> list[tuple[Point, Any]]:
        """A few values of the parameters, each with all its points."""
        found: dict[tuple[int, ...], tuple[Point, Any]] = {}
        for point in self.domain.samples(_SIZES_TRIED, (4, 9)):
            sizes = {s: point[s] for s in self.parameters}
            is_new = tuple(sizes.values()) not in found and len(found) < _SIZES_TRIED // 4
            if is_new and (points := self.domain.listed(sizes, MOST_POINTS // 8)) is not None:
                found[tuple(sizes.values())] = sizes, points
        return list(found.values())

    @functools.cached_property
    def volume(self) -> Expr | None:
        """How many points the inputs have, if they fill a box."""
        box = [self.context.ranges[i] for i in self.inputs]
        is_fixed = all(
            x is None or x.free_symbols.isdisjoint(self.inputs) for ends in box for x in ends
        )
        unguarded = Context(self.context.ranges, self.outer.facts)
        return (
            self._count(box) if is_fixed and all(map(unguarded.proves, self.conditions)) else None
        )

    def _count(self, box: Sequence[Range]) -> Expr | None:
        lengths = [high - low for low, high in box if low is not None and high is not None]
        counts = (self.outer.simplify(Max(length, 0)) for length in lengths)
        return math.prod(counts, start=sympy.S.One) if len(lengths) == len(box) else None

    # Injectivity, and the inverse that shows it.

    @functools.cached_property
    def inverse(self) -> list[Expr] | None:
        """Each input in terms of `outputs`. It is proved to undo the map."""
        names = [read(y) for y in self.outputs]
        atoms = [read(i).atoms[0] for i in self.inputs]
        found = solve(self.context, atoms, dict(zip(map(read, self.formulas), names, strict=True)))
        if found is not None:
            return [write(found[atom]) for atom in atoms]
        for guess in (bit_inverse, table_inverse):
            if solution := guess(self.domain, self.inputs, self.formulas, names):
                forward = replacing(self.outputs, self.formulas)
                returns = (
                    equal(substituted(write(x), forward), i)
                    for x, i in zip(solution, self.inputs, strict=True)
                )
                if decide(all_of(*returns), self.context).status == "proved":
                    return [write(x) for x in solution]
        return None

    @functools.cached_property
    def injective(self) -> Claim:
        taken = {s.name for s in self.domain.names}
        primes = (
            next(
                p
                for n in itertools.count(1)
                if not {i.name + (p := "'" * n) for i in self.inputs} & taken
            )
            if self.inputs
            else ""
        )
        copies = [symbol(i.name + primes) for i in self.inputs]
        verdict = self._collision(copies, FIRST_POINTS)
        if verdict.status in ("checked", "unknown"):
            verdict = Verdict("proved") if self.inverse is not None else self._compared(copies)
        if verdict.status in ("checked", "unknown"):
            verdict = self._collision(copies, MOST_POINTS // 4)
        statement = (
            f"no two values of {', '.join(i.name for i in self.inputs)} have the same outputs"
        )
        return self.setting.claim(
            statement, verdict, lambda point: f"both give {self._values(point)}"
        )

    def _collision(self, copies: list[Symbol], most: int) -> Verdict:
        """Sort the points by their parameters and outputs, and compare neighbours."""
        verdict = Verdict("unknown")
        for points, bound, is_whole in self.domain.windows(most):
            try:
                points = points.where(self.setting.is_sound)
                columns = [
                    np.unique(points[x], return_inverse=True)[1]
                    for x in (*self.formulas, *self.parameters)
                ]
            except FusersymError:
                break
            order = np.lexsort(columns)
            same = np.logical_and.reduce([x[order][1:] == x[order][:-1] for x in columns])
            if same.any():
                first, second = order[:-1][same], order[1:][same]
                among = np.isin(np.arange(len(points)), first)
                point = self.domain.least(points, among)
                at = np.logical_and.reduce(
                    [points[s][first] == value for s, value in point.items()]
                ).argmax()
                other = {
                    c: int(points[i][second[at]]) for c, i in zip(copies, self.inputs, strict=True)
                }
                return Verdict("refuted", point | other)
            verdict = Verdict("proved") if is_whole else Verdict("checked", None, bound)
        return verdict

    def _compared(self, copies: list[Symbol]) -> Verdict:
        """Take two points, and show that they are one if their outputs agree."""
        second = functools.partial(substituted, replacements=replacing(self.inputs, copies))
        ranges = {
            c: tuple(map(second, self.context.ranges[i]))
            for c, i in zip(copies, self.inputs, strict=True)
        }
        guards = [second(x) for x in self.context.facts if x in self.conditions]
        agree = [equal(x, second(x)) for x in self.formulas]
        context = Context({**self.context.ranges, **ranges}, (*self.context.facts, *guards))
        claim = any_of(negate(all_of(*agree)), all_of(*map(equal, self.inputs, copies)))
        return decide(claim, context, all_of(self.setting.is_sound, second(self.setting.is_sound)))

    # Onto.

    def is_image(self, inverse: Sequence[Expr]) -> Condition:
        """That `outputs` are those of some point, which the inverse then gives."""
        back = replacing(self.inputs, [write(total(read(x))) for x in inverse])
        tests = *map(holding, self.conditions), *map(equal, self.formulas, self.outputs)
        return all_of(*(substituted(x, back) for x in tests))

    def over(self, box: Sequence[Range]) -> Context:
        """The context in which `outputs` range over a box."""
        ranges = dict(zip(self.outputs, box, strict=True))
        return Context({**self.outer.ranges, **ranges}, self.outer.facts)

    def fills(self, box: Sequence[Range]) -> bool:
        """Whether the box has as many points as the inputs have."""
        if self.volume is None or (count := self._count(box)) is None:
            return False
        return decide(holding(equal(count, self.volume)), self.outer).status == "proved"

    def onto(self, extents: Sequence[Expr], is_injection: bool) -> Claim:
        """An injection into the box is onto if the two have as many points."""
        box = [(sympy.S.Zero, extent) for extent in extents]
        if is_injection and self.fills(box):
            verdict = Verdict("proved")
        elif is_injection and self.inverse is not None:
            verdict = decide(self.is_image(self.inverse), self.over(box))
        else:
            verdict = self._missed(extents)

        def fault(point: Point) -> str:
            return f"nothing gives {', '.join(f'{y.name}={point[y]}' for y in self.outputs)}"

        return self.setting.claim(
            "every index in those bounds is reached", verdict, fault, complete=False
        )

    def _missed(self, extents: Sequence[Expr]) -> Verdict:
        """List the outputs at each of the least sizes."""
        outer, verdict = Domain(self.outer, *self.parameters, *extents), Verdict("unknown")
        for settings, bound, is_whole in outer.windows(_SIZES_TRIED * 4):
            for row in range(len(settings)):
                sizes = {s: int(settings[s][row]) for s in outer.names}
                shape = [max(value_of(x, sizes), 0) for x in extents]
                if (points := self.domain.listed(sizes, MOST_POINTS)) is None:
                    return verdict
                reached = set(zip(*(points[x].tolist() for x in self.formulas), strict=True))
                indices = itertools.product(*(range(min(n, len(reached) + 1)) for n in shape))
                if (missed := next((x for x in indices if x not in reached), None)) is not None:
                    return Verdict("refuted", sizes | dict(zip(self.outputs, missed, strict=True)))
            verdict = Verdict("proved") if is_whole else Verdict("checked", None, bound)
        return verdict
