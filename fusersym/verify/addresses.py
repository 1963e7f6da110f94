"""Which iteration touches an address.

An address such as ``N*i + 4*j + lane`` is a number in a mixed radix, so its digits tell the
iteration. Where that is proved, no solver has to show that a product is injective.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sympy import Dummy, S, Symbol, false

from fusersym.errors import FusersymError
from fusersym.kernel_ir import IterationSpace
from fusersym.proving.solving import solve
from fusersym.symbolic import CeilDiv, Condition, Div, Expr, Mod, all_of, conjuncts, equal, less
from fusersym.symbolic.algebra import divide
from fusersym.symbolic.bridge import read, write
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.terms import ONE, Poly
from fusersym.verify.goals import Binding, Goal, bound, primed, runs, within
from fusersym.verify.prover import GoalProver

#: Stands, in an inverse, for the address that is asked about.
ADDRESS = Dummy("address", dummy_index=0, integer=True)
#: Radices are put in order by their values when all the sizes are this.
_LARGE = 1 << 12


def inverse(
    prover: GoalProver,
    space: IterationSpace,
    index: Expr,
    unknowns: Sequence[Symbol],
    *,
    patient: bool = True,
) -> dict[Symbol, Expr] | None:
    """Those of the `unknowns` that an index uses, from `ADDRESS` and the other variables.

    It is proved for each iteration of the space. None means only that no way was found. Unless
    it is `patient`, only a plain mixed radix is undone.
    """
    known = {i: S.Zero for i in unknowns if space.loops[i] == 1}
    loops, free = dict(space.loops), [i for i in unknowns if i not in known]
    for variable in list(free):
        if pinned := _pinned(prover, space, variable, unknowns):
            period, known[variable] = pinned
            free.remove(variable)
            if period:
                free.append(quotient := primed(variable, loops))
                loops[quotient] = CeilDiv(loops[variable], period)
                known[variable] += period * quotient
    loops = {i: bound(n, known) for i, n in loops.items() if i not in known}
    space = replace(space, loops=loops, conditions=tuple(runs(space, known)))
    index = bound(index, known)
    index = prover.simplified(space, index) if any(x != 0 for x in known.values()) else index

    used = [i for i in free if index.has(i)]
    digits = _digits(prover, space, index, used)
    if digits is None and (not patient or (digits := _deduced(prover, space, index, used)) is None):
        return None
    found = {i: bound(x, digits) for i, x in known.items() if not x.has(*set(free) - {*digits})}
    return found | {i: x for i, x in digits.items() if i in unknowns}


def _pinned(
    prover: GoalProver, space: IterationSpace, variable: Symbol, unknowns: Sequence[Symbol]
) -> tuple[Expr, Expr] | None:
    """``(32, 0)`` under a test such as ``tx % 32 < 1``, and ``(0, c)`` under ``tx == c``."""
    for test in (part for condition in space.conditions for part in conjuncts(condition)):
        if not test.is_Relational or test.free_symbols & {*unknowns} != {variable}:
            continue
        for side, other in test.args, test.args[::-1]:
            if isinstance(side, Mod) and side.args[0] == variable and side.args[1].is_Integer:
                period = side.args[1]
            elif side == variable:
                period = S.Zero
            else:
                continue
            for value in () if other.has(variable) else (other,) if other != 1 else (S.Zero, other):
                if prover.shows(space, equal(side, value)):
                    return period, value
    return None


def _digits(
    prover: GoalProver, space: IterationSpace, index: Expr, unknowns: Sequence[Symbol]
) -> dict[Symbol, Expr] | None:
    """Each variable is a digit, if all the terms with smaller radices stay below its own."""
    rest = read(index)
    radices = {i: write(rest.coefficient(read(i).atoms[0])) for i in unknowns}
    start = write(rest - read(sum((i * radix for i, radix in radices.items()), S.Zero)))
    if any(x.has(*unknowns) for x in (start, *radices.values()) if unknowns):
        return None
    found, address, left = {}, ADDRESS - start, sorted(unknowns, key=lambda i: _size(radices[i]))
    while left:
        variable = left.pop()
        low = sum((i * radices[i] for i in left), S.Zero)
        if not prover.proves(Goal(space, all_of(*within(low, radices[variable])))):
            return None
        found[variable], address = Div(address, radices[variable]), Mod(address, radices[variable])
    return found


def _size(radix: Expr) -> int:
    try:
        return int(value_of(radix, dict.fromkeys(radix.free_symbols, _LARGE)))
    except FusersymError:
        return 0


def _deduced(
    prover: GoalProver, space: IterationSpace, index: Expr, unknowns: Sequence[Symbol]
) -> dict[Symbol, Expr] | None:
    """By the solver of index maps, which also undoes swizzles."""
    inputs = [read(i).atoms[0] for i in unknowns]
    for context in (prover.context(space, branches=x) for x in (False, True)):
        if solution := solve(context, inputs, {read(index): read(ADDRESS)}):
            return {i: write(solution[atom]) for i, atom in zip(unknowns, inputs, strict=True)}
    return None


def are_told_by(
    prover: GoalProver, space: IterationSpace, digits: Sequence[Expr], unknowns: Sequence[Symbol]
) -> bool:
    """Whether some formulas tell the values of the unknowns, anywhere in the space's loops."""
    names = (read(Dummy(f"digit{n}", dummy_index=0, integer=True)) for n in range(len(digits)))
    context, inputs = prover.context(space, branches=False), [read(i).atoms[0] for i in unknowns]
    return solve(context, inputs, dict(zip(map(read, digits), names, strict=True))) is not None


def equal_digits(prover: GoalProver, space: IterationSpace, a: Expr, b: Expr) -> list[Condition]:
    """What follows from ``a == b``: if ``N*i + j == N*k + l``, then ``i == k`` and ``j == l``."""
    x, y, loops = read(a), read(b), Loops(read(i).atoms[0] for i in space.loops)
    scales = (c for z in (x, y) for m, c in loops.linear(z).items() if m)
    terms = (Poly({m: n}) for scale in scales for m, c in scale.ordered for n in (abs(c), 1))
    for radix in sorted(dict.fromkeys(terms), key=lambda g: -_size(write(g))):
        highs, lows = zip(*(map(write, divide(z, radix)) for z in (x, y)), strict=True)
        if radix == ONE or highs == (0, 0):
            continue
        fit = (test for low in lows for test in within(low, write(radix)))
        if any(low != 0 for low in lows) and prover.shows(space, all_of(*fit)):
            return [*equal_digits(prover, space, *highs), *equal_digits(prover, space, *lows)]
        if lows == (0, 0) and prover.shows(space, less(0, write(radix))):
            return equal_digits(prover, space, *highs)
    return [equal(a, b)]


def equal_in_a_tile(
    prover: GoalProver, space: IterationSpace, a: Expr, b: Expr, copies: Binding
) -> list[Condition] | None:
    """What follows from ``a == b``, if both are in a tile so small that they can be listed.

    `copies` has the variable of `b` that goes with each of some of `a`'s.
    """
    ranges = prover.context(space).ranges
    ends = {i: ranges[i][1] for i in ranges}
    pairs = {
        i: j
        for i, j in copies.items()
        if i != j
        and all(getattr(ends.get(x), "is_Integer", False) and f.has(x) for x, f in ((i, a), (j, b)))
    }
    common = sorted(a.free_symbols & b.free_symbols, key=str)
    tables = []
    for side, (address, own) in enumerate([(a, [*pairs]), (b, [*pairs.values()])]):
        if (box := prover.tables(space).box(address.free_symbols, a, b)) is None:
            return None
        try:
            rows = box.at({})
            tables.append(np.stack([rows[x] for x in (address, *common, S(side), *own)], axis=1))
        except FusersymError:
            return None
    table = np.concatenate(tables)
    table = table[np.lexsort(table.T[len(common) :: -1])]
    meet = (table[1:, : len(common) + 1] == table[:-1, : len(common) + 1]).all(axis=1)
    is_same = (table[1:] == table[:-1])[meet].all(axis=0)[len(common) + 1 :]
    return (
        [false]
        if is_same[0]
        else [equal(*x) for x, same in zip(pairs.items(), is_same[1:], strict=True) if same]
    )
