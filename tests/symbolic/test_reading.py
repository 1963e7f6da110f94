"""Index code as it is pasted. The values of random programs are in `tests/fuzz/programs.py`."""

import itertools

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.errors import FormulaError
from tests.symbolic.problems import truncdiv

U32 = 2**32


def values(code, ranges, **options):
    """The last output at each point, as the simplified formula gives it."""
    *_, last = fs.index_map(code, ranges, **options).formulas.values()
    points = itertools.product(*(range(*ends) for ends in ranges.values()))
    return {point: fs.evaluate(last, **dict(zip(ranges, point, strict=True))) for point in points}


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        # Each language has its own rounding and precedence.
        ("i / 4 + i % 4", lambda i, j: truncdiv(i, 4) + i - 4 * truncdiv(i, 4)),
        ("i // 4 + i % 4", lambda i, j: i // 4 + i % 4),
        ("i // 4 + tl.minimum(j, 1)", lambda i, j: truncdiv(i, 4) + min(j, 1)),
        ("tl.cdiv(i, 4)", lambda i, j: truncdiv(i + 3, 4)),
        ("i & j == 2;", lambda i, j: i & (j == 2)),
        ("i & j == 2", lambda i, j: (i & j) == 2),
        ("i % 2 == 1 || j > 2", lambda i, j: (i > 0 and i % 2 == 1) or j > 2),
        ("i or j", lambda i, j: i or j),
        ("i < j ? i : j - 1", lambda i, j: i if i < j else j - 1),
        ("tl.where((i > 0) & ~(j == 1), i, j)", lambda i, j: i if i > 0 and j != 1 else j),
        ("math.ceil(i / 4) + int(i / 3)", lambda i, j: -(-i // 4) + int(i / 3)),
        ("(3, 0, 2, 1)[j] + (1 << j)", lambda i, j: (3, 0, 2, 1)[j] + (1 << j)),
        ("j ? i / j : 0", lambda i, j: truncdiv(i, j) if j else 0),
        # Unsigned and narrow integers wrap.
        ("(j - 1u) / 2", lambda i, j: (j - 1) % U32 // 2),
        ("i < 2u", lambda i, j: 0 <= i < 2),
        ("int k = j - 1u;", lambda i, j: j - 1),
        ("(i * 2654435761u) >> 28", lambda i, j: i * 2654435761 % U32 >> 28),
        ("size_t k = i; k >>= 60;", lambda i, j: i % 2**64 >> 60),
        ("(signed char)(40 * i)", lambda i, j: (40 * i + 128) % 256 - 128),
        ("using u32 = unsigned; (u32) -j % 7", lambda i, j: -j % U32 % 7),
        ("(i - 1).to(tl.uint32) % 7", lambda i, j: (i - 1) % U32 % 7),
        ("i / sizeof(float)", lambda i, j: i % 2**64 // 4),
        ("010 + 0b11 + 1'000 + i;", lambda i, j: 1011 + i),
        # A parser that knows no names could take these for casts, templates or declarations.
        ("(i) + j * 2;", lambda i, j: i + j * 2),
        ("(min(i, j)) & j == 1;", lambda i, j: min(i, j) & (j == 1)),
        ("int k = i < j || j > (2);", lambda i, j: i < j or j > 2),
        ("int k = i < j >> 1;", lambda i, j: i < j >> 1),
        ("int k = 1; i * j", lambda i, j: i * j),
        # Macros are text.
        ("#define T 4 + 4\n2 * T * i", lambda i, j: 8 + 4 * i),
        ("#define TWICE(x) \\\n  2 * x\nTWICE(TWICE(i + j))", lambda i, j: 4 * i + j),
        ("#define A 1\n#ifndef A\nint k = i;\n#else\nint k = j;\n#endif", lambda i, j: j),
        # Statements.
        ("unsigned k = in[i]; k = -1; k /= 2;", lambda i, j: 2**31 - 1),
        ("int k = i; { int k = j; k++; } k *= 2;", lambda i, j: 2 * i),
        (
            "int a, b; a = b = j; if (i > 0) a += b; else if (i) --a;",
            lambda i, j: j + (j if i > 0 else -bool(i)),
        ),
        (
            "z = 0\nfor b in range(2):\n    z |= (j >> b & 1) << 2*b",
            lambda i, j: (j & 1) + 2 * (j & 2),
        ),
        (
            "def f(a, b=2):\n    if a < 0:\n        return b\n    return a\nk = f(i) + f(j, b=5)",
            lambda i, j: (2 if i < 0 else i) + j,
        ),
        ("void cut(int x, int& q) { q = x / 2; }\nint k; cut(i, k);", lambda i, j: truncdiv(i, 2)),
        (
            "template <int B> __device__ int f(int i, const int j) { return i ^ j; }",
            lambda i, j: i ^ j,
        ),
        ("i, j = j, i\nk = i - j", lambda i, j: j - i),
        # What is not integer arithmetic is passed over.
        ("int k = i + j; float v = in[k] * 0.5f; out[k] = v; __syncthreads();", lambda i, j: i + j),
        (
            "v = tl.load(p + i, mask=i < n, other=0.0)\nk = i + j\ntl.store(q + k, v)",
            lambda i, j: i + j,
        ),
    ],
)
def test_code_has_its_own_languages_value(code, meaning):
    found = values(code, {"i": (-6, 7), "j": (0, 4)})
    assert found == {point: meaning(*point) for point in found}


@pytest.mark.parametrize(
    "pasted",
    [
        "    a = i // 4  # rows; 1/4 of them?\n    b = a ^ j\n",
        "a = i // 4\n        b = a ^ j",
        "\ufeffa = i // 4\r\n\r\n\tb = a ^ j\r\n",
        "a = i // 4; b = a ^ j",
        "\ufeff#define W 4\r\nconst int a = i / W; // rows\r\n/* tl.load */ int b = a ^ j",
        "int a = i   // rows\n  / 4;\nint\u00a0b = a ^ j;",
        "@triton.jit\ndef f(i, j, W: tl.constexpr):\n    '''Rows.'''\n"
        "    a = i // 4\n    b = a ^ j\n",
    ],
)
def test_code_as_it_is_pasted(pasted):
    m = fs.index_map(pasted, {"i": (0, "N"), "j": (0, 8)})
    assert {name: fs.formula(x) for name, x in m.formulas.items()} == {"b": "j ^ (i // 4)"}


@pytest.mark.parametrize(
    ("code", "cause", "place"),
    [
        ("int a = 1;\nint b = a +;", "syntax", (2, 11)),
        ("int a = 1\nint b = 2;", "Expected ';'", (2, 1)),
        ("a = i\nb = frob(a)", "Unknown function", (2, 5)),
        ("index_t a = i;", "using index_t = int", (1, 9)),
        ("int a = i; float v = in[a++]; int b = a;", "Subscripts", (1, 22)),
        (
            "int a = i; int* p = &a; a = 1; *p = 2; int b = a;",
            "not known to be an integer|not integer",
            None,
        ),
        ("int a = i; int& r = a; r = 1; int b = a;", "integer", None),
        ("int a = i; frob(a); int b = a;", "Unknown function", (1, 12)),
        ("int a = i; auto f = [&] { a++; }; a = 1; f(); int b = a;", "integer", None),
        ("int a = 0; for (int k = 0; k < i; k++) a += k;", "not constant", (1, 12)),
        ("int a = 0; while (a < 9) { if (i) break; a++; }", "cannot be followed", None),
        ("t = [0, 1]\nt[0] = i\nb = t[0]", "Write a tuple", (1, 5)),
        ("int g = 1; void f() { g++; } void h() { f(); } h(); int b = g;", "outside", (1, 12)),
        ("g = 1\ndef f():\n    global g\n    g = 2\nf()\nb = g", "outside", (2, 1)),
        ("cdiv = lambda a, b: a\nb = cdiv(i, 2)", "is a variable", (2, 5)),
        ("int f(int x) { return 1; } int f(long x) { return 2; } int b = f(i);", "once", None),
        ("uint2 p; p.x = -1; int b = p.x / 2;", "plain name", (1, 10)),
        ("if i:\n    a = 1\nb = a", "every path", (3, 5)),
        ("int a = (int)(i * 0.5f);", "not a plain integer", (1, 19)),
        ("int a = 1 << 40;", "32 bits", (1, 11)),
        ("i // 4 + i / 2", "begins a comment", (1, 3)),
        ("0 <= i / 4 < 9", "Join the two", (1, 12)),
        ("tl.minimum(i, -7 // 2)", "constexpr", (1, 18)),
        ("#define CAT(a, b) a ## b\nCAT(i, 1)", "##", (1, 21)),
        ("#if A > 1\nint a = i;\n#endif", "Only a number", (1, 2)),
        ("a = __import__('os').system('true')", "Unknown function", (1, 5)),
    ],
)
def test_what_cannot_be_followed_is_refused(code, cause, place):
    with pytest.raises(FormulaError, match=cause) as error:
        fs.index_map(code, {"i": (0, 9)})
    assert place is None or "(line {}, column {})".format(*place) in str(error.value)


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("".join(f"#define A{n} A{n + 1} + A{n + 1}\n" for n in range(60)) + "A0", "tokens"),
        ("int f(int x) { return f(x) + f(x); } int a = f(i);", "nested"),
        ("int a = 0; while (1) a++;", "iterations"),
        ("a = 0\nfor b in range(1000):\n for c in range(1000):\n  a += 1", "steps"),
        ("a = i\nfor b in range(100):\n    a = a*a + 1", "factors"),
        ("a = 3\nfor b in range(100):\n    a *= a", "digits"),
        (" ^ ".join(f"a{n}" for n in range(2000)), "operands"),
        ("1u + " + " + ".join(f"a{n}" for n in range(2000)), "operands"),
        ("int a = " + "- " * 5000 + "i;", "nested"),
        ("int a = " + "(" * 500 + "i" + ")" * 500, "nested"),
    ],
    ids=lambda text: text[:12],
)
def test_limits(code, limit):
    with pytest.raises(FormulaError, match=limit):
        fs.simplify(code)


def test_mixed_text_is_read_only_if_its_readings_agree():
    text = "i // 4 < 1 && j < 3"
    assert fs.formula(fs.simplify(text, {"i": (0, 9)})) == "i < 4 and j < 3"
    assert fs.evaluate(text, i=3, j=0) is True
    for attempt in (
        lambda: fs.simplify(text),
        lambda: fs.evaluate(text, i=-1, j=0),
        lambda: fs.python_function(text),
        lambda: fs.simplify("i", facts=[text]),
        lambda: fs.simplify("i & 1 == 0 && i // 2 < 3", {"i": (0, 9)}),
    ):
        with pytest.raises(FormulaError, match=r"In Python it is\n.*\nand in C it is"):
            attempt()
    assert fs.simplify("i % 4 == 3 && i < 0", language="c") is sympy.false


def test_cudas_indices_know_their_ranges():
    assert fs.simplify("threadIdx.x / 1024 + threadIdx.z / 64") == 0
    assert fs.simplify("threadIdx.y < blockDim.y and blockIdx.z < 65535") is sympy.true
    assert (
        fs.formula(fs.simplify("threadIdx.x % warpSize;", {"threadIdx.x": (0, 64)}))
        == "threadIdx.x % 32"
    )
    assert fs.evaluate("(threadIdx.x - 1) / 2", **{"threadIdx.x": 0}) == 2**31 - 1


def test_a_ranged_name_takes_the_place_of_its_assignment():
    code = "xoffset = tl.program_id(0) * B\nxindex = xoffset + tl.arange(0, B)[:]\nx0 = xindex % 56"
    assert str(fs.index_map(code, {"xindex": (0, "N")}).formulas) == "{'x0': xindex % 56}"
    code = "int tid = threadIdx.x; int warp = threadIdx.x / 32;"
    assert str(fs.index_map(code, {"tid": (0, 128)}).formulas) == "{'warp': tid // 32}"
    code = "for (int k = 0; k < K; k++) { int at = 2*k; }"
    assert str(fs.index_map(code, {"k": (0, "K")}).formulas) == "{'at': 2*k}"
    with pytest.raises(FormulaError, match="only one of them"):
        fs.index_map("j = 2*i", {"i": (0, 4), "j": (0, 8)})
    with pytest.raises(FormulaError, match="one iteration to the next"):
        fs.index_map("at = 0\nfor k in range(K):\n    at += 2", {"k": (0, "K")})


def test_an_early_return_and_a_branch_restrict_the_points():
    for code in (
        "int at = 2*i; if (at >= N) return;",
        "if (2*i >= N) return; int at; at = 2*i; at",
        "if (2*i < N) { unsigned at = 2*i; }",
        "def f(i, N):\n    if 2*i >= N:\n        return\n    return 2*i",
    ):
        assert fs.index_map(code, {"i": (0, 100)}).within("N").ok


def test_each_axis_of_a_block_has_its_own_lane():
    m = fs.index_map("r = tl.arange(0, 4)\nat = r[:, None] * 4 + (r + 1)[None, :] % 4")
    assert m(**{"tl.arange(0, 4)[:, None]": 2, "tl.arange(0, 4)": 3}) == (8,)
    assert m.bijective(16).ok and fs.index_map(m.code()).equals(m).ok
    with pytest.raises(FormulaError, match="two axes"):
        fs.index_map("r = tl.arange(0, 4)\nat = r[:, None] * 4 + r[None, :]", {"r": (0, 4)})


def test_ranges_and_facts_may_use_what_the_code_defines():
    code = "#define TILE 8\nconst int tiles = (N + TILE - 1) / TILE; int i = b * TILE + t;"
    m = fs.index_map(code, {"b": (0, "tiles"), "t": (0, "TILE")}, ["i < N"])
    assert m.bijective("N").ok and m.within("tiles * TILE").ok


def test_inductors_functions():
    f = pytest.importorskip("torch.utils._sympy.functions")
    i, n = sympy.symbols("i n", integer=True, nonnegative=True)
    formulas = [
        f.FloorDiv(i, 3) + f.ModularIndexing(i, 2, n + 1),
        f.CeilDiv(i, n + 1) + f.PythonMod(i - 5, 3) + f.Mod(i, 4),
        f.Max(i, 3) * f.Min(n, 2) + f.Where(i < n, i, 2 * n),
        f.CeilToInt(f.IntTrueDiv(i, 3)) + f.TruncToInt(f.IntTrueDiv(i - 5, 2)),
        f.PowByNatural(2, n) + f.BitwiseFn_bitwise_and(i, n),
    ]
    for formula, a, b in itertools.product(formulas, range(8), range(4)):
        expected = formula.subs({i: a, n: b})
        assert fs.evaluate(fs.simplify(formula), i=a, n=b) == expected
    assert fs.simplify(f.ModularIndexing(i, 1, 8) + 8 * f.FloorDiv(f.Identity(i), 8)) == i
    assert fs.formula(fs.simplify("ModularIndexing(i, 1, 8) + 8*FloorDiv(i, 8)")) == "i"
    for unknown in (
        f.RoundToInt(f.IntTrueDiv(i, 2)),
        sympy.Function("FloorDiv", integer=True)(i, 2),
    ):
        with pytest.raises(FormulaError, match="not understood"):
            fs.simplify(unknown)


@pytest.mark.parametrize(
    "text",
    [
        "i // j if j != 0 and (i < 5 or i == 7) else -(i % 3)",
        "-(i & j) * (i | 4) + 2**(j % 3) - (i >> j % 2)",
        "truncdiv(i, 3) - 2*truncmod(i - j, -4) + ceildiv(i, 2)",
        "(i if i < j else 1) * 3 < (i ^ j) or not i % 2",
    ],
)
def test_every_form_has_the_same_value(text):
    i, j = np.mgrid[-8:8, -3:4].reshape(2, -1)
    meaning = fs.python_function(text, "i j")
    expected = [meaning(int(a), int(b)) for a, b in zip(i, j, strict=True)]
    names = {"truncdiv": truncdiv, "truncmod": lambda x, d: x - d * truncdiv(x, d)}
    names["ceildiv"] = lambda x, d: -(-x // d)
    assert expected == [
        eval(text, names, {"i": int(a), "j": int(b)}) for a, b in zip(i, j, strict=True)
    ]
    simple = fs.simplify(text)
    forms = [text, simple, str(simple)]
    forms += [
        fs.simplify(fs.formula(simple, x, named=True), language=x)
        for x in ("python", "c", "triton")
    ]
    for form in forms:
        assert fs.evaluate(form, i=i, j=j).tolist() == expected
    assert fs.formula(simple, "latex") and sympy.latex(simple)
