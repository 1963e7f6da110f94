"""How an entry is written, and torch's conversions, which all entries share.

An entry takes a `Result` and then the operator's own arguments. Torch has checked those already.
If an entry raises a `DefinitionError`, that node is left to ATen.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import astype, on_host
from fusersym.frontend.ops.operands import operand_of
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import DType, Tensor, compute_type
from fusersym.ir.dtypes import HALVES

aten, prims = torch.ops.aten, torch.ops.prims
Function = TypeVar("Function", bound=Callable[..., Any])


class Kind(Enum):
    """What grouping and translation need to know of an operator."""

    VIEW = auto()
    #: It is made from numbers alone.
    FILL = auto()
    POINTWISE = auto()
    #: Pointwise, and too slow to repeat for each element of a broadcast.
    COSTLY = auto()
    REDUCTION = auto()
    #: It moves elements by a formula.
    MOVE = auto()
    GATHER = auto()
    #: It loads many elements for each of its own.
    WINDOW = auto()
    #: A scan, or a write at indices or in place, which is a step of its own.
    STEP = auto()


class Result(NamedTuple):
    """What torch says of an operator's first result. ``sizing`` is for sizes with no tensor."""

    dtype: DType
    on_cpu: bool
    sizing: Sizing


class Operator(NamedTuple):
    kind: Kind
    function: Callable[..., Any]


OPERATORS: dict[Any, Operator] = {}


def maps(kind: Kind, *operators: Any) -> Callable[[Function], Function]:
    """Make a function the entry of these overloads."""

    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(operators, Operator(kind, function)))
        return function

    return register


def converted(x: Any, dtype: DType) -> Any:
    """A tensor or a number in a type. Torch reaches the 16-bit floats by way of float32."""
    if not isinstance(x, Tensor):
        return _number(x, dtype)
    if x.dtype != dtype and dtype in HALVES and x.dtype.itemsize > 2:
        x = astype(x, np.float32, copy=False)
    return astype(x, dtype, copy=False)


def widened(x: Any) -> Any:
    """In the type that it is computed in. A result from this is rounded once, at its end."""
    return converted(x, compute_type(x.dtype)) if isinstance(x, Tensor) else x


def _number(x: Any, dtype: DType) -> Any:
    if type(x) in (bool, int, float):
        return _literal(x, dtype)
    is_narrow = dtype in HALVES or (dtype.kind in "iu" and dtype != np.int64)
    return on_host(_element, operand_of(x, None), dtype) if is_narrow else x


def _literal(number: Any, dtype: DType) -> Any:
    """One that does not fit wraps in some of torch's operators, and is an error in others."""
    if dtype.kind == "b":
        return bool(number)
    if dtype.kind in "iu":
        fits = np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    else:
        fits = math.isfinite(_element(number, dtype)) or not math.isfinite(number)
    left_to_aten(fits, "A number is out of the range of the tensor's type.")
    return _element(number, dtype) if dtype.kind in "iu" or dtype in HALVES else float(number)


def _element(number: Any, dtype: DType) -> Any:
    if dtype.kind in "iu":
        return int(np.int64(number).astype(dtype))
    with np.errstate(over="ignore"):
        return float(dtype.type(compute_type(dtype).type(number)))


def left_to_aten(unless: bool, reason: str) -> None:
    if not unless:
        raise DefinitionError(reason)
