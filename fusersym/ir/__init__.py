"""Axes, their transforms, tensors, operations and fusions."""

from fusersym.ir import printing  # Importing it gives a fusion its text.
from fusersym.ir.axis import (
    BLOCK_TYPES,
    THREAD_TYPES,
    IterDomain,
    IterType,
    MemoryType,
    ParallelType,
)
from fusersym.ir.composite import Composite
from fusersym.ir.domain import TensorDomain
from fusersym.ir.dtypes import DType, compute_type
from fusersym.ir.folds import Fold
from fusersym.ir.fusion import Fusion, TensorRef
from fusersym.ir.indexed import Assign, Index, Patch, Put, Scatter, Take
from fusersym.ir.operations import (
    ARange,
    Broadcast,
    Elementwise,
    Expand,
    Full,
    LoadStore,
    Random,
    Rearrange,
    Unpack,
)
from fusersym.ir.reduction import Product, Reduction, Scan
from fusersym.ir.remap import Remap, Source
from fusersym.ir.scalar import Scalar
from fusersym.ir.swizzle import Swizzle, SwizzleKind, SwizzleMode, SwizzleType
from fusersym.ir.tensor import Operand, Operation, Tensor
from fusersym.ir.transforms import Axes, Merge, Split, Transform
