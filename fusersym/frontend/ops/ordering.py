"""Tensors that lie in memory in a chosen order."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, laid_out, plain_copy
from fusersym.ir import Tensor
from fusersym.ir.orders import Order, by_letter, c_order


def with_order(t: Any, order: Any) -> Tensor:
    """A copy that, as an output, has these axes in memory from the slowest to the fastest.

    ``order`` is a sequence of all the axes, such as ``(0, 2, 3, 1)`` for channels last, or ``"C"``
    or ``"F"``. The shape and the values are those of ``t``.
    """
    source = as_tensor(t)
    return laid_out(plain_copy(source), checked_order(order, source.ndim))


def checked_order(order: Any, rank: int | None = None) -> Order:
    """Without a rank, the axes must be all of some tensor's."""
    if isinstance(order, str) and order in ("C", "F") and rank is not None:
        return by_letter(order, rank)
    given = tuple(order) if isinstance(order, Iterable) else (None,)
    count = len(given) if rank is None else rank
    if all(isinstance(k, Integral) and not isinstance(k, bool) for k in given):
        axes = tuple(int(k) + count * (int(k) < 0) for k in given)
        if tuple(sorted(axes)) == c_order(count):
            return axes
    letters, axis = ('"C", "F", "K"', "axis") if rank is None else ('"C", "F"', f"of {rank} axes")
    raise DefinitionError(
        f"An order is {letters} or a tuple that has each {axis} once, from the slowest to the "
        f"fastest. It cannot be {order!r}."
    )
