"""The operands that lie in memory across their output."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from fusersym.autoschedule.anchors import readers
from fusersym.autoschedule.memory_order import Strided, Unfolding, Walks, unfolded
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import arrange, cache_outputs, fresh_name
from fusersym.ir import Elementwise, Fusion, Tensor
from fusersym.schedule import Schedule


class Across(NamedTuple):
    """Operands that unfold alike, and how the first goes through memory."""

    operands: tuple[Tensor, ...]
    axes: Unfolding
    array: Strided


def operands_across(
    fusion: Fusion,
    problem: Problem,
    output: Tensor,
    found: Walks,
    test: Callable[[Tensor, Unfolding, Strided], bool],
) -> Across | None:
    """Those that pass a test of how they unfold, if they do so as the first does."""
    own = cache(lambda x: unfolded(found[x], problem))
    if not (passed := _read_in_place(fusion, output, lambda x: x in found and test(x, *own(x)))):
        return None
    axes, array = own(passed[0])
    return Across(tuple(x for x in passed if own(x)[0] == axes), axes, array)


def unfold(s: Schedule, tensor: Tensor, axes: Unfolding) -> Schedule:
    """End a tensor's loops with one for each of those axes."""
    for axis, factor in axes.splits:
        s = s.split(tensor, axis, factor)
    return arrange(s, tensor, axes.groups)


def with_tiles(fusion: Fusion, operands: Iterable[Tensor]) -> tuple[Schedule, set[Tensor]]:
    """Each output is computed apart and copied out, and each operand is copied to a tile."""
    s, tiles = cache_outputs(Schedule(fusion)), set[Tensor]()
    for x in operands:
        # A view that is itself an output is now a copy of its value.
        x = s.fusion.producers(x)[0] if s.fusion.is_output(x) else x
        s = s.cache_after(x, name := fresh_name(s, x, "tile"))
        tiles.add(s.fusion[name])
    return s, tiles


def _read_in_place(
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
    # What is computed from an output does not load that, but reads its tile again.
    tiled = {*found}
    last = readers(fusion, lambda x, _: x in tiled or not fusion.consumers(x))
    found = [t for t in found if all(last[t].values())]
    # A view of a view is staged once, where it is read.
    return tuple(t for t in found if set(found).isdisjoint(anchors[t]))


def reason(fusion: Fusion, operands: tuple[Tensor, ...]) -> str:
    """Why there are tiles, or none."""
    if not operands:
        return "no operand lies in memory far across the output's rows"
    names = " and ".join(fusion.names[tensor] for tensor in operands)
    return f"the output's rows run across the memory of {names}"
