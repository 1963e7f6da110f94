"""From source to PTX and to a cubin. Neither needs a GPU."""

from collections.abc import Callable
from functools import lru_cache

from fusersym.backends.cache import cached
from fusersym.backends.cuda.driver import numba_cuda
from fusersym.backends.cuda.toolchain import architecture, identity, link, require_compilers
from fusersym.backends.exclusion import compiler_task
from fusersym.backends.language.context import compiling_for
from fusersym.backends.language.definition import read
from fusersym.backends.language.loops import request_unrolling
from fusersym.backends.language.types import INT32
from fusersym.target import Target

KERNEL_NAME = "fused"


@compiler_task
def ptx(source: str, target: Target) -> str:
    return _cached("ptx", source, target, lambda: build_ptx(source, target)).decode()


@compiler_task
def cubin(source: str, target: Target) -> bytes:
    """Machine code, which a driver can load even if it is too old to read the PTX."""
    return _cached(
        "cubin", source, target, lambda: link(build_ptx(source, target), target.capability)
    )


def _cached(kind: str, source: str, target: Target, build: Callable[[], bytes]) -> bytes:
    require_compilers(target.capability)
    return cached((kind, source, target.capability, identity()), build)


@compiler_task
@lru_cache(maxsize=512)
def build_ptx(source: str, target: Target) -> bytes:
    """Importing numba.cuda is slow, so it waits until the disk cache lacks a kernel."""
    numba_cuda()
    from fusersym.backends.numba_internals.cuda import llvm_kernel, ptx_of

    definition = read(source)
    with compiling_for(target, definition.index_bits):
        signature = definition.function, definition.parameter_types, KERNEL_NAME
        library, kernel = llvm_kernel(*signature, target.capability, definition.max_threads)
    request_unrolling(kernel)
    for axis, blocks in zip("xyz", definition.cluster, strict=False):
        annotation = [kernel, f"cluster_dim_{axis}", INT32(blocks)]
        kernel.module.add_named_metadata("nvvm.annotations", annotation)
    for parameter in kernel.args:
        if parameter.type.is_pointer:
            # NVVM may then move loads above stores, and read inputs through the read-only cache.
            parameter.add_attribute("noalias")
    return ptx_of(library, f"compute_{architecture(target.capability)}")
