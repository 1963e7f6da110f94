"""NumPy functions that are written in terms of others, and so make several tensors."""

from typing import Any

import ml_dtypes
import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import copy, elementwise
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.writes import store
from fusersym.ir import Tensor


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype.kind not in "biu"


@implements(np.divmod)
def divmod_(x1: Any, x2: Any) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if not isinstance(decimals := value_of(decimals), int | np.integer):
        raise DefinitionError(f"np.round takes a whole number of decimals, not {decimals!r}.")
    if a.dtype.kind in "iu" and decimals >= 0:
        return copy(a)
    if decimals == 0:
        return np.rint(a)
    if a.dtype.kind == "b":
        raise DefinitionError("A boolean tensor cannot be rounded to decimals.")
    scale = 10.0 ** abs(int(decimals))
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return rounded.astype(a.dtype, copy=False)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x)


@implements(np.real)
def real(val: Tensor) -> Tensor:
    return val


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return np.equal(x, np.inf)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return np.equal(x, -np.inf)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    if not _is_float(x):
        return x.copy() if copy else x
    largest = float(ml_dtypes.finfo(x.dtype).max)  # type: ignore[no-untyped-call]
    result = x
    for test, value in (
        (np.isnan, nan),
        (isposinf, largest if posinf is None else posinf),
        (isneginf, -largest if neginf is None else neginf),
    ):
        operands = operands_of(test(x), value, result)
        result = elementwise("where", operands, (BOOL, x.dtype, x.dtype), x.dtype)
    return result if copy else store(result, x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operands_of(a, b)
    if not isinstance(y, Tensor) or not _is_float(y):
        y = y * 1.0
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close
