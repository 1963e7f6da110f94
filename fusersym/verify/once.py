"""That each element of an output is written exactly once, by its owner."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Add, Mul, S

from fusersym.indexing import Indexer
from fusersym.ir import Tensor
from fusersym.kernel_ir import Buffer, IterationSpace, launch_space
from fusersym.symbolic import Expr, equal, less_equal
from fusersym.verify.goals import NO_PROOF, Binding, Fault, Goal, bound
from fusersym.verify.iterations import iteration_of
from fusersym.verify.owners import Faults, ownership, partition
from fusersym.verify.prover import GoalProver
from fusersym.verify.tickets import Tickets
from fusersym.verify.visits import LANE
from fusersym.verify.writes import Write


def written_once(
    prover: GoalProver,
    indexer: Indexer,
    tickets: Tickets,
    output: Tensor,
    buffer: Buffer,
    stores: list[Write],
) -> Iterator[Goal]:
    site, who, name = indexer.sites[output], prover.program.hardware, buffer.name
    axes = list(zip(site.domain.shown, output.extents, strict=True))
    own = {axis: size for axis, size in axes if size != 1}
    owned = ownership(indexer, site, own, launch_space(prover.program))
    at = [owned.index[axis] if axis in own else S.Zero for axis, _ in axes]
    if place := indexer.recipes[site].steps[-1].place:
        yield from (
            Goal(owned.owners, equal(i, site.index[x]))
            for i, (x, _) in zip(at, axes, strict=True)
            if x in own
        )
        at = list(place.coordinates)
    address = Add(*map(Mul, at, indexer.fusion.strides(indexer.fusion.memory_of(output))))
    yield from owned.premises
    yield from (Goal(IterationSpace(), equal(axis.extent, size)) for axis, size in own.items())
    if not all(tickets.order_is_irrelevant(x.index, x.space) for x in stores):
        yield NO_PROOF

    def fault(*words: object, offset: Expr = address) -> Fault:
        return Fault(words, name, offset, who)

    regions = []
    for store in stores:
        guess = iteration_of(prover, indexer, site, store, address)
        region, index = region_of(
            store, guess, tickets.first_block_last() if store.space.tickets else {}
        )
        regions.append(region)
        region = replace(region, loaded=store.space.loaded)
        words = f"writes {name}[", index, f"] in place of {name}[", address, "]"
        inside = replace(region, loops=dict.fromkeys(owned.owners.loops, S.One) | {**region.loops})
        yield Goal(inside, equal(index, address), fault(*words, offset=index))
    faults = Faults(
        fault(f"writes {name}[", address, "], which is not its to write"),
        fault(f"writes {name}[", address, "] again"),
        Fault((f"no thread writes {name}[", address, "]"), name, address),
    )
    yield from partition(owned.owners, regions, faults, owned.implied)


def region_of(store: Write, guess: Binding, tickets: Binding) -> tuple[IterationSpace, Expr]:
    """Where a store writes, and at what address, with the site's variable for a vector's lanes."""
    renamed, loops, conditions = (
        dict(tickets),
        dict(store.space.loops),
        list(store.space.conditions),
    )
    for lane, value in guess.items():
        if value.has(LANE):
            start = value - LANE
            renamed[LANE], loops[lane] = lane - start, start + loops.pop(LANE)
            conditions += [less_equal(start, lane)] * bool(start)
    loops = {i: bound(extent, renamed) for i, extent in loops.items()}
    return IterationSpace(loops, tuple(bound(x, renamed) for x in conditions)), bound(
        store.index, renamed
    )
