"""Formulas from text. The text is parsed, never evaluated, and a mistake is pointed at."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, write
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of, negate
from fusersym.symbolic.functions import Expr, as_sympy, symbol
from fusersym.symbolic.limits import (
    MAX_DEGREE,
    MAX_DIGITS,
    MAX_LENGTH,
    MAX_PARENTHESES,
    TOO_DEEP,
    TOO_MANY_DIGITS,
    excess,
)
from fusersym.symbolic.names import KEYWORDS, unquoted
from fusersym.symbolic.terms import Op, Poly, apply, collect, constant, product

_TOKEN = re.compile(
    r"""(?P<space>  (?:[\s\u200b\ufeff]|\\\r?\n)+ )
      | (?P<number> [0-9][\w.]* | \.[0-9]+ )
      | (?P<name>   [^\W\d]\w*(?:\.[^\W\d]\w*)* | `(?:[^`]|``)+` )
      | (?P<sign>   // | \*\* | << | >> | [<>=!]= | && | \|\| | . )""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {
    "&&": "and",
    "||": "or",
    "true": "True",
    "false": "False",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{DOT OPERATOR}": "*",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
}
_HINTS = {
    "/": "Write // for integer division. It rounds down, where C's / rounds towards zero",
    "=": "Write == to compare",
    "&": "Write 'and' between conditions, or x % 8 for the mask x & 7",
    "|": "Write 'or' between conditions; the only bitwise operator is ^",
    "!": "Write 'not' to negate a condition",
    "[": "Subscripts are not supported; use a plain name, or quote one as `shape[0]`",
    "`": "This backquote is never closed",
    ")": "This parenthesis closes nothing",
}
_FUNCTIONS: dict[str, Op] = {
    "ceildiv": "ceildiv",
    "cdiv": "ceildiv",
    "floordiv": "//",
    "floormod": "%",
    "min": "min",
    "max": "max",
}

# Binding strengths, as in Python.
_OR, _AND, _NOT, _COMPARE, _XOR, _SHIFT, _SUM, _PRODUCT, _POWER = range(1, 10)
_LEVELS = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(COMPARISONS, _COMPARE),
    "^": _XOR,
    **dict.fromkeys(("<<", ">>"), _SHIFT),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "//", "%"), _PRODUCT),
    "**": _POWER,
}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Expr | Condition:
    """The expression or condition that `text` spells."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    try:
        parser = _Parser(text, {})
        result = parser.formula(_OR)
        parser.definitions()
        if parser.next.kind != "end":
            parser.unexpected("an operator")
        if parser.names:
            result = _Parser(text, parser.names).formula(_OR)
        return write(result) if isinstance(result, Poly) else result
    except RecursionError:
        raise FormulaError(f"{TOO_DEEP}.") from None


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        word = _SYNONYMS.get(match[0], match[0])
        if match.lastgroup != "space":
            yield _Token("sign" if word in KEYWORDS else str(match.lastgroup), word, match.start())
    yield _Token("end", "", len(text.rstrip()))


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, text: str, names: dict[str, Poly]) -> None:
        self.text = text
        self.tokens = _tokens(text)
        self.next = next(self.tokens)
        self.nesting = 0
        self.names = names

    def take(self) -> _Token:
        token, self.next = self.next, next(self.tokens, self.next)
        return token

    def formula(self, weakest: int) -> Poly | Condition:
        """Read operands for as long as what joins them binds at least as tightly as `weakest`."""
        start = self.next
        value = self.operand(weakest)
        while (level := _LEVELS.get(self.next.text, 0)) >= weakest:
            starts, values, signs = [start], [value], []
            while _LEVELS.get(self.next.text) == level:
                signs.append(self.take())
                starts.append(self.next)
                if level == _POWER and self.next.text in ("+", "-"):
                    self.fail(self.next, f"** must be followed by a number from 0 to {MAX_DEGREE}")
                values.append(self.formula(level + 1))
                if level == _POWER and self.next.text == "**":
                    self.fail(self.next, "Put parentheses around a power of a power")
            for token, operand in zip(starts, values, strict=True):
                self.check_kind(token, operand, condition=level <= _AND)
            value = self.join(level, values, signs)
        return value

    def join(self, level: int, values: list[Any], signs: list[_Token]) -> Poly | Condition:
        """Combine a run of operands whose operators all have one `level`."""
        if level <= _AND:
            return (all_of if level == _AND else any_of)(*values)
        links = list(zip(values, signs, values[1:], strict=False))
        if level == _COMPARE:
            return all_of(*(COMPARISONS[sign.text](write(a), write(b)) for a, sign, b in links))
        if level == _SUM:
            parts = [values[0], *(b if sign.text == "+" else -b for _, sign, b in links)]
            return self.checked(signs[0], collect(t for part in parts for t in part.terms.items()))
        value, factors = values[0], [values[0]]
        for _, sign, b in links:
            factors = [*factors, b] if sign.text == "*" else [self.binary(value, sign, b)]
            value = self.checked(sign, product(factors))
            factors = factors if len(value) > 1 else [value]
        return value

    def binary(self, a: Poly, sign: _Token, b: Poly) -> Poly:
        if sign.text == "^":
            return apply("^", a, b)
        if sign.text in ("//", "%"):
            return self.divide("//" if sign.text == "//" else "%", sign, a, b)
        if not (b.is_constant and 0 <= b.offset <= MAX_DEGREE):
            self.fail(sign, f"{sign.text} must be followed by a number from 0 to {MAX_DEGREE}")
        if sign.text == ">>":
            return apply("//", a, constant(2**b.offset))
        return product([a] * b.offset) if sign.text == "**" else a * 2**b.offset

    def divide(self, op: Op, at: _Token, a: Poly, b: Poly) -> Poly:
        if not b:
            self.fail(at, "This divides by zero")
        return apply(op, a, b)

    def operand(self, weakest: int) -> Poly | Condition:
        token = self.next
        if token.kind == "number":
            return self.number(self.take())
        if token.kind == "name":
            self.take()
            if self.next.text == "(":
                return self.call(token)
            name = unquoted(token.text)
            return self.names[name] if name in self.names else read(symbol(name))
        if token.text in ("True", "False"):
            return as_sympy(self.take().text == "True")
        if token.text == "(":
            [value] = self.parenthesised(commas=False)
            return value
        if token.text not in ("+", "-", "not"):
            self.unexpected("a number, a name or '('")
        if token.text == "not" and weakest > _NOT:
            self.fail(token, "Put parentheses around this 'not' and its condition")
        signs = [self.take().text]
        while self.next.text in (("not",) if token.text == "not" else ("+", "-")):
            signs.append(self.take().text)
        start, value = self.next, self.formula(_COMPARE if token.text == "not" else _POWER)
        self.check_kind(start, value, condition=token.text == "not")
        if token.text == "not":
            return negate(value) if len(signs) % 2 else value
        return -value if signs.count("-") % 2 else value

    def parenthesised(self, commas: bool) -> list[Poly | Condition]:
        opening, values = self.next, []
        self.nesting += 1
        if self.nesting > MAX_PARENTHESES:
            self.fail(opening, f"Parentheses may be nested at most {MAX_PARENTHESES} deep")
        while self.next is opening or (commas and self.next.text == ","):
            self.take()
            start = self.next
            values.append(self.formula(_OR))
            if commas:
                self.check_kind(start, values[-1], condition=False)
        if self.next.kind == "end":
            self.fail(opening, "This parenthesis is never closed")
        if self.next.text != ")":
            self.unexpected("an operator or ')'")
        self.take()
        self.nesting -= 1
        return values

    def call(self, name: _Token) -> Poly:
        op = _FUNCTIONS.get(name.text.lower())
        if op is None:
            self.fail(name, "Unknown function; there are ceildiv, min and max. To multiply, use *")
        args, extremum = self.parenthesised(commas=True), op in ("min", "max")
        if len(args) < 2 or (len(args) > 2 and not extremum):
            self.fail(name, f"{name.text} takes two operands{' or more' * extremum}")
        return self.checked(name, apply(op, *args) if extremum else self.divide(op, name, *args))

    def number(self, token: _Token) -> Poly:
        if len(token.text) > MAX_DIGITS:
            self.fail(token, TOO_MANY_DIGITS)
        try:
            return self.checked(token, constant(int(token.text.rstrip("lL"), 0)))
        except ValueError:
            self.fail(token, "This is not a plain integer. To multiply, use *")

    def checked(self, at: _Token, value: Poly) -> Poly:
        """`value`, unless the operator `at` has taken it past a limit."""
        if problem := excess(value):
            self.fail(at, problem)
        return value

    def definitions(self) -> None:
        """Read ``where t = 4*i + j, u = t // N``."""
        while self.next.text == ("," if self.names else "where"):
            self.take()
            name = self.take()
            if name.kind != "name" or self.take().text != "=":
                self.fail(name, "Expected a definition such as t = 4*i + j")
            start, value = self.next, self.formula(_OR)
            self.check_kind(start, value, condition=False)
            self.names[unquoted(name.text)] = value

    def check_kind(self, at: _Token, value: Poly | Condition, condition: bool) -> None:
        if isinstance(value, Poly) == condition:
            wanted, found = ("condition", "number") if condition else ("number", "condition")
            self.fail(at, f"Expected a {wanted}, but this is a {found}")

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end of the formula" if self.next.kind == "end" else repr(self.next.text[:20])
        self.fail(self.next, _HINTS.get(self.next.text, f"Expected {wanted}, but found {found}"))

    def fail(self, at: _Token, message: str) -> NoReturn:
        """Raise an error that shows the text around `at`, with a caret under it."""
        first = max(at.start - 50, self.text.rfind("\n", 0, at.start) + 1)
        line = self.text[first : at.start + 30].split("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in line)
        raise FormulaError(f"{message}:\n    {shown}\n    {' ' * (at.start - first)}^")
