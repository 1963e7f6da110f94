"""The operands that lie in memory across their output, and plain tiles for them."""

from collections.abc import Callable
from typing import NamedTuple

from fusersym.autoschedule.anchors import readers
from fusersym.autoschedule.memory_order import fastest_axes
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import real_axes
from fusersym.ir import Elementwise, Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr

#: With shorter rows than this, the few lines that a row reads across stay in the cache anyway.
MIN_ROW = 16


class Transposition(NamedTuple):
    """Outputs of one shape, and their ``operands`` that are fastest along ``axis`` instead."""

    shape: tuple[Expr, ...]
    axis: int
    operands: tuple[Tensor, ...]


def tiled(s: Schedule, tensor: Tensor, axis: int, height: int, width: int) -> Schedule:
    """``[BIDx, height, width]``: a block for each tile of ``axis`` and the last axis."""
    last = real_axes(tensor)[-1]
    s = s.split(tensor, last, width).split(tensor, axis, height)
    s = s.reorder(tensor, {axis + 1: -2, last + 2: -1})
    for axis in reversed(range(len(s.extents(tensor)) - 3)):
        s = s.merge(tensor, axis)
    return s.parallelize(tensor, 0, "BIDx")


def find(fusion: Fusion, problem: Problem) -> Transposition | None:
    """Those of the largest output, if its rows are long."""
    output = max(fusion.outputs, key=problem.elements)
    axes, fastest = real_axes(output), fastest_axes(fusion, problem)
    if len(axes) < 2 or problem.value(output.extents[axes[-1]]) < MIN_ROW:
        return None
    found = operands_across(fusion, output, lambda x: fastest.get(x, axes[-1]) != axes[-1])
    return Transposition(output.extents, fastest[found[0]], found) if found else None


def operands_across(
    fusion: Fusion, output: Tensor, is_across: Callable[[Tensor], bool]
) -> tuple[Tensor, ...]:
    """The inputs and views that are read in place by outputs of one shape, but lie across them."""

    def lies_across(tensor: Tensor) -> bool:
        computes = not fusion.is_input(tensor) and isinstance(
            fusion.definition(tensor), Elementwise
        )
        return not computes and tensor.extents == output.extents and is_across(tensor)

    def is_anchor(tensor: Tensor, table: dict[Tensor, bool]) -> bool:
        return fusion.is_output(tensor) or (
            lies_across(tensor) and bool(table) and all(table.values())
        )

    anchors = readers(fusion, is_anchor)
    found = [t for t in anchors if lies_across(t) and all(anchors[t].values())]
    # A view of a view is staged once, where it is read.
    return tuple(t for t in found if set(found).isdisjoint(anchors[t]))


def reason(fusion: Fusion, operands: tuple[Tensor, ...]) -> str:
    """Why there are tiles, or none."""
    if not operands:
        return "no operand lies in memory far across the output's rows"
    names = " and ".join(fusion.names[tensor] for tensor in operands)
    return f"the output's rows run across the memory of {names}"
