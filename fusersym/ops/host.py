"""The values of scalars, which the host computes at each call."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir import Scalar
from fusersym.symbolic import compile_expressions


def compute(scalar: Scalar, operands: Sequence[Any]) -> Any:
    """The value of a derived scalar, given those of its operands."""
    assert scalar.function is not None
    try:
        value = scalar.function(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        values = ", ".join(map(repr, operands))
        raise LaunchError(f"Cannot compute {scalar.name} from {values}: {error}") from None
    return value[()] if isinstance(value, np.ndarray) else value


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


def derivation(scalars: Iterable[Scalar], inputs: Iterable[Any]) -> list[Scalar]:
    """The derived scalars that lead from ``inputs`` to ``scalars``, each after its operands."""
    given, pending = set(inputs), list(scalars)
    operands: dict[Scalar, list[Scalar]] = {}
    while pending:
        scalar = pending.pop()
        if scalar.function is None and scalar not in given:
            raise DefinitionError(
                f"The outputs depend on the scalar {scalar.name}, which is not an input. "
                "Add it to the fusion's inputs."
            )
        if scalar not in given and scalar not in operands:
            operands[scalar] = [x for x in scalar.operands if isinstance(x, Scalar)]
            pending += operands[scalar]
    return [x for x in TopologicalSorter(operands).static_order() if x not in given]
