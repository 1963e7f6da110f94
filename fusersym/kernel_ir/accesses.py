"""Every access that a kernel makes to one buffer, found by running its indices in NumPy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import LaunchError
from fusersym.kernel_ir.nodes import (
    HARDWARE,
    Block,
    Buffer,
    For,
    If,
    Let,
    Program,
    Ticket,
    UDiv,
    UMod,
    walk,
)
from fusersym.kernel_ir.touches import touches
from fusersym.symbolic import Div, Expr, Mod, compile_expressions

MAX_ROWS = 20_000_000
ACCESS = np.dtype([("offset", np.int64), ("write", np.bool_), *((n, np.int32) for n in HARDWARE)])

Column = NDArray[np.int64]


@dataclass(frozen=True)
class Rows:
    """Some iterations, one a row. ``path`` orders those of one thread in time."""

    thread: Column
    path: tuple[Column, ...]
    variables: Mapping[Symbol, Column]
    sizes: Mapping[Symbol, int]

    def value(self, formula: Expr) -> NDArray[Any]:
        known: dict[Symbol, Any] = {**self.sizes, **self.variables}
        plain = formula.replace(UDiv, Div).replace(UMod, Mod)
        [result] = compile_expressions([plain], known)(*known.values())
        return np.broadcast_to(result, self.thread.shape)

    def take(self, rows: NDArray[Any]) -> "Rows":
        variables = {name: column[rows] for name, column in self.variables.items()}
        return Rows(self.thread[rows], tuple(c[rows] for c in self.path), variables, self.sizes)

    def step(self, moment: Column | int) -> "Rows":
        path = (*self.path, np.broadcast_to(moment, self.thread.shape))
        return Rows(self.thread, path, self.variables, self.sizes)

    def bind(self, name: Symbol, column: Column) -> "Rows":
        return Rows(self.thread, self.path, {**self.variables, name: column}, self.sizes)

    def repeat(self, counts: Column) -> tuple["Rows", Column]:
        """Each row ``counts`` times, with the number of each repeat."""
        counts = np.maximum(counts, 0)
        _check_size(int(counts.sum()))
        source = np.repeat(np.arange(len(counts)), counts)
        number = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
        return self.take(source).step(number), number


def accesses(program: Program, buffer: Buffer, sizes: Mapping[Symbol, int]) -> NDArray[Any]:
    """One row for each element accessed: by block, then by thread, then in program order."""
    known = dict(sizes)
    for let in program.derived:
        [known[let.symbol]] = compile_expressions([let.value], known)(*known.values())
    shape = compile_expressions(program.grid[::-1] + program.block[::-1], known)(*known.values())
    _check_size(prod(shape))
    thread = np.arange(prod(shape))
    bz, by, bx, tz, ty, tx = np.unravel_index(thread, shape)
    place = dict(zip(HARDWARE, (bx, by, bz, tx, ty, tz), strict=True))
    start = Rows(thread, (), dict(zip(program.hardware, place.values(), strict=True)), known)

    found = list(_run(program.body, start, buffer))
    if not found:
        return np.empty(0, ACCESS)
    depth = max(len(rows.path) for rows, _, _ in found)
    keys = [np.stack([r.thread, *r.path, *[r.thread] * (depth - len(r.path))]) for r, _, _ in found]
    table = np.empty(sum(len(offsets) for _, offsets, _ in found), ACCESS)
    table["offset"] = np.concatenate([offsets for _, offsets, _ in found])
    table["write"] = np.concatenate([np.full(len(offsets), write) for _, offsets, write in found])
    threads = np.concatenate([rows.thread for rows, _, _ in found])
    for name, column in place.items():
        table[name] = column[threads]
    return table[np.lexsort(np.concatenate(keys, axis=1)[::-1])]


def _run(block: Block, rows: Rows, buffer: Buffer) -> Iterator[tuple[Rows, Column, bool]]:
    for moment, statement in enumerate(block):
        if isinstance(statement, Let):
            rows = rows.bind(statement.symbol, rows.value(statement.value))
        elif isinstance(statement, Ticket):
            rows = rows.bind(statement.symbol, rows.value(statement.in_order))
        elif not any(x.buffer is buffer for inner in walk((statement,)) for x in touches(inner)):
            continue
        now = rows.step(moment)
        if isinstance(statement, For):
            inside, number = now.repeat(now.value(statement.extent))
            yield from _run(statement.body, inside.bind(statement.variable, number), buffer)
        elif isinstance(statement, If):
            holds = now.value(statement.condition)
            yield from _run(statement.body, now.take(holds), buffer)
            yield from _run(statement.otherwise, now.take(~holds), buffer)
        for order, (target, index, width, write) in enumerate(touches(statement)):
            if target is buffer:
                lanes, lane = now.step(order).repeat(np.full(len(now.thread), width))
                yield lanes, lanes.value(index) + lane, write


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise LaunchError(
            f"Listing accesses takes {rows:,} rows at these sizes, and the limit is "
            f"{MAX_ROWS:,}. Use smaller sizes."
        )
