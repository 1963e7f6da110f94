"""Formulas in C and in Triton, whose divisions round towards zero."""

import functools
import re
from collections.abc import Iterable, Sequence

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, symbols_in
from fusersym.symbolic.conditions import Condition, all_of, less, less_equal
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.hardware import is_cuda_index
from fusersym.symbolic.limits import MAX_PRINTED
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.terms import walk
from fusersym.symbolic.text.printer import Code, Level, Printer

C_HELPERS = {
    "floordiv": "a / b - (a % b != 0 && (a < 0) != (b < 0))",
    "floormod": "a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)",
    "ceildiv": "a / b + (a % b != 0 && (a < 0) == (b < 0))",
    "min": "a < b ? a : b",
    "max": "a < b ? b : a",
}
"""What each function of `a` and `b` that the C style may call must return."""


class _TruncatingPrinter(Printer):
    """Its `context` tells where rounding towards zero is rounding down."""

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

    def truncmod(self, a: Code, b: Code) -> Code:
        return self.quotient(a, "%", b)

    def _rounds_down(self, a: Code, b: Code) -> bool:
        is_known = a.expr is not None and b.expr is not None
        return is_known and self.context.proves(all_of(less_equal(0, a.expr), less(0, b.expr)))


class CPrinter(_TruncatingPrinter):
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

    def symbol(self, symbol: sympy.Symbol) -> Code | str:
        # CUDA's own variables would make every sum and comparison around them unsigned.
        if is_cuda_index(symbol.name) and self._may_go_negative:
            return f"(long long){symbol.name}"
        return self._identifier(symbol.name)

    def integer(self, value: int) -> str:
        if value >= 2**63:
            raise FormulaError(
                f"C has no signed integer as great as {value}; its widest have 64 bits. "
                "Use the Python style, or smaller numbers."
            )
        return str(value)

    def truncdiv(self, a: Code, b: Code) -> Code:
        return self.quotient(a, "/", b)

    def power_of_two(self, exponent: Code) -> str:
        return f"(1LL << {self.enclose(exponent)})"

    def conditional(self, test: Code, a: Code, b: Code) -> Code:
        return Code(f"{test} ? {self.enclose(a, Level.OR)} : {b}", Level.CONDITIONAL)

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

    def _identifier(self, name: str) -> str:
        identifiers = re.fullmatch(r"(?!_[x_A-Z])[A-Za-z_]\w*(\.[A-Za-z]\w*)*", name, re.ASCII)
        if identifiers and self._RESERVED.isdisjoint(name.split(".")):
            return name
        return "_x" + re.sub(r"[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", name)

    @functools.cached_property
    def _may_go_negative(self) -> bool:
        """Whether the formula subtracts, has a wide number, or has a name that may be negative."""
        atoms = walk(root := read(self.value))
        sums = (root, *(x for atom in atoms for x in atom.args))
        signed = (s for s in symbols_in(self.value) if not is_cuda_index(s.name))
        return (
            any(c < 0 for x in sums for c in x.terms.values())
            or any(c >= 2**31 for x in sums for c in x.terms.values())
            or not all(self.context.proves(less_equal(0, s)) for s in signed)
        )


class TritonPrinter(_TruncatingPrinter):
    """Triton. It has no helper that rounds down, so that is written out where it is needed."""

    def symbol(self, symbol: sympy.Symbol) -> Code | str:
        is_index = re.fullmatch(r"tl\.\w+\([\w, ]*\)(\[:(, None)*\])?", symbol.name, re.ASCII)
        return symbol.name if is_index else super().symbol(symbol)

    def div(self, a: Code, b: Code) -> Code:
        if not self._rounds_down(a, b):
            a = Code(f"{self.enclose(a, Level.SUM)} - {self.mod(a, b)}", Level.SUM)
        return self.truncdiv(a, b)

    def mod(self, a: Code, b: Code) -> Code:
        if not self._rounds_down(a, b):
            a = Code(f"{self.truncmod(a, b)} + {self.enclose(b)}", Level.SUM)
        return self.truncmod(a, b)

    def ceildiv(self, a: Code, b: Code) -> Code | str:
        if self._rounds_down(a, b):
            return f"tl.cdiv({a}, {b})"
        negated = Code(f"-{self.enclose(a)}", Level.SUM)
        return Code(f"-{self.enclose(self.div(negated, b))}", Level.SUM)

    def truncdiv(self, a: Code, b: Code) -> Code:
        if len(a.text) > MAX_PRINTED:
            raise FormulaError("The formula is too long to write out. Give ranges for its names.")
        return self.quotient(a, "//", b)

    def min(self, args: Sequence[Code]) -> str:
        return functools.reduce("tl.minimum({}, {})".format, map(str, args))

    def max(self, args: Sequence[Code]) -> str:
        return functools.reduce("tl.maximum({}, {})".format, map(str, args))

    def power_of_two(self, exponent: Code) -> str:
        return f"(1 << {self.enclose(exponent)})"

    def conditional(self, test: Code, a: Code, b: Code) -> str:
        return f"tl.where({test}, {a}, {b})"

    def conjunction(self, args: Sequence[Code]) -> Code | str:
        return self.bitwise("&", args)

    def disjunction(self, args: Sequence[Code]) -> Code | str:
        return self.bitwise("|", args)
