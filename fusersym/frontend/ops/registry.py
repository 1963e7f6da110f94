"""The table from NumPy's functions to their symbolic versions."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*originals: Any) -> Callable[[Function], Function]:
    """Make a function stand in for these NumPy functions, whose parameter names it must use."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register
