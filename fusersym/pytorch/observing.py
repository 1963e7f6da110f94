"""Running a compiled model by ATen alone, to note the kernels that each region would launch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from types import FunctionType
from typing import Any

import torch
from torch.fx import Interpreter, Node
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from fusersym.backends.exclusion import PREPARING
from fusersym.errors import FusersymError
from fusersym.kernel import Kernel, kernel_of
from fusersym.pytorch.backend import backend
from fusersym.pytorch.graphs import OBSERVER, FusedGraph
from fusersym.pytorch.grouping import Group
from fusersym.pytorch.nodes import is_alias, is_item, runs_a_kernel
from fusersym.pytorch.regions import Region
from fusersym.pytorch.summary import TorchKernels
from fusersym.runtime.placement import Placement
from fusersym.torch_operator import OPERATOR, operator_kernels

_PRODUCTS = re.compile(r"(^|_|add|b)mm($|_)|^(add)?mv$|^v?dot$|convolution|attention")
#: A name lists at most so many modules, and so many lines.
_MOST = 4


def observe(
    model: Any,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    device: str | None,
    backward: bool,
) -> TorchKernels:
    """The model runs, since a break in its graph may depend on values. It is left as it was."""
    if not callable(model):
        raise FusersymError(f"torch_kernels takes a module or a function, not {model!r}.")
    model = getattr(model, "_orig_mod", getattr(model, "_torchdynamo_orig_callable", model))
    given = tree_map_only(torch.Tensor, _detached, (arguments, dict(keywords)))
    # Torch limits how often it compiles one code object, so each listing has its own.
    entry = FunctionType(_call.__code__.replace(), _call.__globals__)
    compiled = torch.compile(entry, backend=backend, dynamic=True)
    found, saved = TorchKernels(), _Saved()
    saved.add(tree_leaves(given))
    saved.add(model.buffers() if isinstance(model, torch.nn.Module) else ())

    def run(graph: FusedGraph, inputs: list[Any]) -> Any:
        saved.add(inputs[k] for k in graph.written)
        return _Observer(found, graph, device).run(inputs)

    token = OBSERVER.set(run)
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus), torch.autograd.set_multithreading_enabled(False):
            result = compiled(model, *given)
            if backward:
                _differentiate(result)
    finally:
        OBSERVER.reset(token)
        saved.restore()
    return found


def _call(model: Any, arguments: Any, keywords: Any) -> Any:
    return model(*arguments, **keywords)


def _detached(x: Any) -> Any:
    """A backward pass stops at it."""
    return x.detach().requires_grad_() if x.requires_grad else x


class _Saved(list[tuple[Any, Any]]):
    """Tensors that a model may write to, such as a batch norm's statistics, and their values."""

    def add(self, values: Iterable[Any]) -> None:
        dense = (x for x in values if isinstance(x, torch.Tensor) and x.layout == torch.strided)
        self.extend((x.detach(), x.detach().clone()) for x in dense)

    def restore(self) -> None:
        for x, old in reversed(self):
            if not ((x == old) | ((x != x) & (old != old))).all():
                with torch.inference_mode(x.is_inference()):
                    x.copy_(old)


def _differentiate(result: Any) -> None:
    """No parameter's ``grad`` changes."""
    outputs = [y for y in tree_leaves(result) if isinstance(y, torch.Tensor) and y.grad_fn]
    if not outputs:
        raise FusersymError(
            "There is no backward pass, since no output needs gradients. Leave out backward=True, "
            "or call this outside torch.no_grad."
        )
    pending, seen, leaves = [y.grad_fn for y in outputs], set(), []
    while pending:
        if (step := pending.pop()) is not None and step not in seen:
            seen.add(step)
            leaves += [step.variable] if hasattr(step, "variable") else []
            pending += (following for following, _ in step.next_functions)
    torch.autograd.grad(outputs, leaves, [*map(torch.ones_like, outputs)], allow_unused=True)


class _Observer(Interpreter):
    def __init__(self, found: TorchKernels, graph: FusedGraph, device: str | None) -> None:
        super().__init__(graph.module)
        self._found, self._graph, self._device = found, graph, device
        self.extra_traceback = False

    def run_node(self, node: Node) -> Any:
        group, region = node.meta.get("group"), node.meta.get("region")
        if node.target is OPERATOR:
            self._note_call(group.nodes[0], *self.fetch_args_kwargs_from_env(node)[0])
            return super().run_node(node)
        if region is None:
            if group and group.nodes[0].op == "call_function":
                self._note_left(group.nodes[0], self._graph.left.get(group.nodes[0], ""))
            return super().run_node(node)
        values, _ = self.fetch_args_kwargs_from_env(node)
        try:
            with PREPARING:
                self._note_fused(group, region, values)
        except FusersymError as error:
            for inner in group.nodes:
                self._note_left(inner, str(error))
        return region.in_aten(values)

    def _note_left(self, node: Node, why: str) -> None:
        found, name = self._found, _operator(node)
        if not runs_a_kernel(node):
            found.views += is_alias(node) and not is_item(node)
        elif _PRODUCTS.search(name):
            found.products[name] += 1
        else:
            found.left[name] += 1
            found.reasons[name] = why

    def _note_call(self, node: Node, site: str, tensors: Any, integers: Any) -> None:
        """That of a fused NumPy function."""
        with _disable_current_modes():  # Torch watches the operators of a graph's first call.
            self._add(operator_kernels(site, tensors, integers, self._device), [node])

    def _add(self, kernels: Sequence[Kernel], nodes: Sequence[Node]) -> None:
        name = _name(nodes)
        for number, kernel in enumerate(kernels, 1):
            kernel.name = name + f", part {number} of {len(kernels)}" * (len(kernels) > 1)
        self._found += kernels
        self._found.fused.update(_operator(x) for x in nodes if runs_a_kernel(x))

    def _note_fused(self, group: Group, region: Region, values: Sequence[Any]) -> None:
        own = region.placement
        placement = own if self._device in (None, own.device) else _ELSEWHERE[own.device]
        stages = region.choose(region.call_of(values), placement).stages
        self._add([kernel_of(stage, placement) for stage in stages], group.nodes)


_ELSEWHERE = {"cpu": Placement(0), "cuda": Placement(None)}


def _operator(node: Node) -> str:
    return getattr(node.target, "_opname", getattr(node.target, "__name__", str(node.target)))


def _name(members: Sequence[Node]) -> str:
    """Such as ``blocks.0.norm (model.py:12)``."""
    nodes = [x for x in members if runs_a_kernel(x)] or members
    modules, lines = _listed(map(_module, nodes)), _listed(map(_line, nodes))
    is_gradient = any(x.meta.get("partitioner_tag") == "is_backward" for x in nodes)
    name = f"{modules} ({lines})" if modules and lines else modules or lines
    return "backward of " * is_gradient + (name or _listed(map(_operator, nodes)))


def _listed(words: Iterable[str]) -> str:
    distinct = [*filter(None, dict.fromkeys(words))]
    more = len(distinct) - _MOST
    return ", ".join(distinct[:_MOST]) + f" and {more} more" * (more > 0)


def _module(node: Node) -> str:
    """As ``named_modules`` has it. One that has only a number there has its class too."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    *_, (source, kind) = stack.values()
    steps = re.findall(r"\.(\w+)|\['([^']*)'\]|\[(\d+)\]", source)[1:]
    path = ".".join(filter(lambda step: step != "_modules", map("".join, steps)))
    kind = getattr(kind, "__name__", str(kind))
    return f"{kind} {path}".strip() if not path or path.isdigit() else path


def _line(node: Node) -> str:
    """The innermost that is not torch's own, or ours."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    library = PurePath(torch.__file__).parent
    frames = [(PurePath(file), line) for file, line in frames if file != __file__]
    own = [frame for frame in frames if not frame[0].is_relative_to(library)]
    for file, line in reversed(own or frames):
        is_cell = file.parent.name.startswith("ipykernel")  # whose file's name is a hash
        return f"line {line}" if is_cell else f"{file.name}:{line}"
    return ""
