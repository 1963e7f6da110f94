"""Formulas in LaTeX."""

import re
from collections.abc import Sequence

import sympy

from fusersym.symbolic.functions import BitAnd, BitOr, Xor
from fusersym.symbolic.names import visible
from fusersym.symbolic.text.printer import Code, Level, Printer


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

    def truncdiv(self, a: Code, b: Code) -> str:
        return rf"\operatorname{{truncdiv}}\left({a}, {b}\right)"

    def truncmod(self, a: Code, b: Code) -> str:
        return rf"\operatorname{{truncmod}}\left({a}, {b}\right)"

    def bitwise(self, sign: str, args: Sequence[Code]) -> Code | str:
        return super().bitwise(next(x.latex for x in (BitAnd, BitOr, Xor) if x.sign == sign), args)

    def power_of_two(self, exponent: Code) -> str:
        return f"2^{{{exponent}}}"

    def conditional(self, test: Code, a: Code, b: Code) -> Code:
        rows = rf"{a} & \text{{if }} {test} \\ {b} & \text{{otherwise}}"
        return Code(rf"\begin{{cases}} {rows} \end{{cases}}", Level.CONDITIONAL)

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
