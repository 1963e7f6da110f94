"""The search for all that a function could read or write outside itself.

It follows the variables that the code names, the items of containers, each attribute that any code
found so far mentions, and the same for the user's functions among those. It runs none of their
code, and never enters a library's. Whatever it cannot see into is a *doubt*: such a function is
traced on every call.
"""

import sys
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from importlib.util import resolve_name
from operator import attrgetter, itemgetter
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.state import trust
from fusersym.frontend.state.names import Path, names_in
from fusersym.frontend.state.snapshots import (
    ABSENT,
    array_bytes,
    cell_value,
    items_reader,
    namespace,
    same,
    slot_value,
    slots,
)
from fusersym.ir import Scalar, Tensor
from fusersym.symbolic import Size

#: Past so many readings, or items of one container, a new trace is about as quick as a comparison.
MAX_READINGS, MAX_ITEMS = 2_000, 100_000

_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
#: Special names that no use of an instance reads.
_IDLE = {
    *("__abstractmethods__", "__annotations__", "__class_getitem__", "__dataclass_fields__"),
    *("__dataclass_params__", "__del__", "__dict__", "__doc__", "__firstlineno__"),
    *("__init_subclass__", "__match_args__", "__module__", "__orig_bases__", "__parameters__"),
    *("__slots__", "__static_attributes__", "__subclasshook__", "__weakref__"),
}
#: The parts of built-in objects.
_PARTS = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__name__", "__self__"),
    partial: ("func", "args", "keywords"),
    cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    defaultdict: ("default_factory",),
}
_HIDDEN = "uses {}, whose state cannot be compared"
_ANYWHERE: Collection[Path] = ((),)


class Wrapper:
    """One of our own callables, which depends on nothing but the function in it."""

    __wrapped__: Callable[..., Any]


class Reading(NamedTuple):
    """``read`` of the value at ``source`` must give ``held``, or else any object of this ``kind``.

    Values are numbered in order: the function, the objects among its arguments, then the result of
    each reading. The parts of an object have readings of their own, so an equal one will do.
    """

    source: int
    read: Callable[[Any], Any]
    kind: type | None
    held: Any


class Search:
    """Values and attribute names lead to more of each other, until neither does.

    Attributes:
        readings: all that must stay as it is for a trace to hold.
        doubt: why that is not enough, if it is not.
        places: the number of each distinct object by its id. ``aliases`` has its repeats.
        holders: all that the function could store a value in.
        code: that of the user's functions, and ``globals`` the names that it reads from each scope.
        identifies, types_numbers: whether any of its code does, as `Mentions` has them.
    """

    def __init__(self, function: Callable[..., Any], objects: Iterable[tuple[str, Any]]) -> None:
        name = function.__name__ if type(function) is FunctionType else "self"
        labels, roots = zip((name, function), *objects, strict=True)
        self.values = list(roots)
        self.readings: list[Reading] = []
        self.doubt, self.identifies, self.types_numbers = "", False, False
        self.places: dict[int, int] = {}
        self.aliases: list[tuple[int, int]] = []
        self.holders: dict[int, Any] = {}
        self.arrays: list[tuple[int, Any]] = []
        self.code: list[CodeType] = []
        self.globals: list[tuple[dict[str, Any], str]] = []

        self._function = inner = function
        while isinstance(inner, partial | MethodType):
            inner = inner.func if isinstance(inner, partial) else inner.__func__
        self._package = trust.package_of(trust.module_of(inner))
        # Python and NumPy read these two unasked, for `**options` and for `dtype=`.
        self._attributes, self._reflects = {"keys", "dtype"}, False
        self._labels: dict[int, str] = {}
        self._pending = deque[tuple[str, int]]()
        #: The objects, classes and modules that have attributes, with the names already tried.
        self._owners: dict[int, tuple[str, int, Any, set[str]]] = {}
        #: The classes that the code may call, and how many instances of each have been met.
        self._named: set[type] = set()
        self._instances: dict[type, int] = defaultdict(int)

        for number, label in enumerate(labels):
            self._read(label, number, _itself)
        self._run()

    def _run(self) -> None:
        known = None
        while known != (known := (len(self.readings), len(self._owners))):
            while self._pending and not self._is_full:
                self._open(*self._pending.popleft())
            for owner in list(self._owners.values()):
                if not self._is_full:
                    self._read_attributes(*owner)
        if self._is_full:
            self._doubt(f"reaches more than {MAX_READINGS:,} values, which are too many to compare")
        if "base" in self._attributes and any(
            np.asarray(x).base is not None for _, x in self.arrays
        ):
            self._doubt("may read the .base of an array")
        if not self.doubt:
            for number, array in self.arrays:
                self._expect(number, array_bytes, array_bytes(array))
            for _, number, owner, _ in self._owners.values():
                self._expect_no_new_attribute(number, owner)

    def change(self) -> str:
        """A doubt that names the first value which is no longer what it was, if there is one."""
        roots = len(self.values) - len(self.readings)
        for number, (source, read, kind, _) in enumerate(self.readings, roots):
            now, before = read(self.values[source]), self.values[number]
            made_anew = kind in (None, tuple) and same(now, before)  # by the reading itself
            if not (now is before or made_anew):
                return f"changes {self._labels.get(number) or self._labels.get(source, 'a class')}"
        return ""

    @property
    def _is_full(self) -> bool:
        return len(self.readings) > MAX_READINGS

    def _doubt(self, cause: str) -> None:
        self.doubt = self.doubt or cause

    def _expect(self, source: int, read: Callable[[Any], Any], value: Any, kind: Any = None) -> int:
        self.readings.append(Reading(source, read, kind, None if kind else value))
        self.values.append(value)
        return len(self.values) - 1

    def _read(
        self,
        label: str,
        source: int,
        read: Callable[[Any], Any],
        paths: Collection[Path] = _ANYWHERE,
    ) -> None:
        """Record one reading, and go on to what it gives. ``paths`` matter for a module."""
        value = read(self.values[source])
        kind, self._labels[len(self.values)] = type(value), label
        if value is ABSENT or trust.is_atom(kind) or issubclass(kind, Tensor | Scalar | Size):
            self._expect(source, read, value)
        elif issubclass(kind, ModuleType):
            self._module(label, self._expect(source, read, value), value, paths)
        elif issubclass(kind, type):
            self._expect(source, read, value)
            self._called(label, value)
        elif trust.is_pure(value) and not getattr(value, "__closure__", None):
            self._expect(source, read, value)
            self._reflects |= trust.is_reflective(value)
        else:
            number = self._expect(source, read, value, kind)
            if id(value) in self.places:
                self.aliases.append((number, self.places[id(value)]))
                return
            if kind not in (tuple, MethodType):  # whose identity means nothing
                self.places[id(value)] = number
            self._pending.append((label, number))

    def _module(self, label: str, number: int, module: Any, paths: Collection[Path]) -> None:
        """Only the paths that the code takes, unless the module itself is passed around."""
        if () in paths:
            self._owners.setdefault(id(module), (label, number, module, set()))
        for name in sorted({path[0] for path in paths if path}):
            rest = {path[1:] for path in paths if path[:1] == (name,)}
            self._module_attribute(f"{label}.{name}", number, module, name, rest)

    def _module_attribute(
        self, label: str, number: int, module: Any, name: str, paths: Collection[Path]
    ) -> None:
        scope = namespace(module)
        if name not in scope:
            self._doubt(f"uses {label}, which the module computes when it is asked")
        elif trust.is_pure_module(module.__name__) and trust.is_pure(scope[name]):
            self._reflects |= trust.is_reflective(scope[name])  # such as np.exp, which stays put
        else:
            self.holders[id(scope)] = scope
            self._read(label, number, _item(scope, name), paths)

    def _called(self, label: str, kind: type) -> None:
        self._named.update(kind.__mro__)
        if trust.is_pure(kind):
            self._reflects |= trust.is_reflective(kind)
        elif kind not in trust.TRANSPARENT:
            self._class(label, kind)

    def _class(self, label: str, kind: type) -> None:
        """Go on to the user's classes among these. Any other must hide nothing."""
        for base in (*kind.__mro__, *type(kind).__mro__):
            if base in trust.TRANSPARENT or (base in trust.ATOMS and issubclass(kind, Enum)):
                continue
            if not trust.is_users(base, self._package):
                self._doubt(_HIDDEN.format(label))
                return
            self._owners.setdefault(id(base), (base.__name__, 0, base, set()))
            self.holders[id(base)] = base

    def _open(self, label: str, number: int) -> None:
        """Read what an object holds. Its attributes wait for the code that mentions them."""
        value = self.values[number]
        kind = type(value)
        if issubclass(kind, Wrapper):
            self._read(label, number, attrgetter("__wrapped__"))
            return
        if kind is FunctionType:
            self._code(label, number, value)
        elif kind is BuiltinMethodType and not _is_method(value):
            self._doubt(_HIDDEN.format(label))
        else:
            self._class(label, kind)
        self.holders[id(value)] = value
        if kind not in trust.TRANSPARENT and id(kind) not in self._owners:
            return
        for base, parts in _PARTS.items():
            for part in parts if issubclass(kind, base) else ():
                self._read(label, number, attrgetter(part))
        if issubclass(kind, np.ndarray | bytearray):
            if np.asarray(value).dtype.hasobject:
                self._doubt(f"uses {label}, an array of objects")
            self.arrays.append((number, value))
        elif read := items_reader(kind):
            self._items(label, number, read)
        if kind.__dictoffset__ or slots(kind):
            self._instances[kind] += 1
            self._owners[id(value)] = label, number, value, set()

    def _items(self, label: str, number: int, read: Callable[[Any], tuple[Any, ...]]) -> None:
        items = read(self.values[number])
        if len(items) <= MAX_ITEMS and all(map(trust.is_atom, set(map(type, items)))):
            self._expect(number, read, items)
        elif len(items) > MAX_READINGS:
            self._doubt(f"uses {label}, which has too many items to compare")
        else:
            source = self._expect(number, read, items, tuple)
            self._expect(source, len, len(items))
            for position in range(len(items)):
                self._read(f"{label}[...]", source, itemgetter(position))

    def _code(self, label: str, number: int, function: FunctionType) -> None:
        code = function.__code__
        self._expect(number, _code_of, code)  # which a notebook's reload replaces
        cells = dict.fromkeys(code.co_freevars, _ANYWHERE)
        if trust.is_users(function, self._package):
            cells = self._variables(label, number, function)
        elif not trust.is_pure(function):
            self._doubt(_HIDDEN.format(label))
        # The cells of a library's decorator lead to the user's code.
        for position, cell in enumerate(function.__closure__ or ()):
            if (name := code.co_freevars[position]) in cells:
                self.holders[id(cell)] = cell
                self._read(name, number, partial(_closed_over, position), cells[name])

    def _variables(self, label: str, number: int, function: FunctionType) -> dict[str, Any]:
        """Read the globals, imports and defaults of a user's function. Gives the cells in use."""
        code, scope = function.__code__, function.__globals__
        names = names_in(code)
        self._attributes |= names.attributes
        self._reflects |= names.reflects
        self.identifies |= names.identifies
        self.types_numbers |= names.types_numbers
        if names.types_arrays:
            raise DefinitionError(
                f"Line {names.types_arrays} of {code.co_name} compares a type with np.ndarray, "
                "which a symbolic tensor would fail. Use isinstance."
            )
        if names.catches:
            self._doubt(f"may catch an exception in {code.co_name}")
        for name in sorted(names.attributes & trust.IMPURE_ATTRIBUTES):
            self._doubt(f"uses .{name} in {code.co_name}")

        self.holders[id(scope)] = scope
        self.code += _with_nested(code)
        for name, paths in names.globals.items():
            self.globals.append((scope, name))
            self._read(name, number, _global(name), paths)
        for module in _imported(names.modules, scope.get("__package__")):
            self._read(module, 0, _item(sys.modules, module))
        # The fused function's own defaults are arguments of each call.
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part) and function is not self._function:
                self._read(f"a default of {label}", number, attrgetter(part))
        return dict(names.cells)

    def _read_attributes(self, label: str, number: int, owner: Any, tried: set[str]) -> None:
        kind = type(owner)
        if issubclass(kind, ModuleType) and self._reflects:
            self._doubt(f"may look up any name in {label}")
            return
        fields = {} if issubclass(kind, type | ModuleType) else slots(kind)
        scope = vars(owner) if issubclass(kind, type) else _own(owner)
        if "__array_interface__" in scope:  # which is an address
            self._doubt(_HIDDEN.format(label))
        for name in [name for name in (*scope, *fields) if name not in tried]:
            if not self._is_wanted(owner, name):
                continue
            tried.add(name)
            if issubclass(kind, ModuleType):
                self._module_attribute(f"{label}.{name}", number, owner, name, _ANYWHERE)
            elif issubclass(kind, type):
                self._read(f"{label}.{name}", number, _item(scope, name))
            else:
                read = partial(slot_value, fields[name]) if name in fields else _attribute(name)
                self._read(f"{label}.{name}", number, read)
        if issubclass(kind, ModuleType) and "__getattr__" in scope:
            # It may compute any other name, but those of NumPy's submodules are known.
            lazy = set(dir(owner)) if owner is np else self._attributes
            for name in sorted(lazy & self._attributes - scope.keys()):
                self._module_attribute(f"{label}.{name}", number, owner, name, _ANYWHERE)

    def _is_wanted(self, owner: Any, name: Any) -> bool:
        """Whether the code found so far may read an attribute."""
        if name in self._attributes:
            return True
        if not issubclass(type(owner), type):
            return self._is_read_whole(owner)
        if not (name.startswith("__") and name.endswith("__")):
            return self._reflects and not (name.startswith("_") and _is_machinery(owner, name))
        if name in _CONSTRUCTORS:
            return not issubclass(owner, Enum) and (self._reflects or owner in self._named)
        return name not in _IDLE and not _is_generated(vars(owner)[name])

    def _is_read_whole(self, value: Any) -> bool:
        """Whether code that is not the user's may read every attribute, as ``==`` can."""
        kind = type(value)
        if issubclass(kind, ModuleType):
            return False
        compares = is_dataclass(kind) or issubclass(kind, SimpleNamespace | Namespace)
        has_peer = kind in self._named or self._instances[kind] > 1
        return self._reflects or issubclass(kind, Enum) or (compares and has_peer)

    def _expect_no_new_attribute(self, number: int, owner: Any) -> None:
        shared = issubclass(type(owner), type | ModuleType)
        scope = vars(owner) if shared else _own(owner)
        find: Callable[[Any], Any] = (lambda _: scope) if shared else _own
        if self._reflects or (not shared and self._is_read_whole(owner)):
            self._expect(number, lambda value: tuple(find(value)), tuple(scope))
        elif scope or type(owner) is not FunctionType:  # a function's would have been an error
            absent = frozenset(self._attributes - scope.keys())
            self._expect(number, lambda value: find(value).keys().isdisjoint(absent), True)


def _with_nested(code: CodeType) -> list[CodeType]:
    return [code, *(x for y in code.co_consts if type(y) is CodeType for x in _with_nested(y))]


def _itself(value: Any) -> Any:
    return value


_code_of = attrgetter("__code__")


def _item(scope: Any, name: str) -> Callable[[Any], Any]:
    return lambda _: scope.get(name, ABSENT)


def _global(name: str) -> Callable[[Any], Any]:
    def read(function: Any) -> Any:
        value = function.__globals__.get(name, ABSENT)
        return function.__builtins__.get(name, ABSENT) if value is ABSENT else value

    return read


def _closed_over(position: int, function: Any) -> Any:
    return cell_value(function.__closure__[position])


def _attribute(name: str) -> Callable[[Any], Any]:
    return lambda value: namespace(value).get(name, ABSENT)


def _own(value: Any) -> Any:
    return namespace(value) if type(value).__dictoffset__ else {}


def _imported(modules: Iterable[str], package: str | None) -> Iterator[str]:
    """``import a.b`` gives a function both ``a.b`` and ``a``."""
    for module in sorted(modules):
        with suppress(ImportError):
            yield (name := resolve_name(module, package))
            yield trust.package_of(name)


def _is_method(builtin: Any) -> bool:
    """Whether it is bound to an object, as ``table.get`` is, and does no more than that can."""
    bound = not isinstance(builtin.__self__, ModuleType | None)
    return bound and builtin.__name__ not in trust.IMPURE_ATTRIBUTES


def _is_generated(method: Any) -> bool:
    """Whether ``dataclass`` wrote it. Such a method reads the fields, and nothing else."""
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__")


def _is_machinery(kind: type, name: str) -> bool:
    """Whether ``abc`` or ``enum`` keeps its own records under this name."""
    return name == "_abc_impl" or (issubclass(kind, Enum) and name.endswith("_"))
