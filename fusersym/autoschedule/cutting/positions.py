"""``argmax`` and ``argmin`` as the largest of some integers, which a CPU finds twice as fast.

Each has 32 bits that are ordered as the values are, and then 32 that favour early positions.
"""

from typing import Any

import numpy as np
from sympy import Mul

from fusersym.autoschedule.cutting.rewriting import Replacement, computing, is_whole, rewritten
from fusersym.autoschedule.cutting.segments import Segment
from fusersym.autoschedule.problem import Problem
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Operation, Reduction
from fusersym.ir.fusion import like
from fusersym.symbolic import Expr, less_equal

_LOW, _LARGEST = 2**32 - 1, 2**31 - 1


def with_keys(fusion: Fusion, problem: Problem) -> Fusion:
    counts = _counts(fusion)
    return _with_keys(fusion) if counts and max(map(problem.value, counts)) <= _LOW else fusion


@cached_on_argument
def _counts(fusion: Fusion) -> list[Expr]:
    """How many positions each such reduction chooses from."""
    found = (x.outputs[0].domain.root for x in fusion.operations if _finds_a_position(x))
    return [Mul(*(axis.extent for axis in roots if axis.is_reduction)) for roots in found]


@cached_on_argument
def _with_keys(fusion: Fusion) -> Fusion:
    if isinstance(result := rewritten(fusion, _largest_key), Segment) and result is not fusion:
        bounds = (less_equal(n, _LOW) for n in _counts(fusion) if n.free_symbols)
        result.facts = (*fusion.facts, *bounds)
    return result


def _finds_a_position(operation: Operation) -> bool:
    return (
        isinstance(operation, Reduction)
        and [x.step.name for x in operation.folds] in (["argmax"], ["argmin"])
        and operation.producers[0].dtype in (np.float32, np.int32)
        and is_whole(operation)
    )


def _largest_key(operation: Operation, earlier: list[Operation]) -> Replacement | None:
    if not (isinstance(operation, Reduction) and _finds_a_position(operation)):
        return None
    x, positions = stand_ins = [*map(like, operation.producers)]
    values: Any = x
    order = values
    if x.dtype.kind == "f":
        bits = (values + 0).view(np.int32)  # The sum makes both zeros equal.
        order = bits ^ (bits >> 31 & _LARGEST)
    order = order if operation.folds[0].step.name == "argmax" else ~order
    order = np.where(np.isnan(values), _LARGEST, order) if x.dtype.kind == "f" else order
    domain = operation.outputs[0].domain
    axes = tuple(k for k, axis in enumerate(domain.root) if axis.is_reduction)
    keys = order.astype(np.int64) << 32 | np.subtract(_LOW, positions)
    found = ~keys.max(axes, keepdims=domain.keepdims) & _LOW
    body, _ = computing([found], dict(zip(stand_ins, operation.producers, strict=True)))
    return body, [operation.outputs[0], found]  # Nothing reads the value.
