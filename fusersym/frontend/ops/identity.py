"""``==`` and ``bool``, which Python uses both for values and to look through lists.

In a trace they are about values. Elsewhere tensors are also handles, so that ``y in k.outputs``
must work: the truth of ``a == b``, for two symbolic objects, is whether they are the same one.
"""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import apply_ufunc
from fusersym.frontend.ops.scalars import Number
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import Elementwise, Scalar, Tensor


@dataclass(frozen=True, repr=False)
class _Incomparable:
    """``a == b`` for handles whose shapes do not broadcast. It has a truth, but no elements."""

    truth: bool
    reason: str

    def __bool__(self) -> bool:
        return self.truth

    def __repr__(self) -> str:
        return f"a comparison that failed. {self.reason}"


def compare(ufunc: np.ufunc, tensor: Tensor, other: Any) -> Any:
    """``tensor == other`` or ``tensor != other``."""
    if other is None or isinstance(other, str):
        return NotImplemented
    if trace_of(tensor, other) or isinstance(other, Number | np.ndarray):
        return apply_ufunc(ufunc, tensor, other)
    if not isinstance(other, Tensor):
        return NotImplemented
    try:
        return apply_ufunc(ufunc, tensor, other)
    except DefinitionError as error:
        return _Incomparable(ufunc is np.not_equal, str(error))


def truth(value: Tensor | Scalar) -> bool:
    """``bool(value)``."""
    if isinstance(value, Scalar) and value._traced:
        return value._witness.ask(value, bool)  # type: ignore[union-attr]
    if not trace_of(value):
        match value._origin if isinstance(value, Tensor) else value:
            case (
                Elementwise(
                    function=test, operands=(Tensor() | Scalar() as a, Tensor() | Scalar() as b)
                )
                | Scalar(function=test, operands=(Scalar() as a, Scalar() as b))
            ) if test in _SAME and (a is b or (_is_handle(a) and _is_handle(b))):
                return (a is b) == _SAME[test]
    raise DefinitionError(
        f"Cannot branch on the value of {value!r}, which is not known until the kernel runs. "
        "Use np.where for if, np.maximum for max, and & and | for and and or."
    )


def _is_handle(value: Tensor | Scalar) -> bool:
    """Whether a fusion could list it, as it does its tensors and the scalars among its inputs."""
    return isinstance(value, Tensor) or value.function is None


_SAME: dict[Any, bool] = {"equal": True, operator.eq: True, "not_equal": False, operator.ne: False}
