"""Formulas for people to read: in Python, C and LaTeX."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from fusersym.attaching import attach
from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, symbols_in
from fusersym.symbolic.conditions import Condition, all_of, less, less_equal
from fusersym.symbolic.functions import AwkwardSymbol, Expr, IntegerFunction
from fusersym.symbolic.limits import MAX_PRINTED
from fusersym.symbolic.names import visible
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.terms import walk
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


C_HELPERS = {
    "floordiv": "a / b - (a % b != 0 && (a < 0) != (b < 0))",
    "floormod": "a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)",
    "ceildiv": "a / b + (a % b != 0 && (a < 0) == (b < 0))",
    "min": "a < b ? a : b",
    "max": "a < b ? b : a",
}
"""What each function of `a` and `b` that the C style may call must return."""

_UNSIGNED = re.compile(r"(threadIdx|blockIdx|blockDim|gridDim)\.[xyz]")
"""CUDA's own variables, which would make every sum and comparison around them unsigned."""


class CPrinter(Printer):
    """C, whose ``/`` and ``%`` round towards zero, so that a negative operand needs a helper."""

    _RESERVED = frozenset(
        """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t
        char32_t char8_t class co_await co_return co_yield compl concept const const_cast consteval
        constexpr constinit continue decltype default delete do double dynamic_cast else enum
        explicit export extern false float for friend goto i386 if inline int linux long mutable
        namespace new noexcept not not_eq NULL nullptr operator or or_eq private protected public
        register reinterpret_cast requires restrict return short signed sizeof static static_assert
        static_cast struct switch template this thread_local throw true try typedef typeid typename
        typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor
        xor_eq""".split()  # noqa: SIM905
    ).union(C_HELPERS)

    def __init__(
        self,
        value: Expr | Condition,
        definitions: Sequence[tuple[sympy.Symbol, Expr]],
        context: Context,
        loop_variables: Iterable[sympy.Symbol] | None,
    ) -> None:
        super().__init__(loop_variables)
        self.value, self.context = value, context
        for name, meaning in definitions:
            self.context = self.context.within(name, meaning, meaning + 1)

    def symbol(self, symbol: sympy.Symbol) -> Code | str:
        if _UNSIGNED.fullmatch(symbol.name) and self._may_go_negative:
            return f"(long long){symbol.name}"
        return self._identifier(symbol.name)

    def integer(self, value: int) -> str:
        if value >= 2**63:
            raise FormulaError(
                f"C has no signed integer as great as {value}; its widest have 64 bits. "
                "Use the Python style, or smaller numbers."
            )
        return str(value)

    def function(self, expr: Expr, args: Sequence[Code]) -> str:
        name = type(expr).__name__
        if not isinstance(expr, AppliedUndef):
            raise FormulaError(f"C has no function {name}. Write it with //, %, min and max.")
        return f"{self._identifier(name)}({', '.join(map(str, args))})"

    def boolean(self, value: bool) -> str:
        return str(int(value))

    def div(self, a: Code, b: Code) -> Code | str:
        return self.quotient(a, "/", b) if self._rounds_down(a, b) else f"floordiv({a}, {b})"

    def mod(self, a: Code, b: Code) -> Code | str:
        return self.quotient(a, "%", b) if self._rounds_down(a, b) else f"floormod({a}, {b})"

    def min(self, args: Sequence[Code]) -> str:
        return functools.reduce("min({}, {})".format, map(str, args))

    def max(self, args: Sequence[Code]) -> str:
        return functools.reduce("max({}, {})".format, map(str, args))

    def conjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, " && ", Level.AND)

    def disjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, " || ", Level.OR)

    def _rounds_down(self, a: Code, b: Code) -> bool:
        return self.context.proves(all_of(less_equal(0, a.expr), less(0, b.expr)))

    def _identifier(self, name: str) -> str:
        identifiers = re.fullmatch(r"(?!_[x_A-Z])[A-Za-z_]\w*(\.[A-Za-z]\w*)*", name, re.ASCII)
        if identifiers and self._RESERVED.isdisjoint(name.split(".")):
            return name
        return "_x" + re.sub(r"[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", name)

    @functools.cached_property
    def _may_go_negative(self) -> bool:
        """Whether the formula subtracts, or has a name or a call that may be negative."""
        atoms = walk(root := read(self.value))
        sums = (root, *(x for atom in atoms for x in atom.args))
        signed = (s for s in symbols_in(self.value) if not _UNSIGNED.fullmatch(s.name))
        return (
            any(c < 0 for x in sums for c in x.terms.values())
            or any(atom.op == "call" for atom in atoms)
            or not all(self.context.proves(less_equal(0, s)) for s in signed)
        )
