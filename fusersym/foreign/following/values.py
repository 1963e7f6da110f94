"""What a variable can hold: an integer formula, a pointer, several things, or data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from fusersym.ir import MemoryType
from fusersym.symbolic.algebra import floored
from fusersym.symbolic.reading.integers import Type, Value
from fusersym.symbolic.terms import TRUE, ZERO, Poly, constant, product


@dataclass(frozen=True)
class Data:
    """A value that is not followed. `origin` completes the words "it depends on"."""

    origin: str
    wanted: frozenset[str] = frozenset()
    """The constants whose values would make it a formula."""
    ratio: tuple[Value, Value] | None = None
    """If it is a float made of two integers, as in ``ceil(n / 16.0)``."""


class Field(NamedTuple):
    name: str
    offset: int
    kind: "Kind"


@dataclass(frozen=True)
class Kind:
    """A type. Arrays and pointers have a `target`, and an array has an `extent` too."""

    name: str
    size: int = 4
    align: int = 4
    integer: Type | None = None
    target: "Kind | None" = None
    extent: Poly | None = None
    fields: tuple[Field, ...] = ()
    is_known: bool = True
    """If it is not, its size is a guess that serves only to count elements."""
    statics: "tuple[tuple[str, Entry | Kind], ...]" = field(default=(), compare=False)
    """The constants and types that a struct defines."""

    @property
    def is_pointer(self) -> bool:
        return self.target is not None and self.extent is None

    @property
    def axes(self) -> tuple[Poly, ...]:
        return (self.extent, *self.target.axes) if self.target and self.extent is not None else ()

    @property
    def element(self) -> "Kind":
        return self.target.element if self.target and self.extent is not None else self

    @property
    def bytes(self) -> Poly:
        return product([constant(self.element.size), *self.axes])

    def pointer(self) -> "Kind":
        return Kind(f"{self.name}*", 8, 8, target=self)

    def array(self, extent: Poly) -> "Kind":
        return Kind(f"{self.name}[]", 0, self.align, None, self, extent, (), self.is_known)


@dataclass(eq=False)
class Memory:
    """A buffer. It has no `axes` if nobody has said how long it is."""

    name: str
    space: MemoryType
    element: Kind
    axes: tuple[Poly, ...] | None
    contents: "tuple[Entry, ...]" = ()
    """Of a table of constants."""


@dataclass(frozen=True)
class Pointer:
    """A place `offset` bytes into a buffer. With no `targets`, it may point anywhere."""

    targets: tuple[tuple[Poly, Memory], ...]
    """Each buffer that it may point into, after the condition under which it does."""
    offset: "Value | Data"
    kind: Kind
    subscripts: tuple[tuple[Poly, Poly], ...] = field(default=(), compare=False)
    """Those of arrays that led here, each with the extent of its axis."""
    is_vague: bool = False
    """Whether it stands for some unknown part of an element."""

    @classmethod
    def to(cls, memory: Memory, kind: Kind) -> "Pointer":
        return cls(((TRUE, memory),), Value(ZERO), kind)


@dataclass(frozen=True)
class Group:
    """Values that go together, such as a tuple or the fields of a struct."""

    label: object
    items: "tuple[Entry, ...]" = ()


Entry: TypeAlias = Value | Data | Pointer | Group


def leaves(entry: Entry) -> Iterator[Value | Data]:
    if isinstance(entry, Group):
        for item in entry.items:
            yield from leaves(item)
    else:
        yield entry.offset if isinstance(entry, Pointer) else entry


def pointers(entry: Entry) -> Iterator[Pointer]:
    if isinstance(entry, Pointer):
        yield entry
    for item in entry.items if isinstance(entry, Group) else ():
        yield from pointers(item)


def mapped(entry: Entry, change: Callable[[Value], Value | Data]) -> Entry:
    """The entry with each of its integers changed, in the order of `leaves`."""
    match entry:
        case Value():
            return change(entry)
        case Pointer(offset=Value() as offset):
            return replace(entry, offset=change(offset), subscripts=())
        case Group(label, items):
            return Group(label, tuple(mapped(item, change) for item in items))
    return entry


def are_alike(a: Entry, b: Entry) -> bool:
    """Whether they are groups whose items correspond."""
    if not (isinstance(a, Group) and isinstance(b, Group)):
        return False
    return a.label == b.label and len(a.items) == len(b.items)


def lost(data: Data, *entries: Entry) -> Entry:
    """What stands for any of the entries. A pointer stays one, so that its uses are noticed."""
    if found := [pointer for entry in entries for pointer in pointers(entry)]:
        return Pointer((), data, found[0].kind)
    return data


def factor(*formulas: Poly) -> int:
    """The greatest number that divides all the terms, or 0 if there are none."""
    return math.gcd(*(c for x in formulas for c in x.terms.values()))


def divided(value: Value, number: int) -> Value:
    """By a `factor`."""
    return replace(value, formula=floored(value.formula, number or 1))
