"""Finds sizes that meet some facts. They show that a proof is about something, and serve tables."""

import itertools
from collections.abc import Container, Sequence

from fusersym.errors import FormulaError
from fusersym.proving import prove
from fusersym.symbolic.bridge import write_condition
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.terms import FALSE, Atom, Poly, apply, opposite, walk

_MOST_TRIES = 3000


def sizes_meeting(
    facts: Sequence[Poly], sizes: Sequence[Atom], signed: Container[Atom], preferred: int
) -> dict[Atom, int] | None:
    """They are near `preferred`. Raises `FormulaError` if there are provably none."""
    if FALSE in facts:
        raise FormulaError("A fact is false.")
    numbers = {abs(c) for x in walk(*facts) for y in x.args for c in y.terms.values()}
    near = {n + step for n in numbers for step in (-1, 0, 1)} | {2**n for n in range(13)}
    values = sorted(near - {0, -1}, key=lambda n: max(n / preferred, preferred / n))
    names = {fact: {x for x in walk(fact) if not x.args} for fact in facts}
    tries = itertools.count()

    def holds(fact: Poly, chosen: dict[Atom, int]) -> bool:
        try:
            return bool(value_of(write_condition(fact), {x.source: n for x, n in chosen.items()}))
        except FormulaError:  # It divides by zero.
            return False

    def search(chosen: dict[Atom, int], rest: list[Atom]) -> dict[Atom, int] | None:
        if not rest:
            return chosen
        size = rest[0]
        due = [x for x in facts if size in names[x] and names[x] <= {*chosen, size}]
        for value in (*values, *((0, -1) if size in signed else ())):
            if next(tries) > _MOST_TRIES:
                break
            wider = chosen | {size: value}
            if all(holds(x, wider) for x in due) and (found := search(wider, rest[1:])):
                return found
        return None

    bound = [x for x in sizes if any(x in used for used in names.values())]
    free = {x: preferred for x in sizes if x not in bound}
    if (found := search({}, bound)) is not None:
        return free | found
    lows = {x: apply("<", FALSE, x.poly) for x in bound if x not in signed}
    claim = write_condition(opposite(apply("and", *facts, *lows.values())))
    proof = prove(claim, {x.source: (None, None) for x in bound})
    if proof.ok:
        raise FormulaError("The facts contradict one another.")
    point = proof.counterexample
    return free | {x: point[x.key[1]] for x in bound} if isinstance(point, dict) else None
