"""A user's CUDA or Triton kernel, read into the kernel IR. The source is parsed, and never run."""

from fusersym.foreign.kernel import ForeignKernel
from fusersym.foreign.reading import read_kernel
