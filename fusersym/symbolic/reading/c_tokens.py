"""C's tokens, arranged so that a parser which knows no names cannot misread them.

``(a) - b`` is a cast if `a` is a type, and ``a < b || c > (d)`` calls `a` if that is a template.
Tree-sitter must guess, so each such place is first written in a way that has one reading.
"""

import itertools
import re
from collections.abc import Callable, Container

from fusersym.symbolic.reading.source import Source, Token

#: The types that are one word, by their bits. A negative number means a signed type.
WIDTHS = {
    **{f"int{bits}_t": -bits for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": bits for bits in (8, 16, 32, 64)},
    "bool": 1,
}
_ALIASES = {
    **dict.fromkeys(("size_t", "uintptr_t", "ulong"), "uint64_t"),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t"), "int64_t"),
    "uint": "uint32_t",
    "ushort": "uint16_t",
    "uchar": "uint8_t",
}
_TYPE_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_BEGINS_TYPE = {*WIDTHS, "const", "volatile", "float", "double", "void", "auto", "constexpr"}
_DECORATIONS = {"__restrict__", "__restrict", "__forceinline__", "__inline__", "__noinline__"}
_CASTS = {"template", "static_cast", "reinterpret_cast", "const_cast"}
_TEMPLATE_ARGUMENTS = re.compile(r"<[\w:, *]+>(?:\(|::|\{| +\w+ *[;=(\[])|<<<")
_ASSIGNS = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")


def unambiguous(source: Source, tokens: list[Token]) -> list[Token]:
    """The tokens as statements, with each integer type as one word of `WIDTHS`."""
    tokens = _ended(source, with_plain_types(tokens))

    def is_template(n: int) -> bool:
        return bool(_TEMPLATE_ARGUMENTS.match(source.text, tokens[n].at + len(tokens[n].text)))

    return with_one_reading(source, tokens, is_template)


def with_one_reading(
    source: Source,
    tokens: list[Token],
    is_template: Callable[[int], bool],
    types: Container[str] = (),
) -> list[Token]:
    """`is_template` tells that of the name at a position. `types` are those that have a name."""
    partners = source.partners(tokens)
    texts = [token.text for token in tokens] + [""]
    doubled = set()
    for first, last in partners.items():
        if texts[first] == "(" and texts[last + 1] in ("+", "-", "*", "&", "&&"):
            inside = _outermost(texts, partners, first + 1, last)
            is_type = not inside or inside[0] in _BEGINS_TYPE or inside[0] in types
            if not is_type and "," not in inside and inside[-1] != "*":
                doubled |= {first, last}
    arranged = []
    for n, token in enumerate(tokens):
        arranged += [token] * (1 + (n in doubled))
        is_compared = token.kind == "name" and texts[n + 1] == "<" and token.text not in _CASTS
        if is_compared and not is_template(n):
            after = token.at + len(token.text)
            arranged += [Token("sign", "+", after), Token("number", "0", after)]
    return arranged


def with_plain_types(tokens: list[Token], follow_aliases: bool = True) -> list[Token]:
    """``unsigned long long`` becomes ``uint64_t``, as does a name that is defined to be that."""
    aliases = dict(_ALIASES)
    plain: list[Token] = []
    for is_type, run in itertools.groupby(tokens, lambda token: token.text in _TYPE_WORDS):
        group = list(run)
        if is_type:
            words = {token.text for token in group}
            bits = (
                8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
            )
            group = [group[0]._replace(text=f"{'u' * ('unsigned' in words)}int{bits}_t")]
        for token in group:
            if token.text not in _DECORATIONS:
                plain.append(token._replace(text=aliases.get(token.text, token.text)))
            match [token.text for token in plain[-5:]]:
                case [*_, "std", "::", kind] if kind in WIDTHS:
                    del plain[-3:-1]
                case [*_, "typedef", kind, name, ";"] if kind in WIDTHS and follow_aliases:
                    aliases[name] = kind
                    del plain[-4:]
                case ["using", name, "=", kind, ";"] if kind in WIDTHS and follow_aliases:
                    aliases[name] = kind
                    del plain[-5:]
    return plain


def _ended(source: Source, tokens: list[Token]) -> list[Token]:
    """The last statement may lack its semicolon. If it is only a formula, it is returned."""
    is_closed = bool(tokens) and tokens[-1].text == ";"
    while tokens and tokens[-1].text == ";":
        tokens = tokens[:-1]
    partners, texts = source.partners(tokens), [token.text for token in tokens]
    start = n = 0
    while n < len(tokens):
        is_block = texts[n] == "{" and (not n or texts[n - 1] not in WIDTHS)
        n = partners.get(n, n) + 1
        start = n if is_block or texts[n - 1] == ";" else start
    last = _outermost(texts, partners, start, len(texts))
    if last and not any(map(_ASSIGNS.fullmatch, last)) and last[0] not in ("return", "if", "else"):
        declares = len(last) > 1 and tokens[start].kind == tokens[start + 1].kind == "name"
        is_call = is_closed and start and last[-1] == "(" and tokens[start].kind == "name"
        if is_call and all(x in ("(", "::", ".") or x.isidentifier() for x in last):
            return [*tokens, Token("sign", ";", tokens[-1].at)]
        if not declares or {"not", "and", "or", "xor"}.intersection(last[:2]):
            tokens = [*tokens[:start], Token("name", "return", tokens[start].at), *tokens[start:]]
    return [*tokens, Token("sign", ";", len(source.text.rstrip()))]


def _outermost(texts: list[str], partners: dict[int, int], start: int, end: int) -> list[str]:
    """The tokens of a stretch that no bracket within it encloses."""
    found = []
    while start < end:
        found.append(texts[start])
        start = partners.get(start, start) + 1
    return found
