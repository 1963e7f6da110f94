"""Pictures of a user's buffer: who touches each element, and which bank holds it."""

from collections.abc import Mapping
from math import prod

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, S, Symbol

from fusersym.explain.pictures.coverage import ROW
from fusersym.explain.pictures.grids import (
    CORNER,
    CROPPED,
    MAX_COLUMNS,
    MAX_ROWS,
    OUTSIDE,
    UNTOUCHED,
    Grids,
)
from fusersym.explain.pictures.threads import ONE_AXIS
from fusersym.foreign.requests import listed
from fusersym.foreign.sites import Copy
from fusersym.kernel_ir import Buffer, Program
from fusersym.symbolic import less
from fusersym.target import BANK_BYTES, BANKS


class Window:
    """The corner of a buffer that is drawn. Its last axis runs across."""

    def __init__(self, shape: list[int]) -> None:
        self.length, self.columns = prod(shape), max(shape[-1], 1) if shape[1:] else ROW
        rows, columns = (
            max(-(-self.length // self.columns), 1),
            max(min(self.columns, self.length), 1),
        )
        self.is_cropped = rows > MAX_ROWS or columns > MAX_COLUMNS
        if self.is_cropped:
            rows, columns = min(rows, CORNER[0]), min(columns, CORNER[1])
        row, column = np.indices((rows, columns))
        self.offsets: NDArray[np.int64] = row * self.columns + column
        self.exists = self.offsets < self.length
        self.labels, self.step = (("row", "column"), 1) if shape[1:] else (ONE_AXIS, ROW)
        self.notes = [CROPPED] * self.is_cropped


def thread_grids(
    program: Program, copies: list[Copy], shape: list[int], sizes: Mapping[Symbol, int]
) -> Grids:
    """A shared buffer is shown for the first block."""
    window, buffer = Window(shape), copies[0].touch.buffer
    height, width = window.offsets.shape
    tables = []
    for copy in copies:
        space, hardware = copy.space, program.hardware
        if buffer not in program.buffers:
            space = space.where(*(less(i, 1) for i in hardware[:3]))
        rows = space.at(sizes)
        threads = [*reversed(hardware[3:]), *space.at_once]
        numbers = [rows[_number(x, space.loops)] for x in ([*reversed(hardware[:3])], threads)]
        tables += [
            np.stack([rows[copy.touch.index] + n, *numbers]) for n in range(copy.touch.width)
        ]
    offset, *owners = np.concatenate(tables, axis=1).astype(np.int64)
    inside = (offset >= 0) & (offset < window.length)
    row, column = np.divmod(offset, window.columns)
    shown = np.flatnonzero(inside & (row < height) & (column < width))[::-1]
    titles = "block", "lane" if copies[0].space.at_once else "thread"
    panels = {title: np.where(window.exists, UNTOUCHED, OUTSIDE) for title in titles}
    for title, owner in zip(titles, owners, strict=True):
        panels[title][row[shown], column[shown]] = owner[shown]
    if buffer not in program.buffers:
        del panels["block"]
    counts = np.bincount(row[shown] * width + column[shown], minlength=height * width)
    repeated = counts.reshape(height, width) > 1
    notes = [f"{len(offset):,} accesses, of which {int((~inside).sum()):,} are out of bounds."]
    notes += ["Where several touch an element (a dot), the first is shown."] * bool(repeated.any())
    lines = sorted({copy.access.line for copy in copies})
    title = f"{buffer.name} at line{'s' * bool(lines[1:])} {listed(lines)}: shape {tuple(shape)}"
    return Grids(
        panels,
        *window.labels,
        repeated,
        row_step=window.step,
        title=title,
        notes=notes + window.notes,
        meanings={},
    )


def _number(variables: list[Symbol], extents: Mapping[Symbol, Expr]) -> Expr:
    """The last of the variables is the fastest."""
    number = S.Zero
    for variable in variables:
        number = number * extents[variable] + variable
    return number


def bank_grids(buffer: Buffer, shape: list[int]) -> Grids:
    window, itemsize = Window(shape), buffer.dtype.itemsize
    banks = np.where(window.exists, window.offsets * itemsize // BANK_BYTES % BANKS, OUTSIDE)
    notes = [f"A buffer of {window.length:,} elements of {itemsize} bytes, in {BANKS} banks."]
    title = f"Shared-memory banks of {buffer.name}"
    return Grids(
        {"bank": banks},
        *window.labels,
        row_step=window.step,
        cycle=BANKS,
        title=title,
        notes=notes + window.notes,
    )
