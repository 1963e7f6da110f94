"""Matrix products that are left to BLAS or cuBLAS."""

import numpy as np

from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.operands import fresh
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import DType, Product, Tensor, compute_type
from fusersym.ir.operations import define
from fusersym.symbolic import Expr, less

#: A product with no more terms than this fuses, as one more launch would cost more than it does.
SMALL = 1 << 15
#: So does one with a matrix of no more elements than this, which is limited by memory.
TINY = 16


def wants_library(dtype: DType, batch: Expr, m: Expr, n: Expr, k: Expr, sizing: Sizing) -> bool:
    """Whether a product is large, and is limited by arithmetic and not by memory."""
    tests = less(SMALL, batch * m * n * k), *(less(TINY, size) for size in (m * n, m * k, n * k))
    is_float = compute_type(np.dtype(dtype).newbyteorder("=")).kind == "f"
    return bool(sizing.trace) and is_float and 1 not in (m, n, k) and all(map(sizing.holds, tests))


def library_product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` for ``[batch, M, K]`` and ``[batch, K, N]`` of one dtype."""
    operands = as_tensor(a), as_tensor(b)
    output = fresh([*a.extents[:2], b.extents[2]], a.dtype, operands)
    define(Product((output,), operands))
    return output
