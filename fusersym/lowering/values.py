"""What an operation computes from the values of its operands."""

from collections.abc import Sequence

import numpy as np

from fusersym.ir import DType, Elementwise, Operand, Operation, Scalar, compute_type
from fusersym.lowering.program import Apply, Argument, Convert, Literal, Value


def evaluate(operation: Operation, elements: Sequence[Value | None]) -> Value:
    """One output element, given the element of each operand that is a tensor."""
    output = operation.outputs[0].dtype
    types = operation.types if isinstance(operation, Elementwise) else (output,) * len(elements)
    operands = tuple(
        _operand(operand, element, compute_type(dtype))
        for operand, element, dtype in zip(operation.operands, elements, types, strict=True)
    )
    match operation:
        case Elementwise(function="astype") if compute_type(output) != output:
            return Convert(operands[0], compute_type(output), rounding=output)
        case Elementwise(function=function) if function not in ("copy", "astype"):
            return Apply(function, operands, compute_type(output))
    return converted(operands[0], compute_type(output))


def converted(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else Convert(value, dtype)


def _operand(operand: Operand, element: Value | None, dtype: DType) -> Value:
    if isinstance(operand, Scalar):
        return Argument(operand, dtype)
    if isinstance(operand, np.generic):
        return converted(Literal(operand), dtype)
    assert element is not None
    return converted(element, dtype)
