"""A call of a fused function as one operator in a graph of ``torch.compile``.

Importing this imports torch and registers ``torch.ops.fusersym.call``. `recording.py` puts that in
a graph, `sites.py` knows what each such node will give, and `calls.py` runs it.
"""

from fusersym.torch_operator.calls import OPERATOR, operator_kernels
from fusersym.torch_operator.recording import recorded
