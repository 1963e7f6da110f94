"""A transpose through shared memory, so that both the reads and the writes run along rows."""

import numpy as np

import fusersym as fs
from fusersym.examples.steps import deal, tile


def transpose(side: int = 32, warps: int = 8, lanes: int = 4) -> fs.Schedule:
    """``y = x.T`` in float32. Both sizes must be multiples of ``lanes``.

    A block writes a square tile row by row, and reads it column by column. A column would lie in
    one of shared memory's 32 banks, so the swizzle moves each vector to another place in its row.
    """
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    s = fs.Schedule(fs.Fusion([x], [x.T.named("y")]))
    s = s.cache_after(x, "tile").memory("tile", "shared")
    s = tile(s, "y", side, side).propagate("y", 2)

    s = s.reorder("tile", {3: 2})  # [BIDy, BIDx, row of x, column of x]
    s = s.split("tile", 3, lanes).split("tile", 2, lanes).swizzle("tile", "xor", 2, 4)
    s = deal(deal(s, "tile", 2, warps, lanes), "y", 2, warps, lanes)
    return s.inline("tile", 2)
