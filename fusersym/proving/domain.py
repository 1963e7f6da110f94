"""The points at which all that is known holds: as a condition, and as arrays of values."""

import functools
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from sympy import Symbol

from fusersym.errors import FusersymError, LaunchError
from fusersym.kernel_ir import Iterations
from fusersym.symbolic import Condition, Context, Expr, all_of, less
from fusersym.symbolic.bridge import read, symbols_in, write, write_condition
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.partial import defined, total
from fusersym.symbolic.simplifier.problem import bounds_of

Point: TypeAlias = dict[Symbol, int]

_SCANNED = 1 << 14
"""So many values of a size are tried against the facts that are about it alone."""


class Window(NamedTuple):
    """The points with the least sizes."""

    points: Iterations
    bound: str
    """Which points those are."""
    is_whole: bool
    """Whether there are no others."""


def holding(condition: Condition) -> Condition:
    """The same condition, but false where it had no value."""
    x = read(condition)
    return all_of(write_condition(total(defined(x))), write_condition(total(x)))


class Domain:
    """The points of a context, over its own names and those of some `formulas`.

    A name with two bounds is a *loop*. The others, such as sizes, are *parameters*.
    """

    def __init__(self, context: Context, *formulas: Expr | Condition) -> None:
        self.context = context
        stated = *context.facts, *bounds_of(context.ranges)
        self.names = symbols_in(*context.ranges, *stated, *formulas)
        self.sizes = [name for name in self.names if name not in context.ranges]
        self.premises = [*stated, *(less(0, size) for size in self.sizes)]
        pending = {i: ends for i, ends in context.ranges.items() if None not in ends}
        self.loops: dict[Symbol, tuple[Expr, Expr]] = {}
        while ready := [i for i, ends in pending.items() if not pending.keys() & symbols_in(*ends)]:
            self.loops |= {i: tuple(write(total(read(x))) for x in pending.pop(i)) for i in ready}
        self.parameters = [name for name in self.names if name not in self.loops]

    @functools.cached_property
    def condition(self) -> Condition:
        return all_of(*map(holding, self.premises))

    def holds(self, condition: Condition, point: Point) -> bool:
        """Whether the point is one of the domain, and the condition is true there."""
        try:
            return bool(value_of(self.condition, point) and value_of(condition, point))
        except FusersymError:  # A number is too great to work out.
            return False

    @functools.cached_property
    def _values(self) -> dict[Symbol, Any]:
        """For each parameter, the values that its own premises allow, the least first."""
        found = {}
        for name in self.parameters:
            low, high = self.context.simplifier.prover.intervals.of(read(name))
            start = low if low is not None and low > 0 else min(high or 0, 0)
            steps = np.arange(1, 2 * _SCANNED) // 2 * (-1) ** np.arange(1, 2 * _SCANNED)
            values = steps.astype(np.int64 if abs(start) < 2**62 else object) + start
            own = all_of(*(holding(x) for x in self.premises if x.free_symbols == {name}))
            try:
                found[name] = values[np.broadcast_to(value_of(own, {name: values}), values.shape)]
            except FusersymError:  # A power is too great. The premises are still applied later.
                found[name] = values
        return found

    @functools.cached_property
    def _equations(self) -> dict[Symbol, Expr]:
        """The parameters that a fact gives in terms of others, as ``K == M*N`` does."""
        given: dict[Symbol, Expr] = {}
        for fact in self.context.facts:
            for name, value in (fact.args, fact.args[::-1]) if isinstance(fact, sympy.Eq) else ():
                others = set(self.parameters).difference(given, [name])
                is_new = name not in given and not any(x.has(name) for x in given.values())
                if name in self.parameters and is_new and others.issuperset(value.free_symbols):
                    given[name] = write(total(read(value)))
        return given

    def windows(self, most: int) -> Iterator[Window]:
        """Ever larger ones, until a window has about `most` points."""
        free = [name for name in self.parameters if name not in self._equations]
        for radius in sorted({round(1.5**n) for n in range(24)}) if free else [1]:
            if radius ** len(free) > most:
                return
            box = {name: self._values[name][:radius] for name in free}
            grids = np.meshgrid(*box.values(), indexing="ij") if len(box) < 32 else box.values()
            columns = {name: np.ravel(grid) for name, grid in zip(box, grids, strict=True)}
            if not (count := math.prod(map(len, box.values()))):
                return
            try:
                points, clipped = self._filled(Iterations(columns, (count,)), most)
            except FusersymError:
                return
            bounds = [f"{x.min()} <= {name.name} <= {x.max()}" for name, x in box.items()]
            is_whole = not clipped and all(self._is_covered(name, x) for name, x in box.items())
            if len(points) or is_whole:
                yield Window(points, ", ".join([*bounds, *clipped]), is_whole)
            if clipped or is_whole:
                return

    def _is_covered(self, name: Symbol, values: Any) -> bool:
        low, high = self.context.simplifier.prover.intervals.of(read(name))
        is_short = low is not None and high is not None and high - low < _SCANNED - 1
        return is_short and len(values) == len(self._values[name])

    def at(self, sizes: Mapping[Symbol, int]) -> Iterations:
        """Every point at these values of the parameters."""
        return self._filled(Iterations(dict(sizes)), None)[0]

    def listed(self, sizes: Mapping[Symbol, int], most: int) -> Iterations | None:
        """The same, unless there are more than about `most`, or no end of them."""
        if not sizes.keys() >= {*self.parameters}:
            return None
        points, clipped = self._filled(Iterations(dict(sizes)), most)
        return None if clipped else points

    def _filled(self, points: Iterations, most: int | None) -> tuple[Iterations, list[str]]:
        """With the loops added, and what was cut from them to keep to about `most` points."""
        pending, clipped = [holding(x) for x in self.premises], list[str]()

        def filtered(found: Iterations) -> Iterations:
            for premise in [x for x in pending if x.free_symbols <= found.values.keys()]:
                pending.remove(premise)
                found = found.where(premise) if len(found) else found
            return found

        for name, value in self._equations.items():
            points = points if name in points.values else points.let(name, value)
        points = filtered(points)
        for n, (i, (low, high)) in enumerate(self.loops.items()):
            if i in points.values:
                continue
            if not len(points):
                return Iterations(dict.fromkeys(self.names, np.zeros(0, int)), (0,)), clipped
            length = int(np.max(value_of(high - low, points.values), initial=1))
            later = self._room([*self.loops.values()][n + 1 :], points, most or 1)
            if most and length > (room := max(most // len(points) // later, 2)):
                length = room
                clipped.append(f"the first {room:,} values of {i.name}")
            if length > 2**31:
                raise LaunchError(f"{i.name} has {length:,} values, which are too many to list.")
            step = sympy.Dummy(integer=True)
            points = filtered(points.over(step, range(length)).let(i, low + step))
        return points, clipped

    def _room(self, loops: list[tuple[Expr, Expr]], points: Iterations, most: int) -> int:
        """How many points to leave for the loops that are still to come."""
        share = round((most / len(points)) ** (1 / (len(loops) + 1)))
        lengths = [high - low for low, high in loops]
        known = [x for x in lengths if x.free_symbols <= points.values.keys()]
        longest = [int(np.max(value_of(x, points.values), initial=1)) for x in known]
        return math.prod(min(x, share) or 1 for x in longest) * max(share, 1) ** (
            len(lengths) - len(known)
        )

    def samples(
        self, count: int, largest: Iterable[int] = (4, 12, 40, 300, 5000)
    ) -> Iterator[Point]:
        """Seeded points of many sizes, often at the ends of their ranges. Some draws give none."""
        rng, tops = random.Random(0), list(largest)
        if not all(map(len, self._values.values())):
            return
        for n in range(count):
            top = tops[n % len(tops)]
            point = {s: int(x[rng.randrange(min(top, len(x)))]) for s, x in self._values.items()}
            try:
                point |= {name: value_of(x, point) for name, x in self._equations.items()}
                for i, ends in self.loops.items():
                    low, high = (value_of(x, point) for x in ends)
                    inside = rng.randrange(low, max(high, low + 1))
                    point[i] = rng.choice([low, high - 1, inside, inside])
            except FusersymError:
                continue
            if self.holds(sympy.true, point):
                yield point

    def least(self, points: Iterations, among: Any) -> Point:
        """Of the points where `among` is true, that with the least parameters, and then loops."""
        rows = np.flatnonzero(among)
        columns = {name: points[name][rows] for name in self.names}
        for names in (self.parameters, self.loops):
            weight = sum(
                (2 * abs(columns[s]) + (columns[s] < 0) for s in names), np.zeros(len(rows), int)
            )
            rows = np.flatnonzero(weight == weight.min())
            columns = {name: x[rows] for name, x in columns.items()}
        return {name: int(x[0]) for name, x in columns.items()}

    def shrunk(self, condition: Condition, point: Point) -> Point:
        """A point at which the condition still holds, with each value as near to 0 as was found."""
        for _ in range(4):
            before = point
            for name in self.names:
                step = abs(point[name])
                while step:
                    nearer = point | {name: point[name] - step * (1 if point[name] > 0 else -1)}
                    if step <= abs(point[name]) and self.holds(condition, nearer):
                        point = nearer
                    step //= 2
            if point == before:
                break
        return point
