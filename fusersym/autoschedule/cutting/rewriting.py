"""A fusion in which some operations have given way to others."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fusersym.autoschedule.cutting.segments import Segment, cut_reason
from fusersym.autoschedule.steps import real_axes
from fusersym.ir import Fusion, Operation, Scalar, Tensor
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Expr
from fusersym.symbolic.names import unused_names

#: Operations, and the tensors of theirs that stand for the old outputs.
Replacement = tuple[list[Operation], list[Tensor]]


class Folding(NamedTuple):
    """The shape of a reduction's loops, and the axes that it folds."""

    shape: tuple[Expr, ...]
    axes: tuple[int, ...]

    @classmethod
    def of(cls, result: Tensor) -> "Folding":
        roots = result.domain.root
        axes = (k for k, axis in enumerate(roots) if axis.is_reduction)
        return cls(tuple(axis.extent for axis in roots), tuple(axes))

    def spanned(self, tensor: Tensor) -> set[int]:
        """The axes along which an operand of these loops changes."""
        return {k + len(self.shape) - tensor.ndim for k in real_axes(tensor)}


def rewritten(
    fusion: Fusion,
    replace: Callable[[Operation, list[Operation]], Replacement | None],
    *,
    outputs_too: bool = False,
) -> Fusion:
    """``replace`` gets each operation, as a rule but for the outputs', and those before it."""
    operations, names = list[Operation](), dict(fusion.names)
    fresh = unused_names("v", set(names.values()), bare=False)
    renewed: dict[Tensor, Tensor] = {}
    for operation in fusion.operations:
        for old in renewed.keys() & operation.producers:
            operation = operation.reading(old, renewed[old])
        body, is_free = (
            [operation],
            outputs_too or not any(map(fusion.is_output, operation.outputs)),
        )
        if is_free and (replacement := replace(operation, operations)):
            body, results = replacement
            renewed |= zip(operation.outputs, results, strict=True)
            names |= {renewed[y]: names[y] for y in operation.outputs if body}
        names |= {y: next(fresh) for op in body for y in op.outputs if y not in names}
        operations += body
    if not renewed:
        return fusion
    outputs = [renewed.get(y, y) for y in fusion.outputs]
    fills = {renewed[y]: y for y in fusion.outputs if y in renewed}
    return Segment(fusion, operations, outputs, names, cut_reason(fusion), fills)


def computing(results: Sequence[Any], stand_ins: Mapping[Tensor, Tensor]) -> Replacement:
    """The operations that made the results from new tensors, on those that they stand for."""
    body = Fusion(list(stand_ins), results).operations
    return [substitute(operation, stand_ins) for operation in body], list(results)


def size_of(number: Any) -> Expr | None:
    """The size that a number is, if it is one."""
    if not (type(number) is Scalar and number.is_size):
        return None
    [source] = number.operands
    return size_of(source) if type(source) is Scalar else source


def is_whole(reduction: Operation) -> bool:
    """Whether it leaves out no ends of its axes."""
    return not any(axis.start or axis.stop for axis in reduction.outputs[0].domain.root)
