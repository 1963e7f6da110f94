"""The preprocessor for a whole file: conditions, pasting, and macros that are set from outside."""

from collections.abc import Iterable, Mapping

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.reading.code import read_code
from fusersym.symbolic.reading.macros import Expanding, Macro, Preprocessor
from fusersym.symbolic.reading.source import Source, Token

PREDEFINED = {"__CUDACC__": 1, "__NVCC__": 1, "__cplusplus": 201703, "__CUDA_ARCH__": 800}


class FilePreprocessor(Preprocessor):
    """`given` has values for the macros that conditions test, as a compiler's ``-D`` would."""

    most_steps = 300_000

    def __init__(self, source: Source, given: Mapping[str, int]) -> None:
        super().__init__(source)
        self._given = PREDEFINED | dict(given)
        self._settled: list[bool] = []
        """For each open conditional, whether one of its branches has been taken."""
        self._starts: list[tuple[int, list[str]]] = []
        self._tested: set[str] = set()
        self._definitions: list[Token] = []
        """The name in each ``#define`` and ``#undef``, even in a branch that is not taken."""
        self._uses: list[Token] = []
        self.outside: list[tuple[str, range]] = []
        """Each name from outside the file that a condition tests, and the text it governs."""

    def _directive(self, word: Token, rest: list[Token], taken: list[bool]) -> None:
        if word.text in ("if", "ifdef", "ifndef"):
            self._settled.append(not all(taken))
            self._starts.append((word.at, []))
            taken.append(False)
        elif word.text in ("define", "undef"):
            self._definitions += rest[:1]
            return super()._directive(word, rest, taken)
        elif word.text not in ("elif", "else", "endif"):
            return None
        if not taken:
            self.source.fail(word.at, f"This #{word.text} has no #if")
        if word.text == "endif":
            del taken[-1], self._settled[-1]
            start, names = self._starts.pop()
            self.outside += [(name, range(start, word.at)) for name in names]
        else:
            taken[-1] = not self._settled[-1] and self._holds(word, rest)
            self._settled[-1] |= taken[-1]
        return None

    def _holds(self, word: Token, rest: list[Token]) -> bool:
        for token in rest:
            if token.kind == "name" and token.text not in (*self.macros, *self._tested, "defined"):
                if token.text in self._given:
                    self._tested.add(token.text)
                    value = token._replace(kind="number", text=str(self._given[token.text]))
                    self.macros[token.text] = Macro(None, [value])
                if token.text not in self._given or token.text == "__CUDA_ARCH__":
                    self._starts[-1][1].append(token.text)
        if word.text != "if" and word.text != "elif":
            return word.text == "else" or any(
                (x.text in self.macros) == (word.text == "ifdef") for x in rest[:1]
            )
        tokens, pending = [], rest[::-1]
        while pending:
            token = pending.pop()
            if pending and (token.text == "defined" or token.text.startswith("__has_")):
                operand = [pending.pop()]
                while operand[0].text == "(" and operand[-1].text != ")" and pending:
                    operand.append(pending.pop())
                is_defined = token.text == "defined" and any(x.text in self.macros for x in operand)
                token = token._replace(kind="number", text=str(int(is_defined)))
            tokens.append(token)
        words = (
            str(int(x.text == "true")) if x.kind == "name" else x.text
            for x in self.expanded(tokens)
        )
        try:
            [(_, value)] = read_code(" ".join(words), "c").outputs
        except (FormulaError, ValueError):
            self.source.fail(word.at, "This condition cannot be read. Keep the branch you mean")
        return bool(read(value))

    def _body(
        self, name: Token, macro: Macro, given: dict[str, list[Expanding]], inside: frozenset[str]
    ) -> Iterable[Expanding]:
        """Its tokens take the place of its name, so that they have the line of its use."""
        self._uses.append(name)
        given = {"__VA_ARGS__" if x == "..." else x: tokens for x, tokens in given.items()}
        texts = ["", *(token.text for token in macro.body), ""]
        done: list[Expanding] = []
        for before, part, after in zip(texts, macro.body, texts[2:], strict=False):
            new = given.get(part.text, [(part._replace(at=name.at), inside)])
            if part.text in ("#", "##"):
                continue
            if before == "#":
                new = [(Token("string", '""', name.at), inside)]
            elif before == "##" and done and new and done[-1][0].kind in ("name", "number"):
                first, _ = done.pop()
                new = [(first._replace(text=first.text + new[0][0].text), inside), *new[1:]]
            elif part.text in given and "##" not in (before, after):
                new = self._expand(new)
            done += new
        return done

    def assumptions(self, used: Iterable[range]) -> list[str]:
        """About the conditions that govern some text, or a macro, that a kernel may use."""
        spans = list(used)
        names = {x.text for x in self._uses if any(x.at in span for span in spans)}
        definitions = [x.at for x in self._definitions if x.text in names]
        return [
            f"{name} == {self._given[name]}" if name in self._given else f"{name} is not defined"
            for name, text in self.outside
            if name in self._given or name not in self.macros
            if any(x.start < text.stop and text.start < x.stop for x in spans)
            or any(at in text for at in definitions)
        ]
