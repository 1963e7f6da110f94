"""Along which axis of each tensor the memory behind it is closest together."""

from fusersym.autoschedule.problem import Problem
from fusersym.ir import Fusion, IterDomain, Merge, Operation, Reduction, Remap, Split, Tensor
from fusersym.ir.remap import coordinate


def fastest_axes(fusion: Fusion, problem: Problem) -> dict[Tensor, int]:
    """Follow the smallest stride of each input; where inputs meet, that of the largest.

    A reduction's answer counts its folded axes too. Small inputs stay in the cache, so they have
    no say, and a tensor that is made only from them has no entry.
    """
    used = [x for x in fusion.input_tensors if fusion.consumers(x)]
    largest = max(map(problem.elements, used), default=0)
    found: dict[Tensor, tuple[int, int]] = {}
    for x in used:
        strides = {k: abs(problem.value(s)) for k, s in enumerate(fusion.strides(x))}
        moving = [k for k in reversed(strides) if strides[k]]
        if moving and 4 * problem.elements(x) >= largest:
            found[x] = problem.elements(x), min(moving, key=strides.__getitem__)
    for operation in fusion.operations:
        known = [p for p in operation.producers if p in found and not _folds(fusion, p)]
        moved = [(found[p][0], _moved(operation, p, found[p][1])) for p in known]
        if choices := [(size, axis) for size, axis in moved if axis is not None]:
            found |= dict.fromkeys(operation.outputs, max(choices))
    return {tensor: axis for tensor, (_, axis) in found.items()}


def _folds(fusion: Fusion, tensor: Tensor) -> bool:
    return not fusion.is_input(tensor) and isinstance(fusion.definition(tensor), Reduction)


def _moved(operation: Operation, producer: Tensor, axis: int) -> int | None:
    """The output's axis that steps along one of a producer's."""
    output = operation.outputs[0]
    if isinstance(operation, Remap):
        pairs = zip(operation.operands, operation.sources, strict=True)
        index = next(source for x, source in pairs if x is producer).coordinates[axis]
        places = [k for k, n in enumerate(output.extents) if n != 1 and index.has(coordinate(k))]
        return places[-1] if places else None
    place = operation.placement(producer)[axis]
    return None if place is None else _logical(output, output.domain.root[place])


def _logical(tensor: Tensor, axis: IterDomain) -> int | None:
    """A reshape keeps the step along an axis in its innermost part."""
    domain = tensor.domain
    while axis not in domain.logical:
        step = domain.use(axis)
        assert isinstance(step, Split | Merge)
        axis = step.outputs[-1]
    return domain.logical.index(axis) if axis.size != 1 else None
