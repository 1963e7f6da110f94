"""Evenly spaced numbers between ends that are tensors."""

from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import FLOAT64, cast, promoted, tensor, tensors
from fusersym.frontend.ops.composed.contraction import arranged
from fusersym.frontend.ops.generators import arange
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Sizing, axis_of
from fusersym.ir import Tensor, compute_type


def _counting(num: Any, axis: Any, *ends: Any) -> tuple[Any, ...]:
    """The numbers below ``num`` along a new axis, and the ends with room for it."""
    Sizing(num, ends).count(num, "The number of samples")
    rank = 1 + max(x.ndim for x in ends)
    others = [k for k in range(rank) if k != axis_of(axis, rank)]
    spread = (arranged(x, others[rank - 1 - x.ndim :], range(rank)) for x in ends)
    return arranged(arange(num), [axis_of(axis, rank)], range(rank)), *spread


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    natural = promoted(*operands_of(start, stop), 1.0)
    start, stop = (cast(x, natural) for x in tensors(start, stop))
    i, first, last = _counting(num, axis, start, stop)
    gaps = num - 1 if endpoint else num
    result = natural if dtype is None else supported(dtype)
    count, parts = cast(i, compute_type(natural)), gaps if gaps > 0 else 1
    y = count * (step := (last - first) / parts)
    if result.kind in "iu":  # the floor shows that NumPy rounds otherwise if any step is zero
        y = np.where(np.any(step == 0), count / parts * (last - first), y)
    y = np.where(i == gaps, last, y + first) if endpoint and gaps > 0 else y + first
    y = cast(np.floor(y) if result.kind in "iu" else y, result)
    return (y, (stop - start) / gaps if gaps > 0 else np.nan) if retstep else y


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    start, stop, base = operands_of(start, stop, base)
    if getattr(base, "ndim", 0):
        raise DefinitionError("np.logspace takes one base. Write base ** np.linspace(...).")
    if not isinstance(start, Tensor) and not isinstance(stop, Tensor):
        start = cast(tensor(start, base), promoted(start, stop, 1.0))
    y = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return y if dtype is None else cast(y, dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: Any = 0
) -> Any:
    start, stop = tensors(start, stop)
    wide = promoted(start, stop, 1.0, (FLOAT64 if dtype is None else supported(dtype)).type(0))
    start, stop = cast(start, wide), cast(stop, wide)
    i, first, last = _counting(num, axis, start, stop)
    low, high = (np.log10(x * np.sign(start)) for x in (start, stop))
    y = logspace(low, high, num, endpoint, axis=axis) * np.sign(first)
    y = np.where(i == 0, first, np.where(i == num - 1, last, y) if endpoint else y)
    return y if dtype is None else cast(y, dtype)
