"""Loops over indices.

``serial(stop)`` and ``serial(start, stop)`` count as ``range`` does. ``unrolled(stop)`` also asks
the compiler to unroll. ``ordered(start, stop, backwards)`` can count the other way.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from fusersym.backends.language.builtin import builtin, literal
from fusersym.backends.language.number import BOOL, Number, select
from fusersym.backends.language.types import IndexType, index_dtype, index_type, unwrap
from fusersym.backends.numba_internals.extending import alloca_once_value, make_anonymous_struct

_UNROLL_MARK = "unrolled_steps"
_MOST_UNROLLED = 256


class CounterType(types.SimpleIteratorType):
    def __init__(self, index: IndexType) -> None:
        super().__init__(f"Counter{index.bits}", index)


@register_model(CounterType)
class _CounterModel(models.StructModel):
    def __init__(self, manager: Any, kind: CounterType) -> None:
        index = kind.yield_type
        fields = [("position", types.EphemeralPointer(index)), ("start", index), ("stop", index)]
        super().__init__(manager, kind, [*fields, ("backwards", types.boolean)])


def _define_loop(name: str) -> None:
    function = builtin(name, lambda *bounds: CounterType(index_type()))

    @lower_builtin(function, types.VarArg(types.Any))
    def start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [unwrap(builder, *pair) for pair in zip(signature.args, values, strict=True)]
        if len(operands) == 1:
            operands.insert(0, operands[0].constant(0))
        first, stop = (bound.cast(index_dtype()).value for bound in operands[:2])
        position = alloca_once_value(builder, first)
        if name == "unrolled":
            builder.load(position, name=f"{_UNROLL_MARK}.{literal(operands[1])}")
        backwards = operands[2].value if name == "ordered" else ir.IntType(1)(0)
        return make_anonymous_struct(builder, [position, first, stop, backwards])


for _name in ("serial", "unrolled", "ordered"):
    _define_loop(_name)


@lower_builtin("iternext", CounterType)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The next index, and whether there was one."""
    position, start, stop, backwards = (builder.extract_value(values[0], n) for n in range(4))
    i, start, stop = (
        Number(builder, x, index_dtype()) for x in (builder.load(position), start, stop)
    )
    builder.store((i + 1).value, position)
    index = select(i.like(backwards, BOOL), start + stop - 1 - i, i)
    return make_anonymous_struct(builder, [index.value, (i < stop).value])


def request_unrolling(function: ir.Function) -> None:
    """Puts LLVM's hint on each ``unrolled`` loop of a function that numba has written.

    The hint belongs on the jump back to the loop's head, which numba writes after the body. So
    every such jump is sent through one new block, whose own jump carries the hint.
    """
    module = function.module
    blocks = list(function.blocks)
    sources: dict[ir.Block, list[ir.Block]] = {}
    for block in blocks:
        for operand in block.terminator.operands:
            if isinstance(operand, ir.Block):
                sources.setdefault(operand, []).append(block)
    for entry in blocks:
        marks = [step.name for step in entry.instructions if step.name.startswith(_UNROLL_MARK)]
        if not marks:
            continue
        # NVVM ignores llvm.loop.unroll.full, but heeds a count.
        count = min(int(marks[0].split(".")[1]), _MOST_UNROLLED)
        hint = module.add_metadata(["llvm.loop.unroll.count", ir.IntType(32)(count)])
        [head] = entry.terminator.operands
        latch = function.append_basic_block("latch")
        for block in sources[head]:
            if block is not entry:
                block.terminator.replace_usage(head, latch)
        # A loop's metadata starts with a reference to itself.
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)
        ir.IRBuilder(latch).branch(head).set_metadata("llvm.loop", loop)
