"""Which tensors of a fusion have the same elements, as a formula may repeat itself."""

from dataclasses import fields
from typing import Any

import numpy as np
from sympy import Basic

from fusersym.ir import (
    Broadcast,
    Elementwise,
    Fusion,
    Operation,
    Rearrange,
    Reduction,
    Remap,
    Scalar,
    Tensor,
    compute_type,
)
from fusersym.schedule.grouping import outline

#: Scalars are compared through at most so many operations.
_DEPTH = 4


class Values:
    """``first`` has for each tensor the first that is equal to it."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion, self.first = fusion, {x: x for x in fusion.input_tensors}
        #: The sums of exponentials that have been found to be positive, unless they are NaN.
        self.positive: set[Tensor] = set()
        seen: dict[object, tuple[Tensor, ...]] = {}
        for operation in fusion.operations:
            outputs = operation.outputs
            if _changes_nothing(operation):
                outputs = (self.first[operation.producers[0]],)
            elif isinstance(operation, Elementwise | Broadcast | Rearrange | Remap | Reduction):
                own = fields(operation)[len(fields(Operation)) :]
                key = (
                    *(type(operation), *(getattr(operation, x.name) for x in own)),
                    *((y.dtype, y.extents, outline(y.domain)) for y in outputs),
                    *map(self.key, operation.operands),
                )
                outputs = seen.setdefault(key, outputs)
            self.first |= zip(operation.outputs, outputs, strict=True)

    def key(self, operand: Any, depth: int = _DEPTH) -> object:
        """Equal for operands that are."""
        if isinstance(operand, Tensor):
            return id(self.first[operand])
        if type(operand) is Scalar:
            if operand.function is None or not depth:
                return id(operand)
            return operand.function, *(self.key(x, depth - 1) for x in operand.operands)
        if isinstance(operand, np.generic):
            return operand.dtype, operand.tobytes()
        if type(operand) in (int, float):
            return repr(operand)
        return (operand,) if isinstance(operand, Basic) else id(operand)

    def masked(self, tensor: Tensor, filling: float) -> tuple[Tensor, Tensor] | None:
        """The two tensors of ``where(mask, source, filling)``, if this is that."""
        match self.definition(self.first[tensor]):
            case Elementwise(
                function="where", operands=(Tensor() as mask, Tensor() as source, np.generic() as x)
            ) if x == filling and mask.dtype == np.bool_:
                is_alike = compute_type(source.dtype) == compute_type(tensor.dtype)
                return (self.first[mask], self.first[source]) if is_alike else None
        return None

    def definition(self, tensor: Tensor) -> Operation | None:
        return None if self.fusion.is_input(tensor) else self.fusion.definition(tensor)


def _changes_nothing(operation: Operation) -> bool:
    """Whether it is a copy, or a cast of 16-bit floats to the type that they are computed in."""
    if not (isinstance(operation, Elementwise) and operation.producers):
        return False
    source, result = operation.producers[0].dtype, operation.outputs[0].dtype
    return (operation.function == "copy" and source == result) or (
        operation.function == "astype" and compute_type(source) == result
    )
