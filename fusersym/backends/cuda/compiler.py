"""From source to PTX and to a cubin. Neither needs a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from fusersym.backends.cache import cached
from fusersym.backends.cuda.extra import numba_cuda
from fusersym.backends.cuda.toolchain import identity, link, require_compilers
from fusersym.backends.exclusion import compiler_task
from fusersym.backends.language.definition import read
from fusersym.backends.language.target import Capability

KERNEL_NAME = "fused"


@dataclass(frozen=True, eq=False)
class Compiled:
    """A kernel that is compiled, and numba.cuda imported, only for what the disk cache lacks."""

    source: str
    capability: Capability

    @compiler_task
    def ptx(self) -> str:
        return self._cached("ptx", lambda: self._ptx).decode()

    @compiler_task
    def cubin(self) -> bytes:
        """Machine code, which a driver can load even if it is too old to read this PTX."""
        return self._cached("cubin", lambda: link(self._ptx, self.capability))

    def _cached(self, kind: str, build: Callable[[], bytes]) -> bytes:
        require_compilers(self.capability)
        return cached((kind, self.source, self.capability, identity()), build)

    @cached_property
    def _ptx(self) -> bytes:
        numba_cuda()
        from fusersym.backends.cuda.nvvm import build_ptx

        return build_ptx(read(self.source), KERNEL_NAME, self.capability)


@compiler_task
@lru_cache(maxsize=512)
def compile_for_gpu(source: str, capability: Capability) -> Compiled:
    return Compiled(source, capability)
