"""Which iteration is meant to handle each index of some axes, and that the program agrees.

Call an iteration an *owner* if every axis between the given ones and their loops has an index in
range, and every other loop is at step 0. With 10 split by 4, the owners are the ``(i, j)`` with
``4*i + j < 10``. Each index has exactly one owner, by induction from the axes to the loops, since
each transform pairs the indices of its inputs one to one with those indices of its outputs that map
back into range:

- a merge, if the fused extent is the product of the other two;
- a split, if its tiles reach from the first index to the last, and a halo is left out;
- a swizzle, if the tile has a shape that it permutes.

The "ifs" are the premises, and are proved. None of this uses the guards that lowering chose.

The program may have several statements for one job: an unswitched copy and a guarded one, a vector
and its scalar tail. Each covers a *region* of the iterations. If the regions hold only owners, and
partition them, then the job is done exactly once for each index.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from sympy import Dummy, S, Symbol, false

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Indices, Site
from fusersym.ir import IterDomain, Merge, Split, Swizzle, Transform
from fusersym.ir.offsets import OffsetSplit
from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Expr, all_of, equal, less, less_equal, negate
from fusersym.symbolic.conditions import any_of
from fusersym.verify.goals import Fault, Goal, bound, within


@dataclass(frozen=True)
class Ownership:
    """If the ``premises`` hold, the iterations of ``owners`` have each ``index`` once.

    The ``implied`` conditions of those follow from the others: a split's tile is in range if its
    source and the position in the tile are.
    """

    owners: IterationSpace
    index: Indices
    premises: tuple[Goal, ...]
    implied: frozenset[Condition]


def ownership(
    indexer: Indexer,
    site: Site,
    axes: Collection[IterDomain],
    launch: IterationSpace,
    free: Collection[Symbol] = (),
) -> Ownership:
    """The owners of the indices of some axes, for each value of the `free` variables."""
    domain = site.domain
    reached = domain.downstream(axes)
    # A reduction of one element may have been merged into an axis that is not reduced.
    folds = bool(free) and any(axis.is_reduction for axis in axes)
    mixed = [
        x for x in domain.transforms if x in reached and folds and not x.outputs[0].is_reduction
    ]
    absorbed = [
        axis for step in mixed for axis in step.inputs if axis in reached and axis.is_reduction
    ]
    reached -= domain.downstream(axis for step in mixed for axis in step.outputs) | {*mixed}
    steps = [step for step in domain.transforms if step in reached]

    loops = dict(launch.loops)
    for loop, variable in zip(site.loops, site.variables, strict=True):
        if variable != 0 and not loop.parallel.is_hardware:
            loops[variable] = indexer.extents[loop]
    index: Indices = {
        leaf: i for leaf, i in zip(domain.leaves, site.leaves, strict=True) if leaf in reached
    }
    premises = [
        *_loop_premises(indexer, site, index, loops),
        *(equal(x.extent, 1) for x in absorbed),
    ]
    index |= dict.fromkeys(absorbed, S.Zero)
    conditions = [
        less(variable, indexer.extents[loop])
        for leaf, loop, variable in zip(domain.leaves, site.loops, site.variables, strict=True)
        if leaf in reached
    ]
    used = {i for leaf, i in zip(domain.leaves, site.variables, strict=True) if leaf in reached}
    premises += [false] * (not used.isdisjoint(free))
    conditions += [less(variable, 1) for variable in loops if variable not in {*used, *free}]

    def span(axis: IterDomain) -> tuple[Expr, Expr]:
        if axis in axes:
            return S(axis.start), axis.extent - axis.stop
        above = domain.definition(axis)
        if isinstance(above, OffsetSplit) and above in steps and axis is above.inner:
            return above.halo.before, above.halo.before + above.stride  # No owner is in a halo.
        return S.Zero, axis.extent if axis in reached else S.One

    for step in reversed(steps):
        index.update(zip(step.inputs, step.backward(*map(index.get, step.outputs)), strict=True))
        premises += step_premises(step, *span(step.inputs[0]))
        if isinstance(step, Split):
            before = OffsetSplit.like(step).halo.before
            conditions += within(index[step.inner], before + step.stride, before)
    tiles, needed = {step.outer for step in steps if isinstance(step, Split)}, {*conditions}
    for axis, i in index.items():
        first, end = span(axis)
        conditions += (tests := within(i, end, first))
        needed.update(() if axis in tiles else tests)
    premises += _skew_premises(site, steps)

    everywhere = IterationSpace(loops)
    owners = everywhere.where(*(c for c in dict.fromkeys(conditions) if c is not S.true))
    goals = tuple(Goal(everywhere, premise, is_premise=True) for premise in premises)
    return Ownership(owners, index, goals, frozenset(conditions) - needed)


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
            ours = {site.domain.leaves[loop.depth] in index for loop in (x, y)}
            if len(ours) > 1 or kind.requirement(indexer.extents[x], indexer.extents[y]):
                yield false


def step_premises(step: Transform, first: Expr, end: Expr) -> Iterator[Condition]:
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
    """A skew moves a split's tiles by a formula in other axes. Those must not be skewed too.

    Loops may have merged the two, so the formula is first restated in the axes before that.
    """
    skewed = [step for step in steps if isinstance(step, OffsetSplit) and step.skew.by != 0]
    moved = [axis for step in skewed for axis in step.outputs]
    after, context, index = site.domain.downstream(moved), site.context, Indices()
    later = [step for step in site.domain.transforms if step in after and step not in skewed]
    for axis in (*moved, *(x for step in later for x in step.inputs if x not in after)):
        index[axis] = Dummy(integer=True)
        context = context.within(index[axis], S.Zero, axis.extent)
    for step in later:
        index.update(zip(step.outputs, step.forward(*map(index.get, step.inputs)), strict=True))
    leaves = zip(site.domain.leaves, site.leaves, strict=True)
    loops = {i: index[leaf] for leaf, i in leaves if leaf in after and i != 0}
    unsettled = {s for i in loops for s in i.free_symbols} | {index[axis] for axis in moved}
    for by in (step.skew.by for step in skewed if step.skew.by.free_symbols & unsettled):
        if context.simplify(by.xreplace(loops)).free_symbols & unsettled:
            yield false


class Faults(NamedTuple):
    """What it means that a region holds a stranger, or that an owner is in two regions, or none."""

    extra: Fault
    twice: Fault
    never: Fault


def partition(
    owners: IterationSpace,
    regions: Sequence[IterationSpace],
    faults: Faults,
    implied: Collection[Condition] = (),
) -> Iterator[Goal]:
    """That each owner is in one region, and no other iteration is in any.

    A region outside one of the owners' loops counts as that loop's step 0.
    """
    regions = [replace(x, loops=dict.fromkeys(owners.loops, S.One) | {**x.loops}) for x in regions]
    needed = [test for test in owners.conditions if test not in implied]
    for region in regions:
        ends = (
            less(i, owners.loops.get(i, S.One))
            for i, n in region.loops.items()
            if n != owners.loops.get(i)
        )
        yield from (Goal(region, test, faults.extra) for test in (*ends, *needed))
    # A loop that the owners lack was shown above to stay at step 0, so put 0 for it.
    extra = {i: S.Zero for region in regions for i in region.loops if i not in owners.loops}
    tests = [[bound(test, extra) for test in _tests(region, owners)] for region in regions]
    for ours, theirs in combinations(tests, 2):
        if not any(
            negate(test) in other for one, other in ((ours, theirs), (theirs, ours)) for test in one
        ):
            yield Goal(owners.where(*ours), negate(all_of(*theirs)), faults.twice)
    yield from (replace(goal, fault=faults.never) for goal in _covering(owners, tests))


def _tests(region: IterationSpace, owners: IterationSpace) -> list[Condition]:
    """What tells whether one of the owners is in a region."""
    ends = (less(i, n) for i, n in region.loops.items() if n != owners.loops.get(i))
    return [test for test in (*region.conditions, *ends) if test is not S.true]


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
