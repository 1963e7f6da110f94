"""The arguments of one call, split into what picks its launches and what they are given."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fusersym.errors import LaunchError
from fusersym.frontend.ops.scalars import plain
from fusersym.frontend.outlines import (
    Call,
    Group,
    Listed,
    Outline,
    Repeat,
    Static,
    Symbolic,
    as_group,
    is_own_key,
)
from fusersym.frontend.state.trust import is_users
from fusersym.frontend.tracing.sharing import Shared
from fusersym.ir.limits import NESTING
from fusersym.runtime.libraries import NUMPY, library_of, reader_of


class Arguments(Call):
    """A call with its ``arrays`` read, and their ``addresses``."""

    __slots__ = ("_containers", "arrays")

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self.arrays: list[Any] = []
        self.addresses = []
        self.numbers = []
        self.objects = []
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

    def add(self, groups: Iterable[Shared]) -> None:
        """One more array for each group of those that overlap, with all of their memory."""
        for slots, offsets, _ in groups:
            self.arrays.append(self.arrays[slots[0]])
            self.addresses.append(self.addresses[slots[0]] - offsets[0])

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
        if not is_own_key(value):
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


def _state_beside_items(container: Any) -> list[Any]:
    """What a subclass adds: its methods, its attributes, and the factory of a defaultdict."""
    kind = type(container)
    if issubclass(kind, tuple) and not is_users(kind, ""):  # a record, such as torch.Size
        return []
    own = vars(container) if kind.__dictoffset__ else container
    factory = [container.default_factory] if isinstance(container, defaultdict) else []
    return [kind, *factory, *([] if own is container else [own])]


def _is_number(value: Any) -> bool:
    if isinstance(value, complex | np.complexfloating):
        raise LaunchError(f"The argument {value} is complex, and kernels hold only real numbers.")
    return isinstance(value, np.generic) and not isinstance(value, str | bytes)
