"""Tiles in shared memory, which threads fill in one order and use in the output's.

A tile is a box. It has the whole of each short axis, and a part of at most two long ones. Threads
go through it as one flat run, so that a short or odd side leaves none idle, and a vector may cross
from row to row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fusersym.autoschedule.memory_order import Unfolding
from fusersym.autoschedule.problem import Reasons
from fusersym.autoschedule.steps import arrange, tile
from fusersym.autoschedule.transposes import unfold
from fusersym.ir import Tensor, compute_type
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr
from fusersym.target import WARP

#: The most that the tiles of a block hold, which with their padding fits on any GPU.
MOST_BYTES = 48 << 10
MAX_OPERANDS = 2


@dataclass(frozen=True)
class Tiles:
    """Tiles for the outputs of one shape, through which their ``operands`` go.

    A tile has all of the ``whole`` axes of the unfolded shape. Of the others it has ``height``
    positions of the operands' fastest, and ``width`` of the output's. Each thread has a ``share``
    of it, which it loads in vectors of ``load`` elements, and uses in vectors of ``store``.
    """

    shape: tuple[Expr, ...]
    operands: tuple[Tensor, ...]
    axes: Unfolding
    whole: frozenset[int]
    height: int
    width: int
    share: int
    load: int
    store: int
    padded: bool = False
    facts: tuple[Condition, ...] = ()
    reasons: Reasons = field(default_factory=dict, compare=False)

    def filling(self, s: Schedule, tensor: Tensor) -> Schedule:
        """The loops of a tile itself, in the order of its operand's memory."""
        s = self._boxed(s, tensor, [self.axes.order])
        s = self._spread(s, tensor, self.load).memory(tensor, "shared")
        return s.pad(tensor, -1 - (self.load > 1), 1) if self.padded else s

    def using(self, s: Schedule, tensor: Tensor) -> Schedule:
        """The loops of an output, or of another tensor of its shape."""
        return self._spread(self._boxed(s, tensor, [sorted(self.axes.order)]), tensor, self.store)

    def _spread(self, s: Schedule, tensor: Tensor, lanes: int) -> Schedule:
        """Each warp takes a stretch of the tile, in several steps."""
        parts = [(self.share // lanes, "Unroll"), (WARP, "TIDx"), (lanes, "Vectorize")]
        return tile(s, tensor, 1, "TIDy", parts)

    def _boxed(self, s: Schedule, tensor: Tensor, runs: Sequence[Sequence[int]]) -> Schedule:
        """A block for each tile, and then a loop for each run of axes that the tile has any of."""
        s = unfold(s, tensor, self.axes)
        cut = sides(self.axes.order, self.whole, self.height, self.width)
        position = len(s.extents(tensor)) - len(self.axes.groups)
        outside, inside = [*range(position)], {}
        for axis in range(len(self.axes.groups)):
            if axis not in self.whole:
                s = s.split(tensor, position, cut[axis]) if axis in cut else s
                outside.append(position)
                position += 1
            if axis in self.whole or axis in cut:
                inside[axis] = position
                position += 1
        s = arrange(s, tensor, [outside, *([inside[k] for k in x if k in inside] for x in runs)])
        return s.parallelize(tensor, 0, "BIDx")


def sides(order: Sequence[int], whole: frozenset[int], height: int, width: int) -> dict[int, int]:
    """How many positions a tile has of each axis that it cuts."""
    cut = [axis for axis in order if axis not in whole]
    found = dict.fromkeys(cut, 1) | {cut[-1]: height}
    found[max(cut)] *= width
    return {axis: side for axis, side in found.items() if side > 1}


def most_elements(operands: Sequence[Tensor]) -> int:
    return MOST_BYTES // sum(compute_type(x.dtype).itemsize for x in operands)
