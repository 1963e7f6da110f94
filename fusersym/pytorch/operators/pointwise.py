"""Elementwise operators. Their operands are converted as torch would, so NumPy promotes nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from fusersym.frontend.ops import erf
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.kinds import kind_of
from fusersym.frontend.ops.operands import operand_of
from fusersym.ir import DType, Tensor, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.pytorch.nodes import NUMPY_TYPES, TORCH_TYPES
from fusersym.pytorch.operators.table import (
    Kind,
    Result,
    aten,
    converted,
    left_to_aten,
    maps,
    prims,
    widened,
)

#: The overloads that differ only in which operands are numbers.
_OVERLOADS = "default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"


def _overloads(name: str) -> list[Any]:
    """An overload that returns no tensor is TorchScript's, for Python's numbers."""
    packet = getattr(aten, name)
    found = (getattr(packet, x) for x in _OVERLOADS if x in packet.overloads())
    return [x for x in found if [str(y.type) for y in x._schema.returns] == ["Tensor"]]


def _common_type(a: Any, b: Any) -> DType:
    """Torch's promotion, in which a number counts for least, and a tensor with no axes next."""

    def sample(x: Any) -> Any:
        if isinstance(x, Tensor):
            return torch.empty([1] * min(x.ndim, 1), dtype=TORCH_TYPES[x.dtype], device="meta")
        return kind_of(operand_of(x, None))(1)  # type: ignore[operator]

    return NUMPY_TYPES[torch.result_type(sample(a), sample(b))]


def _in_result_type(function: Callable[..., Any], result: Result, *operands: Any) -> Any:
    return function(*(x if x is None else converted(x, result.dtype) for x in operands))


def _in_common_type(function: Callable[..., Any], _: Result, a: Any, b: Any) -> Any:
    dtype = _common_type(a, b)
    return function(converted(a, dtype), converted(b, dtype))


def _as_given(function: Callable[..., Any], _: Result, *operands: Any) -> Any:
    return function(*operands)


def _library(name: str) -> Callable[[Any], Any]:
    return lambda x: elementwise(name, [x], [x.dtype], x.dtype)


def _whole(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: x if x.dtype.kind in "biu" else function(x)


def _sign(x: Any) -> Any:
    """Torch's sign of NaN is 0."""
    return x if x.dtype.kind == "b" else np.where(x != x, 0, np.sign(x))


def _rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


def _power(base: Any, exponent: Any) -> Any:
    """Torch takes a root for these, which differs from ``pow`` at -inf and at -0."""
    is_root = type(exponent) is float and exponent == -0.5
    return _rsqrt(base) if is_root else np.power(base, exponent)


def _angle(x: Any) -> Any:
    return np.where(x != x, x, np.where(x < 0, np.full_like(x, np.pi, shape=()), 0))


_CHEAP: dict[str, Any] = {
    "abs": np.absolute,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "sign": _sign,
    "angle": _angle,
    "nextafter": np.nextafter,
    "floor": _whole(np.floor),
    "ceil": _whole(np.ceil),
    "trunc": _whole(np.trunc),
    "round": _whole(np.rint),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "copysign": np.copysign,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "bitwise_left_shift": np.left_shift,
    "bitwise_right_shift": np.right_shift,
    "__lshift__": np.left_shift,
    "__rshift__": np.right_shift,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
}
_SAME_NAME = "sqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot"
_COSTLY: dict[str, Any] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": erf,
    "erfc": _library("erfc"),
    "lgamma": _library("lgamma"),
    "rsqrt": _rsqrt,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "pow": _power,
}
_COMPARISONS: dict[str, Any] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_TESTS: dict[str, Any] = {"isnan": np.isnan, "isinf": np.isinf, "signbit": np.signbit}

for _kind, _convert, _functions in (
    (Kind.POINTWISE, _in_result_type, _CHEAP),
    (Kind.COSTLY, _in_result_type, _COSTLY),
    (Kind.POINTWISE, _in_common_type, _COMPARISONS),
    (Kind.POINTWISE, _as_given, _TESTS),
):
    for _name, _function in _functions.items():
        maps(_kind, *_overloads(_name))(partial(_convert, _function))


def _factor(x: Any, dtype: DType) -> Any:
    """Beside 16-bit floats, a number has a float32's digits. So has a tensor with no axes."""
    is_number = not isinstance(x, Tensor) or (not x.ndim and x.dtype != dtype)
    return converted(x, compute_type(dtype) if is_number else dtype)


@maps(Kind.POINTWISE, aten.mul.Tensor, aten.mul.Scalar)
def mul(result: Result, a: Any, b: Any) -> Any:
    return np.multiply(_factor(a, result.dtype), _factor(b, result.dtype))


def _sum(function: np.ufunc, result: Result, a: Any, b: Any, alpha: Any = 1) -> Any:
    """Only on a CPU does torch round the numbers to 16 bits."""
    is_one = type(alpha) in (bool, int, float) and alpha == 1
    a, b, alpha = (
        converted(x, result.dtype)
        if result.on_cpu or isinstance(x, Tensor)
        else _factor(x, result.dtype)
        for x in (a, b, alpha)
    )
    return function(a, b if is_one else b * alpha)


maps(Kind.POINTWISE, aten.add.Tensor, aten.add.Scalar)(partial(_sum, np.add))
maps(Kind.POINTWISE, aten.sub.Tensor, aten.sub.Scalar)(partial(_sum, np.subtract))


def _whole_division(function: Callable[..., Any], result: Result, a: Any, b: Any) -> Any:
    if result.on_cpu and result.dtype.kind in "biu":
        is_safe = not isinstance(b, Tensor) and bool(b != 0)
        left_to_aten(is_safe, "Torch raises if an integer is divided by zero on a CPU.")
    return _in_result_type(function, result, a, b)


def _truncated(a: Any, b: Any) -> Any:
    if a.dtype.kind in "iu":
        return (a - np.fmod(a, b)) // b
    return np.trunc((a / b).astype(a.dtype) if a.dtype in HALVES else a / b)


maps(Kind.COSTLY, *_overloads("remainder"))(partial(_whole_division, np.remainder))
maps(Kind.COSTLY, *_overloads("fmod"))(partial(_whole_division, np.fmod))
maps(Kind.COSTLY, *_overloads("floor_divide"))(partial(_whole_division, np.floor_divide))


@maps(Kind.COSTLY, aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
@maps(Kind.COSTLY, aten.true_divide.Tensor)
def div(result: Result, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return np.divide(_factor(a, result.dtype), _factor(b, result.dtype))
    left_to_aten(isinstance(a, Tensor), "The dividend is a number.")
    return _whole_division(
        np.floor_divide if rounding_mode == "floor" else _truncated, result, a, b
    )


@maps(Kind.COSTLY, aten.round.decimals)
def round_(_: Result, x: Any, *, decimals: int) -> Any:
    left_to_aten(x.dtype.kind not in "biu", "Torch rounds only floats to decimals.")
    return np.round(widened(x), decimals)


@maps(Kind.POINTWISE, aten.clamp.default, aten.clamp.Tensor)
def clamp(result: Result, x: Any, min: Any = None, max: Any = None) -> Any:
    return _in_result_type(np.clip, result, x, min, max)


@maps(Kind.POINTWISE, aten.where.self)
def where(result: Result, condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, converted(a, result.dtype), converted(b, result.dtype))


@maps(Kind.POINTWISE, prims.convert_element_type.default, aten._to_copy.default)
@maps(Kind.POINTWISE, aten.clone.default, aten.lift_fresh_copy.default)
def convert(result: Result, x: Any, *_: Any, pin_memory: Any = None, **__: Any) -> Any:
    left_to_aten(not pin_memory, "Only torch can pin memory.")
    return converted(x, result.dtype)
