"""The tables from NumPy's functions to their symbolic versions."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
WRITERS: set[Any] = set()
#: Such as ``reduce``. Each takes the ufunc first.
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}


def implements(*originals: Any) -> Callable[[Function], Function]:
    """Make a function stand in for these NumPy functions, whose parameter names it must use.

    Another library's ufunc is given by its name, so that the library need not be imported.
    """

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def ufunc_method(function: Function) -> Function:
    """Make a function stand in for the method of its name, of every ufunc."""
    UFUNC_METHODS[function.__name__] = function
    return function


def writes_first(function: Function) -> Function:
    """Note that a function changes its first argument."""
    WRITERS.update(original for original, own in FUNCTIONS.items() if own is function)
    return function
