"""Random problems as text, and their values by brute force with Python's own arithmetic."""

import ast
import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache


def truncdiv(x, d):
    return abs(x) // abs(d) * (1 if (x < 0) == (d < 0) else -1)


FUNCTIONS = {"ceildiv": lambda x, d: -(-x // d), "min": min, "max": max, "truncdiv": truncdiv}
FUNCTIONS["truncmod"] = lambda x, d: x - d * truncdiv(x, d)
SIZES = ("K", "M", "N")
STRIDE = "S"


class _AnyOrder(ast.NodeTransformer):
    def visit_BoolOp(self, node):
        operands = ", ".join(f"lambda: {ast.unparse(self.visit(x))}" for x in node.values)
        return ast.parse(f"decided({isinstance(node.op, ast.Or)}, {operands})", mode="eval").body


def _decided(decisive, *operands):
    """An operand that decides makes the others needless, wherever it stands."""
    failure = None
    for operand in operands:
        try:
            if bool(operand()) == decisive:
                return decisive
        except ZeroDivisionError as error:
            failure = error
    if failure:
        raise failure
    return not decisive


@lru_cache(maxsize=256)
def python(text, any_order=True):
    """The function of a point that `text` is to Python."""
    tree = ast.parse(str(text), mode="eval")
    code = compile(ast.unparse(_AnyOrder().visit(tree) if any_order else tree), "<formula>", "eval")
    return lambda point: eval(code, {**FUNCTIONS, "decided": _decided, **point})


@dataclass
class Problem:
    expr: str
    ranges: dict[str, tuple]
    facts: list[str] = field(default_factory=list)
    free: tuple[str, ...] = ()
    """The names with no range that are not sizes, and so may be zero or negative."""

    def points(self, rng, settings=6, each=40) -> Iterator[dict[str, int]]:
        """For several sizes that fit the facts, every point of the loops or else a sample."""
        facts = [python(fact) for fact in self.facts]
        loops = {v: [*map(python, ends)] for v, ends in self.ranges.items() if v != STRIDE}
        for _ in range(40 * settings):
            choices = rng.choice([(1, 1, 2, 3), range(1, 9), (1, 2, 4, 6, 8, 12, 16, 24, 33)])
            fixed = {name: rng.choice(choices) for name in SIZES} | {STRIDE: rng.randint(-4, 8)}
            fixed |= {name: rng.choice([0, 0, -1, 1, rng.randint(-9, 12)]) for name in self.free}
            found = False
            for point in _nest(fixed, loops, rng, each):
                if _holds(facts, point):
                    found = True
                    yield point
                elif not found and not any(v in f for v in loops for f in self.facts):
                    break
            settings -= found
            if not settings:
                return

    def counterexample(self, answer, rng):
        return disagreement(self.expr, answer, self.points(rng))


def disagreement(expr, answer, points):
    """A point at which `expr` has a value, and `answer` has not that value."""
    given, ours = python(expr), python(answer)
    for point in points:
        try:
            expected = given(point)
        except ZeroDivisionError:
            continue
        try:
            if ours(point) != expected:
                return point
        except ZeroDivisionError:
            return point
    return None


def _holds(facts, point):
    try:
        return all(fact(point) for fact in facts)
    except ZeroDivisionError:
        return False


def _nest(fixed, loops, rng, most):
    def every(point, names):
        if not names:
            yield point
            return
        low, high = (end(point) for end in loops[names[0]])
        for value in range(low, high):
            yield from every(point | {names[0]: value}, names[1:])

    first = list(itertools.islice(every(fixed, list(loops)), most + 1))
    if len(first) <= most:
        yield from first
        return
    for _ in range(most):
        point = dict(fixed)
        for name, ends in loops.items():
            span = range(*(end(point) for end in ends))
            if not span:
                break
            point[name] = rng.choice([span[0], span[-1], rng.choice(span), rng.choice(span)])
        else:
            yield point


class Writer:
    """Any operators in any order, with negative values and odd divisors. Parts often recur."""

    def __init__(self, rng, foreign=False):
        """With `foreign`, also the operations that pasted code has and kernels have not."""
        self.rng, self.made, self.foreign = rng, [], foreign

    def scale(self):
        rng = self.rng
        if rng.random() < 0.55:
            return str(rng.choice([2, 2, 3, 4, 4, 5, 6, 8, 12, 16, -1, -2, -4]))
        common = ["N", "N", "M", "(M*N)", "(2*N)", "(4*N)", "(N + 1)", "ceildiv(N, 4)"]
        odd = ["S", "(N - 2)", "(-N)", "(k + 1)", "(N//2)", "min(N, 4)", "(N % 4)"]
        return rng.choice(common if rng.random() < 0.85 else odd)

    def number(self, depth):
        rng, scale = self.rng, self.scale
        if self.made and rng.random() < 0.2:
            return rng.choice(self.made)
        if depth <= 0:
            return rng.choice(["i", "i", "i", "j", "j", "k", "N", "S", str(rng.randint(-5, 9))])
        a, b = self.number(depth - 1), self.number(depth - rng.randint(1, 3))
        common = [
            "({a} + {b})",
            "({a} - {b})",
            *["({a}*{s} + {b})", "({a}//{s})", "({a} % {s})"] * 2,
        ]
        rare = ["min({a}, {b})", "max({a}, {b})", "ceildiv({a}, {s})", "({a}*{b})"] * 2
        rare += ["({a} ^ {b})", "({a} ^ {b})", "({a} >> 2)", "(-{a})", "({a}//{b})", "({a} % {b})"]
        if self.foreign:
            mask = rng.choice([1, 3, 7, 7, 6, 12, 31, -4, -8, 5, 112])
            rare += [f"({{a}} {sign} {x})" for sign in "&|^" for x in ("{b}", mask)]
            rare += ["(({a} << 3) | ({b} & 7))", "(~{a})", "({a} << {b} % 3)", "({a} >> {b} % 4)"]
            rare += [
                "({a} & (2**({b} % 4) - 1))",
                *["truncdiv({a}, {s})", "truncmod({a}, {s})"] * 2,
            ]
            test = rng.choice(
                [
                    f"{a} < {b}",
                    f"{b} != 0",
                    f"{a} % 2 == 0",
                    self.comparison(1) if depth > 1 else "i < j",
                ]
            )
            rare += [
                f"({x} if {test} else {y})" for x in ("{a}", "{a}//{b}") for y in ("{b}", "{a} + 1")
            ]
        shape = rng.choice(common if rng.random() < (0.5 if self.foreign else 0.75) else rare)
        self.made.append(shape.format(a=a, b=b if b != "0" else "1", s=scale()))
        return self.made[-1]

    def comparison(self, deepest=3):
        sign = self.rng.choice(["<", "<", "<=", ">", ">=", "==", "!="])
        right = self.rng.choice([self.number(1), self.scale(), "0"])
        return f"{self.number(self.rng.randint(1, deepest))} {sign} {right}"

    def formula(self, depth):
        """A number or a condition, nested at most so deep."""
        rng = self.rng
        if rng.random() < 0.65:
            return self.number(depth)
        text = self.comparison(depth - 1)
        for _ in range(rng.randint(0, depth - 2)):
            word, negation = rng.choice(["and", "and", "or"]), "not " * (rng.random() < 0.1)
            text = f"{negation}({text}) {word} {self.comparison(depth - 1)}"
        return text


def wild(rng: random.Random, foreign=False) -> Problem:
    """Any formula, over odd ranges and with assorted facts."""
    spans = [
        (0, 2), (0, 4), (0, 8), (0, 30), (-3, 3), (-9, -1), (2, 3), (5, 9), (0, "N"), (0, "M"),
        (0, "M*N"), (1, "N + 1"), ("-N", "N"), (0, "ceildiv(N, 4)"), (0, "N - 2"), (0, "N//2"),
        (0, "min(N, 4)"), ("K", "K + 4"),
    ]  # fmt: skip
    ranges = {"i": rng.choice(spans), "j": rng.choice([*spans, (0, "i + 1"), ("i", "i + 3")])}
    ranges |= {"k": rng.choice(spans[:4]), STRIDE: (None, None)}
    writer = Writer(rng, foreign)
    known = [
        "N % 4 == 0", "N % 2 == 0", "N % 8 == 0", "N % M == 0", "M % 3 == 1", "M*N % 4 == 0",
        "ceildiv(N, 4) % 2 == 0", "(M + N) % 2 == 0", "S % 4 == 0", "S == N", "S > 0", "N == 4",
        "N < 8", "N >= 3", "M <= N", "K == M*N", "M*N == 2*K", "N != 1", "i % 2 == 0", "i == j",
        "4*i + j < N", "i + j < M*N", "i < j", "N % 2 != 0", "N < 3 or M < 3",
        *(writer.comparison() for _ in range(3)),
    ]  # fmt: skip
    known += ["N & (N - 1) == 0", "N == 2**(M % 4)"] * 2 * foreign
    facts = rng.sample(known, rng.choice([0, 0, 1, 1, 2, 3]))
    return Problem(writer.formula(rng.randint(2, 4)), ranges, facts)


def loosened(problem: Problem, rng: random.Random) -> Problem:
    """The problem with some sizes freed, by a small letter or by a bound of their own."""
    small = {"K": "p", "M": "m", "N": "n"}
    renamed = {name: small[name] for name in SIZES if rng.random() < 0.5}
    bounded = [name for name in SIZES if name not in renamed and rng.random() < 0.4]

    def spelled(x):
        return re.sub(r"\b[KMN]\b", lambda name: renamed.get(name[0], name[0]), str(x))

    ranges = {v: tuple(x and spelled(x) for x in ends) for v, ends in problem.ranges.items()}
    facts, free = list(map(spelled, problem.facts)), [*renamed.values(), *bounded]
    bounds = ["{} >= 0", "{} > -3", "0 <= {} < 9", "{} < 1", "{} // 2 >= -1", "{0}*{0} < 50"]
    facts += [rng.choice(bounds).format(name) for name in bounded]
    if "k" in ranges and rng.random() < 0.6:
        facts += ["{} <= k < {}".format(*ranges["k"])] * rng.randint(0, 1)
        free.append("k")
        del ranges["k"]
    return Problem(spelled(problem.expr), ranges, facts, tuple(free))


def scheduled(rng: random.Random) -> Problem:
    """An address or a guard of a tensor that is reshaped, rolled, split, merged and permuted."""
    symbolic = rng.random() < 0.65
    shape = [
        rng.choice(SIZES)
        if symbolic and rng.random() < 0.8
        else str(rng.choice([2, 3, 4, 6, 7, 16]))
        for _ in range(rng.randint(1, 3))
    ]
    names = (f"@{n}@" for n in itertools.count())
    axes = [(next(names), extent) for extent in shape]
    coordinates = [name for name, _ in axes]
    guards = [f"{name} < {extent}" for name, extent in axes]
    definitions, facts = {}, []
    for _ in range(rng.randint(2, 6)):
        at, kind = rng.randrange(len(axes)), rng.random()
        name, extent = axes[at]
        if kind < 0.35:
            factor, outer, inner = rng.choice([2, 3, 4, 8, 32]), next(names), next(names)
            definitions[name] = f"({outer}*{factor} + {inner})"
            axes[at : at + 1] = [(outer, f"ceildiv({extent}, {factor})"), (inner, str(factor))]
            guards.append(f"{name} < {extent}")
            if extent in SIZES and rng.random() < 0.4:
                facts.append(f"{extent} % {factor} == 0")
        elif kind < 0.8 and at + 1 < len(axes):
            fused, (inner, width) = next(names), axes[at + 1]
            definitions |= {name: f"({fused}//({width}))", inner: f"({fused} % ({width}))"}
            axes[at : at + 2] = [(fused, f"{extent}*{width}")]
        elif kind < 0.9:
            rng.shuffle(axes)
        else:
            moved, shift = next(names), rng.randint(-3, 3)
            definitions[name] = rng.choice([
                f"(({moved} + {shift}) % ({extent}))",
                f"({extent} - 1 - {moved})",
                f"min(max({moved} + {shift}, 0), {extent} - 1)",
            ])  # fmt: skip
            axes[at] = (moved, extent)

    def address(pairs):
        text = "0"
        for coordinate, extent in pairs:
            text = f"(({text})*({extent}) + {coordinate})"
        return text

    pairs = list(zip(coordinates, shape, strict=True))
    for _ in range(rng.choice([0, 0, 1, 2])):  # view the same elements in another shape
        flat, extents = address(pairs), rng.sample(shape, len(shape))
        below = ["*".join(["1", *extents[n + 1 :]]) for n in range(len(extents))]
        pairs = [(f"({flat}//({b}) % {e})", e) for b, e in zip(below, extents, strict=True)]
        rng.shuffle(pairs)
    padded = [(c, f"{e} + {rng.choice([0, 0, 0, 2])}") for c, e in pairs]
    expr = " and ".join(guards) if rng.random() < 0.25 else address(padded)
    for name, value in [*definitions.items(), *((v, f"i{n}") for n, (v, _) in enumerate(axes))]:
        expr = expr.replace(name, value)
    ranges = {f"i{n}": (0, extent) for n, (_, extent) in enumerate(axes)}
    return Problem(expr, ranges, facts) if len(expr) < 1500 else scheduled(rng)
