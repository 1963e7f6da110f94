"""Host data as a plain NumPy array, unless that would change what it means."""

from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.ir import Scalar, Tensor

_MAX_NESTING = 64  # NumPy's greatest rank


def plain_array(value: Any) -> np.ndarray[Any, Any]:
    """``np.asarray``, which by itself would drop a mask, units or labels without a word."""
    for kind in leaf_types(value):
        _check_plain(kind)
    try:
        array = np.asanyarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DefinitionError(
            f"Cannot make an array of a {type(value).__name__}: {error}"
        ) from None
    _check_plain(type(array))  # a file's variable may give a masked array
    return np.asarray(array)


def leaf_types(value: Any) -> set[type]:
    """The types of all that is in nested lists and tuples."""
    leaves: set[type] = set()
    level = [value]
    for _ in range(_MAX_NESTING + 1):
        kinds = set(map(type, level))
        nested = {kind for kind in kinds if issubclass(kind, list | tuple)}
        leaves |= kinds - nested
        if not nested:
            return leaves
        distinct = {id(row): row for row in level if type(row) in nested}
        level = [item for row in distinct.values() for item in row]
    raise DefinitionError(f"A list holds itself, or is nested more than {_MAX_NESTING} deep.")


def _check_plain(kind: type) -> None:
    if issubclass(kind, np.ma.MaskedArray):
        raise DefinitionError(
            "Masked arrays are not supported. Pass .filled(), and the mask as an array of its own."
        )
    usual = np.ndarray.__array_ufunc__
    redefines = issubclass(kind, np.matrix) or getattr(kind, "__array_ufunc__", usual) is not usual
    if redefines and not issubclass(kind, Tensor | Scalar):
        raise DefinitionError(
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__} gives NumPy's operators a "
            "meaning of its own, which a kernel would ignore. Pass np.asarray of it."
        )
