"""What must hold for every access to lie in its buffer."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from sympy import Add, Basic, Dummy, Mul, S, Symbol

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import Tensor
from fusersym.kernel_ir import IterationSpace, Program, Touch, UDiv, UMod, formulas, statements
from fusersym.lowering.memory.vectors import vector_position
from fusersym.symbolic import CeilDiv, Div, Expr, Mod, all_of, equal, less, less_equal
from fusersym.symbolic.conditions import replaced, unequal
from fusersym.verify.prover import Goal, within


def in_bounds(indexer: Indexer, tensor: Tensor | None, touch: Touch, space: IterationSpace) -> Goal:
    """The first and the last lane are in the buffer, which may be that of an input or output."""
    first, end = touch.buffer.start, touch.buffer.start + touch.buffer.size
    condition = all_of(less_equal(first, touch.index), less_equal(touch.index + touch.width, end))
    if tensor is None:
        return Goal(space, condition)
    return Goal(space, condition, partial(_as_an_element, indexer, tensor, touch, space))


def _as_an_element(
    indexer: Indexer, tensor: Tensor, touch: Touch, space: IterationSpace
) -> Iterator[list[Goal]]:
    """An address is in bounds if it is coordinates times strides, with each coordinate in range.

    Simplifying an address can hide that form. The indexer knows the coordinates that it started
    from, but those are only guesses: the address must be proved equal to them.
    """
    fusion, offset = indexer.fusion, Dummy("lane", dummy_index=0, integer=True)
    inside = space.inside(offset, S(touch.width))
    if fusion.is_input(tensor):
        elements = indexer.reads(tensor)
    else:
        elements = [(site := indexer.sites[tensor], site.element(site.domain.shown))]
    for site, element in elements:
        for guess in _iterations(indexer, site, space, offset, touch.width):
            coordinates = [replaced(i, guess) for i in element.coordinates]
            address = Add(*map(Mul, coordinates, fusion.strides(tensor)))
            ranges = map(within, coordinates, tensor.extents)
            tests = equal(touch.index + offset, address), *chain(*ranges)
            yield [Goal(inside, test) for test in tests]


def _iterations(
    indexer: Indexer, site: Site, space: IterationSpace, offset: Symbol, width: int
) -> list[dict[Expr, Expr]]:
    """Guesses at the site's iteration that an access stands for, each as a substitution.

    A vector access of 4 in a loop of 8 lanes is lanes 0 to 3, or 4 to 7. A double-buffered load in
    step ``i`` is that of step ``i + 1``.
    """
    absent = {i: S.Zero for i in site.variables if i not in space.loops}
    lanes = [absent]
    position = vector_position(indexer, site)
    if position is not None and (lane := site.variables[position]) in absent:
        starts = range(0, int(indexer.ranges[lane]), width)
        lanes = [absent | {lane: start + offset} for start in starts]
    if (storage := indexer.storage.get(site.tensor)) and storage.pipeline:
        step = site.variables[storage.pipeline.depth]
        lanes = [{step: step + 1} | guess for guess in lanes]
    return lanes


def division_goals(program: Program) -> Iterator[Goal]:
    """Each division means what it does in Python, as all the other proofs take for granted."""
    seen: set[tuple[Basic, ...]] = set()
    for statement, space in statements(program):
        for formula in formulas(statement):
            for node in formula.atoms(UDiv, UMod, Div, Mod, CeilDiv):
                x, d = map(space.written_out, node.args)
                unsigned = isinstance(node, UDiv | UMod)
                for test in (less_equal(0, x), less(0, d)) if unsigned else (unequal(d, 0),):
                    if (key := (test, *space.loops.values(), *space.conditions)) not in seen:
                        seen.add(key)
                        yield Goal(space, test)
