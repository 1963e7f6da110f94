"""Python and Triton text as a tree, by Python's own parser.

Formulas may also have what people type or paste: names between backquotes, typeset signs, ``&&``,
line breaks anywhere, and ``where t = 4*i + j`` at the end. Those are first put into plain Python.
"""

import ast
import itertools
import re
import sys
from contextlib import suppress
from typing import NoReturn

from fusersym.symbolic.limits import MAX_DIGITS, MAX_LENGTH, TOO_DEEP, TOO_MANY_DIGITS
from fusersym.symbolic.reading.nodes import identifier
from fusersym.symbolic.reading.source import BLANK, NAME, QUOTED, Source, Token, offset, placed

_TOKEN = re.compile(
    rf"""(?P<blank>   (?:{BLANK})+ )
      | (?P<ignored> \\\r?\n | \#[^\n]* )
      | (?P<string>  \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
      | (?P<number>  (?:[0-9]|\.[0-9]) (?:(?<=[0-9.])[eE][-+][0-9]|[\w.])* )
      | (?P<name>    {NAME} | {QUOTED} )
      | (?P<sign>    [<>=!]= | && | \|\| | . )""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"&&": " and ", "||": " or ", "true": "True", "false": "False"}
_OPERATOR = re.compile(r"[^\s)]")
_NAME_FIELDS = frozenset({"id", "attr", "arg", "name"})
_STATEMENT = {"=", ";", "def", "return", "assert", "import"}
_HINTS = {
    "=": "Write == to compare",
    "!": "Write 'not' to negate a condition",
    "?": "Write 'a if condition else b'",
    "`": "This backquote is never closed",
}


def parse_python(source: Source) -> list[ast.stmt]:
    """The statements of the text. A formula is one statement, after any that ``where`` gives."""
    tokens = [token for token in source.tokens(_TOKEN) if token.kind != "ignored"]
    partners = source.partners(tokens)
    if all(token.kind == "blank" or token.text == "\n" for token in tokens):
        return []
    where = _where(tokens) if "where" in source.text else None
    outermost, n = [], 0
    while n < (len(tokens) if where is None else where):
        outermost.append(tokens[n].text)
        n = partners.get(n, n) + 1
    if _STATEMENT.intersection(outermost):
        return _Parser(source, _unindented(tokens)).tree()

    end = len(source.text.rstrip())
    if where is not None:  # The definitions become the keywords of a call.
        tokens[where] = Token("sign", "), _(", tokens[where].at)
    wrapped = [Token("sign", "(", 0), *tokens, Token("sign", "),", end)]
    [statement] = _Parser(source, wrapped).tree()
    assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Tuple)
    formula, *calls = statement.value.elts
    definitions: list[ast.stmt] = [
        placed(
            ast.Assign([placed(ast.Name(str(x.arg), ast.Store()), offset(x))], x.value), offset(x)
        )
        for call in calls
        if isinstance(call, ast.Call)
        for x in call.keywords
    ]
    return [*definitions, placed(ast.Expr(formula), offset(formula))]


def _where(tokens: list[Token]) -> int | None:
    """The position of the word that begins the definitions."""
    words = [
        (n, token) for n, token in enumerate(tokens) if token.text.strip() and token.kind != "blank"
    ]
    for (n, word), (_, name), (_, sign) in zip(words[1:], words[2:], words[3:], strict=False):
        if word.text == "where" and name.kind == "name" and sign.text == "=":
            return n
    return None


def _unindented(tokens: list[Token]) -> list[Token]:
    """Pasted lines keep the indentation of where they stood, though the first may have lost it."""
    lines: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        lines[-1].append(token)
        if token.text == "\n" and not depth:
            lines.append([])
    kept: list[Token] = []
    margin, in_block = 0, False
    for line in lines:
        if words := [token for token in line if token.kind != "blank" and token.text != "\n"]:
            blank = line[0].text if line[0].kind == "blank" else ""
            indent = len(re.sub("[\u200b\ufeff]", "", blank).expandtabs())
            if not in_block or indent <= margin:
                margin, in_block = indent, False
            in_block |= words[-1].text == ":"
            kept += [Token("sign", " " * (indent - margin), line[0].at), *line[bool(blank) :]]
    return kept


class _Parser:
    """Hands ASCII text to `ast`, and leads its names and positions back to the user's."""

    def __init__(self, source: Source, tokens: list[Token]) -> None:
        self.source = source
        self.names: dict[str, str] = {}
        self.prefix = next(x for n in itertools.count() if (x := f"_name{n}_") not in source.text)
        pieces = [self.plain(token) for token in tokens]
        self.text = "".join(pieces)
        self.origins = [t.at for t, piece in zip(tokens, pieces, strict=True) for _ in piece]
        self.starts = [0, *itertools.accumulate(len(x) + 1 for x in self.text.split("\n"))]

    def plain(self, token: Token) -> str:
        if token.text in _SYNONYMS:
            return _SYNONYMS[token.text]
        match token.kind:
            case "blank":
                return " "
            case "string":
                return '""'
            case "number":
                return self.number(token)
            case "name" if not (token.text.isascii() and token.text.isidentifier()):
                self.names[stand_in := f"{self.prefix}{token.at}"] = identifier(token.text)
                return stand_in
        if not (token.text.isascii() and token.text.replace("\n", "").isprintable()):
            self.source.fail(token.at, f"The character {token.text!a} has no meaning in a formula")
        return token.text

    def number(self, token: Token) -> str:
        if len(token.text) > MAX_DIGITS:
            self.source.fail(token.at, TOO_MANY_DIGITS)
        with suppress(ValueError):
            return f"{int(token.text.rstrip('lL'), 0)} "
        with suppress(ValueError):
            if not token.text.isdigit() and float(token.text) >= 0:
                return "0.5 "
        raise self.source.error(token.at, "This is not a plain integer. To multiply, use *")

    def origin(self, line: int, column: int) -> int:
        at = self.starts[min(line, len(self.starts)) - 1] + column
        return self.origins[at] if at < len(self.origins) else len(self.source.text.rstrip())

    def tree(self) -> list[ast.stmt]:
        try:
            module = _parsed(self.text)
        except SyntaxError as error:
            self.refuse(error)
        except (MemoryError, RecursionError):  # The first is how the parser says that it is deep.
            self.source.fail(0, TOO_DEEP)
        for node in ast.walk(module):
            fields = vars(node)
            if isinstance(node, ast.BinOp):  # The operator is the first sign after the operand.
                line, column = node.left.end_lineno or 1, node.left.end_col_offset or 0
                after = self.starts[line - 1] + column
                placed(node, self.origins[next(_OPERATOR.finditer(self.text, after)).start()])
                is_bitwise = isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor)
                fields["is_bare"] = is_bitwise and not self.is_enclosed(node)
            elif "lineno" in fields:
                placed(node, self.origin(fields["lineno"], fields["col_offset"]))
            for field in _NAME_FIELDS.intersection(fields) if self.names else ():
                fields[field] = self.names.get(fields[field], fields[field])
        return module.body

    def is_enclosed(self, node: ast.expr) -> bool:
        """Whether it stands alone between parentheses, which the tree does not keep."""
        start = self.starts[node.lineno - 1] + node.col_offset
        end = self.starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
        return (
            self.text[max(start - 20, 0) : start].rstrip()[-1:]
            + self.text[end : end + 20].lstrip()[:1]
            == "()"
        )

    def refuse(self, error: SyntaxError) -> NoReturn:
        at = self.origin(error.lineno or 1, max((error.offset or 1) - 1, 0))
        found = self.source.text[at : at + 1]
        if "comma" in error.msg:
            cause = "Expected an operator between this and what follows"
        elif "'=='" in error.msg:
            cause = _HINTS["="]
        elif error.msg != "invalid syntax":
            cause = error.msg[0].upper() + error.msg[1:].rstrip(".")
        elif not self.source.text[at:].partition("\n")[0].strip():
            cause = "Expected a number, a name or '(' before the end"
        else:
            cause = _HINTS.get(found, f"Python's syntax does not allow {found!r} here")
        self.source.fail(at, cause)


def _parsed(text: str) -> ast.Module:
    """To Python a sum is as deep as it is long, so a long one needs more room."""
    try:
        return ast.parse(text)
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, MAX_LENGTH // 4))
        try:
            return ast.parse(text)
        finally:
            sys.setrecursionlimit(limit)
