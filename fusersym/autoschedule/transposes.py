"""The operands that lie in memory across their output."""

from collections.abc import Callable

from fusersym.autoschedule.anchors import readers
from fusersym.ir import Elementwise, Fusion, Tensor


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
