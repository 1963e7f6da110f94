"""The claims that are made of every kernel, and the verdict on each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from fusersym.indexing import Indexer
from fusersym.ir import MemoryType, Tensor
from fusersym.kernel_ir import Buffer, Program, memory_accesses
from fusersym.lowering.memory.vectors import uses_tensor_cores
from fusersym.symbolic import formula
from fusersym.verify.bounds import division_goals, in_bounds
from fusersym.verify.counterexamples import Check, not_written_once, out_of_bounds, search
from fusersym.verify.once import WrittenOnce
from fusersym.verify.own_guards import SameWork
from fusersym.verify.prover import Goal, GoalProver
from fusersym.verify.report import Claim, Verification
from fusersym.verify.tickets import Tickets

#: A statement, the goals that prove it, and how to evaluate it at given sizes, if at all.
Task = tuple[str, Iterable[Goal], Check | None]


def verify(program: Program, indexer: Indexer, external: Mapping[Tensor, Buffer]) -> Verification:
    """Judge a program. The indexer supplies the transforms, the launch's facts, and guesses."""
    fusion, tickets = indexer.fusion, Tickets(indexer, program)
    facts = (*indexer.facts, *fusion._nonempty)
    prover = GoalProver(program.sizes, frozenset(fusion.stride_symbols), facts, tickets.counts)

    tasks = list(_bounds(program, indexer, external))
    for output in dict.fromkeys(fusion.outputs):
        buffer = external[output]
        valid = "valid " * any(axis.start or axis.stop for axis in output.domain.shown)
        tasks.append(
            (
                f"each {valid}element of {buffer.name} is written exactly once",
                WrittenOnce(prover, tickets, indexer, program, output, buffer).goals(),
                partial(not_written_once, program, output, buffer),
            )
        )
    if goals := list(division_goals(program)):
        tasks.append(("no index divides by zero, or has an unsigned operand below 0", goals, None))
    if tickets.counts:
        tasks.append(("the blocks of each reduction have their own counter", tickets.goals(), None))
    for tensor, guard in indexer.own_guards.items():
        same = SameWork(indexer, program, indexer.sites[tensor], guard)
        statement = f"the new guard of {fusion.names[tensor]} lets through the same work"
        tasks.append((statement, same.goals(), same.difference))
        if uses_tensor_cores(same.site):
            statement = f"the tensor cores of {fusion.names[tensor]} can use each test of its guard"
            tasks.append((statement, same.separable(), None))

    def judge(statement: str, goals: Iterable[Goal], check: Check | None) -> Claim:
        if (unproved := next((goal for goal in goals if not prover.proves(goal)), None)) is None:
            return Claim(statement, "proved")
        if check is None:
            return Claim(statement, "unknown")
        return search(prover, statement, unproved, check, exact=not tickets.counts)

    return Verification(tuple(judge(*task) for task in tasks), tuple(map(formula, indexer.facts)))


def _bounds(
    program: Program, indexer: Indexer, external: Mapping[Tensor, Buffer]
) -> Iterator[Task]:
    """One claim for each input and output, and one for each kind of the kernel's own memory."""
    tensors = {buffer: tensor for tensor, buffer in external.items()}
    places = {buffer: buffer.name for buffer in tensors}
    kinds = {
        MemoryType.Global: "a workspace",
        MemoryType.Shared: "shared memory",
        MemoryType.Local: "a local buffer",
    }
    goals: dict[str, list[Goal]] = defaultdict(list)
    buffers: dict[str, dict[Buffer, None]] = defaultdict(dict)
    for touch, space, _ in memory_accesses(program):
        place = places.get(touch.buffer, kinds[touch.buffer.memory])
        goals[place].append(in_bounds(indexer, tensors.get(touch.buffer), touch, space))
        buffers[place][touch.buffer] = None
    for place in dict.fromkeys((*places.values(), *kinds.values())):
        if place in goals:
            check = partial(out_of_bounds, program, buffers[place])
            yield f"every access to {place} is in bounds", goals[place], check
