"""The simplifier assumes only what it was told, and refuses a contradiction."""

import itertools
import random

import pytest
import sympy

import fusersym as fs
from fusersym.symbolic.bridge import read
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.simplifier.contradictions import Solver
from tests.symbolic.problems import disagreement, loosened, python, scheduled, wild

SMALL = range(-9, 10)
#: Together, these tell apart zero, each sign and each parity.
PROBES = "max(N, 1)", "min(N, 0)", "N == 0", "N % 2", "N < 2", "N < 4", "(N + 3) // 4"


@pytest.mark.parametrize("text", ["threadIdx.x == 0", "min(tid, 1)", "i // m // n", "0 <= _n"])
def test_a_name_with_no_capital_is_any_integer(text):
    assert fs.simplify(text) == to_formula(text)


@pytest.mark.parametrize(
    "fact",
    [
        *("0 <= N < 4", "N >= 0", "N > -3", "N < 1", "N == 0", "N == 0 or N == 4", "not N < 0"),
        *("N*N <= 4", "N // 4 >= 0", "max(N, -N) < 3", "N == M // 2", "N >= M - 3", "N*M >= 0"),
        *("N + M == 1", "N ^ 1 == 1", "N % 4 == 0 and N < 4", "N == M % 4"),
    ],
)
def test_a_size_with_a_bound_of_its_own_is_right_at_zero_and_below(fact):
    points = [{"N": n, "M": m} for n in SMALL for m in range(1, 6)]
    points = list(filter(python(fact), points))
    assert any(point["N"] < 1 for point in points)
    for text in PROBES:
        assert not disagreement(text, fs.formula(fs.simplify(text, facts=[fact])), points)


@pytest.mark.parametrize(
    ("name", "ranges", "facts"),
    [
        *(("N", {}, [x]) for x in ("N % 4 == 0", "N < 9", "N == M", "K == M*N", "M*N == 12")),
        *(("N", {}, [x]) for x in ("N != 0", "M <= N", "s == N", "N % M == 0", "M < 1")),
        ("N", {"i": (-1, "N + 2")}, ["N % 2 == 0"]),
        ("n", {"i": ("m", "n")}, []),
        ("n", {"i": (0, "ceildiv(n, 4)")}, []),
        ("n", {}, ["n == 2*M"]),
    ],
)
def test_a_size_is_still_at_least_1(name, ranges, facts):
    assert fs.simplify(f"min({name}, 1)", ranges, facts) == 1


def test_names_with_bounds_of_their_own_do_not_make_sizes_of_each_other():
    result = fs.simplify("min(N, 1)", facts=["M == N", "M >= 0", "N >= 0"])
    assert fs.evaluate(result, M=0, N=0) == 0


@pytest.mark.parametrize("end", ["n + 2", "m*n", "m - n", "max(n, 1)"])
def test_a_name_inside_an_upper_bound_is_not_a_size(end):
    assert fs.evaluate(fs.simplify("min(n, 1)", {"i": (0, end)}), n=-1) == -1


@pytest.mark.parametrize("name", ["z", "N"])
@pytest.mark.parametrize("integer", [True, None])
@pytest.mark.parametrize(
    "word",
    "positive negative nonnegative nonpositive zero nonzero even odd prime composite".split(),  # noqa: SIM905
)
def test_assumptions_are_honoured(word, integer, name):
    z = sympy.Symbol(name, integer=integer, **{word: True})
    values = [n for n in SMALL if getattr(sympy.Integer(n), f"is_{word}")]
    if name == "N" and word in ("nonzero", "even", "odd"):
        values = [n for n in values if n > 0]
    for probe in PROBES:
        text = probe.replace("N", name)
        result = fs.simplify(text, facts=[sympy.Ne(z, 99, evaluate=False)])
        assert not disagreement(text, fs.formula(result), [{name: n} for n in values])
        if len({python(text)({name: n}) for n in values}) == 1 and word != "composite":
            assert not result.free_symbols


def test_symbols_that_mean_no_one_integer_are_refused():
    for declared in ({"integer": False}, {"irrational": True}, {"even": False, "odd": False}):
        with pytest.raises(fs.FusersymError, match="integer=True"):
            fs.simplify(sympy.Symbol("x", **declared) + 1)
    for other in (sympy.Symbol("n"), sympy.Symbol("n", integer=True)):
        with pytest.raises(fs.FusersymError, match="both called 'n'"):
            fs.simplify(sympy.Symbol("n", positive=True) - other)


@pytest.mark.parametrize(
    ("ranges", "facts"),
    [
        (None, ["N < 3", "N > 7"]),
        (None, ["N % 2 == 0", "N % 4 == 1"]),
        (None, ["N % 6 == 0", "N % 9 == 4"]),
        (None, ["N % 4 == 0", "0 < N < 4"]),
        (None, ["2*N == 2*M + 1"]),
        (None, ["x == 1", "y == 2", "x == y"]),
        (None, ["N < M", "M < K", "K < N"]),
        (None, ["M*N == 7", "M > 1", "N > 1"]),
        (None, ["M % 2 == 0", "M*N % 2 == 1"]),
        (None, ["N % M == 0", "0 < N < M"]),
        (None, ["N % K == 0", "(N + 2*K) % K != 0"]),
        (None, ["N < 0", sympy.Symbol("N", nonnegative=True) < 9]),
        (None, ["N % 2 == 1", sympy.Symbol("N", even=True) < 9]),
        ({"i": (0, 4)}, ["i > 4"]),
        ({"i": (0, "N")}, ["N < 1"]),
        ({"i": (0, 4), "j": (5, "i")}, []),
        ({sympy.Symbol("i", negative=True): (0, 4)}, []),
    ],
)
def test_a_contradiction_is_refused(ranges, facts):
    for ask in (fs.simplify, fs.derive, fs.formula):
        with pytest.raises(fs.FusersymError, match="contradiction"):
            ask("N < 5", ranges=ranges, facts=facts)


def test_very_many_facts_are_still_answered():
    ring = [f"N{k} < N{(k + 1) % 100}" for k in range(100)]
    assert fs.simplify("min(N0, 1)", facts=ring[:-1]) == 1
    with pytest.raises(fs.FusersymError, match="and 94 more"):
        fs.simplify("N0", facts=ring)


def test_a_refusal_names_only_the_facts_that_conflict():
    with pytest.raises(fs.FusersymError, match="satisfy the fact N < 3 and the fact 7 < N, and"):
        fs.simplify("N", facts=["N % 2 == 0", "N < 3", "M < N", "N > 7"])


@pytest.mark.parametrize("linear", [True, False])
def test_contradictions_are_found_as_brute_force_finds_them(linear):
    rng, verdicts = random.Random(linear), []
    shapes = ["{x}", "{x}", "({x}) % {k}", "({x}) // {k}", "min({x}, b)", "ceildiv({x}, -{k})"]
    shapes += [] if linear else ["({x})*b", "({x}) % c", "({x}) // b", "(({x}) ^ c)", "a*a"] * 2

    def fact():
        x = " + ".join(f"{rng.randint(-5, 5)}*{name}" for name in rng.sample("abc", 2))
        left = rng.choice(shapes).format(x=x, k=rng.randint(2, 6))
        return f"{left} {rng.choice(['==', '==', '<', '>', '!='])} {rng.randint(-4, 4)}"

    points = [dict(zip("abc", x, strict=True)) for x in itertools.product(range(-3, 4), repeat=3)]
    for _ in range(80):
        text = " and ".join(fact() for _ in range(rng.randint(2, 4)))
        exists = disagreement(text, "False", points) is not None
        box = [f"-3 <= {name} <= 3" for name in "abc"]
        verdict = Solver().possible([read(to_formula(x)) for x in (text, *box)])
        assert verdict == exists if linear else verdict is not False or not exists, text
        verdicts.append(verdict)
    assert min(verdicts.count(True), verdicts.count(False)) > 15


@pytest.mark.parametrize("seed", range(2))
def test_a_formula_keeps_its_value_where_free_names_are_zero_or_negative(seed):
    rng, below = random.Random(f"free {seed}"), 0
    for _ in range(60):
        problem = loosened(rng.choice([wild, wild, wild, scheduled])(rng), rng)
        if points := list(problem.points(rng, 8, 8)):
            answer = fs.formula(fs.simplify(problem.expr, problem.ranges, problem.facts))
            assert not disagreement(problem.expr, answer, points), problem
            below += any(point[name] < 1 for point in points for name in problem.free)
    assert below > 20


@pytest.mark.parametrize(
    ("text", "fact", "result"),
    [
        ("min(tid, 1)", "0 < tid", "1"),
        ("max(tid, 0)", "0 <= tid", "tid"),
        ("min(m*n, 1) + k", "0 < m and 0 < n", "k + 1"),
    ],
)
def test_derive_says_what_a_bound_would_gain(text, fact, result):
    assert (to_formula(fact), to_formula(result)) in fs.derive(text).missing


def test_c_divides_plainly_only_what_is_known_not_to_be_negative():
    assert fs.formula("i // 4", "c", ranges={}) == "floordiv(i, 4)"
    assert fs.formula("N // 4", "c", ranges={}, facts=["N > -9"]) == "floordiv(N, 4)"
    assert fs.formula("i // 4", "c", facts=["i >= 0"]) == "i / 4"
    assert fs.formula(sympy.floor(sympy.Symbol("i", nonnegative=True) / 4), "c") == "i / 4"
