"""The kernel IR as source text, for numba on the CPU and for numba.cuda."""

from fusersym.backends.printing.checked import CheckedWriter
from fusersym.backends.printing.cpu import CpuWriter
from fusersym.backends.printing.cuda import CudaWriter
from fusersym.backends.printing.listing import Listing

__all__ = ["CheckedWriter", "CpuWriter", "CudaWriter", "Listing"]
