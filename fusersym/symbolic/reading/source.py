"""The user's text: its tokens, and errors that point into it."""

import ast
import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn, TypeVar

from fusersym.errors import FormulaError
from fusersym.symbolic.limits import MAX_PARENTHESES

Node = TypeVar("Node", bound=ast.AST)

NAME = r"[^\W\d]\w*"
QUOTED = r"`(?:[^`]|``)+`"
BLANK = r"[^\S\n]|[\u200b\ufeff]"
#: What word processors and papers put in place of the signs of a program.
TYPESET = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{DOT OPERATOR}": "*",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
}
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    text: str
    at: int
    """The offset in the user's text."""


@dataclass(frozen=True)
class Source:
    text: str

    def tokens(self, pattern: re.Pattern[str]) -> list[Token]:
        """The kind of each is the name of its group in `pattern`."""
        return [
            Token(str(match.lastgroup), TYPESET.get(match[0], match[0]), match.start())
            for match in pattern.finditer(self.text)
        ]

    def partners(self, tokens: Iterable[Token]) -> dict[int, int]:
        """The position among `tokens` of the bracket that closes each opening one."""
        partners: dict[int, int] = {}
        pending: list[tuple[int, Token]] = []
        for n, token in enumerate(tokens):
            if token.text in _CLOSING:
                pending.append((n, token))
                if len(pending) > MAX_PARENTHESES:
                    self.fail(token.at, f"Parentheses may be nested at most {MAX_PARENTHESES} deep")
            elif token.text in _CLOSING.values():
                if not pending or _CLOSING[pending[-1][1].text] != token.text:
                    self.fail(token.at, f"This {token.text} closes nothing")
                partners[pending.pop()[0]] = n
        if pending:
            self.fail(pending[-1][1].at, f"This {pending[-1][1].text} is never closed")
        return partners

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line(self, at: int) -> int:
        return bisect.bisect_right(self.line_starts, at)

    def place(self, at: int) -> str:
        return f"line {self.line(at)}, column {at - self._line_start(at) + 1}"

    def fail(self, at: int, cause: str) -> NoReturn:
        raise self.error(at, cause)

    def error(self, at: int, cause: str) -> FormulaError:
        """An error that shows the text around `at`, with a caret under it."""
        first = max(at - 50, self._line_start(at))
        line = self.text[first : at + 30].split("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in line)
        return FormulaError(f"{cause} ({self.place(at)}):\n    {shown}\n    {' ' * (at - first)}^")

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1


def placed(node: Node, at: int) -> Node:
    """The node, marked with its offset in the user's text."""
    vars(node)["at"] = at
    return node


def offset(node: ast.AST) -> int:
    return vars(node)["at"]
