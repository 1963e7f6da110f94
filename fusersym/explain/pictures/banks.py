"""The bank of shared memory that holds each element of a tile, without and with its swizzles."""

from dataclasses import replace
from math import prod

import numpy as np

from fusersym.errors import LaunchError, ScheduleError
from fusersym.explain.pictures import grids
from fusersym.explain.pictures.coverage import ROW
from fusersym.explain.pictures.grids import OUTSIDE, Grids
from fusersym.explain.pictures.threads import ONE_AXIS
from fusersym.indexing import Indexer
from fusersym.ir import Tensor
from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import Iterations
from fusersym.lowering.memory.vectors import stored_type
from fusersym.symbolic.evaluation import value_of
from fusersym.target import BANK_BYTES, BANKS

#: Elements. This is far more than any GPU has room for.
LARGEST_TILE = 1 << 22


def bank_grids(indexer: Indexer, tensor: Tensor, sizes: Sizes) -> Grids:
    """The tile is the first one that block 0 writes."""
    name = indexer.fusion.names[tensor]
    if tensor not in indexer.schedule._in_shared_memory:
        raise ScheduleError(f"{name} is not in shared memory. Use memory({name!r}, 'shared').")
    if tensor not in indexer.storage:
        raise ScheduleError(
            f"Nothing reads {name}, so it has no buffer. Name a tensor that is read."
        )
    storage, site = indexer.storage[tensor], indexer.sites[tensor]
    spanned = {site.variables[k]: site.domain.leaves[k].extent for k in storage.spanned}
    extents = {i: value_of(indexer.sizes.simplify(n), sizes) for i, n in spanned.items() if i != 0}
    if (count := prod(extents.values())) > LARGEST_TILE:
        raise LaunchError(
            f"At these sizes a tile of {name} has {count:,} elements, and at most "
            f"{LARGEST_TILE:,} can be drawn. Use smaller sizes."
        )

    space = Iterations({**sizes, **dict.fromkeys(indexer.variables, 0)})
    for variable, extent in extents.items():
        space = space.over(variable, range(extent))
    simplify = site.context.simplify
    at = [space[simplify(site.index[axis])] for axis in site.domain.shown if not axis.is_trivial]
    at = [x - x.min() for x in at if x.min() < x.max()] or [np.zeros(count, int)]
    if len(at) == 1:
        row, column = np.divmod(at[0], ROW)
    else:
        row, column = np.ravel_multi_index(at[:-1], [x.max() + 1 for x in at[:-1]]), at[-1]
    shown = (row < grids.MAX_ROWS) & (column < grids.MAX_COLUMNS)
    row, column = row[shown], column[shown]

    layouts = {"row-major": replace(storage, swizzles=(), padding={})}
    if kinds := " and ".join(str(swizzle.kind) for swizzle, _, _ in storage.swizzles):
        layouts = {
            "before the swizzle": layouts["row-major"],
            f"after the {kinds} swizzle" + " and padding" * bool(storage.padding): storage,
        }
    elif storage.padding:
        layouts = {"before the padding": layouts["row-major"], "after the padding": storage}
    itemsize, panels = stored_type(indexer.fusion, tensor).itemsize, {}
    for title, layout in layouts.items():
        offset = space[simplify(layout.address(site.leaves))][shown]
        panels[title] = np.full((row.max() + 1, column.max() + 1), OUTSIDE)
        panels[title][row, column] = offset * itemsize // BANK_BYTES % BANKS

    elements = value_of(indexer.sizes.simplify(storage.size), sizes)
    notes = [f"A buffer of {elements:,} elements of {itemsize} bytes, in {BANKS} banks."]
    notes += [] if shown.all() else ["Only a corner is drawn."]
    labels, step = (("row of the tile", "column"), 1) if len(at) > 1 else (ONE_AXIS, ROW)
    title = f"Shared-memory banks of {name}"
    return Grids(panels, *labels, row_step=step, cycle=BANKS, title=title, notes=notes)
