"""C's objects: variables and cells of memory, which can be loaded, stored and pointed to."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fusersym.foreign.cuda import kinds
from fusersym.foreign.following.knowledge import Knowledge
from fusersym.foreign.following.loops import Loops
from fusersym.foreign.following.values import Data, Entry, Group, Kind, Pointer, lost
from fusersym.symbolic.reading.integers import Value
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import ONE, ZERO, Poly, constant

CELL = "cell"


class Slot(NamedTuple):
    """A variable, or by `fields` a part of one. It labels a group that stands for that object."""

    key: Hashable
    fields: tuple[int, ...]
    kind: Kind


@dataclass(frozen=True)
class Declared:
    """`origin` tells one declaration in the source from the others."""

    kind: Kind
    origin: object


def cell(pointer: Entry) -> Group:
    """The object that a pointer points to."""
    return Group(CELL, (pointer,))


def is_object(entry: Entry) -> bool:
    return isinstance(entry, Group) and (entry.label == CELL or isinstance(entry.label, Slot))


class Places(Loops):
    """A variable whose address is taken lives in memory, where its value is not followed.

    That shows only at the ``&``, so it is added to `unsteady`, and the kernel is followed again.
    So is a table of constants that turns out to be written.
    """

    def __init__(self, source: Source, known: Knowledge, unsteady: set[object]) -> None:
        super().__init__(source, "c", known)
        self.unsteady = unsteady
        self.declared: dict[Hashable, Declared] = {}

    def kind_of(self, entry: Entry) -> Kind | None:
        match entry:
            case Group(Slot(kind=kind)) | Group("cell", (Pointer(kind=kind),)):
                return kind
            case Group(Kind() as kind):
                return kind
            case Pointer(kind=kind):
                return kind.pointer()
            case Value(type=(bits, signed, _)):
                return kinds.builtin("bool" if bits == 1 else f"{'u' * (not signed)}int{bits}_t")
        return None

    def loaded(self, node: ast.AST, entry: Entry) -> Entry:
        """The value of an object. That of an array is a pointer to its first element."""
        match entry:
            case Group(Slot(key, fields, kind)):
                value = self.variables.get(key, Data("a variable that has ended"))
                for n in fields:
                    value = value.items[n] if isinstance(value, Group) else self.blank(kind, value)
                return value
            case Group(
                "cell", (Pointer(kind=Kind(target=Kind() as item, extent=Poly())) as array,)
            ):
                return replace(array, kind=item)
            case Group("cell", (pointer,)):
                data = self.access(node, pointer, "read")
                if not isinstance(pointer, Pointer):
                    return data
                return self._tabled(node, pointer) or self.blank(pointer.kind, data)
        return entry

    def _tabled(self, node: ast.AST, pointer: Pointer) -> Entry | None:
        """An element of a table of constants."""
        match pointer.targets, pointer.offset:
            case [(_, memory)], Value() as place if (
                memory.contents and memory.element == pointer.kind
            ):
                *others, found = memory.contents
                for n, item in reversed(list(enumerate(others))):
                    here = Value(constant(n * pointer.kind.size))
                    found = self.select(node, self.compare(node, "==", place, here), item, found)
                return found
        return None

    def store(self, node: ast.AST, target: Entry, value: Entry) -> Entry:
        """Gives the value as it is stored."""
        value = self.converted(node, value, self.kind_of(target))
        match target:
            case Group(Slot(key, fields, _)) if key in self.variables:
                self.variables[key] = _with_field(self.variables[key], fields, value)
            case Group("cell", (pointer,)):
                self.escape(node, "is stored in memory", value)
                self.access(node, pointer, "write")
            case _:
                self.give_up(node, "the target of this assignment is not followed")
        return value

    def address(self, node: ast.AST, entry: Entry) -> Entry:
        match entry:
            case Group("cell", (pointer,)):
                return replace(pointer, subscripts=()) if isinstance(pointer, Pointer) else pointer
            case Group(Slot(key, _, kind)):
                self.unsteady.add(self.declared[key].origin)
                return Pointer((), Data(f"the address at line {self.line(node)}"), kind)
        return Pointer((), self.data(node, entry), kinds.unknown("?"))

    def subscript(self, node: ast.AST, base: Entry, index: Entry) -> Entry:
        kind, pointer = self.kind_of(base), self.loaded(node, base)
        if not isinstance(pointer, Pointer):
            return cell(self.binary(node, "+", pointer, index))
        moved = self.moved(node, pointer, index, pointer.kind.bytes)
        if kind and kind.extent is not None and isinstance(index, Value) and self.is_formula(index):
            is_inner = bool(pointer.subscripts) or not _is_whole(pointer, kind)
            extent = kind.extent if is_inner else ZERO  # The buffer's own bounds cover the first.
            moved = replace(moved, subscripts=(*pointer.subscripts, (index.number, extent)))
        return cell(moved)

    def member(self, node: ast.AST, owner: Entry, name: str) -> Entry:
        kind = self.kind_of(owner)
        for n, field in enumerate(kind.fields if kind else ()):
            match owner:
                case _ if field.name != name:
                    pass
                case Group(Slot(key, fields, _)):
                    return Group(Slot(key, (*fields, n), field.kind))
                case Group("cell", (Pointer() as pointer,)):
                    moved = self.moved(node, pointer, Value(constant(field.offset)), ONE)
                    return cell(replace(moved, kind=field.kind, subscripts=pointer.subscripts))
                case Group(Kind(), items):
                    return items[n]
        match owner:
            case Group("cell", (Pointer() as pointer,)):
                return cell(replace(pointer, is_vague=True))
            case Group(Slot(key, _, _)):
                self.unsteady.add(self.declared[key].origin)
        return owner if is_object(owner) else self.data(node, owner)

    def blank(self, kind: Kind, entry: Entry) -> Entry:
        """A value of some type, of which nothing is known."""
        data = Data(entry.origin, entry.wanted) if isinstance(entry, Data) else Data(kind.name)
        data = data if kind.integer else Data(data.origin)  # A fact sets only an integer.
        if kind.is_pointer and kind.target:
            return Pointer((), data, kind.target)
        if kind.fields and not kinds.holds_array(kind):
            return Group(kind, tuple(self.blank(field.kind, data) for field in kind.fields))
        return data

    def converted(self, node: ast.AST, value: Entry, kind: Kind | None) -> Entry:
        """As if by a cast. ``auto`` converts nothing."""
        if kind is None or kind.name == "auto":
            return replace(value, ratio=None) if isinstance(value, Data) else value
        match value:
            case Group("list", items):
                return self._initialised(node, items, kind)
            case Group(label) if label == kind or (isinstance(label, str) and not kind.is_known):
                return value
            case Pointer() if kind.is_pointer and kind.target:
                return self._recast(node, value, kind.target)
            case Pointer() if kind.name == "bool":
                return self.test(node, value)
            case Data(ratio=(top, bottom)) if kind.integer and kind.name != "bool":
                value = self.binary(node, "//", top, bottom)
            case Data() if kind.name == "bool":
                return self.test(node, value)
        if isinstance(value, Value) and (wanted := kind.integer):
            if value.type == wanted:
                return value
            return self.computed(node, lambda x: self.machine.converted(x, wanted), value)
        self.escape(node, f"becomes a value of the type {kind.name}", value)
        if not kind.is_known and isinstance(value, Value):
            return Data(f"the type {kind.name}, {kinds.UNDEFINED}")
        return self.blank(kind, self.data(node, value))

    def _recast(self, node: ast.AST, pointer: Pointer, target: Kind) -> Pointer:
        if target.name == "auto" or target == pointer.kind:
            return pointer
        for kind in (target, pointer.kind, *(memory.element for _, memory in pointer.targets)):
            if not kind.is_known or pointer.is_vague:
                data = Data(f"the layout of {kind.name}, {kinds.UNDEFINED}")
                return replace(pointer, offset=data, kind=target)
        return replace(pointer, kind=target, subscripts=())

    def _initialised(self, node: ast.AST, items: tuple[Entry, ...], kind: Kind) -> Entry:
        """Fields that the braces leave out are zero."""
        if len(items) == 1 and (not kind.fields or self.kind_of(items[0]) == kind):
            return self.converted(node, items[0], kind)
        if kind.integer and not items:
            return Value(ZERO, kind.integer)
        is_flat = not any(field.kind.fields for field in kind.fields)
        if (
            kind.fields
            and is_flat
            and len(items) == len(kind.fields)
            and not kinds.holds_array(kind)
        ):
            pairs = zip(items, kind.fields, strict=True)
            return Group(kind, tuple(self.converted(node, x, field.kind) for x, field in pairs))
        self.escape(node, f"is put in a value of the type {kind.name}", *items)
        return self.blank(kind, self.data(node, *items))


def _is_whole(pointer: Pointer, kind: Kind) -> bool:
    """Whether an array is all of its buffer."""
    return all(memory.axes is None or memory.axes == kind.axes for _, memory in pointer.targets)


def _with_field(whole: Entry, fields: tuple[int, ...], value: Entry) -> Entry:
    if not fields:
        return value
    if not isinstance(whole, Group):
        return lost(whole, value) if isinstance(whole, Data) else whole
    n, items = fields[0], whole.items
    return Group(
        whole.label, (*items[:n], _with_field(items[n], fields[1:], value), *items[n + 1 :])
    )
