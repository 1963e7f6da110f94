"""Hand schedules to learn from. Each function returns a ``Schedule``, ready for ``fs.lower``."""

from fusersym.examples.matrix_product import matmul
from fusersym.examples.persistent_softmax import softmax
from fusersym.examples.swizzled_transpose import transpose
from fusersym.examples.tiled_stencil import stencil
from fusersym.examples.two_stage_sum import row_sum

__all__ = ["matmul", "row_sum", "softmax", "stencil", "transpose"]
