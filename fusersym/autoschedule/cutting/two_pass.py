"""Variance in two passes, where a kernel goes over each row again in any case.

Welford's method needs one pass, but pays a division for each element.
"""

from typing import Any

import numpy as np
from sympy import Mul

from fusersym.autoschedule.cutting.segments import Segment, cut_reason
from fusersym.caches import cached_on_argument
from fusersym.frontend.ops.statistics import about
from fusersym.ir import Fusion, Operation, Reduction, Tensor, compute_type
from fusersym.ir.folds import ufunc_fold, welford_fold
from fusersym.ir.fusion import like
from fusersym.ir.substitution import substitute
from fusersym.schedule.grouping import outline
from fusersym.symbolic import Size
from fusersym.symbolic.names import unused_names


@cached_on_argument
def without_welford(fusion: Fusion) -> Fusion:
    operations, names = list[Operation](), dict(fusion.names)
    fresh = unused_names("v", set(names.values()), bare=False)
    renewed: dict[Tensor, Tensor] = {}
    for operation in fusion.operations:
        for old in renewed.keys() & operation.producers:
            operation = operation.reading(old, renewed[old])
        replacement = [operation]
        if _is_plain_welford(fusion, operation):
            replacement, results = _two_passes(operation, operations)
            renewed |= zip(operation.outputs, results, strict=True)
            names |= {renewed[y]: names[y] for y in operation.outputs}
        names |= {y: next(fresh) for op in replacement for y in op.outputs if y not in names}
        operations += replacement
    if not renewed:
        return fusion
    return Segment(fusion, operations, fusion.outputs, names, cut_reason(fusion))


def _is_plain_welford(fusion: Fusion, operation: Operation) -> bool:
    return (
        isinstance(operation, Reduction)
        and operation.folds == (welford_fold(operation.outputs[0].dtype),)
        and not any(map(fusion.is_output, operation.outputs))
        and not any(axis.start or axis.stop for axis in operation.outputs[0].domain.root)
    )


def _two_passes(
    welford: Operation, earlier: list[Operation]
) -> tuple[list[Operation], list[Tensor]]:
    """Operations, and their mean, M2 and count. They share the sum of any earlier ``mean``."""
    [source], (mean, _, number) = welford.producers, welford.outputs
    roots, dtype = mean.domain.root, compute_type(mean.dtype)
    axes = tuple(k for k, axis in enumerate(roots) if axis.is_reduction)
    size = Size(Mul(*(roots[k].extent for k in axes)))
    x: Any = like(source)
    total: Any = np.sum(x, axes, dtype, keepdims=True)
    stand_ins = {x: source}
    for operation in earlier:
        if _same_sum(operation, source, total):
            total = like(total)
            stand_ins[total] = operation.outputs[0]
            break
    centre = total / size
    error, spread = about(centre, x, axes, mean.domain.keepdims, size)
    centre = (centre if mean.domain.keepdims else np.squeeze(centre, axes)) + error
    results: list[Any] = [centre, spread, np.full_like(spread, size, number.dtype)]
    body = [substitute(op, stand_ins) for op in Fusion(list(stand_ins), results).operations]
    return body, results


def _same_sum(operation: Operation, source: Tensor, total: Tensor) -> bool:
    return (
        isinstance(operation, Reduction)
        and operation.folds == (ufunc_fold(np.add, total.dtype.type(0)),)
        and operation.operands[0] is source
        and outline(operation.outputs[0].domain) == outline(total.domain)
    )
