"""The optional packages behind the GPU backend, imported at first use."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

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


@global_compiler_lock
@cache
def numba_cuda() -> Any:
    require_extra()
    # numba-cuda 0.30 mentions np.row_stack as it is imported, and NumPy 2.5 no longer has it.
    lent = {"row_stack": lambda arrays: np.vstack(arrays)} if not hasattr(np, "row_stack") else {}
    vars(np).update(lent)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        for name in lent:
            delattr(np, name)
    return import_module("numba.cuda")
