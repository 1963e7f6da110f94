"""Source text that a notebook shows as code."""

from collections.abc import Iterator
from html import escape
from importlib import import_module
from itertools import groupby
from typing import Any, Self

#: For each kind of token, a colour that reads on light and dark. A notebook that is not trusted
#: drops the theme's own variables.
_COLOURS = {
    "Token.Comment": "#6a8a8a",
    "Token.Keyword": "#2a9440",
    "Token.Operator.Word": "#2a9440",
    "Token.Name.Builtin": "#2a9440",
    "Token.Name.Function": "#3d7fe0",
    "Token.Name.Decorator": "#a85ce0",
    "Token.Literal.Number": "#b5761a",
    "Token.Literal.String": "#d1504a",
}


class Code(str):
    """A string that displays with its lines and colours. ``language`` is a name from Pygments."""

    language: str

    def __new__(cls, text: str, language: str = "python") -> Self:
        code = super().__new__(cls, text)
        code.language = language
        return code

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        runs = groupby(_tokens(str(self), self.language), key=lambda token: token[0])
        body = "".join(_span(colour, "".join(text for _, text in run)) for colour, run in runs)
        style = "margin:4px 0;line-height:1.35;font-family:monospace;white-space:pre;overflow:auto"
        # The classes keep MathJax from reading a dollar sign as the start of a formula.
        return f'<pre class="tex2jax_ignore mathjax_ignore" style="{style}">{body}</pre>'


def _tokens(text: str, language: str) -> Iterator[tuple[str, str]]:
    """The pieces of the text, each with its colour, if it has one."""
    try:
        lexer = import_module("pygments.lexers").get_lexer_by_name(language)
    except (ImportError, ValueError):  # There is no Pygments, or it lacks the language.
        yield "", text
        return
    for _, kind, piece in lexer.get_tokens_unprocessed(text):
        found = (colour for name, colour in _COLOURS.items() if str(kind).startswith(name))
        yield next(found, ""), piece


def _span(colour: str, text: str) -> str:
    return f'<span style="color:{colour}">{escape(text)}</span>' if colour else escape(text)
