"""The claims that can be made of any kernel, with no knowledge of what it is meant to compute."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Arrival, Buffer, Collective, find
from fusersym.proving.report import Claim
from fusersym.verify.barriers import reached_by_all
from fusersym.verify.bounds import aligned, divisions, in_bounds
from fusersym.verify.candidates import Candidates
from fusersym.verify.goals import Goal
from fusersym.verify.prover import GoalProver
from fusersym.verify.races import Races
from fusersym.verify.verdicts import judge
from fusersym.verify.visits import Visit, visits
from fusersym.verify.written import is_written


def safety(prover: GoalProver) -> list[Claim]:
    """Bounds, races, barriers, reads of shared memory, vectors and divisions."""
    found = by_buffer(prover)
    return [
        *bounds(prover, found),
        *races(prover, found),
        *_written(prover, found),
        *others(prover, found),
    ]


def by_buffer(prover: GoalProver) -> dict[Buffer, list[Visit]]:
    found = defaultdict(list)
    for visit in visits(prover.program):
        found[visit.touch.buffer].append(visit)
    return {x: found[x] for x in (*prover.program.buffers, *list(found)) if x in found}


def bounds(
    prover: GoalProver,
    found: dict[Buffer, list[Visit]],
    helped: Callable[[Visit, Goal], Goal] = lambda _, goal: goal,
) -> Iterator[Claim]:
    """One claim for each buffer, but one for all the local ones."""
    named = {x: x.name for x in found if x.memory is not MemoryType.Local}
    groups: dict[Buffer | None, list[Visit]] = defaultdict(list)
    for buffer, own in found.items():
        groups[buffer if buffer in named else None] += own
    for buffer, own in groups.items():  # type: ignore[assignment]
        name = named.get(buffer, "a local buffer")
        goals = (helped(x, in_bounds(prover.program, x)) for x in own)
        yield judge(
            prover,
            f"every access to {name} is in bounds",
            goals,
            kind="bounds",
            buffer=named.get(buffer, ""),
        )


def races(
    prover: GoalProver, found: dict[Buffer, list[Visit]], settled: Collection[Buffer] = ()
) -> Iterator[Claim]:
    """For each buffer that threads share and write. The `settled` are known to have none."""
    analysis = Races(prover)
    for buffer, own in found.items():
        own = [x for x in own if not isinstance(x.statement, Arrival)]
        if buffer.memory is not MemoryType.Local and any(x.touch.writes for x in own):
            goals = () if buffer in settled else analysis.goals(own)
            statement = f"there is no race on {buffer.name}"
            yield judge(prover, statement, goals, kind="races", buffer=buffer.name)


def _written(prover: GoalProver, found: dict[Buffer, list[Visit]]) -> Iterator[Claim]:
    candidates = Candidates(prover)
    for buffer, own in found.items():
        reads = [x.by_element() for x in own if x.is_atomic or not x.touch.writes]
        if buffer.memory is MemoryType.Shared and reads:
            statement = f"each element of {buffer.name} is written before it is read"
            goals = (is_written(candidates, read) for read in reads)
            yield judge(prover, statement, goals, kind="written", buffer=buffer.name)


def others(prover: GoalProver, found: dict[Buffer, list[Visit]]) -> Iterator[Claim]:
    """Barriers, vectors and divisions, for a kernel that has any."""
    program = prover.program
    if find(program.body, Collective):
        statement = "every thread of a block reaches each barrier"
        yield judge(prover, statement, reached_by_all(program), kind="barriers")
    wide = [x for own in found.values() for x in own if x.touch.width > 1 and x.touch.aligned]
    if goals := [
        aligned(program, x) for x in wide if x.touch.buffer.memory is not MemoryType.Local
    ]:
        yield judge(prover, "each vector access is aligned", goals, kind="aligned")
    if goals := list(divisions(program)):
        yield judge(prover, "each division in an index has a value", goals, kind="divisions")
