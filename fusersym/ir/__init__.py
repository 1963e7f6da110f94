"""Axes, their transforms, tensors, operations and fusions."""

from fusersym.ir.axis import (
    BLOCK_TYPES,
    THREAD_TYPES,
    IterDomain,
    IterType,
    MemoryType,
    ParallelType,
)
from fusersym.ir.domain import TensorDomain
from fusersym.ir.dtypes import DType, compute_type
from fusersym.ir.fusion import Fusion, TensorRef
from fusersym.ir.operations import Broadcast, Composite, Elementwise, Expand, Operand, Operation
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor
from fusersym.ir.transforms import Axes, Merge, Split, Transform

__all__ = [
    "BLOCK_TYPES",
    "THREAD_TYPES",
    "Axes",
    "Broadcast",
    "Composite",
    "DType",
    "Elementwise",
    "Expand",
    "Fusion",
    "IterDomain",
    "IterType",
    "MemoryType",
    "Merge",
    "Operand",
    "Operation",
    "ParallelType",
    "Scalar",
    "Split",
    "Tensor",
    "TensorDomain",
    "TensorRef",
    "Transform",
    "compute_type",
]
