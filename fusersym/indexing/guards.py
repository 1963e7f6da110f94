"""The conditions under which an iteration does its work."""

from collections.abc import Iterator, Mapping

from sympy import Symbol

from fusersym.indexing.sites import Site
from fusersym.ir import IterDomain, Merge, ParallelType, Split, TensorDomain
from fusersym.symbolic import Condition, less


def in_range(site: Site) -> Iterator[Condition]:
    """Together, these keep every axis of the DAG within its extent.

    A merge's inputs are in range if its output is. So only a split can overshoot, and a block or
    thread index, which also serves other loops.
    """
    domain = site.domain
    for step in domain.transforms:
        if isinstance(step, Split) and not _overflows_into_a_split(domain, step.source):
            yield less(site.index[step.source], step.source.extent)
    for leaf, loop, variable in zip(domain.leaves, site.loops, site.variables, strict=True):
        if loop.parallel.is_hardware and not leaf.is_broadcast:
            yield less(variable, leaf.extent)


def first_visit(site: Site, hardware: Mapping[ParallelType, Symbol]) -> Iterator[Condition]:
    """Of all the iterations that compute one element, these select one.

    They differ in virtual axes, in loops that run a broadcast, and in ``hardware`` indices that
    the tensor does not use.
    """
    unused = dict(hardware)
    for axis in site.promoted.virtual:
        yield less(site.index[axis], 1)
    for leaf, loop, variable in zip(site.domain.leaves, site.loops, site.variables, strict=True):
        unused.pop(loop.parallel, None)
        if leaf.is_broadcast:
            yield less(variable, 1)
    for variable in unused.values():
        yield less(variable, 1)


def _overflows_into_a_split(domain: TensorDomain, axis: IterDomain) -> bool:
    """Whether too large an index of ``axis`` makes an earlier split's input too large as well.

    Overflow travels along outer axes. At a split's inner output it would instead alias a valid
    index: 10 split by 5, then 5 by 2, visits element 5 twice unless ``2*b + c < 5`` is tested.
    """
    while isinstance(step := domain.definition(axis), Merge):
        axis = step.outer
    return isinstance(step, Split) and axis is step.outer
