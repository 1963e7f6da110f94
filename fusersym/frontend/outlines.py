"""The arguments of a call as a trace sees them: their structure, without their data."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusersym.frontend.ops.arrays import leaf_types
from fusersym.ir import Scalar, Tensor
from fusersym.symbolic import Size

Symbolic = Tensor | Scalar | Size


class Group(NamedTuple):
    """A tuple, list or dict of arguments. ``keys`` are a dict's."""

    kind: Any
    keys: tuple[Hashable, ...]
    items: tuple[Any, ...]

    def rebuild(self, items: Iterable[Any], like: Any = None) -> Any:
        """The container with other items. It shares the attributes of one that it is ``like``."""
        if issubclass(self.kind, tuple):
            return getattr(self.kind, "_make", self.kind)(items)
        base = container_base(self.kind)
        made = base.__new__(self.kind)
        if like is not None and self.kind.__dictoffset__:
            object.__setattr__(made, "__dict__", made if vars(like) is like else vars(like))
        if isinstance(like, defaultdict):
            made.default_factory = like.default_factory
        _fill(made, self.keys, items)
        return made


class Static:
    """An argument that is neither array nor number. A trace holds for one value of it.

    Text and the like are their own key. Any other object has only its class here, so that no key
    keeps it alive: a watch compares the rest.
    """

    __slots__ = ("_key",)

    def __init__(self, value: Any) -> None:
        self._key = (type(value), value) if is_own_key(value) else type(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Listed(NamedTuple):
    """A list of numbers, read as an array."""

    reading: tuple[Any, ...]


class Repeat(NamedTuple):
    """A list or a dict that has come before, by its place among those."""

    number: int


#: One argument without its data: a plain tuple for an array, a number's type, or one of these.
Outline = tuple[Any, ...] | type | Group | Static | Listed | Repeat


class Call:
    """The ``values`` of a call's arguments, and their ``outlines``, the key to the caches.

    ``numbers`` are the scalars, and ``objects`` those whose state a watch compares. They, and all
    the lists below, are in the order of a walk through the outlines.
    """

    __slots__ = ("addresses", "numbers", "objects", "outlines", "values")
    values: Sequence[Any]
    outlines: tuple[Outline, ...]
    addresses: list[int]
    numbers: list[Any]
    objects: list[Any]

    @property
    def readings(self) -> list[Any]:
        found = (getattr(outline, "reading", outline) for outline, _ in self._walk())
        return [reading for reading in found if type(reading) is tuple]

    @property
    def originals(self) -> list[Any]:
        """What was passed for each of the readings."""
        return [value for outline, value in self._walk() if type(outline) in (tuple, Listed)]

    @property
    def scalars(self) -> list[Any]:
        """What was passed for each of the numbers."""
        return [value for outline, value in self._walk() if isinstance(outline, type)]

    @property
    def lists(self) -> list[list[Any]]:
        return [value for outline, value in self._walk() if type(outline) is Listed]

    def parts(self) -> list[Any]:
        """The arrays, lists and dicts as they were passed: all that a trace has a stand-in for."""
        kinds = tuple, Listed, Group
        found = (value for outline, value in self._walk() if type(outline) in kinds)
        return [value for value in found if not isinstance(value, tuple)]

    def _walk(self) -> Iterator[tuple[Outline, Any]]:
        pending = list(zip(self.outlines, self.values, strict=True))[::-1]
        while pending:
            outline, value = pending.pop()
            yield outline, value
            if isinstance(outline, Group):
                pending += list(zip(outline.items, _items(value), strict=True))[::-1]


def as_group(value: Any) -> Group | None:
    """A container, opened. A plain list is not one if it holds only numbers: that is an array."""
    kind = type(value)
    if issubclass(kind, dict):
        return Group(kind, tuple(container_base(kind).keys(value)), _items(value))
    if issubclass(kind, tuple | list) and not (kind is list and only_numbers(value)):
        return Group(kind, (), _items(value))
    return None


def container_base(kind: type) -> Any:
    """The built-in class whose methods reach the items, whatever a subclass redefines."""
    return next(base for base in (OrderedDict, dict, list, tuple, deque) if issubclass(kind, base))


def refill(container: Any, source: Any) -> None:
    """Give a list or a dict the items of another."""
    container_base(type(container)).clear(container)
    _fill(container, tuple(source) if isinstance(source, dict) else (), _items(source))


def _fill(container: Any, keys: Iterable[Hashable], items: Iterable[Any]) -> None:
    base = container_base(type(container))
    if base is list:
        list.extend(container, items)
    else:
        for key, item in zip(keys, items, strict=True):
            base.__setitem__(container, key, item)


def _items(container: Any) -> tuple[Any, ...]:
    base = container_base(type(container))
    return tuple(base.values(container) if issubclass(base, dict) else base.__iter__(container))


def is_own_key(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str, bytes) or isinstance(value, np.dtype)


def only_numbers(value: Any) -> bool:
    """Whether it is a number, or nested lists and tuples of nothing else."""
    return all(
        issubclass(kind, int | float | complex | np.generic) and not issubclass(kind, str | bytes)
        for kind in leaf_types(value)
    )
