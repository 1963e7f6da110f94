"""What to say of a claim that has no proof: look for small sizes that break it."""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice, product

from sympy import Symbol

from fusersym.errors import FusersymError
from fusersym.explain.verification.prover import Goal, Prover, Sizes
from fusersym.explain.verification.report import Claim, Counterexample
from fusersym.symbolic import Condition, all_of, evaluate

#: How many combinations of the least sizes are evaluated, and how many of larger ones.
EXHAUSTIVE, SAMPLED = 100, 10
#: The larger ones have about this many elements.
SAMPLED_VOLUME = 20_000
#: No size beyond this is considered.
LARGEST = 5000

Check = Callable[[Sizes], Counterexample | None]


def search(prover: Prover, statement: str, goal: Goal, check: Check, exact: bool) -> Claim:
    """Evaluate where z3 says that ``goal`` fails, then at all the least sizes, then at others.

    If a check is ``exact`` and the kernel has no sizes, then one evaluation is a proof.
    """
    if suggested := prover.solve(goal, shrink=True)[1]:
        with suppress(FusersymError):  # It may be too large to evaluate.
            if _allowed(prover, suggested) and (found := check(suggested)):
                return Claim(statement, "refuted", counterexample=found)

    dimensions = max(len(prover.sizes), 1)
    each = max(int(EXHAUSTIVE ** (1 / dimensions) + 1e-9), 2)
    least = {size: list(islice(_values(prover, size), each)) for size in prover.sizes}
    points = (dict(zip(least, values, strict=True)) for values in product(*least.values()))
    box = [sizes for sizes in islice(points, 4 * EXHAUSTIVE) if _allowed(prover, sizes)]
    complete = bool(box) and each**dimensions <= 4 * EXHAUSTIVE
    for sizes in (*box, *_samples(prover)):
        try:
            if found := check(sizes):
                return Claim(statement, "refuted", counterexample=found)
        except FusersymError:
            complete &= sizes not in box
    if not complete:
        return Claim(statement, "unknown")
    if exact and not prover.sizes:
        return Claim(statement, "proved")
    ranges = [f"{min(values)} <= {size} <= {max(values)}" for size, values in least.items()]
    order = [] if exact else ["blocks that arrive in order"]
    return Claim(statement, "checked", ", ".join(ranges + order))


def _values(prover: Prover, size: Symbol) -> Iterator[int]:
    """Those that the facts about this size alone allow, the least in magnitude first."""
    own = all_of(*(fact for fact in prover.facts if fact.free_symbols == {size}))
    signed = (n * sign for n in count() for sign in (1, -1)[: 1 + bool(n)])
    candidates = islice(signed if size in prover.strides else count(1), LARGEST)
    return (value for value in candidates if _holds(own, {size: value}))


def _samples(prover: Prover) -> Iterator[Sizes]:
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


def _allowed(prover: Prover, sizes: Sizes) -> bool:
    return all(_holds(fact, sizes) for fact in prover.facts)


def _holds(fact: Condition, sizes: Sizes) -> bool:
    try:
        return bool(evaluate(fact, **{size.name: value for size, value in sizes.items()}))
    except FusersymError:  # It divides by zero.
        return False
