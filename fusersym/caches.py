"""Caches that cannot grow without limit, or outlive what they are about."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Key = TypeVar("Key")
Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])

CAPACITY = 1024
#: The attribute in which an object holds the results of `cached_on_argument`.
RESULTS = "_cached_results"


def cached_on_argument(function: Function) -> Function:
    """Like ``functools.cache``, but the first argument holds the results, so they go with it."""

    @wraps(function)
    def cached(owner: Any, *args: Any, **kwargs: Any) -> Any:
        results, key = vars(owner).setdefault(RESULTS, {}), (function, *args, *kwargs.items())
        if key not in results:
            results[key] = function(owner, *args, **kwargs)
        return results[key]

    return cast(Function, cached)


class Bounded(dict[Key, Value]):
    """Forgets its oldest entry when it is full. A hit is a plain ``get``, and needs no lock."""

    def __init__(self, capacity: int | None = None) -> None:
        self._capacity = capacity or CAPACITY

    def add(self, key: Key, value: Value) -> Value:
        self[key] = value
        if len(self) > self._capacity:
            del self[next(iter(self))]
        return value
