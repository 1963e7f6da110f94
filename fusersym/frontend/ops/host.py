"""The values of scalars, which the host computes at each call."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir import Scalar
from fusersym.ir.ancestry import ancestry
from fusersym.ir.sizes import size_value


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


class Calculator:
    """Computes ``wanted`` from the values of ``inputs``, for fixed sizes.

    All values sit in one table: the inputs, the literals and sizes, then what is derived.
    """

    def __init__(
        self, inputs: Sequence[Scalar], wanted: Sequence[Scalar], sizes: Mapping[sympy.Symbol, int]
    ) -> None:
        derived = derivation(wanted, inputs)
        fixed = [x for scalar in derived for x in scalar.operands if not isinstance(x, Scalar)]
        slots = {id(x): slot for slot, x in enumerate((*inputs, *fixed, *derived))}
        self._fixed = [size_value(x, sizes) if isinstance(x, sympy.Basic) else x for x in fixed]
        self._steps = [(scalar, [slots[id(x)] for x in scalar.operands]) for scalar in derived]
        self._results = [slots[id(scalar)] for scalar in wanted]

    def __call__(self, numbers: list[Any]) -> list[Any]:
        table = numbers + self._fixed
        for scalar, operands in self._steps:
            table.append(compute(scalar, [table[slot] for slot in operands]))
        return [table[slot] for slot in self._results]
