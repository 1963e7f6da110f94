"""One view in the place of several that are the same, so that a kernel can keep what they read."""

from fusersym.autoschedule.cutting.rewriting import Replacement, rewritten
from fusersym.caches import cached_on_argument
from fusersym.ir import Broadcast, Expand, Fusion, Operation
from fusersym.ir.views import is_view, viewed


@cached_on_argument
def without_repeated_views(fusion: Fusion) -> Fusion:
    return rewritten(fusion, _earlier_view)


def _earlier_view(view: Operation, earlier: list[Operation]) -> Replacement | None:
    if not is_view(view) or isinstance(view, Broadcast | Expand):
        return None
    alike = (x for x in earlier if type(x) is type(view) and is_view(x) and _key(x) == _key(view))
    return next((([], list(x.outputs)) for x in alike), None)


def _key(view: Operation) -> tuple[object, ...]:
    [source], [result] = view.producers, view.outputs
    margins = [(axis.start, axis.stop) for axis in result.domain.logical]
    return id(source), result.extents, result.dtype, margins, viewed(view)
