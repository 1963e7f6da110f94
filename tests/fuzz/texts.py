"""Random text for the formula parser: it is refused, or read as Python would read it."""

import random
import re
import warnings
from collections import Counter
from dataclasses import dataclass

import fusersym as fs
from tests.symbolic.problems import Writer, python

TOKENS = [*"iijjNS0123(())++--**%^,<>", "//", "//", "**", "<<", ">>", "<=", "==", "!=", "17", "129"]
TOKENS += [*"&|~", " if ", " else ", "min(", "max(", "ceildiv(", " not ", " and ", " or ", " ", " "]
ODD = [
    *"`'\"\\.:;=!&|[]{}/@#$~?_\n\t\r\0",
    "&&",
    "||",
    "True",
    "false",
    " where t = ",
    "t",
    "0x",
    "L",
]
ODD += ["1e3", "007", "9" * 99, "__import__", "lambda", "λ", "²", "٣", "−", "≤", "\ud800", "\ufeff"]  # noqa: RUF001
POINT = {"i": -7, "j": 5, "k": 2, "M": 3, "N": 11, "S": -3}
#: Text that means to Python what it means here, if it means anything.
PLAIN = re.compile(
    r"(?:\b(?:[ijkMNS]|\d+|min|max|ceildiv|not|and|or|if|else)\b"
    r"|//|!=|&(?!&)|\|(?!\|)|[-+*%^~<>=(), ])*"
)


@dataclass(frozen=True)
class Text:
    text: str

    def check(self):
        try:
            printed = fs.formula(self.text)
            [fs.formula(self.text, style) for style in ("c", "triton", "latex")]
        except fs.FusersymError:
            return Counter(["texts", "refused"])
        ours = value(self.text)
        assert ours == value(printed), f"it prints as {printed}, which has another value"
        if ours is None or not PLAIN.fullmatch(self.text) or (theirs := pythons(self.text)) is None:
            return Counter(["texts", "read, with no value to compare"])
        assert ours == theirs, f"it has the value {ours}, and Python gives {theirs}"
        return Counter(["texts", "equal to Python's value"])

    def smaller(self):
        for length in (8, 4, 2, 1):
            for start in range(len(self.text) - length + 1):
                yield Text(self.text[:start] + self.text[start + length :])

    def __str__(self):
        return f"fs.formula({self.text!r})"


def value(text):
    try:
        return fs.evaluate(text, **POINT)
    except fs.FusersymError:
        return None


def pythons(text):
    try:
        with warnings.catch_warnings(action="ignore"):
            found = python(text.strip(), any_order=False)(POINT)
        return found[0] if isinstance(found, tuple) else found
    except (SyntaxError, ZeroDivisionError, ValueError, TypeError):
        return None


def mutated(rng, text):
    """A formula as it might be mistyped. Without some parentheses, precedence matters."""
    tokens = [x for x in re.findall(r"\w+\(?|//|[<>=!]=|>>|.", text) if rng.random() > 0.01]
    for _ in range(rng.choice([0, 1, 1, 2])):
        k = rng.randrange(len(tokens) + 1)
        tokens[k : k + rng.randint(0, 1)] = [rng.choice(rng.choice([TOKENS, TOKENS, ODD]))]
    text = "".join(tokens)
    for _ in range(rng.randint(0, 4)):
        text = re.sub(r"(?<!\w)\(([^()]*)\)", r"\1", text, count=1)
    return text


def draw(seed):
    rng = random.Random(f"texts {seed}")
    soup = ("".join(rng.choices(TOKENS * 2 + ODD, k=rng.randint(0, 9))) for _ in range(200))
    near = (mutated(rng, Writer(rng, foreign=True).formula(rng.randint(2, 3))) for _ in range(300))
    return [Text(text) for text in dict.fromkeys([*soup, *near])]
