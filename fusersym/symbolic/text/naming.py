"""Names for the subexpressions that formulas share."""

import itertools
from collections import Counter
from collections.abc import Iterable

import sympy

from fusersym.symbolic.bridge import read, write, write_like
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import Expr, as_sympy, symbol
from fusersym.symbolic.loops import guess_loops
from fusersym.symbolic.names import unused_names
from fusersym.symbolic.terms import CONDITIONS, ZERO, Atom, Poly, apply, rebuild, substitute, walk
from fusersym.symbolic.text.spelling import Spelling


def name_subexpressions(
    exprs: Iterable[Expr | Condition],
    names: Iterable[sympy.Symbol] | None = None,
    loop_variables: Iterable[sympy.Symbol] | None = None,
) -> tuple[list[tuple[sympy.Symbol, Expr]], list[Expr | Condition]]:
    """Definitions, each using only earlier ones, and `exprs` in terms of them.

    A sum or a function gets a name if it varies with the loops and is needed more than once, be it
    only as a part or a factor of another sum. `names` default to ``t``, ``t1``, ``t2`` and so on.
    """
    formulas = [as_sympy(expr) for expr in exprs]
    roots = [read(formula) for formula in formulas]
    used = [atom.key[1] for atom in walk(*roots) if atom.source is not None]
    taken = {*used, *(name.partition(".")[0] for name in used)}  # t would hide t.x, or t(x)
    defaults = map(symbol, unused_names("t", taken))
    fresh = (name for name in (defaults if names is None else names) if name.name not in taken)
    spelling = Spelling(roots, guess_loops(roots, loop_variables))
    uses = _uses(roots, spelling)
    definitions: list[tuple[sympy.Symbol, Expr]] = []
    done: dict[Poly | Atom, Poly] = {}

    def named(value: Poly) -> Poly:
        definitions.append((next(fresh), write(value)))
        return read(definitions[-1][0])

    def visit_atom(atom: Atom) -> Poly:
        if not atom.args or not spelling.loops.varies(atom):
            return atom.poly
        if atom not in done:
            value = rebuild(atom, [visit(arg) for arg in atom.args])
            shared = uses[atom] > 1 and atom.op != "()" and atom.op not in CONDITIONS
            done[atom] = named(value) if shared else value
        return done[atom]

    def visit(x: Poly) -> Poly:
        if x not in done:
            value = ZERO
            for m, c in spelling.sums[x].items():
                value += (apply("()", c) if m else c) * substitute(Poly({m: 1}), visit_atom)
            done[x] = named(value) if uses[x] > 1 and _is_sum(x, spelling) else value
        return done[x]

    return definitions, [write_like(formula, visit(read(formula))) for formula in formulas]


def _is_sum(x: Poly, spelling: Spelling) -> bool:
    return len(spelling.loops.linear(x)) > 1


def _uses(roots: list[Poly], spelling: Spelling) -> Counter[Poly | Atom]:
    """How often each sum and atom would be written, if each that can have a name were named."""
    uses: Counter[Poly | Atom] = Counter()
    pending = list(roots)
    while pending:
        x = pending.pop()
        uses[x] += 1
        if uses[x] == 1 or not _is_sum(x, spelling):
            for atom in itertools.chain(*spelling.sums[x]):
                uses[atom] += 1
                if uses[atom] == 1 or atom.op == "()":
                    pending += atom.args
    return uses
