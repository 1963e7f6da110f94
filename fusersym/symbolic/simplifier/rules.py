# ruff: noqa: E501  (the table of rules is easier to read with one rule a line)
"""The rewrite rules. Each is stated once; that statement is applied, proved and cited.

A rule says that `lhs` equals `rhs` for all integers that satisfy `when`, wherever `lhs` does not
divide by zero. Its letters stand for any formulas, and it is read up to the laws of addition and
multiplication, so ``d*q + r`` matches ``4*i + 8*j + k`` with ``d = 4`` and ``q = i + 2*j``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.conditions import conjuncts
from fusersym.symbolic.reading.code import parse
from fusersym.symbolic.terms import ONE, RELATIONS, ZERO, Atom, Poly, apply, compare, is_condition

Binding: TypeAlias = Mapping[str, Poly]
Proposals: TypeAlias = Iterator[tuple[str, Binding]]
"""Names of rules, each with formulas for its letters."""


@dataclass(frozen=True, slots=True)
class Rule:
    """``lhs == rhs`` for all integers that satisfy ``when``."""

    name: str
    lhs: str
    rhs: str
    when: str = "True"

    def __str__(self) -> str:
        return f"{self.lhs}  ->  {self.rhs}" + (f"  if {self.when}" * (self.when != "True"))

    def allows(self, binding: Binding, nonnegative: Callable[[Poly], bool]) -> bool:
        """Whether the condition can be proved, with the formulas of `binding` for its letters."""
        return all(nonnegative(_fill(claim, binding)) for claim in _claims(self.when))

    def instance(self, binding: Binding, nonnegative: Callable[[Poly], bool]) -> Rewrite | None:
        """The rule with formulas for its letters, if its condition can be proved."""
        if self.allows(binding, nonnegative):
            lhs, rhs = _fill(_pattern(self.lhs), binding), _fill(_pattern(self.rhs), binding)
            return Rewrite(self, binding, lhs, rhs)
        return None


class Rewrite(NamedTuple):
    """An instance of a rule, whose condition is proved."""

    rule: Rule
    binding: Binding
    lhs: Poly
    rhs: Poly

    @property
    def conditions(self) -> list[Poly]:
        """What had to be proved, as the rule states it."""
        stated = (read(condition).atom for condition in conjuncts(parse(self.rule.when)))
        return [
            apply(atom.op, *(_fill(expand(x), self.binding) for x in atom.args))
            for atom in stated
            if atom
        ]


BIT_WORDS = {"and": "&", "or": "|", "xor": "^"}
MOST_RESIDUES = 8
_POWER = "0 < g and g & (g - 1) == 0"

# fmt: off
RULES = {rule.name: rule for rule in (
    # Remainders. They are expanded first, so that digits recombine by plain addition.
    Rule("expand-remainder", "x % d",          "x - d*(x // d)"),
    Rule("fold-remainder",   "x - d*(x // d)", "x % d"),

    # Quotients.
    Rule("negative-divisor", "x // d",             "(-x) // (-d)",                 "d < 0"),
    Rule("pull-multiple",    "(d*q + r) // d",     "q + r // d"),
    Rule("small-remainder",  "(d*q + r) // d",     "q",                            "0 <= r < d"),
    Rule("drop-low-digits",  "(g*q + r) // (g*k)", "q // k",                       "0 <= r < g and 0 < k"),
    Rule("cancel-factor",    "(g*q + r) // (g*k)", "(q + r // g) // k",            "0 < g and 0 < k"),
    Rule("reflect",          "x // d",             "-((d - 1 - x) // d)",          "0 < d"),
    Rule("merge-quotients",  "(x // a + r) // d",  "(x + a*r) // (a*d)",           "0 < a and 0 < d"),
    Rule("merge-reflected",  "(r - x // a) // d",  "(a*r + a - 1 - x) // (a*d)",   "0 < a and 0 < d"),
    Rule("reuse-dividend",   "x // d",             "y // (g*d) + s",
         "0 < d and 0 <= y + g*d*s - g*x < g"),
    Rule("reuse-quotient",   "x // d",             "(y // a + s) // k",
         "0 < a and 0 < k and g*d == a*k and 0 <= y + a*s - g*x < g"),

    # Hermite's identity: the quotients of d numbers in a row add up to the first of them.
    Rule("other-half", "(x + 1) // 2", "x - x // 2"),
    *(Rule(f"all-residues-{d}", f"x // {d}", " - ".join(["x", *(f"(x + {k}) // {d}" for k in range(1, d))]))
      for d in range(2, MOST_RESIDUES + 1)),

    # Quotients that round up.
    Rule("ceil-as-floor",   "ceildiv(x, d)",             "(x + d - 1) // d",  "0 < d"),
    Rule("ceil-multiple",   "ceildiv(d*q + r, d)",       "q + ceildiv(r, d)"),
    Rule("ceil-one-tile",   "ceildiv(d*q - r, d)",       "q",                 "0 <= r < d"),
    Rule("ceil-cancel",     "ceildiv(g*q, g*k)",         "ceildiv(q, k)"),
    Rule("ceil-merge",      "ceildiv(ceildiv(x, a), d)", "ceildiv(x, a*d)",   "0 < a and 0 < d"),

    # Quotients that round towards zero, as in C.
    Rule("trunc-as-ceiling",    "truncdiv(x + d - 1, d)",      "ceildiv(x, d)",    "0 < d and 0 < x + d"),
    Rule("trunc-as-floor",      "truncdiv(x, d)",              "x // d",           "0 <= x and 0 <= d"),
    Rule("trunc-negated",       "truncdiv(x, d)",              "-truncdiv(-x, d)"),
    Rule("trunc-by-negated",    "truncdiv(x, d)",              "-truncdiv(x, -d)"),
    Rule("trunc-exact",         "truncdiv(d*q, d)",            "q"),
    Rule("trunc-small",         "truncdiv(x, d)",              "0",                "-d < x < d"),
    Rule("trunc-cancel",        "truncdiv(g*q, g*k)",          "truncdiv(q, k)"),
    Rule("trunc-merge",         "truncdiv(truncdiv(x, a), d)", "truncdiv(x, a*d)", "0 < a and 0 < d"),
    Rule("trunc-by-sign",       "truncdiv(x, d)",              "x // d if 0 <= x else -(-x // d)", "0 < d"),
    Rule("truncmod-as-floor",   "truncmod(x, d)",              "x % d",            "0 <= x and 0 <= d"),
    Rule("expand-truncmod",     "truncmod(x, d)",              "x - d*truncdiv(x, d)"),
    Rule("fold-truncmod",       "x - d*truncdiv(x, d)",        "truncmod(x, d)"),

    # Bits. "g & (g - 1) == 0" says that a positive g is a power of two.
    Rule("mask-remainder", "x & (g - 1)",           "x % g",                _POWER),
    Rule("fill-bits",      "r | (g - 1)",           "g - 1",                f"{_POWER} and 0 <= r < g"),
    Rule("reflect-bits",   "r ^ (g - 1)",           "g - 1 - r",            f"{_POWER} and 0 <= r < g"),
    Rule("invert-bits",    "a ^ -1",                "-1 - a"),
    Rule("cancel-xor",     "a ^ b ^ b",             "a"),
    Rule("absorb-or",      "a & (a | b)",           "a"),
    Rule("absorb-and",     "a | (a & b)",           "a"),
    Rule("or-by-and",      "a | b",                 "a + b - (a & b)"),
    Rule("xor-by-and",     "a ^ b",                 "a + b - 2*(a & b)"),
    *(rule for word, op in BIT_WORDS.items() for rule in (
        Rule(f"split-{word}", f"(g*a + r) {op} (g*b + s)", f"g*(a {op} b) + (r {op} s)",
             f"{_POWER} and 0 <= r < g and 0 <= s < g"),
        Rule(f"shift-{word}", f"(a {op} b) // g", f"(a // g) {op} (b // g)", _POWER),
    )),
    Rule("split-power",  "2**(a + b)",   "2**a * 2**b", "0 <= a and 0 <= b"),
    Rule("cancel-power", "2**a // 2**b", "2**(a - b)",  "0 <= b <= a"),

    # Conditionals.
    Rule("if-as-min",   "a if 0 <= x else b",     "min(a, b)",          "0 <= b - a - x <= 1"),
    Rule("if-as-max",   "a if 0 <= x else b",     "max(a, b)",          "0 <= a - b - x <= 1"),
    Rule("nested-then", "(a if q else b) if p else b", "a if p and q else b"),
    Rule("nested-else", "a if p else (a if q else b)", "a if p or q else b"),
    Rule("shift-if",    "a + c if p else b + c",  "(a if p else b) + c"),

    # Extrema, and variables that cannot vary.
    Rule("idle-min",     "min(a, b)",         "b",             "b <= a"),
    Rule("idle-max",     "max(a, b)",         "b",             "a <= b"),
    Rule("shift-min",    "min(a + c, b + c)", "min(a, b) + c"),
    Rule("shift-max",    "max(a + c, b + c)", "max(a, b) + c"),
    Rule("single-value", "x",                 "c",             "x == c"),
    Rule("min-times-max", "min(a, b)*max(a, b)", "a*b"),
    *(rule for one, other in (("min", "max"), ("max", "min")) for rule in (
        Rule(f"negate-{one}",     f"{one}(a, b)",                       f"-{other}(-a, -b)"),
        Rule(f"{one}-by-{other}", f"{one}(a, b)",                       f"a + b - {other}(a, b)"),
        Rule(f"scale-{one}",      f"{one}(g*a, g*b)",                   f"g*{one}(a, b)",       "0 <= g"),
        Rule(f"divide-{one}",     f"{one}(a // d, b // d)",             f"{one}(a, b) // d",    "0 < d"),
        Rule(f"truncate-{one}",   f"{one}(truncdiv(a, d), truncdiv(b, d))", f"truncdiv({one}(a, b), d)", "0 < d"),
        Rule(f"{one}-divided",    f"({one}(a, b) + r) // d",            f"{one}((a + r) // d, (b + r) // d)", "0 < d"),
        Rule(f"factor-{one}",     f"{one}({other}(c, a), {other}(c, b))", f"{other}(c, {one}(a, b))"),
    )),

    # Inequalities.
    Rule("always",             "a <= b",           "True",                "a <= b"),
    Rule("never",              "a <= b",           "False",               "b < a"),
    Rule("compare-digits",     "0 <= g*q + r",     "0 <= q",              "0 <= r < g"),
    Rule("multiple-below",     "g*q < n",          "q < ceildiv(n, g)",   "0 < g"),
    Rule("multiple-above",     "n <= g*q",         "ceildiv(n, g) <= q",  "0 < g"),
    Rule("quotient-below",     "x // d < n",       "x < d*n",             "0 < d"),
    Rule("quotient-above",     "n <= x // d",      "d*n <= x",            "0 < d"),
    Rule("trunc-below",        "truncdiv(x, d) < n",  "x < d*n",          "0 < d and 0 < n"),
    Rule("trunc-above",        "n <= truncdiv(x, d)", "d*n <= x",         "0 < d and 0 < n"),
    Rule("trunc-far-below",    "truncdiv(x, d) < n",  "x <= d*(n - 1)",   "0 < d and n <= 0"),
    Rule("trunc-far-above",    "n <= truncdiv(x, d)", "d*(n - 1) < x",    "0 < d and n <= 0"),
    Rule("min-below",          "min(a, b) < n",    "b < n",               "n <= a"),
    Rule("min-above",          "n <= min(a, b)",   "n <= b",              "n <= a"),
    Rule("max-below",          "max(a, b) < n",    "b < n",               "a < n"),
    Rule("max-above",          "n <= max(a, b)",   "n <= b",              "a < n"),

    # Equations.
    Rule("always-equal",    "a == b",       "True",   "a == b"),
    Rule("never-equal",     "a == b",       "False",  "a < b"),
    Rule("never-multiple",  "g*q + r == 0", "False",  "0 < r < g"),
    Rule("cancel-equal",    "g*q == 0",     "q == 0", "0 < g"),
    Rule("equal-at-least",  "a == b",       "b <= a", "a <= b"),
    Rule("quotient-equal",  "x // d == n",  "d*n <= x < d*n + d", "0 < d"),
)}
# fmt: on


@functools.cache
def _pattern(text: str) -> Poly:
    return expand(read(parse(text)))


@functools.cache
def _claims(when: str) -> tuple[Poly, ...]:
    """The polynomials that must each be at least zero for `when` to hold, simplest first."""
    claims = []
    for condition in conjuncts(parse(when)):
        [atom] = expand(read(condition)).atoms
        claims += [atom.args[1], -atom.args[1]] if atom.op == "==" else [atom.args[1]]
    return tuple(sorted(claims, key=len))


def _fill(pattern: Poly, binding: Binding) -> Poly:
    """`pattern` with formulas for its letters."""
    total = ZERO
    for m, c in pattern.terms.items():
        term = _fill_atom(m[0], binding) if m else ONE
        for atom in m[1:]:
            term *= _fill_atom(atom, binding)
        total = total.plus(term, c) if total else term * c
    return total


def _fill_atom(atom: Atom, binding: Binding) -> Poly:
    if atom.op == "symbol":
        return binding[atom.source.name]
    args = [_fill(arg, binding) for arg in atom.args]
    if atom.op == "!=" and is_condition(args[1]):  # The letter p, in "a if p else b".
        return args[1]
    return compare(atom.op, *args) if atom.op in RELATIONS else apply(atom.op, *args)
