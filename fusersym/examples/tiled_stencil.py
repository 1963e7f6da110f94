"""A five-point stencil that loads each tile once, with a halo around it."""

import numpy as np

import fusersym as fs
from fusersym.examples.steps import deal, tile


def stencil(rows: int = 16, columns: int = 256, warps: int = 8) -> fs.Schedule:
    """The mean of each element and its four neighbours, with zeros outside, in float32.

    Nothing here mentions the halo. ``y`` reads the tile at offsets from -1 to 1, so inlining
    widens it to ``(rows + 2) x (columns + 2)``, and its loops with it.
    """
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    total = sum((fs.shift(x, offset) for offset in [(1, 0), (-1, 0), (0, 1), (0, -1)]), start=x)
    s = fs.Schedule(fs.Fusion([x], [y := (total * 0.2).named("y")]))
    s = s.recompute(*(t for t in s.fusion.computed if t is not y))  # y reads x in five ways

    s = s.cache_after(x, "tile", "async").memory("tile", "shared")
    s = tile(s, "y", rows, columns).propagate("y", 2)
    s = deal(deal(s, "tile", 2, warps), "y", 2, warps)
    return s.inline("tile", 2)
