"""A few points at which all that is known holds.

A claim that fails at one of them needs no attempt at a proof, and a quotient that is the same at
all of them is worth one. Samples only steer the search: no result rests on them.
"""

from __future__ import annotations

import copy
import functools
import math
import operator
import zlib
from collections.abc import Iterable, Sequence

from fusersym.symbolic.intervals import SIZE, NumericIntervals, Ranges, distances
from fusersym.symbolic.simplifier.equations import Equation
from fusersym.symbolic.terms import (
    BITWISE,
    DIVISIONS,
    LARGEST_EXPONENT,
    RELATIONS,
    Atom,
    Poly,
    by_key,
    walk,
)

# At each point: the most by which a size exceeds 1, and where a loop variable is in its range.
_POINTS = (
    (0, "first"), (0, "last"), (3000, "first"), (3000, "last"),
    (6, "either"), (40, "either"), (6, "any"), (40, "any"), (3000, "any"),
)  # fmt: skip
Values = Sequence[int]


class Samples:
    """The value of any polynomial at each point."""

    def __init__(
        self,
        ranges: Ranges,
        equations: Sequence[Equation],
        facts: Sequence[Poly],
        bounds: NumericIntervals,
    ) -> None:
        self._ranges, self._bounds = ranges, bounds
        self._values: dict[Atom, Values] = {}
        self._defined = {e.pivot[0]: e.value for e in equations if e.defines_symbol}
        self._divisors: dict[Atom, list[Poly]] = {}
        self._least: dict[Atom, int] = {}
        for exact in (e.quotient for e in equations if e.quotient):
            first, *others = walk(exact.args[0])
            inner = [a.args[1] for a in others if a.op in DIVISIONS]
            self._divisors.setdefault(first, []).append(math.prod(inner, start=exact.args[1]))
            # Facts about a multiple are kept as facts about its quotient.
            is_plain = exact.args[0] == first.poly and exact.args[1].is_constant
            if is_plain and (low := bounds.of_atom(exact)[0]) is not None:
                self._least[first] = low * exact.args[1].offset
        claims = [*facts, *(e.gap * sign for e in equations for sign in (1, -1))]
        self._valid = self._drawn(claims)
        if not self._valid:
            # Facts on the multiples of sums are seldom met by chance, so every size becomes one.
            quotients = (a.args for a in walk(*claims) if a.op in DIVISIONS)
            for x, d in (pair for pair in quotients if pair[1].is_constant):
                for size in (a for a in walk(x) if a.op == "symbol" and a not in ranges):
                    self._divisors.setdefault(size, []).append(d)
            self._values = {}
            self._valid = self._drawn(claims)

    def _drawn(self, claims: Sequence[Poly]) -> list[int]:
        """Gives each variable its values, and finds the points at which all is as claimed."""
        claims = list(claims)
        for variable in sorted({*self._ranges, *self._defined, *self._divisors}, key=by_key):
            claims += distances(variable, self._ranges)
            self._of_atom(variable)
        return self._satisfying(range(len(_POINTS)), claims)

    def where(self, facts: Iterable[Poly]) -> Samples:
        """The points at which each of `facts` is at least zero too."""
        fewer = copy.copy(self)
        fewer._valid = self._satisfying(self._valid, facts)
        return fewer

    def refute(self, x: Poly) -> bool:
        """Whether `x` is negative at some point."""
        values = self._of(x)
        return any(values[n] < 0 for n in self._valid)

    def quotient(self, x: Poly, d: Poly) -> int | None:
        """The only constant that ``x // d`` might be."""
        xs, ds = self._of(x), self._of(d)
        seen = {xs[n] // ds[n] for n in self._valid if ds[n]} or {0}
        return seen.pop() if len(seen) == 1 else None

    def _satisfying(self, points: Iterable[int], claims: Iterable[Poly]) -> list[int]:
        values = [self._of(claim) for claim in claims]
        return [n for n in points if all(value[n] >= 0 for value in values)]

    def _of(self, x: Poly) -> Values:
        columns = [[x.offset] * len(_POINTS)]
        for m, c in x.terms.items():
            if m:
                column: Iterable[int] = self._of_atom(m[0])
                for atom in m[1:]:
                    column = map(operator.mul, column, self._of_atom(atom))
                columns.append([c * value for value in column])
        return list(map(sum, zip(*columns, strict=True)))

    def _of_atom(self, atom: Atom) -> Values:
        values = self._values.get(atom)
        if values is None:
            if atom in self._defined or atom in self._divisors:
                self._values[atom] = [1] * len(_POINTS)  # in case the facts refer to each other
            values = self._values[atom] = self._compute(atom)
        return values

    def _compute(self, atom: Atom) -> Values:
        if atom.op == "symbol":
            return self._of(self._defined[atom]) if atom in self._defined else self._draw(atom)
        rows = zip(*map(self._of, atom.args), strict=True)
        if atom.op in DIVISIONS:
            return [DIVISIONS[atom.op](x, d or 1) for x, d in rows]
        if atom.op in BITWISE:
            return [functools.reduce(BITWISE[atom.op], row) for row in rows]
        if atom.op in RELATIONS:
            return [RELATIONS[atom.op](x, y) for x, y in rows]
        if atom.op == "if":
            return [a if test else b for test, a, b in rows]
        if atom.op == "2**":
            return [2 ** min(max(k, 0), LARGEST_EXPONENT) for (k,) in rows]
        return list(map(max if atom.op in ("max", "or") else min, rows))

    def _draw(self, symbol: Atom) -> Values:
        first, last = (None if x is None else self._of(x) for x in self._ranges.get(symbol, SIZE))
        least, most = self._bounds.of_atom(symbol)
        divisors = [self._of(d) for d in self._divisors.get(symbol, ())]
        values = []
        for n, ((spread, place), drawn) in enumerate(
            zip(_POINTS, _random_numbers(symbol.key[1]), strict=True)
        ):
            known = first[n] if first else None, least, self._least.get(symbol)
            lows = [x for x in known if x is not None]
            highs = [x for x in (last[n] if last else None, most) if x is not None]
            step = math.lcm(*(d[n] or 1 for d in divisors))
            reach = step * (drawn % (spread + 1))
            if lows and highs:
                low, high = max(lows), min(highs)
                if place == "any":
                    value = low + drawn % max(high - low + 1, 1)
                else:
                    value = high if place == "last" or (place == "either" and drawn & 1) else low
            elif lows or highs:
                value = max(lows) + reach if lows else min(highs) - reach
            else:
                value = reach if drawn & 1 else -reach
            value += -value % step
            values.append(value - step if highs and value > min(highs) else value)
        return values


def _random_numbers(name: str) -> list[int]:
    """Random numbers for a symbol, the same in every process."""
    seeds = (zlib.crc32(f"{n} {name}".encode(errors="replace")) for n in range(len(_POINTS)))
    return [seed * seed >> 12 for seed in seeds]
