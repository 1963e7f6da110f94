"""Reading what a value holds now, with none of its own code, and comparing two such readings."""

import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from types import CellType, MappingProxyType, MemberDescriptorType
from typing import Any

import numpy as np

from fusersym.frontend.state.trust import is_atom

#: What a variable, an attribute or an item holds if there is none.
ABSENT = object()

_SEQUENCES = tuple, list, deque, set, frozenset
_MAPPINGS = OrderedDict, dict, MappingProxyType


def items_reader(kind: type) -> Callable[[Any], tuple[Any, ...]] | None:
    """What gives the items of a container. Those of a mapping are its keys, and then its values."""
    base: Any = next((base for base in _SEQUENCES + _MAPPINGS if issubclass(kind, base)), None)
    if base in _MAPPINGS:
        return lambda value: (*base.keys(value), *base.values(value))
    if base is not None:
        return tuple if kind is base else lambda value: tuple(base.__iter__(value))
    return None


def array_bytes(array: Any) -> tuple[Any, ...]:
    values = np.asarray(array)
    return values.dtype, values.shape, values.strides, values.tobytes()


def namespace(value: Any) -> Any:
    """The ``__dict__`` of an object, with no resort to its ``__getattribute__``."""
    return object.__getattribute__(value, "__dict__")


def cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def slots(kind: type) -> dict[str, Any]:
    """The descriptor of each attribute that is kept outside a ``__dict__``."""
    bases = [vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base)]
    return {
        name: x for base in bases for name, x in base.items() if type(x) is MemberDescriptorType
    }


def slot_value(slot: Any, owner: Any) -> Any:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return ABSENT


def same(a: Any, b: Any) -> bool:
    """Whether no trace could tell apart two atoms, or two tuples or lists of them."""
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple or kind is list:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    if kind in (float, complex, range):  # where == misses a NaN, a sign or the bounds
        return repr(a) == repr(b)
    if issubclass(kind, np.generic):
        return a.dtype == b.dtype and a.tobytes() == b.tobytes()
    return is_atom(kind) and a == b
