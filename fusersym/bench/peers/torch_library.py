"""The formulas for which torch has kernels of its own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusersym.bench import formulas


def _layernorm_backward(g: Tensor, x: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    """The forward kernel finds the moments. Of the bias, the backward one needs only a shape."""
    _, mean, rstd = torch.native_layer_norm(x, w.shape, w, None, 1e-5)
    return torch.ops.aten.native_layer_norm_backward(g, x, w.shape, mean, rstd, w, w, [True] * 3)


KERNELS: dict[Callable[..., Any], Callable[..., Any]] = {
    formulas.softmax: lambda x: torch.softmax(x, -1),
    formulas.log_softmax: lambda x: torch.log_softmax(x, -1),
    formulas.softmax_columns: lambda x: torch.softmax(x, 0),
    formulas.layernorm_backward: _layernorm_backward,
    formulas.batchnorm: lambda x: functional.batch_norm(x, None, None, training=True),
    formulas.groupnorm_silu: lambda x, w: functional.silu(functional.group_norm(x, 32, w)),
    formulas.max_pool: lambda x: functional.max_pool2d(x, 2),
    formulas.blur5: lambda x: functional.avg_pool2d(x[None], 5, stride=1)[0],
    formulas.cross_entropy: lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
}
