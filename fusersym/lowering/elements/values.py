"""What an operation computes from the values of its operands."""

from collections.abc import Callable, Sequence

import numpy as np
from sympy import S, true

from fusersym.indexing.recipes import Evaluation
from fusersym.ir import (
    ARange,
    DType,
    Elementwise,
    Fusion,
    Operand,
    Operation,
    Random,
    Reduction,
    Remap,
    Scalar,
    Scan,
    Take,
    Unpack,
    compute_type,
)
from fusersym.ir.dtypes import bfloat16
from fusersym.kernel_ir import (
    Apply,
    Argument,
    Convert,
    Literal,
    Position,
    Reinterpret,
    Select,
    Value,
)
from fusersym.lowering.elements.rough import inverse_exponentials, rough_quotients
from fusersym.symbolic import Div, Expr, Mod

INT64, UINT32, UINT64 = np.dtype(np.int64), np.dtype(np.uint32), np.dtype(np.uint64)
#: How many random bits a float takes: as many as its significand holds, so that it stays below 1.
_RANDOM_BITS = {np.dtype(np.float16): 11, bfloat16: 8, np.dtype(np.float32): 24}


def operand_values(operation: Operation, elements: Sequence[Value | None]) -> tuple[Value, ...]:
    """Each operand in the type that it is computed with, given the element of each tensor."""
    if isinstance(operation, Take):
        masks = filter(None, elements[len(operation.indices) : -1])
        dtype = compute_type(operation.outputs[0].dtype)
        return *masks, _operand(operation.operands[-1], elements[-1], dtype)
    typed = zip(operation.operands, elements, _operand_types(operation), strict=True)
    return tuple(_operand(x, element, compute_type(dtype)) for x, element, dtype in typed)


def evaluate(
    step: Evaluation, operands: Sequence[Value], simplify: Callable[[Expr], Expr], fusion: Fusion
) -> Value:
    """One element of any operation but a reduction or a scan."""
    operation, at = step.operation, step.result.coordinates
    output = operation.outputs[0]
    dtype = compute_type(output.dtype)
    match operation:
        case Elementwise(function="astype") if dtype != output.dtype:
            return Convert(operands[0], dtype, rounding=output.dtype)
        case Elementwise(function="divide") if _is_small_and_odd(operands[1]):
            return Apply("odd_quotient", tuple(operands), dtype)
        case Elementwise(function="divide") if dtype != output.dtype:
            is_rough = output in rough_quotients(fusion)
            return Apply("rough_quotient" if is_rough else "quotient", tuple(operands), dtype)
        case Elementwise() if output in inverse_exponentials(fusion):
            return Apply("quick_reciprocal", (operands[-1],), dtype)
        case Elementwise(function="exp") if dtype != output.dtype:
            return Apply("short_exp", tuple(operands), dtype)
        case Elementwise(function=function) if function not in ("copy", "astype"):
            return Apply(function, tuple(operands), dtype)
        case Take():
            return operands[-1]
        case Remap():
            value = operands[-1]
            for choice, operand in zip(step.choices[-2::-1], operands[-2::-1], strict=True):
                value = operand if choice is true else Select(choice, (operand, value), dtype)
            return value
        case ARange():
            start, stride = operands
            position = converted(Position(simplify(at[0]), INT64), start.dtype)
            return converted(apply("add", start, apply("multiply", position, stride)), dtype)
        case Random(stream=stream):
            flat = S.Zero
            for index, size in zip(at, output.extents, strict=True):
                flat = flat * size + index
            return _uniform(operands[0], stream, flat, output.dtype, simplify)
        case Unpack():
            wide = operation.producers[0].dtype
            bits = Reinterpret(operands[0], wide, _unsigned(wide))
            shift = Position(simplify(8 * output.dtype.itemsize * at[-1]), bits.dtype)
            part = converted(apply("right_shift", bits, shift), _unsigned(output.dtype))
            return Reinterpret(part, part.dtype, output.dtype)
    return converted(operands[0], dtype)


def _is_small_and_odd(divisor: Value) -> bool:
    value = divisor.value.item() if isinstance(divisor, Literal) else 0
    return bool(1 < value < 4096 and value % 2 == 1)


def apply(function: str, *operands: Value) -> Value:
    """A function whose result has the type of its operands."""
    return Apply(function, operands, operands[0].dtype)


def converted(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else Convert(value, dtype)


def number(value: float, dtype: DType) -> Literal:
    return Literal(compute_type(dtype).type(value))


def _uniform(
    seed: Value, stream: int, flat: Expr, dtype: DType, simplify: Callable[[Expr], Expr]
) -> Value:
    """Philox gives four words for each counter. A float64 takes two of them, and the others one."""

    def word(position: Expr) -> Value:
        counter = Position(simplify(Div(position, 4)), UINT64)
        which = Position(simplify(Mod(position, 4)), UINT32)
        return Apply("philox", (seed, counter, number(stream, UINT64), which), UINT32)

    if dtype in _RANDOM_BITS:
        bits, kept = word(flat), _RANDOM_BITS[dtype]
    else:
        high, low = (converted(word(2 * flat + k), UINT64) for k in (0, 1))
        bits, kept = apply("bitwise_or", apply("left_shift", high, number(32, UINT64)), low), 53
    top = apply("right_shift", bits, number(8 * bits.dtype.itemsize - kept, bits.dtype))
    return apply("multiply", converted(top, compute_type(dtype)), number(2.0**-kept, dtype))


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _operand_types(operation: Operation) -> Sequence[DType]:
    outputs = [y.dtype for y in operation.outputs]
    match operation:
        case Elementwise(types=types):
            return types
        case ARange(through=through):
            return through, through
        case Random():
            return (UINT64,)
        case Unpack():
            return (operation.producers[0].dtype,)
        case Scan(fold=fold):
            return fold.operands
        case Reduction(folds=folds):
            return [dtype for fold in folds for dtype in fold.operands]
    return outputs * len(operation.operands)


def _operand(operand: Operand, element: Value | None, dtype: DType) -> Value:
    if isinstance(operand, Scalar):
        return Argument(operand.canonical, dtype)
    if isinstance(operand, np.generic):
        return converted(Literal(operand), dtype)
    assert element is not None
    return converted(element, dtype)
