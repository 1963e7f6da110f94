"""An answer, written once, that reads well in a terminal and in a notebook."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import TypeAlias

from sympy import Basic, Symbol

from fusersym.symbolic import Code, Level, Printer, name_subexpressions
from fusersym.symbolic.bridge import read
from fusersym.symbolic.names import quoted, visible

#: Text, a formula, or several of them in a row. Text is never taken for markup.
Line: TypeAlias = str | Basic | tuple["Line", ...]

WIDTH = 100
#: A longer formula is shown with named subexpressions. See `Poly.size`.
_READABLE = 60
_NARROWEST = 12
_GLUE = "\N{NO-BREAK SPACE}"

_CELL = "text-align:left;vertical-align:top;padding:3px 12px 3px 6px"
_MATH = "font-family:'STIX Two Text','Cambria Math',serif;font-size:1.12em"
_THIN = "\N{THIN SPACE}"
_SIGNS = {
    "<": "&lt;",
    "<=": "&le;",
    "==": "=",
    "!=": "&ne;",
    "&": "&amp;",
    "|": "|",
    "^": "&oplus;",
}


@dataclass(frozen=True)
class CodeBlock:
    """Code, whose lines and indentation are kept."""

    code: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Line | CodeBlock]]


Part: TypeAlias = "Line | CodeBlock | Table | Report"


class Report:
    """A title over paragraphs, listings, tables and other reports. Print it, or display it."""

    def __init__(self, title: str, *parts: Part) -> None:
        self.title = title
        self.parts = tuple(p for p in parts if p != "" and not (type(p) is Table and not p.rows))

    def text(self, depth: int = 0) -> str:
        """Plain text, with formulas in Python's syntax."""
        rule = "=-"[depth] * min(len(self.title), WIDTH) if depth < 2 else ""
        title = f"{self.title}\n{rule}" if rule else f"{self.title}:"
        parts = (p.text(depth + 1) if isinstance(p, Report) else _text(p) for p in self.parts)
        is_nested = bool(self.parts) and isinstance(self.parts[0], Report)
        return title + "\n" * (1 + is_nested) + "\n\n".join(parts)

    def html(self, depth: int = 0) -> str:
        """A fragment of a page, with formulas typeset."""
        size = max(1.15 - 0.1 * depth, 0.95)
        style = f"font-weight:bold;font-size:{size:.2f}em;margin:{12 if depth else 2}px 0 4px"
        parts = (p.html(depth + 1) if isinstance(p, Report) else _html(p) for p in self.parts)
        body = f'<div style="{style}">{escape(self.title)}</div>{"".join(parts)}'
        # The classes keep MathJax from reading a dollar sign in a name as the start of a formula.
        return body if depth else f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


def joined(items: Iterable[Line], separator: Line = ", ") -> tuple[Line, ...]:
    return tuple(part for item in items for part in (separator, item))[1:]


def plain(line: Line) -> str:
    if isinstance(line, tuple):
        return "".join(map(plain, line))
    return line if isinstance(line, str) else _spelled(line, Printer())


def _typeset(line: Line) -> str:
    if isinstance(line, tuple):
        return "".join(map(_typeset, line))
    if isinstance(line, str):
        return escape(line)
    return f'<span style="{_MATH}">{_spelled(line, HtmlPrinter())}</span>'


def is_short(formula: Basic, size: int = _READABLE) -> bool:
    return read(formula).size <= size


def _spelled(formula: Basic, printer: Printer) -> str:
    if is_short(formula):
        return printer.print(formula)
    definitions, [short] = name_subexpressions([formula], None, None)
    where = ", ".join(f"{printer.print(name)} = {printer.print(x)}" for name, x in definitions)
    return printer.print(short) + (where and f" where {where}")


def _html(part: Line | CodeBlock | Table) -> str:
    if isinstance(part, CodeBlock):
        style = "margin:4px 0;line-height:1.35;font-family:monospace"
        return f'<pre style="{style}">{escape(part.code)}</pre>'
    if not isinstance(part, Table):
        return f'<p style="margin:4px 0">{_typeset(part)}</p>'
    rows = ["".join(f'<th style="{_CELL}">{escape(name)}</th>' for name in part.header)]
    for row in part.rows:
        cells = (_html(x) if isinstance(x, CodeBlock) else _typeset(x) for x in row)
        rows.append("".join(f'<td style="{_CELL}">{cell}</td>' for cell in cells))
    head, *body = (f"<tr>{row}</tr>" for row in rows)
    style = "margin:4px 0;table-layout:auto;font-size:0.95em"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{"".join(body)}</tbody></table>'


def _text(part: Line | CodeBlock | Table) -> str:
    if isinstance(part, CodeBlock):
        return part.code
    return "\n".join(_table(part) if isinstance(part, Table) else _wrapped(part, WIDTH))


def _table(table: Table) -> Iterator[str]:
    """Aligned columns. Those of prose and formulas wrap, the widest first, to fit the page."""
    rows = [table.header, *table.rows]
    columns = list(zip(*rows, strict=True))
    widths = [max(len(line) for x in column for line in _wrapped(x, None)) for column in columns]
    flexible = [k for k, c in enumerate(columns) if not any(isinstance(x, CodeBlock) for x in c)]
    while flexible and sum(widths) + 2 * len(widths) > WIDTH + 2:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    wrapped = [list(map(_wrapped, row, widths)) for row in rows]
    widths = [max(len(x) for row in wrapped for x in row[k]) for k in range(len(widths))]
    wrapped.insert(1, [["-" * width] for width in widths])
    for cells in wrapped:
        for line in zip_longest(*cells, fillvalue=""):
            yield "  ".join(map(str.ljust, line, widths)).rstrip()


def _wrapped(cell: Line | CodeBlock, width: int | None) -> list[str]:
    if isinstance(cell, CodeBlock):
        return cell.code.splitlines() or [""]
    text = plain(cell)
    if width is None or len(text) <= width:
        return [text]
    indent = "" if width == WIDTH else "  "
    lines = textwrap.wrap(
        _glued(cell, width - len(indent)),
        width,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace(_GLUE, " ") for line in lines]


def _glued(line: Line, room: int) -> str:
    """The text, in which no formula that fits on a line of its own can be broken."""
    if isinstance(line, tuple):
        return "".join(_glued(part, room) for part in line)
    text = plain(line)
    return text if isinstance(line, str) or len(text) > room - 2 else text.replace(" ", _GLUE)


class HtmlPrinter(Printer):
    """Formulas as HTML. It needs no script, so it also shows in a notebook that is not trusted."""

    def symbol(self, symbol: Symbol) -> str:
        match = re.fullmatch(r"([^\W\d_]+)([0-9]+)", symbol.name)
        if match:
            return f"<i>{match[1]}</i><sub>{match[2]}</sub>"
        # A hyphen in a name must not be taken for a minus sign below.
        return f"<i>{escape(visible(quoted(symbol.name))).replace('-', '&#45;')}</i>"

    def print(self, expr: object) -> str:
        return super().print(expr).replace("-", "&minus;")

    def boolean(self, value: bool) -> str:
        return str(value).lower()

    def product(self, factors: Sequence[Code]) -> Code:
        return Code("&middot;".join(self.enclose(f, Level.PRODUCT) for f in factors), Level.PRODUCT)

    def div(self, a: Code, b: Code) -> str:
        return f"&lfloor;{self._fraction(a, b)}&rfloor;"

    def ceildiv(self, a: Code, b: Code) -> str:
        return f"&lceil;{self._fraction(a, b)}&rceil;"

    def mod(self, a: Code, b: Code) -> Code:
        return Code(f"{self.enclose(a)} mod {self.enclose(b)}", Level.SUM)

    def bitwise(self, sign: str, args: Sequence[Code]) -> Code | str:
        return super().bitwise(_SIGNS[sign], args)

    def power_of_two(self, exponent: Code) -> str:
        return f"2<sup>{exponent}</sup>"

    def comparison(self, a: Code, sign: str, b: Code) -> Code:
        return Code(f"{a} {_SIGNS[sign]} {b}", Level.COMPARISON)

    def conjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, " &ensp;&and;&ensp; ", Level.AND)

    def disjunction(self, args: Sequence[Code]) -> Code:
        return self.chain(args, " &ensp;&or;&ensp; ", Level.OR)

    def _fraction(self, a: Code, b: Code) -> str:
        return f"{self.enclose(a, Level.PRODUCT)}{_THIN}/{_THIN}{self.enclose(b)}"
