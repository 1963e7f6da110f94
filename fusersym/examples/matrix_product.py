"""A tiled matrix product on tensor cores, whose loads run one step ahead of its arithmetic."""

from typing import Any

from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.examples.steps import bind, deal, tile

#: How much of the reduced axis a block holds at a time: 128 bytes, one word in each bank.
DEPTH = 64


def matmul(
    dtype: Any = bfloat16, block: tuple[int, int] = (128, 128), warp: tuple[int, int] = (64, 64)
) -> fs.Schedule:
    """``a @ b`` for 16-bit floats, summed in float32. ``K`` and ``N`` must be multiples of 8.

    ``block`` and ``warp`` are the rows and columns of the result that one of each computes.
    """
    M, N, K = fs.sizes("M N K")
    a, b = fs.tensor("a", (M, K), dtype), fs.tensor("b", (K, N), dtype)
    columns = b.T
    left, right = a[:, None, :], columns[None, :, :]
    s = fs.Schedule(fs.Fusion([a, b], [fs.mma(left, right).named("c").astype(dtype).named("y")]))

    # Each operand goes from global to shared memory, and from there to the tensor cores.
    for view, name in (left, "a"), (right, "b"):
        s = s.cache_after(view, f"{name}_tile", "async").memory(f"{name}_tile", "shared")
        s = s.cache_after(f"{name}_tile", f"{name}_matrix", "matrix")
    s = s.recompute(left, columns, right, "a_matrix", "b_matrix")

    # The loops that all share are [BIDy, BIDx, K / DEPTH]. Each tile keeps its input's layout.
    s = tile(s, "c", *block).split("c", 4, DEPTH).reorder("c", {4: 2}).propagate("c", 3)
    warps = (block[0] // warp[0]) * (block[1] // warp[1])
    s = _load(s.reorder("a_tile", {4: 3}), "a_tile", warps)  # [..., broadcast, rows, DEPTH]
    s = _load(s.reorder("b_tile", {5: 4}), "b_tile", warps)  # [..., broadcast, DEPTH, columns]

    s = s.split("c", -1, 16).reorder("c", {-2: 3})  # [..., DEPTH / 16, rows, columns, 16]
    s = bind(_fragments(s, "c", 4, warp), "c", 3, "Unroll", "TIDy", "Mma", "Mma")
    s = bind(_fragments(s, "y", 2, warp), "y", 2, "TIDy").parallelize("y", -1, "Vectorize")
    return s.inline("a_tile", 3).inline("b_tile", 3).inline("c", 2)


def _load(s: fs.Schedule, name: str, warps: int) -> fs.Schedule:
    """Copy a tile in vectors of 8. The swizzle puts those of any 8 rows in different banks."""
    s = s.split(name, -2, 8).split(name, -1, 8).split(name, -2, 8)  # [..., 8 rows, rest, 8, 8]
    return deal(s.swizzle(name, "xor", -4, -2), name, 4, warps, lanes=8).double_buffer(name)


def _fragments(s: fs.Schedule, name: str, k: int, warp: tuple[int, int]) -> fs.Schedule:
    """Axes ``k`` and ``k + 1`` become ``[warps, rows / 16, columns / 8]`` and a fragment."""
    s = s.split(name, k + 1, warp[1]).split(name, k, warp[0]).merge(name, k, k + 2)
    s = s.split(name, k + 2, 8).split(name, k + 1, 16).reorder(name, {k + 2: k + 3})
    return s.fragment(name)
