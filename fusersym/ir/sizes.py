"""The values that a fusion's sizes have in one call."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sympy

from fusersym.caches import cached_on_argument
from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir.fusion import Fusion
from fusersym.ir.tensor import Tensor
from fusersym.symbolic import Expr, compile_expressions

Sizes = dict[sympy.Symbol, int]


def size_value(formula: sympy.Basic, sizes: Mapping[sympy.Symbol, int]) -> Any:
    """The value of a formula or a condition."""
    if formula in sizes:
        return sizes[formula]
    symbols, function = _compiled(formula)
    try:
        return function(*[sizes[size] for size in symbols])[0]
    except KeyError as missing:
        raise DefinitionError(f"The size {missing} has no value in this call.") from None


@functools.lru_cache(maxsize=4096)
def _compiled(formula: sympy.Basic) -> tuple[list[sympy.Symbol], Callable[..., tuple[Any, ...]]]:
    symbols = list(formula.free_symbols)
    return symbols, compile_expressions([formula], symbols)


@cached_on_argument
def extents_of(fusion: Fusion) -> dict[Expr, Tensor]:
    """Each distinct extent, and the first tensor that has it."""
    return {size: tensor for tensor in reversed(fusion.tensors) for size in tensor.extents}


def shape_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    return tuple(size_value(extent, sizes) for extent in tensor.extents)


def require(symbols: Iterable[sympy.Symbol], sizes: Sizes) -> None:
    if missing := sorted(s.name for s in symbols if s not in sizes):
        raise LaunchError(
            f"The arrays do not determine {', '.join(missing)}. "
            f'Give each a value, as in sizes={{"{missing[0]}": 4}}.'
        )


def where(expr: Any, sizes: Sizes) -> str:
    """The values that a formula was evaluated with, to end a sentence about it."""
    values = sorted(f"{s.name} = {sizes[s]}" for s in expr.free_symbols)
    return f", where {' and '.join(values)}" if values else ""
