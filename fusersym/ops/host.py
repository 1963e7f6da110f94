"""The values of scalars, which the host computes at each call."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir import Scalar
from fusersym.ir.ancestry import ancestry
from fusersym.symbolic import compile_expressions


class NumberError(LaunchError):
    """An error in arithmetic on numbers, which the plain function would meet as well."""

    def __reduce__(self) -> tuple[Any, ...]:
        return NumberError, self.args


@functools.cache
def _also(kind: type[Exception]) -> type[NumberError]:
    """An error that is of Python's class too, so that the function's own handlers catch it."""
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    return type(builtin.__name__, (NumberError, builtin), {"__module__": __name__})


def compute(scalar: Scalar, operands: Sequence[Any]) -> Any:
    """The value of a derived scalar, given those of its operands."""
    assert scalar.function is not None
    try:
        value = scalar.function(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        values = ", ".join(map(repr, operands))
        kind: Any = type(error)
        raise _also(kind)(f"Cannot compute {scalar.name} from {values}: {error}") from None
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
    known, steps = set(map(id, inputs)), []
    for scalar in scalars:
        for step in () if id(scalar) in known else ancestry(scalar, known):
            if step.function is None:
                raise DefinitionError(
                    f"The outputs depend on the scalar {step.name}, which is not an input. "
                    "Add it to the fusion's inputs."
                )
            known.add(id(step))
            steps.append(step)
    return steps
