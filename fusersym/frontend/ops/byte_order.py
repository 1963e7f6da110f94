"""Byte-swapped dtypes, which only a running trace knows.

Kernels hold every value in native order. While a function is traced, a tensor has the dtype that
NumPy would give it, so that ``x.dtype`` and ``view`` are right. ``make_native`` ends that.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fusersym.frontend.ops.kinds import supported
from fusersym.ir import DType, Scalar, Tensor
from fusersym.ir.ancestry import ancestry


def make_native(values: Iterable[Tensor | Scalar]) -> None:
    """Give native dtypes to the tensors among these, and to all that they are computed from."""
    seen: set[int] = set()
    for value in values:
        for tensor in ancestry(value, seen) if isinstance(value, Tensor) else ():
            seen.add(id(tensor))
            if not tensor.dtype.isnative:
                tensor.dtype = supported(tensor.dtype)


def in_order(results: list[Any], dtypes: Mapping[int, DType]) -> list[Any]:
    """The results of a call, with some swapped. Other libraries than NumPy have only one order."""
    return [
        y.astype(dtypes[k]) if k in dtypes and isinstance(y, np.ndarray) else y
        for k, y in enumerate(results)
    ]
