"""What the simplifier gives, checked against brute force."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy

from fusersym.bench.suites.index_cost import cost
from fusersym.errors import FormulaError
from fusersym.symbolic import Div, Mod, evaluate, formula, simplify, sizes, symbol
from tests.symbolic.problems import SIZES, Problem, scheduled, wild

TILE = {"i": (0, "M"), "j": (0, "N")}
LANES = {"i": (0, "ceildiv(N, 4)"), "j": (0, 4)}
FLAT = {"bx": (0, "ceildiv(M*N, 128)"), "tx": (0, 128)}
STRIDED = TILE | {"S": (None, None)}
T = "(bx*128 + tx)"

EXAMPLES = [
    (f"{T}//N*N + {T} % N", FLAT, [], "128*bx + tx"),
    (f"{T} % N", FLAT, [], "(128*bx + tx) % N"),
    (f"{T}//N < M and {T} % N < N", FLAT, [], "128*bx + tx < M*N"),
    ("(i*N + j)//N", TILE, [], "i"),
    ("(i*(N + 2) + j) % (N + 2)", TILE, [], "j"),
    ("i*N + j < M*N", TILE, [], "True"),
    ("i*4 + j*4", TILE, [], "4*(i + j)"),
    ("i*N + i*K + j*(N + K)", TILE, [], "(K + N)*(i + j)"),
    ("j//K//3", TILE, [], "j // (3*K)"),
    ("j//K % 4*K + j % K", TILE, [], "j % (4*K)"),
    ("((j + 5) % N - 5) % N", TILE, [], "j"),
    ("(i*4 + j)//(4*K)", LANES, [], "i // K"),
    ("ceildiv(ceildiv(N, 4), 8)", {}, [], "ceildiv(N, 32)"),
    ("min(max(j, 0), N - 1)", TILE, [], "j"),
    ("min(i, N + i, 3)", TILE, [], "min(i, 3)"),
    ("i//K == 0", TILE, [], "i < K"),
    ("2*i + 1 == 4*j", TILE, [], "False"),
    ("i + j//4", {"i": (3, 4), "j": (0, "N")}, [], "j // 4 + 3"),
    ("j//-2 + j//2 + j % 2", TILE, [], "0"),
    ("4*i + j < K and i < ceildiv(K, 4)", LANES, [], "4*i + j < K"),
    ("j < K or K <= j", TILE, [], "True"),
    ("i*4 + j < N", LANES, ["N % 4 == 0"], "True"),
    ("i*4 + j < M*K", LANES, ["M*K % 4 == 0"], "i < K*M // 4"),
    ("(i*M*N + j)//N", TILE, ["M*N % 4 == 0"], "M*i"),
    ("ceildiv(N, K)*K", {}, ["N % K == 0"], "N"),
    ("ceildiv(N, 8) % 2", {}, ["ceildiv(N, 8) % 4 == 0"], "0"),
    ("N % 2", {}, ["N % 4 == 1"], "1"),
    ("(i*S + j) % N", STRIDED, ["S == N"], "j"),
    ("(i*S + 4*j) % 4", STRIDED, ["S % 4 == 0"], "0"),
    ("i*N + j//8", TILE, ["N == 7"], "7*i"),
    ("j % 16", TILE, ["N <= 16"], "j"),
    ("(4*i + j) % N", LANES, ["4*i + j < N"], "4*i + j"),
    ("i//j", {"i": (0, "j"), "j": ("i + 1", 9)}, [], "0"),
]


@pytest.mark.parametrize(("expr", "ranges", "facts", "expected"), EXAMPLES)
def test_example(expr, ranges, facts, expected):
    assert formula(simplify(expr, ranges, facts)) == expected
    if ranges.get("i") != (0, "j"):  # the brute force needs loops that nest
        assert Problem(expr, ranges, facts).counterexample(expected, random.Random(0)) is None


@pytest.mark.parametrize(
    ("expr", "ranges", "at", "values"),
    [
        ("((11 - i)//2) % 3", {"i": (0, 12)}, range(12), [2, 2, 1, 1, 0, 0] * 2),
        ("(4*i - 3)//2", {"i": (0, 4)}, range(4), [-2, 0, 2, 4]),
        ("(i % 10)//4", {"i": (0, None)}, [8, 9, 10], [2, 2, 0]),
    ],
)
def test_faults_of_other_compilers(expr, ranges, at, values):
    result = simplify(expr, ranges)
    assert [evaluate(result, i=i) for i in at] == values


def check(problem, rng):
    try:
        result = simplify(problem.expr, problem.ranges, problem.facts)
    except FormulaError:  # only for a false fact, or a formula that has no value anywhere
        assert problem.counterexample("1//0", rng) is None
        return None
    assert problem.counterexample(formula(result), rng) is None, problem
    assert simplify(result, problem.ranges, problem.facts) == result, problem
    return result


@pytest.mark.parametrize("batch", range(3))
def test_any_formula_keeps_its_value_and_is_simplified_once_and_for_all(batch):
    rng = random.Random(batch)
    for _ in range(60):
        check(wild(rng), rng)


@pytest.mark.parametrize("batch", range(4))
def test_scheduled_indices_keep_their_value_and_get_no_dearer(batch):
    rng = random.Random(batch)
    for _ in range(40):
        problem = scheduled(rng)
        case = {"vars": problem.ranges, "sizes": SIZES}
        assert cost(case, formula(check(problem, rng))) <= cost(case, problem.expr), problem


def test_results_depend_on_neither_hash_seed_nor_history():
    script = """
import random, sys
from fusersym.symbolic import formula, simplify
from tests.symbolic.problems import scheduled
rng = random.Random(5)
problems = list(enumerate(scheduled(rng) for _ in range(40)))[::int(sys.argv[1])]
print(sorted((n, formula(simplify(p.expr, p.ranges, p.facts))) for n, p in problems))
"""

    def answers(seed, order):
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", script, order], env=env)

    assert answers("1", "1") == answers("2", "-1")


def test_threads_share_a_context():
    ranges = {"i": (0, "M*N"), "j": (0, 5)}
    exprs = [f"(5*i + j + {n})//N*N + (5*i + j + {n}) % N" for n in range(1, 17)] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda expr: formula(simplify(expr, ranges)), exprs))
    assert results == [f"5*i + j + {n}" for n in range(1, 17)] * 3


@pytest.mark.parametrize(
    "layer", ["({}*3 + j) % (N + {})", "min(({} + j)//2, M + {})", "(({} + {})*N + j)"]
)
def test_thirty_deep(layer):
    expr = "(4*i + j)//4"
    for depth in range(30):
        expr = layer.format(f"({expr})", depth)
    result = check(Problem(expr, LANES), random.Random(0))
    assert "// 4" not in str(result)


def test_a_formula_that_doubles_at_each_level():
    e = i = symbol("i")
    for _ in range(30):
        e = 4 * Div(e, 4) + Mod(e, 4)
    assert simplify(e, {i: (0, "N")}) == i


def test_passes_that_gain_nothing_and_never_repeat_come_to_an_end():
    rolled = "((i + 1) % (7*N))"
    flat = f"(((4*j + (k + 3) % 4)*N + {rolled}//7)*7 + {rolled} % 7)"
    turned = f"(({flat}//(7*N) % 6*7 + {flat} % 7)*N + {flat}//7 % N)"
    expr = f"({turned} % 7*8 + {turned}//7 % 6)*N + {turned}//42 % N"
    check(Problem(expr, {"i": (0, "7*N"), "j": (0, 2), "k": (0, 4)}), random.Random(0))


def test_a_guard_does_not_lend_a_divisor_that_could_be_zero():
    result = simplify("3 <= N and i % max(N - 2, 1) < 2", {"i": (0, "M")})
    assert evaluate(result, N=2, i=5) is False


def test_users_own_symbols_are_kept_and_matched_by_name():
    i, j, n = sympy.symbols("i j N", integer=True, nonnegative=True)
    expr = sympy.floor((n * i + j) / n) + sympy.Mod(n, 4) + n
    assert simplify(expr, {"i": (0, "M"), j: (0, "N")}, ["N % 4 == 0"]) == i + n


def test_ranges_and_facts_in_every_form():
    n = sizes("N")
    assert simplify("i % N + j//4 + N % 2", {"i": [0, n], "j": range(4)}, n % 2 == 0) == symbol("i")


@pytest.mark.parametrize(
    ("ranges", "facts", "message"),
    [
        ({"i": 4}, [], "must be a pair"),
        ({"i": (4, 4)}, [], "is empty"),
        ({"i": (0, 2.5)}, [], "In the range of i"),
        ({"i": (0, "N <")}, [], "In the range of i"),
        ([("i", 0, 4)], [], "as a dict"),
        ({}, ["N % 4"], "Expected a condition"),
        ({}, [symbol("N") == 4], "compares their form"),
        ({sympy.Dummy("i"): (0, 4), sympy.Dummy("i"): (0, 5)}, [], "both called"),
    ],
)
def test_bad_ranges_and_facts(ranges, facts, message):
    with pytest.raises(FormulaError, match=message):
        simplify("i + 1", ranges, facts)
