"""Where a formula has a value. A divisor of zero leaves none, and nor does a negative exponent."""

import functools
from collections.abc import Callable

from fusersym.symbolic.terms import (
    DIVISIONS,
    ONE,
    TRUE,
    ZERO,
    Atom,
    Poly,
    apply,
    opposite,
    rebuild,
    rewrite,
)


def need(atom: Atom) -> Poly:
    """What the operation itself asks of its operands."""
    if atom.op in DIVISIONS:
        return apply("!=", atom.args[1], ZERO)
    return apply("<=", ZERO, atom.args[0]) if atom.op == "2**" else TRUE


def total(x: Poly, holds: Callable[[Poly], bool] = TRUE.__eq__) -> Poly:
    """A formula that has a value everywhere, and that of `x` wherever `x` has one.

    `holds` tells which conditions are known, and so need no care.
    """

    def mended(atom: Atom) -> Poly | None:
        if (needed := need(atom)) == TRUE or holds(needed):
            return None
        return rebuild(atom, [*atom.args[:-1], apply("if", needed, atom.args[-1], ONE)])

    return rewrite(x, mended)


def defined(x: Poly, holds: Callable[[Poly], bool] = TRUE.__eq__) -> Poly:
    """The condition that `x` has a value. Make it `total` before evaluating it.

    A conditional needs only the branch that it takes, and one operand that decides an ``and`` or
    an ``or`` makes the others needless.
    """

    def of(y: Poly) -> Poly:
        return apply("and", *map(of_atom, y.atoms))

    @functools.cache
    def of_atom(atom: Atom) -> Poly:
        parts = [of(arg) for arg in atom.args]
        if atom.op == "if":
            test = atom.args[0]
            branches = apply("or", opposite(test), parts[1]), apply("or", test, parts[2])
            return apply("and", parts[0], *branches)
        needed = need(atom)
        whole = apply("and", *parts, TRUE if needed == TRUE or holds(needed) else needed)
        if atom.op in ("and", "or") and whole != TRUE:
            decisive = atom.args if atom.op == "or" else map(opposite, atom.args)
            return apply("or", whole, *map(functools.partial(apply, "and"), parts, decisive))
        return whole

    return of(x)
