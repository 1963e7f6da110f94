"""Taking out of a graph what would make a kernel store a tensor for nothing."""

from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from fusersym.pytorch.nodes import (
    CONVERT,
    aliases,
    base,
    formula,
    in_type,
    is_alias,
    is_dense,
    is_item,
    tensors,
    value,
    written,
)
from fusersym.pytorch.operators import OPERATORS
from fusersym.pytorch.operators.movement import RESHAPES

aten = torch.ops.aten


def tidy(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)  # Tracing has checked it.
    _compute_sizes(graph)
    _drop_copies(graph)
    _move_conversions(graph)
    _shorten_views(graph)
    _drop_repeats(graph)


def _compute_sizes(graph: Graph) -> None:
    """A size that is asked of a tensor is computed from the graph's own sizes instead."""
    tracer = GraphAppendingTracer(graph)
    given = (x for x in graph.find_nodes(op="placeholder") if isinstance(value(x), torch.SymInt))
    known: dict[Any, Any] = {formula(value(x)): Proxy(x, tracer) for x in given}
    for node in graph.find_nodes(op="call_function", target=aten.sym_size.int):
        size = formula(value(node))
        if size.free_symbols and size.free_symbols <= known.keys():
            with graph.inserting_before(node):
                computed = sympy_interp(PythonReferenceAnalysis, known, size).node
            computed.meta.setdefault("val", value(node))
            node.replace_all_uses_with(computed)
            graph.erase_node(node)


def _drop_copies(graph: Graph) -> None:
    """A clone with the same strides is needed only if a write, or the caller, could tell."""
    changed = {x for node in graph.nodes for x in written(node)}
    for node in graph.find_nodes(op="call_function", target=aten.clone.default):
        [source], owner = node.args, base(node.args[0])
        is_needed = _is_returned(node) and not _is_all_its_own(node, owner)
        if not is_needed and changed.isdisjoint([node, owner]) and _lie_alike(node, source):
            node.replace_all_uses_with(source)
            graph.erase_node(node)


def _is_all_its_own(copy: Node, owner: Node) -> bool:
    """Whether the caller would get the owner's memory no other way, and no more of it than this."""
    own, whole = ([formula(x.numel()) for x in tensors(node)] for node in (copy, owner))
    return owner.op == "call_function" and own == whole and not _is_returned(owner)


def _move_conversions(graph: Graph) -> None:
    """A conversion goes to the side of its views where the fused work is, to share those loops."""
    for node in graph.find_nodes(op="call_function", target=CONVERT):
        views, source = list[Node](), node.args[0]
        while source.target in (*RESHAPES, aten.permute.default):
            views, source = [source, *views], source.args[0]
        if base(source).target not in OPERATORS and not is_item(source):
            for view in [x for x in node.users if x.target in RESHAPES and _is_fused_next(x)]:
                _rebuild(view, node.args[0], [view, node])
        elif views and _lie_alike(node, views[-1]) and is_dense(value(source)):
            _rebuild(node, source, [node, *views])


def _is_fused_next(view: Node) -> bool:
    """Whether only kernels read it, and the conversion before it keeps its operand's strides."""
    conversion = view.args[0]
    is_inside = all(x.target in OPERATORS and not is_alias(x) for x in view.users)
    return is_inside and _lie_alike(conversion, conversion.args[0])


def _rebuild(old: Node, source: Node, steps: list[Node]) -> None:
    """Replace a node with the views and the conversion that led to it, in another order."""
    with old.graph.inserting_before(old):
        for step in steps:
            is_view = step.target is not CONVERT
            model, dtype = (step, value(source).dtype) if is_view else (source, step.args[1])
            source = old.graph.call_function(step.target, (source, *step.args[1:]))
            source.meta = step.meta | {"val": in_type(value(model), dtype)}
    old.replace_all_uses_with(source)


def _shorten_views(graph: Graph) -> None:
    """Each view for ATen costs the host a call, and a backward pass has many pairs that cancel."""
    for node in graph.find_nodes(op="call_function", target=aten.alias.default):
        if not _is_returned(node):
            node.replace_all_uses_with(node.args[0])
    for node in graph.find_nodes(op="call_function", target=aten.permute.default):
        source, order = node.args
        if source.target is aten.permute.default:
            node.args = source, order = source.args[0], [source.args[1][k] for k in order]
        if list(order) == list(range(len(order))) and not _is_returned(node):
            node.replace_all_uses_with(source)
    for node in graph.find_nodes(op="call_function", target=aten.view.default):
        if node.args[0].target is aten.view.default:
            node.update_arg(0, node.args[0].args[0])
    for node in reversed(graph.nodes):
        if (is_alias(node) or node.target is CONVERT) and not node.users:
            graph.erase_node(node)


def _drop_repeats(graph: Graph) -> None:
    """Decompositions repeat each other's conversions, and what one pads another pads again."""
    if any(written(node) and node.target is not aten.copy_.default for node in graph.nodes):
        return
    first: dict[str, Node] = {}
    for node in [x for x in graph.nodes if x.target in OPERATORS and not written(x)]:
        twin = first.setdefault(repr((node.target, node.args, node.kwargs)), node)
        if twin is not node and not _is_returned(node):
            node.replace_all_uses_with(twin)
            graph.erase_node(node)


def _is_returned(node: Node) -> bool:
    return any(user.op == "output" for x in aliases(node) for user in x.users)


def _lie_alike(a: Node, b: Node) -> bool:
    first, second = value(a), value(b)
    if not first.layout == second.layout == torch.strided or second.is_neg() or second.is_conj():
        return False
    return is_dense(second) and [*map(formula, first.stride())] == [*map(formula, second.stride())]
