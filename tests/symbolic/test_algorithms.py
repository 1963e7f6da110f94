"""The steps that are algorithms and not rules, against brute force."""

import contextlib
import itertools
import math
import operator
import random

import pytest

from fusersym.symbolic import (
    CeilDiv,
    Context,
    Div,
    Max,
    Min,
    Mod,
    Xor,
    formula,
    less,
    less_equal,
    symbol,
    to_expr,
)
from fusersym.symbolic.algebra import divide, downwards, exactly, factors, gcd, ratio, to_nearest
from fusersym.symbolic.bridge import expand, read, write
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.terms import ONE, walk
from tests.symbolic.problems import python, wild


def polynomial(rng, terms):
    parts = [
        [str(rng.randint(-9, 9)), *rng.choices("abc", k=rng.randint(0, 2))] for _ in range(terms)
    ]
    return " + ".join("*".join(part) for part in parts)


def value(x, point):
    return sum(c * math.prod(point[a.source.name] for a in m) for m, c in x.terms.items())


@pytest.mark.parametrize("seed", range(4))
def test_multiplying_out_dividing_and_factoring_keep_the_value(seed):
    rng = random.Random(seed)
    for _ in range(100):
        first, second = polynomial(rng, rng.randint(1, 3)), polynomial(rng, rng.randint(1, 3))
        text = f"({first})*({second}) - ({polynomial(rng, rng.randint(1, 2))})*{rng.randint(0, 1)}"
        x, d = expand(read(to_expr(text))), read(to_expr(first))
        point = {name: rng.randint(-20, 20) for name in "abc"}
        expected = python(text)(point)
        assert value(x, point) == expected
        assert math.prod(value(factor, point) for factor in factors(x)) == expected
        for rounding in (exactly, downwards, to_nearest):
            q, r = divide(x, d, rounding)
            assert value(d, point) * value(q, point) + value(r, point) == expected
        if x and d:
            common = gcd(x, d)
            assert common == ONE or ratio(x, common) is not None


def test_sympy_objects_are_built_as_sympy_would_build_them():
    rng = random.Random(0)
    for _ in range(150):
        for atom in walk(read(pose(wild(rng).expr, {}, [])[0])):
            for node in (write(x) for x in atom.args if atom.op not in ("and", "or")):
                assert node.is_Atom or node.func(*node.args) == node


@pytest.mark.parametrize("seed", range(4))
def test_bounds_and_proofs_hold_at_every_point(seed):
    rng = random.Random(seed)
    proofs = 0
    for _ in range(50):
        problem = wild(rng)
        points = list(problem.points(rng, settings=4, each=20))
        if not points:
            continue
        expr, context = pose(problem.expr, problem.ranges, problem.facts)
        prover = context.simplifier.prover
        # Samples turn most false claims away unexamined, and would hide the prover's faults.
        prover = prover.assuming([])
        prover.samples = prover.samples.where([-ONE])
        sums = [x for a in walk(expand(read(expr))) if a.op not in ("and", "or") for x in a.args]
        for x in rng.sample(sums, min(len(sums), 3)):
            for claim in (x, -x, x - 1, read(symbol("N")) - x - 1):
                function, values = python(formula(write(claim))), []
                for point in points:
                    try:
                        values.append(function(point))
                    except ZeroDivisionError:
                        continue
                low, high = prover.intervals.of(claim)
                assert low is None or all(low <= v for v in values), (problem, claim)
                assert high is None or all(v <= high for v in values), (problem, claim)
                if prover.nonnegative(claim):
                    proofs += 1
                    assert all(v >= 0 for v in values), (problem, claim)
    assert proofs > 50


def test_bounds_that_are_formulas_hold_whatever_the_signs():
    i, j, n, s = map(symbol, "ijNs")
    leaves = [i, j, i - 2, 3 - j, i + j - n, s * i, n, s, n + j]
    operations = [operator.add, operator.sub, operator.mul, Div, Mod, CeilDiv, Min, Max, Xor]
    bounds = Context({s: (None, None)}).bounds({i: n, j: 4})
    rng, checked = random.Random(0), 0
    for _ in range(150):
        x = rng.choice(leaves)
        for _ in range(2):
            x = rng.choice(operations)(*rng.sample([x or i, rng.choice(leaves)], 2))
        ends = bounds(x)
        assert all(end.free_symbols <= {n, s} for end in ends)
        value, low, high = (python(formula(y)) for y in (x, *ends))
        for size, stride, second in itertools.product((1, 2, 5), (-3, 0, 2), range(4)):
            for first in range(size):
                point = {"N": size, "s": stride, "i": first, "j": second}
                with contextlib.suppress(ZeroDivisionError):
                    assert low(point) <= value(point) <= high(point), (x, point)
                    checked += 1
    assert checked > 10_000


def test_samples_meet_facts_on_the_multiples_of_sums():
    context = Context({}, ["N*(2*K + 3) % 16 == 0", "K*N % 16 == 0"])
    assert context.simplifier.prover.samples.refute(read(symbol("K")) - read(symbol("N")) - 1)


def test_context_grows_without_changing():
    i, j, m, n, s = map(symbol, "ijMNs")
    outer = Context({i: (0, m), s: (None, None)})
    inner = outer.within(j, 0, n)
    assert inner.proves(less(i * n + j, m * n))
    assert not outer.proves(less(j, n))
    assert not inner.proves(less_equal(0, i * s))
    assert inner.assuming(less(0, s)).proves(less_equal(0, i * s))


def test_divides():
    context = Context({symbol("s"): (None, None)}, ["C*H % 8 == 0", "s % 4 == 0"])
    assert context.divides(4, "C*H*W + 2*s")
    assert context.divides("H", "C*H")
    assert not context.divides(8, "s")
    assert not context.divides(2, "C")
