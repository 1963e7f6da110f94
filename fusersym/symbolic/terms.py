"""The simplifier's own form of a formula: a polynomial whose unknowns are atoms.

An atom is a symbol, or an operation on polynomials that a polynomial cannot express, such as a
quotient. Equal atoms are one object, so comparing, hashing and memoising never look inside them.
A condition is an atom too, and the constants 1 and 0 are true and false.
"""

from __future__ import annotations

import functools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

Op: TypeAlias = Literal[
    "symbol",
    "call",  # a function that we know nothing about
    "()",  # a sum that is kept as one factor
    "/",  # a quotient that is known to be exact
    "//", "%", "ceildiv", "truncdiv", "truncmod", "min", "max", "&", "|", "^",
    "2**",  # two to the power of its operand
    "if",  # a condition, the value where it holds, and the value elsewhere
    "<", "<=", "==", "!=", "and", "or",
]  # fmt: skip
Monomial: TypeAlias = tuple["Atom", ...]

DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "/": operator.floordiv,
    "//": operator.floordiv,
    "%": operator.mod,
    "ceildiv": lambda x, d: -(-x // d),
    "truncdiv": lambda x, d: x // d + ((x % d != 0) & ((x < 0) != (d < 0))),
    "truncmod": lambda x, d: x % d - d * ((x % d != 0) & ((x < 0) != (d < 0))),
}
REMAINDERS = {"%": "//", "truncmod": "truncdiv"}
"""Each with the quotient that leaves it."""
BITWISE: dict[str, Callable[[int, int], int]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
LARGEST_EXPONENT = 4096
"""A power of two beyond this is not worked out."""
RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
CONDITIONS = frozenset({*RELATIONS, "and", "or"})
by_key: Callable[[Any], Any] = operator.attrgetter("key")


class Atom:
    """Made by `apply`. `key` orders atoms by structure alone, inner ones first."""

    __slots__ = ("__weakref__", "args", "degree", "depth", "key", "op", "poly", "size", "source")

    def __init__(self, op: Op, args: tuple[Poly, ...], source: Any) -> None:
        self.op, self.args, self.source = op, args, source
        tiebreak: tuple[int, ...]
        if args:
            self.depth: int = 1 + max([x.depth for x in args])
            self.degree: int = max([x.degree for x in args])
            self.size: int = 2 + sum([x.size for x in args])
            label, tiebreak = op if source is None else source.__name__, ()
        else:  # Two different SymPy symbols may have one name.
            self.depth, self.degree, self.size = 0, 1, 2
            label, tiebreak = (
                source.name,
                (getattr(source, "dummy_index", 0), len(source.assumptions0)),
            )
        self.key: tuple[Any, ...] = (self.depth, label, tiebreak, *[x.key for x in args])
        self.poly = Poly({(self,): 1})

    def __repr__(self) -> str:
        return f"{self.key[1]}({', '.join(map(repr, self.args))})" if self.args else self.key[1]


class Poly:
    """An immutable sum of monomials, each with a non-zero integer coefficient."""

    __slots__ = ("_atoms", "_hash", "_key", "_ordered", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._key: tuple[Any, ...] | None = None
        self._atoms: tuple[Atom, ...] | None = None
        self._ordered: list[tuple[Monomial, int]] | None = None

    @property
    def ordered(self) -> list[tuple[Monomial, int]]:
        """The terms by rising degree. Unlike that of `terms`, this order is reproducible."""
        if self._ordered is None:
            self._ordered = sorted(self.terms.items(), key=lambda term: monomial_key(term[0]))
        return self._ordered

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """The atoms of the terms, in order, without those inside them."""
        if self._atoms is None:
            self._atoms = tuple(sorted({a for m in self.terms for a in m}, key=by_key))
        return self._atoms

    @property
    def key(self) -> tuple[Any, ...]:
        if self._key is None:
            self._key = tuple(sorted([(monomial_key(m), c) for m, c in self.terms.items()]))
        return self._key

    @property
    def depth(self) -> int:
        return max([a.depth for m in self.terms for a in m], default=0)

    @property
    def degree(self) -> int:
        return max([sum([a.degree for a in m]) for m in self.terms], default=0)

    @property
    def size(self) -> int:
        """A measure of the length of the written formula."""
        size = 0
        for m, c in self.terms.items():
            size += not m or abs(c) != 1
            for atom in m:
                size += atom.size
        return size

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def is_constant(self) -> bool:
        return len(self.terms) == (() in self.terms)

    @property
    def atom(self) -> Atom | None:
        """The atom that is the whole polynomial, if there is one."""
        if len(self.terms) == 1:
            [(m, c)] = self.terms.items()
            if c == 1 and len(m) == 1:
                return m[0]
        return None

    def coefficient(self, atom: Atom) -> Poly:
        """The `a` of ``self == a*atom + b``, where `atom` is in no term of `b`."""
        terms = {}
        for m, c in self.terms.items():
            if atom in m:
                at = m.index(atom)
                terms[m[:at] + m[at + 1 :]] = c
        return Poly(terms)

    def plus(self, other: Poly, times: int) -> Poly:
        terms = self.terms.copy()
        for m, c in other.terms.items():
            if total := terms.get(m, 0) + times * c:
                terms[m] = total
            else:
                terms.pop(m, None)
        return Poly(terms)

    def __add__(self, other: Poly | int) -> Poly:
        return self.plus(ONE, other) if isinstance(other, int) else self.plus(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        return self.plus(ONE, -other) if isinstance(other, int) else self.plus(other, -1)

    def __neg__(self) -> Poly:
        return Poly({m: -c for m, c in self.terms.items()})

    def __mul__(self, other: Poly | int) -> Poly:
        if isinstance(other, Poly):
            if self.is_constant:
                self, other = other, self
            if not other.is_constant:
                return collect(
                    (merged(m, n), c * d)
                    for m, c in self.terms.items()
                    for n, d in other.terms.items()
                )
            other = other.offset
        if other in (0, 1):
            return self if other else ZERO
        return Poly({m: c * other for m, c in self.terms.items()})

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __repr__(self) -> str:
        return " + ".join("*".join(map(repr, (c, *m))) for m, c in self.ordered) or "0"


_MOST_TERMS = 64

ZERO = FALSE = Poly({})
ONE = TRUE = Poly({(): 1})

_ATOMS: weakref.WeakValueDictionary[tuple[Any, ...], Atom] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()


def constant(value: int) -> Poly:
    return Poly({(): int(value)}) if value else ZERO


def monomial_key(m: Monomial) -> tuple[Any, ...]:
    return (len(m), *map(by_key, m))


def merged(m: Monomial, n: Monomial) -> Monomial:
    """The product of two monomials."""
    return tuple(sorted(m + n, key=by_key)) if m and n else m or n


def collect(terms: Iterable[tuple[Monomial, int]]) -> Poly:
    """The sum of `terms`."""
    total: dict[Monomial, int] = {}
    for m, c in terms:
        total[m] = total.get(m, 0) + c
    return Poly({m: c for m, c in total.items() if c})


def apply(op: Op, *args: Poly, source: Any = None) -> Poly:
    """`op` of `args`, with constants folded. `source` is a SymPy symbol or function."""
    if op in DIVISIONS:
        x, d = args
        if d == ONE:
            return ZERO if op in REMAINDERS else x
        if d and (not x or (x.is_constant and d.is_constant)):
            return constant(DIVISIONS[op](x.offset, d.offset or 1))
    elif op in RELATIONS:
        if args[0].is_constant and args[1].is_constant:
            return constant(int(RELATIONS[op](args[0].offset, args[1].offset)))
    elif op in ("min", "max", "and", "or"):
        args = _operands(op, args)
        if len(args) == 1:
            return args[0]
    elif op in BITWISE:
        args = _bit_operands(op, args)
        if len(args) == 1:
            return args[0]
    elif op == "2**":
        if args[0].is_constant and 0 <= args[0].offset <= LARGEST_EXPONENT:
            return constant(2 ** args[0].offset)
    elif op == "if":
        if args[0].is_constant or args[1] == args[2]:
            return args[1] if args[0] else args[2]
    elif op == "()" and len(args[0]) < 2:
        return args[0]
    identity = (op, args, source)
    atom = _ATOMS.get(identity)
    if atom is None:
        with _LOCK:
            atom = _ATOMS.setdefault(identity, Atom(op, args, source))
    return atom.poly


def _operands(op: Op, args: tuple[Poly, ...]) -> tuple[Poly, ...]:
    """The operands of an associative and commutative operation: flat, distinct and in order."""
    flat = {y for x in args for y in operands_of(x, op)}
    numbers = [x.offset for x in flat if x.is_constant]
    rest = sorted((x for x in flat if not x.is_constant), key=by_key)
    if op in ("min", "max"):
        return (*rest, constant((min if op == "min" else max)(numbers))) if numbers else (*rest,)
    decisive = int(op == "or")
    return (constant(decisive),) if decisive in numbers else (*rest,) or (constant(1 - decisive),)


def _bit_operands(op: Op, args: tuple[Poly, ...]) -> tuple[Poly, ...]:
    """Flat and in order, with the constants as one. Only ``^`` keeps an operand that repeats."""
    flat = [y for x in args for y in operands_of(x, op)]
    neutral, decisive = {"&": (-1, 0), "|": (0, -1), "^": (0, None)}[op]
    number = functools.reduce(BITWISE[op], (x.offset for x in flat if x.is_constant), neutral)
    rest = sorted((x for x in (flat if op == "^" else set(flat)) if not x.is_constant), key=by_key)
    if number == decisive or not rest or (len(rest) == 2 and rest[0] == rest[1]):
        return (constant(number),)
    return (*rest,) if number == neutral else (*rest, constant(number))


def operands_of(x: Poly, op: str) -> tuple[Poly, ...]:
    """The operands of `x` if its operation is `op`, and else `x` alone."""
    atom = x.atom
    return atom.args if atom and atom.op == op else (x,)


def first_and_rest(atom: Atom) -> tuple[Poly, Poly]:
    """An associative operation, as one of two operands."""
    return atom.args[0], apply(atom.op, *atom.args[1:])


def is_condition(x: Poly) -> bool:
    """Whether it is a comparison or joins some. A constant could be either kind."""
    return x.atom is not None and x.atom.op in CONDITIONS


def at_least_zero(x: Poly) -> Poly:
    """``0 <= x``, the one form of an inequality inside the simplifier."""
    return apply("<=", ZERO, x)


def compare(op: Op, a: Poly, b: Poly) -> Poly:
    """``a op b``, with every term on the right."""
    gap = b - a
    if op in ("<", "<="):
        return at_least_zero(gap - 1 if op == "<" else gap)
    lowest = next((c for m, c in gap.ordered if m), 0)
    return apply(op, ZERO, -gap if lowest < 0 else gap)


def negation(condition: Poly) -> Poly:
    """The opposite of a condition in the form that `compare` gives."""
    atom = condition.atom
    if atom is None:
        return ONE - condition
    if atom.op in ("and", "or"):
        return apply("or" if atom.op == "and" else "and", *map(negation, atom.args))
    if atom.op in ("==", "!="):
        return apply("!=" if atom.op == "==" else "==", *atom.args)
    return at_least_zero(-atom.args[1] - 1)


def opposite(condition: Poly) -> Poly:
    """The opposite of a condition in any form, with the sides of its comparisons kept."""
    atom = condition.atom
    if atom and atom.op in ("<", "<="):
        return apply("<=" if atom.op == "<" else "<", *atom.args[::-1])
    if atom and atom.op in ("and", "or"):
        return apply("or" if atom.op == "and" else "and", *map(opposite, atom.args))
    return negation(condition)


def product(factors: Sequence[Poly]) -> Poly:
    """The product as SymPy keeps it: multiplied out only if it is a number times one sum."""
    symbolic = sum(not x.is_constant for x in factors)
    return math.prod([apply("()", x) for x in factors] if symbolic > 1 else factors, start=ONE)


def rebuild(atom: Atom, args: Iterable[Poly]) -> Poly:
    """The operation of `atom` on other operands."""
    new = tuple(args)
    return atom.poly if new == atom.args else apply(atom.op, *new, source=atom.source)


def substitute(x: Poly, value: Callable[[Atom], Poly]) -> Poly:
    """`x` with each of its own atoms replaced by its `value`.

    A product that would multiply out to a great many terms keeps its sums as factors.
    """
    changed = {a: new for a in x.atoms if (new := value(a)) is not a.poly}
    if not changed:
        return x
    if atom := x.atom:
        return changed[atom]
    terms: list[tuple[Monomial, int]] = []
    for m, c in x.terms.items():
        factors = [changed[a] for a in m if a in changed]
        if not factors:
            terms.append((m, c))
            continue
        if len(m) == 1:
            terms += [(n, c * k) for n, k in factors[0].terms.items()]
            continue
        if len(factors) > 1 and math.prod(map(len, factors)) > max(_MOST_TERMS, *map(len, factors)):
            factors = [apply("()", factor) for factor in factors]
        rest = Poly({tuple(a for a in m if a not in changed): c})
        terms += math.prod(factors, start=rest).terms.items()
    return collect(terms)


def transform(
    x: Poly, replacements: Mapping[Atom, Poly], on_sum: Callable[[Poly], Poly] | None = None
) -> Poly:
    """`x` with atoms replaced at every depth, and `on_sum` applied to every sum, inside out."""
    done = dict(replacements)

    def visit_atom(atom: Atom) -> Poly:
        if not atom.args and atom not in done:
            return atom.poly
        if atom not in done:
            done[atom] = rebuild(atom, [visit(arg) for arg in atom.args])
        return done[atom]

    def visit(y: Poly) -> Poly:
        y = substitute(y, visit_atom)
        return on_sum(y) if on_sum else y

    return visit(x)


def rewrite(x: Poly, change: Callable[[Atom], Poly | None]) -> Poly:
    """`x` with `change` made to each atom, once it is made inside it. None means no change."""
    done: dict[Atom, Poly] = {}

    def visit(atom: Atom) -> Poly:
        if atom not in done:
            new = rebuild(atom, [substitute(arg, visit) for arg in atom.args])
            changed = change(new.atom) if new.atom else None
            done[atom] = new if changed is None else changed
        return done[atom]

    return substitute(x, visit)


def walk(*roots: Poly, opaque: Container[Atom] = ()) -> list[Atom]:
    """Every atom in `roots`, at any depth, each after those inside it, unless it is `opaque`."""
    seen: dict[Atom, None] = {}

    def visit(x: Poly) -> None:
        for atom in x.atoms:
            if atom not in seen:
                for arg in () if atom in opaque else atom.args:
                    visit(arg)
                seen[atom] = None

    for root in roots:
        visit(root)
    return list(seen)
