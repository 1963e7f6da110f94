"""What to say of a claim that has no proof: run its accesses at small sizes, to find a fault."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice, product
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.errors import FusersymError
from fusersym.ir import Tensor
from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import HARDWARE, Buffer, Program, accesses
from fusersym.symbolic import Condition, all_of
from fusersym.symbolic.evaluation import value_of
from fusersym.verify.prover import Goal, GoalProver
from fusersym.verify.report import Claim, Counterexample

#: How many combinations of the least sizes are evaluated, and how many of larger ones.
EXHAUSTIVE, SAMPLED = 100, 10
#: The larger ones have about this many elements.
SAMPLED_VOLUME = 20_000
#: No size beyond this is considered.
LARGEST = 5000
#: After this long, the bound for one claim grows no further.
SECONDS = 2.0

Check = Callable[[Sizes], Counterexample | None]


def search(prover: GoalProver, statement: str, goal: Goal, check: Check, exact: bool) -> Claim:
    """Evaluate where z3 says that ``goal`` fails, then at all the least sizes, then at others.

    If a check is ``exact`` and the kernel has no sizes, then one evaluation is a proof.
    """
    suggested = prover.solve(goal, shrink=True)[1]
    deadline, bound = time.monotonic() + SECONDS, None
    # Each batch is some sizes, and the bound that has been checked once they all pass.
    batches: Iterable[tuple[Iterable[Sizes], list[str] | None]] = chain(
        [([suggested] if suggested and _allowed(prover, suggested) else [], None)],
        _shells(prover),
        [(_samples(prover), None)],
    )
    unbroken = True
    for number, (batch, reached) in enumerate(batches):
        for sizes in batch:
            try:
                if number > 1 and time.monotonic() > deadline:
                    raise TimeoutError
                with np.errstate(divide="raise"):
                    found = check(sizes)
                if found:
                    return Claim(statement, "refuted", counterexample=found)
            except (FusersymError, FloatingPointError, TimeoutError):  # These sizes stay unchecked.
                unbroken &= reached is None
                break
        bound = reached if unbroken and reached is not None else bound
    if bound is None:
        return Claim(statement, "unknown")
    if exact and not prover.sizes:
        return Claim(statement, "proved")
    order = [] if exact else ["blocks that arrive in order"]
    return Claim(statement, "checked", ", ".join(bound + order))


def _shells(prover: GoalProver) -> Iterator[tuple[list[Sizes], list[str]]]:
    """Sizes in batches, each with the bounds that are covered once it is done.

    For ``M`` and ``N``, the first batch is (1, 1), and the second (1, 2), (2, 1) and (2, 2).
    """
    side = max(int(EXHAUSTIVE ** (1 / max(len(prover.sizes), 1)) + 1e-9), 2)
    least = {size: list(islice(_values(prover, size), side)) for size in prover.sizes}
    seen: set[tuple[int, ...]] = set()
    for n in range(1, side + 1):
        if n ** len(least) > 4 * EXHAUSTIVE:
            return
        box = {size: values[:n] for size, values in least.items()}
        points = [point for point in product(*box.values()) if point not in seen]
        seen.update(points)
        shell = (dict(zip(box, point, strict=True)) for point in points)
        if allowed := [sizes for sizes in shell if _allowed(prover, sizes)]:
            yield allowed, [f"{min(x)} <= {size} <= {max(x)}" for size, x in box.items()]


def _values(prover: GoalProver, size: Symbol) -> Iterator[int]:
    """Those that the facts about this size alone allow, the least in magnitude first."""
    own = all_of(*(fact for fact in prover.facts if fact.free_symbols == {size}))
    signed = (n * sign for n in count() for sign in (1, -1)[: 1 + bool(n)])
    candidates = islice(signed if size in prover.strides else count(1), LARGEST)
    return (value for value in candidates if _holds(own, {size: value}))


def _samples(prover: GoalProver) -> Iterator[Sizes]:
    """Sizes that reach past the first tile. They can refute a claim, but add nothing to it."""
    if not prover.sizes:
        return
    rng, most = random.Random(0), int(SAMPLED_VOLUME ** (1 / len(prover.sizes)))
    choices = {}
    for size in prover.sizes:
        values = list(islice(_values(prover, size), most))
        choices[size] = [value for value in values if abs(value) <= most] or values[:2]
    if all(choices.values()):
        drawn = ({s: rng.choice(x) for s, x in choices.items()} for _ in range(10 * SAMPLED))
        found = islice((sizes for sizes in drawn if _allowed(prover, sizes)), SAMPLED)
        yield from sorted(found, key=lambda sizes: sum(map(abs, sizes.values())))


def _allowed(prover: GoalProver, sizes: Sizes) -> bool:
    return all(_holds(fact, sizes) for fact in prover.facts)


def _holds(fact: Condition, sizes: Sizes) -> bool:
    try:
        return bool(value_of(fact, sizes))
    except FusersymError:  # It divides by zero.
        return False


def out_of_bounds(
    program: Program, buffers: Iterable[Buffer], sizes: Sizes
) -> Counterexample | None:
    for buffer in buffers:
        rows = accesses(program, buffer, sizes)
        first, end = (value_of(x, sizes) for x in (buffer.start, buffer.start + buffer.size))
        for row in rows[(rows["offset"] < first) | (rows["offset"] >= end)][:1]:
            offset, verb = int(row["offset"]), "writes" if row["write"] else "reads"
            fault = f"{verb} {buffer.name}[{offset}], outside {first} to {end - 1}"
            return counterexample(sizes, buffer.name, offset, row, fault)
    return None


def not_written_once(
    program: Program, output: Tensor, buffer: Buffer, sizes: Sizes
) -> Counterexample | None:
    """The positions that a shift has made invalid are not to be written at all."""
    rows, shape = accesses(program, buffer, sizes), [value_of(n, sizes) for n in output.extents]
    rows = rows[rows["write"]]
    wanted = np.zeros(shape, int)
    margins = zip(output.domain.shown, shape, strict=True)
    valid = (
        slice(None) if a.is_reduction else slice(a.start, max(n - a.stop, 0)) for a, n in margins
    )
    wanted[tuple(valid)] = 1
    inside = rows["offset"][(rows["offset"] >= 0) & (rows["offset"] < wanted.size)]
    counts = np.bincount(inside, minlength=wanted.size)
    for offset in map(int, np.flatnonzero(counts != wanted.ravel())[:1]):
        element, writers = f"{buffer.name}[{offset}]", rows[rows["offset"] == offset]
        if not len(writers):
            return counterexample(sizes, buffer.name, offset, None, f"no thread writes {element}")
        why = "again" if len(writers) > 1 else "although that position is invalid"
        return counterexample(
            sizes, buffer.name, offset, writers[:2][-1], f"writes {element} {why}"
        )
    for row in rows[(rows["offset"] < 0) | (rows["offset"] >= wanted.size)][:1]:
        fault = f"writes {buffer.name}[{row['offset']}], which is not an element"
        return counterexample(sizes, buffer.name, int(row["offset"]), row, fault)
    return None


def counterexample(sizes: Sizes, tensor: str, offset: int, row: Any, fault: str) -> Counterexample:
    """``row`` has ``bx`` to ``tz`` of the thread at fault, or is None if there is none."""
    place = None if row is None else tuple(int(row[name]) for name in HARDWARE)
    named = {size.name: value for size, value in sizes.items()}
    return Counterexample(named, tensor, offset, place and place[:3], place and place[3:], fault)
