"""The values that a fusion's sizes have in one call."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from fusersym.caches import cached_on_argument
from fusersym.errors import LaunchError
from fusersym.ir.fusion import Fusion
from fusersym.ir.tensor import Tensor
from fusersym.symbolic import Expr
from fusersym.symbolic.evaluation import value_of

Sizes = dict[sympy.Symbol, int]


def size_value(formula: sympy.Basic, sizes: Mapping[sympy.Symbol, int]) -> Any:
    """The value of a formula or a condition."""
    return sizes[formula] if formula in sizes else value_of(formula, sizes)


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
