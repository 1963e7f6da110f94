"""Formulas as source text. A backend subclasses `Printer` to say how each operation is written."""

from __future__ import annotations

import keyword
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import sympy

from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import CeilDiv, Div, Expr, Max, Min, Mod
from fusersym.symbolic.parser import KEYWORDS


class Level(IntEnum):
    """How tightly a piece of text binds."""

    OR = 1
    AND = 2
    COMPARISON = 3
    SUM = 4
    QUOTIENT = 5
    PRODUCT = 6
    ATOM = 7


@dataclass(frozen=True, slots=True)
class Code:
    """Printed text, with the formula that it stands for if it is the operand of a function."""

    text: str
    level: Level = Level.ATOM
    expr: Expr | None = None

    def __str__(self) -> str:
        return self.text


class Printer:
    """Prints formulas in Python's syntax.

    Each hook takes printed operands. It returns `Code`, or plain text if that never needs
    parentheses, as a name or a call does not. `loop_variables` are the symbols that change from
    one iteration to the next; they decide the grouping of sums, and never the value.
    """

    def __init__(self, loop_variables: Iterable[sympy.Symbol] | None = None) -> None:
        self.loop_variables = None if loop_variables is None else frozenset(loop_variables)

    def print(self, expr: Expr | Condition) -> str:
        """The text of an expression or a condition."""
        return self._code(sympy.sympify(expr, strict=True)).text

    def symbol(self, symbol: sympy.Symbol) -> Code | str:
        name = symbol.name
        plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
        return name if plain and name not in KEYWORDS else f"`{name.replace('`', '``')}`"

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

    def min(self, args: Sequence[Code]) -> Code | str:
        return f"min({', '.join(map(str, args))})"

    def max(self, args: Sequence[Code]) -> Code | str:
        return f"max({', '.join(map(str, args))})"

    def function(self, expr: Expr, args: Sequence[Code]) -> Code | str:
        """A SymPy function that this package does not define."""
        return f"{type(expr).__name__}({', '.join(map(str, args))})"

    def comparison(self, a: Code, sign: str, b: Code) -> Code | str:
        """`sign` is one of ``<``, ``<=``, ``==`` and ``!=``."""
        return Code(f"{a} {sign} {b}", Level.COMPARISON)

    def conjunction(self, args: Sequence[Code]) -> Code | str:
        return Code(" and ".join(self.enclose(arg, Level.AND) for arg in args), Level.AND)

    def disjunction(self, args: Sequence[Code]) -> Code | str:
        return Code(" or ".join(self.enclose(arg, Level.COMPARISON) for arg in args), Level.OR)

    def enclose(self, code: Code, level: Level = Level.ATOM) -> str:
        """The text of `code`, in parentheses if it binds less tightly than `level`."""
        return code.text if code.level >= level else f"({code})"

    def quotient(self, a: Code, sign: str, b: Code) -> Code:
        """``a sign b``, for an operator that binds as division does."""
        return Code(f"{self.enclose(a, Level.QUOTIENT)} {sign} {self.enclose(b)}", Level.QUOTIENT)

    def _code(self, e: Any) -> Code:
        result = self._write(e)
        return Code(result, expr=e) if isinstance(result, str) else replace(result, expr=e)

    def _write(self, e: Any) -> Code | str:
        if e.is_Symbol:
            return self.symbol(e)
        if e is sympy.true or e is sympy.false:
            return self.boolean(bool(e))
        if e.is_Add or e.as_coeff_Mul()[0] < 0 if isinstance(e, sympy.Expr) else False:
            parts = [t.as_coeff_Mul() for t in sympy.Add.make_args(e)]
            parts.sort(key=lambda p: (bool(p[0] < 0), p[1] == 1, len(p[1].args) == 0, -abs(p[0])))
            text = ""
            for c, rest in parts:
                code = self._code(abs(c) * rest)
                if text:
                    text += f" {'-' if c < 0 else '+'} {self.enclose(code, Level.QUOTIENT)}"
                else:
                    text = f"-{self.enclose(code, Level.PRODUCT)}" if c < 0 else code.text
            return Code(text, Level.SUM)
        if e.is_Integer:
            return self.integer(int(e))
        if e.is_Pow:
            return self.product([self._code(e.base)] * int(e.exp))
        args = [self._code(arg) for arg in e.args]
        if e.is_Relational:
            if e.rel_op in (">", ">="):
                return self.comparison(args[1], e.rel_op.replace(">", "<"), args[0])
            return self.comparison(args[0], e.rel_op, args[1])
        if type(e) in (Div, Mod, CeilDiv):
            return {Div: self.div, Mod: self.mod, CeilDiv: self.ceildiv}[type(e)](*args)
        hooks = {Min: self.min, Max: self.max, sympy.Mul: self.product}
        hooks |= {sympy.And: self.conjunction, sympy.Or: self.disjunction}
        return hooks[type(e)](args) if type(e) in hooks else self.function(e, args)
