"""What can be vouched for without being looked into. Whatever is not listed here cannot.

The user's own code is read. A library's never is: it is either known to be pure, or it is not.
"""

import abc
import argparse
import collections
import enum
import functools
import operator
import re
import sys
import types
import typing
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import numpy as np

#: Modules whose functions and classes depend on nothing but their arguments, with their submodules.
_PURE = (
    "abc builtins bisect _bisect cmath collections _collections copy dataclasses enum fractions "
    "functools _functools itertools math numbers operator _operator re types typing "
    "ml_dtypes numpy fusersym.errors fusersym.ir fusersym.frontend.ops fusersym.symbolic"
)
_IMPURE_MODULES = "numpy.ctypeslib numpy.f2py numpy.random numpy.testing"
_IMPURE_NAMES = re.compile(
    "__import__|breakpoint|compile|eval|exec|globals|id|input|open|print"  # Python's
    "|load.*|save.*|genfromtxt|from(file|regex)|(open_)?memmap|DataSource|datetime64|info"
    "|[gs]et(err.*|bufsize|_printoptions)|show_.*"
)
#: Attributes of values that are otherwise harmless: they lead to files, memory or any variable.
IMPURE_ATTRIBUTES = frozenset(
    {"ctypes", "dump", "tofile", "__globals__", "__closure__", "__builtins__", "__subclasses__"}
)

#: Pure functions that read attributes which the code around them does not name.
_REFLECTIVE = {
    *(ascii, delattr, dir, format, getattr, hasattr, hash, repr, setattr, str, type, vars),
    *(operator.attrgetter, operator.methodcaller),
}
_REFLECTIVE_MODULES = ("copy", "dataclasses")

#: Values that never change, and that are compared by value.
ATOMS = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes}
    | {range, Fraction, re.Pattern}
    | {np.dtype(code).type for code in np.typecodes["All"] if code not in "OV"}
)
_INERT = (
    *(object, np.errstate, np.finfo, np.iinfo, types.UnionType, types.GenericAlias, types.CodeType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *map(type, (np.ogrid, np.mgrid, np.r_, np.c_, np.s_)),
    type(vars(collections.namedtuple("_", "field"))["field"]),
)
_DESCRIPTORS = types.MethodDescriptorType, types.WrapperDescriptorType
_FUNCTIONS = types.FunctionType, types.BuiltinFunctionType, type(np.where)

#: Library classes all of whose state the search can read, and the metaclasses that add none.
TRANSPARENT = frozenset(
    {object, tuple, list, dict, set, frozenset, slice, bytearray, np.ndarray}
    | {collections.deque, collections.OrderedDict, collections.defaultdict, collections.Counter}
    | {types.SimpleNamespace, types.MappingProxyType, argparse.Namespace}
    | {*argparse.Namespace.__bases__, abc.ABC, typing.Generic, typing.Protocol}
    | {types.MethodType, types.BuiltinMethodType, types.FunctionType}
    | {functools.partial, functools.cached_property, property, staticmethod, classmethod}
    | {enum.Enum, enum.ReprEnum, enum.IntEnum, enum.StrEnum, enum.Flag, enum.IntFlag}
    | {type, abc.ABCMeta, enum.EnumType, type(typing.Protocol)}
)


def is_atom(kind: type) -> bool:
    return kind in ATOMS or issubclass(kind, np.dtype) or kind.__module__ == "ml_dtypes"


def is_pure(value: Any) -> bool:
    """Whether it is a library's function, class or constant that hides no state."""
    kind = type(value)
    if kind in _INERT or (kind.__module__ in ("typing", "dataclasses") and not _is_class(value)):
        return True
    if kind is np.ufunc:  # one from np.frompyfunc calls Python, and has only a loop for objects
        return any("O" not in loop for loop in value.types)
    if kind in _DESCRIPTORS:
        return is_pure(value.__objclass__) and value.__name__ not in IMPURE_ATTRIBUTES
    if not (kind in _FUNCTIONS or (_is_class(value) and _is_exported(value))):
        return False
    return is_pure_module(module_of(value)) and not _IMPURE_NAMES.fullmatch(value.__name__)


def is_reflective(pure: Any) -> bool:
    return any(pure is x for x in _REFLECTIVE) or (
        type(pure) is types.FunctionType and module_of(pure) in _REFLECTIVE_MODULES
    )


@functools.lru_cache(maxsize=1024)
def is_pure_module(name: str) -> bool:
    def within(modules: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for module in modules.split())

    return within(_PURE) and not within(_IMPURE_MODULES)


def is_users(value: Any, package: str) -> bool:
    """Whether a function or a class is in this package, or in none that is installed."""
    if _is_class(value) and not _is_exported(value):
        return not value.__flags__ & _IMMUTABLE_TYPE
    module = module_of(value)
    if is_pure_module(module):
        return False
    if type(value) is types.FunctionType:
        file = value.__code__.co_filename
    else:
        file = getattr(sys.modules[module], "__file__", None) or ""
    own = package_of(module)
    return own == package or not (own in _LIBRARIES or _is_installed(file))


_IMMUTABLE_TYPE = 1 << 8  # in a class's __flags__
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "fusersym"} - {"__main__"}


@functools.lru_cache(maxsize=1024)
def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts)


def module_of(value: Any) -> str:
    """Where a function or a class was written. A wrapper's ``__module__`` would say otherwise."""
    if type(value) is types.FunctionType:
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def _is_class(value: Any) -> bool:
    return issubclass(type(value), type)


def _is_exported(kind: type) -> bool:
    """Whether a class is its module's own, unlike one that ``exec`` or a function made."""
    module = sys.modules.get(module_of(kind))
    return module is not None and vars(module).get(kind.__name__) is kind
