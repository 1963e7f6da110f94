"""``fs.prove``. Random claims are held to brute force in `tests/fuzz/proofs.py`."""

import io
import sys

import pytest
import sympy

import fusersym as fs
from fusersym.cli import main

LOOP = {"i": (0, "N")}
TRUE = [
    ("i // 4 < cdiv(N, 4)", LOOP, []),
    ("i*(i + 1) % 2 == 0", {}, []),
    ("d == 0 or x // d * d + x % d == x", {}, []),
    ("(i * j) % N == ((i % N) * (j % N)) % N", {}, []),
    ("cdiv(N, B) == (N + B - 1) // B", {}, []),
    ("(i ^ j) < 1 << K", {"i": (0, "1 << K"), "j": (0, "1 << K")}, []),
    ("(x & ((1 << k) - 1)) + ((x >> k) << k) == x", {"k": (0, "K")}, []),
    ("i / 4 * 4 <= i", LOOP, []),
    ("i / 4 * 4 + i % 4 == i", {}, []),
    ("(i + S < N ? i + S : i + S - N) == (i + S) % N", LOOP, ["S < N"]),
    ("i < K", {"i": (0, "M*N")}, ["K == M*N"]),
    ("i*i % 8 != 3", {"i": (0, 1000)}, []),
]


@pytest.mark.parametrize("has_z3", [True, False])
@pytest.mark.parametrize(("claim", "ranges", "facts"), TRUE)
def test_proved(claim, ranges, facts, has_z3, monkeypatch):
    if not has_z3:
        monkeypatch.setitem(sys.modules, "z3", None)
    proof = fs.prove(claim, ranges, facts)
    assert proof.status == "proved" and proof.ok and proof and proof.counterexample is None


@pytest.mark.parametrize(
    ("claim", "ranges", "facts", "least"),
    [
        ("i < N - 1", LOOP, [], {"N": 1, "i": 0}),
        ("(i ^ j) < N", LOOP | {"j": (0, "i")}, [], {"N": 3, "i": 2, "j": 1}),
        ("N % 256 == 0", {}, ["N % 128 == 0"], {"N": 128}),
        ("n > 0", {}, [], {"n": 0}),
        ("i - i + 0*j == 1", LOOP, [], {"N": 1, "i": 0, "j": 1}),
        ("i != 1000003", LOOP, [], {"N": 1000004, "i": 1000003}),
        ("i / 4 * 4 <= i", {}, [], {"i": -1}),
        ("i % 2 == 0 || i % 2 == 1", {"i": (-5, 5)}, [], {"i": -1}),
        ("threadIdx.x - 1 < 1024;", {}, [], {"threadIdx.x": 0}),
        ("unsigned x; x + 1 > x", {}, [], {"x": 2**32 - 1}),
        ("size_t last = N - 2; last < N", {}, [], {"N": 1}),
        ("(x * 2654435761u) / 2654435761u == x", {"x": (0, "N")}, [], {"N": 3, "x": 2}),
    ],
)
def test_refuted_at_the_least_point(claim, ranges, facts, least):
    proof = fs.prove(claim, ranges, facts)
    assert (proof.status, proof.ok, proof.counterexample) == ("refuted", False, least)
    assert not fs.evaluate(fs.simplify(claim, language="c" if "||" in claim else None), **least)


@pytest.mark.parametrize(
    ("claim", "ranges", "point", "fault"),
    [
        ("x // d - x // d == 0", {}, {"d": 0, "x": 1}, "column 3 divides by zero"),
        ("1 << k > 0", {}, {"k": -1}, "negative count"),
        ("int at = row * 65536; at >= 0", {"row": (0, 2**20)}, {"row": 2**15}, "overflows"),
        ("(1u << k) >= 0", {"k": (0, 40)}, {"k": 32}, "32 bits or more"),
    ],
)
def test_code_with_no_value_is_not_proved(claim, ranges, point, fault):
    proof = fs.prove(claim, ranges)
    assert proof.counterexample == point and fault in str(proof)


def test_what_is_taken_for_granted_is_said():
    code = (
        "int i = blockIdx.x * 128 + threadIdx.x; int at = i * N; i / 128 == blockIdx.x && at >= 0"
    )
    proof = fs.prove(code, {"blockIdx.x": (0, "G"), "threadIdx.x": (0, 128)})
    expected = {
        "G >= 1",
        "N >= 1",
        "128*blockIdx.x + threadIdx.x < 2147483648",
        "no signed integer overflows",
    }
    assert proof.ok and set(proof.assumptions) == expected
    assert all(assumption in str(proof) for assumption in expected)
    # Once its sizes are bounded, nothing is assumed of overflow.
    assert not fs.prove(code, {"blockIdx.x": (0, "G"), "threadIdx.x": (0, 128)}, ["G <= 2**25"]).ok


def test_it_says_how_far_it_checked():
    proof = fs.prove("a**3 + b**3 != c**3", facts=["a > 0", "b > 0", "c > 0"])
    assert proof.status == "checked" and not proof.ok and "1 <= c <= " in proof.claims[0].bound


def test_wide_bit_tricks_at_constant_sizes():
    swap = "unsigned y = (x >> 16) | (x << 16); ((y >> 16) | (y << 16)) == x"
    assert fs.prove(swap.replace("unsigned y", "unsigned x, y"), {"x": (0, 2**32)}).ok


def test_sympy_and_sizes():
    n, i = fs.sizes("n"), sympy.Symbol("i", integer=True)
    assert fs.prove(n // 2 < n).assumptions == ("n >= 1",)
    assert fs.prove(sympy.floor(3 / i) <= 3).counterexample == {"i": 0}
    with pytest.raises(fs.FusersymError, match="is a number"):
        fs.prove("i + 1")


def test_from_a_shell(capsys, monkeypatch):
    assert main(["prove", "i / 4 < N", "--range", "0 <= i < 4*N"]) == 0
    assert main(["prove", "i % 4 >= 0", "--language", "c"]) == 1
    monkeypatch.setattr(sys, "stdin", io.StringIO("a = i // 2\r\na < N\r\n"))
    assert main(["prove", "-", "--range", "0 <= i < M", "--fact", "M <= 2*N"]) == 0
    assert [x.split()[0] for x in capsys.readouterr().out.splitlines() if x[0] != " "] == [
        "Proved",
        "Refuted:",
        "Proved",
    ]
