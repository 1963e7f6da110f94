"""What a function stores outside itself, as in ``params["w"] = params["w"] - step``.

While it is traced, it stores symbolic values. Its tensors become more outputs of the fusion, and
after the launch each place gets the real value. If there is no launch, the place is put back.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, count, islice, starmap
from types import CellType, SimpleNamespace
from typing import Any, NamedTuple

from fusersym.frontend.ops.made import Made
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.shapes import TracedSize
from fusersym.frontend.ops.trace import Trace
from fusersym.frontend.outlines import as_group, container_base, refill
from fusersym.frontend.state.snapshots import ABSENT, cell_value, namespace, slot_value, slots
from fusersym.frontend.state.trust import is_users
from fusersym.frontend.tracing.stand_ins import StandIns
from fusersym.ir import Scalar, Tensor
from fusersym.ir.limits import NESTING


class Places(NamedTuple):
    """The places in one object: their keys, what they hold, and how to set or remove one."""

    keys: Sequence[Any]
    values: Sequence[Any]
    put: Callable[[Any, Any], None]
    remove: Callable[[Any], None]


def places_in(holder: Any) -> Iterator[Places]:
    """Its items and its attributes, as they are now. None of its own code runs."""
    kind = type(holder)
    if issubclass(kind, type):
        scope = vars(holder)
        put, remove = type.__setattr__.__get__(holder), type.__delattr__.__get__(holder)
        yield Places([*scope], [*scope.values()], put, remove)
        return
    if kind is CellType:
        yield Places(
            ["cell_contents"], [cell_value(holder)], holder.__setattr__, holder.__delattr__
        )
    elif issubclass(kind, dict | list | deque):
        base = container_base(kind)
        items = [*(base.values if issubclass(kind, dict) else base.__iter__)(holder)]
        keys = [*base.keys(holder)] if issubclass(kind, dict) else range(len(items))
        yield Places(
            keys, items, base.__setitem__.__get__(holder), base.__delitem__.__get__(holder)
        )
    if fields := list(slots(kind).values()):
        values = [slot_value(slot, holder) for slot in fields]
        yield Places(
            fields, values, lambda s, x: s.__set__(holder, x), lambda s: s.__delete__(holder)
        )
    if kind.__dictoffset__ and namespace(holder) is not holder:
        yield from places_in(namespace(holder))


def _changed(before: Places, after: Places) -> list[int]:
    """The positions in ``after`` that hold something new."""
    differ = map(operator.is_not, before.values, after.values)
    return [*compress(count(), differ), *range(len(before.values), len(after.values))]


class Escapes:
    """Notes what the holders have before a trace, to find what the function put there."""

    def __init__(self, trace: Trace, holders: Iterable[Any], stand_ins: StandIns) -> None:
        self._trace, self._originals = trace, stand_ins.originals
        self._copies = set(map(id, stand_ins.copies))
        self._before = {id(x): (x, self._places(x)) for x in chain(holders, stand_ins.copies)}
        self._written: list[Any] = []
        #: The tensors that were stored, by id.
        self.tensors: dict[int, Tensor] = {}

    def collect(self) -> bool:
        """Find the stored tensors once the function has run. Says whether an argument changed."""
        self._written = self._changed_holders()
        self._replace(lambda tensor: self.tensors.setdefault(id(tensor), tensor))
        return any(id(holder) in self._copies for holder in self._written)

    def deliver(self, arrays: Mapping[int, Any]) -> None:
        """Put an array, given by its tensor's id, in the place of each tensor."""
        self._replace(lambda tensor: arrays[id(tensor)], final=True)
        for copy in (holder for holder in self._written if id(holder) in self._copies):
            refill(self._originals[id(copy)], copy)

    def undo(self) -> None:
        """Take the tensors out again. The arguments have not been touched."""
        for holder in self._changed_holders():
            for before, after in self._then_and_now(holder):
                old = dict(zip(before.keys, before.values, strict=True))
                for k in reversed(_changed(before, after)):
                    if self._holds_tensor(after.values[k]):
                        key = after.keys[k]
                        absent = old.get(key, ABSENT) is ABSENT
                        after.remove(key) if absent else after.put(key, old[key])

    def _places(self, holder: Any) -> list[Places]:
        """A copy of a container has only its items for its own."""
        return list(islice(places_in(holder), 1 if id(holder) in self._copies else None))

    def _then_and_now(self, holder: Any) -> Iterator[tuple[Places, Places]]:
        return zip(self._before[id(holder)][1], self._places(holder), strict=True)

    def _changed_holders(self) -> list[Any]:
        holders = (holder for holder, _ in self._before.values())
        return [x for x in holders if any(starmap(_differ, self._then_and_now(x)))]

    def _holds_tensor(self, value: Any) -> bool:
        found: dict[int, Tensor] = {}
        self._replaced(value, lambda x: found.setdefault(id(x), x), set(), False)
        return bool(found) or id(value) in self._originals

    def _replace(self, array_for: Callable[[Tensor], Any], *, final: bool = False) -> None:
        seen: set[int] = set()
        for holder in self._written:
            for before, after in self._then_and_now(holder):
                is_copy = id(holder) in self._copies
                for k in range(len(after.keys)) if is_copy else _changed(before, after):
                    value = after.values[k]
                    if (new := self._replaced(value, array_for, seen, final)) is not value:
                        after.put(after.keys[k], new)

    def _replaced(
        self,
        value: Any,
        array_for: Callable[[Tensor], Any],
        seen: set[int],
        final: bool,
        depth: int = 0,
    ) -> Any:
        """The value with real ones for the symbolic ones in it. Only a tuple is made anew."""
        kind = type(value)
        if id(value) in self._originals:
            return self._originals[id(value)] if final else value
        if issubclass(kind, Scalar | TracedSize):
            return value_of(value) if kind is TracedSize or value._witness else value
        if kind is Made:
            value, kind = value._known(), type(value._known())
        if kind is Tensor:
            return array_for(value) if value._witness is self._trace else value
        is_known = id(value) in self._before or id(value) in seen
        if is_known or depth > NESTING.most or not _may_hold_values(kind):
            return value

        def inside(part: Any) -> Any:
            return self._replaced(part, array_for, seen, final, depth + 1)

        if issubclass(kind, tuple) and (group := as_group(value)):
            items = list(map(inside, group.items))
            return value if all(map(operator.is_, items, value)) else group.rebuild(items)
        seen.add(id(value))
        for places in places_in(value):
            for key, part in zip(places.keys, places.values, strict=True):
                if (new := inside(part)) is not part:
                    places.put(key, new)
        return value


def _may_hold_values(kind: type) -> bool:
    """Whether it is a container, a record or a class of the user's. A library is not searched."""
    return issubclass(kind, tuple | list | dict | deque | SimpleNamespace) or (
        not issubclass(kind, type) and is_users(kind, "")
    )


def _differ(old: Places, new: Places) -> bool:
    keys = () if type(old.keys) is range else map(operator.is_not, old.keys, new.keys)
    values = map(operator.is_not, old.values, new.values)
    return len(old.keys) != len(new.keys) or any(keys) or any(values)
