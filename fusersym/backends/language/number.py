"""LLVM values with Python's operators, so that code which emits a formula reads as the formula.

Nothing here widens: a result has the type of its operands, and integers wrap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from fusersym.backends.language.context import target
from fusersym.backends.numba_internals.extending import get_or_insert_function
from fusersym.ir import DType

BOOL: DType = np.dtype(np.bool_)


def llvm_type(dtype: DType) -> ir.Type:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def _operator(signed: str, unsigned: str, floating: str = "") -> Callable[[Number, Any], Number]:
    def apply(a: Number, b: Any) -> Number:
        instruction = floating if a.is_float else signed if a.is_signed else unsigned
        return a.like(getattr(a.builder, instruction)(a.value, a.constant(b).value))

    return apply


def _comparison(sign: str) -> Callable[[Number, Any], Number]:
    def compare(a: Number, b: Any) -> Number:
        builder = a.builder
        if a.is_float:
            test = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        else:
            test = builder.icmp_signed if a.is_signed else builder.icmp_unsigned
        return a.like(test(sign, a.value, a.constant(b).value), BOOL)

    return compare


def _reflected(apply: Callable[[Number, Any], Number]) -> Callable[[Number, Any], Number]:
    return lambda a, b: apply(a.constant(b), a)


@dataclass(frozen=True, eq=False)
class Number:
    """A value in the code that ``builder`` is writing. ``/`` and ``%`` truncate, as in C."""

    builder: ir.IRBuilder
    value: ir.Value
    dtype: DType

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __sub__ = _operator("sub", "sub", "fsub")
    __truediv__ = _operator("sdiv", "udiv", "fdiv")
    __rsub__ = _reflected(__sub__)
    __rtruediv__ = _reflected(__truediv__)
    __mod__ = _operator("srem", "urem")
    __and__ = _operator("and_", "and_")
    __or__ = _operator("or_", "or_")
    __xor__ = _operator("xor", "xor")
    __lshift__ = _operator("shl", "shl")
    __rshift__ = _operator("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known while it is compiled: use select.")

    def __invert__(self) -> Number:
        return self.like(self.builder.not_(self.value))

    def __neg__(self) -> Number:
        return -0.0 - self if self.is_float else 0 - self

    def __abs__(self) -> Number:
        if self.is_float:
            return math("fabs", self)
        return select(self < 0, -self, self) if self.is_signed else self

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def bits(self) -> Number:
        """The same bits, as an unsigned integer."""
        return self.view(f"uint{self.width}")

    @property
    def halves(self) -> tuple[Number, Number]:
        """The low and the high 32 of 64 bits."""
        return self.bits.cast(np.uint32), (self.bits >> 32).cast(np.uint32)

    def like(self, value: ir.Value, dtype: Any = None) -> Number:
        return Number(self.builder, value, self.dtype if dtype is None else np.dtype(dtype))

    def constant(self, value: Any, dtype: Any = None) -> Number:
        """A Python number in this number's type, or in ``dtype``. A Number is left as it is."""
        if isinstance(value, Number):
            return value
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        return self.like(llvm_type(dtype)((float if dtype.kind == "f" else int)(value)), dtype)

    def view(self, dtype: Any) -> Number:
        return self.like(self.builder.bitcast(self.value, llvm_type(np.dtype(dtype))), dtype)

    def cast(self, dtype: Any) -> Number:
        """C's conversion. A float that does not fit the integer type gives an undefined value."""
        to, builder = np.dtype(dtype), self.builder
        if to == self.dtype:
            return self
        if to == BOOL:
            return self != 0
        if self.is_float and to.kind == "f":
            convert = builder.fpext if to.itemsize > self.dtype.itemsize else builder.fptrunc
        elif self.is_float:
            convert = builder.fptosi if to.kind == "i" else builder.fptoui
        elif to.kind == "f":
            convert = builder.sitofp if self.is_signed else builder.uitofp
        elif to.itemsize < self.dtype.itemsize:
            convert = builder.trunc
        else:
            convert = builder.sext if self.is_signed else builder.zext
        return self.like(convert(self.value, llvm_type(to)), to)


def select(condition: Any, a: Any, b: Any) -> Number:
    """``a if condition else b``, with no branch. One of the two may be a Python number."""
    model = a if isinstance(a, Number) else b
    a, b = model.constant(a), model.constant(b)
    return model.like(model.builder.select(condition.value, a.value, b.value))


def call(name: str, *operands: Number) -> Number:
    """Calls a pure function whose result has the type of its first operand."""
    first, values = operands[0], [operand.value for operand in operands]
    prototype = ir.FunctionType(first.value.type, [value.type for value in values])
    function = get_or_insert_function(first.builder.module, prototype, name)
    if not name.startswith("llvm."):
        function.attributes.add("readnone")
        function.attributes.add("nounwind")
    return first.like(first.builder.call(function, values))


# Those that LLVM can turn into the CPU's vector instructions.
_INSTRUCTIONS = {"fabs", "copysign", "sqrt", "floor", "ceil", "trunc", "rint"}
# Microsoft's C runtime has the float versions of these only in its headers.
_ONLY_DOUBLE = {"hypot", "ldexp"}


def math(name: str, *operands: Number) -> Number:
    """Calls a function of the C library, or of its counterpart on the GPU, libdevice."""
    width = operands[0].width
    if name in _INSTRUCTIONS and not target().is_gpu:
        return call(f"llvm.{name}.f{width}", *operands)
    if name in _ONLY_DOUBLE and width == 32 and not target().is_gpu:
        wide = (x.cast(np.float64) if x.is_float else x for x in operands)
        return math(name, *wide).cast(np.float32)
    prefix = "__nv_" if target().is_gpu else ""
    return call(f"{prefix}{name}{'f' if width == 32 else ''}", *operands)


def multiply_add(a: Number, b: Any, c: Any) -> Number:
    """``a*b + c``, rounded once where the hardware can. Only approximations may use it."""
    operands = a, a.constant(b), a.constant(c)
    return (
        math("fma", *operands) if target().is_gpu else call(f"llvm.fmuladd.f{a.width}", *operands)
    )


def _assembly(text: str, operands: Sequence[Number], results: Sequence[Any], *rest: str) -> Any:
    """The type, text and constraints of inline PTX, where ``$n`` counts results, then operands."""

    def register(dtype: DType) -> str:
        kinds = {4: "f", 8: "d"} if dtype.kind == "f" else {2: "h", 4: "r", 8: "l"}
        return kinds[dtype.itemsize]

    outputs = [llvm_type(np.dtype(dtype)) for dtype in results]
    result = ir.LiteralStructType(outputs) if outputs[1:] else [*outputs, ir.VoidType()][0]
    constraints = [f"={register(np.dtype(dtype))}" for dtype in results]
    constraints += [register(operand.dtype) for operand in operands]
    prototype = ir.FunctionType(result, [operand.value.type for operand in operands])
    return prototype, text, ",".join([*constraints, *rest])


def instruction(opcode: str, dtype: Any, *operands: Number) -> Number:
    """One PTX instruction, with a result of type ``dtype``."""
    text = f"{opcode} {', '.join(f'${n}' for n in range(len(operands) + 1))};"
    code = ir.InlineAsm(*_assembly(text, operands, [dtype]))
    return operands[0].like(operands[0].builder.call(code, [x.value for x in operands]), dtype)


def effect(
    builder: ir.IRBuilder,
    text: str,
    operands: Sequence[Number] = (),
    results: Sequence[Any] = (),
    memory: bool = True,
) -> list[Number]:
    """PTX that involves other threads, and so is never dropped, or copied into divergent paths.

    With ``memory``, no load or store is moved across it. ``results`` are the types that it gives.
    """
    clobbers = ["~{memory}"] if memory else []
    code = ir.InlineAsm(*_assembly(text, operands, results, *clobbers), side_effect=True)
    value = builder.call(code, [x.value for x in operands], attrs=("convergent",))
    return [
        Number(builder, builder.extract_value(value, n) if results[1:] else value, np.dtype(dtype))
        for n, dtype in enumerate(results)
    ]


def iterate(
    step: Callable[..., tuple[Number, ...]], *state: Number, until: Callable[..., Any]
) -> tuple[Number, ...]:
    """``while not until(*state): state = step(*state)``, and then the final state."""
    builder = state[0].builder
    entry = builder.block
    head, body, done = (builder.append_basic_block(name) for name in ("head", "body", "done"))
    builder.branch(head)
    builder.position_at_end(head)
    current = tuple(x.like(builder.phi(x.value.type)) for x in state)
    builder.cbranch(until(*current).value, done, body)
    builder.position_at_end(body)
    for variable, first, following in zip(current, state, step(*current), strict=True):
        variable.value.add_incoming(first.value, entry)
        variable.value.add_incoming(following.value, builder.block)
    builder.branch(head)
    builder.position_at_end(done)
    return current
