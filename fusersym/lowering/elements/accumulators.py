"""Where a fold keeps its partial result, and the moves that change it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fusersym.ir import DType, Fold
from fusersym.kernel_ir import Accumulate, Block, Value
from fusersym.lowering.memory.buffers import Place, load


def carried(fold: Fold, types: Sequence[DType]) -> dict[int, DType]:
    """The parts of a state of these types that have totals in a long run, with the totals' types.

    The total of a count is a float copy, which saves converting it for each element.
    """
    found = {k: types[k] for k in fold.sums if types[k].kind == "f"}
    return found | {fold.count: types[0]} if found and fold.count is not None else found


@dataclass(frozen=True)
class Accumulator:
    """A place for each part of a fold's state and, while running sums carry, for their totals."""

    fold: Fold
    places: Sequence[Place]
    totals: Sequence[Place] = ()

    def with_totals(self, beside: Callable[[str, DType], Place]) -> "Accumulator":
        """This accumulator, with new registers for its sums to carry into."""
        types = carried(self.fold, [buffer.dtype for buffer, _ in self.places])
        totals = [beside(f"{self.places[k][0].name}_total", t) for k, t in types.items()]
        return replace(self, totals=totals)

    def reset(self) -> Block:
        return replace(self, totals=())._move("reset")

    def take(self, operands: Sequence[Value]) -> Block:
        return self._move("take", operands)

    def merge(self, partials: Sequence[Value]) -> Block:
        return self._move("merge", partials)

    def clear(self) -> Block:
        return self._move("clear") if self.totals else ()

    def carry(self) -> Block:
        return self._move("carry") if self.totals else ()

    def settle(self) -> Block:
        return self._move("settle") if self.totals or self.fold.residue is not None else ()

    def _move(self, move: Any, operands: Sequence[Value] = ()) -> Block:
        state, totals = (tuple(load(*x) for x in places) for places in (self.places, self.totals))
        return (Accumulate(move, self.fold, state, totals, tuple(operands)),)
