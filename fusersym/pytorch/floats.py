"""Tracing a model once, though it has Python floats that cannot be dynamic.

Under ``dynamic=True``, each float of a model, such as a norm's ``eps``, is an input of its graph,
which costs a call some 30 µs. Once torch has traced both passes, it finds that most must be
constants, and guards their values. It then starts again, only to be rid of those inputs. That
doubles the time. So here the known constants are dropped beforehand, and any others stay.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from torch._dynamo.symbolic_convert import TensorifyState, tls
from torch._guards import TracingContext
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._sympy.symbol import SymT, symbol_is_type


def drop_constants(module: GraphModule, inputs: list[Any]) -> None:
    """Takes the floats whose values are guarded by now out of the graph, and out of its inputs.

    Torch has yet to write the call of its own graph, so it will not pass them. A copy keeps them.
    """
    reader = getattr(tls, "current_tx", None)
    fixed = {x for x in _floats() if _shape_env().replace(x).is_number}
    if fixed and reader is not None and reader.output.graph is module.graph:
        with _noted(fixed):
            reader.output.remove_tensorify_specialized_graphargs()
        module.recompile()
        inputs[:] = reader.output.example_inputs()


def without_a_restart(module: GraphModule) -> AbstractContextManager[None]:
    """Torch starts again only for a float that it has not noted yet. It must if a size has one."""
    values = (node.meta.get("example_value") for node in module.graph.nodes)
    sizes, floats = free_symbols([x.shape for x in values if hasattr(x, "shape")]), _floats()
    return _noted(floats if floats.isdisjoint(sizes) else set())


@contextmanager
def _noted(floats: set[Any]) -> Iterator[None]:
    """Meanwhile torch takes these to have been found constant in an earlier trace."""
    names = {x.name for x in floats} - TensorifyState.force_specializations
    TensorifyState.force_specializations |= names
    try:
        yield
    finally:
        TensorifyState.force_specializations -= names


def _shape_env() -> Any:
    context = TracingContext.try_get()
    return context and context.fake_mode and context.fake_mode.shape_env


def _floats() -> set[Any]:
    symbols = _shape_env().backed_var_to_val if _shape_env() else ()
    return {x for x in symbols if symbol_is_type(x, SymT.FLOAT)}
