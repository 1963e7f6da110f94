"""A cache that cannot grow without limit."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

CAPACITY = 1024


class Bounded(dict[Key, Value]):
    """Forgets its oldest entry when it is full. A hit is a plain ``get``, and needs no lock."""

    def add(self, key: Key, value: Value) -> Value:
        self[key] = value
        if len(self) > CAPACITY:
            del self[next(iter(self))]
        return value
