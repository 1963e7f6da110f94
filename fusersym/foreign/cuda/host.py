"""Reads a kernel's launch from the host code, where that is certain.

A name is certain if it is declared once and never changed. It then stands for its formula, or, if
it is an input, for itself. Anything else that the grid or the block needs leaves the launch unread.
"""

import re

from fusersym.errors import FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.items import File, Item
from fusersym.foreign.cuda.nodes import Declaration, Function
from fusersym.foreign.requests import Given
from fusersym.symbolic.reading.c_tokens import WIDTHS
from fusersym.symbolic.reading.code import read_code
from fusersym.symbolic.reading.nodes import spelled

Words = list[str]

_CHANGES = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
_CEILING = re.compile(
    r"(?:std :: )?ceilf? \( (?:\( (?:float|double) \) )?(\w+) / (?:\( (?:float|double) \) )?"
    r"(\w+)(?:\.0*f?)? \)"
)
_BY_VALUE = re.compile(
    r"if|while|switch|sizeof|assert|dim3|\w*printf|[mc]alloc|min|max|ceilf?|mem\w+|cuda\w+|u?int\d+_t"
)
_ALLOCATORS = ("cudaMalloc", "cudaMallocManaged")
_DEEPEST = 16


class Uncertain(Exception):
    """The host code does not settle it."""


def launch_in(file: File, kernel: Function) -> tuple[Given | None, str]:
    """The one launch of a kernel, and its template arguments."""
    launches = []
    for item in file.items:
        words = [token.text for token in item.tokens]
        for n in (n for n, word in enumerate(words) if word == kernel.name):
            end = next((k for k in range(n, len(words)) if words[k] in ("<<<", "(", ";")), n)
            launches += [(item, n, end)] * (words[end] == "<<<")
    try:
        [(item, start, end)] = launches
        return Host(file, item).launch(kernel, start, end)
    except (ValueError, Uncertain):
        return None, ""


class Host:
    """One function of the host's, as its words."""

    def __init__(self, file: File, item: Item) -> None:
        self.file, self.item = file, item
        self.words = [token.text for token in item.tokens]
        self.partners = file.source.partners(item.tokens)
        self.renamed: dict[str, str] = {}
        """The parameter of the kernel's that each of the host's unknowns is passed as."""
        self.taken: set[str] = set()
        self.horizon = len(self.words)
        """Nothing from here on can run before the launch."""

    def launch(self, kernel: Function, start: int, end: int) -> tuple[Given, str]:
        close = self.words.index(">>>", end)
        around = sorted(b for a, b in self.partners.items() if a < start < b)
        self.horizon = around[-2] if around[1:] else self.words.index(";", close)
        grid, block, *rest = self.split(end + 1, close)
        operands = self.split(close + 2, self.partners.get(close + 1, close))
        pairs = list(zip(kernel.parameters, operands, strict=True))
        self.taken = {spelled(x.name) for x in kernel.parameters}
        for parameter, operand in pairs:
            if len(operand) == 1 and not _is_pointer(parameter):
                self.renamed.setdefault(operand[0], spelled(parameter.name))
        facts, buffers = [], {}
        for parameter, operand in pairs:
            name = spelled(parameter.name)
            try:
                if _is_pointer(parameter):
                    buffers[name] = self.length(operand, parameter)
                elif _base(parameter) in WIDTHS and (value := self.formula(operand)) != name:
                    facts.append(f"{name} == ({value});")
            except Uncertain:
                continue
        try:
            shared = f"{self.formula(rest[0])};" if rest else None
        except Uncertain:
            shared = None
        template = self.words[start + 1 : end]
        if any(self.declarations(word) for word in template):
            arguments = self.split(start + 2, end - 1)
            spelt = (" ".join(x) if kinds.builtin(x[0]) else self.formula(x) for x in arguments)
            template = ["<", ", ".join(spelt), ">"]
        line = self.file.source.line(self.item.tokens[start].at)
        shapes = ([f"{x};" for x in self.extents(part)] for part in (grid, block))  # It marks C.
        found = Given(next(shapes), next(shapes), buffers, facts, shared, line)
        return found, " ".join(template)

    def split(self, start: int, end: int) -> list[Words]:
        return _split(self.words[start:end])

    def declarations(self, name: str) -> list[int]:
        """The positions where a name is, or may be, given a value."""
        words = self.words
        return [
            n
            for n in range(1, min(self.horizon, len(words) - 3))
            if words[n] == name and name.isidentifier() and words[n - 1] not in (".", "->")
            if _CHANGES.fullmatch(words[n + 3 if words[n + 1] == "." else n + 1])
            or words[n - 1] in (*WIDTHS, "dim3", "auto", "float", "double", "++", "--", "&", ">>")
            or (words[n - 1] == "," and words[n + 1] in ("(", "{"))
            or self.may_be_referred_to(n)
        ]

    def may_be_referred_to(self, n: int) -> bool:
        """Whether a variable is the operand of a function that may take it by reference."""
        words = self.words
        if words[n - 1] not in ("(", ",") or words[n + 1] not in (")", ","):
            return False
        opening = max((a for a, b in self.partners.items() if a < n < b), default=0)
        function = words[opening - 1]
        if words[opening] != "(" or not function.isidentifier() or _BY_VALUE.fullmatch(function):
            return False
        if words[opening - 2] in ("dim3", ",") and "dim3" in words[max(opening - 12, 0) : opening]:
            return False
        declared = " ".join(words[: words.index(words[n]) + 1][-4:])
        headings = [
            " ".join(x.text for x in item.tokens) for item in self.file.named.get(function, ())
        ]
        by_value = bool(headings) and not any("&" in x.partition("{")[0] for x in headings)
        is_variable = re.search(r"(_t|dim3|auto|,) \w+$", declared) and "const" not in declared
        return bool(is_variable) and not by_value

    def definition(self, name: str) -> tuple[str, list[Words]]:
        """The type of a certain name, and the operands of its initialiser."""
        match self.declarations(name):
            case [n]:
                first = n
                while first and self.words[first - 1] not in (
                    ";",
                    "{",
                    "}",
                    *WIDTHS,
                    "dim3",
                    "auto",
                ):
                    first -= 1
                kind, after = self.words[first - 1], self.words[n + 1]
                if first != n and self.words[n - 1] != ",":
                    raise Uncertain
                if after in ("(", "{"):
                    return kind, self.split(n + 2, self.partners[n + 1])
                end = self.words.index(";", n)
                is_parameter = n < self.words.index("{")
                if after == "=" and not is_parameter:
                    return kind, self.split(n + 2, end)[:1]
                return kind, []
        raise Uncertain

    def extents(self, words: Words, depth: int = 0) -> tuple[str, ...]:
        operands = [words]
        if len(words) == 1 and self.declarations(words[0]):
            kind, given = self.definition(words[0])
            if kind == "dim3" and not given:
                raise Uncertain
            operands = (
                given if kind == "dim3" or (given[:1] and given[0][0] == "dim3") else operands
            )
        if len(operands) == 1 and operands[0][0] in ("dim3", "{"):
            text = operands[0][1 + (operands[0][0] == "dim3") : -1]
            operands = _split(text)
        return tuple(self.formula(x, depth + 1) for x in operands)

    def formula(self, words: Words, depth: int = 0) -> str:
        """C text in the kernel's parameters, the file's constants and the host's unknowns."""
        if depth > _DEEPEST:
            raise Uncertain
        text = " ".join(words)
        if re.search(r"float|double|\d\.", text):
            text = _CEILING.sub(r"ceildiv ( \1 , \2 )", text)

        def meaning(match: re.Match[str]) -> str:
            name, axis = match[1], match[2]
            if axis:
                return f"({(*self.extents([name], depth + 1), '1', '1')['xyz'.index(axis)]})"
            return self.meaning(name, depth)

        def size(match: re.Match[str]) -> str:
            if (kind := kinds.builtin(match[1])) is None:
                raise Uncertain
            return str(kind.size)

        text = re.sub(r"sizeof \( (\w+) \)", size, text)
        text = re.sub(r"\b([A-Za-z_]\w*)\b(?: \. ([xyz])\b)?(?! \(| ::| <\S*>)", meaning, text)
        try:
            [_] = read_code(text + ";", "c").outputs
        except (FormulaError, ValueError):
            raise Uncertain from None
        return text

    def meaning(self, name: str, depth: int) -> str:
        if name in WIDTHS or name in ("true", "false", "static_cast"):
            return name
        if not self.declarations(name):
            if name in self.file.named and name not in self.taken:
                return name
            if name in self.renamed or name.isupper():  # The second is a header's constant.
                return self.unknown(name)
            raise Uncertain
        try:
            kind, given = self.definition(name)
            if kind not in (*WIDTHS, "auto"):
                raise Uncertain
            return f"({self.formula(given[0], depth + 1)})" if given else self.unknown(name)
        except Uncertain:  # It is known by its parameter, if it is read only once it is final.
            changes = self.declarations(name)
            if name in self.renamed and self.words[: changes[-1] + 1].count(name) == len(changes):
                return self.renamed[name]
            raise

    def unknown(self, name: str) -> str:
        return self.renamed.get(name, name + "_host" * (name in self.taken))

    def length(self, operand: Words, parameter: Declaration) -> str:
        """In elements, if the pointer is set by one ``cudaMalloc`` and by nothing else."""
        kind, words = kinds.builtin(_base(parameter)), self.words
        calls = [
            self.split(n + 2, self.partners[n + 1])
            for n, word in enumerate(words)
            if word in _ALLOCATORS and words[n + 1] == "("
        ]
        sizes = [x[1] for x in calls if len(x) > 1 and x[0][-2:] == ["&", *operand]]
        changes = [
            n
            for n in self.declarations(operand[0])
            if words[n + 1 : n + 3] not in (["=", "NULL"], ["=", "nullptr"], ["=", "0"])
        ]
        if kind is None or len(sizes) != 1 or len(changes) != 1:
            raise Uncertain
        return f"({self.formula(sizes[0], 1)}) / {kind.size}"


def _split(words: Words) -> list[Words]:
    operands: list[Words] = [[]]
    depth = 0
    for word in words:
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        operands += [[]] * (word == "," and not depth)
        operands[-1] = operands[-1] + [word] * (word != "," or bool(depth))
    return operands if words else []


def _base(parameter: Declaration) -> str:
    return getattr(parameter.type and parameter.type.base, "id", "")


def _is_pointer(parameter: Declaration) -> bool:
    return parameter.type is not None and parameter.type.layers in (["*"], ["[]"])
