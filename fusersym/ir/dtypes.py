"""The element types, and the type in which each is computed."""

from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]

bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
HALVES: tuple[DType, ...] = (np.dtype(np.float16), bfloat16)
DTYPES: tuple[DType, ...] = (
    np.dtype(np.bool_),
    *(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *HALVES,
    np.dtype(np.float32),
    np.dtype(np.float64),
)


def compute_type(dtype: DType) -> DType:
    """The 16-bit floats are computed in float32, and rounded by ``astype`` and on output."""
    return np.dtype(np.float32) if dtype in HALVES else dtype
