"""Noticing when something that a function names outside itself has changed.

A trace bakes in the globals and closure cells that the function read. So each call compares
them, any attribute of theirs that its code mentions, and the same for each helper that it names
in its own package.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.runtime.arguments import Static
from fusersym.runtime.libraries import NUMPY, library_of

_CONTAINERS = (list, tuple, set, dict, bytearray)
_ABSENT = object()
_DEPTH = 4  # of containers in containers, which may be a cycle


class Watch:
    """The state, as of now, that ``function`` can name, given ``statics`` as arguments."""

    def __init__(self, function: Callable[..., Any] | None, statics: Iterable[Any] = ()) -> None:
        self._bindings: list[tuple[Callable[[], Any], Any]] = []
        self._contents: list[tuple[Any, Any]] = []
        self._seen: set[tuple[int, ...]] = set()
        self._package = ""
        self._follow(function, list(statics))

    def unchanged(self) -> bool:
        for look, value in self._bindings:
            if look() is not value and _snapshot(look()) != _snapshot(value):
                return False
        for value, snapshot in self._contents:  # noqa: SIM110  (a generator is slower)
            if _snapshot(value) != snapshot:
                return False
        return True

    def _follow(self, function: Any, objects: list[Any]) -> None:
        """Watch what a callable names. ``objects`` are those that it is known to be given."""
        if isinstance(function, functools.partial):
            self._follow(function.func, [*objects, *function.args, *function.keywords.values()])
        elif isinstance(function, MethodType):
            self._follow(function.__func__, [*objects, function.__self__])
        elif isinstance(function, FunctionType):
            self._visit(function, objects)
        elif "__wrapped__" in _own(function):
            self._follow(function.__wrapped__, objects)
        elif callable(function) and isinstance(type(function).__call__, FunctionType):
            self._follow(type(function).__call__, [*objects, function])

    def _visit(self, function: FunctionType, objects: list[Any]) -> None:
        package = (function.__module__ or "").partition(".")[0]
        self._package = self._package or package
        if (
            visit := tuple(map(id, (function, *objects)))
        ) in self._seen or package != self._package:
            return
        self._seen.add(visit)
        instructions = list(_instructions(function.__code__))
        names = {i.argval: None for i in instructions if i.opname == "LOAD_GLOBAL"}
        attributes = {i.argval for i in instructions if i.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        looks = {name: functools.partial(function.__globals__.get, name) for name in names}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        looks |= {name: functools.partial(_cell_value, cell) for name, cell in cells}

        self._contents += [(x, _snapshot(x)) for x in objects if _is_mutable(x)]
        values = [self._bind(name, look) for name, look in looks.items()]
        for owner in [*values, *objects]:
            for name in attributes if owner is not np else ():
                self._attribute(owner, name)
            self._follow(owner, [])

    def _attribute(self, owner: Any, name: str) -> None:
        """Watch ``owner.name`` if it is data, and what it names if it is code. Run no code."""
        found = inspect.getattr_static(owner, name, _ABSENT)
        stored = isinstance(found, MemberDescriptorType) or not hasattr(found, "__get__")
        if found is not _ABSENT and (stored or name in _own(owner)):
            self._follow(self._bind(name, functools.partial(getattr, owner, name, None)), [])
        else:
            self._follow(found.fget if isinstance(found, property) else found, [owner])

    def _bind(self, name: str, look: Callable[[], Any]) -> Any:
        value = look()
        if (library_of(type(value)) or NUMPY) is not NUMPY:
            raise DefinitionError(
                f"The function names the array {name}, and a change to its values could not be "
                "noticed. Pass it as an argument."
            )
        self._bindings.append((look, value))
        if _is_mutable(value):
            self._contents.append((value, _snapshot(value)))
        return value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _own(owner: Any) -> Any:
    """The attributes that ``getattr`` gives back as they are. A class's are bound afresh."""
    return () if isinstance(owner, type) else getattr(owner, "__dict__", ())


def _cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_mutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_mutable, value))
    return isinstance(value, (np.ndarray, *_CONTAINERS))


def _snapshot(value: Any, depth: int = _DEPTH) -> Any:
    """Equal for values that a trace cannot tell apart."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, int | float | str):
        return type(value), value.hex() if isinstance(value, float) else value
    if isinstance(value, _CONTAINERS) and depth:
        items = value.items() if isinstance(value, dict) else value
        return type(value), [_snapshot(item, depth - 1) for item in items]
    return Static(value)
