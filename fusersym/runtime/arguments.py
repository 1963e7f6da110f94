"""The arguments of one call, split into what picks its launches and what they are given."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusersym.errors import LaunchError
from fusersym.ir import Scalar, Tensor
from fusersym.ir.limits import NESTING
from fusersym.ops.arrays import leaf_types
from fusersym.ops.scalars import plain
from fusersym.runtime.libraries import NUMPY, Reading, library_of, reader_of
from fusersym.runtime.trust import is_users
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
        self._key = (type(value), value) if _is_own_key(value) else type(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Listed(NamedTuple):
    """A list of numbers, read as an array."""

    reading: Reading


class Repeat(NamedTuple):
    """A list or a dict that has come before, by its place among those."""

    number: int


#: One argument without its data: an array's reading, a number's type, or one of the above.
Outline = Reading | type | Group | Static | Listed | Repeat


class Arguments:
    """``outlines`` is the key to the caches. The rest is in the order of a walk through it.

    ``objects`` are those whose state a watch compares, and ``lists`` the arrays that were lists.
    """

    __slots__ = ("_containers", "addresses", "arrays", "numbers", "objects", "outlines", "values")

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self.arrays: list[Any] = []
        self.addresses: list[int] = []
        self.numbers: list[Any] = []
        self.objects: list[Any] = []
        self._containers: dict[int, Repeat] = {}
        outlines: list[Outline] = []
        for value in values:
            if library := library_of(type(value)):  # the usual case, so it takes no further call
                array, address, reading = library.read(value)
                self.arrays.append(array)
                self.addresses.append(address)
                outlines.append(reading)
            else:
                outlines.append(self._outline(value))
        self.outlines = tuple(outlines)

    def _outline(self, value: Any, depth: int = 0) -> Outline:
        kind = type(value)
        if kind is float or kind is int:
            self.numbers.append(value)
            return kind
        if value is None or kind is bool or kind is str:
            return Static(value)
        if issubclass(kind, Symbolic):
            number = plain(value)  # which it is, if it has outlived its trace
            return self._static(value) if number is value else self._outline(number)
        if _is_number(value):
            self.numbers.append(value)
            return kind
        if id(value) in self._containers:
            return self._containers[id(value)]
        if group := as_group(value):
            outline: Outline = self._group(value, group, depth)
        elif library := (NUMPY if kind is list else reader_of(value)):
            array, address, reading = library.read(value)
            self.arrays.append(array)
            self.addresses.append(address)
            outline = Listed(reading) if kind is list else reading
        else:
            return self._static(value)
        if isinstance(value, list | dict):
            self._containers[id(value)] = Repeat(len(self._containers))
        return outline

    def _static(self, value: Any) -> Static:
        if not _is_own_key(value):
            self.objects.append(value)
        return Static(value)

    def _group(self, value: Any, group: Group, depth: int) -> Group:
        if depth == NESTING.most:
            raise LaunchError(f"An argument holds itself, or is nested over {depth} deep.")
        kind = group.kind
        if kind not in (tuple, list, dict):
            self.objects += _state_beside_items(value)
        keys = [key if type(key) is str else self._static(key) for key in group.keys]
        return Group(kind, tuple(keys), tuple([self._outline(x, depth + 1) for x in group.items]))

    @property
    def readings(self) -> list[Reading]:
        found = (getattr(outline, "reading", outline) for outline, _ in self._walk())
        return [reading for reading in found if type(reading) is tuple]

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


def _state_beside_items(container: Any) -> list[Any]:
    """What a subclass adds: its methods, its attributes, and the factory of a defaultdict."""
    kind = type(container)
    if issubclass(kind, tuple) and not is_users(kind, ""):  # a record, such as torch.Size
        return []
    own = vars(container) if kind.__dictoffset__ else container
    factory = [container.default_factory] if isinstance(container, defaultdict) else []
    return [kind, *factory, *([] if own is container else [own])]


def _is_own_key(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str, bytes) or isinstance(value, np.dtype)


def only_numbers(value: Any) -> bool:
    """Whether it is a number, or nested lists and tuples of nothing else."""
    return all(
        issubclass(kind, int | float | complex | np.generic) and not issubclass(kind, str | bytes)
        for kind in leaf_types(value)
    )


def _is_number(value: Any) -> bool:
    if isinstance(value, complex | np.complexfloating):
        raise LaunchError(f"The argument {value} is complex, and kernels hold only real numbers.")
    return isinstance(value, np.generic) and not isinstance(value, str | bytes)
