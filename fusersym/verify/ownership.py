"""Which iteration should write each element of an output, argued from the transforms alone.

Call an iteration an *owner* if every axis between the output's own and its loops has an index in
range, and every other loop is at step 0. Then each element has exactly one owner, by induction
from the output's axes to the loops, since each transform pairs the indices of its inputs one to
one with those indices of its outputs that map back into range:

- a merge, if the fused extent is the product of the other two;
- a split, if its tiles reach from the first index to the last, and a halo is left out;
- a swizzle, if the tile has a shape that it permutes.

The "ifs" are the premises, and are proved. Nothing here uses the guards that lowering chose.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Add, S, false

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Indices, Site
from fusersym.ir import IterDomain, Merge, Split, Swizzle, Tensor, Transform
from fusersym.ir.offsets import OffsetSplit
from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Expr, all_of, equal, less, less_equal
from fusersym.verify.prover import Goal, within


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
    """Where tiles start may depend on other loops, if those are settled without any such tiles."""
    skewed = [step for step in steps if isinstance(step, OffsetSplit) and step.skew.by != 0]
    after = site.domain.downstream(axis for step in skewed for axis in step.outputs)
    leaves = zip(site.domain.leaves, site.leaves, strict=True)
    unsettled = {s for leaf, i in leaves if leaf in after for s in i.free_symbols}
    if any(step.skew.by.free_symbols & unsettled for step in skewed):
        yield false
