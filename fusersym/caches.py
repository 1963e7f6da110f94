"""A cache that cannot grow without limit."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

CAPACITY = 1024


class Bounded(dict[Key, Value]):
    """Forgets its oldest entry when it is full. A hit is a plain ``get``, and needs no lock."""

    def __init__(self, capacity: int | None = None) -> None:
        self._capacity = capacity or CAPACITY

    def add(self, key: Key, value: Value) -> Value:
        self[key] = value
        if len(self) > self._capacity:
            del self[next(iter(self))]
        return value
