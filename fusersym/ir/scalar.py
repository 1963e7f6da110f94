"""Numbers that are passed to a kernel by value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number that the host knows at each call: an argument, or a function of other numbers.

    ``kind`` is a NumPy dtype, or Python's ``bool``, ``int`` or ``float``, which adapt to the
    tensor beside them. An operand is a Scalar, a size formula or a literal.
    """

    name: str
    kind: np.dtype[Any] | type
    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()
