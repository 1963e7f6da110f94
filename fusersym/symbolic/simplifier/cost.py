"""What a formula costs to compute, which is what the simplifier makes small."""

from collections.abc import Sequence
from typing import NamedTuple

from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.terms import DIVISIONS, ONE, RELATIONS, Atom, Poly
from fusersym.symbolic.text.spelling import MINUS_ONE, Spelling

_SHIFT, _BY_CONSTANT, _BY_VARIABLE = 1, 4, 10
_REMAINDER_FROM_QUOTIENT = 2


class Cost(NamedTuple):
    """Compared in this order."""

    work: int
    """Operations per iteration, a division counting as several. Invariant parts are free."""
    signed: int
    """Divisions whose dividend is at times negative, which machines must correct."""
    length: int
    """How long the formula is to read."""


def cost(x: Poly, prover: Prover) -> Cost:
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
    quotients = {atom.args for atom in spelling.atoms if atom.op == "//"}
    for atom in spelling.atoms:
        if atom.op in DIVISIONS:
            price = _division(atom.args[1]) + (atom.op == "ceildiv")
            shared = atom.op == "%" and atom.args in quotients
            work += min(price, _REMAINDER_FROM_QUOTIENT) if shared else price
            signed += prover.refutes(atom.args[0])
        elif atom.op != "()":
            work += max(len(atom.args) - 1, 1)
    return Cost(work + len(products), signed, x.size)


def _division(divisor: Poly) -> int:
    if not divisor.is_constant:
        return _BY_VARIABLE
    return _SHIFT if divisor.offset > 0 and divisor.offset.bit_count() == 1 else _BY_CONSTANT
