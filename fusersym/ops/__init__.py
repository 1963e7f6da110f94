"""NumPy's operators and functions on symbolic tensors."""

from fusersym.ops import composite, joining  # noqa: F401  (importing registers their functions)
from fusersym.ops.dispatch import call_function, call_ufunc
from fusersym.ops.elementwise import as_tensor, astype, copy
from fusersym.ops.generators import arange, eye, full, random, random_like
from fusersym.ops.identity import compare, truth
from fusersym.ops.inputs import checked_name, scalar, tensor
from fusersym.ops.padding import gather, shift
from fusersym.ops.queries import shape
from fusersym.ops.reductions import mma, reduce_together
from fusersym.ops.reshape import view, view_as_scalar
from fusersym.ops.scalars import arithmetic, value_of
from fusersym.ops.slicing import getitem
from fusersym.ops.statistics import welford
from fusersym.ops.trace import Trace, trace_of
from fusersym.ops.writes import set_attribute, setitem

__all__ = [
    "Trace",
    "arange",
    "arithmetic",
    "as_tensor",
    "astype",
    "call_function",
    "call_ufunc",
    "checked_name",
    "compare",
    "copy",
    "eye",
    "full",
    "gather",
    "getitem",
    "mma",
    "random",
    "random_like",
    "reduce_together",
    "scalar",
    "set_attribute",
    "setitem",
    "shape",
    "shift",
    "tensor",
    "trace_of",
    "truth",
    "value_of",
    "view",
    "view_as_scalar",
    "welford",
]
