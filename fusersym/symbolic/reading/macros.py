"""C's preprocessor. A macro stands for its text, so ``#define T 4 + 4`` makes ``2*T`` 12."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fusersym.symbolic.limits import MAX_LENGTH
from fusersym.symbolic.reading.source import BLANK, NAME, QUOTED, Source, Token

_TOKEN = re.compile(
    rf"""(?P<ignored> (?:{BLANK})+ | \\\r?\n | //(?:\\\r?\n|[^\n])* | /\*.*?\*/ )
      | (?P<string>  R"(?P<fence>\w*)\(.*?\)(?P=fence)"
                   | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])+' )
      | (?P<number>  \.?[0-9] (?:[eEpP][-+]|'\w|[\w.])* )
      | (?P<name>    {NAME} | {QUOTED} )
      | (?P<sign>    <<< | >>> | <<= | >>= | << | >> | \+\+ | -- | -> | :: | && | \|\| | \#\#
                   | \.\.\. | /\* | [-+*/%&|^<>=!]= | . )""",
    re.VERBOSE | re.DOTALL,
)

Expanding = tuple[Token, frozenset[str]]
"""A token with the macros that it came from, which it does not call again."""


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]


class Preprocessor:
    """Follows the directives of one text. It opens no file: ``#include`` is passed over."""

    most_steps = 10 * MAX_LENGTH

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
        return [token for token, _ in self._expand([(x, frozenset()) for x in tokens])]

    def _expand(self, tokens: list[Expanding]) -> list[Expanding]:
        stack, done = tokens[::-1], []
        while stack:
            token, inside = stack.pop()
            macro = None if token.text in inside else self.macros.get(token.text)
            is_called = bool(stack) and stack[-1][0].text == "("
            if macro is None or (macro.parameters is not None and not is_called):
                done.append((token, inside))
                continue
            given = {} if macro.parameters is None else self._arguments(token, macro, stack)
            new = []
            for part in self._body(token, macro, given, inside | {token.text}):
                new.append(part)
                self._steps += 1
                if self._steps > self.most_steps:
                    self.source.fail(
                        token.at, f"Macros may give at most {self.most_steps:,} tokens"
                    )
            stack += reversed(new)
        return done

    def _body(
        self, name: Token, macro: Macro, given: dict[str, list[Expanding]], inside: frozenset[str]
    ) -> Iterable[Expanding]:
        """What takes the place of one use of a macro."""
        for part in macro.body:
            if part.text in ("#", "##"):
                self.source.fail(part.at, f"A macro with {part.text} cannot be read")
            yield from given.get(part.text, [(part, inside)])

    def _arguments(
        self, name: Token, macro: Macro, stack: list[Expanding]
    ) -> dict[str, list[Expanding]]:
        """Takes the parenthesised arguments of a call off the stack."""
        arguments: list[list[Expanding]] = [[]]
        stack.pop()
        depth, parameters = 0, macro.parameters or []
        while stack and (depth or stack[-1][0].text != ")"):
            text = (item := stack.pop())[0].text
            depth += (text == "(") - (text == ")")
            is_rest = parameters[len(arguments) - 1 :] == ["..."]
            if text == "," and not depth and not is_rest:
                arguments.append([])
            else:
                arguments[-1].append(item)
        arguments += [[]] * (parameters[len(arguments) :] == ["..."])
        if not stack or len(arguments) != max(len(parameters), 1):
            self.source.fail(
                name.at, f"{name.text} takes {len(parameters)} operands in parentheses"
            )
        stack.pop()
        return dict(zip(parameters, arguments, strict=False))
