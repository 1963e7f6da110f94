"""What the composed functions share."""

from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.generators import full
from fusersym.frontend.ops.kinds import common_type, kind_of, loop_types
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import DType, Tensor

INT64, FLOAT32, FLOAT64 = np.dtype(np.int64), np.dtype(np.float32), np.dtype(np.float64)


def tensors(*values: Any) -> list[Any]:
    """Each value as a tensor. As after ``np.asarray``, a Python number no longer adapts."""
    return [as_tensor(value, *values) for value in values]


def tensor(value: Any, *peers: Any) -> Any:
    """The same for one value, in the trace of its peers."""
    return as_tensor(value, *peers)


def is_float(x: Tensor) -> bool:
    return x.dtype.kind not in "biu"


def promoted(*values: Any) -> DType:
    return common_type([kind_of(x) for x in values])


def cast(x: Any, dtype: Any) -> Any:
    return tensor(x).astype(dtype, copy=False)


def inexact(x: Any) -> Any:
    """Floats as they are, and all else as float64."""
    return cast(x, x.dtype if is_float(x) else FLOAT64)


def narrowest_float(x: Any) -> Any:
    """The tensor in the type that a ufunc such as ``np.sqrt`` would give."""
    return cast(x, loop_types(np.sqrt, [kind_of(x)])[-1])


def if_present(*names: str) -> list[Any]:
    """Those of these functions that this version of NumPy has."""
    return [getattr(np, name) for name in names if hasattr(np, name)]


def of_rank(x: Any, ranks: range | tuple[int, ...], function: str) -> Any:
    """The tensor, if it has one of these numbers of axes."""
    if x.ndim not in ranks:
        many = isinstance(ranks, range)
        wanted = f"{ranks[0]} or more" if many else " or ".join(map(str, ranks))
        raise DefinitionError(
            f"np.{function} needs a tensor of rank {wanted}, not {x!r}. Reshape it first."
        )
    return x


def at_least(rank: int) -> range:
    return range(rank, 65)


def same_length(x: Any, y: Any, function: str, first: int = 0, second: int = 0) -> None:
    """Refuse two axes that differ, even if one could stretch."""
    sizing = Sizing(x, y)
    if not sizing.same(x.extents[first], y.extents[second]):
        raise DefinitionError(
            f"np.{function} needs axis {first} of shape {sizing.show(x.extents)} to be as long as "
            f"axis {second} of shape {sizing.show(y.extents)}. Transpose or reshape one of them."
        )


def in_range(index: Any, size: Any) -> Any:
    """The index as int64. The call raises an IndexError unless ``0 <= index < size``."""
    index = cast(index, INT64)
    return index + np.take(full((size,), 0, INT64), np.where(index < 0, size, index))
