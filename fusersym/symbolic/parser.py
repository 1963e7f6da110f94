"""Formulas from text. The text is parsed, never evaluated, and a mistake is pointed at."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of, negate
from fusersym.symbolic.functions import CeilDiv, Div, Expr, Max, Min, Mod, symbol
from fusersym.symbolic.limits import (
    MAX_DEGREE,
    MAX_DEPTH,
    MAX_DIGITS,
    MAX_LENGTH,
    TOO_DEEP,
    TOO_MANY_DIGITS,
    excess,
)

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
    "^": "Write ** for a power; bitwise operators are not supported",
    "&": "Write 'and' between conditions, or x % 8 for the mask x & 7",
    "|": "Write 'or' between conditions; bitwise operators are not supported",
    "!": "Write 'not' to negate a condition",
    "[": "Subscripts are not supported; use a plain name, or quote one as `shape[0]`",
    "`": "This backquote is never closed",
    ")": "This parenthesis closes nothing",
}
KEYWORDS = frozenset({"and", "or", "not", "True", "False", "true", "false"})
_DIVISIONS = {"ceildiv": CeilDiv, "cdiv": CeilDiv, "floordiv": Div, "floormod": Mod}
_EXTREMA = {"min": Min, "max": Max}

# Binding strengths, as in Python.
_OR, _AND, _NOT, _COMPARE, _SHIFT, _SUM, _PRODUCT, _POWER = range(1, 9)
_LEVELS = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(COMPARISONS, _COMPARE),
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
    parser = _Parser(text, {})
    result = parser.formula(_OR)
    parser.definitions()
    if parser.next.kind != "end":
        parser.unexpected("an operator")
    return _Parser(text, parser.names).formula(_OR) if parser.names else result


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        word = _SYNONYMS.get(match[0], match[0])
        if match.lastgroup != "space":
            yield _Token("sign" if word in KEYWORDS else str(match.lastgroup), word, match.start())
    yield _Token("end", "", len(text.rstrip()))


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, text: str, names: dict[str, Expr]) -> None:
        self.text = text
        self.tokens = _tokens(text)
        self.next = next(self.tokens)
        self.nesting = 0
        self.names = names

    def take(self) -> _Token:
        token, self.next = self.next, next(self.tokens, self.next)
        return token

    def formula(self, weakest: int) -> Expr | Condition:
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

    def join(self, level: int, values: list[Expr], signs: list[_Token]) -> Expr | Condition:
        """Combine a run of operands whose operators all have one `level`."""
        if level <= _AND:
            return (all_of if level == _AND else any_of)(*values)
        links = list(zip(values, signs, values[1:], strict=False))
        if level == _COMPARE:
            return all_of(*(COMPARISONS[sign.text](a, b) for a, sign, b in links))
        if level == _SUM:
            return sympy.Add(values[0], *(b if sign.text == "+" else -b for _, sign, b in links))
        factors = [values[0]]
        for _, sign, b in links:
            if sign.text == "*":
                factors.append(b)
            else:
                factors = [self.binary(sympy.Mul(*factors), sign, b)]
        return self.checked(signs[-1], sympy.Mul(*factors))

    def binary(self, a: Expr, sign: _Token, b: Expr) -> Expr:
        if sign.text in ("//", "%"):
            return self.divide(Div if sign.text == "//" else Mod, sign, a, b)
        if not (b.is_Integer and 0 <= b.p <= MAX_DEGREE):
            self.fail(sign, f"{sign.text} must be followed by a number from 0 to {MAX_DEGREE}")
        if sign.text == ">>":
            return self.divide(Div, sign, a, 2**b)
        return self.checked(sign, a**b if sign.text == "**" else a * 2**b)

    def divide(self, kind: Callable[[Expr, Expr], Expr], at: _Token, a: Expr, b: Expr) -> Expr:
        if b is sympy.S.Zero:
            self.fail(at, "This divides by zero")
        return self.checked(at, kind(a, b))

    def operand(self, weakest: int) -> Expr | Condition:
        token = self.next
        if token.kind == "number":
            return self.number(self.take())
        if token.kind == "name":
            self.take()
            if self.next.text == "(":
                return self.call(token)
            if token.text in self.names:
                return self.names[token.text]
            quoted = token.text.startswith("`")
            return symbol(token.text[1:-1].replace("``", "`") if quoted else token.text)
        if token.text in ("True", "False"):
            return sympy.true if self.take().text == "True" else sympy.false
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

    def parenthesised(self, commas: bool) -> list[Expr | Condition]:
        opening, values = self.next, []
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            self.fail(opening, TOO_DEEP)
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

    def call(self, name: _Token) -> Expr:
        word = name.text.lower()
        if word not in _DIVISIONS and word not in _EXTREMA:
            self.fail(name, "Unknown function; there are ceildiv, min and max. To multiply, use *")
        args = self.parenthesised(commas=True)
        if len(args) < 2 or (word in _DIVISIONS and len(args) > 2):
            self.fail(name, f"{word} takes two operands{' or more' * (word in _EXTREMA)}")
        if word in _DIVISIONS:
            return self.divide(_DIVISIONS[word], name, *args)
        return self.checked(name, _EXTREMA[word](*args))

    def number(self, token: _Token) -> Expr:
        if len(token.text) > MAX_DIGITS:
            self.fail(token, TOO_MANY_DIGITS)
        try:
            return sympy.Integer(int(token.text.rstrip("lL"), 0))
        except ValueError:
            self.fail(token, "This is not a plain integer. To multiply, use *")

    def checked(self, at: _Token, value: Expr) -> Expr:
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
            self.names[name.text] = value

    def check_kind(self, at: _Token, value: Expr | Condition, condition: bool) -> None:
        if isinstance(value, sympy.Expr) == condition:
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
