"""From source to PTX and to a cubin. Neither needs a GPU."""

from collections.abc import Callable
from functools import lru_cache

from fusersym.backends.cache import cached
from fusersym.backends.cuda.extra import numba_cuda
from fusersym.backends.cuda.toolchain import identity, link, require_compilers
from fusersym.backends.exclusion import compiler_task
from fusersym.backends.language.definition import read
from fusersym.target import Target

KERNEL_NAME = "fused"


@compiler_task
def ptx(source: str, target: Target) -> str:
    return _cached("ptx", source, target, lambda: _compiled(source, target)).decode()


@compiler_task
def cubin(source: str, target: Target) -> bytes:
    """Machine code, which a driver can load even if it is too old to read the PTX."""
    return _cached(
        "cubin", source, target, lambda: link(_compiled(source, target), target.capability)
    )


def _cached(kind: str, source: str, target: Target, build: Callable[[], bytes]) -> bytes:
    require_compilers(target.capability)
    return cached((kind, source, target.capability, identity()), build)


@lru_cache(maxsize=512)
def _compiled(source: str, target: Target) -> bytes:
    """The PTX. Importing numba.cuda is slow, so it waits until the disk cache lacks a kernel."""
    numba_cuda()
    from fusersym.backends.cuda.nvvm import build_ptx

    return build_ptx(read(source), KERNEL_NAME, target)
