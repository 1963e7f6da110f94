"""Short runs of primitives that several examples need."""

import fusersym as fs


def bind(s: fs.Schedule, tensor: str, first: int, *types: str) -> fs.Schedule:
    """Give a parallel type to each axis from ``first`` on."""
    for axis, kind in enumerate(types, first):
        s = s.parallelize(tensor, axis, kind)
    return s


def tile(s: fs.Schedule, tensor: str, rows: int, columns: int) -> fs.Schedule:
    """``[M, N]`` becomes ``[BIDy, BIDx, rows, columns]``: one block for each tile."""
    s = s.split(tensor, 1, columns).split(tensor, 0, rows).reorder(tensor, {2: 1})
    return bind(s, tensor, 0, "BIDy", "BIDx")


def deal(s: fs.Schedule, tensor: str, position: int, warps: int, lanes: int = 1) -> fs.Schedule:
    """Deal out the loops from ``position`` on, so that neighbouring threads take neighbours.

    They become ``[Unroll, TIDy warps, TIDx 32, Vectorize lanes]``.
    """
    while len(s.extents(tensor)) > position + 1:
        s = s.merge(tensor, position)
    s = s.split(tensor, position, lanes).split(tensor, position, 32).split(tensor, position, warps)
    return bind(s, tensor, position, "Unroll", "TIDy", "TIDx", "Vectorize")
