"""Running fusions: tracing, argument binding, the array libraries and the caches."""

from fusersym.runtime.binding import classic_parameters
from fusersym.runtime.comparing import compare
from fusersym.runtime.fused import Fused, fuse
from fusersym.runtime.kernel import Kernel, lower

__all__ = ["Fused", "Kernel", "classic_parameters", "compare", "fuse", "lower"]
