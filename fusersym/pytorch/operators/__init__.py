"""The table from core ATen to NumPy's operations on symbolic tensors."""

# Importing these fills the table.
from fusersym.pytorch.operators import indexed, movement, pointwise, pooling, reductions
from fusersym.pytorch.operators.table import OPERATORS, Kind, Result
