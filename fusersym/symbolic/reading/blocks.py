"""Triton's blocks. A formula gives one element of a block, by its position along each axis.

That position is a *lane*. It is a variable, named as Triton would write it: ``tl.arange(0, B)``
for the last axis, and ``tl.arange(0, B)[:, None]`` for the one before.
"""

from dataclasses import replace

from fusersym.symbolic.bridge import read, write
from fusersym.symbolic.functions import symbol
from fusersym.symbolic.reading.integers import Arithmetic, Value
from fusersym.symbolic.terms import Atom, Poly, transform
from fusersym.symbolic.text.printer import Printer


class Blocks:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.extents: dict[Atom, Poly] = {}
        """Of each lane."""

    def arange(self, start: Value, end: Value) -> Value:
        lane = self._lane(end.number - start.number, 0)
        return self.arithmetic.binary("+", start, Value(lane, lanes=frozenset({(lane, 0)})))

    def with_axes(self, value: Value, kept: list[bool]) -> Value:
        """``value[:, None]``, where `kept` tells which axes of the result are the value's own."""
        places = [n for n, is_kept in enumerate(reversed(kept)) if is_kept]
        lanes = value.lanes or ({(value.formula, 0)} if places and value.formula.atoms else set())
        if any(axis >= len(places) for _, axis in lanes):
            self.arithmetic.fail("This block has more axes. Write : for each of them")
        renamed = {
            lane.atom: self._lane(self.extents[lane.atom], places[axis])
            for lane, axis in lanes
            if lane.atom is not None and lane.atom in self.extents
        }
        needs = (x._replace(condition=transform(x.condition, renamed)) for x in value.needs)
        moved = ((transform(lane, renamed), places[axis]) for lane, axis in lanes)
        return replace(
            value,
            formula=transform(value.formula, renamed),
            needs=frozenset(needs),
            lanes=frozenset(moved),
            unwrapped=None,
        )

    def _lane(self, extent: Poly, axis: int) -> Poly:
        subscript = f"[:{', None' * axis}]" * bool(axis)
        lane = read(symbol(f"tl.arange(0, {Printer().print(write(extent))}){subscript}"))
        self.extents[lane.atoms[0]] = extent
        return lane
