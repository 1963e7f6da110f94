"""Random index code in C and in Python, against a C++ compiler and Python itself.

The compiler traps on undefined behaviour, so the reader must also refuse each point that has some.
The simplified outputs, and their text in each language, are held to the same values.
"""

import random
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import fusersym as fs

RANGES = {"i": (-40, 40), "j": (0, 9), "u": (0, 70), "n": (-5, 1 << 33)}
DECLARED = "int i, int j, unsigned u, long n"
TYPES = ["int"] * 4 + ["unsigned"] * 2 + ["long long", "size_t", "uint8_t", "short", "bool", "auto"]
PRELUDE = """#define SUM(a, b) a + b
#define HALF(x) ((x) / 2)
#define T 3 + 1
static int wrap(int x, unsigned m) { if (x < 0) return x + m; return x % m; }
"""


class Writer:
    """Operators are often left without parentheses, so that precedence matters."""

    def __init__(self, rng, language):
        self.rng, self.is_c, self.names = rng, language == "c", list(RANGES)

    def operand(self):
        rng = self.rng
        if rng.random() < 0.6:
            return rng.choice(self.names[-3:] + self.names)
        number = rng.choice([1, 2, 3, 4, 5, 7, 8, 31, 32, 255])
        odd = [
            f"{number}u",
            f"{number}L",
            hex(number),
            f"0{number:o}",
            "0x80000000",
            "2654435761u",
            "T",
        ]
        return rng.choice(odd) if self.is_c and rng.random() < 0.3 else str(number)

    def value(self, depth):
        rng = self.rng
        if not depth:
            return self.operand()
        a, b, c = (self.value(rng.randrange(depth)) for _ in range(3))
        signs = [
            *"++--**%%&|^<>",
            "<=",
            "==",
            "!=",
            *(["/", "/", "&&", "||"] if self.is_c else ["//", "//", "and", "or"]),
        ]
        shapes = [f"{a} {rng.choice(signs)} {b}"] * 10 + [f"- {a}", f"~({a} + 1)"]
        shapes += [f"({a}) {sign} {count}" for sign in ("<<", ">>") for count in ("(j)", "(2)")]
        if self.is_c:
            kind = rng.choice(TYPES[:-1])
            shapes += [f"{a} ? {b} : {c}"] * 2 + [
                f"!{a}",
                f"({kind}){a}",
                f"static_cast<{kind}>({a})",
            ]
            shapes += [f"SUM({a}, {b})", f"HALF({a})", f"wrap({a}, 8)"]
        else:
            shapes += [
                f"({a} if {b} else {c})",
                f"min({a}, {b})",
                f"abs({a})",
                f"(not {a})",
                f"divmod({a}, 3)[1]",
            ]
        text = rng.choice(shapes)
        return f"({text})" if rng.random() < 0.55 or "<<" in text else text

    def change(self, indent=""):
        sign = self.rng.choice(["*", "+", "-", "^", "&", "|", "%"])
        return (
            f"{indent}{self.rng.choice(self.names[len(RANGES) :])} {sign}= {self.value(1)}"
            + ";" * self.is_c
        )

    def statement(self):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.65 or len(self.names) == len(RANGES):
            value, name = self.value(rng.randint(1, 3)), f"v{len(self.names)}"
            self.names.append(name)
            return (
                f"{rng.choice(TYPES)} {name} = {value}; // {name}"
                if self.is_c
                else f"{name} = {value}"
            )
        if kind < 0.8:
            return self.change()
        test, a, b = self.value(1), self.change("    "), self.change("    ")
        if kind < 0.93:
            return f"if ({test}) {{{a} }} else{b}" if self.is_c else f"if {test}:\n{a}\nelse:\n{b}"
        return f"for (int k = 0; k < 2; ++k){a}" if self.is_c else f"for k in range(2):\n{a}"


@dataclass(frozen=True)
class Program:
    language: str
    lines: tuple

    @property
    def text(self):
        """The result uses every variable, since a statement that nothing uses is passed over."""
        body = "\n".join(self.lines)
        names = sorted(set(re.findall(r"\bv\d+", body)))
        if self.language == "python":
            return f"{body}\nout = {' + '.join(names)} + 0"
        result = " ^ ".join(f"(long long){name}" for name in names)
        return f"{PRELUDE}long long f({DECLARED}) {{\n{body}\nreturn {result};\n}}"

    def check(self):
        try:
            m = fs.index_map(self.text, RANGES, language=self.language)
        except fs.FusersymError:
            return Counter(["programs", "refused"])
        rng, values = random.Random(0), {}
        for _ in range(24):
            point = {
                name: rng.choice([max(a, 0), b - 1, rng.randrange(a, b), rng.randrange(a, 9)])
                for name, (a, b) in RANGES.items()
            }
            try:
                [values[tuple(point.values())]] = m(**point)
            except fs.FusersymError as error:
                is_checked = self.language == "python" and "at most" not in str(error)
                assert not is_checked or self.run([point.values()]) is None, f"refused {point}"
        assert list(values.values()) == self.run(values), f"it is read as {values}"
        [simple] = m.formulas.values()
        for language in (None, "python", "c", "triton"):
            try:
                text = m.code(language) if language else str(simple)
                again = fs.simplify(text, RANGES, language=language) if language else text
            except fs.FusersymError as error:
                assert "64 bits" in str(error) or "overflows" in str(error), error
                continue
            for point, value in values.items():
                assert fs.evaluate(again, **dict(zip(RANGES, point, strict=True))) == value, (
                    f"{text} differs at {point}"
                )
        return Counter(["programs", "right" if values else "right, with no value anywhere"])

    def run(self, points):
        """The true values, or None if there is none at some point."""
        if self.language == "python":
            try:
                scopes = [dict(zip(RANGES, point, strict=True)) for point in points]
                return [exec(self.text, scope) or scope["out"] for scope in scopes]
            except (ZeroDivisionError, ValueError):
                return None
        calls = "".join(f'printf("%lld\\n", f({", ".join(map(str, point))}));' for point in points)
        types = "typedef unsigned char uint8_t; typedef unsigned long size_t;"
        source = (
            f'extern "C" int printf(const char*, ...); {types}\n{self.text}\nint main() {{{calls}}}'
        )
        with tempfile.TemporaryDirectory() as folder:
            flags = "-std=c++20 -w -fsanitize=undefined -fsanitize-undefined-trap-on-error -xc++ -"
            program = Path(folder) / "program"
            subprocess.run(
                ["g++", *flags.split(), "-o", program], input=source.encode(), check=True
            )
            done = subprocess.run([program], capture_output=True)
        return None if done.returncode else list(map(int, done.stdout.split()))

    def smaller(self):
        for k, line in enumerate(self.lines):
            others = self.lines[:k] + self.lines[k + 1 :]
            declared = re.match(r"[\w ]*?(v\d+) = ", line)
            if others and not (declared and declared[1] in "".join(others)):
                yield replace(self, lines=others)

    def __str__(self):
        return f"fs.index_map({self.text!r}, {RANGES}, language={self.language!r})"


def draw(seed):
    rng, programs = random.Random(f"programs {seed}"), []
    for language in ["c", "python"] * 5:
        writer = Writer(rng, language)
        lines = tuple(writer.statement() for _ in range(rng.randint(1, 4)))
        programs.append(Program(language, lines))
    return programs
