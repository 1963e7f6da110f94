"""Division, extrema, bit operations and conditionals as SymPy functions, with Python's meaning.

SymPy's own ``floor`` and ``Mod`` rewrite their arguments as they are built, slowly and at times
wrongly. These fold constants and nothing more; all reasoning is left to the simplifier.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

import sympy
import sympy.tensor.tensor  # SymPy would load this in its first sum, and so in a first call.
from sympy.printing.precedence import PRECEDENCE

from fusersym.errors import FormulaError
from fusersym.symbolic.names import quoted
from fusersym.symbolic.terms import DIVISIONS, LARGEST_EXPONENT

Expr: TypeAlias = sympy.Expr


@functools.lru_cache(maxsize=4096)
def symbol(name: str) -> sympy.Symbol:
    """The integer symbol called `name`: a size, a stride or a loop variable."""
    if not isinstance(name, str) or not name:
        raise FormulaError(f"A symbol's name must be non-empty text, not {name!r}.")
    return (sympy.Symbol if quoted(name) == name else AwkwardSymbol)(name, integer=True)


def size_symbol(name: str) -> sympy.Symbol:
    """The symbol for a size called `name`, which `is_size` will know for one."""
    if is_size(plain := symbol(name)):
        return plain
    return (_SizeSymbol if quoted(name) == name else _AwkwardSizeSymbol)(name, integer=True)


def is_size(name: sympy.Symbol) -> bool:
    """Whether the symbol begins with a capital, as sizes do by custom, or was made as a size."""
    return name.name[:1].isupper() or isinstance(name, _SizeSymbol)


class _SizeSymbol(sympy.Symbol):
    """A size whose name does not show it. SymPy keeps the class through all that it does."""


class AwkwardSymbol(sympy.Symbol):
    """SymPy's printers, which notebooks use, would let such a name pass for markup or a formula."""


class _AwkwardSizeSymbol(AwkwardSymbol, _SizeSymbol):
    """Both at once."""


def as_sympy(value: Any) -> Expr:
    """An integer, or anything that stands for a SymPy object, as that object."""
    return value if isinstance(value, sympy.Basic) else sympy.sympify(value, strict=True)


class IntegerFunction(sympy.Function):
    """An integer-valued function that SymPy treats as opaque, and prints as we tell it to."""

    is_integer = True
    is_commutative = True

    def python(self, args: list[str]) -> str:
        """Python source for this function of the parenthesised `args`."""
        raise NotImplementedError

    def _pythoncode(self, printer: Any) -> str:
        return f"({self.python([f'({printer._print(arg)})' for arg in self.args])})"

    _lambdacode = _mpmathcode = _cupycode = _jaxcode = _pythoncode

    def _numpycode(self, printer: Any) -> str:
        return self._pythoncode(printer)

    def _sympystr(self, printer: Any) -> str:
        # SymPy goes by precedence, and so would print n - 2*(x % 4) without its parentheses.
        text = self.python([printer.parenthesize(arg, PRECEDENCE["Mul"]) for arg in self.args])
        return text if printer._print_level == 1 else f"({text})"

    def _eval_evalf(self, precision: int) -> None:
        """Stop SymPy from looking for an mpmath function of the same name."""


class Division(IntegerFunction):
    """A function of a dividend and a divisor."""

    nargs = 2
    operator: ClassVar[str]

    def __new__(cls, dividend: Any, divisor: Any, **options: Any) -> Expr:
        x, d = as_sympy(dividend), as_sympy(divisor)
        if d is sympy.S.Zero:
            raise FormulaError(f"Cannot divide {x} by zero.")
        if x.is_Rational and d.is_Rational:
            return as_sympy(cls.fold(x, d))
        if x is sympy.S.Zero or d is sympy.S.One:
            return sympy.S.Zero if issubclass(cls, Mod | TruncMod) else x
        return sympy.Expr.__new__(cls, x, d)

    @staticmethod
    def fold(x: Any, d: Any) -> Any:
        """The value for numbers."""
        raise NotImplementedError

    def python(self, args: list[str]) -> str:
        return f" {self.operator} ".join(args)


class Div(Division):
    """``x // d``: the quotient, rounded down."""

    operator = "//"

    @staticmethod
    def fold(x: Any, d: Any) -> Any:
        return x // d

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        x, d = map(printer._print, self.args)
        return _raised(rf"\left\lfloor \frac{{{x}}}{{{d}}} \right\rfloor", exp)


class Mod(Division):
    """``x % d``: the remainder, which has the sign of `d`."""

    operator = "%"
    precedence = PRECEDENCE["Func"]

    @staticmethod
    def fold(x: Any, d: Any) -> Any:
        return x % d

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        x, d = (_latex_operand(printer, arg) for arg in self.args)
        return _latex_infix(printer, rf"{x} \bmod {d}", exp)


class CeilDiv(Division):
    """``ceildiv(x, d)``: the quotient, rounded up."""

    @staticmethod
    def fold(x: Any, d: Any) -> Any:
        return -(-x // d)

    def python(self, args: list[str]) -> str:
        return f"-(-{args[0]} // {args[1]})"

    def _sympystr(self, printer: Any) -> str:
        return f"ceildiv({printer.stringify(self.args, ', ')})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        x, d = map(printer._print, self.args)
        return _raised(rf"\left\lceil \frac{{{x}}}{{{d}}} \right\rceil", exp)


class _Truncating(Division):
    """As C and Triton divide: the quotient is rounded towards zero."""

    word: ClassVar[str]

    @classmethod
    def fold(cls, x: Any, d: Any) -> Any:
        return DIVISIONS[cls.word](x.p * d.q, x.q * d.p)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.word}({printer.stringify(self.args, ', ')})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        operands = ", ".join(map(printer._print, self.args))
        return _raised(rf"\operatorname{{{self.word}}}\left({operands}\right)", exp)


class TruncDiv(_Truncating):
    """``truncdiv(x, d)``: C's ``x / d``."""

    word = "truncdiv"

    def python(self, args: list[str]) -> str:
        x, d = args
        return f"{x} // {d} + (({x} % {d} != 0) & (({x} < 0) != ({d} < 0)))"


class TruncMod(_Truncating):
    """``truncmod(x, d)``: C's ``x % d``, which has the sign of `x`."""

    word = "truncmod"

    def python(self, args: list[str]) -> str:
        x, d = args
        return f"{x} - {d} * ({TruncDiv.python(self, args)})"


class Extremum(IntegerFunction):
    """The least or the greatest of any number of operands."""

    word: ClassVar[str]
    pick: ClassVar[Callable[[Iterable[Any]], Any]]

    def __new__(cls, *operands: Any, **options: Any) -> Expr:
        if not operands:
            raise FormulaError(f"{cls.word} needs at least one operand.")
        flat = {
            inner
            for operand in map(as_sympy, operands)
            for inner in (operand.args if type(operand) is cls else (operand,))
        }
        numbers = [x for x in flat if x.is_Number]
        args = sorted(flat.difference(numbers), key=functools.cmp_to_key(sympy.Basic.compare))
        args += [cls.pick(numbers)] if numbers else []
        return args[0] if len(args) == 1 else sympy.Expr.__new__(cls, *args)

    def python(self, args: list[str]) -> str:
        return f"{self.word}({', '.join(args)})"

    def _numpycode(self, printer: Any) -> str:
        ufunc = printer._module_format(f"numpy.{self.word}imum")
        return functools.reduce(lambda a, b: f"{ufunc}({a}, {b})", map(printer._print, self.args))

    def _sympystr(self, printer: Any) -> str:
        return self.python([printer._print(arg) for arg in self.args])

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return _raised(
            rf"\{self.word}\left({', '.join(map(printer._print, self.args))}\right)", exp
        )


class Min(Extremum):
    """``min(a, b, ...)``."""

    word = "min"
    pick = min


class Max(Extremum):
    """``max(a, b, ...)``."""

    word = "max"
    pick = max


class Bitwise(IntegerFunction):
    """An operation on each pair of bits, in two's complement."""

    nargs = 2
    sign: ClassVar[str]
    latex: ClassVar[str]
    neutral: ClassVar[int]
    fold: ClassVar[Callable[[int, int], int]]

    def __new__(cls, left: Any, right: Any, **options: Any) -> Expr:
        x, y = as_sympy(left), as_sympy(right)
        if x.is_Integer and y.is_Integer:
            return sympy.Integer(cls.fold(x.p, y.p))
        if cls.neutral in (x, y):
            return x + y - cls.neutral
        if x == y:
            return sympy.S.Zero if issubclass(cls, Xor) else x
        return sympy.Expr.__new__(cls, x, y)

    def python(self, args: list[str]) -> str:
        return f" {self.sign} ".join(args)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        x, y = (_latex_operand(printer, arg) for arg in self.args)
        return _latex_infix(printer, f"{x} {self.latex} {y}", exp)


class BitAnd(Bitwise):
    """``x & y``."""

    sign, latex, neutral, fold = "&", r"\mathbin{\&}", -1, operator.and_


class BitOr(Bitwise):
    """``x | y``."""

    sign, latex, neutral, fold = "|", r"\mathbin{|}", 0, operator.or_


class Xor(Bitwise):
    """``x ^ y``."""

    sign, latex, neutral, fold = "^", r"\oplus", 0, operator.xor


class PowerOfTwo(IntegerFunction):
    """``2**k``, of which shifts are made. It has no value where `k` is negative."""

    nargs = 1

    def __new__(cls, exponent: Any, **options: Any) -> Expr:
        k = as_sympy(exponent)
        if k.is_Integer and 0 <= k.p <= LARGEST_EXPONENT:
            return sympy.Integer(2**k.p)
        return sympy.Expr.__new__(cls, k)

    def python(self, args: list[str]) -> str:
        return f"1 << {args[0]}"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return _raised(f"2^{{{printer._print(self.args[0])}}}", exp)


class Select(IntegerFunction):
    """``a if condition else b``. Only the one that is chosen needs to have a value."""

    nargs = 3

    def __new__(cls, condition: Any, a: Any, b: Any, **options: Any) -> Expr:
        condition, a, b = as_sympy(condition), as_sympy(a), as_sympy(b)
        if condition is sympy.false:
            return b
        return a if condition is sympy.true or a == b else sympy.Expr.__new__(cls, condition, a, b)

    def python(self, args: list[str]) -> str:
        return f"{args[1]} if {args[0]} else {args[2]}"

    def _numpycode(self, printer: Any) -> str:
        return f"{printer._module_format('numpy.where')}({printer.stringify(self.args, ', ')})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        condition, a, b = map(printer._print, self.args)
        rows = rf"{a} & \text{{if }} {condition} \\ {b} & \text{{otherwise}}"
        return _raised(rf"\left(\begin{{cases}} {rows} \end{{cases}}\right)", exp)


def _latex_operand(printer: Any, arg: Expr) -> str:
    return printer._print(arg) if arg.is_Atom else rf"\left({printer._print(arg)}\right)"


def _latex_infix(printer: Any, text: str, exp: str | None) -> str:
    return _raised(rf"\left({text}\right)", exp) if exp or printer._print_level > 1 else text


def _raised(base: str, exponent: str | None) -> str:
    return base if exponent is None else f"{{{base}}}^{{{exponent}}}"
