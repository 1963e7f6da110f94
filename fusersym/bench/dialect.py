"""A NumPy formula in another library, by changing what its ``np`` stands for."""

import builtins
from collections.abc import Callable
from types import FunctionType
from typing import Any


def translated(formula: Callable[..., Any], library: Any) -> Callable[..., Any]:
    """The same code, with ``library`` in the place of NumPy."""
    scope = {"__name__": formula.__module__, "__builtins__": builtins, "np": library}
    return FunctionType(formula.__code__, scope)
