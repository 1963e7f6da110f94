"""Special functions. SciPy's ufuncs are known by name, so SciPy is never imported."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    FLOAT32,
    FLOAT64,
    cast,
    inexact,
    narrowest_float,
    tensor,
    tensors,
)
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.generators import arange
from fusersym.frontend.ops.kinds import kind_of, loop_types, supported
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import derived, plain
from fusersym.ir import Scalar, Tensor
from fusersym.symbolic import Size


def _library(name: str, x: Any) -> Any:
    """A function that the C library and libdevice both have."""
    return elementwise(name, [x], [x.dtype], x.dtype)


def erf(x: Any) -> Any:
    """The error function of a tensor, an array or a number, in the dtype that ``np.tanh`` gives."""
    if isinstance(x := plain(x), Tensor):
        return _library("erf", narrowest_float(tensor(x)))
    if isinstance(x, Scalar | Size):
        return derived(erf, x)
    if type(x) in (bool, int, float):
        return math.erf(x)
    values = np.asarray(x)
    dtype = loop_types(np.tanh, [supported(values.dtype)])[-1]
    return np.vectorize(math.erf, [float])(values.astype(float)).astype(dtype)[()]


@implements(np.sinc)
def sinc(x: Any) -> Any:
    y = np.pi * x
    return np.where(y == 0, 1, np.sin(y) / y)


@implements(np.i0)
def i0(x: Any) -> Any:
    """The mean of ``cosh(x*cos(t))``, for which 64 midpoints are exact up to where it overflows."""
    x = inexact(x)
    cosines = np.cos((arange(64) + 0.5) * (np.pi / 128))
    return np.sum(np.cosh(x[..., None] * cosines) / 64, -1).astype(x.dtype)


def _scipy(name: str, formula: Callable[..., Any], narrow: bool = False) -> None:
    """SciPy computes in float64 unless all is float32, or for a ``narrow`` ufunc fits in that."""

    def function(*values: Any) -> Any:
        kinds = [kind_of(x) for x in operands_of(*values)]
        single = all(
            isinstance(kind, type) or np.can_cast(kind, FLOAT32) if narrow else kind == FLOAT32
            for kind in kinds
        )
        if len(values) != formula.__code__.co_argcount:
            raise DefinitionError(f"SciPy's {name} cannot take {len(values)} operands here.")
        return formula(*(cast(x, FLOAT32 if single else FLOAT64) for x in tensors(*values)))

    implements(name)(function)


def _logit(p: Any) -> Any:
    """The second form keeps its digits near one half."""
    s = 2 * (p - 0.5)
    return np.where(abs(s) > 0.3, np.log(p / (1 - p)), 2 * np.arctanh(s))


def _times(x: Any, y: Any, logarithm: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm)


def _relative_entropy(x: Any, y: Any) -> Any:
    ratio = x / y
    usual = np.where((ratio > 1e-30) & (ratio < 1e30), np.log(ratio), np.log(x) - np.log(y))
    logarithm = np.where((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y), usual)
    inside = np.where((x > 0) & (y > 0), x * logarithm, np.inf)
    return np.where(np.isnan(x) | np.isnan(y), np.nan, np.where((x == 0) & (y >= 0), 0, inside))


_scipy("erf", lambda x: _library("erf", x))
_scipy("erfc", lambda x: _library("erfc", x))
_scipy("ndtr", lambda x: 0.5 * _library("erfc", x * -math.sqrt(0.5)))
_scipy("gamma", lambda x: _library("tgamma", x))
_scipy("gammaln", lambda x: np.where(np.isinf(x), x, _library("lgamma", x)))
_scipy("expit", lambda x: 1 / (1 + np.exp(-x)))
_scipy("log_expit", lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))))
_scipy("logit", _logit)
_scipy("xlogy", lambda x, y: _times(x, y, np.log(y)))
_scipy("xlog1py", lambda x, y: _times(x, y, np.log1p(y)))
_scipy("entr", lambda x: np.where(x < 0, -np.inf, _times(-x, x, np.log(x))), narrow=True)
_scipy("rel_entr", _relative_entropy, narrow=True)
_scipy("exp2", lambda x: np.exp2(x))
_scipy("exp10", lambda x: 10.0**x)
_scipy("expm1", lambda x: np.expm1(x))
_scipy("log1p", lambda x: np.log1p(x))
_scipy("cbrt", lambda x: np.cbrt(x))
