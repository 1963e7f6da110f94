"""The test that indices are in range, as more outputs of their fusion.

Kernels clamp each index, so no memory is at risk. The test is only so that a call can raise. As a
reduction of its own it sees every index, even one whose element is never read, and a call need wait
only for it.
"""

from typing import Any, NamedTuple

import numpy as np

from fusersym.autoschedule.cutting.segments import Segment
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Operation, Scatter, Take, Tensor
from fusersym.ir.fusion import like
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Expr, Size
from fusersym.symbolic.names import unused_names


class Check(NamedTuple):
    """``result`` has the bits of an index that is outside an axis of this ``size``, or else 0."""

    result: Tensor
    size: Expr
    error: str


@cached_on_argument
def with_checks(fusion: Fusion, *, alone: bool = False) -> tuple[Fusion, tuple[Check, ...]]:
    """The fusion with its checks as its first outputs, or as its only ones."""
    checks: dict[tuple[Any, ...], Check] = {}
    added: list[Operation] = []
    for operation in (x for x in fusion.operations if isinstance(x, Take | Scatter)):
        for tensor, index in zip(operation.operands, operation.indices, strict=False):
            size = operation.indexed.extents[index.axis]
            if index.error and (key := (id(tensor), size, index.wraps)) not in checks:
                assert isinstance(tensor, Tensor)
                i: Any = like(tensor)
                is_outside = (i < (Size(-size) if index.wraps else 0)) | (i >= Size(size))
                result = np.where(is_outside, i, 0).astype(np.uint64).max()
                added += (substitute(x, {i: tensor}) for x in Fusion([i], [result]).operations)
                checks[key] = Check(result, size, index.error)
    if not checks:
        return fusion, ()
    fresh = unused_names("check", set(fusion.names.values()))
    names = {**fusion.names, **{x.outputs[0]: next(fresh) for x in reversed(added)}}
    results = [check.result for check in checks.values()]
    first = Segment(fusion, [*fusion.operations, *added], results, names, "it tests indices")
    operations = dict.fromkeys([*first.operations, *fusion.operations])
    whole = first if alone else Segment(fusion, operations, [*results, *fusion.outputs], names)
    return whole, tuple(checks.values())
