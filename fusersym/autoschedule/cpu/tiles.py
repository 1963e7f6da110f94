"""Tiles on a CPU, for operands that go through memory in another order than their output.

The output's axes are unfolded as the operands' are, so that no index needs a division. LLVM makes
no vector code of a loop whose stride is unknown, so a square tile is first copied as it lies.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.memory_order import Strided, Unfolding, walks
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange
from fusersym.autoschedule.transposes import operands_across, unfold, with_tiles
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr

#: The side of a square tile. If an axis is shorter than ``SHORT``, its tiles are ``LONG`` instead.
SQUARE, SHORT, LONG = 64, 16, 512


@dataclass(frozen=True)
class CpuTiles:
    """Tiles for the outputs of one shape, whose ``operands`` may be ``copied`` first.

    A tile has ``height`` positions of the operands' fastest axis, and ``width`` of the output's.
    If those are one axis, it is just a piece of a row.
    """

    shape: tuple[Expr, ...]
    operands: tuple[Tensor, ...]
    axes: Unfolding
    copied: bool
    height: int
    width: int
    reasons: Reasons = field(default_factory=dict, compare=False)

    def anchored(self, fusion: Fusion) -> tuple[Schedule, set[Tensor]]:
        """The anchors, and the copies among them. A reshape is recomputed even as an output."""
        s, copies = with_tiles(fusion, self.operands if self.copied else ())
        return anchor(s, copies, lambda site: None if site in copies else site.extents)[0], copies

    def loops(self, s: Schedule, tensor: Tensor, *, is_copy: bool) -> Schedule:
        """``[BIDx, height, width]``. A copy, and a narrow tile, have the height inside."""
        s = unfold(s, tensor, self.axes)
        count = len(s.extents(tensor))
        down, sides = count - len(self.axes.groups) + self.axes.order[-1], [[count]]
        s = s.split(tensor, -1, self.width)
        if down != count - 1:
            s, sides = s.split(tensor, down, self.height), [[down + 1], [count + 1]]
        sides = sides[::-1] if is_copy or self.width < self.height else sides
        blocks = [k for k in range(len(s.extents(tensor))) if [k] not in sides]
        return arrange(s, tensor, [blocks, *sides]).parallelize(tensor, 0, "BIDx")


def find(fusion: Fusion, problem: Problem) -> CpuTiles | None:
    """Tiles for the inputs and views that the largest output reads in place, but out of order."""
    output = max(fusion.outputs, key=problem.elements)
    found = walks(fusion, problem) if problem.elements(output) > 1 else {}

    def is_out_of_order(_: Tensor, axes: Unfolding, array: Strided) -> bool:
        return bool(axes.splits) or _lies_across(array)

    if not (across := operands_across(fusion, problem, output, found, is_out_of_order)):
        return None
    operands, axes, array = across
    down, along = array.sizes[axes.order[-1]], array.sizes[-1]
    # A write to an argument is one operation, with no value of its own to copy.
    is_written = any(fusion.is_output(x) and x not in fusion.new_outputs for x in operands)
    copied = _lies_across(array) and min(down, along) >= SHORT and not is_written
    height, width = (LONG, SHORT) if along < min(down, SHORT) else (SHORT, LONG)
    height, width = (SQUARE, SQUARE) if copied else (height, width)
    reasons = {
        "copied": f"it pays if the operands lie across the output, for {SHORT} or more each way",
        "height": f"the operands' fastest axis has {down:,} positions",
        "width": f"the output's has {along:,}",
    }
    return CpuTiles(output.extents, operands, axes, copied, height, width, reasons)


def _lies_across(array: Strided) -> bool:
    """Whether its last axis moves through memory, but is not its fastest."""
    return any(array.strides[-1:]) and array.order[-1] != max(array.order)
