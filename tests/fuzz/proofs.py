"""Claims and index maps, true and false, whose verdicts are held to brute force."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, replace

import fusersym as fs
from tests.fuzz.expressions import pruned
from tests.symbolic.problems import Problem, Writer, python, wild


def holds(text, point):
    try:
        return bool(python(text, any_order=False)(point))
    except ZeroDivisionError:
        return False


@dataclass(frozen=True)
class Claim:
    text: str
    ranges: tuple
    facts: tuple

    def check(self):
        ranges = dict(self.ranges)
        try:
            proof = fs.prove(self.text, ranges, self.facts)
        except fs.FusersymError:
            return Counter(["proofs", "refused"])
        if proof.status == "refuted":
            point = proof.counterexample
            assert not holds(self.text, point), f"it holds at {point}"
            bounds = (f"{a} <= {name} < {b}" for name, (a, b) in ranges.items() if a is not None)
            assert all(python(x)(point) for x in (*bounds, *self.facts)), f"{point} is outside"
        elif proof.ok:
            for point in Problem("0", ranges, list(self.facts)).points(random.Random(0), 12, 60):
                assert holds(self.text, point), f"it is proved, but false at {point}"
        return Counter(["proofs", f"claims {proof.status}"])

    def smaller(self):
        for k in range(len(self.facts)):
            yield replace(self, facts=self.facts[:k] + self.facts[k + 1 :])
        yield from (replace(self, text=text) for text in pruned(self.text))

    def __str__(self):
        return f"fs.prove({self.text!r}, {dict(self.ranges)}, {list(self.facts)})"


#: Each permutes the points of a box of (a, b) with the extents (A, B), to one with those given.
STEPS = [
    ("a, b = b, a", "BA"),
    ("a = {A} - 1 - a", "AB"),
    ("b = (b + {k}) % {B}", "AB"),
    ("b = (b + a) % {B}", "AB"),
    ("b = (b - 2*a) % {B}", "AB"),
    ("b = {B} - 1 - b if a % 2 else b", "AB"),
    ("b = b + 1 if b + 1 < {B} else 0", "AB"),
    ("t = a*{B} + b\na, b = t % {A}, t // {A}", "AB"),
    ("t = a*{B} + b\na, b = t // {A}, t % {A}", "BA"),
    (
        "t = a*{B} + b\ng = t // ({k}*{B})*{k}\nh = min({A} - g, {k})\n"
        "t %= {k}*{B}\na, b = g + t % h, t // h",
        "AB",
    ),
    ("b = b ^ (a & 3)", "AB"),
]
SLIPS = [(" - 1", ""), ("%", "//"), ("+", "-"), ("+", "*"), ("min", "max"), ("<", "<="), ("a", "b")]


@dataclass(frozen=True)
class Map:
    lines: tuple
    shape: tuple
    extents: tuple

    def table(self, sizes):
        """The outputs at each point, or None if the code fails at one."""
        table, code = {}, compile("\n".join(self.lines), "<map>", "exec")
        for i, j in itertools.product(*(range(eval(n, {}, sizes)) for n in self.shape)):
            try:
                exec(code, scope := {**sizes, "i": i, "j": j})
            except ZeroDivisionError:
                return None
            table[i, j] = scope["a"], scope["b"]
        return table

    def is_bijection(self, sizes):
        box = itertools.product(*(range(eval(n, {}, sizes)) for n in self.extents))
        return (table := self.table(sizes)) is not None and sorted(table.values()) == list(box)

    def check(self):
        ranges = {"i": (0, self.shape[0]), "j": (0, self.shape[1])}
        try:
            m = fs.index_map("\n".join(self.lines), ranges, outputs=["a", "b"])
        except fs.FusersymError:
            return Counter(["proofs", "refused"])
        proof = m.bijective(*self.extents)
        every = [
            dict(zip("MNK", x, strict=True))
            for x in itertools.product((1, 2, 5), (1, 3, 4), (1, 2, 3))
        ]
        if proof.status == "refuted":
            sizes = every[0] | {s: n for s, n in proof.counterexample.items() if s in "MNK"}
            assert math.prod(sizes.values()) > 10**4 or not self.is_bijection(sizes), (
                f"{sizes} is none"
            )
        elif proof.ok:
            assert all(map(self.is_bijection, every)), "it is proved, but is no bijection"
        try:
            inverse = m.inverse()
        except fs.FusersymError:
            return Counter(["proofs", f"maps {proof.status}, with no inverse"])
        for sizes in every[::4]:
            for point, (a, b) in self.table(sizes).items():
                assert inverse(a=a, b=b, **sizes) == point, f"the inverse is wrong at {sizes}"
                simple = tuple(fs.evaluate(x, a=a, b=b, **sizes) for x in inverse.formulas.values())
                assert simple == point, f"the inverse's formulas are wrong at {sizes}"
        return Counter(["proofs", f"maps {proof.status}, and inverted"])

    def smaller(self):
        for k in range(1, len(self.lines)):
            yield replace(self, lines=self.lines[:k] + self.lines[k + 1 :])

    def __str__(self):
        return f"{chr(10).join(self.lines)}\nfrom {self.shape} to {self.extents}"


def draw_map(rng):
    shape = rng.choice(["M", "M", "6"]), rng.choice(["N", "N", "(4*N)", "8"])
    lines, extents = ["a, b = i, j"], dict(zip("AB", shape, strict=True))
    for text, order in rng.choices(STEPS, k=rng.randint(1, 3)):
        lines.append(text.format(k=rng.choice(["K", "2", "3"]), **extents))
        extents = dict(zip("AB", map(extents.get, order), strict=True))
    if rng.random() < 0.3:
        k = rng.randrange(1, len(lines))
        left, _, right = lines[k].rpartition(" = ")
        lines[k] = f"{left} = {right.replace(*rng.choice(SLIPS), 1)}"
    return Map(tuple(lines), shape, tuple(extents.values()))


def draw(seed):
    """Random claims are seldom true, so each is made to fit the values at a few points."""
    rng = random.Random(f"proofs {seed}")
    nest, claims = wild(rng, foreign=True), []
    points = list(nest.points(rng, 2, 6))
    for _ in range(8 if points else 0):
        writer = Writer(rng, foreign=True)
        a, b = writer.number(rng.randint(1, 3)), writer.number(rng.randint(0, 2))
        texts = [f"{a} {sign} {b} + {k}" for sign in ("==", "<=", ">=", "!=") for k in (0, 3)]
        texts += [f"{texts[2]} or {writer.comparison(1)}", f"{a} == 0 or {b} % {a} != {a}"]
        fitting = [text for text in texts if all(holds(text, point) for point in points)]
        claims.append(
            Claim(rng.choice(fitting or texts), tuple(nest.ranges.items()), tuple(nest.facts))
        )
    return [*claims, draw_map(rng), draw_map(rng)]
