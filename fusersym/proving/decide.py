"""Whether a condition holds at every point of a context.

The cheap means come first: the simplifier, then evaluation at the least sizes, then the Omega test,
proof by cases and z3. Only evaluation can refute a claim, so whatever a solver suggests is tried.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import sympy

from fusersym.errors import FusersymError
from fusersym.proving.cases import by_cases
from fusersym.proving.domain import Domain, Point
from fusersym.proving.encoding import BitVectors, Encoding, has_z3
from fusersym.proving.report import Status
from fusersym.symbolic import Condition, Context, all_of, negate
from fusersym.symbolic.bridge import read
from fusersym.symbolic.intervals import NumericIntervals
from fusersym.symbolic.simplifier.contradictions import Solver
from fusersym.symbolic.terms import BITWISE, walk

#: How many points are evaluated before the solvers are asked, and how many after.
FIRST_POINTS, MOST_POINTS = 20_000, 1 << 21
SAMPLES = 400
#: Roughly what each of the slower means may take.
SECONDS = 1.0
_SMALL, _HALVINGS = 32, 10
_WIDEST = 160
"""Bits of a bit vector."""
_SHORT, _LONGEST = 250, 6000
"""A claim that is longer than the one is evaluated first. Past the other, it is not simplified."""


class Verdict(NamedTuple):
    status: Status
    point: Point | None = None
    bound: str = ""


def decide(
    claim: Condition, context: Context, assumed: Condition = sympy.true, seconds: float = SECONDS
) -> Verdict:
    """The claim must have a value everywhere. A counterexample also meets what is `assumed`."""
    length = read(claim).size
    domain, failure = Domain(context, claim, assumed), all_of(negate(claim), assumed)
    if length <= _SHORT and domain.parameters and context.proves(claim):
        return Verdict("proved")
    found = _evaluated(domain, failure, FIRST_POINTS, seconds)
    if found.status in ("proved", "refuted"):
        return found
    if point := next((x for x in domain.samples(SAMPLES) if domain.holds(failure, x)), None):
        point = domain.shrunk(failure, point)
        if has_z3() and _size(domain, point) > _SMALL:  # Some names may shrink only together.
            other = (_solved(domain, failure, seconds) or found).point
            point = min(point, other or point, key=partial(_size, domain))
        return Verdict("refuted", point)
    if length <= _LONGEST and (
        context.proves(claim)
        or Solver().contradictory(map(read, (*domain.premises, negate(claim))))
        or by_cases(claim, context, time.monotonic() + seconds)
    ):
        return Verdict("proved")
    if has_z3() and (solved := _solved(domain, failure, 1.5 * seconds)):
        return solved
    more = _evaluated(domain, failure, MOST_POINTS, seconds)
    return found if more.status == "unknown" else more


def _evaluated(domain: Domain, failure: Condition, most: int, seconds: float) -> Verdict:
    so_far, deadline = Verdict("unknown"), time.monotonic() + seconds
    most = min(most, max(most * 100 // len(walk(read(failure)) or [0]), 1000))
    for window in domain.windows(most):
        try:
            fails = window.points[failure]
        except FusersymError:  # A number is too great to work out.
            break
        if fails.any():
            return Verdict("refuted", domain.least(window.points, fails))
        so_far = Verdict("proved") if window.is_whole else Verdict("checked", None, window.bound)
        if time.monotonic() > deadline:
            break
    return so_far


def _solved(domain: Domain, failure: Condition, seconds: float) -> Verdict | None:
    question = all_of(domain.condition, failure)
    for encoding, limits in _encodings(domain, question):
        z3, term = encoding.z3, encoding.read(question)
        bounds = [
            z3.And(a <= encoding.read(s), encoding.read(s) <= b) for s, (a, b) in limits.items()
        ]
        solver = encoding.solver(0)
        solver.set(timeout=int(1000 * seconds))
        solver.add(term, *bounds)
        if (answer := solver.check()) == z3.unsat:
            return Verdict("proved")
        if answer == z3.sat:
            point = _small_model(encoding, solver, domain)
            if domain.holds(failure, point):
                return Verdict("refuted", domain.shrunk(failure, point))
    return None


def _size(domain: Domain, point: Point) -> int:
    return max((abs(point[name]) for name in domain.parameters), default=0)


def _small_model(encoding: Encoding, solver: Any, domain: Domain) -> Point:
    """The solver has found a point. Ask it for one with smaller sizes, while there is one."""
    point = {name: encoding.value(solver.model(), name) for name in domain.names}
    terms, low = [encoding.read(name) for name in domain.parameters], 0
    for _ in range(_HALVINGS):
        if (high := _size(domain, point)) <= low + 1:
            break
        limit = min((low + high) // 2, 8 * (low + 1))
        if (
            solver.check(*(test for x in terms for test in (-limit <= x, x <= limit)))
            == encoding.z3.sat
        ):
            point = {name: encoding.value(solver.model(), name) for name in domain.names}
        else:
            low = limit
    return point


def _encodings(
    domain: Domain, question: Condition
) -> Iterator[tuple[Encoding, dict[sympy.Symbol, tuple[int, int]]]]:
    """Each with the bounds that it relies on. Words serve only if every name has two."""
    intervals = domain.context.simplifier.prover.intervals
    ends = {name: intervals.of(read(name)) for name in domain.names}
    limits = {name: (a, b) for name, (a, b) in ends.items() if a is not None and b is not None}
    peak = NumericIntervals.within(limits).peak(read(question)) if limits == ends else None
    words = [] if peak is None or peak.bit_length() > _WIDEST else [peak.bit_length() + 2]
    has_bits = any(atom.op in BITWISE or atom.op == "2**" for atom in walk(read(question)))
    for bits in [*words, None] if has_bits else [None, *words]:
        yield (Encoding(), {}) if bits is None else (BitVectors(bits), limits)
