"""What a block of the kernel IR holds: its statements, values, memory accesses and formulas."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from sympy import Basic, S, Symbol

from fusersym.kernel_ir.nodes import (
    Access,
    Accumulate,
    AsyncCopy,
    Atomic,
    Block,
    Buffer,
    ClusterBarrier,
    Convert,
    Exchange,
    For,
    If,
    Let,
    LetLoaded,
    Load,
    MatrixLoad,
    MatrixMultiply,
    Maybe,
    Reinterpret,
    Statement,
    Store,
    Ticket,
    UDiv,
    UMod,
    Value,
    VectorLoad,
    VectorStore,
)
from fusersym.symbolic import Div, Expr, Mod
from fusersym.symbolic.conditions import replaced


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, each before those that it contains."""
    for statement in block:
        yield statement
        if isinstance(statement, For | If | Maybe):
            yield from walk(statement.body)
        if isinstance(statement, If):
            yield from walk(statement.otherwise)


def find(block: Block, kind: Any) -> list[Any]:
    """The statements of one class, or of a union of classes, at any depth."""
    return [statement for statement in walk(block) if isinstance(statement, kind)]


def with_children(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    """The statement with each of the blocks that it holds changed."""
    if isinstance(statement, If):
        return If(statement.condition, change(statement.body), change(statement.otherwise))
    if isinstance(statement, For | Maybe):
        return replace(statement, body=change(statement.body))
    return statement


def values(value: Value) -> Iterator[Value]:
    """A value and all that it is computed from, operands first."""
    operands: Any = getattr(value, "operands", ())
    for operand in (value.operand,) if isinstance(value, Convert | Reinterpret) else operands:
        yield from values(operand)
    yield value


def values_in(block: Block) -> Iterator[Value]:
    """All that a block computes in order to store it, fold it in or index by it."""
    for statement in find(block, Store | Atomic | LetLoaded | Accumulate):
        yield from _values_of(statement)


def _values_of(statement: Any) -> Iterator[Value]:
    wholes = statement.operands if isinstance(statement, Accumulate | Atomic) else [statement.value]
    return (value for whole in wholes for value in values(whole))


class Touch(NamedTuple):
    """``width`` adjacent elements of a buffer, from ``index`` on."""

    buffer: Buffer
    index: Expr
    width: int = 1
    writes: bool = False
    aligned: bool = True


def touches(statement: Statement) -> Iterator[Touch]:
    """The memory accesses of the statement itself, not of its blocks, reads first."""
    match statement:
        case Store() | Atomic() | Exchange() | LetLoaded():
            loads = dict.fromkeys(v for v in _values_of(statement) if isinstance(v, Load))
            yield from (Touch(load.buffer, load.index) for load in loads)
            if isinstance(statement, Store | Atomic):
                yield Touch(statement.buffer, statement.index, writes=True)
            elif isinstance(statement, Exchange):
                yield Touch(statement.target, S.Zero, writes=True)
        case Accumulate(move, _, state, totals, operands):
            kept = totals if move == "clear" else state + totals
            read = (v for x in operands for v in values(x) if isinstance(v, Load))
            loads = dict.fromkeys([*read, *(() if move in ("reset", "clear") else kept)])
            yield from (Touch(load.buffer, load.index) for load in loads)
            yield from (Touch(place.buffer, place.index, writes=True) for place in kept)
        case Access(buffer, index, width, kind):
            yield Touch(buffer, index, width, writes=kind != "read")
        case VectorLoad(lanes, buffer, index, aligned):
            yield Touch(buffer, index, int(lanes.size), aligned=aligned)
            yield Touch(lanes, S.Zero, int(lanes.size), writes=True)
        case VectorStore(buffer, index, lanes):
            yield Touch(lanes, S.Zero, int(lanes.size))
            yield Touch(buffer, index, int(lanes.size), writes=True)
        case AsyncCopy(target, target_index, source, source_index, width):
            yield Touch(source, source_index, width)
            yield Touch(target, target_index, width, writes=True)
        case MatrixLoad(fragment, buffer, index):
            yield Touch(buffer, index, 8)
            yield Touch(fragment, S.Zero, int(fragment.size), writes=True)
        case MatrixMultiply(accumulator, offset, a, b):
            yield from (Touch(a, S.Zero, 8), Touch(b, S.Zero, 4), Touch(accumulator, offset, 4))
            yield Touch(accumulator, offset, 4, writes=True)
        case Ticket() | ClusterBarrier():
            yield Touch(statement.counters, statement.index, writes=True)


def touches_in(block: Block) -> Iterator[Touch]:
    return (touch for statement in walk(block) for touch in touches(statement))


def touched(block: Block) -> dict[Buffer, bool]:
    """The buffers that a block touches, and whether it ever writes each."""
    found: dict[Buffer, bool] = {}
    for touch in touches_in(block):
        found[touch.buffer] = found.get(touch.buffer, False) or touch.writes
    return found


def formulas(node: Statement | Value) -> Iterator[Expr]:
    """The indices and conditions that a statement itself computes, but not its blocks."""
    for _, part in _parts(node):
        for item in part if isinstance(part, tuple) else (part,):
            yield from (item,) if isinstance(item, Basic) else formulas(item)


def formulas_in(block: Block) -> Iterator[Expr]:
    """Every index, extent and condition in a block, at any depth."""
    return (formula for statement in walk(block) for formula in formulas(statement))


def symbols_used(block: Block) -> set[Symbol]:
    return {symbol for formula in formulas_in(block) for symbol in formula.free_symbols}


def symbols_defined(block: Block) -> set[Symbol]:
    """The variables of a block's loops, and the names that it gives."""
    found = find(block, For | Let | LetLoaded | Ticket)
    return {x.variable if isinstance(x, For) else x.symbol for x in found}


def _with_formulas(node: Any, change: Callable[[Expr], Expr]) -> Any:
    """The statement or value with each of its own ``formulas`` changed."""
    if isinstance(node, Basic):
        return change(node)
    if isinstance(node, tuple):
        return tuple(_with_formulas(item, change) for item in node)
    parts = {name: _with_formulas(part, change) for name, part in _parts(node)}
    return replace(node, **parts) if parts else node


def rewrite(block: Block, change: Callable[[Expr], Expr]) -> Block:
    """The block with every formula in it changed."""
    return tuple(
        with_children(_with_formulas(statement, change), lambda inner: rewrite(inner, change))
        for statement in block
    )


def written_out(formula: Any, names: Mapping[Symbol, Expr]) -> Any:
    """A formula with Python's ``//`` and ``%``, and with each of `names` written out."""
    divisions = {
        node: (Div if isinstance(node, UDiv) else Mod)(
            *(written_out(operand, names) for operand in node.args)
        )
        for node in formula.atoms(UDiv, UMod)
    }
    return replaced(formula, {**names, **divisions})


#: The fields that hold a block or no formula, or that define a symbol and do not use it.
_DECLARED = {
    "body",
    "otherwise",
    "variable",
    "symbol",
    "scalar",
    "fold",
    "in_order",
    "position",
    "parts",
}


def _parts(node: Any) -> Iterator[tuple[str, Any]]:
    for name in _fields(node.__class__):
        if _is_nested((part := getattr(node, name)).__class__):
            yield name, part


@cache
def _fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in _DECLARED]


@cache
def _is_nested(kind: Any) -> bool:
    return issubclass(kind, Basic | tuple) or (is_dataclass(kind) and kind is not Buffer)
