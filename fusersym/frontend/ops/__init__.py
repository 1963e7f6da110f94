"""NumPy's operators and functions on symbolic tensors."""

# Importing these registers their functions, and attaches the methods.
from fusersym.frontend.ops import composed, joining, methods
from fusersym.frontend.ops.composed import erf
from fusersym.frontend.ops.generators import arange, eye, full, random, random_like
from fusersym.frontend.ops.inputs import scalar, tensor
from fusersym.frontend.ops.ordering import with_order
from fusersym.frontend.ops.padding import gather, shift
from fusersym.frontend.ops.reductions import mma, reduce_together
from fusersym.frontend.ops.reshape import view_as_scalar
from fusersym.frontend.ops.scans import fold, scan
from fusersym.frontend.ops.statistics import welford
