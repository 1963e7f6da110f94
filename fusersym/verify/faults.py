"""Faults at given sizes, found by evaluating every access. No proof is involved."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.ir import Tensor
from fusersym.kernel_ir import HARDWARE, Buffer, Program, accesses
from fusersym.symbolic import Expr, compile_expressions
from fusersym.verify.report import Counterexample


def out_of_bounds(
    program: Program, buffers: Iterable[Buffer], sizes: Mapping[Symbol, int]
) -> Counterexample | None:
    for buffer in buffers:
        rows = accesses(program, buffer, sizes)
        first, end = _values([buffer.start, buffer.start + buffer.size], sizes)
        for row in rows[(rows["offset"] < first) | (rows["offset"] >= end)][:1]:
            offset, verb = int(row["offset"]), "writes" if row["write"] else "reads"
            fault = f"{verb} {buffer.name}[{offset}], outside {first} to {end - 1}"
            return _example(sizes, buffer, offset, row, fault)
    return None


def not_written_once(
    program: Program, output: Tensor, buffer: Buffer, sizes: Mapping[Symbol, int]
) -> Counterexample | None:
    """The positions that a shift has made invalid are not to be written at all."""
    rows, shape = accesses(program, buffer, sizes), _values(output.extents, sizes)
    rows = rows[rows["write"]]
    wanted = np.zeros(shape, int)
    margins = zip(output.domain.shown, shape, strict=True)
    valid = (
        slice(None) if a.is_reduction else slice(a.start, max(n - a.stop, 0)) for a, n in margins
    )
    wanted[tuple(valid)] = 1
    inside = rows["offset"][(rows["offset"] >= 0) & (rows["offset"] < wanted.size)]
    counts = np.bincount(inside, minlength=wanted.size)
    for offset in map(int, np.flatnonzero(counts != wanted.ravel())[:1]):
        element, writers = f"{buffer.name}[{offset}]", rows[rows["offset"] == offset]
        if not len(writers):
            return _example(sizes, buffer, offset, None, f"no thread writes {element}")
        why = "again" if len(writers) > 1 else "although that position is invalid"
        return _example(sizes, buffer, offset, writers[:2][-1], f"writes {element} {why}")
    for row in rows[(rows["offset"] < 0) | (rows["offset"] >= wanted.size)][:1]:
        fault = f"writes {buffer.name}[{row['offset']}], which is not an element"
        return _example(sizes, buffer, int(row["offset"]), row, fault)
    return None


def _values(formulas: Iterable[Expr], sizes: Mapping[Symbol, int]) -> tuple[int, ...]:
    return compile_expressions(formulas, sizes)(*sizes.values())


def _example(
    sizes: Mapping[Symbol, int], buffer: Buffer, offset: int, row: Any, fault: str
) -> Counterexample:
    place = None if row is None else tuple(int(row[name]) for name in HARDWARE)
    named = {size.name: value for size, value in sizes.items()}
    return Counterexample(
        named, buffer.name, offset, place and place[:3], place and place[3:], fault
    )
