"""The values of scalars, which the host computes at each call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir import Scalar
from fusersym.symbolic import evaluate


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
    return evaluate(formula, **{s.name: sizes[s] for s in formula.free_symbols if s in sizes})


def derivation(scalars: Iterable[Scalar], inputs: Iterable[Any]) -> list[Scalar]:
    """The derived scalars that lead from ``inputs`` to ``scalars``, each after its operands."""
    known = set(inputs)
    ordered, pending = [], list(scalars)
    while pending:
        scalar = pending[-1]
        if scalar in known:
            pending.pop()
        elif scalar.function is None:
            raise DefinitionError(
                f"The outputs depend on the scalar {scalar.name}, which is not an input. "
                "Add it to the fusion's inputs."
            )
        elif missing := [x for x in scalar.operands if isinstance(x, Scalar) and x not in known]:
            pending += missing
        else:
            ordered.append(scalar)
            known.add(scalar)
    return ordered
