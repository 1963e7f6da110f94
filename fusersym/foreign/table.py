"""The table of a user's kernel: each access with its line, index, guard, cost and verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sympy import Symbol, true

from fusersym.errors import FusersymError
from fusersym.explain.report import CodeBlock, Line, Part, Report, Table, joined
from fusersym.explain.traffic import AccessCost, cost
from fusersym.foreign.claims import described
from fusersym.foreign.program import Built
from fusersym.foreign.sites import Copy
from fusersym.ir import MemoryType
from fusersym.proving.report import Claim, Counterexample, Verification
from fusersym.symbolic import Min

#: The costs are counted at sizes near this, for so many blocks along each axis and steps of a loop.
SAMPLE, BLOCKS, STEPS = 256, 2, 4
_FAULTS = {
    "bounds": "out of bounds",
    "races": "race",
    "written": "read before write",
    "aligned": "misaligned",
    "subscripts": "bad subscript",
}


def explain(
    built: Built,
    sites: Sequence[list[Copy]],
    proof: Verification | None,
    buffer: str | None = None,
) -> Report:
    """Without a proof, it has no verdicts."""
    program, example = built.program, built.launch.example(SAMPLE)
    sizes = {x.source: example[x] for x in built.sizes} if example is not None else None
    shown = [
        copies
        for copies in sites
        if copies[0].touch.buffer.name == buffer
        or (buffer is None and copies[0].touch.buffer.memory is not MemoryType.Local)
    ]
    header = ("line", "access", "index", "guard", "cost", "verdict")[: 5 + (proof is not None)]
    rows = [_row(built, copies, sizes, proof) for copies in shown] + list(_gap_rows(built, buffer))
    rows = [row[: len(header)] for row in sorted(rows, key=lambda row: int(str(row[0])))]
    launch: Line = ("grid (", joined(_trimmed(program.grid)), ")")
    if not built.followed.is_triton:
        launch = launch, ", block (", joined(_trimmed(program.block)), ")"
    origin = f", from the launch at line {built.launch.line}" * bool(built.launch.line)
    at = ", ".join(f"{size.name}={value}" for size, value in (sizes or {}).items())
    parts: list[Part] = [(launch, origin), Table(header, rows), *_legend(built, shown)]
    parts += [
        f"Costs are for each warp's request, in the first blocks{at and ' with '}{at}."
    ] * bool(rows)
    named = [x for x in built.gaps if x.is_harmless or proof is None]
    parts += dict.fromkeys(f"Not understood: {described(built, x)}." for x in named)
    if proof is not None:
        parts.append(CodeBlock(_wrapped(proof)))
    return Report(built.followed.name, *parts)


def _wrapped(proof: Verification) -> str:
    """The verdict, with its assumptions on lines of their own."""
    verdict, _, rest = str(replace(proof, assumptions=())).partition("\n")
    given = "".join(f"\n  {x}" for x in proof.assumptions)
    return f"{verdict}\n{rest}" + f"\nIt assumes:{given}" * bool(given)


def _trimmed(extents: Sequence[Line]) -> Sequence[Line]:
    return extents[: max([1, *(n + 1 for n, x in enumerate(extents) if x != 1)])]


def _row(
    built: Built, copies: list[Copy], sizes: Mapping[Symbol, int] | None, proof: Verification | None
) -> tuple[Line, ...]:
    first = copies[0]
    access, guard = first.access, first.simple_guard
    name = f"{access.kind} {access.buffer.name}" + f", {access.width} wide" * (access.width > 1)
    name += f", first of {len(copies)}" * bool(copies[1:])
    tests: list[Line] = [guard] * (guard is not true) + ["data"] * (not first.space.is_certain)
    price = "" if sizes is None else _cost(built, copies, sizes)
    verdict = "" if proof is None else _verdict(first, proof.claims)
    return str(access.line), name, first.simple_index, joined(tests, " and "), price, verdict


def _gap_rows(built: Built, buffer: str | None) -> Iterator[tuple[Line, ...]]:
    places = {(x.at, x.mode, x.memories): x for x in built.gaps if x.is_access}
    for gap in places.values():
        name = next((x.name for x in gap.memories or ()), "any buffer")
        if buffer in (None, name) or gap.memories is None:
            line = str(built.followed.source.line(gap.at))
            yield line, f"{gap.mode} {name}", "?", "", "", "not understood"


def _cost(built: Built, copies: list[Copy], sizes: Mapping[Symbol, int]) -> str:
    costs: list[AccessCost] = []
    blocks, threads = built.program.hardware[:3], built.program.hardware[3:]
    for copy in copies[: STEPS * STEPS]:
        whole = *threads, *copy.space.at_once
        loops = {
            i: n if i in whole else Min(n, BLOCKS if i in blocks else STEPS)
            for i, n in copy.space.loops.items()
        }
        try:
            costs.append(
                cost(
                    built.program, copy.touch, replace(copy.space, loops=loops), copy.access, sizes
                )
            )
        except FusersymError:  # There is too much to list.
            return ""
    if (
        not (requests := sum(x.requests for x in costs))
        or copies[0].touch.buffer.memory is MemoryType.Local
    ):
        return ""
    if costs[0].shared:
        ways = max(x.ways for x in costs)
        return f"{ways}-way conflict" if ways > 1 else "no conflict"
    sectors = sum(x.sectors for x in costs) / requests
    return f"{sectors:.3g} sector{'s' * (sectors != 1)}"


def _verdict(copy: Copy, claims: Sequence[Claim]) -> str:
    """A fault is shown on the lines that its counterexample names."""
    line, buffer = copy.access.line, copy.touch.buffer
    name = "" if buffer.memory is MemoryType.Local else buffer.name
    verdict = "proved"
    for claim in (x for x in claims if x.status != "proved" and x.kind in _FAULTS):
        fault = claim.counterexample
        is_own = claim.buffer == name or (
            claim.kind in ("aligned", "subscripts") and not claim.buffer
        )
        if (
            isinstance(fault, Counterexample)
            and fault.tensor == buffer.name
            and line in fault.lines
        ):
            if claim.kind != "written" or copy.access.kind != "write":
                return _FAULTS[claim.kind]
        elif is_own and (line in claim.lines or claim.fault.startswith("line")):
            verdict = "not proved"
    return verdict


def _legend(built: Built, sites: Sequence[list[Copy]]) -> Iterator[Line]:
    """The ranges of the loops, and any buffer that is not counted in its own elements."""
    loops = {
        (i, first.context.simplify(n)): None
        for first, *_ in sites
        for i, n in first.space.loops.items()
        if i not in built.program.hardware
    }
    if loops:
        yield "Loops count from 0: ", joined((i, " < ", n) for i, n in loops), "."
    for memory, unit in built.units.items():
        if unit != memory.element.size and memory.space is not MemoryType.Local:
            yield f"The indices of {memory.name} count units of {unit} bytes."
