"""A fusion as text: one NumPy-like line for each operation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sympy import true

from fusersym.ir.composite import Composite
from fusersym.ir.operations import (
    Broadcast,
    Elementwise,
    Expand,
    LoadStore,
    Operand,
    Operation,
    Rearrange,
)
from fusersym.ir.reduction import Reduction
from fusersym.ir.remap import Remap
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor
from fusersym.symbolic import formula

if TYPE_CHECKING:
    from fusersym.ir.fusion import Fusion


def describe(fusion: "Fusion") -> str:
    """The signature, the operations and the outputs."""
    lines = [line for op in fusion.operations for line in statement(fusion, op).splitlines()]
    lines.append("return " + ", ".join(fusion.names[y] for y in fusion.outputs))
    return "\n    ".join([f"fusion({signature(fusion)}):", *lines])


def signature(fusion: "Fusion") -> str:
    """The inputs, with their types and shapes."""
    return ", ".join(
        f"{fusion.names[x]}: {x.dtype}[{_shape(x)}]" if isinstance(x, Tensor) else x.name
        for x in fusion.inputs
    )


def statement(fusion: "Fusion", operation: Operation) -> str:
    """One operation, as in ``y = add(x, b)``. What it recomputes follows, a line for each."""
    outputs = ", ".join(fusion.names[y] for y in operation.outputs)
    if not isinstance(operation, Composite):
        return f"{outputs} = {_call(operation, fusion.names)}"
    *inner, last = operation.body
    names = {**fusion.names, **operation.names}
    where = (f"{names[op.outputs[0]]} = {_call(op, names)}" for op in inner)
    return "\n    ".join([f"{outputs} = {_call(last, names)} where", *where])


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
        case Rearrange(function="transpose", places=places):
            order = sorted(range(len(places)), key=lambda k: places[k] or 0)
            return f"transpose({operands[0]}, {order})"
        case Rearrange(function=function):
            return f"{function}({operands[0]}, [{_shape(output)}])"
        case LoadStore(instruction=instruction):
            return f"copy({operands[0]}, instruction={instruction!r})"
        case Remap(function=function, sources=sources):
            choices = []
            for operand, source in zip(operands, sources, strict=True):
                index = ", ".join(map(formula, source.coordinates))
                choices.append(f"{operand}[{index}]" if index else operand)
                choices[-1] += (
                    "" if source.condition is true else f" if {formula(source.condition)}"
                )
            return f"{function}({' else '.join(choices)})"
        case Reduction():
            calls = (
                f"{f.function}.reduce({', '.join(operands[x])})" for f, x, _ in operation.parts()
            )
            return ", ".join(calls)
    return f"{type(operation).__name__.lower()}({', '.join([*operands, f'[{_shape(output)}]'])})"


def _operand(operand: Operand, names: Mapping[Tensor, str]) -> str:
    if isinstance(operand, Tensor):
        return names[operand]
    return operand.name if isinstance(operand, Scalar) else str(operand)


def _shape(tensor: Tensor) -> str:
    return ", ".join(formula(size) for size in tensor.extents)
