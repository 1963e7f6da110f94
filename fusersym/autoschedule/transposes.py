"""Tiles for operands that lie in memory across their output."""

from dataclasses import dataclass, field

from fusersym.autoschedule.anchors import readers
from fusersym.autoschedule.memory_order import fastest_axes
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import power_of_two, real_axes, tile
from fusersym.ir import Elementwise, Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr
from fusersym.target import BANKS

THREADS = 256
SIDE = 64
#: With shorter rows than this, the few lines that a warp reads across stay in the cache anyway.
MIN_ROW = 16
#: So many tiles of 8-byte elements fit in the shared memory of any GPU.
MAX_OPERANDS = 2


@dataclass(frozen=True)
class Transposition:
    """Outputs of one shape, and their ``operands`` that are fastest along ``axis`` instead.

    A tile has ``height`` positions along that axis. It is loaded in vectors of ``load`` elements
    down its columns, and used in vectors of ``store`` elements along its rows.
    """

    shape: tuple[Expr, ...]
    axis: int
    operands: tuple[Tensor, ...]
    height: int
    load: int
    store: int
    reasons: Reasons = field(default_factory=dict, compare=False)

    def loops(self, s: Schedule, tensor: Tensor, threads: int, *, staged: bool) -> Schedule:
        width = SIDE * SIDE // self.height
        s = tiled(s, tensor, self.axis, self.height, width)
        lanes = self.load if staged else self.store
        if staged:
            s = s.reorder(tensor, {1: 2}).memory(tensor, "shared")
        s = s.split(tensor, 2, lanes)
        if staged and (groups := self.height // lanes) > 1:
            # Each band of rows is rotated by one more vector, so that a column meets every bank.
            band = min(max(self.store, BANKS // self.height), width // groups)
            s = s.split(tensor, 1, band).split(tensor, 1, groups)
            s = s.swizzle(tensor, "CyclicShift", 2, 4).merge(tensor, 1).merge(tensor, 1)
        s = tile(s.merge(tensor, 1), tensor, 1, "Unroll", [(threads, "TIDx")])
        return s.parallelize(tensor, -1, "Vectorize", where_legal=True)


def tiled(s: Schedule, tensor: Tensor, axis: int, height: int, width: int) -> Schedule:
    """``[BIDx, height, width]``: a block for each tile of ``axis`` and the last axis."""
    last = real_axes(tensor)[-1]
    s = s.split(tensor, last, width).split(tensor, axis, height)
    s = s.reorder(tensor, {axis + 1: -2, last + 2: -1})
    for axis in reversed(range(len(s.extents(tensor)) - 3)):
        s = s.merge(tensor, axis)
    return s.parallelize(tensor, 0, "BIDx")


def find(fusion: Fusion, problem: Problem, lanes: int) -> Transposition | None:
    """The inputs and views that the largest output reads in place, but that lie across it."""
    output = max(fusion.outputs, key=problem.elements)
    axes, fastest = real_axes(output), fastest_axes(fusion, problem)
    if len(axes) < 2 or (width := problem.value(output.extents[axes[-1]])) < MIN_ROW:
        return None

    def lies_across(tensor: Tensor) -> bool:
        computes = not fusion.is_input(tensor) and isinstance(
            fusion.definition(tensor), Elementwise
        )
        return (
            not computes
            and tensor.extents == output.extents
            and fastest.get(tensor, axes[-1]) != axes[-1]
        )

    def is_anchor(tensor: Tensor, table: dict[Tensor, bool]) -> bool:
        return fusion.is_output(tensor) or (
            lies_across(tensor) and bool(table) and all(table.values())
        )

    anchors = readers(fusion, is_anchor)
    found = [t for t in anchors if lies_across(t) and all(anchors[t].values())]
    # A view of a view is staged once, where it is read.
    found = [t for t in found if set(found).isdisjoint(anchors[t])]
    if not found:
        return None
    axis = fastest[found[0]]
    operands = tuple(t for t in found if fastest[t] == axis)[:MAX_OPERANDS]
    height, lanes = problem.value(output.extents[axis]), min(lanes, 8)
    load, store = (min(n & -n, lanes) for n in (height, width))
    reasons = {
        "axis": f"{fusion.names[found[0]]} is closest together in memory along it",
        "height": f"that axis has {height} positions, and a tile at most {SIDE}",
        "load": f"the widest vector, of up to {lanes}, that divides {height}",
        "store": f"the widest vector, of up to {lanes}, that divides a row of {width}",
    }
    height = min(power_of_two(height), SIDE)
    return Transposition(output.extents, axis, operands, height, load, store, reasons)


def reason(fusion: Fusion, found: Transposition | None) -> str:
    """Why there are tiles, or none."""
    if found is None:
        return f"no operand lies in memory across output rows of {MIN_ROW} or more"
    names = " and ".join(fusion.names[tensor] for tensor in found.operands)
    return f"the output's rows run across the memory of {names}"
