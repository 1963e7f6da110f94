"""The cost model of the index corpus, and a sampled check that two formulas are equal.

Both work on text and share no code with the simplifier that they judge. ``docs/simplifier.md``
gives the prices.
"""

import ast
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

Case = dict[str, Any]
# A flattened sum: {(loop-dependent atom or 0, sorted ids of hoisted factors): coefficient}.
Form = dict[tuple[int, tuple[int, ...]], int]
ONE = (0, ())
FUNCTIONS = {"ceildiv": lambda a, b: -(-a // b), "min": min, "max": max}


def _sum(a: Form, b: Form, sign: int = 1) -> Form:
    return {k: c for k in {**a, **b} if (c := a.get(k, 0) + sign * b.get(k, 0))}


def cost(case: Case, text: str) -> int:
    """Work per loop iteration. x % d costs at most 2 beside x // d."""
    ids: dict[Any, int] = {}
    price: dict[tuple[Any, ...], int] = {}
    sums: dict[frozenset[Any], None] = {}

    def atom(key: tuple[Any, ...], varies: bool, charge: int) -> Form:
        number = ids.setdefault(key, len(ids) + 1)
        price[key] = charge if varies else 0
        return {(number, ()) if varies else (0, (number,)): 1}

    def emit(form: Form) -> frozenset[Any]:
        """Charge for computing `form`, and return its identity."""
        terms = {}
        for a in sorted({a for a, _ in form}):
            terms[a] = scale = tuple(sorted((m, c) for (b, m), c in form.items() if b == a))
            if a and scale not in ((((), 1),), (((), -1),)):
                price["scale", a, min(scale, tuple((m, -c) for m, c in scale))] = 1
        whole = frozenset(terms.items())
        sums.update({frozenset(t for t in whole if t[0]): None, whole: None})
        if whole and all(a and scale == (((), -1),) for a, scale in whole):
            price["negate", whole] = 1
        return whole

    def apply(op: str, args: list[Form], charge: int = 1) -> Form:
        keys = [emit(x) for x in args]
        key = (op, frozenset(keys) if op in ("*", "min", "max", "and") else tuple(keys))
        return atom(key, any(a for x in args for a, _ in x), charge)

    def multiply(x: Form, y: Form) -> Form:
        x, y = (y, x) if any(a for a, _ in y) else (x, y)
        if any(a for a, _ in y):
            return apply("*", [x, y])
        if len({a for a, _ in x}) > 1 and y not in ({ONE: 1}, {ONE: -1}):
            x = apply("group", [x], 0)  # never distribute over a loop-dependent sum
        out: Form = {}
        for (a, m), c in x.items():
            out = _sum(out, {(a, tuple(sorted(m + n))): c * d for (_, n), d in y.items()})
        return out

    def divide(op: str, x: Form, y: Form) -> Form:
        d = y[ONE] if set(y) == {ONE} else 0
        if d and set(x) <= {ONE}:
            return _sum({}, {ONE: x.get(ONE, 0) // d if op == "//" else x.get(ONE, 0) % d})
        return apply(op, [x, y], 10 if not d else 1 if d > 0 and d & (d - 1) == 0 else 4)

    def walk(node: ast.expr) -> Form:
        match node:
            case ast.Constant(value=int(value)):
                return {ONE: int(value)} if value else {}
            case ast.Name(id=name) if name in case["vars"] or name in case["sizes"]:
                return atom(("name", name), name in case["vars"], 0)
            case ast.UnaryOp(ast.USub(), x):
                return _sum({}, walk(x), -1)
            case ast.BinOp(x, ast.Add() | ast.Sub() as op, y):
                return _sum(walk(x), walk(y), 1 if isinstance(op, ast.Add) else -1)
            case ast.BinOp(x, ast.Mult(), y):
                return multiply(walk(x), walk(y))
            case ast.BinOp(x, ast.FloorDiv() | ast.Mod() as op, y):
                return divide("%" if isinstance(op, ast.Mod) else "//", walk(x), walk(y))
            case ast.Call(ast.Name("ceildiv"), [x, y], []):
                return divide("//", _sum(_sum(walk(x), walk(y)), {ONE: -1}), walk(y))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as xs, []):
                return apply(name, [walk(x) for x in xs], len(xs) - 1)
            case ast.BoolOp(ast.And(), xs):
                return apply("and", [walk(x) for x in xs], len(xs) - 1)
            case ast.Compare(x, [ast.Lt() | ast.LtE() | ast.Eq() as test], [y]):
                gap = _sum(walk(x), walk(y), -1)  # a term may sit on either side for free
                left = {k: c for k, c in gap.items() if k[0] and c > 0}
                left = left or {k: c for k, c in gap.items() if not k[0]}
                return apply(type(test).__name__, [left, _sum(left, gap, -1)])
        raise ValueError(f"not an index expression: {ast.unparse(node)}")

    emit(walk(ast.parse(text.strip(), mode="eval").body))
    total = sum(min(c, 2) if k[0] == "%" and ("//", k[1]) in price else c
                for k, c in price.items())  # fmt: skip
    for whole in sums:  # a sum reuses any smaller sum that it contains
        rest, parts = whole, 0
        for part in sorted(sums, key=len, reverse=True):
            if 1 < len(part) < len(whole) and part <= rest:
                rest, parts = rest - part, parts + 1
        total += max(parts + len(rest) - 1, 0)
    return total


def _compile(case: Case, text: str) -> Callable[..., Any]:
    cost(case, text)  # refuses anything outside the expression syntax
    names = ", ".join(f"{name}=0" for name in [*case["sizes"], *case["vars"]])
    return eval(f"lambda {names}: ({text})", {"__builtins__": {}, **FUNCTIONS})


def points(case: Case, seed: int, draws: int = 400) -> Iterator[dict[str, int]]:
    """Sizes that satisfy the facts, then a corner or random point, then a run along one loop."""
    rng = random.Random(seed)
    facts = [(_compile(case, f), re.findall(r"\w+", f)) for f in case["facts"]]
    loops = {v: [_compile(case, str(b)) for b in pair] for v, pair in case["vars"].items()}
    for _ in range(draws):
        at: dict[str, int] = {}
        stale, top, tries = case["sizes"], rng.choice([2, 4, 12, 40, 300, 5000]), Counter[str]()
        while stale:  # redraw the sizes of a broken fact until no fact is broken
            tries.update(stale)
            at |= {n: rng.randint(1, rng.choice([3, top, top + tries[n]])) for n in stale}
            broken = next((words for holds, words in facts if not holds(**at)), [])
            stale = [n for n in case["sizes"] if n in broken]
        spans = {v: range(lo(**at), hi(**at)) for v, (lo, hi) in loops.items()}
        if all(spans.values()):
            at |= {v: rng.choice([r[0], r[-1], r[-1], rng.randrange(r.start, r.stop)])
                   if rng.random() < 0.7 else rng.randrange(r.start, r.stop)
                   for v, r in spans.items()}  # fmt: skip
            v = rng.choice(list(spans))
            for value in range(max(spans[v].start, at[v] - 24), min(spans[v].stop, at[v] + 24)):
                yield at | {v: value}


def equivalent(case: Case, text: str, seed: int = 0, draws: int = 400) -> bool:
    """Whether `text` equals the case's expression at every sampled point (not a proof)."""
    want, got = _compile(case, case["expr"]), _compile(case, text)
    try:
        return all(want(**at) == got(**at) for at in points(case, seed, draws))
    except ZeroDivisionError:
        return False
