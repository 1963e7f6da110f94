"""Sliding sums of products. They always fuse, as a library would need every window stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import is_float, of_rank, promoted, tensors
from fusersym.frontend.ops.composed.contraction import Term, summed
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap, within
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.views import with_rank
from fusersym.symbolic import Div, Expr, less, less_equal


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _slid("convolve", *(with_rank(x, 1) for x in tensors(a, v)), mode=mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _slid("correlate", *tensors(a, v), mode=mode)


def _slid(function: str, *vectors: Any, mode: str) -> Any:
    """``out[i] = sum(long[i + j - lead] * short[j])``, with ``i`` or ``j`` perhaps reversed."""
    long, short = (of_rank(x, (1,), function) for x in vectors)
    sizing, dtype = Sizing(vectors), promoted(*vectors)
    if swapped := not sizing.expect(less_equal(short.extents[0], long.extents[0])):
        long, short = short, long
    [n], [k] = long.extents, short.extents
    spans = {"valid": (n - k + 1, 0), "same": (n, Div(k, 2)), "full": (n + k - 1, k - 1)}
    if mode not in spans or not sizing.expect(less(0, k)):
        raise DefinitionError(
            f'np.{function} needs vectors with elements, and the mode "valid", "same" or "full".'
        )
    length, lead = spans[mode]
    shape = [sizing.extent(length), k]
    i, j = coordinates(shape)
    position = (shape[0] - 1 - i if swapped and function == "correlate" else i) + j - lead
    inside = within(position, n, lead, lead)

    def clipped(x: Any, index: Sequence[Expr]) -> Any:
        return remap("gather", shape, x.dtype, [Choice(x, index, inside), Choice(0)], sizing)

    weights = short[::-1] if function == "convolve" else short
    products = clipped(long, [position]) * weights
    if lead != 0 and is_float(short):  # past the ends, zero times an infinite weight must not count
        products = clipped(products, [i, j])
    return summed(Term(products, "ij"), "i", dtype).tensor
