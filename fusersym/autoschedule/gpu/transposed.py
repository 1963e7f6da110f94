"""The shape of the tiles for operands that lie in memory across their output."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from math import gcd, prod

from sympy import S

from fusersym.autoschedule.gpu.tiles import MAX_OPERANDS, Tiles, most_elements, sides
from fusersym.autoschedule.memory_order import (
    Strided,
    Unfolding,
    Walk,
    dense_strides,
    runs_of,
    unfolded,
    walks,
)
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import ceildiv
from fusersym.autoschedule.transposes import operands_across
from fusersym.ir import Fusion
from fusersym.target import SECTOR_BYTES, VECTOR_BYTES, WARP

#: About how many elements a tile has, and how many of them a thread has.
ELEMENTS, SHARE = 4096, 16
#: An operand that runs along the output for so many bytes uses all that it fetches anyway.
LONG_RUN = 64
#: Memory is slow to take a part of a sector, so rows that end within one get so many bytes.
LONG_ROW = 512


def find(fusion: Fusion, problem: Problem, lanes: int) -> Tiles | None:
    """Tiles for the inputs and views that the largest output reads in place, but across memory."""
    output = max(fusion.outputs, key=problem.elements)
    elements, share = (n * max(lanes // 8, 1) for n in (ELEMENTS, SHARE))
    if problem.elements(output) <= 3 * elements:
        return None
    found = walks(fusion, problem)
    across = operands_across(
        fusion,
        problem,
        output,
        found,
        lambda x, axes, source: _is_across(found[x], axes, source, lanes),
    )
    if not across:
        return None
    operands, axes, source = across.operands[:MAX_OPERANDS], across.axes, across.array
    reshaped = (x for x in found if x.ndim == output.ndim and x.domain.frozen and axes.splits)
    if any(unfolded(found[x], problem)[0].splits != axes.splits for x in reshaped):
        return None  # To undo one reshape would bury the other under divisions.
    sizes = source.sizes
    target = Strided(sizes, [prod(sizes[k + 1 :]) for k in range(len(sizes))])
    most, itemsize = most_elements(operands), VECTOR_BYTES // lanes
    whole, height, width = _box(source, target, min(2 * elements, most))
    row, aligned = _rows(target, whole, sides(axes.order, whole, height, width))
    if aligned * itemsize % SECTOR_BYTES and row * itemsize < LONG_ROW:
        larger, share = (3, 2 * share) if itemsize < 4 else (2, share)
        whole, height, width = _box(source, target, min(larger * elements, most), lanes)
    cut = sides(axes.order, whole, height, width)
    load, store = (gcd(lanes, _rows(x, whole, cut)[1]) for x in (source, target))
    if itemsize == 1 and load <= 2 and _rows(source, whole, cut)[0] % lanes == 0:
        load = lanes  # Single bytes are too slow, so they are cut out of aligned vectors.
    short = prod(sizes[axis] for axis in whole)
    reasons = {
        "height": f"so many positions of the axis along which {fusion.names[operands[0]]} lies",
        "width": f"a tile then has {short * height * width:,} elements, in long runs both ways",
        "share": "so many to a thread keep enough loads in flight",
        "load": f"the widest vector, of up to {lanes}, that the operands' rows allow",
        "store": f"the widest vector, of up to {lanes}, that the output's rows allow",
        "padded": "an even distance between rows would keep a column in few banks",
    }
    padded = axes.order[-1] not in whole or sizes[axes.order[-1]] % 2 == 0
    facts = tuple(dense_strides(fusion, problem))
    box = output.extents, operands, axes, whole, height, width
    return Tiles(*box, share, load, store, padded, facts, reasons)


def _is_across(theirs: Sequence[Walk], axes: Unfolding, source: Strided, lanes: int) -> bool:
    """Whether the output's order leaves an operand's after a short run.

    A few streams of known number are no matter, as each lane of a vector keeps to its own.
    """
    order = [axis for axis in axes.order if source.strides[axis]]
    ours, run = sorted(order), VECTOR_BYTES // lanes
    while ours and ours[-1] == order[-1]:
        run *= source.sizes[ours.pop()]
        order.pop()
    if not ours or run >= LONG_RUN:
        return False
    faster = (runs_of(theirs)[k] for group in axes.groups[order[-1] + 1 :] for k in group)
    streams = prod((x.extent for x in faster), start=S.One)
    return not (streams.is_Integer and lanes % streams == 0)


def _box(
    source: Strided, target: Strided, most: int, lean: int = 1
) -> tuple[frozenset[int], int, int]:
    """The whole axes, the height and the width of a tile with long runs in both arrays.

    An axis is taken whole if its last tile would be largely empty, and ``most`` elements allow it.
    Long axes fill up to five sixths of those. The arrays must have more. The target's runs are
    about ``lean`` times as long as the source's.
    """
    whole, sizes = frozenset[int](), source.sizes
    while True:
        long = [axis for axis in source.order if axis not in whole]
        down, along, short = long[-1], max(long), prod(sizes[axis] for axis in whole)
        runs, cut = {along: _run(target, whole), down: _run(source, whole)}, {along: 1, down: 1}
        while 2 * short * prod(cut.values()) <= 5 * most // 6:
            is_tall = lean * runs[down] * cut[down] >= runs[along] * cut[along]
            cut[along if is_tall else down] *= 2
        wanted = [
            axis
            for axis, side in cut.items()
            if (sizes[axis] <= side or 8 * (-sizes[axis] % side) > sizes[axis])
            and short * sizes[axis] * prod(ceildiv(WARP, runs[k]) for k in cut if k != axis) <= most
        ]
        if not wanted:
            return whole, cut[down], cut[along] if along != down else 1
        whole |= {min(wanted, key=sizes.__getitem__)}


def _run(array: Strided, whole: frozenset[int]) -> int:
    """How many positions an array's fastest axes have, as far as they are whole."""
    return prod(array.sizes[k] for k in takewhile(whole.__contains__, reversed(array.order)))


def _rows(array: Strided, whole: frozenset[int], cut: Mapping[int, int]) -> tuple[int, int]:
    """How many elements of a tile are adjacent in an array, and what such rows are aligned to."""
    row, axes = 1, list(array.order)
    while axes and array.strides[axes[-1]] == row:
        row *= array.sizes[axis] if (axis := axes.pop()) in whole else cut.get(axis, 1)
        if axis not in whole:
            break
    return row, gcd(row, *(array.strides[k] for k in axes))
