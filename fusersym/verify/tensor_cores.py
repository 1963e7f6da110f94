"""What a matrix instruction does, as takes of a fold. `MatrixMultiply` has the layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import NamedTuple

from sympy import Integer

from fusersym.ir import ParallelType
from fusersym.ir.folds import MMA
from fusersym.kernel_ir import (
    Accumulate,
    IterationSpace,
    Load,
    MatrixMultiply,
    launch_space,
)
from fusersym.lowering.memory.buffers import load
from fusersym.symbolic import Condition, Div, Mod
from fusersym.verify.dataflow import View
from fusersym.verify.folds import Move, terms
from fusersym.verify.goals import Binding, bound
from fusersym.verify.partials import Layout
from fusersym.verify.prover import GoalProver
from fusersym.verify.writes import in_lane, lane_of


class Product(NamedTuple):
    """An instruction's ``move``, and each operand in the lane that holds it.

    Its term is one of the reduction where the tests of ``counts`` hold. Elsewhere it must be 0.
    """

    move: Move
    operands: list[tuple[Load, Binding]]
    counts: list[Condition]


def products(
    prover: GoalProver, layout: Layout, found: Sequence[tuple[MatrixMultiply, IterationSpace]]
) -> Iterator[Product | None]:
    """Neighbouring instructions are the steps of a site's Mma loops, in order. None if not so."""
    program = prover.program
    site, ranges = layout.site, layout.indexer.ranges
    loops = [
        i
        for i, x in zip(site.variables, site.loops, strict=True)
        if x.parallel is ParallelType.Mma and i != 0
    ]
    *repeated, h, e, k = loops
    g, t = Div(lane_of(program), 4), Mod(lane_of(program), 4)
    q, holder, half = Div(k, 8), Div(Mod(k, 8), 2), Mod(k, 2)
    owners = terms(layout, launch_space(program)).owners
    counts = [x for x in owners.conditions if not prover.shows(IterationSpace(owners.loops), x)]
    points = list(product(*(map(Integer, range(ranges[i])) for i in repeated)))

    for _, group in groupby(found, lambda x: x[1].time[:-1]):
        members = list(group)
        if len(members) != len(points):
            yield None
            continue
        for (instruction, place), point in zip(members, points, strict=True):
            at = dict(zip(repeated, point, strict=True))
            space = replace(place, loops={**place.loops, **{i: ranges[i] for i in (h, e, k)}})
            whole = replace(place, loops={**place.loops, **{i: ranges[i] for i in loops}})
            state = load(instruction.accumulator, instruction.offset + 2 * h + e)
            view = View(space.where(*(bound(x, at) for x in layout.premises(whole))), space, at)
            region = whole.where(*counts) if point == points[0] else None
            operands = [
                (load(instruction.a, 4 * q + 2 * h + half), in_lane(program, 4 * g + holder)),
                (load(instruction.b, 2 * q + half), in_lane(program, 4 * (2 * t + e) + holder)),
            ]
            move = Move(Accumulate("take", MMA, (state,)), view, region)
            yield Product(move, operands, [bound(x, at) for x in counts])
