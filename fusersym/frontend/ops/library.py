"""Matrix products that are left to BLAS or cuBLAS."""

from fusersym.ir import Tensor


def library_product(a: Tensor, b: Tensor) -> Tensor | None:
    """``a @ b`` for ``[batch, M, K]`` and ``[batch, K, N]`` of one dtype, unless it should fuse."""
    return None
