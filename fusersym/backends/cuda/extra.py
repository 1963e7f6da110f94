"""The optional packages behind the GPU backend, imported at first use."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fusersym.backends.numba_internals.compiling import compiler_lock, import_cuda
from fusersym.errors import LaunchError

#: What the extras ``cuda12`` and ``cuda`` install.
CUDA_12, CUDA_13 = (f"pip install 'numba-cuda[cu{major}]==0.30.*'" for major in (12, 13))


def require_extra() -> None:
    if find_spec("numba_cuda") is None:
        raise LaunchError(f"GPU kernels need the cuda extra: {CUDA_13}")


@cache
def driver() -> Any:
    """The bindings of CUDA's driver API."""
    require_extra()
    return import_module("cuda.bindings.driver")


@compiler_lock
@cache
def numba_cuda() -> Any:
    require_extra()
    return import_cuda()
