"""What ``torch.compile`` reads in the place of a fused function's call.

This is the one module that uses the private parts of its tracer, Dynamo.
"""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch._dynamo import eval_frame
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch._dynamo.variables.builder import SourcelessBuilder

from fusersym.errors import LaunchError
from fusersym.frontend.state.search import Search
from fusersym.runtime.libraries.torch_tensors import GRADIENTS, uncompiled
from fusersym.torch_operator.calls import OPERATOR, named
from fusersym.torch_operator.sites import Function, Site
from fusersym.torch_operator.trees import NUMBER, OBJECT, TENSOR, flattened, no_leaves, rebuilt


def recorded(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of the operator, or else of a call between two graphs."""
    leaves = no_leaves()
    tree = flattened((args, kwargs), leaves)  # noqa: F841
    tensors, numbers, objects = leaves[TENSOR], leaves[NUMBER], leaves[OBJECT]  # noqa: F841
    decision: Any = None
    comptime(_decide)  # It reads the variables above, and sets the decision.
    if decision is None:
        return uncompiled(function.__call__)(*args, **kwargs)
    name, integers, result = decision
    return rebuilt(result, {TENSOR: list(OPERATOR(name, tensors, [numbers[k] for k in integers]))})


def _decide(context: Any) -> None:
    """Dynamo calls it as it reads `recorded`, with access to that function's variables."""
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    function = _object(tracer.symbolic_locals["function"])
    _run_as_it_is(type(function).__call__, recorded)
    try:
        site = _site(function, context, tracer)
    except Exception as error:  # If it is the function's own, the call will raise it again.
        name = getattr(function, "__name__", "")
        context.graph_break(f"The fused function {name} cannot be an operator. {error}")
    else:
        decision = named(site), tuple(site.integers), site.result
        tracer.symbolic_locals["decision"] = SourcelessBuilder.create(tracer, decision)


def _run_as_it_is(*functions: Any) -> None:
    """After a break, Dynamo would compile these on their own, and again for each fused function."""
    strategy = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    for function in functions:
        eval_frame.set_code_exec_strategy(function.__code__, strategy)


def _site(function: Function, context: Any, tracer: Any) -> Site:
    tensors, numbers = (
        [_example(x) for x in context.get_local(name).as_proxy()] for name in ("tensors", "numbers")
    )
    objects = [_object(x) for x in tracer.symbolic_locals["objects"].items]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        raise LaunchError(GRADIENTS)
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
    if any(type(x) is not torch._subclasses.FakeTensor or is_wrapped(x) for x in tensors):
        raise LaunchError("A tensor is of a subclass, or is inside one of torch's transforms.")
    # To trace a function with effects would repeat them.
    search = Search(function.__wrapped__, [("an argument", x) for x in objects])
    if reason := (search.doubt and f"It {search.doubt}.") or function.retrace_reason:
        raise LaunchError(reason)
    if any(_put_off(search, tracer.output)):
        raise LaunchError("It reads something that the compiled code may have changed before it.")
    site = Site(function, context.get_local("tree").as_python_constant(), tensors, numbers, objects)
    site.outputs([x.shape for x in tensors], [numbers[k] for k in site.integers])
    return site


def _example(proxy: Any) -> Any:
    return proxy.node.meta["example_value"] if isinstance(proxy, torch.fx.Proxy) else proxy


def _object(variable: Any) -> Any:
    """What one of Dynamo's variables stands for. The graph will serve only that very object."""
    variable = variable.realize()
    if variable.source is None and type(variable).__name__ == "ConstantVariable":
        return variable.value
    field = "fn" if type(variable).__name__ == "UserFunctionVariable" else "value"
    if variable.source is None or field not in vars(variable):
        raise LaunchError("It takes an object that is made in the compiled code, or a NumPy value.")
    install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
    return getattr(variable, field)


def _put_off(search: Search, output: Any) -> Iterator[bool]:
    """Dynamo makes writes only after the graph has run. For each, whether a search could see it."""
    effects, holders = output.side_effects, search.holders.values()
    reached = {*search.holders, *(id(vars(x)) for x in holders if hasattr(x, "__dict__"))}
    names = {name for code in search.code for name in code.co_names}
    for identity, variable in effects.id_to_variable.items():
        if effects.is_modified(variable):
            is_scope = type(variable).__name__ == "NewGlobalVariable" or isinstance(
                vars(variable).get("value"), ModuleType
            )
            written = effects.store_attr_mutations.get(variable, ()) if is_scope else ()
            yield identity in reached or not names.isdisjoint(written)
    inputs = (node.meta.get("grapharg") for node in output.root_tracer.graph.nodes)
    tensors = [x.example for x in inputs if x and search.arrays]
    yield any(_is_in(array, tensors) for _, array in search.arrays)


def _is_in(array: Any, values: Sequence[Any]) -> bool:
    """Whether one of the values is a tensor over the array's memory, which the graph may write."""
    low, high = np.lib.array_utils.byte_bounds(np.asarray(array))
    dense = (x for x in values if type(x) in (torch.Tensor, torch.nn.Parameter) and x.is_cpu)
    memories = (x.untyped_storage() for x in dense)
    return any(x.data_ptr() < high and low < x.data_ptr() + x.nbytes() for x in memories)
