"""Interval arithmetic: the least and the greatest value of a formula, from those of its parts.

The ends of an interval are numbers or formulas. For ``0 <= j < 4`` and a size ``N``, numbers say
that ``N*j + 1`` is at least 1, and formulas that it lies from ``1`` to ``3*N + 1``. The prover
wants the first. A test that stands for a whole loop, or the width of an index, needs the second.

Bounds hold wherever the formula does not divide by zero. They need not be reached.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

from fusersym.symbolic.bridge import read
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.terms import (
    BITWISE,
    CONDITIONS,
    DIVISIONS,
    LARGEST_EXPONENT,
    ONE,
    ZERO,
    Atom,
    Poly,
    apply,
    constant,
    walk,
)

End = TypeVar("End", int, Poly)
Interval: TypeAlias = tuple[End | None, End | None]
"""The least and greatest value, with None where there is no bound."""
Ranges: TypeAlias = Mapping[Atom, Interval[Poly]]
"""The first and last value of each variable, neither of which may depend on that variable."""

SIZE = (ONE, None)
"""The range of a symbol that was given none."""


def distances(symbol: Atom, ranges: Ranges) -> list[Poly]:
    """How far a symbol lies inside each end of its range. None of these is negative."""
    first, last = ranges.get(symbol, SIZE)
    above = [] if first is None else [symbol.poly - first]
    return above if last is None else [*above, last - symbol.poly]


class Intervals(Generic[End]):
    """The rule for each operation. A subclass says how to compute with one kind of end."""

    _zero: End
    _one: End

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._known: dict[Atom, Interval[End]] = {}

    def _apply(self, op: Any, *ends: Any) -> End:
        """``//``, ``%``, ``min`` or ``max``."""
        raise NotImplementedError

    def _nonnegative(self, end: End) -> bool:
        """False means only that this is not known."""
        raise NotImplementedError

    def _all_bits(self, end: End) -> End:
        """A bound on the numbers that have no more bits than `end`, which is not negative."""
        raise NotImplementedError

    def _power(self, end: End) -> End | None:
        """Two to the power of `end`, which is not negative, unless that is huge."""
        raise NotImplementedError

    def of(self, x: Poly) -> Interval[End]:
        low: End | None = self._zero
        high: End | None = low
        for m, c in x.terms.items():
            a, b = self.of_atom(m[0]) if m else (self._one, self._one)
            for atom in m[1:]:
                a, b = self._product(a, b, *self.of_atom(atom))
            if c < 0:
                a, b = b, a
            low = None if low is None or a is None else low + a * c
            high = None if high is None or b is None else high + b * c
        return low, high

    def of_atom(self, atom: Atom) -> Interval[End]:
        known = self._known.get(atom)
        if known is None:
            known = self._known[atom] = self._derive(atom)
        return known

    def _derive(self, atom: Atom) -> Interval[End]:
        if atom.op == "symbol":
            first, last = self._ranges.get(atom, SIZE)
            return (
                None if first is None else self.of(first)[0],
                None if last is None else self.of(last)[1],
            )
        args = [self.of(arg) for arg in atom.args]
        lows, highs = zip(*args, strict=True)
        match atom.op:
            case "()":
                return args[0]
            case "min":
                return None if None in lows else self._pick("min", lows), self._pick("min", highs)
            case "max":
                return self._pick("max", lows), None if None in highs else self._pick("max", highs)
            case "if":
                return self._union(*args[1:])
            case "2**":
                low, high = (
                    None if end is None else self._power(self._apply("max", end, self._zero))
                    for end in args[0]
                )
                return self._one if low is None else low, high
            case op if op in BITWISE:
                return functools.reduce(functools.partial(self._bitwise, op), args)
            case "truncdiv" | "truncmod":
                return self._truncated(atom.op, *args)
            case op if op in DIVISIONS:
                return self._division(op, *args)
        return (self._zero, self._one) if atom.op in CONDITIONS else (None, None)

    def _bitwise(self, op: str, x: Interval[End], y: Interval[End]) -> Interval[End]:
        unsigned = [z for z in (x, y) if z[0] is not None and self._nonnegative(z[0])]
        if op == "&" and unsigned:
            return self._zero, self._pick("min", (high for _, high in unsigned))
        if len(unsigned) == 2:
            top = None if None in (x[1], y[1]) else self._pick("max", (x[1], y[1]))
            low = self._pick("max", (x[0], y[0])) if op == "|" else self._zero
            return low, None if top is None else self._all_bits(top)
        top = self._magnitude(x, y)
        return (None, None) if top is None else (-self._all_bits(top) - 1, self._all_bits(top))

    def _truncated(self, op: str, x: Interval[End], d: Interval[End]) -> Interval[End]:
        """Towards zero is upwards below it, and downwards above it."""
        low, high = self._union(x, (self._zero, self._zero))
        if op == "truncmod":
            top = self._magnitude(d)
            top = None if top is None else self._apply("max", top - 1, self._zero)
            return self._pick("max", (low, None if top is None else -top)), self._pick(
                "min", (high, top)
            )
        if d[0] is None or not self._nonnegative(d[0] - 1):
            return self._division("//", x, d)
        return _negated(self._quotient(_negated((low, high)), d[0], d[1]))[0], self._quotient(
            (low, high), d[0], d[1]
        )[1]

    def _union(self, *xs: Interval[End]) -> Interval[End]:
        lows, highs = zip(*xs, strict=True)
        return (
            None if None in lows else self._pick("min", lows),
            None if None in highs else self._pick("max", highs),
        )

    def _product(self, a: End | None, b: End | None, c: End | None, d: End | None) -> Interval[End]:
        """Of a factor from `a` to `b`, and one from `c` to `d`."""
        if a is None or c is None:
            return None, None
        if self._nonnegative(a) and self._nonnegative(c):
            return a * c, None if b is None or d is None else b * d
        if b is None or d is None:
            return None, None
        corners = a * c, a * d, b * c, b * d
        return self._apply("min", *corners), self._apply("max", *corners)

    def _division(self, op: str, x: Interval[End], d: Interval[End]) -> Interval[End]:
        (low, high), (least, most) = x, d
        if least is None or not self._nonnegative(least - 1):
            # Whatever the signs, a remainder is less than its divisor in magnitude, and a quotient
            # is no greater than its dividend.
            top = self._magnitude(d if op == "%" else x)
            return (None, None) if top is None else (-top, top)
        if op == "%":
            first, last = self._quotient(x, least, most) if least == most else (None, None)
            if first is not None and first == last:  # It never wraps.
                return self._apply("%", low, least), self._apply("%", high, least)
            return self._zero, None if most is None else most - 1
        down = self._quotient(x, least, most)
        if op == "//":
            return down
        up = _negated(self._quotient(_negated(x), least, most))
        return up if op == "ceildiv" else (up[0], down[1])

    def _quotient(self, x: Interval[End], least: End, most: End | None) -> Interval[End]:
        """Of ``x // d``, for a positive `d`. A huge one leaves 0, or -1 of a negative `x`."""

        def extreme(op: str, end: End | None) -> End | None:
            if end is None:
                return None
            if most is not None:
                return self._apply(op, self._apply("//", end, least), self._apply("//", end, most))
            limit = self._zero if self._nonnegative(end) else -self._one
            return self._apply(op, self._apply("//", end, least), limit)

        return extreme("min", x[0]), extreme("max", x[1])

    def _pick(self, op: str, ends: Iterable[End | None]) -> End | None:
        """The ``min`` or ``max`` of those ends that exist."""
        finite = [end for end in ends if end is not None]
        return self._apply(op, *finite) if finite else None

    def _magnitude(self, *xs: Interval[End]) -> End | None:
        ends = [end for x in xs for end in (x[1], _negated(x)[1])]
        return None if None in ends else self._pick("max", ends)


class NumericIntervals(Intervals[int]):
    """Numbers, from `ranges` and from those facts ``0 <= f`` that are about a single atom."""

    _zero, _one = 0, 1

    def __init__(self, ranges: Ranges, facts: Iterable[Poly] = ()) -> None:
        super().__init__(ranges)
        self._stated: dict[Atom, list[Interval[int]]] = {}
        for fact in facts:
            if len(fact.atoms) == 1 and (c := fact.coefficient(fact.atoms[0])).is_constant:
                slack = fact.offset // abs(c.offset)
                bound = (-slack, None) if c.offset > 0 else (None, slack)
                self._stated.setdefault(fact.atoms[0], []).append(bound)

    @classmethod
    def within(cls, ends: Mapping[Any, tuple[int, int]]) -> NumericIntervals:
        """For SymPy symbols, each with its first and last value."""
        return cls(
            {read(name).atoms[0]: (constant(a), constant(b)) for name, (a, b) in ends.items()}
        )

    def peak(self, root: Poly) -> int | None:
        """A bound on the magnitude of all that is computed, partial sums and products included."""
        atoms = walk(root)
        ends = {atom: self.of_atom(atom) for atom in atoms}
        if any(None in pair for pair in ends.values()):
            return None
        most = {atom: max(1, *(abs(end or 0) for end in pair)) for atom, pair in ends.items()}
        sums = root, *(operand for atom in atoms for operand in atom.args)
        return max(
            sum(abs(c) * math.prod(most[a] for a in m) for m, c in x.terms.items()) for x in sums
        )

    def at_least(self, x: Poly, least: int) -> bool:
        low = self.of(x)[0]
        return low is not None and low >= least

    def _derive(self, atom: Atom) -> Interval[int]:
        if atom not in self._stated:
            return super()._derive(atom)
        lows, highs = zip(super()._derive(atom), *self._stated[atom], strict=True)
        return self._pick("max", lows), self._pick("min", highs)

    def _apply(self, op: Any, *ends: int) -> int:
        if op in DIVISIONS:  # A divisor can end at 0 only if its interval is empty.
            return DIVISIONS[op](ends[0], ends[1] or 1)
        return (min if op == "min" else max)(ends)

    def _nonnegative(self, end: int) -> bool:
        return end >= 0

    def _all_bits(self, end: int) -> int:
        return 2 ** end.bit_length() - 1

    def _power(self, end: int) -> int | None:
        return 2**end if end <= LARGEST_EXPONENT else None


class SymbolicIntervals(Intervals[Poly]):
    """Formulas without the variables in `ranges`. All that is free of those is its own bound."""

    _zero, _one = ZERO, ONE

    def __init__(self, ranges: Ranges, nonnegative: Callable[[Poly], bool]) -> None:
        super().__init__(ranges)
        self._loops, self._proves = Loops(ranges), nonnegative

    def _derive(self, atom: Atom) -> Interval[Poly]:
        return super()._derive(atom) if self._loops.varies(atom) else (atom.poly, atom.poly)

    def _apply(self, op: Any, *ends: Poly) -> Poly:
        return apply(op, *ends)

    def _nonnegative(self, end: Poly) -> bool:
        return end.offset >= 0 if end.is_constant else self._proves(end)

    def _all_bits(self, end: Poly) -> Poly:
        return end * 2

    def _power(self, end: Poly) -> Poly:
        return apply("2**", end)


def _negated(x: Interval[End]) -> Interval[End]:
    return None if x[1] is None else -x[1], None if x[0] is None else -x[0]
