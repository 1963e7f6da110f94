"""Variance in two passes, where a kernel goes over each row again in any case.

Welford's method needs one pass, but pays a division for each element.
"""

from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from sympy import Mul

from fusersym.autoschedule.segments import Segment
from fusersym.ir import Fusion, Operation, Reduction, compute_type
from fusersym.ir.fusion import like
from fusersym.ir.operations import copy_into
from fusersym.symbolic import Size


@lru_cache(maxsize=256)
def without_welford(fusion: Fusion) -> Fusion:
    operations, names = list[Operation](), dict(fusion.names)
    fresh = (name for n in count(1) if (name := f"v{n}") not in fusion.names.values())
    for operation in fusion.operations:
        replacement = (
            _two_passes(operation) if _is_plain_welford(fusion, operation) else [operation]
        )
        names |= {y: next(fresh) for op in replacement for y in op.outputs if y not in names}
        operations += replacement
    if len(operations) == len(fusion.operations):
        return fusion
    return Segment(fusion, operations, fusion.outputs, names, getattr(fusion, "reason", ""))


def _is_plain_welford(fusion: Fusion, operation: Operation) -> bool:
    return (
        isinstance(operation, Reduction)
        and [fold.function for fold in operation.folds] == ["welford"]
        and not any(map(fusion.is_output, operation.outputs))
        and not any(axis.start or axis.stop for axis in operation.outputs[0].domain.root)
    )


def _two_passes(welford: Operation) -> list[Operation]:
    [source], (mean, m2, number) = welford.producers, welford.outputs
    roots = mean.domain.root
    axes = tuple(k for k, axis in enumerate(roots) if axis.is_reduction)
    size = Size(Mul(*(roots[k].extent for k in axes)))
    stand_in = like(source)
    x: Any = stand_in.astype(compute_type(mean.dtype))
    centre = np.sum(x, axes, keepdims=True) / size
    spread = np.sum(np.square(x - centre), axes, keepdims=mean.domain.keepdims)
    centre = centre if mean.domain.keepdims else np.squeeze(centre, axes)
    results = [centre, spread, np.full_like(spread, size, number.dtype)]
    body = [op.reading(stand_in, source) for op in Fusion([stand_in], results).operations]
    return [*body, *map(copy_into, (mean, m2, number), results)]
