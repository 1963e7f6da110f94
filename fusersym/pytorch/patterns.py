"""Some nodes of a graph, as data that equal layers of a model share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from sympy import Function, Number, Symbol
from torch.fx import Node
from torch.fx.node import map_aggregate

from fusersym.ir import DType
from fusersym.ir.orders import Order
from fusersym.pytorch.nodes import (
    NUMPY_TYPES,
    formula,
    hint,
    is_item,
    memory_order,
    tensors,
    traced_layout,
    value,
)
from fusersym.pytorch.operators import OPERATORS, Kind
from fusersym.pytorch.operators.movement import RESHAPES
from fusersym.symbolic import Expr, symbol

aten = torch.ops.aten
#: For each input of a pattern, a tensor's layout or a number.
Call = Sequence[Any]
#: For the operators that take a whole shape, its place among their arguments.
_SHAPES = {
    **dict.fromkeys(RESHAPES, 1),
    aten.expand.default: 1,
    aten.full.default: 0,
}


@dataclass(frozen=True)
class Value:
    """An input or the result of a step, by its place among all of those."""

    number: int


@dataclass(frozen=True)
class Variable:
    """A size that the kernels take at run time."""

    number: int

    @cached_property
    def symbol(self) -> Symbol:
        return symbol(f"s{self.number}")


@dataclass(frozen=True)
class Input:
    """A tensor, an integer with its one size in ``shape``, or another number, which has none.

    A tensor that is ``on_host`` has no axes, and is a number to a GPU's kernels.
    """

    name: str
    dtype: DType | None
    shape: tuple[Variable | int, ...]
    on_host: bool = False


@dataclass(frozen=True)
class Step:
    """A node. Its arguments have a `Value` for each other node, and ``types`` are its results'."""

    target: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    types: tuple[DType, ...]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Each output has an order in memory, unless it is a ``copy_``, which writes to an input.

    ``formulas`` has those variables that torch knows to be polynomials in the others.
    """

    device: Any
    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[Value, Order | None], ...]
    formulas: Mapping[Symbol, Expr]

    @property
    def writes(self) -> bool:
        return any(order is None for _, order in self.outputs)

    @cached_property
    def key(self) -> str:
        """Unlike ``==``, text tells 1 from True, and 0.0 from -0.0."""
        return repr(self)


def operands(nodes: Sequence[Node]) -> list[Node]:
    """What some nodes read from outside: tensors on their device, and then all else."""
    inside, device = set(nodes), device_of(nodes[-1])
    found = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
    return sorted(found, key=lambda x: not tensors(x) or device_of(x) != device)


def traced_call(nodes: Sequence[Node]) -> Call:
    """The call of their pattern that torch traced. Of a number that is no size, it has the type."""
    device = device_of(nodes[-1])

    def sample(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return traced_layout(x) if x.device == device else NUMPY_TYPES[x.dtype].type(1)
        if type(x) in (torch.SymInt, int):
            return hint(x)
        return 1.0 if isinstance(x, torch.SymFloat | float) else True

    return [sample(value(x)) for x in operands(nodes)]


def device_of(node: Node) -> Any:
    return tensors(node)[0].device


def pattern_of(nodes: Sequence[Node], outputs: Sequence[Node]) -> Pattern:
    """The pattern of some nodes, which are in the graph's order. It takes their `operands`."""
    given, device = operands(nodes), device_of(nodes[-1])
    values = {node: Value(k) for k, node in enumerate([*given, *nodes])}
    fixed, variables = _related_constants(nodes), dict[Any, Variable]()

    def size(n: Any) -> Variable | int:
        """Sizes are variables even in a static graph, so that its layers can share kernels."""
        if (expr := formula(n)).is_Integer and (expr < 2 or expr in fixed):
            return int(expr)
        return variables.setdefault(expr, Variable(len(variables)))

    def described(node: Node) -> Input:
        x, name = value(node), _name(node)
        if isinstance(x, torch.Tensor):
            return Input(name, NUMPY_TYPES[x.dtype], tuple(map(size, x.shape)), x.device != device)
        return Input(name, None, (size(x),) if type(x) in (torch.SymInt, int) else ())

    def argument(x: Any) -> Any:
        return values[x] if isinstance(x, Node) else x

    def step(node: Node) -> Step:
        args = [_frozen(map_aggregate(x, argument)) for x in node.args]
        if (k := _SHAPES.get(node.target)) is not None:
            args[k] = tuple(variables.get(n, n) if type(n) is int else n for n in args[k])
        if (
            node.target in RESHAPES
            and _merges_leading_axes(node.args[0], node)
            and -1 not in args[1]
        ):
            args[1] = (-1 if type(args[1][0]) is int else args[1][0], *args[1][1:])
        if node.target is torch.ops.prims.iota.default:
            args[0] = variables.get(args[0], args[0])
        kwargs = {name: _frozen(map_aggregate(x, argument)) for name, x in node.kwargs.items()}
        types = tuple(NUMPY_TYPES[y.dtype] for y in tensors(node))
        return Step(node.target, tuple(args), kwargs, types)

    inputs = tuple(map(described, given))
    results = (
        (values[y], None if y.target is aten.copy_.default else memory_order(tensors(y)[0]))
        for y in outputs
    )
    return Pattern(device, inputs, tuple(map(step, nodes)), tuple(results), _formulas(variables))


def _formulas(variables: Mapping[Expr, Variable]) -> dict[Symbol, Expr]:
    """In terms of torch's symbols, or else of the least multiple of one, such as 16 a batch."""
    symbols: dict[Expr, Expr] = {}
    for size in sorted(variables, key=lambda x: x.as_coeff_Mul()[0]):
        factor, rest = size.as_coeff_Mul()
        if rest.is_Symbol and factor > 0:
            symbols.setdefault(rest, variables[size].symbol / factor)
    found = {
        variable.symbol: x.xreplace(symbols)
        for x, variable in variables.items()
        if not (x.is_Atom or x.atoms(Function))
        and x.free_symbols <= symbols.keys()
        and x.is_polynomial()
    }
    return {k: x for k, x in found.items() if x != k and all(n.is_Integer for n in x.atoms(Number))}


def _frozen(argument: Any) -> Any:
    return tuple(argument) if isinstance(argument, list) else argument


def _related_constants(nodes: Sequence[Node]) -> set[Any]:
    """The sizes that a reshape, a slice or a join turns into others. Its arguments have them."""
    found = set()
    for node in (x for x in nodes if not is_item(x) and x.target is not aten.expand.default):
        pair = node, node.args[0]
        if node.target in RESHAPES and any(_merges_leading_axes(*x) for x in (pair, pair[::-1])):
            continue
        if OPERATORS[node.target].kind in (Kind.VIEW, Kind.MOVE):
            own = {*map(formula, value(node).shape)}
            for source in (x for other in node.all_input_nodes for x in tensors(other)):
                found |= own ^ {*map(formula, source.shape)}
    return found


def _merges_leading_axes(before: Node, after: Node) -> bool:
    """As a linear layer does with a batch. Tracing finds the product that relates their sizes."""
    old, new = ([*map(formula, value(x).shape)] for x in (before, after))
    return len(old) > len(new) > 0 and old[len(old) - len(new) + 1 :] == new[1:] and 0 not in old


def _name(node: Node) -> str:
    """A parameter or a buffer goes by its own name."""
    source = node.meta.get("source", "")
    return "".join(re.findall(r"\._(?:parameters|buffers)\['(\w+)'\]$", source))
