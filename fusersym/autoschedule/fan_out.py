"""Stop recomputation from growing exponentially, as it would in an iterated stencil."""

from functools import lru_cache

from fusersym.autoschedule.segments import Segment, store
from fusersym.ir import Elementwise, Fusion, Reduction, Tensor

#: A value that is needed at more places than this, for one element of a result, is stored.
MAX_READS = 12


@lru_cache(maxsize=256)
def stages(fusion: Fusion) -> tuple[Fusion, ...]:
    """A fusion for each tensor that is too widely read, in order, and one for the outputs."""
    operations, names, parts = list(fusion.operations), dict(fusion.names), []
    reason = ""
    for tensor, reads in _widely_read(fusion).items():
        reason = f"{names[tensor]} would be recomputed {reads} times for each element"
        copy = store(fusion, tensor, names)
        parts.append(Segment(fusion, [*operations, copy], copy.outputs, names, reason))
        operations = [operation.reading(tensor, copy.outputs[0]) for operation in operations]
    return (
        (*parts, Segment(fusion, operations, fusion.outputs, names, reason)) if parts else (fusion,)
    )


def _widely_read(fusion: Fusion) -> dict[Tensor, int]:
    """Two paths to a tensor need the same element if they pass through the same views."""
    paths: dict[Tensor, set[int]] = {tensor: {0} for tensor in fusion.outputs}
    numbers: dict[tuple[int, object, int], int] = {}
    found: dict[Tensor, int] = {}
    for operation in reversed(fusion.operations):
        tensor = operation.outputs[0]
        own = {0} if isinstance(operation, Reduction) else paths[tensor]
        joins = sum(isinstance(operand, Tensor) for operand in operation.operands) > 1
        if len(own) > MAX_READS and (isinstance(operation, Elementwise) or joins):
            found[tensor], own = len(own), {0}
        for position, operand in enumerate(operation.operands):
            if isinstance(operand, Tensor):
                moved = (
                    numbers.setdefault((n, operation, position), len(numbers) + 1) for n in own
                )
                in_place = isinstance(operation, Elementwise | Reduction)
                paths.setdefault(operand, set()).update(own if in_place else moved)
    return dict(reversed(found.items()))
