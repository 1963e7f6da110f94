"""The conditions under which an iteration does its work."""

from collections.abc import Iterator, Mapping

from sympy import Symbol

from fusersym.indexing.sites import Site
from fusersym.ir import IterDomain, Merge, ParallelType, Split, Transform
from fusersym.symbolic import Condition, Expr, less, less_equal


def in_range(site: Site, *, folded: bool = True) -> Iterator[Condition]:
    """Together, these keep every axis within its extent; without ``folded``, all but reductions.

    A merge's inputs are in range if its output is. So only a split can overshoot, and a block or
    thread index, which also serves other loops.
    """
    return (test for axis, test in _bounds(site) if folded or not axis.is_reduction)


def _bounds(site: Site) -> Iterator[tuple[IterDomain, Condition]]:
    for step in site.domain.transforms:
        if isinstance(step, Split):
            axis, index = step.source, site.index[step.source]
            if not (_tiles_exactly(site, step) and _overflows_into_a_split(site, axis)):
                yield axis, less(index, axis.extent)
            if step.before != 0 or step.slack:
                yield axis, less_equal(0, index)
    for root in site.roots:
        yield from ((root, test) for test in validity(root, site.index[root]))
    for leaf, loop, variable in zip(site.domain.leaves, site.loops, site.variables, strict=True):
        if loop.parallel.is_hardware and not leaf.is_broadcast:
            yield leaf, less(variable, leaf.extent)


def validity(axis: IterDomain, index: Expr) -> Iterator[Condition]:
    """That an index avoids the positions that a shift has made invalid."""
    if axis.start:
        yield less_equal(axis.start, index)
    if axis.stop:
        yield less(index, axis.extent - axis.stop)


def first_visit(site: Site, hardware: Mapping[ParallelType, Symbol]) -> Iterator[Condition]:
    """Of all the iterations that have one element's value, these select one.

    They differ in virtual axes, in halos, in loops that run a broadcast, and in the ``hardware``
    indices that the tensor folds or does not use.
    """
    for axis in site.promoted.virtual:
        if not axis.is_reduction:
            yield less(site.index[axis], 1)
    for step in site.promoted.tiles:
        if isinstance(step, Split):
            yield less_equal(step.before, site.index[step.inner])
            yield less(site.index[step.inner], step.before + step.stride)
    for leaf, loop, index in zip(site.domain.leaves, site.loops, site.leaves, strict=True):
        if leaf.is_broadcast and not loop.parallel.is_hardware:
            yield less(index, 1)
    yield from idle(site, hardware)


def idle(site: Site, hardware: Mapping[ParallelType, Symbol]) -> Iterator[Condition]:
    """Select index 0 of each hardware type along which a tensor's elements do not differ."""
    leaves = zip(site.domain.leaves, site.loops, strict=True)
    used = {loop.parallel for leaf, loop in leaves if not (leaf.is_broadcast or leaf.is_reduction)}
    return (less(variable, 1) for kind, variable in hardware.items() if kind not in used)


def counted_once(site: Site) -> Iterator[Condition]:
    """A reduction must not see an element again where inlining has stretched its loops."""
    for axis in site.promoted.virtual:
        if axis.is_reduction:
            yield less(site.index[axis], 1)
    inside = slice(site.folded[0], None) if site.folded else slice(0)
    for leaf, loop, index in list(zip(site.domain.leaves, site.loops, site.leaves, strict=True))[
        inside
    ]:
        if leaf.is_broadcast and not loop.parallel.is_hardware:
            yield less(index, 1)


def _overflows_into_a_split(site: Site, axis: IterDomain) -> bool:
    """Whether too large an index of ``axis`` makes an earlier split's input too large as well.

    Overflow travels along outer axes. At a split's inner output it would instead alias a valid
    index: 10 split by 5, then 5 by 2, visits element 5 twice unless ``2*b + c < 5`` is tested.
    """
    kind = axis.type
    while isinstance(step := site.domain.definition(axis), Merge):
        axis = step.outer
    is_outer = isinstance(step, Split) and axis is step.outer and step.source.type is kind
    return is_outer and _tiles_exactly(site, step)


def _tiles_exactly(site: Site, step: Transform | None) -> bool:
    """Whether a split's tiles start at 0, do not overlap, and reach the end."""
    if not isinstance(step, Split) or step in site.promoted.tiles:
        return False
    return not (step.start or step.stop or step.slack)
