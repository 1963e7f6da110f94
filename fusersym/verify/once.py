"""That each element of an output is written exactly once.

The proof has two halves. The first finds which iteration should write each element, from the
transforms alone. Call an iteration an *owner* if every axis between the output's own and its loops
has an index in range, and every other loop is at step 0. With 10 split by 4, the owners are the
``(i, j)`` with ``4*i + j < 10``. Each element has exactly one owner, by induction from the output's
axes to the loops, since each transform pairs the indices of its inputs one to one with those
indices of its outputs that map back into range:

- a merge, if the fused extent is the product of the other two;
- a split, if its tiles reach from the first index to the last, and a halo is left out;
- a swizzle, if the tile has a shape that it permutes.

The "ifs" are the premises, and are proved. None of this uses the guards that lowering chose.

The second half looks at the program, which may have several stores for one output: an unswitched
copy and a guarded one, a vector and its scalar tail. Each covers a *region* of the iterations. If
the regions hold only owners, at the owners' addresses, and partition them, the claim follows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from sympy import Add, Dummy, S, false

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Indices, Site
from fusersym.ir import IterDomain, Merge, Split, Swizzle, Tensor, Transform
from fusersym.ir.offsets import OffsetSplit
from fusersym.kernel_ir import Buffer, IterationSpace, Program, Touch, launch_space, memory_accesses
from fusersym.lowering.memory.vectors import vector_position
from fusersym.symbolic import Condition, Expr, all_of, equal, less, less_equal, negate
from fusersym.symbolic.conditions import any_of, replaced
from fusersym.verify.prover import Goal, GoalProver, within
from fusersym.verify.tickets import Tickets


@dataclass(frozen=True)
class Ownership:
    """If the ``premises`` hold, the iterations of ``owners`` have each ``address`` once."""

    owners: IterationSpace
    address: Expr
    premises: tuple[Goal, ...]


def ownership(indexer: Indexer, output: Tensor, launch: IterationSpace) -> Ownership:
    site = indexer.sites[output]
    domain, strides = site.domain, indexer.fusion.strides(output)
    own = {a: size for a, size in zip(domain.shown, output.extents, strict=True) if size != 1}
    reached = domain.downstream(own)
    steps = [step for step in domain.transforms if step in reached]

    loops = dict(launch.loops)
    for loop, variable in zip(site.loops, site.variables, strict=True):
        if variable != 0 and not loop.parallel.is_hardware:
            loops[variable] = indexer.extents[loop]
    index: Indices = {
        leaf: i for leaf, i in zip(domain.leaves, site.leaves, strict=True) if leaf in reached
    }
    premises = [*_loop_premises(indexer, site, index, loops)]
    conditions = [
        less(variable, indexer.extents[loop])
        for leaf, loop, variable in zip(domain.leaves, site.loops, site.variables, strict=True)
        if leaf in reached
    ]
    used = {i for leaf, i in zip(domain.leaves, site.variables, strict=True) if leaf in reached}
    conditions += [less(variable, 1) for variable in loops if variable not in used]

    def span(axis: IterDomain) -> tuple[Expr, Expr]:
        if axis in own:
            return S(axis.start), axis.extent - axis.stop
        return S.Zero, axis.extent if axis in reached else S.One

    for step in reversed(steps):
        index.update(zip(step.inputs, step.backward(*map(index.get, step.outputs)), strict=True))
        premises += _step_premises(step, *span(step.inputs[0]))
        if isinstance(step, Split):
            before = OffsetSplit.like(step).halo.before
            conditions += within(index[step.inner], before + step.stride, before)
    for axis, i in index.items():
        first, end = span(axis)
        conditions += within(i, end, first)
    premises += _skew_premises(site, steps)
    premises += [equal(axis.extent, size) for axis, size in own.items()]

    terms = (index[a] * stride for a, stride in zip(domain.shown, strides, strict=True) if a in own)
    everywhere = IterationSpace(loops)
    return Ownership(
        everywhere.where(*(c for c in dict.fromkeys(conditions) if c is not S.true)),
        Add(*terms),
        tuple(Goal(everywhere, premise) for premise in premises),
    )


def _loop_premises(
    indexer: Indexer, site: Site, index: Indices, loops: dict[Expr, Expr]
) -> Iterator[Condition]:
    """Each leaf has a variable of its own, which takes at least all its indices."""
    rows = zip(site.domain.leaves, site.loops, site.variables, strict=True)
    taken = []
    for leaf, loop, variable in rows:
        if leaf in index:
            taken += [variable] * (variable != 0)
            yield less_equal(leaf.extent, indexer.extents[loop])
            yield less_equal(indexer.extents[loop], loops.get(variable, S.One))
    if len(taken) != len(set(taken)):
        yield false
    yield from (less(0, extent) for extent in loops.values())
    for (x, y), kind in indexer.loops.swizzles.items():
        if x in site.loops:
            both = all(site.domain.leaves[loop.depth] in index for loop in (x, y))
            if not both or kind.requirement(indexer.extents[x], indexer.extents[y]):
                yield false


def _step_premises(step: Transform, first: Expr, end: Expr) -> Iterator[Condition]:
    """The step's first input has the indices from ``first`` up to ``end``."""
    match step:
        case Merge(outer, inner, fused):
            yield equal(fused.extent, outer.extent * inner.extent)
            yield all_of(less(0, outer.extent), less(0, inner.extent))
        case Split():
            step = OffsetSplit.like(step)
            start = step.origin + step.halo.before
            yield all_of(less_equal(0, step.halo.before), less_equal(0, step.halo.after))
            yield all_of(less(0, step.stride), less_equal(start, first))
            yield less_equal(end, start + step.outer.extent * step.stride)
        case Swizzle(sources, results):
            yield all_of(
                *(equal(a.extent, b.extent) for a, b in zip(sources, results, strict=True))
            )
        case _:
            yield false


def _skew_premises(site: Site, steps: list[Transform]) -> Iterator[Condition]:
    """A skew moves a split's tiles by a formula in other loops. Those must not be skewed too."""
    skewed = [step for step in steps if isinstance(step, OffsetSplit) and step.skew.by != 0]
    after = site.domain.downstream(axis for step in skewed for axis in step.outputs)
    leaves = zip(site.domain.leaves, site.leaves, strict=True)
    unsettled = {s for leaf, i in leaves if leaf in after for s in i.free_symbols}
    if any(step.skew.by.free_symbols & unsettled for step in skewed):
        yield false


@dataclass(frozen=True)
class Region:
    """The iterations in which one store writes ``address``. Each lane of a vector counts as one."""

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
        # A loop that the owners lack was shown above to stay at step 0, so put 0 for it.
        extra = {i: S.Zero for r in regions for i in r.space.loops if i not in owners.loops}
        tests = [[replaced(test, extra) for test in region.tests(owners)] for region in regions]
        for ours, theirs in combinations(tests, 2):
            if not any(negate(test) in theirs for test in ours):
                yield Goal(owners.where(*ours), negate(all_of(*theirs)))
        yield from _covering(owners, tests)

    def _region(self, store: Touch, space: IterationSpace, owned: Ownership) -> Region:
        """Where a store writes, in the owners' variables.

        A store outside one of their loops counts as that loop's step 0. A vector store has no loop
        over its lanes, so it is given the run of lanes whose addresses match.
        """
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
            return Region(space, address + Dummy("lane"))  # An unknown lane fails every goal.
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
            if self.prover.simplifier_proves(Goal(r.space, equal(r.address, owned.address)))
        )
        return next(fits, candidates[0]) if len(candidates) > 1 else candidates[0]


def _covering(owners: IterationSpace, regions: Sequence[list[Condition]]) -> Iterator[Goal]:
    """That every owner is in some region. An ``if`` and its ``else`` make two smaller cases."""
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
