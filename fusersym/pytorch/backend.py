"""What ``torch.compile(model, backend="fusersym")`` calls, by the package's entry point."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from fusersym import backends
from fusersym.backends.garbage import rare_collections
from fusersym.errors import FusersymError
from fusersym.pytorch.decompositions import decompositions
from fusersym.pytorch.floats import drop_constants, without_a_restart
from fusersym.pytorch.graphs import OBSERVER, FusedGraph
from fusersym.pytorch.outputs import view_the_inputs, written_views
from fusersym.pytorch.padding import PADDED
from fusersym.pytorch.partition import partition
from fusersym.pytorch.sharing import Sharing

#: A graph with so many nodes has enough kernels for other processes to share.
MANY_NODES = 100


def backend(module: GraphModule, example_inputs: list[Any], **options: Any) -> Callable[..., Any]:
    """Torch derives the backward pass and chooses what to save for it. Both passes are fused."""
    if options:
        raise FusersymError(
            f"The fusersym backend takes no {' or '.join(options)}, which is for Inductor."
        )
    drop_constants(module, example_inputs)
    if len(module.graph.nodes) >= MANY_NODES and OBSERVER.get() is None:
        gpus = (x.device.index for x in example_inputs if getattr(x, "is_cuda", False))
        backends.expect_many(next(gpus, None))
    sources = [_source(node) for node in module.graph.find_nodes(op="placeholder")]
    sharing = Sharing(example_inputs)
    compile_both = aot_autograd(
        fw_compiler=partial(_forward, sources, sharing),
        bw_compiler=partial(_compiled, sources, sharing),
        decompositions=decompositions() | PADDED,
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )
    with without_a_restart(module), rare_collections():
        compiled = compile_both(module, example_inputs)
    return sharing.guarded(compiled, module)


def _source(placeholder: Any) -> str:
    """The Python that reaches an input, such as ``L['self']._parameters['weight']``."""
    source = getattr(placeholder, "_dynamo_source", None)
    return "" if source is None else source.name


def _forward(sources: list[str], sharing: Sharing, module: GraphModule, inputs: Any) -> FusedGraph:
    if views := [*written_views()]:
        view_the_inputs(module.graph, views)
    # Torch would lose the gradient of such a view, if the write was by way of a detached tensor.
    sharing.needs_eager |= any(view.requires_grad for view in views)
    return _compiled(sources, sharing, module, inputs)


@rare_collections()
def _compiled(
    sources: list[str], sharing: Sharing, module: GraphModule, example_inputs: Any
) -> FusedGraph:
    for node in module.graph.find_nodes(op="placeholder"):
        if (position := getattr(node.meta.get("desc"), "idx", None)) is not None:
            node.meta["source"] = sources[position] if position < len(sources) else ""
    graph = FusedGraph(module)
    sharing.note(module, graph.written)
    if OBSERVER.get() is None:
        graph.expect()
    return graph
