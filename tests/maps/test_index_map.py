"""``fs.index_map``, against Python's own values at small sizes."""

import itertools
import pickle
import sys

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from fusersym.errors import FormulaError
from fusersym.maps import views
from tests.symbolic.problems import FUNCTIONS

GROUPED = """
width = G * N
first = i // width * G
rows = min(M - first, G)
a = first + i % width % rows
b = i % width // rows
"""
FLAT, BOX = {"i": (0, "M*N")}, {"i": (0, "M"), "j": (0, "N")}
#: The code, its ranges, its facts, and the extent of each output.
BIJECTIONS = {
    "transpose": ("a = i % N * M + i // N", FLAT, [], {"a": "M*N"}),
    "cheap transpose": ("a = M*i + (1 - M*N)*(i // N)", FLAT, [], {"a": "M*N"}),
    "three digits": (
        "a = (i % N * G + i // (M*N)) * M + i // N % M",
        {"i": (0, "G*M*N")},
        [],
        {"a": "G*M*N"},
    ),
    "roll": ("a = (i + G) % (M*N)", FLAT, [], {"a": "M*N"}),
    "roll by a test": (
        "a = i + G if i + G < M*N else i + G - M*N",
        FLAT,
        ["G <= M*N"],
        {"a": "M*N"},
    ),
    "evens first": ("a = i // 2 + ((N + 1) // 2 if i % 2 else 0)", {"i": (0, "N")}, [], {"a": "N"}),
    "flipped roll": ("a = N - 1 - (i + G) % N", {"i": (0, "N")}, [], {"a": "N"}),
    "ring": ("a = i + 1 if i + 1 < N else 0", {"i": (0, "N")}, [], {"a": "N"}),
    "flip": ("a = i*N + N - 1 - j", BOX, [], {"a": "M*N"}),
    "xor": ("a = i*N + (j ^ (i & 3))", BOX, ["N % 4 == 0"], {"a": "M*N"}),
    "xor of a power": ("a = i*N + (j ^ i % N)", BOX, ["N & (N - 1) == 0"], {"a": "M*N"}),
    "xor of an offset": ("a = i ^ ((i >> 3) & 0x18)", {"i": (0, "256*M")}, [], {"a": "256*M"}),
    "snake": ("a = i // N\nb = N - 1 - i % N if a & 1 else i % N", FLAT, [], {"a": "M", "b": "N"}),
    "snake by a product": ("a = i*N + j + i % 2 * (N - 1 - 2*j)", BOX, [], {"a": "M*N"}),
    "diagonal": ("t = i + M*j\nb = t % N\na = (t // N + b) % M", BOX, [], {"a": "M", "b": "N"}),
    "grouped": (GROUPED, FLAT, [], {"a": "M", "b": "N"}),
    "grouped, older": (
        GROUPED.replace("i % width % rows", "i % rows"),
        FLAT,
        [],
        {"a": "M", "b": "N"},
    ),
    "grouped evenly": (GROUPED, FLAT, ["M % G == 0"], {"a": "M", "b": "N"}),
    "guarded": (
        "a = 4*i + j",
        {"i": (0, "ceildiv(N, 4)"), "j": (0, 4)},
        ["4*i + j < N"],
        {"a": "N"},
    ),
    "morton": (
        "a = 0\nfor k in range(3):\n a |= (i >> k & 1) << 2*k | (j >> k & 1) << 2*k + 1",
        {"i": (0, 8), "j": (0, 8)},
        [],
        {"a": "64"},
    ),
    "gray": ("a = i ^ i >> 1", {"i": (0, 64)}, [], {"a": "64"}),
    "odd multiple": ("a = (5*i + 3) % 16", {"i": (0, 16)}, [], {"a": "16"}),
    "table": ("a = (3, 0, 4, 1, 5, 2)[i] if i else 3", {"i": (0, 6)}, [], {"a": "6"}),
}
SIZES = [dict(zip("MNG", x, strict=True)) for x in [(1, 1, 1), (5, 4, 2), (6, 8, 3), (2, 3, 4)]]


def run(code, scope):
    exec(code, dict(FUNCTIONS), scope := dict(scope))
    return scope


@pytest.mark.parametrize("name", BIJECTIONS)
def test_bijections_are_proved_and_inverted_without_z3(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    code, ranges, facts, extents = BIJECTIONS[name]
    m = fs.index_map(code, ranges, facts, outputs=list(extents))
    assert m.bijective(*extents.values()).ok
    inverse = m.inverse()
    assert list(inverse.formulas) == list(ranges)
    assert inverse.ranges == fs.index_map("0", {y: (0, n) for y, n in extents.items()}).ranges
    assert m.then(inverse).equals(list(ranges)).ok
    for sizes in SIZES:
        spans = (range(eval(str(end), FUNCTIONS.copy(), sizes)) for _, end in ranges.values())
        for point in itertools.product(*spans):
            at = dict(zip(ranges, point, strict=True)) | sizes
            if all(eval(fact, {}, at) for fact in facts):
                outputs = {y: run(code, at)[y] for y in extents}
                assert m(**at) == tuple(outputs.values())
                assert inverse(**outputs, **sizes) == point
                assert (
                    tuple(fs.evaluate(x, **outputs, **sizes) for x in inverse.formulas.values())
                    == point
                )


def test_morton_order_of_32_bits():
    spread = "".join(
        f"x = (x | x << {n}) & {mask:#x}; "
        for n, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555))
    )
    code = f"unsigned spread(unsigned x) {{ {spread} return x; }}"
    code += "unsigned z = spread(x) | spread(y) << 1;"
    m = fs.index_map(code, {"x": (0, 2**16), "y": (0, 2**16)})
    assert m.bijective(2**32).ok and m.inverse()(z=0x80000001) == (1, 2**15)


def test_a_bug_in_the_last_group_is_found():
    code = GROUPED.replace("min(M - first, G)", "G")
    at = fs.index_map(code, FLAT, outputs="a b").bijective("M", "N").counterexample
    assert at == {"G": 2, "M": 1, "N": 2, "i": 1} and run(code, at)["a"] >= at["M"]


def test_a_collision_names_both_points():
    m = fs.index_map("i*N + j", {"i": (0, "M"), "j": (0, "N + 1")})
    assert m.injective().counterexample == {"M": 2, "N": 1, "i": 0, "j": 1, "i'": 1, "j'": 0}
    with pytest.raises(FormulaError, match="no inverse"):
        m.inverse()
    wrapped = fs.index_map("i * 65536u", {"i": (0, 2**17)}).injective().counterexample
    assert abs(wrapped["i"] - wrapped["i'"]) == 2**16


def test_an_injection_is_inverted_on_its_image():
    m = fs.index_map("at = i*(N + 1) + j", BOX)
    missed = m.bijective("M*(N + 1)").counterexample
    assert missed == {"M": 1, "N": 1, "at": 1}
    assert m.inverse()(at=7, M=3, N=4) == (1, 2)
    with pytest.raises(FormulaError, match="defined only where"):
        m.inverse()(at=4, M=3, N=4)


def test_equality_is_of_values_and_of_points():
    m = fs.index_map("int a = i >> 2, b = i & 3;", {"i": (0, "N")}, outputs="a b")
    assert m.equals(["i // 4", "i % 4"]).ok
    assert m.equals(fs.index_map(["k % 4", "k // 4"], {"k": (0, "N")}, outputs="b a")).ok
    assert m.equals(["i // 4", "i % 8"]).counterexample == {"N": 5, "i": 4}
    for end in ("N + 1", "N // 2 + 1"):
        assert m.equals(fs.index_map(["i // 4", "i % 4"], {"i": (0, end)})).status == "refuted"


def test_composition():
    order = fs.index_map(GROUPED, FLAT, outputs="a b")
    offsets = order.then(fs.index_map("b*M + a", {"b": (0, "N"), "a": (0, "M")}))
    at = {"i": 13, "M": 5, "N": 4, "G": 2}
    assert offsets(**at) == (run(GROUPED + "y = b*M + a", at)["y"],) and offsets.bijective("M*N").ok
    written = fs.index_map(
        "f = a // G * G\ni = f*N + b*min(M - f, G) + a - f", {"a": (0, "M"), "b": (0, "N")}
    )
    assert order.then(written).equals("i").ok
    with pytest.raises(FormulaError, match="cannot be composed"):
        order.then(fs.index_map("a + b", {"a": (0, "M - 1"), "b": (0, "N")}))


def test_values_are_exact_where_a_proof_assumes_no_overflow():
    m = fs.index_map("unsigned at = b * 128u + t;", {"b": (0, "G"), "t": (0, 128)})
    assert "128*b + t < 4294967296" in m.injective().assumptions
    assert m(b=2**25, t=5) == (5,)
    assert np.array_equal(m(b=1, t=np.arange(3))[0], [128, 129, 130])
    with pytest.raises(FormulaError, match="overflows"):
        fs.index_map("int at = b * 128;", {"b": (0, "G")})(b=2**24)


@pytest.mark.parametrize(
    ("index", "itemsize", "ways", "sectors"),
    [
        ("32*t + k", 4, 32, 32),
        ("33*t + k", 4, 1, 32),
        ("32*t + (k ^ t)", 4, 1, 32),
        ("32*k + t", 4, 1, 4),
        ("32*k + t", 16, 1, 16),
        ("k", 4, 1, 1),
        ("64*k + 2*t", 4, 2, 8),
    ],
)
def test_traffic(index, itemsize, ways, sectors):
    m = fs.index_map(index, {"t": (0, 32), "k": (0, "K")})
    assert m.traffic("shared", itemsize, K=32).ways == ways
    assert m.traffic("global", itemsize, K=32).sectors_per_request == sectors


def test_traffic_of_other_threads():
    m = fs.index_map("32*y + x", {"y": (0, 8), "x": (0, 8)})
    assert m.traffic("global", threads="x").requests == 8
    assert m.traffic("global", threads="x y").requests == 2
    assert m.traffic("shared", threads=["x", "y"]).ways == 4


@pytest.mark.parametrize(
    "text", ["(4,(2,8)):(2,(1,8))", "8:3", "5 o (3,4):(-1,3)", "Sw<3,3,3> o 0 o (8,64):(64,1)"]
)
def test_to_and_from_cute(text):
    layout = fs.CuteLayout.parse(text)
    m = fs.index_map(layout)
    points = np.indices([end for _, end in m.ranges.values()])
    assert np.array_equal(m(**dict(zip(m.ranges, points, strict=True)))[0], layout(*points))
    assert m.layout() == layout


def test_what_has_no_layout_is_refused():
    assert str(fs.index_map("i % N * M + i // N", FLAT).layout(M=3, N=4)) == "((4,3)):((3,1))"
    with pytest.raises(fs.FusersymError, match="no CuTe layout"):
        fs.index_map("(i + 1) % 5", {"i": (0, 5)}).layout()


def test_a_kernels_access():
    k = fs.lower(examples.transpose())
    m, sizes = k.index_map("y"), {"M": 40, "N": 36}
    assert m.bijective("M*N").ok
    points = views._points(m._properties, views.bound_sizes(m._properties, sizes))
    assert sorted(points[m.formulas["y"]]) == sorted(k.accesses("y", **sizes)["offset"])


def test_pictures_hold_the_values(tmp_path):
    def grids(m, **sizes):
        return views.grids(m._properties, views.bound_sizes(m._properties, sizes))

    order = fs.index_map(GROUPED, FLAT, outputs="a b")
    assert grids(order, M=3, N=2, G=2).panels["i"].tolist() == [[0, 2], [1, 3], [4, 5]]
    skew = grids(fs.index_map("i - j", BOX), M=2, N=2)
    assert (skew.panels["y"] + skew.least).tolist() == [[0, -1], [1, 0]]
    assert skew.repeated.tolist() == [[True, False], [False, True]]
    order.draw().save(tmp_path / "order.svg")
    assert (tmp_path / "order.svg").stat().st_size and "<img" in order._repr_html_()


def test_it_prints_in_each_language_and_pickles():
    m = fs.index_map("`<b>` = (i - 5) // 4 if i & 1 else min(i, N)", {"i": (0, "N")})
    assert "<b>" not in m._repr_html_() and "<b>" in repr(m)
    assert pickle.loads(pickle.dumps(m)).formulas == m.formulas
    for language in ("python", "c", "triton"):
        assert fs.index_map(m.code(language), m.ranges, language=language).equals(m).ok


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.within("M", "N"), "one extent for each output"),
        (lambda m: m.within("i"), "depend on the input"),
        (lambda m: m(i=1), "without a value"),
        (lambda m: m(i=9, j=0, M=2, N=2), "defined only where"),
        (lambda m: m.traffic("global", M=2), "needs a value for N"),
        (lambda m: m.traffic("local"), "global"),
        (lambda m: m.traffic("global", threads="k"), "no input called k"),
        (lambda m: m.draw(K=2), "no size called K"),
        (lambda m: m.draw(M=0), "do not meet"),
        (lambda m: m.layout(M=10**6, N=10**6), "limit"),
        (lambda m: m.then("i"), "index map"),
        (lambda m: fs.index_map("a = i", BOX, outputs="b"), "does not assign b"),
        (lambda m: fs.index_map("i", BOX, language="rust"), "Unknown language"),
    ],
)
def test_misuse_names_its_cause(call, cause):
    with pytest.raises(fs.FusersymError, match=cause):
        call(fs.index_map("i*N + j", BOX))
