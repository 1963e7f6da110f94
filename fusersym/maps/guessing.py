"""Inverses that are guessed from a map's values, where its ranges are constant.

A shuffle of bits, such as Morton order or a Gray code, is linear in them, with ``^`` for the sum.
Its values at the powers of two give its matrix, and elimination inverts that. Any other small map
is inverted by a table. A guess must still be proved.
"""

import functools
from collections.abc import Mapping, Sequence

from sympy import Symbol

from fusersym.errors import FusersymError
from fusersym.proving.domain import Domain
from fusersym.symbolic import Expr
from fusersym.symbolic.bridge import read
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.terms import ZERO, Poly, apply, constant

LARGEST_TABLE = 256


def bit_inverse(
    domain: Domain, inputs: Sequence[Symbol], formulas: Sequence[Expr], outputs: Sequence[Poly]
) -> list[Poly] | None:
    intervals = domain.context.simplifier.prover.intervals
    ends = [intervals.of(read(i)) for i in inputs]
    widths = [
        (high or 0).bit_length()
        for low, high in ends
        if (low or 0) >= 0 and None not in (low, high)
    ]
    if len(widths) < len(inputs):
        return None
    origin = dict.fromkeys(inputs, 0)
    bits = [(i, place) for i, width in zip(inputs, widths, strict=True) for place in range(width)]
    try:
        base = [value_of(f, origin) for f in formulas]
        images = [
            [value_of(f, origin | {i: 1 << place}) ^ b for f, b in zip(formulas, base, strict=True)]
            for i, place in bits
        ]
    except FusersymError:  # It has sizes.
        return None
    if any(x < 0 for image in images for x in image):
        return None

    # Each row is the set of output bits that a set of input bits flips. Gauss and Jordan's
    # elimination leaves each with an output bit of its own, which then tells whether it is used.
    rows = [
        ({(k, n) for k, x in enumerate(image) for n in range(x.bit_length()) if x >> n & 1}, {bit})
        for image, bit in zip(images, bits, strict=True)
    ]
    pivots = []
    for flipped, used in rows:
        if not flipped:
            return None
        pivots.append(pivot := max(flipped))
        for other, others_used in rows:
            if other is not flipped and pivot in other:
                other ^= flipped
                others_used ^= used

    solution = []
    for i in inputs:
        masks: dict[tuple[int, int], int] = {}  # By output, and by how far its bits move down.
        for (k, n), (_, used) in zip(pivots, rows, strict=True):
            for place in (place for name, place in used if name == i):
                masks[k, n - place] = masks.get((k, n - place), 0) | 1 << place
        parts = [
            apply("&", _shifted(apply("^", outputs[k], constant(base[k])), down), constant(mask))
            for (k, down), mask in sorted(masks.items())
        ]
        is_disjoint = sum(masks.values()) == functools.reduce(int.__or__, masks.values(), 0)
        solution.append(apply("|" if is_disjoint else "^", ZERO, *parts))
    return solution


def _shifted(x: Poly, down: int) -> Poly:
    return apply("//", x, constant(2**down)) if down >= 0 else x * 2**-down


def table_inverse(
    domain: Domain, inputs: Sequence[Symbol], formulas: Sequence[Expr], outputs: Sequence[Poly]
) -> list[Poly] | None:
    """A binary search on the outputs."""
    window = None if domain.parameters else next(domain.windows(8 * LARGEST_TABLE), None)
    if window is None or not window.is_whole or not 0 < len(window.points) <= LARGEST_TABLE:
        return None
    keys = list(zip(*(map(int, window.points[f]) for f in formulas), strict=True))
    return [
        _search(dict(zip(keys, map(int, window.points[i]), strict=True)), outputs) for i in inputs
    ]


def _search(table: Mapping[tuple[int, ...], int], outputs: Sequence[Poly]) -> Poly:
    if len(values := set(table.values())) == 1:
        return constant(*values)
    k, column = next(
        (k, x) for k in range(len(outputs)) if len(x := sorted({key[k] for key in table})) > 1
    )
    middle = column[len(column) // 2]
    halves = (
        {key: x for key, x in table.items() if (key[k] < middle) == below}
        for below in (True, False)
    )
    return apply(
        "if", apply("<", outputs[k], constant(middle)), *(_search(x, outputs) for x in halves)
    )
