"""What a matrix instruction does, as takes of a fold. `MatrixMultiply` has the layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import Any

from sympy import Dummy, Integer

from fusersym.ir import ParallelType
from fusersym.ir.folds import MMA
from fusersym.kernel_ir import Accumulate, IterationSpace, MatrixMultiply, launch_space
from fusersym.lowering.elements.values import number
from fusersym.lowering.memory.buffers import load
from fusersym.symbolic import Div, Mod, negate
from fusersym.verify.candidates import View
from fusersym.verify.folds import Move, terms
from fusersym.verify.goals import NO_PROOF, Binding, Goal, bound
from fusersym.verify.partials import Layout
from fusersym.verify.prover import GoalProver
from fusersym.verify.reads import Reads, Task
from fusersym.verify.writes import in_lane, lane_of

_HOLDER = Dummy("holder", dummy_index=0, integer=True)


class Products:
    """Neighbouring instructions are the steps of a site's Mma loops, in order.

    The last three of those loops, over ``h``, ``e`` and ``k``, are within each instruction. It
    takes all its terms, so those that the reduction does not have must be 0.
    """

    def __init__(
        self,
        prover: GoalProver,
        layout: Layout,
        found: Sequence[tuple[MatrixMultiply, IterationSpace]],
    ) -> None:
        self.program, self.layout, site = prover.program, layout, layout.site
        loops = zip(site.variables, site.loops, strict=True)
        self.loops = {
            i: layout.indexer.ranges[i]
            for i, x in loops
            if x.parallel is ParallelType.Mma and i != 0
        }
        *repeated, self.h, self.e, self.k = self.loops
        owners = terms(layout, launch_space(self.program)).owners
        self.counts = [
            x for x in owners.conditions if not prover.shows(IterationSpace(owners.loops), x)
        ]

        points = list(product(*(map(Integer, range(self.loops[i])) for i in repeated)))
        groups = [list(group) for _, group in groupby(found, lambda x: x[1].time[:-1])]
        self.is_whole = all(len(group) == len(points) for group in groups)
        self.steps = [
            (instruction, place, dict(zip(repeated, point, strict=True)))
            for group in groups
            for (instruction, place), point in zip(group, points, strict=False)
        ]

    def moves(self) -> Iterator[Move]:
        """The region of the first step stands for those of all."""
        for instruction, place, at in self.steps:
            whole, space = self._inside(place, {}), self._inside(place, at)
            state = load(instruction.accumulator, instruction.offset + 2 * self.h + self.e)
            view = View(
                space.where(*(bound(x, at) for x in self.layout.premises(whole))), space, at
            )
            region = None if any(at.values()) else whole.where(*self.counts)
            yield Move(Accumulate("take", MMA, (state,)), view, region)

    def operands(self, reads: Reads) -> Iterator[Goal]:
        """Each is in the registers of some lane of the warp."""
        site, h, e, k = self.layout.site, self.h, self.e, self.k
        wanted: Sequence[Any] = reads.operands(site)
        if any(
            i.has(other)
            for x, other in zip(wanted, (e, h), strict=True)
            for i in x.element.coordinates
        ):
            wanted = wanted[::-1]
        yield from [] if self.is_whole else [NO_PROOF]
        g, t = (part(lane_of(self.program), 4) for part in (Div, Mod))
        seen = set()
        for (instruction, place, step), (q, half, row) in product(
            self.steps, product((0, 1), repeat=3)
        ):
            # Term k is in a register that its digits q and half give, and in the lane of the other.
            at = {**step, h: Integer(row), k: 8 * q + 2 * _HOLDER + half}
            whole, space = self._inside(place, {}), self._inside(place, at)
            space = replace(space, loops={**space.loops, _HOLDER: Integer(4)})
            rows = load(instruction.a, Integer(4 * q + 2 * row + half)), 4 * g, e
            columns = load(instruction.b, Integer(2 * q + half)), 4 * (2 * t + e), h
            for (value, lane, other), element in zip((rows, columns), wanted, strict=True):
                # An operand is the same for all the elements along the other's axis.
                tests = [
                    *(x for x in self.layout.premises(whole) if not x.has(other)),
                    *self.counts,
                ]
                asked = (bound(x, at) for x in (*tests, *element.element.coordinates))
                if (key := (value, place.time[:-1], *asked)) in seen:
                    continue
                seen.add(key)
                holder = in_lane(self.program, lane + _HOLDER)
                view = View(space.where(*(bound(x, at) for x in tests)), space, holder)
                yield from reads.match(Task(site, at, whole.where(*tests)), view, value, element)
                for test in self.counts:
                    beyond = replace(view, space=space.where(negate(bound(test, at))))
                    yield from reads.match(Task(site, at), beyond, value, number(0, value.dtype))

    def _inside(self, place: IterationSpace, at: Binding) -> IterationSpace:
        loops = {i: extent for i, extent in self.loops.items() if i not in at}
        return replace(place, loops={**place.loops, **loops})
