"""Splitting a traced step into its forward and its backward pass."""

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from fusersym.pytorch.nodes import base, formula, tensors, value, written, written_afterwards
from fusersym.pytorch.outputs import copy_of, keep_apart, owner_of
from fusersym.pytorch.taps import save_taps

aten = torch.ops.aten
_UNCHECKED = {
    aten.index.Tensor: aten._unsafe_index.Tensor,
    aten.index_put.default: aten._unsafe_index_put.default,
}


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """Torch chooses what to save."""
    save_taps(joint.graph)
    owners = [*map(owner_of, tree_leaves(joint.graph.output_node().args))]
    count = options["num_fwd_outputs"]
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    keep_apart(forward.graph, owners[:count])
    keep_apart(backward.graph, owners[count:])
    _save_copies(forward.graph, count)
    _trust_indices(forward.graph, backward.graph)
    forward.recompile()
    backward.recompile()
    return forward, backward


def _save_copies(graph: Graph, count: int) -> None:
    """What follows ``count`` outputs is saved. An input that the pass changes gets a copy there.

    Else the backward pass would recompute from the new values, and give wrong gradients.
    """
    output, changed = graph.output_node(), _changed(graph)
    results, first = [*output.args[0]], next(x for x in graph.nodes if x.op != "placeholder")
    for k, saved in enumerate(results[count:], count):
        if tensors(saved) and base(saved) in changed:
            with graph.inserting_before(first if saved.op == "placeholder" else saved.next):
                results[k] = copy_of(saved)
    output.args = (tuple(results),)


def _changed(graph: Graph) -> set[Node]:
    """The inputs that a pass writes, and those that torch writes for it afterwards."""
    later, inside = written_afterwards(graph), {x for node in graph.nodes for x in written(node)}
    return inside | {x for x in graph.find_nodes(op="placeholder") if x.meta.get("desc") in later}


def _trust_indices(forward: Graph, backward: Graph) -> None:
    """Indices that the forward pass has checked need no second check. A node keeps its name."""

    def subscript(node: Node) -> tuple[Any, ...]:
        x, indices = node.args[:2]
        return *map(formula, value(x).shape), *(i and i.name for i in indices)

    reads = forward.find_nodes(op="call_function", target=aten.index.Tensor)
    checked = {subscript(x) for x in reads if all(map(_is_numbers, filter(None, x.args[1])))}
    for node in (x for x in backward.nodes if x.target in _UNCHECKED and subscript(x) in checked):
        node.target = _UNCHECKED[node.target]


def _is_numbers(index: Node) -> bool:
    return value(index).dtype in (torch.int32, torch.int64)
