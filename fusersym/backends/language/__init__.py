"""The names that generated kernels import: NumPy's functions, element types, indices and buffers.

Numba alone would widen an int32 to 64 bits, and a float32 beside a literal to float64. These
functions emit LLVM for exactly the types that they are given, on the CPU and on the GPU.
"""

from math import inf, nan
from typing import Any

from fusersym.backends.language import (
    atomics,
    checks,
    indices,
    instructions,
    loops,
    transcendental,
)
from fusersym.backends.language.builtin import BUILTINS
from fusersym.backends.language.definition import Array, Divisor, Index, kernel

NAMES: dict[str, Any] = {
    **BUILTINS,
    **{item.__name__: item for item in (Array, Divisor, Index, kernel)},
    "inf": inf,
    "nan": nan,
}


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"The kernel language has no {name}.")
    return NAMES[name]
