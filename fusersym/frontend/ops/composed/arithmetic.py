"""Rounding, the parts of a number, and other elementwise arithmetic."""

from typing import Any

import ml_dtypes
import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import is_float, narrowest_float
from fusersym.frontend.ops.elementwise import copy, elementwise
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.writes import store
from fusersym.ir import Tensor
from fusersym.ir.dtypes import HALVES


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


@implements(np.real_if_close)
def real_if_close(a: Tensor, tol: Any = 100) -> Tensor:
    return a


@implements(np.imag)
def imag(val: Any) -> Any:
    return np.zeros_like(val)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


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
    if not is_float(x):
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


@implements(np.modf)
def modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x := narrowest_float(x))
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@implements(np.frexp)
def frexp(x: Any) -> tuple[Any, Any]:
    x = narrowest_float(x)
    x = x.astype(x.dtype) if x.dtype in HALVES else x  # or rounding could take the mantissa to 1
    power: Any = elementwise("logb", [x], [x.dtype], x.dtype)
    exponent = np.where(np.isfinite(power), power + 1, 0).astype(np.int32)
    return np.ldexp(x, -exponent), exponent


@implements(np.spacing)
def spacing(x: Any) -> Tensor:
    if (x := narrowest_float(x)).dtype in HALVES:
        raise DefinitionError(
            f"np.spacing is not supported for {x.dtype}, which is computed in float32. "
            "Convert the tensor with astype."
        )
    return elementwise("spacing", [x], [x.dtype], x.dtype)
