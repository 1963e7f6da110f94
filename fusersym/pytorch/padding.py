"""Padding a large matrix product on a GPU, whose rows would otherwise be misaligned.

cuBLAS has its fast kernels only for rows of whole 16-byte vectors, and a vocabulary such as 50,257
has none. The zeros are written by the kernel that makes the operand, so they cost little.
"""

from collections.abc import Callable
from typing import Any

import torch

from fusersym.pytorch.nodes import hint
from fusersym.target import VECTOR_BYTES

aten = torch.ops.aten
#: A product with a shorter side is limited by memory, and gains nothing.
LEAST_SIDE = 256
DEVICES = ("cuda",)


def _margin(size: Any, x: Any) -> int:
    """A symbolic size is not padded."""
    return -size % (VECTOR_BYTES // x.element_size()) if isinstance(size, int) else 0


def _is_transposed(x: Any) -> bool:
    return hint(x.stride(0)) == 1 and hint(x.stride(1)) != 1


def _padded(x: Any, rows: int, columns: int) -> Any:
    """In the order that it has, so that two products share the padding of one matrix."""
    if not (rows or columns):
        return x
    if _is_transposed(x):
        return aten.constant_pad_nd(x.t(), [0, rows, 0, columns]).t()
    return aten.constant_pad_nd(x, [0, columns, 0, rows])


def _product(bias: Any, a: Any, b: Any, **scales: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    is_plain = bias is None or (bias.ndim == 1 and hint(bias.shape[0]) > 1)
    if not (is_plain and a.device.type in DEVICES and a.dtype in (torch.float16, torch.bfloat16)):
        return NotImplemented
    rows, columns = _margin(m, a) * _is_transposed(a), _margin(n, b)
    terms = _margin(k, a) * (not _is_transposed(a) or _is_transposed(b))
    if not (rows or terms or columns) or min(map(hint, (m, k, n))) < LEAST_SIDE:
        return NotImplemented
    operands = _padded(a, rows, terms), _padded(b, terms, columns)
    if bias is None:
        return aten.mm(*operands)[:m, :n].contiguous()
    bias = aten.constant_pad_nd(bias, [0, columns])
    return aten.addmm(bias, *operands, **scales)[:m, :n].contiguous()


PADDED: dict[Any, Callable[..., Any]] = {
    aten.mm.default: lambda a, b: _product(None, a, b),
    aten.addmm.default: _product,
}
