"""The claims that are made of a lowered kernel. Together they say that it computes its fusion."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fusersym.caches import cached_on_argument
from fusersym.ir import Put, Tensor
from fusersym.kernel_ir import Buffer
from fusersym.lowering import Lowered
from fusersym.lowering.memory.vectors import uses_tensor_cores
from fusersym.proving.encoding import has_z3
from fusersym.proving.report import Claim, Verification
from fusersym.symbolic import formula
from fusersym.verify import widths
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.goals import Goal
from fusersym.verify.in_place import read_first
from fusersym.verify.iterations import as_an_element
from fusersym.verify.meaning import Meaning
from fusersym.verify.once import written_once
from fusersym.verify.own_guards import SameWork
from fusersym.verify.prover import GoalProver
from fusersym.verify.safety import bounds, by_buffer, others, races
from fusersym.verify.tickets import Tickets
from fusersym.verify.tiles import in_its_tile
from fusersym.verify.verdicts import judge
from fusersym.verify.visits import Visit

_TRUSTS = (
    "the simplifier and z3",
    "that swizzles permute",
    "the arithmetic of each operation and fold, in any order of the terms",
    "that cache, recompute and rfactor keep a fusion's meaning",
    "the backend",
)
_SCATTERS = "that writes at equal loaded indices are atomic, equal, or all masked but one"


def verify(lowered: Lowered) -> Verification:
    """Judge a program. Its indexer supplies the definitions, the launch's facts, and guesses."""
    return _report(lowered, has_z3())


@cached_on_argument
def _report(lowered: Lowered, with_z3: bool) -> Verification:
    """One that was made without z3 may say to install it, and must not outlast that."""
    indexer, external = lowered.indexer, lowered.buffers.external
    tickets = Tickets(indexer, lowered.program)
    prover = _prover(lowered, tickets)
    flow, found = Dataflow(prover), by_buffer(prover)

    claims = [*_bounds(lowered, prover, found)]
    settled = []
    for output in dict.fromkeys(indexer.fusion.outputs):
        buffer = external[output]
        valid = "valid " * any(axis.start or axis.stop for axis in output.domain.shown)
        statement = f"each {valid}element of {buffer.name} is written exactly once"
        if indexer.fusion.memory_of(output) is not output:
            name = indexer.fusion.names[output]
            statement = f"each element of {name} goes to its place in {buffer.name} exactly once"
        goals = written_once(prover, indexer, tickets, output, buffer, flow.writes[buffer])
        claims.append(judge(prover, statement, goals, kind="once", buffer=buffer.name))
        own, proofs = found.get(buffer, []), claims[-1:]
        if not all(x.touch.writes for x in own):
            statement = f"each element of {buffer.name} is read only by its writer, and before"
            proofs.append(
                judge(prover, statement, read_first(own), kind="in place", buffer=buffer.name)
            )
            claims.append(proofs[-1])
        if all(x.status == "proved" for x in proofs):
            settled.append(buffer)
    claims += _own_guards(lowered, prover)

    meaning = Meaning(flow, indexer, lowered.buffers)
    statement = "each read gets the element that the definition asks for, after it is written"
    claims.append(judge(prover, statement, meaning.reads(), kind="reads"))
    for site in meaning.reductions:
        name = indexer.fusion.names[site.tensor]
        statement = f"{name} folds each of its terms exactly once"
        claims.append(judge(prover, statement, meaning.folds(site), kind="folds", buffer=name))
    for scan in meaning.scans:
        name = indexer.fusion.names[scan.site.tensor]
        statement = f"each result of {name} has the terms up to its own, once each and in order"
        claims.append(judge(prover, statement, scan.goals(), kind="scans", buffer=name))
    if tickets.counts:
        statement = "the blocks of each reduction have their own counter"
        claims.append(judge(prover, statement, tickets.goals(), kind="tickets"))
    if indexer.clustered:
        statement = "all the blocks of a cluster meet, and each cluster has its own places"
        claims.append(judge(prover, statement, tickets.goals(), kind="clusters"))
    claims += [*races(prover, found, settled), *others(prover, found)]
    statement = "no index overflows the width that a launch chooses"
    claims.append(judge(prover, statement, widths.fit(lowered), kind="widths"))
    scatters = any(isinstance(x, Put) and x.indices for x in indexer.fusion.operations)
    return Verification(tuple(claims), _assumptions(lowered), _TRUSTS + (_SCATTERS,) * scatters)


def verify_guards(lowered: Lowered) -> Verification:
    """That each replaced guard makes no difference to what the kernel does."""
    prover = _prover(lowered, Tickets(lowered.indexer, lowered.program))
    found = by_buffer(prover)
    claims = *_bounds(lowered, prover, found), *_own_guards(lowered, prover), *others(prover, found)
    return Verification(claims, _assumptions(lowered))


def _targets(lowered: Lowered) -> list[Tensor]:
    """The inputs that are written."""
    fusion = lowered.indexer.fusion
    return [x for x in map(fusion.memory_of, fusion.outputs) if fusion.is_input(x)]


def _prover(lowered: Lowered, tickets: Tickets) -> GoalProver:
    fusion = lowered.indexer.fusion
    facts = *lowered.indexer.facts, *fusion._nonempty
    return GoalProver(
        lowered.program,
        facts,
        frozenset(fusion.stride_symbols),
        tickets.counts,
        lowered.block_facts,
    )


def _assumptions(lowered: Lowered) -> tuple[str, ...]:
    signed = lowered.indexer.fusion.stride_symbols
    sizes = (f"{size.name} >= 1" for size in lowered.program.sizes if size not in signed)
    apart = (
        f"{lowered.buffers.names[x]} overlaps nothing, not even itself" for x in _targets(lowered)
    )
    return *sizes, *map(formula, (*lowered.indexer.facts, *lowered.block_facts)), *apart


def _bounds(
    lowered: Lowered, prover: GoalProver, found: dict[Buffer, list[Visit]]
) -> Iterator[Claim]:
    tensors = {buffer: tensor for tensor, buffer in lowered.buffers.external.items()}

    tiles = {buffer: tensor for tensor, buffer in lowered.buffers.on_chip.items()}

    def helped(visit: Visit, goal: Goal) -> Goal:
        if not visit.touch.writes and (tile := tiles.get(visit.touch.buffer)) is not None:
            reasons = partial(in_its_tile, prover, lowered.indexer, tile, visit.by_element())
            return replace(goal, reasons=reasons)
        tensor = tensors.get(visit.touch.buffer)
        return goal if tensor is None else as_an_element(lowered.indexer, tensor, visit, goal)

    return bounds(prover, found, helped)


def _own_guards(lowered: Lowered, prover: GoalProver) -> Iterator[Claim]:
    indexer = lowered.indexer
    for tensor, guard in indexer.own_guards.items():
        same = SameWork(indexer, lowered.program, indexer.sites[tensor], guard)
        name = indexer.fusion.names[tensor]
        yield judge(prover, f"the new guard of {name} lets through the same work", same.goals())
        if uses_tensor_cores(same.site):
            statement = f"the tensor cores of {name} can use each test of its guard"
            yield judge(prover, statement, same.separable())
