"""The way from a schedule to a program, pass by pass."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import S

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES
from fusersym.ir.offsets import OffsetSplit
from fusersym.kernel_ir import Allocate, Argument, Program, find, formulas_in, values_in
from fusersym.lowering import arithmetic
from fusersym.lowering.loops.last_block import ending_early
from fusersym.lowering.loops.nests import Nests
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.memory.vectors import vector_accesses
from fusersym.lowering.misalignment import with_skews
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr, formula, less


@dataclass(frozen=True)
class Requirement:
    """A condition on sizes and strides that each launch checks, and why."""

    condition: Condition
    reason: str


def requirements(schedule: Schedule) -> tuple[Indexer, tuple[Requirement, ...]]:
    """What a schedule takes for granted, and an indexer that knows all of it."""
    found = {
        fact: f"The kernel assumes {formula(fact)}. Pass arguments for which that holds"
        + ("." if fact in schedule.fusion.facts else ", or schedule without that assumption.")
        for fact in schedule.facts
    }
    schedule = with_skews(schedule)
    found = dict(_partial_splits(schedule)) | found
    indexer, names = Indexer(schedule, found), schedule.fusion.names
    for site in indexer.recipes:
        for access in vector_accesses(indexer, site):
            for fact in access.requirements() if access.is_demanded else ():
                found[fact] = (
                    f"Axis {access.position} of {names[site.tensor]} is vectorized, so its "
                    f"access to {names[access.tensor]} needs {formula(fact)}. Use a narrower "
                    "vector, or Unroll."
                )
    if len(found) > len(indexer.facts):
        indexer = Indexer(schedule, found, indexer.loops)
    return indexer, tuple(Requirement(*item) for item in found.items())


def _partial_splits(schedule: Schedule) -> Iterator[tuple[Condition, str]]:
    """Every formula takes for granted that no loop is empty."""
    for tensor in schedule.fusion.computed:
        for step in schedule.domains[tensor].transforms:
            if not isinstance(step, OffsetSplit):
                continue
            axis, trim = step.source, step.trim
            if not (left_out := min(trim.start, axis.start) + min(trim.stop, axis.stop)):
                continue
            reason = (
                f"The partial split of axis {axis} of {schedule.fusion.names[tensor]} needs a "
                "valid position. Split it without partial=True."
            )
            if (fact := less(left_out, axis.extent)) is S.false:
                raise ScheduleError(reason)
            if fact is not S.true:
                yield fact, reason


def build(indexer: Indexer, buffers: Buffers) -> tuple[Program, tuple[Expr, ...]]:
    """The program, and the formulas that decide its index width."""
    grid, block = (
        tuple(indexer.dimensions.get(kind, S.One) for kind in kinds)
        for kinds in (BLOCK_TYPES, THREAD_TYPES)
    )
    body = ending_early(indexer, Nests(indexer, buffers).body())
    varying = frozenset(indexer.variables)
    allocations = [s.buffer.size for s in find(body, Allocate)]
    allocations += [workspace.size for workspace in buffers.workspaces]
    used = [*grid, *block, *allocations, *(b.size for b in buffers.external.values())]
    used += formulas_in(body)
    symbols = set().union(
        *(f.free_symbols for f in {*used, *indexer.facts, *indexer.variables.values()})
    )
    symbols |= indexer.fusion.size_symbols | indexer.fusion.stride_symbols | varying

    body = arithmetic.tighten(body)  # The loop ends that this makes must fit the width too.
    limits = (*arithmetic.peaks(body, indexer.variables, indexer.sizes), *allocations)
    body = arithmetic.unsigned(body, indexer.everywhere, varying)
    body, derived = arithmetic.hoist_to_host(body, varying, arithmetic.fresh_symbols("n", symbols))
    body = arithmetic.name_shared(body, varying, arithmetic.fresh_symbols("u", symbols))
    program = Program(
        buffers=tuple(dict.fromkeys(buffers.external.values())),
        arguments=tuple(dict.fromkeys(x for x in values_in(body) if isinstance(x, Argument))),
        sizes=tuple(sorted(symbols - varying, key=str)),
        derived=derived,
        grid=(grid[0], grid[1], grid[2]),
        block=(block[0], block[1], block[2]),
        body=body,
        hardware=tuple(indexer.loops.hardware.values()),
        workspaces=tuple(buffers.workspaces),
    )
    return program, limits
