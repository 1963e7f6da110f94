"""A fusion as text: one NumPy-like line for each operation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fusersym.ir.operations import Broadcast, Composite, Elementwise, Expand, Operand, Operation
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor
from fusersym.symbolic import formula

if TYPE_CHECKING:
    from fusersym.ir.fusion import Fusion


def describe(fusion: "Fusion") -> str:
    """The signature, the operations and the outputs."""
    lines = [statement(fusion, operation) for operation in fusion.operations]
    lines.append("return " + ", ".join(fusion.names[y] for y in fusion.outputs))
    return "\n    ".join([f"fusion({signature(fusion)}):", *lines])


def signature(fusion: "Fusion") -> str:
    """The inputs, with their types and shapes."""
    return ", ".join(
        f"{fusion.names[x]}: {x.dtype}[{_shape(x)}]" if isinstance(x, Tensor) else x.name
        for x in fusion.inputs
    )


def statement(fusion: "Fusion", operation: Operation) -> str:
    """One operation, as in ``y = add(x, b)``."""
    outputs = ", ".join(fusion.names[y] for y in operation.outputs)
    if not isinstance(operation, Composite):
        return f"{outputs} = {_call(operation, fusion.names)}"
    *inner, last = operation.body
    names = {**fusion.names, **operation.names}
    where = "; ".join(f"{names[op.outputs[0]]} = {_call(op, names)}" for op in inner)
    return f"{outputs} = {_call(last, names)} where {where}"


def _call(operation: Operation, names: Mapping[Tensor, str]) -> str:
    output, operands = operation.outputs[0], [_operand(x, names) for x in operation.operands]
    match operation:
        case Elementwise(function="astype"):
            return f"{operands[0]}.astype({output.dtype})"
        case Elementwise(function=function):
            return f"{function}({', '.join(operands)})"
        case Broadcast(new=flags):
            return f"{operands[0]}[{', '.join('None' if new else ':' for new in flags)}]"
        case Expand():
            return f"broadcast_to({operands[0]}, [{_shape(output)}])"
    raise NotImplementedError(type(operation))


def _operand(operand: Operand, names: Mapping[Tensor, str]) -> str:
    if isinstance(operand, Tensor):
        return names[operand]
    return operand.name if isinstance(operand, Scalar) else str(operand)


def _shape(tensor: Tensor) -> str:
    return ", ".join(formula(size) for size in tensor.extents)
