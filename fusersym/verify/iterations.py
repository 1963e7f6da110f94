"""Guesses at which iteration of a site an access stands for. Whatever rests on one is proved."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from sympy import Add, Mul, S

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import Tensor
from fusersym.kernel_ir import IterationSpace
from fusersym.lowering.memory.vectors import vector_position
from fusersym.symbolic import Expr, equal
from fusersym.verify.goals import Binding, Goal, bound, within
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import LANE, Visit
from fusersym.verify.writes import Write


def guesses(indexer: Indexer, site: Site, space: IterationSpace) -> list[Binding]:
    """Each has those of the site's variables that are not the space's own.

    A vector access of 4 in a loop of 8 lanes is lanes 0 to 3, or 4 to 7. A double-buffered load in
    step ``i`` is that of step ``i + 1``.
    """
    absent = {i: S.Zero for i in site.variables if i != 0 and i not in space.loops}
    found, position = [absent], vector_position(indexer, site)
    if position is not None and (lane := site.variables[position]) != 0:
        part = LANE if lane in absent else lane
        if (width := space.loops.get(part)) is not None and width.is_Integer:
            starts = range(0, int(indexer.ranges[lane]), int(width))
            found = [absent | {lane: start + part} for start in starts]
    if (storage := indexer.storage.get(site.tensor)) and storage.pipeline:
        step = site.variables[storage.pipeline.depth]
        found = [{step: step + 1} | guess for guess in found]
    return list(found)


def iteration_of(
    prover: GoalProver, indexer: Indexer, site: Site, write: Write, address: Expr
) -> Binding:
    """The guess at which the site's formula for an address gives that of the write."""
    found = guesses(indexer, site, write.space)
    fits = (x for x in found if prover.shows(write.space, equal(write.index, bound(address, x))))
    return next(fits, found[0]) if found[1:] else found[0]


def as_an_element(indexer: Indexer, tensor: Tensor, visit: Visit, in_bounds: Goal) -> Goal:
    """An address is in bounds if it is coordinates times strides, with each coordinate in range.

    Simplifying an address can hide that form, so the indexer's coordinates are tried.
    """
    return replace(in_bounds, reasons=partial(_elements, indexer, tensor, visit.by_element()))


def _elements(indexer: Indexer, tensor: Tensor, visit: Visit) -> Iterator[list[Goal]]:
    fusion = indexer.fusion
    if (written := fusion.memory_of(tensor)) is not tensor:
        site, tensor = indexer.sites[tensor], written
        place = indexer.recipes[site].steps[-1].place
        elements = [*indexer.reads(tensor), *([(site, place)] if place else [])]
    elif fusion.is_input(tensor):
        elements = indexer.reads(tensor)
    else:
        elements = [(site := indexer.sites[tensor], site.element(site.domain.shown))]
    for site, element in elements:
        for guess in guesses(indexer, site, visit.space):
            coordinates = [bound(i, guess) for i in element.coordinates]
            address = Add(*map(Mul, coordinates, fusion.strides(tensor)))
            ranges = map(within, coordinates, tensor.extents)
            tests = equal(visit.touch.index, address), *chain(*ranges)
            yield [Goal(visit.space, test) for test in tests]
