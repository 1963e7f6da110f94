"""Between SymPy objects and polynomials."""

import functools
from collections.abc import Mapping
from typing import Any

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of
from fusersym.symbolic.functions import (
    BitAnd,
    BitOr,
    CeilDiv,
    Div,
    Expr,
    Max,
    Min,
    Mod,
    PowerOfTwo,
    Select,
    TruncDiv,
    TruncMod,
    Xor,
)
from fusersym.symbolic.terms import (
    BITWISE,
    RELATIONS,
    Atom,
    Monomial,
    Op,
    Poly,
    apply,
    collect,
    compare,
    constant,
    product,
    rebuild,
    substitute,
    transform,
    walk,
)

_OPS: dict[Any, Op] = {
    Div: "//",
    Mod: "%",
    CeilDiv: "ceildiv",
    Min: "min",
    Max: "max",
    TruncDiv: "truncdiv",
    TruncMod: "truncmod",
    BitAnd: "&",
    BitOr: "|",
    Xor: "^",
    PowerOfTwo: "2**",
    Select: "if",
    sympy.And: "and",
    sympy.Or: "or",
}
_BUILDERS: dict[str, Any] = {
    **{op: function for function, op in _OPS.items()},
    **COMPARISONS,
    "/": Div,
    "()": lambda x: x,
    "and": all_of,
    "or": any_of,
}


@functools.lru_cache(maxsize=2048, typed=True)
def read(node: Expr | Condition) -> Poly:
    """A formula as it is written: a sum inside a product stays one factor."""
    if node.is_Symbol:
        return apply("symbol", source=node)
    if node.is_Integer:
        return constant(node.p)
    if node is sympy.true or node is sympy.false:
        return constant(int(bool(node)))
    args = [read(arg) for arg in node.args]
    if node.is_Add:
        return collect(term for arg in args for term in arg.terms.items())
    if node.is_Mul or node.is_Pow:
        return product(args if node.is_Mul else args[:1] * args[1].offset)
    if node.is_Relational:
        flipped = node.rel_op.startswith(">")
        return apply(node.rel_op.replace(">", "<"), *(args[::-1] if flipped else args))
    if type(node) in _OPS:
        return apply(_OPS[type(node)], *args)
    if node.is_Function and args:
        return apply("call", *args, source=node.func)
    raise FormulaError(f"{node} is not an integer formula.")


@functools.lru_cache(maxsize=1024)
def expand(x: Poly, loop_variables: frozenset[Atom] = frozenset()) -> Poly:
    """`x` multiplied out, with every comparison against zero.

    A product of two factors that hold `loop_variables` is left alone.
    """
    done: dict[Atom, Poly] = {}
    varying = set(loop_variables)

    def visit_atom(atom: Atom) -> Poly:
        if not atom.args:
            return atom.poly
        if atom not in done:
            args = [visit(arg) for arg in atom.args]
            if any(a in varying for arg in atom.args for a in arg.atoms):
                varying.add(atom)
            if atom.op in RELATIONS:
                done[atom] = compare(atom.op, *args)
            else:
                done[atom] = args[0] if atom.op == "()" else rebuild(atom, args)
        return done[atom]

    def visit(y: Poly) -> Poly:
        plain = substitute(y, visit_atom)
        nonlinear = {m: c for m, c in y.terms.items() if sum(a in varying for a in m) > 1}
        if not nonlinear:
            return plain
        rest = Poly(nonlinear)
        grouped = substitute(
            rest, lambda a: apply("()", visit_atom(a)) if a in varying else visit_atom(a)
        )
        return substitute(y - rest, visit_atom) + grouped

    return visit(x)


def symbols_in(*formulas: Expr | Condition) -> list[sympy.Symbol]:
    """The free symbols, in a reproducible order and without visiting any part twice."""
    return [atom.source for atom in walk(*map(read, formulas)) if atom.op == "symbol"]


def substituted(formula: Any, replacements: Mapping[Atom, Poly]) -> Any:
    """An expression or a condition with some atoms replaced. None stays as it is."""
    if formula is None or not replacements:
        return formula
    return write_like(formula, transform(read(formula), replacements))


def write_like(formula: Expr | Condition, x: Poly) -> Expr | Condition:
    """`x` as an expression or as a condition, whichever `formula` is."""
    return write(x) if isinstance(formula, sympy.Expr) else write_condition(x)


def write(x: Poly) -> Expr:
    """The SymPy expression for `x`."""
    terms = [_write_term(m, c) for m, c in x.terms.items() if m]
    if all(a.op != "/" for a in x.atoms) and not any(t.is_Add for t in terms):
        return _assembled(sympy.Add, x.offset, terms)
    return sympy.Add(x.offset, *terms)


def _write_term(m: Monomial, c: int) -> Expr:
    factors = [_write_atom(atom) for atom in m]
    if len(set(factors)) < len(m) or (len(m) == 1 and factors[0].is_Add):
        return sympy.Mul(c, *factors)
    return _assembled(sympy.Mul, c, factors)


def _assembled(kind: Any, number: int, parts: list[Expr]) -> Expr:
    """``kind(number, *parts)`` for parts that cannot combine, so that SymPy need not try."""
    parts.sort(key=functools.cmp_to_key(sympy.Basic.compare))
    first = sympy.Integer(number)
    return kind._from_args(
        parts if first is kind.identity else [first, *parts], is_commutative=True
    )


def write_condition(x: Poly) -> Condition:
    """The SymPy condition for `x`."""
    return _write_atom(x.atom) if x.atom else sympy.true if x else sympy.false


@functools.lru_cache(maxsize=2048)
def _write_atom(atom: Atom) -> Expr | Condition:
    if atom.op == "symbol":
        return atom.source
    if atom.op == "if":
        return Select(write_condition(atom.args[0]), *map(write, atom.args[1:]))
    if atom.op in BITWISE:
        halves = atom.args[: len(atom.args) // 2], atom.args[len(atom.args) // 2 :]
        return _BUILDERS[atom.op](*(write(apply(atom.op, *half)) for half in halves))
    args = map(write_condition if atom.op in ("and", "or") else write, atom.args)
    return (atom.source or _BUILDERS[atom.op])(*args)
