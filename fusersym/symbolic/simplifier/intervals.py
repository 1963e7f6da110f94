"""Numeric bounds of polynomials, by interval arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fusersym.symbolic.terms import ONE, Atom, Poly

Bound: TypeAlias = int | None
Interval: TypeAlias = tuple[Bound, Bound]
"""The least and greatest value, with None where there is no bound."""
Ranges: TypeAlias = Mapping[Atom, tuple[Poly | None, Poly | None]]
"""The first and last value of each variable, neither of which may depend on that variable."""

SIZE = (ONE, None)
"""The range of a symbol that was given none."""


class Intervals:
    """Bounds from `ranges`, and from those facts ``0 <= f`` that are about a single atom."""

    def __init__(self, ranges: Ranges, facts: Iterable[Poly]) -> None:
        self._ranges = ranges
        self._known: dict[Atom, Interval] = {}
        self._stated: dict[Atom, list[Interval]] = {}
        for fact in facts:
            if len(fact.atoms) == 1 and (c := fact.coefficient(fact.atoms[0])).is_constant:
                slack = fact.offset // abs(c.offset)
                bound = (-slack, None) if c.offset > 0 else (None, slack)
                self._stated.setdefault(fact.atoms[0], []).append(bound)

    def of(self, x: Poly) -> Interval:
        low: Bound = 0
        high: Bound = 0
        for m, c in x.terms.items():
            a, b = self.of_atom(m[0]) if m else (1, 1)
            for atom in m[1:]:
                a, b = _product((a, b), self.of_atom(atom))
            if c < 0:
                a, b = b, a
            low = None if low is None or a is None else low + c * a
            high = None if high is None or b is None else high + c * b
        return low, high

    def at_least(self, x: Poly, least: int) -> bool:
        low = self.of(x)[0]
        return low is not None and low >= least

    def of_atom(self, atom: Atom) -> Interval:
        known = self._known.get(atom)
        if known is None:
            lows, highs = zip(self._derive(atom), *self._stated.get(atom, ()), strict=True)
            known = self._known[atom] = (
                max(_finite(lows), default=None),
                min(_finite(highs), default=None),
            )
        return known

    def _derive(self, atom: Atom) -> Interval:
        if atom.op == "symbol":
            first, last = self._ranges.get(atom, SIZE)
            return (
                None if first is None else self.of(first)[0],
                None if last is None else self.of(last)[1],
            )
        args = [self.of(arg) for arg in atom.args]
        match atom.op:
            case "()":
                return args[0]
            case "min":
                return _least(args)
            case "max":
                return _negated(_least([_negated(arg) for arg in args]))
            case "^" if all(low is not None and low >= 0 for low, _ in args):
                highs = _finite(high for _, high in args)  # no bit is set above the highest
                return 0, 2 ** max(highs).bit_length() - 1 if len(highs) == 2 else None
            case "//" | "/" | "ceildiv" | "%" if args[1][0] is not None and args[1][0] > 0:
                x, (d_low, d_high) = args[0], (args[1][0], args[1][1])
                if atom.op == "%":
                    return 0, None if d_high is None else d_high - 1
                down = _quotient(x, d_low, d_high)
                up = _negated(_quotient(_negated(x), d_low, d_high))
                return {"//": down, "ceildiv": up, "/": (up[0], down[1])}[atom.op]
        return None, None


def _finite(bounds: Iterable[Bound]) -> list[int]:
    return [bound for bound in bounds if bound is not None]


def _negated(x: Interval) -> Interval:
    return None if x[1] is None else -x[1], None if x[0] is None else -x[0]


def _least(xs: list[Interval]) -> Interval:
    lows, highs = zip(*xs, strict=True)
    return None if None in lows else min(lows), min(_finite(highs), default=None)


def _product(x: Interval, y: Interval) -> Interval:
    (a, b), (c, d) = x, y
    if a is not None and c is not None:
        if b is not None and d is not None:
            corners = (a * c, a * d, b * c, b * d)
            return min(corners), max(corners)
        if a >= 0 and c >= 0:
            return a * c, None
    return None, None


def _quotient(x: Interval, d_low: int, d_high: Bound) -> Interval:
    """Bounds of ``x // d``, for a positive `d`."""

    def by_greatest(value: int) -> int:
        return -(value < 0) if d_high is None else value // d_high

    low, high = x
    return (
        None if low is None else min(low // d_low, by_greatest(low)),
        None if high is None else max(high // d_low, by_greatest(high)),
    )
