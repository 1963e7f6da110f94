"""Variance in two passes, where a kernel goes over each row again in any case.

Welford's method needs one pass, but pays a division for each element.
"""

from typing import Any

import numpy as np
from sympy import Mul

from fusersym.autoschedule.cutting.rewriting import (
    Replacement,
    computing,
    is_whole,
    rewritten,
    size_of,
)
from fusersym.autoschedule.cutting.segments import reading
from fusersym.caches import cached_on_argument
from fusersym.frontend.ops.statistics import about
from fusersym.ir import Elementwise, Fusion, Operation, Reduction, Tensor, compute_type
from fusersym.ir.folds import ufunc_fold, welford_fold
from fusersym.ir.fusion import like
from fusersym.schedule.grouping import outline
from fusersym.symbolic import Size


@cached_on_argument
def without_welford(fusion: Fusion) -> Fusion:
    return rewritten(fusion, _two_passes)


def _two_passes(welford: Operation, earlier: list[Operation]) -> Replacement | None:
    """Operations, and their mean, M2 and count. They share any earlier mean."""
    folds = welford.folds if isinstance(welford, Reduction) else ()
    if not (folds and folds == (welford_fold(welford.outputs[0].dtype),) and is_whole(welford)):
        return None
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
    for operation in earlier if total in stand_ins else ():
        if _is_mean(operation, stand_ins[total], centre):
            centre = like(centre)
            stand_ins[centre] = operation.outputs[0]
            break
    error, spread = about(centre, x, axes, mean.domain.keepdims, size)
    centre = (centre if mean.domain.keepdims else np.squeeze(centre, axes)) + error
    results: list[Any] = [centre, spread, np.full_like(spread, size, number.dtype)]
    body, outputs = computing(results, stand_ins)
    return _sharing_deviations(body, source, earlier), outputs


def _sharing_deviations(
    body: list[Operation], source: Tensor, earlier: list[Operation]
) -> list[Operation]:
    """A normalisation has often subtracted the mean already."""
    own = next(x for x in body if _subtracts(x))
    for operation in filter(_subtracts, earlier):
        is_as_wide = compute_type(operation.outputs[0].dtype) == own.outputs[0].dtype
        if (
            is_as_wide
            and operation.operands[0] is source
            and operation.operands[1] is own.operands[1]
        ):
            return reading(body, own.outputs[0], operation.outputs[0])
    return body


def _subtracts(operation: Operation) -> bool:
    return isinstance(operation, Elementwise) and operation.function == "subtract"


def _same_sum(operation: Operation, source: Tensor, total: Tensor) -> bool:
    return (
        isinstance(operation, Reduction)
        and operation.folds == (ufunc_fold(np.add, total.dtype.type(0)),)
        and operation.operands[0] is source
        and outline(operation.outputs[0].domain) == outline(total.domain)
    )


def _is_mean(operation: Operation, total: Tensor, model: Tensor) -> bool:
    """Whether it divides the total by the same size as the model does."""
    if not (
        isinstance(operation, Elementwise) and operation.function == "divide" and model._origin
    ):
        return False
    dividend, count = operation.operands
    size = model._origin.operands[1]
    is_alike = size_of(count) is not None and size_of(count) == size_of(size)
    return (
        dividend is total and compute_type(operation.outputs[0].dtype) == model.dtype and is_alike
    )
