"""The conditions under which an iteration does its work."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sympy import Symbol

from fusersym.indexing.sites import Site
from fusersym.ir import IterDomain, Merge, ParallelType, Split
from fusersym.ir.offsets import OffsetSplit
from fusersym.symbolic import Condition, Expr, conjuncts, less, less_equal


class Purpose(NamedTuple):
    """What a test protects against. The text has a gap for the axis."""

    text: str
    axis: IterDomain | ParallelType | None = None


#: Conditions that must all hold, each with its purpose.
Tests = dict[Condition, Purpose]


def in_range(site: Site, *, folded: bool = True) -> Tests:
    """Together, these keep every axis within its extent; without ``folded``, all but reductions.

    A merge's inputs are in range if its output is. So only a split can overshoot, and a block or
    thread index, which also serves other loops.
    """
    if folded and site.guard is not None:
        return dict.fromkeys(conjuncts(site.guard), Purpose("it was given to with_guard"))
    return {
        test: Purpose(text, axis)
        for axis, test, text in _bounds(site)
        if folded or not axis.is_reduction
    }


def covered(site: Site) -> list[Split]:
    """The plain splits that need no test, since an overshoot would fail an earlier split's."""
    return [
        step
        for step in site.domain.transforms
        if type(step) is Split and _overflows_into_a_split(site, step.source)
    ]


def _bounds(site: Site) -> Iterator[tuple[IterDomain, Condition, str]]:
    untested = covered(site)
    for step in site.domain.transforms:
        if isinstance(step, Split):
            axis, index = step.source, site.index[step.source]
            if step not in untested:
                yield axis, less(index, axis.extent), "the last tile of {} may pass its end"
            if isinstance(step, OffsetSplit) and (step.halo.before != 0 or step.skew.most):
                yield axis, less_equal(0, index), "the first tile of {} may start before 0"
    for root in site.roots:
        for test in validity(root, site.index[root]):
            yield root, test, "a shift has made some positions of {} invalid"
    for leaf, loop, variable in zip(site.domain.leaves, site.loops, site.variables, strict=True):
        if loop.parallel.is_hardware and not leaf.is_broadcast:
            yield leaf, less(variable, leaf.extent), "the launch may be wider than {}"


def validity(axis: IterDomain, index: Expr) -> Iterator[Condition]:
    """That an index avoids the positions that a shift has made invalid."""
    if axis.start:
        yield less_equal(axis.start, index)
    if axis.stop:
        yield less(index, axis.extent - axis.stop)


def first_visit(site: Site, hardware: Mapping[ParallelType, Symbol]) -> Tests:
    """Of all the iterations that have one element's value, these select one.

    They differ in virtual axes, in halos, in loops that run a broadcast, and in the ``hardware``
    indices that the tensor folds or does not use.
    """
    tests = _unstretched(site, reductions=False)
    for step in site.promoted.tiles:
        overlap = Purpose("the tiles of {} overlap, and one of them must write", step.source)
        tests[less_equal(step.halo.before, site.index[step.inner])] = overlap
        tests[less(site.index[step.inner], step.halo.before + step.stride)] = overlap
    return tests | _unrepeated(site, 0) | idle(site, hardware)


def idle(site: Site, hardware: Mapping[ParallelType, Symbol]) -> Tests:
    """Select index 0 of each hardware type along which a tensor's elements do not differ."""
    leaves = zip(site.domain.leaves, site.loops, strict=True)
    used = {loop.parallel for leaf, loop in leaves if not (leaf.is_broadcast or leaf.is_reduction)}
    return {
        less(variable, 1): Purpose("every {} has the same element, and one must write it", kind)
        for kind, variable in hardware.items()
        if kind not in used
    }


def counted_once(site: Site) -> Tests:
    """A reduction must not see an element again where inlining has stretched its loops."""
    first = site.folded[0] if site.folded else len(site.loops)
    return _unstretched(site, reductions=True) | _unrepeated(site, first)


def _unstretched(site: Site, *, reductions: bool) -> Tests:
    """Select index 0 of the virtual axes that are folded, or of those that are not."""
    return {
        less(site.index[axis], 1): Purpose("inlining repeats each element along {}", axis)
        for axis in site.promoted.virtual
        if axis.is_reduction == reductions
    }


def _unrepeated(site: Site, first: int) -> Tests:
    """Select step 0 of each serial loop that runs a broadcast, from position ``first`` on."""
    loops = list(zip(site.domain.leaves, site.loops, site.leaves, strict=True))[first:]
    return {
        less(index, 1): Purpose("the loop of the broadcast {} repeats each element", leaf)
        for leaf, loop, index in loops
        if leaf.is_broadcast and not loop.parallel.is_hardware
    }


def _overflows_into_a_split(site: Site, axis: IterDomain) -> bool:
    """Whether too large an index of ``axis`` makes an earlier split's input too large as well.

    Overflow travels along outer axes. At a split's inner output it would instead alias a valid
    index: 10 split by 5, then 5 by 2, visits element 5 twice unless ``2*b + c < 5`` is tested.
    """
    kind = axis.type
    while isinstance(step := site.domain.definition(axis), Merge):
        axis = step.outer
    # Only a plain split's tiles are sure to start at 0 and to reach the end.
    return type(step) is Split and axis is step.outer and step.source.type is kind
