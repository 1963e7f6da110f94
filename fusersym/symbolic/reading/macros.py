"""C's preprocessor. A macro stands for its text, so ``#define T 4 + 4`` makes ``2*T`` 12."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fusersym.symbolic.limits import MAX_LENGTH
from fusersym.symbolic.reading.source import BLANK, NAME, QUOTED, Source, Token

_TOKEN = re.compile(
    rf"""(?P<ignored> (?:{BLANK})+ | \\\r?\n | //(?:\\\r?\n|[^\n])* | /\*.*?\*/ )
      | (?P<string>  "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])+' )
      | (?P<number>  \.?[0-9] (?:[eEpP][-+]|'\w|[\w.])* )
      | (?P<name>    {NAME} | {QUOTED} )
      | (?P<sign>    <<< | >>> | <<= | >>= | << | >> | \+\+ | -- | -> | :: | && | \|\| | \#\#
                   | \.\.\. | /\* | [-+*/%&|^<>=!]= | . )""",
    re.VERBOSE | re.DOTALL,
)
_MOST_STEPS = 10 * MAX_LENGTH


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]


class Preprocessor:
    """Follows the directives of one text. It opens no file: ``#include`` is passed over."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.macros: dict[str, Macro] = {}
        self._steps = 0

    def tokens(self) -> list[Token]:
        """The code, with its macros expanded."""
        lines: list[list[Token]] = [[]]
        for token in self.source.tokens(_TOKEN):
            if token.text == "\n":
                lines.append([])
            elif token.text == "/*":
                self.source.fail(token.at, "This comment is never closed")
            elif token.kind != "ignored":
                lines[-1].append(token)
        done: list[Token] = []
        pending: list[Token] = []
        taken: list[bool] = []
        for line in filter(None, lines):
            if line[0].text != "#":
                pending += line if all(taken) else []
            elif len(line) > 1:
                done += self.expanded(pending)
                pending = []
                self._directive(line[1], line[2:], taken)
        return done + self.expanded(pending)

    def _directive(self, word: Token, rest: list[Token], taken: list[bool]) -> None:
        """`taken` tells, for each conditional around it, whether this branch is the chosen one."""
        if word.text in ("ifdef", "ifndef") and rest:
            taken.append((rest[0].text in self.macros) == (word.text == "ifdef"))
        elif word.text == "if":
            value = "".join(token.text for token in self.expanded(rest))
            if all(taken) and not value.isdecimal():
                self.source.fail(word.at, "Only a number may follow #if. Keep the branch you mean")
            taken.append(bool(value.strip("0")))
        elif word.text in ("else", "endif") and taken:
            taken[-1:] = [not taken[-1]] if word.text == "else" else []
        elif word.text in ("include", "pragma") or not all(
            taken[: -1 if word.text == "elif" else None]
        ):
            pass
        elif word.text == "define" and rest and rest[0].kind == "name":
            self._define(*rest)
        elif word.text == "undef" and rest:
            self.macros.pop(rest[0].text, None)
        else:
            self.source.fail(word.at, f"Cannot follow this #{word.text}. Keep the branch you mean")

    def _define(self, name: Token, *rest: Token) -> None:
        if rest and rest[0].text == "(" and rest[0].at == name.at + len(name.text):
            end = self.source.partners(rest)[0]
            parameters = [token.text for token in rest[1:end] if token.text != ","]
            self.macros[name.text] = Macro(parameters, list(rest[end + 1 :]))
        else:
            self.macros[name.text] = Macro(None, list(rest))

    def expanded(self, tokens: Iterable[Token]) -> list[Token]:
        """Each token goes with the macros that it came from, which it does not call again."""
        stack = [(token, frozenset[str]()) for token in tokens][::-1]
        done = []
        while stack:
            token, inside = stack.pop()
            macro = None if token.text in inside else self.macros.get(token.text)
            is_called = bool(stack) and stack[-1][0].text == "("
            if macro is None or (macro.parameters is not None and not is_called):
                done.append(token)
                continue
            given = {} if macro.parameters is None else self._arguments(token, macro, stack)
            inside |= {token.text}
            for part in reversed(macro.body):
                if part.text in ("#", "##"):
                    self.source.fail(part.at, f"A macro with {part.text} cannot be read")
                stack += reversed(new := given.get(part.text, [(part, inside)]))
                self._steps += len(new)
                if self._steps > _MOST_STEPS:
                    self.source.fail(token.at, f"Macros may give at most {_MOST_STEPS:,} tokens")
        return done

    def _arguments(
        self, name: Token, macro: Macro, stack: list[tuple[Token, frozenset[str]]]
    ) -> dict[str, list[tuple[Token, frozenset[str]]]]:
        """Takes the parenthesised arguments of a call off the stack."""
        arguments: list[list[tuple[Token, frozenset[str]]]] = [[]]
        stack.pop()
        depth = 0
        while stack and (depth or stack[-1][0].text != ")"):
            text = (item := stack.pop())[0].text
            depth += (text == "(") - (text == ")")
            if text == "," and not depth:
                arguments.append([])
            else:
                arguments[-1].append(item)
        parameters = macro.parameters or []
        if not stack or len(arguments) != max(len(parameters), 1):
            self.source.fail(
                name.at, f"{name.text} takes {len(parameters)} operands in parentheses"
            )
        stack.pop()
        return dict(zip(parameters, arguments, strict=False))
