"""Whatever a user passes to an operation, as tensors and numbers whose shapes agree."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.arrays import plain_array
from fusersym.frontend.ops.blame import label
from fusersym.frontend.ops.kinds import kind_of
from fusersym.frontend.ops.scalars import derived, plain
from fusersym.frontend.ops.sizing import Shape, Sizing
from fusersym.frontend.ops.trace import Trace, trace_of
from fusersym.ir import DType, IterDomain, Scalar, Tensor, TensorDomain
from fusersym.symbolic import Expr, Size, formula
from fusersym.symbolic.size import Comparison


def operands_of(*values: Any, trace: Trace | None = None) -> list[Any]:
    """Each value as a tensor, a scalar or a plain number."""
    trace = trace_of(*values, trace)
    return [operand_of(value, trace) for value in values]


def operand_of(value: Any, trace: Trace | None) -> Any:
    if isinstance(value := plain(value), Tensor):
        return trace.memory.current(value) if trace else value
    if isinstance(value, Size | sympy.Expr):
        size = value if isinstance(value, Size) else Size(value)
        kind = bool if type(size) is Comparison else operator.index
        if size.expr.is_Integer:
            return kind(size)
        return derived(kind, size, name=formula(size._sympy_()), trace=trace)
    if isinstance(value, Scalar | int | float | complex | np.generic):
        kind_of(value)
        return value
    if isinstance(value, np.ndarray | list | tuple | range):
        return _constant(value, trace)
    if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
        raise DefinitionError(
            f"A {type(value).__module__} array cannot be an operand unless it is an argument of "
            "the fused function. Pass it as one."
        )
    raise DefinitionError(f"Cannot compute with {value!r}")


def _constant(value: Any, trace: Trace | None) -> Any:
    array = plain_array(value)
    if array.ndim == 0:
        return operand_of(array[()], trace)
    if trace is None:
        raise DefinitionError(
            "An array cannot be an operand of a hand-built fusion. Make an input for it with "
            "fs.tensor, and pass the array to the kernel."
        )
    return trace.constant(array)


def fresh(shape: Iterable[Expr], dtype: DType, operands: Sequence[Any]) -> Tensor:
    """The output of an operation on ``operands``."""
    domain = TensorDomain.of(map(IterDomain.of_size, shape))
    return Tensor(domain, dtype, witness=trace_of(*operands))


def broadcast_shape(operands: Sequence[Any]) -> Shape:
    """The shape to which all the tensors among ``operands`` stretch."""
    return tuple(axis.extent for axis in broadcast_axes(operands))


def broadcast_axes(operands: Sequence[Any]) -> list[IterDomain]:
    """Fresh axes of that shape. A position is invalid if it is so in any operand."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    sizing, result = Sizing(*operands), []
    for k in range(-max((x.ndim for x in tensors), default=0), 0):
        axes = [x.domain.shown[k] for x in tensors if x.ndim >= -k and x.extents[k] != 1]
        if not all(sizing.same(axes[0].size, axis.size) for axis in axes[1:]):
            shown = " and ".join(f"{label(x)} {sizing.show(x.extents)}" for x in tensors)
            fix = (
                "Axes are matched from the last, so add one where it is missing, as in x[:, None]."
                if sizing.trace
                else "Axes that meet must have the same symbolic size, or size 1."
            )
            raise DefinitionError(f"The shapes of {shown} do not broadcast at axis {k}. {fix}")
        if axes:
            start, stop = max(axis.start for axis in axes), max(axis.stop for axis in axes)
            result.append(IterDomain(axes[0].size, start=start, stop=stop))
        else:
            result.append(IterDomain.of_size(sympy.S.One))
    return result


def stretches(source: Shape, target: Shape, sizing: Sizing) -> bool:
    """Whether ``source`` broadcasts to exactly ``target``."""
    pairs = zip(reversed(source), reversed(target), strict=False)
    return len(source) <= len(target) and all(a == 1 or sizing.same(b, a) for a, b in pairs)
