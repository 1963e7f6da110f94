"""The optional packages behind the GPU backend, imported at first use."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from fusersym.errors import LaunchError


def is_installed() -> bool:
    return find_spec("numba_cuda") is not None


def _require() -> None:
    if not is_installed():
        raise LaunchError("GPU kernels need the cuda extra: pip install 'fusersym[cuda]'")


@cache
def driver() -> Any:
    """The bindings of CUDA's driver API."""
    _require()
    return import_module("cuda.bindings.driver")


@global_compiler_lock
@cache
def numba_cuda() -> Any:
    _require()
    # numba-cuda 0.30 mentions np.row_stack as it is imported, and NumPy 2.5 no longer has it.
    lent = {"row_stack": lambda arrays: np.vstack(arrays)} if not hasattr(np, "row_stack") else {}
    vars(np).update(lent)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        for name in lent:
            delattr(np, name)
    return import_module("numba.cuda")
