"""From source to PTX and to a cubin. Neither needs a GPU."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from fusersym.backends.cuda.extra import numba_cuda
from fusersym.backends.language.definition import read
from fusersym.backends.language.target import Capability

KERNEL_NAME = "fused"


@dataclass(frozen=True, eq=False)
class Compiled:
    library: Any
    capability: Capability

    @global_compiler_lock
    def ptx(self) -> str:
        return self.library.get_asm_str(cc=self.capability)

    @global_compiler_lock
    def cubin(self) -> bytes:
        """Machine code, which a driver can load even if it is too old to read this PTX."""
        return bytes(self.library.get_cubin(cc=self.capability).code)


@global_compiler_lock
@lru_cache(maxsize=512)
def compile_for_gpu(source: str, capability: Capability) -> Compiled:
    numba_cuda()
    from fusersym.backends.cuda.nvvm import build_library

    return Compiled(build_library(read(source), KERNEL_NAME, capability), capability)
