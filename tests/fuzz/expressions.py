"""Index expressions, simplified, against their values by brute force."""

import ast
import functools
import random
from collections import Counter
from dataclasses import dataclass, replace

import fusersym as fs
from tests.symbolic.problems import Problem, Writer, disagreement, loosened, scheduled, wild


@dataclass(frozen=True)
class Expression:
    text: str
    ranges: tuple
    facts: tuple
    free: tuple = ()

    def check(self):
        points = _points(self.ranges, self.facts, self.free)
        try:
            answer = fs.formula(fs.simplify(self.text, dict(self.ranges), self.facts))
        except fs.FusersymError:
            assert disagreement(self.text, "1//0", points) is None, "refused, but it has a value"
            return Counter(["refused"])
        point = disagreement(self.text, answer, points)
        assert point is None, f"{answer} differs at {point}"
        return Counter(["right", "expressions"])

    def smaller(self):
        for k in range(len(self.facts)):
            yield replace(self, facts=self.facts[:k] + self.facts[k + 1 :])
        for text in pruned(self.text):
            yield replace(self, text=text)

    def __str__(self):
        return f"fs.simplify({self.text!r}, {dict(self.ranges)}, {list(self.facts)})"


def pruned(text):
    """The text with one part replaced by a part of that part."""
    tree = ast.parse(text, mode="eval")
    for node in ast.walk(tree.body):
        parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        for part in parts:
            if isinstance(part, ast.expr) and _is_condition(part) == _is_condition(node):
                inner = ast.get_source_segment(text, part)
                whole = f"{text[: node.col_offset]}({inner}){text[node.end_col_offset :]}"
                yield ast.unparse(ast.parse(whole))


def _is_condition(node):
    negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return negation or isinstance(node, ast.BoolOp | ast.Compare)


@functools.lru_cache(maxsize=8)
def _points(ranges, facts, free):
    return list(Problem("0", dict(ranges), list(facts), free).points(random.Random(0), 8, 30))


def draw(seed):
    """A few scheduled addresses, and many distinct formulas of one loop nest, as in a kernel."""
    rng = random.Random(f"expressions {seed}")
    foreign = seed % 4 > 1
    nest, problems = wild(rng, foreign), [scheduled(rng) for _ in range(3)]
    texts = dict.fromkeys(
        Writer(rng, foreign).formula(rng.choice([2, 2, 2, 3, 3, 4])) for _ in range(100)
    )
    problems += [replace(nest, expr=text) for text in texts]
    if seed % 2:  # Each of the nest's formulas is loosened in the same way.
        problems = [loosened(p, random.Random(f"names {seed}")) for p in problems]
    found = [Expression(p.expr, tuple(p.ranges.items()), tuple(p.facts), p.free) for p in problems]
    return [x for x in found if _points(x.ranges, x.facts, x.free)]
