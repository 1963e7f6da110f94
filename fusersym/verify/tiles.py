"""A read of a tile in shared memory, restated in the loops of its writer.

To permute a tile, a reader takes its own index apart into digits, and puts those together in the
writer's order. With symbolic sides, such a formula is too hard to reason about. But if the element
exists, then the writer's transforms lead from its coordinates to its owner (see `owners`). So it is
enough to know that the read is at that iteration's address. What is left is a claim about every
owner, whose addresses are plain.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from sympy import S

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Element, Indices, Site
from fusersym.ir import MemoryType, Merge, Split, Swizzle, Tensor
from fusersym.kernel_ir import IterationSpace, launch_space
from fusersym.symbolic import Expr, all_of, equal
from fusersym.verify.candidates import View
from fusersym.verify.goals import Binding, Goal, bound, primed, within
from fusersym.verify.iterations import guesses
from fusersym.verify.owners import ownership
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import Visit


class AnyOwner(NamedTuple):
    """If the ``premises`` hold, each read is at the ``address`` of some iteration of ``space``.

    That has a new loop, in ``writer``, for each that the buffer spans. The read is meant to get the
    element with the ``coordinates``.
    """

    premises: list[Goal]
    space: IterationSpace
    writer: Binding
    address: Expr
    coordinates: list[Expr]


def any_owner(
    prover: GoalProver,
    indexer: Indexer,
    view: View,
    address: Expr,
    reader: Site,
    iteration: Binding,
    element: Element,
) -> AnyOwner | None:
    """For a read of an element in some iteration of a site. None if its buffer is no plain tile."""
    storage = indexer.storage.get(element.tensor)
    if storage is None or storage.memory is not MemoryType.Shared or storage.pipeline:
        return None
    site, domain = storage.site, storage.site.domain
    if reader is site or site.leaves != site.variables:
        return None
    if any(type(step) not in (Split, Merge, Swizzle) for step in domain.transforms):
        return None
    rows = zip(domain.shown, element.tensor.extents, element.coordinates, strict=True)
    given = {x: bound(i, iteration) for x, n, i in rows if n != 1 and not x.is_broadcast}
    owned = ownership(indexer, site, given, launch_space(prover.program))
    owner = _owner(site, given)

    # Each loop that the buffer spans gets a new variable. The reader must share all the others.
    variables = {k: i for k, i in enumerate(site.variables) if i != 0 and k in owner}
    taken = [*view.space.loops, *view.place.loops, *view.place.names]
    writer: dict[Expr, Expr] = {}
    for variable in (i for k, i in variables.items() if k in storage.spanned):
        writer[variable] = primed(variable, [*taken, *writer.values()])
    outer = {k: view.of_loop(i) for k, i in variables.items() if k not in storage.spanned}
    names = writer | {variables[k]: x for k, x in outer.items()}

    def address_of(leaves: Mapping[int, Expr]) -> Expr:
        spanned = {k: x for k, x in leaves.items() if k in storage.spanned}
        return storage.address(tuple(spanned.get(k, S.Zero) for k in range(len(site.loops))))

    looked_up = {k: bound(i, iteration) for k, i in enumerate(indexer.lookup(reader, element))}
    tests = (
        equal(address, address_of(looked_up)),
        *(all_of(*within(i, axis.extent - axis.stop, S(axis.start))) for axis, i in given.items()),
        *(equal(looked_up[k], owner.get(k, S.Zero)) for k in storage.spanned),
        *(equal(owner[k], x) for k, x in outer.items()),
    )
    premises = [Goal(view.space, x) for x in tests]
    premises += (Goal(IterationSpace(), x.condition) for x in owned.premises)

    # Of the reader's branches, only those that go by these loops alone say anything of the writer.
    shared = {*prover.program.hardware[:3], *(i for x in outer.values() for i in x.free_symbols)}
    private, unused = view.space.loops.keys() - shared, owned.owners.loops.keys() - names.keys()
    conditions = [x for x in view.space.conditions if not x.has(*private)]
    conditions += (bound(x, names) for x in owned.owners.conditions if not x.has(*unused))
    loops = {new: owned.owners.loops[old] for old, new in writer.items()}
    return AnyOwner(
        premises,
        replace(view.space, loops={**view.space.loops, **loops}, conditions=tuple(conditions)),
        writer,
        address_of({k: names[i] for k, i in variables.items()}),
        [bound(owned.index.get(axis, S.Zero), names) for axis in domain.shown],
    )


def _owner(site: Site, given: Indices) -> dict[int, Expr]:
    """For the indices of some axes, their owner's step in each loop that is made from them."""
    index = dict(given)
    for step in site.domain.transforms:
        if any(axis in index for axis in step.inputs):
            inputs = (index.get(axis, S.Zero) for axis in step.inputs)
            index.update(zip(step.outputs, step.forward(*inputs), strict=True))
    return {k: index[leaf] for k, leaf in enumerate(site.domain.leaves) if leaf in index}


def in_its_tile(
    prover: GoalProver, indexer: Indexer, tensor: Tensor, visit: Visit
) -> Iterator[list[Goal]]:
    """Reasons why a read is in bounds: it is at the address of an owner, and those all are."""
    (buffer, address, *_), view = visit.touch, View.own(visit.space)
    for site, element in indexer.reads(tensor):
        for guess in guesses(indexer, site, visit.space):
            if found := any_owner(prover, indexer, view, address, site, guess, element):
                fits = within(found.address, buffer.start + buffer.size, buffer.start)
                yield [*found.premises, Goal(found.space, all_of(*fits))]
