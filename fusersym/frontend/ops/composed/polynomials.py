"""Polynomials, as their coefficients from the highest power down."""

import functools
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    cast,
    of_rank,
    promoted,
    tensors,
)
from fusersym.frontend.ops.generators import arange
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.shapes import extent
from fusersym.frontend.ops.sizing import Sizing, whole
from fusersym.frontend.ops.trace import trace_of
from fusersym.frontend.ops.views import with_rank


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = tensors(p, x)
    y = np.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


def _termwise(ufunc: Any, a1: Any, a2: Any) -> Any:
    p, q = (of_rank(with_rank(x, 1), (1,), "polyadd or polysub") for x in tensors(a1, a2))
    size = max(p.shape[0], q.shape[0])
    return ufunc(*(np.pad(x, (size - x.shape[0], 0)) for x in (p, q)))


implements(np.polyadd)(functools.partial(_termwise, np.add))
implements(np.polysub)(functools.partial(_termwise, np.subtract))


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    if whole(m) < 0:
        raise DefinitionError(f"The order of np.polyder cannot be negative, but it is {m}.")
    for _ in range(whole(m)):
        p = p[:-1] * arange(of_rank(p, (1,), "polyder").shape[0] - 1, 0, -1)
    return p


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    base = cast(of_rank(x, (1,), "vander"), promoted(x, np.int64(1)))
    [count] = Sizing(x, N).shape(x.shape[0] if N is None else N)
    powers: Any = arange(extent(count, trace_of(x)), dtype=base.dtype)
    return base[:, None] ** (powers if increasing else powers[::-1])
