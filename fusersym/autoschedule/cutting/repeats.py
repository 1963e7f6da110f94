"""One view in the place of several that are the same, so that a kernel can keep what they read."""

from fusersym.autoschedule.cutting.rewriting import Replacement, rewritten
from fusersym.autoschedule.cutting.values import Values
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Operation, Rearrange, Remap
from fusersym.ir.views import is_view


@cached_on_argument
def without_repeated_views(fusion: Fusion) -> Fusion:
    moving = (x for x in fusion.operations if isinstance(x, Rearrange | Remap) and is_view(x))
    if len(views := {x.outputs[0] for x in moving}) < 2:
        return fusion
    first = Values(fusion).first

    def earlier_view(operation: Operation, _: list[Operation]) -> Replacement | None:
        same = first[own := operation.outputs[0]]
        return ([], [same]) if own is not same and {own, same} <= views else None

    return rewritten(fusion, earlier_view)
