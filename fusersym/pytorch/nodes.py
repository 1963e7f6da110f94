"""What torch has recorded about the nodes of a graph: their shapes, types and memory orders.

Nothing here compares a ``SymInt``, since torch would then guard the graph on the answer.
"""

import operator
from collections.abc import Iterator
from contextlib import nullcontext
from math import prod
from typing import Any

import numpy as np
import sympy
import torch
from torch.fx import Graph, Node

from fusersym.ir import DType
from fusersym.ir.dtypes import DTYPES
from fusersym.ir.layout import Layout
from fusersym.symbolic import Expr

#: Torch has few operators for its wider unsigned types, so those are left to it.
NUMPY_TYPES: dict[Any, DType] = {
    getattr(torch, x.name): x for x in DTYPES if x.kind != "u" or x == np.uint8
}
TORCH_TYPES = {ours: theirs for theirs, ours in NUMPY_TYPES.items()}
CONVERT = torch.ops.prims.convert_element_type.default
#: Stands for a size that depends on data.
_TYPICAL = 1021


def value(node: Node) -> Any:
    """A fake tensor, a symbolic number or several of them."""
    return node.meta.get("val")


def tensors(node: Node) -> list[Any]:
    found = value(node)
    parts = found if isinstance(found, tuple | list) else [found]
    return [x for x in parts if isinstance(x, torch.Tensor)]


def in_type(tensor: Any, dtype: Any) -> Any:
    sizes = tensor.fake_mode.shape_env
    with tensor.fake_mode, sizes.suppress_guards() if sizes else nullcontext():
        return tensor.new_empty_strided(tensor.shape, tensor.stride(), dtype=dtype)


def formula(size: Any) -> Expr:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def hint(size: Any) -> int:
    """Its value in the call that torch traced."""
    if not isinstance(size, torch.SymInt):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    expr = formula(size)
    return int(expr.xreplace(dict.fromkeys(expr.free_symbols, sympy.Integer(_TYPICAL))))


def elements(tensor: Any) -> int:
    return prod(map(hint, tensor.shape))


def traced_layout(tensor: Any) -> Layout:
    shape, strides = (*map(hint, tensor.shape),), (*map(hint, tensor.stride()),)
    return Layout(NUMPY_TYPES[tensor.dtype], shape, strides)


def memory_order(tensor: Any) -> tuple[int, ...]:
    """The axes from the slowest to the fastest.

    An axis of size 1 goes where a dense tensor would give it the stride that it has.
    """
    sizes, strides = [*map(hint, tensor.shape)], [*map(hint, tensor.stride())]
    return tuple(sorted(range(tensor.ndim), key=lambda k: (-strides[k], sizes[k] == 1)))


def is_dense(tensor: Any) -> bool:
    """Whether a new tensor in that order has its strides, and starts where it does."""
    step = 1
    for k in reversed(memory_order(tensor)):
        if (size := hint(tensor.shape[k])) > 1 and hint(tensor.stride(k)) != step:
            return not elements(tensor)
        step *= max(size, 1)
    return hint(tensor.storage_offset()) == 0


def is_plain(tensor: Any) -> bool:
    """Whether its memory is its value, in a type and on a device that kernels have."""
    return (
        tensor.layout == torch.strided
        and tensor.dtype in NUMPY_TYPES
        and (tensor.device.type == "cpu" or (tensor.is_cuda and not torch.version.hip))
        and not (tensor.is_neg() or tensor.is_nested)
    )


def is_item(node: Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def is_alias(node: Node) -> bool:
    """Whether it shares the memory of its first operand, and so runs no kernel."""
    if is_item(node):
        return is_alias(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is _UNSAFE_VIEW


_UNSAFE_VIEW = torch.ops.aten._unsafe_view.default


def runs_a_kernel(node: Node) -> bool:
    """Whether it would in eager. Views do not, nor does arithmetic on sizes."""
    if node.op != "call_function" or is_alias(node) or is_item(node):
        return False
    return bool(tensors(node)) or (value(node) is None and any(map(tensors, node.all_input_nodes)))


def base(node: Node) -> Node:
    """The node that owns its memory."""
    while is_alias(node):
        node = node.args[0]
    return node


def aliases(node: Node) -> Iterator[Node]:
    """The node, and the views that are made from it."""
    pending = [node]
    while pending:
        yield (found := pending.pop())
        pending += (x for x in found.users if is_alias(x) and x.args[0] is found)


def written(node: Node) -> list[Node]:
    """The owners of the memory that it changes."""
    schema = getattr(node.target, "_schema", None)
    if schema is None or not schema.is_mutable:
        return []
    given = dict(zip((x.name for x in schema.arguments), node.args, strict=False)) | node.kwargs
    found: list[Node] = []
    for argument in schema.arguments:
        if argument.alias_info and argument.alias_info.is_write:
            torch.fx.map_arg(given.get(argument.name), found.append)
    return list(map(base, found))


def written_afterwards(graph: Graph) -> dict[Any, Node]:
    """The outputs of a pass that torch copies to inputs, by its descriptions of those inputs."""
    output = graph.output_node()
    pairs = zip(output.meta.get("desc") or (), output.args[0], strict=False)
    return {x.mutated_input: y for x, y in pairs if hasattr(x, "mutated_input")}
