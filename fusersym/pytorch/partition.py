"""Splitting a traced step into its forward and its backward pass."""

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from fusersym.pytorch.nodes import base, tensors, value, written, written_afterwards


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """Torch chooses what to save. Where that is an input that the pass changes, it gets a copy.

    Else the backward pass would recompute from the new values, and give wrong gradients.
    """
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    graph, count = forward.graph, options["num_fwd_outputs"]
    output, changed = graph.output_node(), _changed(graph)
    results, first = [*output.args[0]], next(x for x in graph.nodes if x.op != "placeholder")
    for k, saved in enumerate(results[count:], count):
        if tensors(saved) and base(saved) in changed:
            with graph.inserting_before(first if saved.op == "placeholder" else saved.next):
                results[k] = copy = graph.call_function(torch.ops.aten.clone.default, (saved,))
            with value(saved).fake_mode:
                copy.meta = saved.meta | {"val": value(saved).clone()}
    output.args = (tuple(results),)
    forward.recompile()
    return forward, backward


def _changed(graph: Graph) -> set[Node]:
    """The inputs that a pass writes, and those that torch writes for it afterwards."""
    later, inside = written_afterwards(graph), {x for node in graph.nodes for x in written(node)}
    return inside | {x for x in graph.find_nodes(op="placeholder") if x.meta.get("desc") in later}
