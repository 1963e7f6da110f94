"""Linear arithmetic proves what it is there for, and nothing that brute force refutes."""

import random
from itertools import product

import pytest

from fusersym.proving.relaxation import follows
from fusersym.proving.simplex import is_absurd
from fusersym.symbolic import Context, symbol
from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.simplifier.contradictions import Budget
from fusersym.symbolic.simplifier.samples import Samples


@pytest.fixture(autouse=True)
def no_samples(monkeypatch):
    """They would turn most false claims away before any rule saw them."""
    monkeypatch.setattr(Samples, "refute", lambda *_: False)


def is_proved(claim, ranges, facts):
    ranges = {symbol(name): tuple(map(to_formula, ends)) for name, ends in ranges.items()}
    return follows(Context(ranges, map(to_formula, facts)), to_formula(claim))


ANY, TILE = {"u": (0, "P")}, {"u": (0, "P"), "i": (0, 4)}


@pytest.mark.parametrize(
    ("claim", "ranges", "facts"),
    [
        ("u + {} < ceildiv(N, 2)", ANY, ["u < ceildiv(N - 1, 2)"]),
        ("(K*N*u + {}*K) % 4 == 0", ANY, ["K*N % 4 == 0", "K % 2 == 0"]),
        ("4*(u // N) + i + {} < M", TILE, ["u < (M // 4)*N"]),
        ("u + {} < ceildiv(M, 4)*N", TILE, ["4*(u // N) + i < M"]),
        ("u // (4*N) == (u // N + {}) // 4", ANY, []),
        ("(K*u + i) // 30522 + {} < M", TILE, ["30522*M == K*L", "u < L", "i < K"]),
        ("8*((4224*(u % M) + u // M) // 256) + u // M + 5*{} < 132*M", ANY, ["u < 128*M"]),
        ("N*(i // 3) + u + {} < 2*N", {**ANY, "i": (0, 6)}, ["u < N"]),
        ("{} < N*(i // 3) - 2*N + 1", {**ANY, "i": (0, 9)}, ["u < N", "2*N <= N*(i // 3) + u"]),
        ("max(u, 3) + {} <= u + 3", ANY, []),
    ],
)
def test_a_claim_is_proved_and_its_near_miss_is_not(claim, ranges, facts):
    assert is_proved(claim.format(0), ranges, facts)
    assert not is_proved(claim.format(1), ranges, facts)


def test_nothing_is_assumed_of_a_divisor_that_may_be_negative():
    assert not is_proved("0 <= u % (N - 3)", ANY, ["N != 3"])
    assert not is_proved("3 < N", ANY, ["N != 3", "u // (N - 3) < 5"])


def test_a_square_gives_its_root_only_if_its_sign_is_known():
    assert is_proved("N == 16", {}, ["N*N == 256"]) and is_proved("N == 3", {}, ["18 == 2*N*N"])
    assert not is_proved("u == 3", {"u": (-9, 9)}, ["u*u == 9"])
    assert not is_proved("N == 2", {}, ["N*N*N == 27"])


def test_the_simplex_method_needs_a_true_contradiction():
    def absurd(*texts):
        return is_absurd((expand(read(to_formula(x))) for x in texts), Budget(1000))

    assert absurd("a - b", "b - c", "c - a - 1", "a") and absurd("a", "b", "-a - b - 1")
    assert not absurd("a - b", "b - c", "c - a", "a") and not absurd("a", "b", "a - b - 1")


def drawn(rng, depth):
    if not depth:
        return rng.choice(["i", "j", "M", "N", "N*i + j", "M*N", "2*i", "1", "3"])
    a, b = drawn(rng, depth - 1), drawn(rng, rng.randrange(depth))
    d = rng.choice(["2", "3", "N", "M", "2*N", "N + 1"])
    forms = f"({a}) + {b}", f"({a}) - ({b})", f"({a}) // ({d})", f"({a}) % ({d})", f"({a})*({d})"
    return rng.choice([*forms, f"min({a}, {b})"])


def check(seed):
    """Whether a drawn claim is proved. It must then hold wherever it is tried."""
    rng = random.Random(seed)
    *facts, claim = (
        f"{drawn(rng, 2)} {rng.choice(['<', '<=', '<=', '=='])} {drawn(rng, 1)}" for _ in range(3)
    )
    if not is_proved(claim, {"i": (0, "M*N"), "j": (0, 4)}, facts):
        return False
    fails = eval(f"lambda M, N, i, j: i < M*N and {' and '.join(facts)} and not ({claim})")
    assert not any(fails(*x) for x in product(range(1, 6), range(1, 6), range(25), range(4))), seed
    return True


def test_no_drawn_claim_is_proved_that_fails():
    assert sum(map(check, range(20))) > 2
