"""Tests of closeness, equality, membership and type."""

from typing import Any

import numpy as np

from fusersym.frontend.ops.composed.common import FLOAT64, is_float, tensor, tensors
from fusersym.frontend.ops.kinds import common_type
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.ir import Tensor


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operands_of(a, b)
    if not isinstance(y, Tensor) or not is_float(y):
        y = y * 1.0
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = tensors(a1, a2)
    if x.shape != y.shape:
        return tensor(False, x)
    return np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = tensors(a1, a2)
    pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
    return np.all(x == y) if all(m == n or 1 in (m, n) for m, n in pairs) else tensor(False, x)


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    """Each element is compared with every one to test, whatever the ``kind`` of search."""
    x, table = tensors(element, test_elements)
    found = np.any(x[..., None] == table.ravel(), -1)
    return ~found if invert else found


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return np.ones_like(x, bool)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return np.zeros_like(x, bool)


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return True


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return False


@implements(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype, to, casting)


@implements(np.common_type)
def common_float_type(*arrays: Any) -> Any:
    return common_type([x.dtype if is_float(x) else FLOAT64 for x in tensors(*arrays)]).type
