"""Walking, pickling and copying a long chain of definitions without recursion."""

from collections.abc import Container, Iterable
from copy import deepcopy
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary


class Derived:
    """A value that refers to those that it is computed from.

    Pickle and ``deepcopy`` would follow those references as deep as the chain is long. So they are
    first shown the ancestors, earliest first, and then find each source already done.
    """

    def _sources(self) -> Iterable[Self]:
        raise NotImplementedError

    def __getstate__(self) -> tuple["_Ancestry", dict[str, Any]]:
        return _IN_USE.get(id(self)) or _Ancestry(self), vars(self)

    def __setstate__(self, state: tuple["_Ancestry", dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = other = object.__new__(type(self))
        other.__setstate__(deepcopy(self.__getstate__(), memo))
        return other


AnyDerived = TypeVar("AnyDerived", bound=Derived)


def ancestry(value: AnyDerived, known: Container[int]) -> list[AnyDerived]:
    """The value and its ancestors, each after its sources, back to those whose ids are known."""
    found: dict[int, AnyDerived] = {}
    pending = [value]
    while pending:
        sources = pending[-1]._sources()
        if missing := [x for x in sources if id(x) not in found and id(x) not in known]:
            pending += missing
        else:
            found.setdefault(id(pending[-1]), pending.pop())
    return list(found.values())


class _Ancestry:
    """Its members all use this one list, for as long as a pickler's memo keeps it alive."""

    def __init__(self, value: Derived) -> None:
        self.members = ancestry(value, _IN_USE)
        _IN_USE.update(dict.fromkeys(map(id, self.members), self))


_IN_USE: WeakValueDictionary[int, _Ancestry] = WeakValueDictionary()
