"""The array libraries, and which of them reads a value."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fusersym.ir.layout import Layout
from fusersym.runtime.libraries.base import Reader, Reading
from fusersym.runtime.libraries.cupy_arrays import CuPy
from fusersym.runtime.libraries.foreign import FOREIGN, NUMBA, may_be_on_a_gpu
from fusersym.runtime.libraries.jax_arrays import Jax
from fusersym.runtime.libraries.numpy_arrays import NUMPY, is_array_like
from fusersym.runtime.libraries.sketches import SKETCHES, Sketch
from fusersym.runtime.libraries.torch_tensors import PROXIES, torch_reader

_cupy, _jax = functools.cache(CuPy), functools.cache(Jax)


def _library_of(kind: type) -> Reader | None:
    """What reads arrays of this type. A library that the user has not imported is not imported."""
    if "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor):
        return torch_reader(kind)
    if "torch.fx" in sys.modules and issubclass(kind, sys.modules["torch.fx"].Proxy):
        return PROXIES
    if "cupy" in sys.modules and issubclass(kind, sys.modules["cupy"].ndarray):
        return _cupy()
    if (jax := sys.modules.get("jax")) and issubclass(kind, (jax.Array, jax.core.Tracer)):
        return _jax()
    if kind is Sketch:
        return SKETCHES
    if issubclass(kind, np.ndarray) and not hasattr(kind, "__cuda_array_interface__"):
        return NUMPY
    return FOREIGN if may_be_on_a_gpu(kind) else None


library_of: Callable[[type], Reader | None] = functools.lru_cache(maxsize=256)(_library_of)


def reader_of(value: Any) -> Reader | None:
    """What reads this value, if it is an array by its type or by any protocol that it offers."""
    if reader := library_of(type(value)):
        return reader
    if isinstance(value, (type, np.generic)):
        return None
    return FOREIGN if may_be_on_a_gpu(value) else NUMPY if is_array_like(value) else None


def layout_of(reading: Reading) -> Layout:
    library, *details = reading
    return library.layout(*details)
