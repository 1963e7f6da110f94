"""Outputs that are views of an input which the graph writes.

A functional graph has them as views of the input's new value. Torch must turn each into a view of
the input itself, and with symbolic sizes it just takes their strides and offset. Those are right
only if the new value lies as the input does. So here they are made from the input to begin with.
"""

import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext
from torch.fx import Graph, Node

from fusersym.pytorch.nodes import is_alias, written_afterwards


def view_the_inputs(forward: Graph) -> None:
    """Torch's record of the pass says which outputs those are, as one value may serve for two."""
    if (context := TracingContext.try_get()) is None:  # Only Dynamo makes sizes symbolic.
        return
    record = context.fw_metadata
    given, output = forward.find_nodes(op="placeholder"), forward.output_node()
    later, results = written_afterwards(forward), [*output.args[0]]
    copies = forward.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    new = {x: later.get(x.meta.get("desc")) for x in given} | {x.args[0]: x.args[1] for x in copies}
    first = len(record.tokens) + record.num_mutated_inp_runtime_indices
    for k, about in enumerate(record.output_info, first):
        if about.output_type is OutputType.alias_of_input:
            source = given[len(record.tokens) + about.base_idx]
            with forward.inserting_before(output):
                results[k] = _replayed(results[k], new[source], source)
    output.args = (tuple(results),)


def _replayed(view: Node, old: Node | None, new: Node) -> Node:
    """The same views, from a new start."""
    if view is old or not is_alias(view):
        return new if view is old else view
    operand = _replayed(view.args[0], old, new)
    return view.graph.node_copy(view, lambda x: operand if x is view.args[0] else x)
