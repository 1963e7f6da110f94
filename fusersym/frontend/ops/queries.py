"""What may be asked of a tensor without its values: shape, rank, size and type."""

import math
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.extents import extent
from fusersym.frontend.ops.kinds import common_type, kind_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import DType, Scalar, Tensor
from fusersym.symbolic import Size


@implements(np.shape)
def shape(a: Tensor) -> tuple[Any, ...]:
    return tuple(extent(n, trace_of(a)) for n in a.extents)


@implements(np.ndim)
def ndim(a: Tensor) -> int:
    return a.ndim


@implements(np.size)
def size(a: Tensor, axis: int | None = None) -> Any:
    if axis is not None and not -a.ndim <= axis < a.ndim:
        raise DefinitionError(f"{a!r} has no axis {axis}.")
    return math.prod(a.shape) if axis is None else a.shape[axis]


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return common_type([_kind(value) for value in arrays_and_dtypes])


def _kind(value: Any) -> DType | type:
    if isinstance(value, Tensor | Scalar | int | float):
        return kind_of(value)
    return int if isinstance(value, Size) else np.result_type(value)
