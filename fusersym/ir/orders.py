"""Orders of axes. One of memory lists them from the slowest to the fastest."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Order = tuple[int, ...]
Item = TypeVar("Item")


def c_order(rank: int) -> Order:
    return tuple(range(rank))


def by_letter(letter: str, rank: int) -> Order:
    """NumPy's "C" or "F"."""
    return c_order(rank)[:: 1 if letter == "C" else -1]


def permutes(order: Order | None) -> bool:
    """Whether it is an order other than C's."""
    return order is not None and order != c_order(len(order))


def permuted(items: Sequence[Item], order: Iterable[int]) -> tuple[Item, ...]:
    return tuple(items[k] for k in order)


def inverse(order: Order) -> Order:
    """The place of each axis in an order."""
    return tuple(map(order.index, range(len(order))))


def completed(some: Sequence[int], rank: int) -> Order:
    """Some axes in this order, in the places that they have between them. The others stay."""
    moving = iter(some)
    return tuple(next(moving) if k in some else k for k in range(rank))


def of_real_axes(order: Order, shape: Sequence[Any]) -> Order:
    """The order of the same bytes in which each axis of size 1 stays where it is."""
    return completed([k for k in order if shape[k] != 1], len(shape))


def by_strides(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """The order in which an array lies. An axis that never steps stays where it is."""
    stepping = (k for k, size in enumerate(shape) if size != 1 and strides[k])
    return completed(sorted(stepping, key=lambda k: -abs(strides[k])), len(shape))
