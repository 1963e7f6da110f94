"""What a formula costs to compute, which is what the simplifier makes small."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.terms import DIVISIONS, ONE, RELATIONS, REMAINDERS, Atom, Poly
from fusersym.symbolic.text.spelling import MINUS_ONE, Spelling

_SHIFT, _BY_CONSTANT, _BY_VARIABLE = 1, 4, 10
_REMAINDER_FROM_QUOTIENT = 2


class Cost(NamedTuple):
    """Compared in this order."""

    work: int
    """Operations per iteration, a division counting as several. Invariant parts are free."""
    signed: int
    """Divisions whose dividend is at times negative, which machines must correct."""
    operators: int
    """How many are written, if the formula does not vary and so has no work to count."""
    length: int
    """How long the formula is to read."""


def cost(x: Poly, prover: Prover) -> Cost:
    if x not in prover.costs:
        prover.costs[x] = _cost(x, prover)
    return prover.costs[x]


def _cost(x: Poly, prover: Prover) -> Cost:
    loops = prover.loops

    def operands(atom: Atom) -> Sequence[Poly]:
        return loops.sides(atom)[1:] if atom.op in RELATIONS else atom.args

    spelling = Spelling([x], loops, operands)
    work = signed = 0
    products = set()
    for terms in spelling.sums.values():
        work += max(len(terms) - 1, 0)
        negated = bool(terms)
        for m, c in terms.items():
            if not m or c != MINUS_ONE:
                negated = False
                if m and c != ONE and (m, -c) not in products:
                    products.add((m, c))
            products.update((m[:n], ONE) for n in range(2, len(m) + 1))
        work += negated
    quotients = {(atom.op, atom.args) for atom in spelling.atoms}
    for atom in spelling.atoms:
        if atom.op in DIVISIONS:
            price = _division(atom.args[1], prover) + (
                atom.op in ("ceildiv", "truncdiv", "truncmod")
            )
            shared = (REMAINDERS.get(atom.op), atom.args) in quotients
            work += min(price, _REMAINDER_FROM_QUOTIENT) if shared else price
            signed += prover.refutes(atom.args[0])
        elif atom.op == "if":
            work += 1
        elif atom.op != "()":
            work += max(len(atom.args) - 1, 1)
    return Cost(work + len(products), signed, 0 if loops.moves(x) else _operators(x), x.size)


def _operators(root: Poly) -> int:
    """How many are written, if equal coefficients are written once."""

    def of(x: Poly) -> int:
        scales = {abs(c) for m, c in x.terms.items() if m}
        leads = any(c > 0 for c in x.terms.values()) or x.offset or 1 not in scales
        products = sum(len(m) - 1 + sum(map(of_atom, m)) for m in x.terms if m)
        return max(len(x) - 1, 0) + len(scales - {1}) + (not leads) + products

    @functools.cache
    def of_atom(atom: Atom) -> int:
        own = (
            0
            if atom.op in ("symbol", "()")
            else 1
            if atom.op == "if"
            else max(len(atom.args) - 1, 1)
        )
        return own + sum(map(of, atom.args))

    return of(root)


def _division(divisor: Poly, prover: Prover) -> int:
    if prover.is_power(divisor):
        return _SHIFT
    return _BY_CONSTANT if divisor.is_constant else _BY_VARIABLE
