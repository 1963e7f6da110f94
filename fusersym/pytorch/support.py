"""Which nodes can be fused: those in the table whose entry takes their arguments."""

import torch
from torch.fx import Node

from fusersym.caches import Bounded
from fusersym.errors import FusersymError
from fusersym.pytorch.nodes import (
    aliases,
    is_dense,
    is_item,
    is_plain,
    tensors,
    traced_layout,
    value,
)
from fusersym.pytorch.operators import OPERATORS, Kind
from fusersym.pytorch.patterns import device_of, pattern_of, traced_call
from fusersym.pytorch.translation import Translation

_TRIED: Bounded[tuple[str, bool], str] = Bounded(1 << 14)
_NUMBERS = torch.SymInt, torch.SymFloat, torch.SymBool, int, float


def why_left(node: Node, *, has_gpu: bool) -> str:
    """Why a call is left to ATen, or nothing if it can be fused."""
    if is_item(node):
        return why_left(node.args[0], has_gpu=has_gpu)
    if node.target not in OPERATORS or not tensors(node):
        return "It is not in the table."
    results, device = tensors(node), device_of(node)
    given = [x for other in node.all_input_nodes for x in tensors(other)]
    if not all(map(is_plain, results + given)):
        return "Kernels do not have this type, layout or device."
    if not all(tensors(x) or isinstance(value(x), _NUMBERS) for x in node.all_input_nodes):
        return "Torch recorded nothing about an operand."
    if any(x.device != device and (x.ndim or x.is_cuda) for x in given):
        return "It copies between devices."
    if has_gpu and device.type == "cpu" and not any(x.ndim for x in results + given):
        return "It is arithmetic on the host's numbers."
    if node.target is torch.ops.aten.copy_.default:
        if (
            node.users
            or node.args[0].op != "placeholder"
            or not traced_layout(results[0]).is_nested
        ):
            return "It does not write to a plain input."
        if any(why_left(x, has_gpu=has_gpu) for x in [*aliases(node.args[0])][1:]):
            return "A kernel would not know that a view by ATen shares the memory that it writes."
    elif OPERATORS[node.target].kind is not Kind.VIEW and _needs_gaps(node):
        return "Its result has gaps in memory."
    return _tried(node)


def _needs_gaps(node: Node) -> bool:
    """Kernels make dense tensors. That is all the same to the operators of the table."""
    if all(map(is_dense, tensors(node))):
        return False
    return any(user.target not in OPERATORS for x in aliases(node) for user in x.users)


def _tried(node: Node) -> str:
    """An entry is tried on the sizes that torch traced."""
    nodes = [node, *filter(is_item, node.users)]
    pattern = pattern_of(nodes, nodes[1:] or nodes)
    key = pattern.key, torch.are_deterministic_algorithms_enabled()
    if (found := _TRIED.get(key)) is not None:
        return found
    try:
        Translation(pattern, traced_call(nodes))
    except FusersymError as error:
        return _TRIED.add(key, str(error))
    return _TRIED.add(key, "")
