"""Tracing a model once, though it has Python floats that cannot be dynamic.

Under ``dynamic=True``, each float of a model, such as a norm's ``eps``, is an input of its graph.
Once torch has traced both passes, it finds that most must be constants, and guards their values. It
then starts again, only to be rid of the unused inputs, which CUDA graphs cannot have. That doubles
the time. Our graphs do not mind them, and each costs a call only a few microseconds.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch._dynamo.symbolic_convert import TensorifyState
from torch._guards import TracingContext
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._sympy.symbol import SymT, symbol_is_type


@contextmanager
def without_a_restart(module: GraphModule) -> Iterator[None]:
    """Torch starts again only for a float that it has not noted yet, so all are noted meanwhile."""
    names = _floats(module) - TensorifyState.force_specializations
    TensorifyState.force_specializations |= names
    try:
        yield
    finally:
        TensorifyState.force_specializations -= names


def _floats(module: GraphModule) -> set[str]:
    """Their names, unless the size of a tensor depends on one. Torch must then start again."""
    context = TracingContext.try_get()
    if context is None or context.fake_mode is None or context.fake_mode.shape_env is None:
        return set()
    values = (node.meta.get("example_value") for node in module.graph.nodes)
    sizes = free_symbols([x.shape for x in values if hasattr(x, "shape")])
    floats = {
        x for x in context.fake_mode.shape_env.backed_var_to_val if symbol_is_type(x, SymT.FLOAT)
    }
    return {x.name for x in floats} if floats.isdisjoint(sizes) else set()
