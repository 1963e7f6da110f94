"""The decompositions that take a graph to the operators of the table. Nearly all are torch's."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions, remove_decompositions

from fusersym.ir.orders import permutes
from fusersym.pytorch.nodes import memory_order
from fusersym.pytorch.operators import OPERATORS

aten = torch.ops.aten

#: These are core ATen, but are made of simpler operators, among which the partitioner may cut.
_COMPOUND = """
    _log_softmax _softmax _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _batch_norm_with_update _batch_norm_no_update
    _batch_norm_with_update_functional batch_norm_backward native_batch_norm native_group_norm
    native_layer_norm nll_loss2d_backward arange elu empty_like gelu hardtanh leaky_relu
    linalg_vector_norm _to_copy narrow_copy permute_copy view_copy unbind_copy dist
    new_empty_strided
"""
#: Torch's decompositions of these would be slower than its kernels, or would round otherwise.
_WHOLE = [aten._scaled_dot_product_flash_attention_for_cpu, aten.baddbmm, aten.mv]
_WHOLE += [aten.linspace, aten.logspace]
#: Those of these would not check the indices.
_WHOLE += [aten.max_unpool2d, aten.max_unpool3d]


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    compound = get_decompositions([getattr(aten, name) for name in _COMPOUND.split()])
    table = {**core_aten_decompositions(), **compound}
    # The partitioner knows how cheap these two are only by what they decompose to.
    cheap = {aten._to_copy.default, aten.detach.default}
    remove_decompositions(table, [*_WHOLE, *OPERATORS.keys() - cheap])
    return table | {
        aten.split_with_sizes.default: _split,
        aten.full_like.default: _full_like,
        aten._adaptive_avg_pool2d.default: _adaptive_pool,
        aten._adaptive_avg_pool2d_backward.default: _adaptive_pool_backward,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.convolution.default: _convolution,
        aten.convolution_backward.default: _convolution_backward,
    }


def _split(x: Any, sizes: list[Any], dim: int = 0) -> list[Any]:
    """Slices, each of which can go to the kernel that reads it."""
    parts, start = [], 0
    for size in sizes:
        parts.append(aten.slice(x, dim, start, start := start + size))
    return parts


def _full_like(x: Any, value: Any, *, memory_format: Any = None, **options: Any) -> Any:
    """Made from sizes alone, so that nothing keeps ``x`` for it."""
    if x.layout != torch.strided or options.get("pin_memory"):
        return NotImplemented
    model = torch.empty_like(x, memory_format=memory_format or torch.preserve_format, **options)
    order = memory_order(model)
    full = torch.full([x.shape[k] for k in order], value, dtype=model.dtype, device=model.device)
    return full.permute([*map(order.index, range(x.ndim))]).clone() if permutes(order) else full


def _even_windows(x: Any, counts: Any) -> list[Any] | None:
    """The size of adaptive pooling's windows, if it is a constant and they do not overlap."""
    pairs = [*zip(x.shape[-2:], counts, strict=True)]
    is_even = all(type(n) is type(m) is int and m > 0 and n % m == 0 for n, m in pairs)
    return [n // m for n, m in pairs] if is_even else None


def _adaptive_pool(x: Any, counts: Any) -> Any:
    window = _even_windows(x, counts)
    return aten.avg_pool2d(x, window) if window else NotImplemented


def _adaptive_pool_backward(grad: Any, x: Any) -> Any:
    if not (window := _even_windows(x, grad.shape[-2:])):
        return NotImplemented
    return aten.avg_pool2d_backward(grad, x, window, window, [0, 0], False, True, None)


def _nll_loss_backward(
    grad: Any, x: Any, target: Any, weight: Any, reduction: int, ignored: Any, total: Any
) -> Any:
    """A comparison with the label, where torch would scatter into an array of zeros."""
    label = target.unsqueeze(-1)
    scale = grad / total if reduction == 1 else grad if reduction else grad.unsqueeze(-1)
    is_label = (torch.arange(x.shape[-1], device=x.device) == label) & (label != ignored)
    return torch.where(is_label, -scale if weight is None else -scale * weight, 0).view(x.shape)


def _convolution(x: Any, weight: Any, bias: Any, *options: Any) -> Any:
    """On a GPU, torch adds the bias with a kernel of its own, which may as well be fused."""
    if bias is None or not x.is_cuda:
        return NotImplemented
    return aten.convolution(x, weight, None, *options) + bias.view(-1, *[1] * (x.ndim - 2))


def _convolution_backward(grad: Any, *options: Any) -> Any:
    """So may the sum that is the bias's gradient."""
    *options, (of_input, of_weight, of_bias) = options  # type: ignore[assignment]
    if not (of_bias and grad.is_cuda):
        return NotImplemented
    others = aten.convolution_backward(grad, *options, [of_input, of_weight, False])
    return *others[:2], grad.sum([0, *range(2, grad.ndim)])
