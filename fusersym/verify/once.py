"""That the stores of a program are made by the owners of an output's elements, and only by them.

The program may have several stores for one output: an unswitched copy and a guarded one, a vector
and its scalar tail. Each covers a *region* of the iterations. If the regions hold only owners, at
the owners' addresses, and partition them, then each element is written exactly once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from sympy import Dummy, S, false

from fusersym.indexing import Indexer
from fusersym.ir import Tensor
from fusersym.kernel_ir import Buffer, IterationSpace, Program, Touch, launch_space, memory_accesses
from fusersym.lowering.memory.vectors import vector_position
from fusersym.symbolic import Condition, Expr, all_of, equal, less, less_equal, negate
from fusersym.symbolic.conditions import any_of, replaced
from fusersym.verify.ownership import Ownership, ownership
from fusersym.verify.prover import Goal, GoalProver
from fusersym.verify.tickets import Tickets


@dataclass(frozen=True)
class Region:
    """The iterations in which one store writes ``address``, with one for each of its lanes."""

    space: IterationSpace
    address: Expr

    def tests(self, owners: IterationSpace) -> list[Condition]:
        """What tells whether one of the owners is in this region."""
        ends = (less(i, n) for i, n in self.space.loops.items() if n != owners.loops.get(i))
        return [test for test in (*self.space.conditions, *ends) if test is not S.true]


@dataclass(frozen=True)
class WrittenOnce:
    """The proof for one output."""

    prover: GoalProver
    tickets: Tickets
    indexer: Indexer
    program: Program
    output: Tensor
    buffer: Buffer

    def goals(self) -> Iterator[Goal]:
        """If all of these hold, each element is written exactly once."""
        owned = ownership(self.indexer, self.output, launch_space(self.program))
        yield from owned.premises
        yield from self.tickets.goals()
        stores = [
            (x, space) for x, space, _ in memory_accesses(self.program, self.buffer) if x.writes
        ]
        if not all(self.tickets.order_is_irrelevant(*store) for store in stores):
            yield Goal(IterationSpace(), false)
        regions = [self._region(touch, space, owned) for touch, space in stores]
        owners = owned.owners
        for region in regions:
            extents = (owners.loops.get(i, S.One) for i in region.space.loops)
            for test in (*map(less, region.space.loops, extents), *owners.conditions):
                yield Goal(region.space, test)
            yield Goal(region.space, equal(region.address, owned.address))
        # A loop that only the program has was just shown to stay at step 0.
        extra = {i: S.Zero for r in regions for i in r.space.loops if i not in owners.loops}
        tests = [[replaced(test, extra) for test in region.tests(owners)] for region in regions]
        for ours, theirs in combinations(tests, 2):
            if not any(negate(test) in theirs for test in ours):
                yield Goal(owners.where(*ours), negate(all_of(*theirs)))
        yield from _covering(owners, tests)

    def _region(self, store: Touch, space: IterationSpace, owned: Ownership) -> Region:
        """A store that is outside some of the owners' loops counts as their step 0."""
        site, address = self.indexer.sites[self.output], store.index
        if space.tickets:
            order = self.tickets.first_block_last()
            conditions = tuple(replaced(condition, order) for condition in space.conditions)
            loops = {i: replaced(extent, order) for i, extent in space.loops.items()}
            space, address = IterationSpace(loops, conditions), replaced(address, order)
        missing = [i for i in owned.owners.loops if i not in space.loops]
        space = replace(space, loops={**space.loops, **dict.fromkeys(missing, S.One)})
        if store.width == 1:
            return Region(space, address)

        position = vector_position(self.indexer, site)
        if position is None or (lane := site.variables[position]) not in missing:
            return Region(space, address + Dummy("lane"))  # No goal with this can be proved.
        candidates = [
            Region(
                replace(space, loops={**space.loops, lane: S(start + store.width)}).where(
                    less_equal(start, lane) if start else S.true
                ),
                address + lane - start,
            )
            for start in range(0, int(owned.owners.loops[lane]), store.width)
        ]
        fits = (
            r
            for r in candidates
            if self.prover.sees(Goal(r.space, equal(r.address, owned.address)))
        )
        return next(fits, candidates[0]) if len(candidates) > 1 else candidates[0]


def _covering(owners: IterationSpace, regions: Sequence[list[Condition]]) -> Iterator[Goal]:
    """That every owner is in some region. A test that tells two regions apart makes two cases."""
    if not all(regions):
        return
    tests = [test for region in regions for test in region]
    if (test := next((test for test in tests if negate(test) in tests), None)) is None:
        if len(regions) == 1:
            yield from (Goal(owners, test) for test in tests)
        else:
            yield Goal(owners, any_of(*(all_of(*region) for region in regions)))
        return
    for case in test, negate(test):
        left = [
            [x for x in region if x != case] for region in regions if negate(case) not in region
        ]
        yield from _covering(owners.where(case), left)
