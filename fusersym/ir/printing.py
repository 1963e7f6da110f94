"""A fusion as text: one NumPy-like line for each operation."""

from collections.abc import Mapping

from sympy import true

from fusersym.attaching import attach
from fusersym.ir.composite import Composite
from fusersym.ir.fusion import Fusion
from fusersym.ir.indexed import Put, Take
from fusersym.ir.operations import Broadcast, Elementwise, Expand, LoadStore, Rearrange
from fusersym.ir.reduction import Reduction, Scan
from fusersym.ir.remap import Remap, Source
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Operand, Operation, Tensor
from fusersym.symbolic import formula, symbol
from fusersym.symbolic.bridge import symbols_in
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.names import quoted, unused_names, visible


def describe(fusion: Fusion) -> str:
    """The signature, the operations and the outputs."""
    lines = [line for op in fusion.operations for line in statement(fusion, op).splitlines()]
    lines.append("return " + ", ".join(_operand(y, fusion.names) for y in fusion.outputs))
    return "\n    ".join([f"fusion({signature(fusion)}):", *lines])


def signature(fusion: Fusion) -> str:
    """The inputs, with their types and shapes."""
    return ", ".join(
        _operand(x, fusion.names) + (f": {x.dtype}[{_shape(x)}]" if isinstance(x, Tensor) else "")
        for x in fusion.inputs
    )


def statement(fusion: Fusion, operation: Operation) -> str:
    """One operation, as in ``y = add(x, b)``. What it recomputes follows, a line for each."""
    outputs = ", ".join(_operand(y, fusion.names) for y in operation.outputs)
    if not isinstance(operation, Composite):
        return f"{outputs} = {_call(operation, fusion.names)}"
    *inner, last = operation.body
    names = {**fusion.names, **operation.names}
    where = (f"{_operand(op.outputs[0], names)} = {_call(op, names)}" for op in inner)
    return "\n    ".join([f"{outputs} = {_call(last, names)} where", *where])


def _call(operation: Operation, names: Mapping[Tensor, str]) -> str:
    if (order := operation.outputs[0].domain.allocation) is None:
        return _value(operation, names)
    is_copy = isinstance(operation, Elementwise) and operation.function == "copy"
    value = _operand(operation.operands[0], names) if is_copy else _value(operation, names)
    return f"with_order({value}, {order})"


def _value(operation: Operation, names: Mapping[Tensor, str]) -> str:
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
        case Take(function=function, sources=sources):
            *indices, value = map(_choice, operands, sources)
            if isinstance(operation, Put):
                place = _choice(_operand(operation.target, names), Source(operation.place))
                value = ", ".join(filter(None, (place, value, operation.combine)))
            return (
                f"{function}({', '.join([value, *(f'v{k}={x}' for k, x in enumerate(indices))])})"
            )
        case Scan(fold=fold, axis=axis):
            return f"{fold.step.name}.accumulate({', '.join(operands)}, axis={axis})"
        case Remap(function=function, sources=sources):
            return f"{function}({' else '.join(map(_choice, operands, sources))})"
        case Reduction():
            calls = (
                f"{f.step.name}.reduce({', '.join(operands[x])})" for f, x, _ in operation.parts()
            )
            return ", ".join(calls)
    return f"{type(operation).__name__.lower()}({', '.join([*operands, f'[{_shape(output)}]'])})"


def _choice(operand: str, source: Source) -> str:
    """The output's coordinates are ``c0``, ``c1`` and so on, unless sizes have those names."""
    formulas = *source.coordinates, source.condition
    symbols = symbols_in(*formulas)
    sizes = {s.name for s in symbols if not s.is_Dummy}
    clashing = [s for s in symbols if s.is_Dummy and s.name in sizes]
    renamed = {s: symbol(next(unused_names(f"{s.name}_", sizes))) for s in clashing}
    *index, condition = (visible(formula(replaced(x, renamed))) for x in formulas)
    read = f"{operand}[{', '.join(index)}]" if index else operand
    return read if source.condition is true else f"{read} if {condition}"


def _operand(operand: Operand, names: Mapping[Tensor, str]) -> str:
    if isinstance(operand, Tensor):
        return visible(quoted(names[operand]))
    if isinstance(operand, Scalar):
        return visible(operand.name if operand.function else quoted(operand.name))
    return str(operand)


def _shape(tensor: Tensor) -> str:
    return visible(", ".join(map(formula, tensor.extents)))


@attach(Fusion)
class _Printed:
    __repr__ = describe
