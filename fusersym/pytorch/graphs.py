"""A graph of ATen, with a call of a region in the place of each group of its nodes."""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from fusersym.backends.exclusion import PREPARING
from fusersym.pytorch.grouping import Group, groups
from fusersym.pytorch.nodes import CONVERT, tensors, written
from fusersym.pytorch.patterns import operands, pattern_of, traced_call
from fusersym.pytorch.regions import Caller, region_of
from fusersym.pytorch.support import why_left
from fusersym.pytorch.tidying import tidy

#: If it is set, it runs each graph in place of the kernels, and can note what those would be.
OBSERVER: ContextVar[Callable[["FusedGraph", list[Any]], Any] | None]
OBSERVER = ContextVar("observer", default=None)

aten = torch.ops.aten
#: The same operators by Python's own bindings, which take a microsecond or two less.
_QUICKER = {
    aten.mm.default: torch.mm,
    aten.addmm.default: torch.addmm,
    aten.bmm.default: torch.bmm,
    aten.convolution.default: torch.convolution,
}
_METHODS = {aten.squeeze.dim: "squeeze", aten.unsqueeze.default: "unsqueeze"}
_METHODS |= {aten.squeeze.dims: "squeeze", aten.sym_numel.default: "numel"}
#: These are quicker still with their list spelled out.
_SPREAD = {aten.permute.default: "permute", aten.expand.default: "expand"}
_SPREAD |= {aten.view.default: "view", aten._unsafe_view.default: "view"}


class FusedGraph:
    """A call takes a list of inputs, and empties it, so that each is freed after its last use.

    Attributes:
        left: why each call that is not fused was left to ATen.
        written: the places of the inputs that it changes.
        module: the graph that runs. Each of its calls has its `Group` in ``meta``.
    """

    def __init__(self, source: GraphModule) -> None:
        graph = _copy(source)
        tidy(graph)
        has_gpu = any(x.is_cuda for node in graph.nodes for x in tensors(node))
        calls = (node for node in graph.nodes if node.op == "call_function")
        reasons = {node: why_left(node, has_gpu=has_gpu) for node in calls}
        self.left = {node: why for node, why in reasons.items() if why}
        changed = {x for node in graph.nodes for x in written(node)}
        self.written = [k for k, x in enumerate(graph.find_nodes(op="placeholder")) if x in changed]
        parts = groups(graph, reasons.keys() - self.left.keys())
        self.module = GraphModule(source, _assembled(parts))
        self._boxed_call = True

    def __call__(self, inputs: list[Any]) -> Any:
        """Autograd knows the graph as a whole, and must not see the views inside it."""
        with torch._C._AutoDispatchBelowADInplaceOrView():
            if (observer := OBSERVER.get()) is not None:
                return observer(self, inputs)
            return self.module.forward(inputs)

    def expect(self) -> None:
        """Schedules the kernels of the call that torch traced, for other processes to compile.

        The longest take longest to compile, and so come first.
        """
        fused = (x.meta for x in self.module.graph.nodes if "region" in x.meta)
        calls = dict.fromkeys((x["region"], (*traced_call(x["group"].nodes),)) for x in fused)
        with PREPARING:
            for region, call in sorted(calls, key=lambda x: -len(x[0].pattern.steps)):
                region.expect(call)


def _copy(source: GraphModule) -> Graph:
    """Torch may use its own graph again, as compiled autograd does."""
    graph = Graph()
    graph.output(graph.graph_copy(source.graph, {}))
    return graph


def _assembled(parts: list[Group]) -> Graph:
    graph, new = Graph(), dict[Node, Node]()
    given = graph.placeholder("inputs")
    placeholders = (x for part in parts for x in part.nodes if x.op == "placeholder")
    for k, node in enumerate(placeholders):
        new[node] = graph.call_function(operator.getitem, (given, k))
    graph.call_method("clear", (given,))
    for part in parts:
        if part.fused:
            region = region_of(pattern_of(part.nodes, part.outputs))
            call = graph.call_function(Caller(region).run, (*map(new.get, operands(part.nodes)),))
            call.meta |= {"group": part, "region": region}
            for k, node in enumerate(y for y in part.outputs if not written(y)):
                new[node] = graph.call_function(operator.getitem, (call, k))
        elif (node := part.nodes[0]) not in new and node.op != "output":
            new[node] = graph.node_copy(node, new.__getitem__)
            new[node].meta = {"group": part}
            _quicken(new[node])
    [output] = (x for part in parts for x in part.nodes if x.op == "output")
    graph.node_copy(output, new.__getitem__).meta = {}
    return graph


def _quicken(call: Node) -> None:
    if call.target is aten.permute.default and list(call.args[1]) == [1, 0]:
        call.op, call.target, call.args = "call_method", "t", call.args[:1]
    elif call.target in _SPREAD and call.args[1]:
        call.op, call.target = "call_method", _SPREAD[call.target]
        call.args = call.args[0], *call.args[1]
    elif call.target is CONVERT:  # Torch's own is in Python, and takes as long as ten launches.
        call.op, call.target, call.kwargs = "call_method", "to", {"copy": True}
    elif call.target in _METHODS:
        call.op, call.target = "call_method", _METHODS[call.target]
    else:
        call.target = _QUICKER.get(call.target, call.target)
