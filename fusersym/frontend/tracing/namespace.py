"""While a function is traced, its own code finds our ``np.zeros`` and the like.

NumPy offers no protocol for a function that takes no array. So the module answers those few names
itself, as it asks who wants them. Other threads, and libraries, get NumPy's own objects.
"""

import dis
import sys
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache, update_wrapper
from operator import attrgetter
from types import BuiltinMethodType, CodeType, FrameType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusersym.frontend.ops.creators import CREATORS
from fusersym.frontend.ops.made import Call, apply
from fusersym.frontend.ops.trace import running_trace
from fusersym.frontend.state.search import Search

#: The code of the function that this thread is tracing, and of those that it may call.
_CODE: ContextVar[frozenset[CodeType]] = ContextVar("code", default=frozenset())
_NUMPY = {name: getattr(np, name) for name in CREATORS}
#: These keep their argument's values, so a scalar in it gives up its own.
_CONVERSIONS = {
    *("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"),
    *("r_", "c_", "take", "full_like"),
}


def _made(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if (trace := running_trace()) is None:
        return function(*args, **kwargs)
    call = Call(function, args, {key: value for key, value in kwargs.items() if key != "like"})
    follows_numbers = CREATORS[name] is not None and name not in _CONVERSIONS
    return apply(trace, call, kwargs.get("out"), CREATORS[name], follows_numbers=follows_numbers)


class _Grid:
    """Stands for ``np.ogrid``, or another object that is indexed to make an array."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Any:
        return _made(self._name, _NUMPY[self._name].__getitem__, (key,), {})


class _ArrayClass(type):
    """Makes a stand-in for ``np.ndarray`` pass for that in all but a call."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not _Array:
            return super().__call__(*args, **kwargs)
        return _made("ndarray", np.ndarray, args, kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, np.ndarray) if cls is _Array else super().__instancecheck__(value)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, np.ndarray) if cls is _Array else super().__subclasscheck__(kind)


class _Array(np.ndarray, metaclass=_ArrayClass):
    pass


def _stand_in(name: str) -> Any:
    original = _NUMPY[name]
    if not callable(original):
        return _Grid(name)

    def create(*args: Any, **kwargs: Any) -> Any:
        return _made(name, original, args, kwargs)

    return _Array if original is np.ndarray else update_wrapper(create, original)


_OURS = {name: _stand_in(name) for name in CREATORS}
_IMPORTED = {id(_NUMPY[name]): _OURS[name] for name in CREATORS if name != "ndarray"}


def _asks_for(frame: FrameType, name: str) -> bool:
    """Whether the user's own code reads this attribute. Compiled code has no frame of its own."""
    if frame.f_code not in _CODE.get():
        return False
    instructions = _instructions(frame.f_code)
    current = instructions[bisect(instructions, frame.f_lasti, key=attrgetter("offset")) - 1]
    return current.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and current.argval == name


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


class _NumPy(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if name in _OURS and _asks_for(sys._getframe(1), name):
            return _OURS[name]
        return ModuleType.__getattribute__(self, name)


def _shuffles(search: Search) -> bool:
    """NumPy's ``shuffle`` would take a stand-in for a list, and lose rows as it swapped them."""
    methods = (x for x in search.values if type(x) in (BuiltinMethodType, MethodType))
    is_named = any("shuffle" in code.co_names for code in search.code)
    return is_named or any(getattr(x, "__name__", "") == "shuffle" for x in methods)


@contextmanager
def creating(search: Search) -> Iterator[None]:
    """The time in which the code that a search found gets our functions.

    A name from ``from numpy import zeros`` is replaced in the user's module, by a function that is
    NumPy's to any other thread.
    """
    with ExitStack() as undo:
        undo.callback(_CODE.reset, _CODE.set(frozenset(() if _shuffles(search) else search.code)))
        undo.callback(setattr, np, "__class__", type(np))
        np.__class__ = _NumPy
        for scope, name in search.globals if _CODE.get() else ():
            if (ours := _IMPORTED.get(id(scope.get(name)))) is not None:
                undo.callback(scope.__setitem__, name, scope[name])
                scope[name] = ours
        yield
