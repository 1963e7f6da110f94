"""Max pooling that saves one byte for each window.

Torch saves each winner's place in the image, in 64 bits, and the gradient reads that once for each
window that overlaps. The winner's number among the taps of its window says as much. Two operators
of our own are torch's pair, with those numbers in place of the indices.
"""

from math import prod
from typing import Any

import torch
from torch.fx import Graph

from fusersym.frontend.ops.sizing import listed
from fusersym.pytorch.nodes import in_type, is_item, value

_POOL = torch.ops.aten.max_pool2d_with_indices.default
_UNPOOL = torch.ops.aten.max_pool2d_with_indices_backward.default


def save_taps(joint: Graph) -> None:
    """Wherever only the gradient reads the indices."""
    for pool in joint.find_nodes(op="call_function", target=_POOL):
        indices = [x for x in pool.users if is_item(x) and x.args[1] == 1]
        readers = [user for x in indices for user in x.users]
        own = window(*pool.args[1:])
        fits = all(x.target is _UNPOOL and window(*x.args[2:7]) == own for x in readers)
        if readers and fits and prod(own[0]) <= 128:
            values, taps = value(pool)[0], in_type(value(pool)[1], torch.int8)
            pool.target, pool.meta["val"] = POOL, (values, taps)
            for x in indices:
                x.meta["val"] = taps
            for x in readers:
                x.target = UNPOOL


def window(
    kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, _: bool = False
) -> list[tuple[int, ...]]:
    """Each option for the rows and for the columns."""
    return [(listed(v) * 2)[:2] for v in (kernel, stride or kernel, padding, dilation)]


def _corners(pooled: Any, stride: Any, padding: Any) -> tuple[Any, Any]:
    """The row and the column at which each window starts."""
    top, left = (
        torch.arange(count, device=pooled.device) * step - margin
        for count, step, margin in zip(pooled.shape[-2:], stride, padding, strict=True)
    )
    return top[:, None], left


def _pool_by_aten(x: Any, *options: Any) -> tuple[Any, Any]:
    (_, width), stride, padding, (down, across) = window(*options)
    values, indices = _POOL(x, *options)
    top, left = _corners(values, stride, padding)
    taps = (indices // x.shape[-1] - top) // down * width + (indices % x.shape[-1] - left) // across
    return values, torch.empty_like(indices, dtype=torch.int8).copy_(taps)


def _unpool_by_aten(grad: Any, x: Any, *options: Any) -> Any:
    (_, width), stride, padding, (down, across) = window(*options[:-1])
    (top, left), taps = _corners(grad, stride, padding), options[-1].long()
    indices = (top + taps // width * down) * x.shape[-1] + left + taps % width * across
    return _UNPOOL(grad, x, *options[:-1], indices)


_LIBRARY = torch.library.Library("fusersym", "FRAGMENT")


def _defined(name: str, model: Any, by_aten: Any) -> Any:
    """An operator with the arguments of another. ATen runs it wherever it is not fused."""
    _LIBRARY.define(name + str(model._schema).removeprefix(model.name()))
    _LIBRARY.impl(name, by_aten, "CompositeExplicitAutograd")
    return getattr(torch.ops.fusersym, name).default


POOL = _defined("max_pool", _POOL, _pool_by_aten)
UNPOOL = _defined("max_pool_backward", _UNPOOL, _unpool_by_aten)
