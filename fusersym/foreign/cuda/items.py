"""A file as its top-level items. Only those that a kernel uses are parsed, so host code is free."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from fusersym.foreign.cuda.directives import FilePreprocessor
from fusersym.symbolic.reading.c_tokens import WIDTHS, with_one_reading, with_plain_types
from fusersym.symbolic.reading.source import Source, Token

#: What says nothing about addresses: words, and words with operands in parentheses.
_WORDS = {"__host__", "inline", "__grid_constant__", "register", "noexcept", "__managed__"}
_ATTRIBUTES = {
    *("__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__attribute__", "__declspec"),
    *("__align__", "alignas", "_Pragma"),
}
#: Fields that stand for attributes: an array as long as the alignment, and any other layout.
ALIGNMENT, IRREGULAR = "__alignment__", "__irregular__"
_RECORDS = ("struct", "class", "union", "enum")
_DECLARES = re.compile(r"(\w+ :: )*\w+ < [\w ,:*]+ > ([*&] )*\w+ [;=({\[]")
_IN_TEMPLATE_ARGUMENTS = {",", "::", "*", "+", "-", "/", "<", ">", ">>"}


@dataclass(frozen=True, eq=False)
class Item:
    """A function, or a declaration that ends in a semicolon."""

    tokens: list[Token]
    names: list[str]
    is_function: bool

    @cached_property
    def words(self) -> set[str]:
        return {token.text for token in self.tokens}

    @property
    def is_kernel(self) -> bool:
        return self.is_function and "__global__" in self.words

    @property
    def is_record(self) -> bool:
        return not self.is_function and "{" in self.words and bool(self.words & {"struct", "class"})

    @property
    def span(self) -> range:
        return range(self.tokens[0].at, self.tokens[-1].at + 1)


class File:
    """Namespaces are not kept apart. A name that is defined twice is ambiguous."""

    def __init__(self, source: Source, given: Mapping[str, int]) -> None:
        self.source, self.preprocessor = source, FilePreprocessor(source, given)
        tokens = self._plain(self.preprocessor.tokens())
        self.items = list(_items(tokens, source.partners(tokens)))
        words = itertools.pairwise(token.text for token in tokens)
        self.namespaces = {name for word, name in words if word == "namespace"}
        self.namespaces |= {
            x.names[0] for x in self.items if x.names and x.tokens[0].text == "enum"
        }
        self.named: defaultdict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            for name in dict.fromkeys(item.names):
                self.named[name].append(item)
        self._templates = {
            name for x in self.items if x.tokens[0].text == "template" for name in x.names
        }
        self._types = {x.names[-1] for x in self.items if x.names and x.tokens[0].text == "typedef"}

    def _plain(self, tokens: list[Token]) -> list[Token]:
        """Without attributes. One that bears on a struct's layout becomes a field of it."""
        partners, texts = self.source.partners(tokens), [token.text for token in tokens] + [""]
        is_packed = bool(re.search(r"#\s*pragma\s+pack\b", self.source.text))
        kept: list[Token] = []
        fields: list[Token] = []
        are_structs: list[bool] = []
        """For each open brace."""
        n = 0
        while n < len(tokens):
            token = tokens[n]
            if token.text in _ATTRIBUTES and texts[n + 1] == "(":
                start, n = n, partners[n + 1]
                if not re.search("align|packed", "".join(texts[start:n])):
                    pass
                elif kept and kept[-1].text in _RECORDS and "__attribute__" not in token.text:
                    fields = _field(token, ALIGNMENT, tokens[start + 1 : n + 1])
                elif kept and kept[-1].text == "}" and token.text == "__attribute__":
                    kept[-1:-1] = _field(token, IRREGULAR, [])
                elif kept and kept[-1].text in _RECORDS:
                    fields = _field(token, IRREGULAR, [])
                elif any(are_structs[-1:]):
                    kept += _field(token, IRREGULAR, [])
            elif texts[n] == texts[n + 1] == "[":
                n = partners[n]
            elif token.text == "{":
                are_structs.append(any(x.text in _RECORDS for x in kept[-2:]))
                kept += [
                    token,
                    *fields,
                    *_field(token, IRREGULAR, []) * (is_packed and are_structs[-1]),
                ]
                fields = []
            elif token.text not in _WORDS:
                kept.append(token)
                del are_structs[len(are_structs) - (token.text == "}") :]
            n += 1
        return with_plain_types(kept, follow_aliases=False)

    def arranged(self, tokens: list[Token]) -> list[Token]:
        """Tokens of this file, for the parser."""
        tokens = [x for x in tokens if x.text not in ("__global__", "__device__")]
        tokens = list(_with_marked_declarations(tokens))
        texts = [token.text for token in tokens]
        pairs = itertools.pairwise(texts)
        local = {name for word, name in pairs if word in ("typename", "class", "using")}

        def is_template(n: int) -> bool:
            return texts[n] in self._templates or _has_template_arguments(tokens, n)

        return with_one_reading(self.source, tokens, is_template, self._types | local)


def _field(at: Token, name: str, extent: list[Token]) -> list[Token]:
    start = [Token("name", "bool", at.at), Token("name", name, at.at), Token("sign", "[", at.at)]
    return [*start, *extent, Token("sign", "]", at.at), Token("sign", ";", at.at)]


def _with_marked_declarations(tokens: list[Token]) -> Iterator[Token]:
    """``tile<32> t = u`` could compare and assign, unless a qualifier comes first."""
    for n, token in enumerate(tokens):
        if token.kind == "name" and n and tokens[n - 1].text in (";", "{", "}"):
            text = " ".join(x.text for x in tokens[n : n + 24])
            if token.text not in ("template", "return") and _DECLARES.match(text):
                yield token._replace(text="volatile")
        yield token


def _has_template_arguments(tokens: list[Token], n: int) -> bool:
    """Whether the brackets close, and what follows them could not follow a comparison."""
    depth = 0
    for at in range(n + 1, min(n + 40, len(tokens) - 2)):
        token = tokens[at]
        if token.kind == "sign" and token.text not in _IN_TEMPLATE_ARGUMENTS:
            return False
        depth += {"<": 1, ">": -1, ">>": -2}.get(token.text, 0)
        if depth <= 0:
            after, then = tokens[at + 1 : at + 3]
            is_declared = after.kind == "name" and then.text in (";", "=", "(", "[", "{")
            is_declared &= tokens[n - 1].text in (";", "{", "}", "::", "const", "__shared__")
            is_call = after.text == "(" and (token.text == ">" or tokens[n - 1].text == "::")
            return depth == 0 and (
                is_declared or is_call or after.text in ("::", "{", ";", "*", "&")
            )
    return False


def _items(tokens: list[Token], partners: dict[int, int]) -> Iterator[Item]:
    n = 0
    while n < len(tokens):
        if tokens[n].text in ("}", ";", "{"):
            n += 1
        elif tokens[n].text == "extern" and n + 1 < len(tokens) and tokens[n + 1].kind == "string":
            n += 2
        elif tokens[n].text == "namespace":
            while n < len(tokens) and tokens[n].text not in ("{", ";"):
                n += 1
        else:
            item = _item(tokens, partners, n)
            yield item
            n += len(item.tokens)


def _item(tokens: list[Token], partners: dict[int, int], start: int) -> Item:
    names: list[str] = []
    function, angles, is_value, n = "", 0, False, start
    words = set()
    while n < len(tokens) - 1 and tokens[n].text not in (";", "}"):
        token, following = tokens[n], tokens[n + 1].text
        if angles or (token.text == "<" and not is_value and "operator" not in words):
            angles += {"<": 1, ">": -1, ">>": -2}.get(token.text, 0)
        elif token.text == "{" and function and not is_value:
            return Item(tokens[start : partners[n] + 1], [function], True)
        elif token.text == "{" and "enum" in words:
            inside = zip(tokens[n : partners[n]], tokens[n + 1 : partners[n]], strict=False)
            names += [name.text for before, name in inside if before.text in ("{", ",")]
        elif token.text in ("=", ",") and "operator" not in words:
            is_value = token.text == "="
        elif token.kind == "name" and not is_value:
            words.add(token.text)
            if token.text == "operator" or (following in ("(", "<") and token.text != "template"):
                is_member = n > start and tokens[n - 1].text == "::"
                function = "operator" if "operator" in words else "::" * is_member + token.text
            elif following in ("=", "[", ",", ";", "{", ":") and token.text not in (
                *_RECORDS,
                *WIDTHS,
            ):
                names.append(token.text)
        n = partners.get(n, n) + 1
    texts = [token.text for token in tokens[start : n + 1]]
    is_forward = texts[0] == "extern" and "__shared__" not in texts
    is_forward |= (texts[0] in _RECORDS and len(texts) == 3) or (
        texts[0] == "using" and "=" not in texts
    )
    is_forward |= texts[:2] == ["typedef", "struct"] and len(texts) == 5 and texts[2] == texts[3]
    return Item(tokens[start : n + 1], [] if is_forward else names, False)
