"""A tensor, scalar, size or parameter may have any name, and it stays text in every output."""

import ast
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.symbolic import symbol
from tests.explain.reading import Page
from tests.support import ar, parallelize, run, schedule, tensor

#: The names of a group meet in one kernel, where each is a size, a tensor and a scalar at once.
GROUPS = {
    "keywords": ["lambda", "and", "True", "where", "int", "__debug__"],
    "loops": ["bx", "tx", "i2", "i3", "u0", "n0"],
    "ours": ["x", "x_s5", "c4", "bdimx", "lane'", "t1"],
    "source": ["range", "float32", "cuda", "fused", "min", "ceildiv"],
    "sympy": ["N", "S", "E", "I", "pi", "t"],
    "parameters": ["self", "tensor", "at", "expr", "sizes", "formula"],
    "quotes": ["a b", "a_b", 'it\'s "b"', "`a`", "a\\", "1 + 1"],
    "markup": ["<script>", "$x^$", "\\input{y}", "100%", "{}", "&lt;"],
    "unicode": ["\N{LATIN SMALL LIGATURE FI}", "fi", "a\N{MIDDLE DOT}b", "e\u0301", "αβ", "ψ1"],
    "control": ["a\nb", "a\0b", "\ud800", " ", "x1" * 1000, "x1" * 1000 + "y"],
}
SHAPE = (2, 3, 4, 2, 5, 3)
HTML = {"div", "p", "pre", "span", "i", "sub", "table", "thead", "tbody", "tr", "th", "td"}

pytestmark = pytest.mark.parametrize("names", GROUPS.values(), ids=GROUPS)


def backquoted(name):
    return f"`{name.replace('`', '``')}`"


def sizes_called(names):
    return fs.sizes(" ".join(map(backquoted, names)))


def function(x, scalars, named=lambda tensor, k: tensor):
    padded = named(np.pad(x, [(0, 0)] * 4 + [(1, 0), (0, 0)]), 1)
    a = named(padded * scalars[0] + scalars[1], 2)
    b = named(a * scalars[2] - scalars[3], 3)
    return named(named(b.sum(5), 4) * scalars[4] + scalars[5], 5)


def kernel(names):
    """It has blocks, threads, serial loops, strides, a guard, shared memory and a reduction."""
    x = tensor(names[0], *sizes_called(names), contiguous=[True] * 5 + [False])
    scalars = [fs.scalar(name) for name in names]
    y = function(x, scalars, lambda made, k: made.named(names[k]))
    s = schedule([x, *scalars], [y]).merge(y, 0).merge(y, 0).split(y, 0, 5)
    s = parallelize(s, y, "BIDx", "TIDx").propagate(y).memory(names[3], "shared")
    return fs.lower(s.inline())


def test_kernels(names, device):
    k, xs, scalars = kernel(names), ar(*SHAPE[:5], 6)[..., ::2], [2.0, 3.0, 0.5, 7.0, 4.0, 11.0]
    for got in (*run(k, xs, *scalars, device=device), k(xs, *scalars, device=device)):
        np.testing.assert_array_equal(got, function(xs, scalars))
    for source in map(k.source, ("cpu", "cuda")):
        constants = [n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)]
        assert source.isascii() and not any(isinstance(value, str) for value in constants)
    assert pickle.loads(pickle.dumps(k)).source() == k.source()


def test_ptx(names):
    pytest.importorskip("numba_cuda")
    assert ".entry fused" in kernel(names).ptx()


def test_parameters(names):
    def weighted(**arguments):
        return sum(x * 3**k for k, x in enumerate(arguments.values()))

    weighted.__name__ = names[0]
    arguments = {name: ar(4) + k if k % 2 else k + 0.5 for k, name in enumerate(names)}
    np.testing.assert_array_equal(fs.fuse(weighted)(**arguments), weighted(**arguments))


def test_formulas(names):
    def mixed(a, b, c, d, e, f):
        return (100 * a + b) // c + (100 * a + b) % d * e - 1000 * f

    values, expr = dict(zip(names, (2, 3, 5, 7, 11, 13), strict=True)), mixed(*sizes_called(names))
    want = mixed(*values.values())
    for text in (fs.formula(expr), fs.formula(expr, named=True), str(fs.simplify(expr))):
        assert fs.evaluate(text, **values) == want
    assert fs.python_function(expr, names)(*values.values()) == want

    in_c = [fs.formula(symbol(name), "c") for name in names]
    assert len(set(in_c)) == 6 and all(re.fullmatch(r"\w+", x, re.ASCII) for x in in_c)
    assert not {"int", "and", "min", "ceildiv", "__debug__"} & set(in_c)
    assert len({fs.formula(symbol(name), "latex") for name in names}) == 6
    for latex in (fs.formula(expr, "latex"), sympy.latex(fs.simplify(expr))):
        unescaped = re.sub(r"\\[^a-z]", "", latex)
        assert not re.search(r"[$%&\n\0]|\\input", unescaped)
        assert unescaped.count("{") == unescaped.count("}")


def test_questions(names):
    k, sizes = kernel(names), dict(zip(names, SHAPE, strict=True))
    [stride] = set(k.ranges) - {name for name, (_, high) in k.ranges.items() if high is not None}
    assert not set(k.ranges) & set(names)
    read = k.accesses(names[0], **sizes, **{stride: 2})["offset"]
    assert sorted(read) == list(range(0, 2 * np.prod(SHAPE), 2))
    assert k.traffic(names[0], **sizes, **{stride: 2})
    for formula in (k.index(names[0]), k.predicate(names[0])):
        at = sizes | {name: n % 2 + 1 for n, name in enumerate(k.ranges)}
        assert fs.evaluate(fs.formula(formula), **at) == fs.evaluate(formula, **at)
    for shown in (k, k.schedule, k.schedule.fusion, k.explain(), k.explain(names[0])):
        assert Page(shown._repr_html_()).tags <= HTML and repr(shown)
    assert len(repr(k.schedule.fusion).splitlines()) == len(k.schedule.fusion.operations) + 2


def test_proofs(names):
    k = kernel(names)
    assert k.verify().ok
    assert not k.with_guard(names[5], True).verify().ok


def test_pictures(names, tmp_path):
    x = tensor(names[0], *sizes_called(names))
    s = schedule([x], [(x + 1).named(names[1])])
    s = parallelize(s, names[1], "BIDx", "TIDx").propagate(names[1])
    threads = fs.lower(s).draw_threads(names[1], **dict.fromkeys(names, 2))
    for picture in (threads, s.draw()):
        picture.save(tmp_path / "picture.svg")
        drawn = ElementTree.parse(tmp_path / "picture.svg")
        assert not any("script" in element.tag for element in drawn.iter())
    for name in filter(lambda name: name.isprintable() and len(name) < 20, names):
        assert name.replace("`", "``") in "".join(drawn.getroot().itertext())

    explorer = fs.explore(lambda **chosen: fs.simplify(x.size), **dict.fromkeys(names, names))
    assert list(explorer.sliders) == names and Page(explorer.output.value).tags <= HTML
