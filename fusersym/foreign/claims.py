"""The claims about a user's kernel, and what its gaps do to them."""

from collections.abc import Iterator
from dataclasses import replace

from fusersym.foreign.following.records import Gap, Visit
from fusersym.foreign.following.values import Memory
from fusersym.foreign.overflow import Overflows
from fusersym.foreign.program import Built
from fusersym.ir import MemoryType
from fusersym.proving.report import Claim, Counterexample, Verification
from fusersym.symbolic import symbol
from fusersym.symbolic.bridge import write, write_condition
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.terms import ZERO, Poly, apply, constant, walk
from fusersym.verify import Fault, Goal, GoalProver, judge, safety

_IN_ORDER = "that the accesses of one Triton program take effect in the order of its statements"
_LARGEST_BLOCK = 20
"""Triton's blocks have at most two to this power of elements."""


def verification(built: Built) -> Verification:
    followed, launch = built.followed, built.launch
    overflows = Overflows(built.known, built.sizes, followed.records)
    prover = GoalProver(built.program, built.facts, built.signed)
    claims = _judged(built, prover, overflows)
    lanes = _symbolic_lanes(built)
    if any(_is_impossible(claim, lanes) for claim in claims):
        powers = [constant(2**n) for n in range(_LARGEST_BLOCK + 1)]
        facts = (apply("or", *(apply("==", x, n) for n in powers)) for x in lanes)
        prover = GoalProver(
            built.program, (*built.facts, *map(write_condition, facts)), built.signed
        )
        claims = _judged(built, prover, overflows)
    claims += _only_of_gaps(built, claims)
    claims = [_in_doubt(built, claim) for claim in claims] + list(_own(built))
    assumptions = (
        *launch.assumptions(built.sizes),
        *(f"{x.source} is an integer" for x in built.sizes if x.key[1] in followed.untyped),
        *_about_buffers(built),
        *overflows.assumptions(),
        *followed.assumptions,
    )
    return Verification(tuple(claims), assumptions, (_IN_ORDER,) * followed.is_triton)


def _judged(built: Built, prover: GoalProver, overflows: Overflows) -> list[Claim]:
    claims = safety(prover)
    if goals := list(_subscripts(built)):
        claims.append(judge(prover, "each subscript is within its axis", goals, kind="subscripts"))
    goals = []
    for path, need in overflows.doubtful:
        line = built.followed.source.line(need.at)
        fault = Fault((f"{need.fault} at line {line}",), who=built.program.hardware)
        goals.append(Goal(*built.goal(path, need.condition), fault, lines=(line,)))
    if goals:
        statement = "no index overflows, or divides by zero"
        claims.append(judge(prover, statement, goals, kind="arithmetic"))
    return claims


def _subscripts(built: Built) -> Iterator[Goal]:
    """``tile[0][32]`` may be inside its buffer, but it is another element than it seems."""
    for path, event in built.followed.records:
        for index, extent in event.subscripts if isinstance(event, Visit) else ():
            within = apply("and", apply("<=", ZERO, index), apply("<", index, extent))
            if extent and isinstance(event, Visit) and not built.known.is_evident(within, path):
                name, line = event.memory.name, built.followed.source.line(event.at)
                words = (
                    "uses the subscript ",
                    write(index),
                    f" of {name} at line {line}, on an axis of ",
                )
                fault = Fault((*words, write(extent)), name, who=built.program.hardware)
                yield Goal(*built.goal(path, within), fault, lines=(line,))


def _symbolic_lanes(built: Built) -> list[Poly]:
    """The extents of Triton's blocks that are not numbers. Each must be a power of two."""
    extents = (n for x, n in built.known.extents.items() if x in built.known.lanes)
    return [n for n in dict.fromkeys(extents) if {x for x in walk(n) if not x.args} & built.used]


def _is_impossible(claim: Claim, lanes: list[Poly]) -> bool:
    """Whether it was refuted for a block that Triton would not compile."""
    if not isinstance(claim.counterexample, Counterexample):
        return False
    sizes = {symbol(name): value for name, value in claim.counterexample.sizes.items()}
    return any(int(value_of(write(extent), sizes)).bit_count() != 1 for extent in lanes)


def _only_of_gaps(built: Built, claims: list[Claim]) -> list[Claim]:
    """The claims that the program alone gives no occasion for. A gap puts each in doubt."""
    found = {}
    for gap in built.gaps:
        for name in sorted(x.name for x in gap.memories or () if x.space is not MemoryType.Local):
            found["bounds", name] = f"every access to {name} is in bounds"
            if gap.mode == "write":
                found["races", name] = f"there is no race on {name}"
    made = {(claim.kind, claim.buffer) for claim in claims}
    return [
        Claim(statement, "proved", kind=kind, buffer=name)
        for (kind, name), statement in found.items()
        if (kind, name) not in made
    ]


def described(built: Built, gap: Gap) -> str:
    return f"line {built.followed.source.line(gap.at)}: {gap.cause}"


def _in_doubt(built: Built, claim: Claim) -> Claim:
    """A proof falls to what a gap may add, and a fault to what a gap may prevent."""
    is_refuted = claim.status == "refuted"
    gaps = [x for x in built.gaps if (_may_mend if is_refuted else _may_break)(x, claim)]
    if not gaps:
        return claim
    lines = {*claim.lines, *(built.followed.source.line(x.at) for x in gaps)}
    fault = described(built, gaps[0])
    if is_refuted:
        fault += f". Without it, {claim.counterexample}"
    return replace(
        claim, status="unknown", counterexample=None, fault=fault, lines=tuple(sorted(lines))
    )


def _reaches(gap: Gap, claim: Claim) -> bool:
    """A claim about bounds that names no buffer is about the local ones."""
    names = ("" if x.space is MemoryType.Local else x.name for x in gap.memories or ())
    return gap.memories is None or claim.buffer in names


def _may_break(gap: Gap, claim: Claim) -> bool:
    if gap.jumps or claim.kind == "barriers":
        return gap.jumps or gap.waits
    return claim.kind in ("bounds", "races", "written") and _reaches(gap, claim)


def _may_mend(gap: Gap, claim: Claim) -> bool:
    if claim.kind == "written" and gap.mode != "read" and _reaches(gap, claim):
        return True
    return gap.jumps or (gap.orders and claim.kind in ("races", "written"))


def _own(built: Built) -> Iterator[Claim]:
    """What stands between the other claims and a proof of the kernel."""
    if gaps := [x for x in built.gaps if not x.is_harmless]:
        causes = dict.fromkeys(described(built, x) for x in gaps)
        lines = tuple(sorted({built.followed.source.line(x.at) for x in gaps}))
        fault = f"\n{'':11}".join(causes)
        yield Claim(
            "every statement is understood", "unknown", fault=fault, kind="understood", lines=lines
        )
    if built.launch.example(1) is None:
        fault = "none were found, and without any the other claims say nothing"
        yield Claim("some sizes meet the facts", "unknown", fault=fault, kind="facts")
    if not built.visits and not gaps:
        fault = "with these facts it has none, so nothing has been checked"
        yield Claim("the kernel makes an access", "unknown", fault=fault, kind="facts")


def _about_buffers(built: Built) -> Iterator[str]:
    yield "the buffers do not overlap"
    widest: dict[Memory, int] = {}
    for visit in built.visits.values():
        if visit.piece > visit.memory.element.align and visit.memory.space is not MemoryType.Local:
            widest[visit.memory] = max(visit.piece, widest.get(visit.memory, 0))
    for memory, size in widest.items():
        yield f"{memory.name} starts at a multiple of {size} bytes"
