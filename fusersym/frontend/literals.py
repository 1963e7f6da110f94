"""A fusion whose numbers are inputs, so that traces which differ only in those share kernels."""

from dataclasses import replace
from typing import Any

import numpy as np

from fusersym.frontend.ops.kinds import kind_of
from fusersym.ir import Elementwise, Fusion, Operation, Scalar, Tensor, limits
from fusersym.ir.ancestry import ancestry
from fusersym.ir.operations import ROOTS, SMALL_EXPONENTS, define
from fusersym.symbolic.names import unused_names

#: After so many inputs, equal numbers share one.
_DISTINCT = 64
#: Exponents that need no ``pow``, and so give other last bits than an input would.
_SPECIAL_EXPONENTS = {*ROOTS, *SMALL_EXPONENTS}


def without_literals(fusion: Fusion) -> tuple[Fusion, list[Any]]:
    """The fusion with more scalars at the end of its inputs, and their values."""
    names = unused_names("c", {x.name for x in (*fusion.inputs, *fusion.computed) if x.name})
    numbers: dict[Scalar, Any] = {}
    latest: dict[tuple[Any, str], Scalar] = {}
    renewed: dict[int, Any] = {id(x): x for x in fusion.inputs}

    def operand(x: Any) -> Any:
        if isinstance(x, Scalar) and id(x) not in renewed:
            for step in ancestry(x, renewed):  # whose names may spell out a number
                parts = tuple(map(operand, step.operands))
                renewed[id(step)] = replace(step, name=next(names), operands=parts)
        if isinstance(x, bool | np.bool_) or not isinstance(x, int | float | np.number):
            return renewed.get(id(x), x)
        key = type(x), repr(x)
        shared = key in latest and len(numbers) >= _DISTINCT
        if not shared and len(fusion.inputs) + len(numbers) < limits.INPUTS.most:
            latest[key] = Scalar(next(names), kind_of(x))
            numbers[latest[key]] = x
        return latest.get(key, x)

    for operation in fusion.operations:
        outputs = tuple(Tensor(y.domain, y.dtype, fusion.names[y]) for y in operation.outputs)
        kept = special_exponent(operation)
        operands = tuple(x if k == kept else operand(x) for k, x in enumerate(operation.operands))
        define(replace(operation, outputs=outputs, operands=operands))
        renewed |= zip(map(id, operation.outputs), outputs, strict=True)
    results = [renewed[id(y)] for y in fusion.outputs]
    return Fusion([*fusion.inputs, *numbers], results, facts=fusion.facts), [*numbers.values()]


def special_exponent(operation: Operation) -> int | None:
    """The position of an operand that must stay a literal."""
    if isinstance(operation, Elementwise) and operation.function in ("power", "float_power"):
        exponent = operation.operands[1]
        if isinstance(exponent, np.generic) and exponent.item() in _SPECIAL_EXPONENTS:
            return 1
    return None
