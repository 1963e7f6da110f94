"""The primitives that made a schedule. Applied in order to its first fusion, they make it again."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import tee
from typing import Any, TypeVar, cast

import numpy as np

from fusersym.ir import Fusion, Scalar, Tensor
from fusersym.ir.ancestry import Derived, ancestry
from fusersym.schedule.permutations import TileMap, as_text
from fusersym.symbolic import symbol
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.size import Comparison, Size

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Primitive(Derived):
    """One call. Schedules that start alike share their first calls, so that none is copied."""

    name: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    previous: "Primitive | None" = field(repr=False)

    def _sources(self) -> list["Primitive"]:
        return [self.previous] if self.previous else []


def applied(last: Primitive | None) -> list[Primitive]:
    """All the calls, in order."""
    return ancestry(last, ()) if last else []


def primitive(method: Method) -> Method:
    """Record each call of a schedule's method, and not the calls that it makes itself."""

    @functools.wraps(method)
    def recording(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        values = (*arguments, *keywords.values())
        pairs = [tee(x) if isinstance(x, Iterator) else (x, x) for x in values]

        def arranged(items: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            n = len(arguments)
            return tuple(items[:n]), dict(zip(keywords, items[n:], strict=True))

        given, named = arranged([x for x, _ in pairs])
        result = method(self, *given, **named)
        kept = arranged([_plain(self.fusion, x) for _, x in pairs])
        return result._with(_last_primitive=Primitive(method.__name__, *kept, self._last_primitive))

    return cast(Method, recording)


def _plain(fusion: Fusion, value: Any) -> Any:
    """An argument as names, numbers and formulas, which later changes to it cannot reach."""
    match value:
        case Tensor():
            return fusion.name(value)
        case Scalar():
            return symbol(value.name)
        case Size() | Comparison():
            return to_formula(value)
        case Enum():
            return value.name
        case TileMap():
            return as_text(value)
        case np.ndarray() | np.generic():
            return value.tolist()
        case Mapping():
            return {_plain(fusion, key): _plain(fusion, item) for key, item in value.items()}
        case Iterable() if not isinstance(value, str):
            return [_plain(fusion, item) for item in value]
    return value
