"""Formulas as source text. A backend subclasses `Printer` to say how each operation is written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import sympy

from fusersym.symbolic.bridge import read, write
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import Expr, as_sympy
from fusersym.symbolic.loops import Loops, guess_loops
from fusersym.symbolic.names import quoted
from fusersym.symbolic.terms import ONE, Atom, Monomial, Poly, apply
from fusersym.symbolic.text.spelling import Spelling


class Level(IntEnum):
    """How tightly a piece of text binds."""

    CONDITIONAL = 0
    OR = 1
    AND = 2
    COMPARISON = 3
    BITWISE = 4
    SUM = 5
    QUOTIENT = 6
    PRODUCT = 7
    ATOM = 8


@dataclass(frozen=True, slots=True)
class Code:
    """Printed text, and how tightly it binds."""

    text: str
    level: Level = Level.ATOM
    _operand: Poly | None = field(default=None, repr=False)

    @property
    def expr(self) -> Expr | None:
        """The formula that the text stands for, if it is an operand of a function or comparison."""
        return None if self._operand is None else write(self._operand)

    def __str__(self) -> str:
        return self.text


class Printer:
    """Prints formulas in Python's syntax.

    Each hook takes printed operands. It returns `Code`, or plain text if that never needs
    parentheses, as a name or a call does not. `loop_variables` are the symbols that change from
    one iteration to the next; they decide the grouping of sums, and never the value. Without
    them, every name but a size is taken for one.
    """

    def __init__(self, loop_variables: Iterable[sympy.Symbol] | None = None) -> None:
        self.loop_variables = None if loop_variables is None else frozenset(loop_variables)

    def print(self, expr: Expr | Condition) -> str:
        """The text of an expression or a condition."""
        formula = as_sympy(expr)
        x = read(formula)
        if x.is_constant and not isinstance(formula, sympy.Expr):
            return str(self.boolean(bool(x)))
        return _Writer(self, x, guess_loops([x], self.loop_variables)).sum(x).text

    def symbol(self, symbol: sympy.Symbol) -> Code | str:
        return quoted(symbol.name)

    def integer(self, value: int) -> Code | str:
        """A literal, which is never negative."""
        return str(value)

    def boolean(self, value: bool) -> Code | str:
        return str(value)

    def product(self, factors: Sequence[Code]) -> Code | str:
        return Code("*".join(self.enclose(f, Level.PRODUCT) for f in factors), Level.PRODUCT)

    def div(self, a: Code, b: Code) -> Code | str:
        return self.quotient(a, "//", b)

    def mod(self, a: Code, b: Code) -> Code | str:
        return self.quotient(a, "%", b)

    def ceildiv(self, a: Code, b: Code) -> Code | str:
        return f"ceildiv({a}, {b})"

    def truncdiv(self, a: Code, b: Code) -> Code | str:
        return f"truncdiv({a}, {b})"

    def truncmod(self, a: Code, b: Code) -> Code | str:
        return f"truncmod({a}, {b})"

    def bitwise(self, sign: str, args: Sequence[Code]) -> Code | str:
        """`sign` is one of ``&``, ``|`` and ``^``."""
        return Code(f" {sign} ".join(map(self.enclose, args)), Level.BITWISE)

    def power_of_two(self, exponent: Code) -> Code | str:
        return f"2**{self.enclose(exponent)}"

    def conditional(self, test: Code, a: Code, b: Code) -> Code | str:
        return Code(f"{self.enclose(a, Level.OR)} if {test} else {b}", Level.CONDITIONAL)

    def min(self, args: Sequence[Code]) -> Code | str:
        return f"min({', '.join(map(str, args))})"

    def max(self, args: Sequence[Code]) -> Code | str:
        return f"max({', '.join(map(str, args))})"

    def function(self, expr: Expr, args: Sequence[Code]) -> Code | str:
        """A SymPy function that this package does not define."""
        return f"{type(expr).__name__}({', '.join(map(str, args))})"

    def comparison(self, a: Code, sign: str, b: Code) -> Code | str:
        """`sign` is one of ``<``, ``<=``, ``==`` and ``!=``."""
        left, right = self.enclose(a, Level.SUM), self.enclose(b, Level.SUM)  # C's ^ binds weakly
        return Code(f"{left} {sign} {right}", Level.COMPARISON)

    def conjunction(self, args: Sequence[Code]) -> Code | str:
        return self.chain(args, " and ", Level.AND)

    def disjunction(self, args: Sequence[Code]) -> Code | str:
        return self.chain(args, " or ", Level.OR)

    def chain(self, conditions: Sequence[Code], word: str, level: Level) -> Code:
        """`conditions` with `word` between them."""
        return Code(word.join(self.enclose(c, Level.COMPARISON) for c in conditions), level)

    def enclose(self, code: Code, level: Level = Level.ATOM) -> str:
        """The text of `code`, in parentheses if it binds less tightly than `level`."""
        return code.text if code.level >= level else f"({code})"

    def quotient(self, a: Code, sign: str, b: Code) -> Code:
        """``a sign b``, for an operator that binds as division does."""
        return Code(f"{self.enclose(a, Level.QUOTIENT)} {sign} {self.enclose(b)}", Level.QUOTIENT)


class _Writer:
    """Lays out one formula, and calls a printer's hooks for its parts."""

    def __init__(self, printer: Printer, x: Poly, loops: Loops) -> None:
        self.printer, self.loops = printer, loops
        self.sums = Spelling([x], loops).sums
        self.written: dict[Atom, Code] = {}

    def sum(self, x: Poly) -> Code:
        terms = self.terms(x)
        if not terms:
            return _code(self.printer.integer(0))
        lead = next((n for n, (negative, _) in enumerate(terms) if not negative), 0)
        negative, first = terms.pop(lead)
        if not terms and not negative:
            return first
        enclose = self.printer.enclose
        text = f"-{enclose(first, Level.PRODUCT)}" if negative else enclose(first, Level.QUOTIENT)
        for negative, code in terms:
            text += f" {'-' if negative else '+'} {enclose(code, Level.QUOTIENT)}"
        return Code(text, Level.SUM)

    def terms(self, x: Poly) -> list[tuple[bool, Code]]:
        """Whether each term is subtracted, and its text: the greatest strides first."""
        varying = dict(self.sums.get(x) or self.loops.linear(x))
        fixed = varying.pop((), Poly({}))
        terms = []
        for m, c in sorted(varying.items(), key=_stride):
            if c == ONE and len(m) == 1 and m[0].op == "()":
                terms += self.terms(m[0].args[0])
            elif len(c) == 1:
                [(scale, k)] = c.ordered
                terms.append(self.term(k, scale + m))
            else:
                factors = [self.sum(c), *map(self.atom, m)]
                terms.append((False, _code(self.printer.product(factors))))
        return terms + self.invariant_terms(fixed, alone=not terms)

    def invariant_terms(self, x: Poly, alone: bool) -> list[tuple[bool, Code]]:
        """If they are `alone` and have one coefficient, they share it, as in ``4*(M + N)``."""
        ordered = sorted(x.ordered, key=lambda term: -len(term[0]))
        scales = {abs(k) for m, k in ordered if m}
        if not alone or len(x) - bool(x.offset) < 2 or len(scales) > 1 or (k := scales.pop()) == 1:
            return [self.term(k, m) for m, k in ordered]
        sign = 1 if any(c > 0 for m, c in ordered if m) else -1
        group = apply("()", Poly({m: sign * c // k for m, c in ordered if m})).atoms
        return [self.term(sign * k, group), *([self.term(x.offset, ())] if x.offset else [])]

    def term(self, k: int, m: Monomial) -> tuple[bool, Code]:
        factors = [_code(self.printer.integer(abs(k)))] if abs(k) != 1 or not m else []
        factors += map(self.atom, m)
        return k < 0, factors[0] if len(factors) == 1 else _code(self.printer.product(factors))

    def atom(self, atom: Atom) -> Code:
        if atom not in self.written:
            operands = list(atom.args)
            if atom.op == "and":  # the simplest first, and a lower bound before an upper
                operands.sort(key=lambda x: (x.depth, self.loops.moves(x.atoms[0].args[0])))
            codes = [(self.sum(x), x) for x in operands]
            args = [Code(code.text, code.level, x) for code, x in codes]
            self.written[atom] = _code(self.operation(atom, args))
        return self.written[atom]

    def operation(self, atom: Atom, args: list[Code]) -> Code | str:
        printer = self.printer
        match atom.op:
            case "symbol":
                return printer.symbol(atom.source)
            case "call":
                return printer.function(write(atom.poly), args)
            case "()":
                return args[0]
            case "//" | "/":
                return printer.div(*args)
            case "%":
                return printer.mod(*args)
            case "ceildiv":
                return printer.ceildiv(*args)
            case "truncdiv":
                return printer.truncdiv(*args)
            case "truncmod":
                return printer.truncmod(*args)
            case "&" | "|" | "^":
                return printer.bitwise(atom.op, args)
            case "2**":
                return printer.power_of_two(*args)
            case "if":
                return printer.conditional(*args)
            case "min":
                return printer.min(args)
            case "max":
                return printer.max(args)
            case "<" | "<=" | "==" | "!=":
                return printer.comparison(args[0], atom.op, args[1])
            case "and":
                return printer.conjunction(args)
            case "or":
                return printer.disjunction(args)


def _code(result: Code | str) -> Code:
    return Code(result) if isinstance(result, str) else result


def _stride(term: tuple[Monomial, Poly]) -> tuple[Any, ...]:
    m, c = term
    scale, k = c.ordered[-1]
    return len(c) == 1 and k < 0, -len(scale), -abs(k), m[0].op != "()"
