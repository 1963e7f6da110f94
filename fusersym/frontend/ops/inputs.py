"""The inputs of a fusion."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import IterDomain, Scalar, Tensor, TensorDomain
from fusersym.ir.tensor import checked_name


def tensor(
    name: str, shape: Any, dtype: Any = np.float32, *, contiguous: bool | Sequence[bool] = True
) -> Tensor:
    """A symbolic input. Each size is an integer, one of ``fs.sizes``, or a formula of those.

    An axis is ``contiguous`` if its stride is stride times size of the next axis, or 1 for the
    last. Any other axis takes its stride from each call. Give one flag, or one for each axis.
    """
    sizes = Sizing().shape(shape)
    flags = list(contiguous) if isinstance(contiguous, Iterable) else [contiguous] * len(sizes)
    if len(flags) != len(sizes) or not all(isinstance(f, bool | np.bool_) for f in flags):
        raise DefinitionError(
            f"{name} has {len(sizes)} axes, so contiguous must be True, False or {len(sizes)} "
            f"such flags, not {contiguous!r}."
        )
    domain = TensorDomain.of(map(IterDomain.of_size, sizes), map(bool, flags))
    return Tensor(domain, supported(dtype), checked_name(name))


def scalar(name: str, dtype: Any = float) -> Scalar:
    """A symbolic number, which each call passes by value.

    With Python's ``float``, ``int`` or ``bool``, it adapts to the tensor beside it, as a Python
    number does. With a NumPy dtype, it takes part in promotion.
    """
    weak = any(dtype is kind for kind in (bool, int, float))
    return Scalar(checked_name(name), dtype if weak else supported(dtype))
