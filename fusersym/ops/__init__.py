"""NumPy's operators and functions on symbolic tensors."""

# Importing these registers their functions, and attaches the methods.
from fusersym.ops import composite, joining, methods  # noqa: F401
from fusersym.ops.generators import arange, eye, full, random, random_like
from fusersym.ops.inputs import scalar, tensor
from fusersym.ops.padding import gather, shift
from fusersym.ops.reductions import mma, reduce_together
from fusersym.ops.reshape import view_as_scalar
from fusersym.ops.statistics import welford

__all__ = [
    "arange",
    "eye",
    "full",
    "gather",
    "mma",
    "random",
    "random_like",
    "reduce_together",
    "scalar",
    "shift",
    "tensor",
    "view_as_scalar",
    "welford",
]
