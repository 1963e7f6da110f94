"""Formulas for people to read: in Python, C and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy

from fusersym.attaching import attach
from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.c_style import CPrinter
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import AwkwardSymbol, Expr, IntegerFunction
from fusersym.symbolic.limits import MAX_PRINTED
from fusersym.symbolic.names import visible
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.text.naming import name_subexpressions
from fusersym.symbolic.text.printer import Code, Level, Printer

STYLES = ("python", "c", "latex")


def formula(
    expr: Any,
    style: str = "python",
    *,
    named: bool = False,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
) -> str:
    """An expression or a condition as text, in the `style` ``python``, ``c`` or ``latex``.

    With `named`, each repeated subexpression is written once: ``t + t // N where t = 4*i + j``.
    `ranges` and `facts` are as for `simplify`. They tell which names are loop variables, and let
    the C style use ``/`` and ``%`` where those are proved to round down.
    """
    # With no ranges nothing is known, not even that a name is a size.
    value, context = pose(expr, ranges, facts, sizes=ranges is not None)
    return written(value, context, style, named=named)


def written(value: Expr | Condition, context: Context, style: str, *, named: bool) -> str:
    """`formula`, for a value whose context is at hand."""
    if style not in STYLES:
        raise FormulaError(f"Unknown style {style!r}; choose from {', '.join(STYLES)}.")
    loops = [v for v, bounds in context.ranges.items() if bounds != (None, None)] or None
    definitions, [short] = name_subexpressions([value], None, loops) if named else ([], [value])
    if read(short).size > MAX_PRINTED:
        raise FormulaError("The formula is too long to write out. Pass named=True.")
    loops = loops and loops + [name for name, _ in definitions]

    printer = LatexPrinter(loops) if style == "latex" else Printer(loops)
    if style == "c":
        printer = CPrinter(value, definitions, context, loops)
    text = printer.print(short)
    lines = [f"{printer.print(name)} = {printer.print(meaning)}" for name, meaning in definitions]
    if style == "c":
        return "".join(f"const long long {line};\n" for line in lines) + text
    where, comma = (r" \quad \text{where } ", r",\; ") if style == "latex" else (" where ", ", ")
    return text + where + comma.join(lines) if lines else text


@attach(AwkwardSymbol)
class _SympyName:
    def _sympystr(self, printer: Any) -> str:
        return formula(self)

    def _latex(self, printer: Any) -> str:
        return formula(self, "latex")


@attach(AwkwardSymbol, IntegerFunction)
class _SympyC:
    def _ccode(self, printer: Any) -> str:
        text = formula(self, "c")
        return text if isinstance(self, AwkwardSymbol) else f"({text})"

    _cxxcode = _ccode


class LatexPrinter(Printer):
    """LaTeX for math mode, with floor and ceiling brackets."""

    def symbol(self, symbol: sympy.Symbol) -> str:
        if match := re.fullmatch(r"([A-Za-z]+|[^\W\d_])([0-9]*)", symbol.name):
            stem, number = match.groups()
            stem = stem if len(stem) == 1 else rf"\mathit{{{stem}}}"
            return f"{stem}_{{{number}}}" if number else stem
        text = "".join(_TEXT.get(c, c) for c in visible(symbol.name))
        return rf"\text{{{text}}}"

    def boolean(self, value: bool) -> str:
        return rf"\mathrm{{{str(value).lower()}}}"

    def product(self, factors: Sequence[Code]) -> Code:
        return Code(r" \, ".join(self.enclose(f, Level.PRODUCT) for f in factors), Level.PRODUCT)

    def div(self, a: Code, b: Code) -> str:
        return rf"\left\lfloor \frac{{{a}}}{{{b}}} \right\rfloor"

    def mod(self, a: Code, b: Code) -> Code:
        return Code(rf"{self.enclose(a)} \bmod {self.enclose(b)}", Level.SUM)

    def ceildiv(self, a: Code, b: Code) -> str:
        return rf"\left\lceil \frac{{{a}}}{{{b}}} \right\rceil"

    def xor(self, a: Code, b: Code) -> Code:
        return Code(rf"{self.enclose(a)} \oplus {self.enclose(b)}", Level.XOR)

    def min(self, args: Sequence[Code]) -> str:
        return rf"\min\left({', '.join(map(str, args))}\right)"

    def max(self, args: Sequence[Code]) -> str:
        return rf"\max\left({', '.join(map(str, args))}\right)"

    def comparison(self, a: Code, sign: str, b: Code) -> Code:
        sign = {"<": "<", "<=": r"\le", "==": "=", "!=": r"\ne"}[sign]
        return Code(f"{a} {sign} {b}", Level.COMPARISON)

    def conjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, r" \;\land\; ", Level.AND)

    def disjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, r" \;\lor\; ", Level.OR)

    def enclose(self, code: Code, level: Level = Level.ATOM) -> str:
        return code.text if code.level >= level else rf"\left({code}\right)"


_TEXT = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
