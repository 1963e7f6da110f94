"""Stop recomputation from growing without bound in a chain of stencils, views or reductions."""

from sympy import Dummy, Function

from fusersym.autoschedule.cutting.segments import Segment, reading, store
from fusersym.caches import cached_on_argument
from fusersym.ir import (
    Elementwise,
    Fusion,
    Merge,
    Operation,
    Product,
    Put,
    Rearrange,
    Reduction,
    Remap,
    Scan,
    Scatter,
    Tensor,
)

#: A value that is needed at more places than this, for one element of a result, is stored.
MAX_READS = 12
#: So is one whose index the views after it would make more than this many times as long.
MAX_GROWTH = 4096
#: So is one that more reductions than this, each waiting for the last, would all recompute.
MAX_PASSES = 12


@cached_on_argument
def limit_recomputation(fusion: Fusion) -> tuple[Fusion, ...]:
    """A fusion for each tensor that is too costly to recompute, and then one for the outputs."""
    operations, names, parts = list(fusion.operations), dict(fusion.names), []
    reason = ""
    for tensor, why in too_costly(fusion).items():
        reason = f"{names[tensor]} {why}"
        copy = store(fusion, tensor, names)
        parts.append(Segment(fusion, [*operations, copy], copy.outputs, names, reason))
        operations = reading(operations, tensor, copy.outputs[0])
    return (
        (*parts, Segment(fusion, operations, fusion.outputs, names, reason)) if parts else (fusion,)
    )


@cached_on_argument
def too_costly(fusion: Fusion) -> dict[Tensor, str]:
    """The tensors to store, and why. It follows the paths from the outputs back to each tensor.

    In ``t[1:] + t[:-1]`` two paths lead to ``t`` through different views, so each element of the
    result computes ``t`` twice. In ``t + t`` both pass through the same views, and count as one.
    """
    paths: dict[Tensor, set[int]] = {tensor: {0} for tensor in fusion.outputs}
    numbers: dict[tuple[int, object, int], int] = {}
    growths: dict[Tensor, int] = {}
    passes: dict[Tensor, int] = {}
    found: dict[Tensor, str] = {}
    for operation in reversed(fusion.operations):
        tensor = operation.outputs[0]
        has_loops = isinstance(operation, Reduction | Scan | Scatter | Product)
        own, growth = ({0}, 1) if has_loops else (paths[tensor], growths.get(tensor, 1))
        growth *= _growth(operation)
        later = max(passes.get(y, 0) for y in operation.outputs)
        forks = isinstance(operation, Elementwise) and len(fusion.consumers(tensor)) > 1
        joins = sum(isinstance(operand, Tensor) for operand in operation.operands) > 1
        if len(own) > MAX_READS and (isinstance(operation, Elementwise) or joins):
            found[tensor] = f"would be recomputed {len(own)} times for each element"
        elif growth > MAX_GROWTH and not isinstance(operation, Put):
            found[tensor] = "is read through too many views for one index formula"
        elif later > MAX_PASSES and forks:
            found[tensor] = f"would be recomputed for {later} reductions in a row"
        if tensor in found:
            own, growth, later = {0}, _growth(operation), 0
        later += isinstance(operation, Reduction)
        for position, operand in enumerate(operation.operands):
            if isinstance(operand, Tensor):
                growths[operand] = max(growths.get(operand, 1), growth)
                passes[operand] = max(passes.get(operand, 0), later)
                moved = (
                    numbers.setdefault((n, operation, position), len(numbers) + 1) for n in own
                )
                in_place = has_loops or isinstance(operation, Elementwise)
                paths.setdefault(operand, set()).update(own if in_place else moved)
    return dict(reversed(found.items()))


def _growth(operation: Operation) -> int:
    """Roughly, how many times as long a view makes an index, by dividing it or repeating it."""
    if isinstance(operation, Rearrange):
        return 1 + sum(isinstance(step, Merge) for step in operation.outputs[0].domain.frozen)
    sources = operation.sources if isinstance(operation, Remap) else ()
    nonlinear = [i for source in sources for i in source.coordinates if i.has(Function)]
    return max((max(2, index.count(Dummy)) for index in nonlinear), default=1)
