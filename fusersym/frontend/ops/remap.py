"""Making a `Remap`: a shape, and the places that its elements come from."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sympy import S, false, true

from fusersym.frontend.ops.elementwise import astype, number_as
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import DType, IterDomain, Remap, Source, Tensor, TensorDomain
from fusersym.ir.operations import define
from fusersym.ir.remap import coordinates as coordinates
from fusersym.symbolic import Condition, Expr, all_of, less, less_equal


class Choice(NamedTuple):
    """``operand[position]`` where ``condition`` holds. A number has no position."""

    operand: Any
    position: Sequence[Expr] = ()
    condition: Condition = true


def within(index: Expr, size: Expr, before: Expr | int, after: Expr | int) -> Condition:
    """That an index, which overshoots by at most ``before`` and ``after``, is in range."""
    return all_of(
        true if before == 0 else less_equal(0, index), true if after == 0 else less(index, size)
    )


def remap(
    function: str,
    shape: Iterable[Expr | IterDomain],
    dtype: DType,
    choices: Iterable[Choice],
    sizing: Sizing,
) -> Tensor:
    """The tensor whose elements come from the first of ``choices`` that applies."""
    axes = [n if isinstance(n, IterDomain) else IterDomain.of_size(n) for n in shape]
    operands, sources = [], []
    for operand, index, condition in choices:
        if condition is false:
            continue
        if isinstance(operand, Tensor):
            same = supported(operand.dtype) == supported(dtype)
            operands.append(operand if same else astype(operand, dtype))
            index = [S.Zero if n == 1 else i for i, n in zip(index, operand.extents, strict=True)]
        else:
            operands.append(number_as(operand, dtype))
        sources.append(Source(tuple(index), condition))
        if condition is true:
            break
    output = Tensor(TensorDomain.of(axes), dtype, witness=sizing.trace)
    define(Remap((output,), tuple(operands), function, tuple(sources), facts=sizing.facts))
    return output
