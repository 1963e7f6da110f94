"""A function's parameters: the arguments of a call as one flat tuple, and back."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter
from operator import is_not
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from fusersym.errors import LaunchError

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._read()

    def _read(self) -> None:
        self._sources = _sources(self._function)
        self._signature = _signature(self._function)
        self.names = self._signature.parameters
        every = list(self.names.values())
        self._positional = [p.name for p in every if p.kind in _POSITIONAL]
        self._rest = next((p.name for p in every if p.kind is Parameter.VAR_POSITIONAL), "")
        #: For each count of positional arguments, the parameters left to keywords, in order.
        self._defaults = [
            {p.name: p.default for p in every[count:] if p.kind in _BY_KEYWORD}
            for count in range(len(self._positional) + 1)
        ]
        #: The counts that leave none, so that a call without keywords is complete as it is.
        self.enough = {count for count, left in enumerate(self._defaults) if not left}

    def complete(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], tuple[str, ...]]:
        """All the values, defaults included, and the keywords of those at the end."""
        sources = _sources(self._function)
        if len(sources) != len(self._sources) or any(map(is_not, sources, self._sources)):
            self._read()
        defaults = self._defaults[len(args) if len(args) < len(self._defaults) else -1]
        if not (defaults or kwargs):
            return args, ()
        named = defaults | kwargs
        return (*args, *named.values()), tuple(named)

    def label(self, values: Sequence[Any], keywords: tuple[str, ...]) -> list[str]:
        """A name for each value of a completed call, once it is known to fit the signature."""
        count = len(values) - len(keywords)
        given = [
            k for k, x in zip(keywords, values[count:], strict=True) if x is not Parameter.empty
        ]
        try:
            self._signature.bind(*range(count), **dict.fromkeys(given))
        except TypeError as error:
            name = getattr(self._function, "__name__", "the function")
            raise LaunchError(f"Cannot call {name}: {error}.") from None
        extra = [f"{self._rest}{n}" for n in range(count - len(self._positional))]
        return [*self._positional[:count], *extra, *keywords]

    def call(self, keywords: tuple[str, ...], values: Sequence[Any]) -> Any:
        count = len(values) - len(keywords)
        return self._function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))


def _sources(function: Any) -> tuple[Any, ...]:
    """What a signature is made from. A notebook's reload replaces defaults in place."""
    kind = type(function)
    if kind is FunctionType:
        return function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).values()
    if kind is MethodType:
        return _sources(function.__func__)
    if kind is partial:
        return *function.keywords.values(), *_sources(function.func)
    return _sources(kind.__call__) if type(kind.__call__) is FunctionType else ()


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """NumPy's own functions have many options or no signature, so nothing is assumed of them."""
    numpy = isinstance(function, np.ufunc | type(np.where)) or inspect.isbuiltin(function)
    return inspect.signature((lambda *x, **options: 0) if numpy else function, follow_wrapped=False)
