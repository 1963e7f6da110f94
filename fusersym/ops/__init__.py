"""NumPy's operators and functions on symbolic tensors."""

from fusersym.ops import composite  # noqa: F401  (importing it registers its functions)
from fusersym.ops.dispatch import call_function, call_ufunc
from fusersym.ops.elementwise import as_tensor, astype, copy
from fusersym.ops.identity import compare, truth
from fusersym.ops.inputs import checked_name, scalar, tensor
from fusersym.ops.queries import shape
from fusersym.ops.scalars import arithmetic, value_of
from fusersym.ops.trace import Trace, trace_of
from fusersym.ops.views import getitem
from fusersym.ops.writes import setitem

__all__ = [
    "Trace",
    "arithmetic",
    "as_tensor",
    "astype",
    "call_function",
    "call_ufunc",
    "checked_name",
    "compare",
    "copy",
    "getitem",
    "scalar",
    "setitem",
    "shape",
    "tensor",
    "trace_of",
    "truth",
    "value_of",
]
