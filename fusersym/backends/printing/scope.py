"""The names in a kernel's source, and the formulas over them."""

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from sympy import Dummy, Symbol

from fusersym.backends import language
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES
from fusersym.kernel_ir import Program, UDiv, UMod, symbols_defined, symbols_used
from fusersym.symbolic import Code, Expr, Printer

# Names that the writers spell out themselves.
_FIXED = "backwards cuda first fused last report scratch shared thread workspace"


_LONGEST = 40


class Identifiers:
    """Gives each thing one identifier, which nothing else has. A user's name is only a hint."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist}
        self._suffixes: dict[str, int] = {}
        self._given: dict[Hashable, str] = {}

    def __call__(self, thing: Hashable, hint: str) -> str:
        if thing not in self._given:
            name = stem = _identifier(hint)
            while name in self._taken:
                self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
                name = f"{stem}_{self._suffixes[stem]}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]


def _identifier(text: str) -> str:
    """The ASCII words of ``text``, with Greek letters spelled out and accents dropped."""
    letters = unicodedata.normalize("NFKD", text[:_LONGEST])
    name = "_".join(re.findall("[A-Za-z0-9]+", "".join(map(_spell, letters))))
    return name if name[:1].isalpha() else f"v{name}"


def _spell(character: str) -> str:
    if greek := re.match(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(character, "")):
        return greek[2].title() if greek[1] == "CAPITAL" else greek[2].lower()
    return "" if unicodedata.combining(character) else character


class Passing(Enum):
    """How a number reaches the kernel. The value is its annotation in the source."""

    INDEX = "Index"
    DIVISOR = "Divisor"
    WIDE = "int64"


class HostValue(NamedTuple):
    """A parameter that is a formula in the program's sizes and derived symbols."""

    formula: Expr
    passing: Passing


class Scope(Printer):
    """Prints indices, and records the imports and the parameters that the text comes to need."""

    def __init__(self, program: Program) -> None:
        self.known = {size: size for size in program.sizes}
        self.known |= {let.symbol: let.value for let in program.derived}
        free = symbols_used(program.body)
        self.hardware = dict(zip(BLOCK_TYPES + THREAD_TYPES, program.hardware, strict=True))
        self.hardware_read = {kind for kind, index in self.hardware.items() if index in free}
        super().__init__(symbols_defined(program.body) | set(program.hardware))

        self.name = Identifiers([*language.NAMES, *_FIXED.split()])
        self.imports: set[str] = set()
        self.parameters: dict[Hashable, tuple[str, HostValue]] = {}
        self._derived: dict[Expr, Symbol] = {}
        for kind, index in self.hardware.items():
            self.name(index, kind.value)

    def use(self, name: str) -> str:
        """A name from the kernel language."""
        self.imports.add(name)
        return name

    def call(self, function: str, *operands: object) -> str:
        return f"{self.use(function)}({', '.join(map(str, operands))})"

    def on_host(self, formula: Expr, hint: str) -> Expr:
        """A literal or a symbol that stands for an index which the host computes."""
        if formula.is_Atom:
            return formula
        derived = self._derived.setdefault(formula, Dummy(hint, integer=True))
        self.known[derived] = formula
        return derived

    def wide(self, formula: Expr, hint: str) -> str:
        """A literal or a parameter for a number that may not fit the index width."""
        if formula.is_Integer:
            return str(formula)
        key = formula, hint
        self.parameters[key] = self.name(key, hint), HostValue(formula, Passing.WIDE)
        return self.name(key, hint)

    def symbol(self, symbol: Symbol) -> str:
        name = self.name(symbol, symbol.name)
        if symbol in self.known:
            self.parameters.setdefault(symbol, (name, HostValue(self.known[symbol], Passing.INDEX)))
        return name

    def function(self, expr: Expr, args: Sequence[Code]) -> Code:
        divisor = expr.args[1]
        if divisor in self.known:
            self.parameters[divisor] = args[1].text, HostValue(self.known[divisor], Passing.DIVISOR)
        return self.quotient(args[0], {UDiv: "//", UMod: "%"}[type(expr)], args[1])

    def div(self, a: Code, b: Code) -> str:
        return self.call("div", a, b)

    def mod(self, a: Code, b: Code) -> str:
        return self.call("mod", a, b)

    def ceildiv(self, a: Code, b: Code) -> str:
        return self.call("ceildiv", a, b)

    def min(self, args: Sequence[Code]) -> str:
        return self.call("least", *args)

    def max(self, args: Sequence[Code]) -> str:
        return self.call("greatest", *args)


class Comments(Printer):
    """Prints a formula for a comment: by the same names, but asking nothing of the host."""

    def __init__(self, name: Identifiers) -> None:
        super().__init__()
        self.name = name

    def symbol(self, symbol: Symbol) -> str:
        return self.name(symbol, symbol.name)

    def function(self, expr: Expr, args: Sequence[Code]) -> Code:
        return self.quotient(args[0], {UDiv: "//", UMod: "%"}[type(expr)], args[1])
