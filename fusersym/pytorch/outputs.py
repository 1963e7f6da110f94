"""Making the outputs of a pass share memory where they do in eager, and nowhere else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext
from torch.fx import Graph, Node

from fusersym.pytorch.nodes import base, is_alias, is_item, tensors, value, written_afterwards


class WrittenView(NamedTuple):
    """An output that is a view of a written input, with the places of both."""

    place: int
    source: int
    requires_grad: bool


def written_views() -> Iterator[WrittenView]:
    """Those of the forward pass that Dynamo is having compiled."""
    if (context := TracingContext.try_get()) is not None:
        record, tokens = context.fw_metadata, len(context.fw_metadata.tokens)
        for k, y in enumerate(record.output_info, tokens + record.num_mutated_inp_runtime_indices):
            is_view = y.output_type is OutputType.alias_of_input
            if is_view and record.input_info[y.base_idx].mutates_data:
                yield WrittenView(k, tokens + y.base_idx, y.requires_grad)


def view_the_inputs(forward: Graph, views: Sequence[WrittenView]) -> None:
    """An output that is a view of a written input is made from that input, not from its new value.

    Torch makes the view again from the input. With symbolic sizes it takes the output's strides and
    offset for that, which are wrong unless the new value lies as the input does.
    """
    given, output = forward.find_nodes(op="placeholder"), forward.output_node()
    later, results = written_afterwards(forward), [*output.args[0]]
    copies = forward.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    new = {x: later.get(x.meta.get("desc")) for x in given} | {x.args[0]: x.args[1] for x in copies}
    with forward.inserting_before(output):
        for view in views:
            source = given[view.source]
            results[view.place] = _replayed(results[view.place], new[source], source)
    output.args = (tuple(results),)


def keep_apart(graph: Graph, owners: Sequence[Node | None]) -> None:
    """The first outputs had these ``owners`` of their memory, before torch merged equal values."""
    _merge_items(graph)
    output, copies = graph.output_node(), defaultdict[Node, dict[Node, Node]](dict)
    results = [*output.args[0]]
    for k, (y, old) in enumerate(zip(results, owners, strict=False)):
        if old is not None and isinstance(y, Node):
            with graph.inserting_before(output):
                if old not in (made := copies[base(y)]):
                    made[old] = copy_of(base(y)) if made else base(y)
                results[k] = y if made[old] is base(y) else _replayed(y, base(y), made[old])
    output.args = (tuple(results),)


def _merge_items(graph: Graph) -> None:
    """Two nodes that pick the same result of an operator would each pass for its owner."""
    first: dict[Any, Node] = {}
    for node in [x for x in graph.nodes if is_item(x)]:
        if (twin := first.setdefault(node.args, node)) is not node:
            node.replace_all_uses_with(twin)
            graph.erase_node(node)


def owner_of(output: Any) -> Node | None:
    return base(output) if isinstance(output, Node) and tensors(output) else None


def copy_of(node: Node) -> Node:
    copy = node.graph.call_function(torch.ops.aten.clone.default, (node,))
    with value(node).fake_mode:
        copy.meta = node.meta | {"val": value(node).clone()}
    return copy


def _replayed(view: Node, old: Node | None, new: Node) -> Node:
    """The same views, from a new start."""
    if view is old or not is_alias(view):
        return new if view is old else view
    operand = _replayed(view.args[0], old, new)
    return view.graph.node_copy(view, lambda x: operand if x is view.args[0] else x)
