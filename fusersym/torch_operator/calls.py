"""The operator: its definition, what it gives on fake tensors, and how it runs on real ones."""

import uuid
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from fusersym.caches import Bounded
from fusersym.errors import LaunchError
from fusersym.kernel import Kernel
from fusersym.torch_operator.sites import Output, Site, example, sketch
from fusersym.torch_operator.trees import TENSOR, flattened, no_leaves

#: Each site by its name, and its outputs at the sizes that it has met. A graph has only the name,
#: and may run at any time, so they stay.
_SITES: dict[str, tuple[Site, Bounded[Hashable, list[Output]]]] = {}


def named(site: Site) -> str:
    """No other process has that name, so torch's caches cannot take one site for another."""
    name = f"{getattr(site.function, '__name__', 'fused')} {uuid.uuid4().hex[:16]}"
    _SITES[name] = site, Bounded()
    return name


def _site(name: str) -> tuple[Site, Bounded[Hashable, list[Output]]]:
    if name not in _SITES:
        raise LaunchError(
            f"This graph calls the fused function {name.rpartition(' ')[0]} of another process. "
            "Compile the model again here."
        )
    return _SITES[name]


def operator_kernels(
    name: str, tensors: Sequence[Any], integers: Sequence[Any], device: str | None = None
) -> list[Kernel]:
    """The kernels that the operator would run for these arguments. The tensors may be fake."""
    site, _ = _site(name)
    arrays = [
        sketch(x) if isinstance(x, torch._subclasses.FakeTensor) else x.detach() for x in tensors
    ]
    args, kwargs = site.arguments(arrays, map(example, integers))
    return site.function._kernels_on(device, args, kwargs)


def _fake(name: str, tensors: list[Any], integers: list[Any]) -> list[Any]:
    outputs = _site(name)[0].outputs([x.shape for x in tensors], integers)
    return [_empty(y, tensors[0]) for y in outputs]


def _real(name: str, tensors: list[Any], integers: list[int]) -> list[Any]:
    """It is an ordinary call, so the function is traced again if anything that it reads changed."""
    site, known = _site(name)
    args, kwargs = site.arguments(tensors, integers)
    tree = flattened(site.function(*args, **kwargs), leaves := no_leaves())
    shapes, results = [x.shape for x in tensors], leaves[TENSOR]
    key = *shapes, *integers
    outputs = known.get(key) or known.add(key, site.outputs(shapes, integers))
    if tree != site.result or any(
        y.shape != want.shape or y.dtype != want.dtype
        for y, want in zip(results, outputs, strict=True)
    ):
        raise LaunchError(
            f"The results of {name.rpartition(' ')[0]} have other shapes or types than when the "
            "model was compiled, since something that it reads has changed. Pass that as an "
            "argument, or call torch.compiler.reset()."
        )
    return [
        y if y.stride() == want.strides else _empty(want, y).copy_(y)
        for y, want in zip(results, outputs, strict=True)
    ]


def _empty(output: Output, beside: Any) -> Any:
    return torch.empty_strided(*output[:2], dtype=output.dtype, device=beside.device)


_LIBRARY = torch.library.Library("fusersym", "FRAGMENT")
# The replay of a CUDA graph would not look at what the function reads from outside.
_LIBRARY.define(
    "call(str site, Tensor[] tensors, SymInt[] integers) -> Tensor[]",
    tags=(torch.Tag.cudagraph_unsafe, torch.Tag.pt2_compliant_tag),
)
_LIBRARY.impl("call", _real, "CompositeExplicitAutograd")
# So the fused function sees a tensor that requires gradients, and refuses it.
_LIBRARY.impl("call", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("fusersym::call", _fake, lib=_LIBRARY)

OPERATOR = torch.ops.fusersym.call.default
