"""Bits as elements, and back."""

from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import is_float
from fusersym.frontend.ops.generators import arange
from fusersym.frontend.ops.registry import implements


def _places(bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise DefinitionError(f'The bitorder is "big" or "little", not {bitorder!r}.')
    places: Any = arange(8, dtype=np.uint8)
    return 7 - places if bitorder == "big" else places


def _last(a: Any, axis: Any) -> Any:
    return a.ravel() if axis is None else np.moveaxis(np.atleast_1d(a), axis, -1)


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    if is_float(a):
        raise DefinitionError(f"np.packbits takes integers or booleans, not {a.dtype}. Use a != 0.")
    *rest, size = (bits := _last(a != 0, axis)).shape
    count = (size + 7) // 8
    bits = np.pad(bits, [(0, 0)] * len(rest) + [(0, 8 * count - size)]).reshape(*rest, count, 8)
    packed: Any = np.sum(bits << _places(bitorder), -1, np.uint8)
    return packed if axis is None else np.moveaxis(packed, -1, axis)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    if a.dtype != np.uint8:
        raise DefinitionError(f"np.unpackbits takes uint8, not {a.dtype}. Use astype or view.")
    *rest, size = (packed := _last(a, axis)).shape
    bits = (packed[..., None] >> _places(bitorder) & 1).reshape(*rest, 8 * size)
    if count is not None and count < -8 * size:
        raise DefinitionError(f"np.unpackbits cannot drop {-count} of {8 * size} bits.")
    if count is not None and count > 8 * size:
        bits = np.pad(bits, [(0, 0)] * len(rest) + [(0, count - 8 * size)])
    return np.moveaxis(bits[..., :count], -1, -1 if axis is None else axis)
