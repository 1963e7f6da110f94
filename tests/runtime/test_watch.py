"""Whatever a function names may change between calls. The next call is right."""

import array
import collections
import contextlib
import contextvars
import dataclasses
import functools
import gc
import importlib
import itertools
import logging
import os
import random
import sys
import threading
import time
import tracemalloc
import types
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.frontend.state import search
from fusersym.frontend.state.names import names_in
from fusersym.fused import fuse

X = np.arange(4, dtype=np.float32)
NAMES = {
    "np": np, "fuse": fuse, "NS": SimpleNamespace, "array": array, "collections": collections,
    "contextvars": contextvars, "dataclasses": dataclasses, "functools": functools, "os": os,
    "threading": threading, "types": types,
}  # fmt: skip
BASE = "class A:\n k = 2\n def get(self): return self.k\n"
DATA = "D = dataclasses.make_dataclass('D', 'a')\n"
PARSER = "import configparser; k = configparser.ConfigParser(); k['s'] = {'a': '2'}"
DECORATOR = "def twice(f):\n def inner(*a): return f(*a)\n return inner\n"

# Some definitions, an expression that is 2, and a statement that makes it 3.
CHANGES = [
    ("k = 2", "k", "k = 3"),
    ("k = 2", "sum(k for _ in [0])", "k = 3"),
    ("k = 2", "[k for _ in [0]][0]", "k = 3"),
    ("k = 2", "type('B', (), {'k': k}).k", "k = 3"),
    ("k = 2\ndef g():\n class B: j = k\n return B.j", "g()", "k = 3"),
    ("", "abs(-2)", "abs = lambda x: 3"),
    ("k = np.array([2])", "k[0]", "k += 1"),
    ("k = np.array([[2]], object)", "k[0, 0]", "k[0, 0] = 3"),
    ("k = np.array([(2,)], [('a', 'i8')])[0]", "k['a']", "k['a'] = 3"),
    ("k = [[[[[[2]]]]]]", "k[0][0][0][0][0][0]", "k[0][0][0][0][0][0] = 3"),
    ("k = [2]; k.append(k)", "k[1][0]", "k[0] = 3"),
    ("k = {'a': {'b': 2}}", "k['a']['b']", "k['a']['b'] = 3"),
    ("k = {'a': NS(b=2)}", "k['a'].b", "k['a'].b = 3"),
    ("k = (NS(b=[2]),)", "k[0].b[0]", "k[0].b[0] = 3"),
    ("k = {1, 2}", "len(k)", "k.add(0)"),
    ("k = collections.deque([2])", "k[0]", "k.appendleft(3)"),
    ("k = collections.OrderedDict(a=2, b=3)", "[*k.values()][0]", "k.move_to_end('a')"),
    ("k = collections.UserDict(a=2)", "k['a']", "k['a'] = 3"),
    ("d = {'a': 2}; k = collections.ChainMap({}, d)", "k['a']", "d['a'] = 3"),
    ("d = {'a': 2}; k = types.MappingProxyType(d)", "k['a']", "d['a'] = 3"),
    ("d = {'a': 2}; k = d.values()", "sum(k)", "d['a'] = 3"),
    ("d = {'a': 2}; k = d.get", "k('a')", "d['a'] = 3"),
    ("k = array.array('i', [2])", "k[0]", "k[0] = 3"),
    ("os.environ['WATCHED'] = '2'", "int(os.environ['WATCHED'])", "os.environ['WATCHED'] = '3'"),
    ("k = contextvars.ContextVar('k', default=2)", "k.get()", "k.set(3)"),
    ("k = threading.local(); k.a = 2", "k.a", "k.a = 3"),
    ("k = NS(inner=NS(inner=NS(a=2)))", "k.inner.inner.a", "k.inner.inner.a = 3"),
    ("k = NS(a=2)", "getattr(k, 'a')", "k.a = 3"),
    ("k = NS()", "getattr(k, 'a', 2)", "k.a = 3"),
    ("k = NS(a0=2); n = 0", "getattr(k, f'a{n}')", "k.a0 = 3"),
    ("k = NS(a=2)", "sum(vars(k).values())", "k.a = 3"),
    ("k = NS(a=2)", "sum(vars(k).values())", "k.b = 1"),
    ("k = NS(a=2)\ndef g():\n match k:\n  case NS(a=a): return a", "g()", "k.a = 3"),
    ("k = dataclasses.make_dataclass('D', 'a', slots=True)(2)", "k.a", "k.a = 3"),
    ("k = dataclasses.make_dataclass('D', 'a')(2)", "dataclasses.astuple(k)[0]", "k.a = 3"),
    ("k = types.ModuleType('m'); k.a = NS(b=2)", "k.a.b", "k.a.b = 3"),
    ("def g(): return g.a\ng.a = 2", "g()", "g.a = 3"),
    (BASE + "a = A()", "a.get()", "A.k = 3"),
    (BASE + "a = A()", "a.get()", "a.k = 3"),
    (BASE + "a = A()", "a.get()", "A.get = lambda self: 3"),
    (BASE + "a = A()", "a.get()", "a.get = lambda: 3"),
    (BASE + "a = A().get", "a()", "a.__self__.k = 3"),
    (BASE + "a = [A()]", "sum(b.get() for b in a)", "a[0].k = 3"),
    (BASE, "A().get()", "A.k = 3"),
    (BASE + "class B(A): pass", "B.k", "B.k = 3"),
    (BASE + "class B(A):\n def get(s): return super().get()\nb = B()", "b.get()", "b.k = 3"),
    (BASE + " p = property(get)\na = A()", "a.p", "a.k = 3"),
    (BASE + " c = classmethod(get)", "A.c()", "A.k = 3"),
    (BASE + " p = functools.cached_property(get)\na = A()", "a.p", "del a.p; a.k = 3"),
    (BASE + " def __getitem__(s, i): return s.k\na = A()", "a[0]", "a.k = 3"),
    (BASE + " def __getattr__(s, n): return s.k\na = A()", "a.other", "a.k = 3"),
    (BASE + " def __get__(s, *_): return s.k\nclass B: a = A()\nb = B()", "b.a", "A.k = 3"),
    ("k = 2\nclass A:\n def __init__(s): s.a = k", "A().a", "k = 3"),
    ("k = 2\nclass A:\n s = staticmethod(lambda: k)", "A.s()", "k = 3"),
    ("def g(a=[2]): return a[0]", "g()", "g.__defaults__[0][0] = 3"),
    ("d = NS(b=2)\ndef g(*, a=d): return a.b", "g()", "d.b = 3"),
    ("def g(): return 2", "g()", "g.__code__ = (lambda: 3).__code__"),
    ("d = NS(b=2)\ndef g(a): return a.b", "g(d)", "d.b = 3"),
    ("d = NS(b=2); g = functools.partial(lambda a: a.b, a=d)", "g()", "d.b = 3"),
    ("k = 2; g = {'a': lambda: k}", "g['a']()", "k = 3"),
    (DECORATOR + "k = 2; g = twice(lambda: k)", "g()", "k = 3"),
    ("k = 2; g = functools.singledispatch(lambda a: k)", "g(0)", "k = 3"),
    ("k = 2; g = np.vectorize(lambda a: k)", "g(0)", "k = 3"),
    ("k = 2; g = fuse(lambda y: y * k)", "g(x * 0 + 1)", "k = 3"),
    ("k = NS(); k.j = 2", "k.a if hasattr(k, 'a') else k.j", "k.a = 3"),
    ("class A:\n def __getattr__(s, n): return 2\na = A()", "a.k", "a.k = 3"),
    (BASE + "class B(A): pass\nb = B()", "b.k", "B.k = 3"),
    (DATA + "k = D(1); j = D(1)", "2 if k == j else 3", "j.a = 0"),
    (DATA + "k = D(1)", "2 if k == D(1) else 3", "k.a = 0"),
    (DATA + "k = D(2)", "int(f'{k}'[-2])", "k.a = 3"),
    (DATA + "k = D(2)", "int(('%s' % (k,))[-2])", "k.a = 3"),
    (DATA + "k = D(1); j = D(1)", "3 if k is j else 2", "j = k"),
    (DATA + "k = j = D(1)", "2 if k is j else 3", "j = D(1)"),
    ("k = NS(_a=2)", "getattr(k, '_' + 'a')", "k._a = 3"),
    ("k = slice(2)", "k.stop", "k = slice(3)"),
    ("k = np.ones(2); j = k[:1]", "k.sum()", "j += 1"),
    ("import enum\nclass E(enum.Enum): a = 2; b = 3\nk = E.a", "k.value", "k = E.b"),
    ("k = collections.namedtuple('P', 'a')([2])", "k.a[0]", "k.a[0] = 3"),
    ("k = collections.defaultdict(lambda: j); j = 2", "k.default_factory()", "j = 3"),
    ("k = 2\ndef g():\n with np.errstate(all='ignore'): return k", "g()", "k = 3"),
    ("k = 2; g = np.errstate(all='ignore')(lambda: k)", "g()", "k = 3"),
    (BASE + " def __len__(s): return s.k\na = A()", "len(a)", "a.k = 3"),
    (
        "k = 2\nclass M(type):\n def __call__(c): return k\nclass A(metaclass=M): pass",
        "A()",
        "k = 3",
    ),
    # No search can vouch for these.
    ("import ipywidgets; k = ipywidgets.IntSlider(2)", "k.value", "k.value = 3"),
    (PARSER, "k.getint('s', 'a')", "k['s']['a'] = '3'"),
    ("k = threading.Event()", "2 + k.is_set()", "k.set()"),
    ("os.environ['WATCHED'] = '2'", "int(os.getenv('WATCHED'))", "os.environ['WATCHED'] = '3'"),
    ("k = 2", "eval('k')", "k = 3"),
    ("k = 2", "globals()['k']", "k = 3"),
    ("k = types.ModuleType('m'); k.a = 2", "getattr(k, chr(97))", "k.a = 3"),
    ("k = 2; g = functools.cache(lambda: k)", "g()", "k = 3; g.cache_clear()"),
    ("k = 2; g = np.frompyfunc(lambda a: k, 1, 1)", "g(0)", "k = 3"),
    ("k = iter([2, 2, 3])", "next(k)", ""),
    ("k = (n for n in [2, 2, 3])", "next(k)", ""),
    ("import io; k = io.StringIO('223')", "int(k.read(1))", ""),
    ("j = np.full(1, 2); k = j[:0]", "k.base[0]", "j += 1"),
    ("j = np.full(1, 2); k = NS(__array_interface__=j.__array_interface__)", "np.sum(k)", "j += 1"),
    ("import torch; k = torch.tensor(2)", "k.item()", "k += 1"),
]
UNVOUCHED = (
    *("UserDict", "ChainMap", "d.values", "array.array", "os.", "contextvars", "threading"),
    *(
        "object)",
        "'i8'",
        "singledispatch",
        "vectorize",
        "ipywidgets",
        "configparser",
        "eval",
        "globals()",
    ),
    *(
        "chr(97)",
        "functools.cache(",
        "frompyfunc",
        "next(k)",
        "import io",
        "k.base",
        "__array_interface__",
        "import torch",
    ),
)


@pytest.mark.parametrize(("before", "expression", "change"), CHANGES)
def test_a_change_is_seen(before, expression, change, monkeypatch, traces):
    monkeypatch.setenv("WATCHED", "")
    scope = dict(NAMES)
    exec(f"{before}\ndef f(x): return x * ({expression})", scope)
    f = fuse(scope["f"])
    np.testing.assert_array_equal(f(X), X * 2)
    traces.clear()
    np.testing.assert_array_equal(f(X), X * 2)
    if any(part in before + expression for part in UNVOUCHED):
        assert traces and "every call" in f.retrace_reason
    else:
        assert not f.retrace_reason
        assert len(traces) <= ("cached_property" in before)  # whose first call stores a value
    exec(change, scope)
    np.testing.assert_array_equal(f(X), X * 3)


def test_the_fused_functions_own_defaults_are_read_on_each_call():
    def f(x, a=2, *, b=1):
        return x * a + b

    fused = fuse(f)
    np.testing.assert_array_equal(fused(X), X * 2 + 1)
    f.__defaults__, f.__kwdefaults__["b"] = (3,), 5
    np.testing.assert_array_equal(fused(X), X * 3 + 5)


def test_equal_numbers_that_differ_are_told_apart():
    x, k, box = np.array([True, False]), None, [None]
    functions = [lambda x: x * k, lambda x: x * box[0]]
    fused = list(map(fuse, functions))
    for k in (1, 1.0, True, np.float32(1), 0.0, -0.0, float("nan")):
        box[0] = k
        for ours, theirs in zip(fused, functions, strict=True):
            np.testing.assert_array_equal(ours(x), theirs(x), strict=True)
            np.testing.assert_array_equal(np.signbit(ours(x)), np.signbit(theirs(x)))


def test_an_equal_value_or_an_unread_attribute_needs_no_new_trace(traces):
    k = [float("nan"), X.copy()]
    state = SimpleNamespace(step=0, scale=2, log=logging.getLogger("watched"))

    class Model:
        def __init__(self):
            self.step, self.scale, self.log = 0, 2, state.log

    model = Model()
    f = fuse(lambda x: x * k[1] * state.scale * model.scale)
    for state.step in range(3):
        k, model.step = [float("nan"), X.copy()], state.step
        np.testing.assert_array_equal(f(X), X * X * 4)
    assert len(traces) == 1 and not f.retrace_reason


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x + np.random.rand(*x.shape), "np.random.rand"),
        (lambda x: x * random.random(), "random.random"),
        (lambda x: x + time.perf_counter_ns() % 10**9 * 1.0, "time.perf_counter_ns"),
        (lambda x: np.full_like(x, os.urandom(4)[0] + random.random()), "os.urandom"),
        (lambda x: x * (x.shape[0] * random.random() + 1), "random.random"),
        (lambda x: np.pad(x, 1, constant_values=random.random()), "random.random"),
        (lambda x: (x + 1) ** (random.random() + 7), "random.random"),
        (lambda x: fs.random_like(x, random.getrandbits(60)), "random.getrandbits"),
    ],
)
def test_what_is_fresh_on_each_call_needs_no_new_kernel(device, function, reason):
    f = fuse(function, device=device)
    assert len({f(X.astype(float)).tobytes() for _ in range(4)}) == 4
    assert f.compilations == 1
    assert reason in f.retrace_reason and reason in repr(f)


def test_a_number_that_keeps_changing_is_compiled_in_only_once():
    rate = None
    f = fuse(lambda x, a: x**2 * rate + (a + rate) * x**3)
    for rate in np.linspace(1, 2, 5).tolist():
        np.testing.assert_allclose(f(X, 1.0), X**2 * rate + (1 + rate) * X**3, rtol=1e-6)
    assert f.compilations == 2 and not f.retrace_reason


def test_more_changing_numbers_than_a_fusion_has_inputs():
    def f(x):
        step = next(steps)
        for _ in range(300):
            x = x + step
        return x

    steps, fused = itertools.count(1), fuse(f)
    for n in (1, 2):
        np.testing.assert_array_equal(fused(X), X + 300 * n)
    assert fused.compilations == 1


@pytest.mark.parametrize("handled", [Exception, ZeroDivisionError])
@pytest.mark.parametrize("order", [(0, 2, 0), (2, 0, 2)])
def test_a_caught_exception(handled, order):
    def f(x, a):
        try:
            k = 1 / a
        except handled:
            k = 0.0
        with contextlib.suppress(handled):
            k += x.shape[0] // (x.shape[0] - 4 + int(a))
        return x * k

    fused = fuse(f)
    for a in order:
        np.testing.assert_array_equal(fused(X, a), f(X, a))


def test_a_caught_refusal_is_still_refused():
    def f(x):
        try:
            return np.sort(-x)
        except Exception:
            return -x

    with pytest.raises(fs.FusersymError, match=r"Line \d+ of f caught .* np.sort"):
        fuse(f)(X)
    with pytest.raises(fs.FusersymError, match="strides"):
        fuse(lambda x: x + hasattr(x, "strides"))(X)
    np.testing.assert_array_equal(fuse(lambda x: x + hasattr(x, "tolist"))(X), X + 1)


def test_a_function_that_changes_what_it_reads_is_traced_each_time():
    count, rng, twin = 0, np.random.default_rng(0), np.random.default_rng(0)
    draw = random.Random(0).random

    @fuse
    def counting(x):
        nonlocal count
        count += 1
        return x * count

    noisy, scaled = fuse(lambda x: x + rng.random(4)), fuse(lambda x: x + np.full(4, draw()))
    for n in (1, 2, 3):
        np.testing.assert_array_equal(counting(X), X * n)
        np.testing.assert_array_equal(noisy(X), X + twin.random(4))
    assert noisy.compilations == 1
    assert scaled(X)[0] != scaled(X)[0]


def test_a_change_by_another_thread_during_the_trace_is_seen():
    k, read, changed = 2, threading.Event(), threading.Event()

    def change():
        nonlocal k
        read.wait()
        k = 3
        changed.set()

    @fuse
    def f(x):
        y = x * k
        read.set()
        changed.wait()
        return y

    threading.Thread(target=change).start()
    np.testing.assert_array_equal(f(X), X * 2)
    np.testing.assert_array_equal(f(X), X * 3)


def test_objects_that_are_passed_then_changed_or_replaced():
    f = fuse(lambda x, options: x * options.inner.scale)
    kept = [SimpleNamespace(inner=SimpleNamespace(scale=2)) for _ in range(2)]
    for scale in (2, 3):
        for options in kept:
            options.inner.scale = scale
            np.testing.assert_array_equal(f(X, options), X * scale)
    for scale in (2, 3, 2, 3):  # each may get the address of the last
        result = f(X, SimpleNamespace(inner=SimpleNamespace(scale=scale)))
        np.testing.assert_array_equal(result, X * scale)


@pytest.mark.parametrize("folder", ["project", "site-packages"])
def test_helpers_in_other_modules(folder, tmp_path, monkeypatch):
    """An installed package is followed if the fused function is its own."""
    files = {
        "__init__": "",
        "settings": "K = 2",
        "helpers": "def scale(x):\n from .settings import K\n return x * K",
        "model": "from watched import helpers\ndef f(x): return helpers.scale(x)",
    }
    (package := tmp_path / folder / "watched").mkdir(parents=True)
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(package.parent)
    try:
        model = importlib.import_module("watched.model")
        f = fuse((lambda x: model.f(x)) if folder == "project" else functools.partial(model.f))
        for k in (2, 2, 3):
            importlib.import_module("watched.settings").K = k
            np.testing.assert_array_equal(f(X), X * k)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "watched"]:
            del sys.modules[name]


def test_a_library_is_not_searched_wherever_it_is(tmp_path, monkeypatch):
    """Not even one outside ``site-packages``, which cannot be told from the user's own code."""
    chain = "".join(f"def f{n}(): return 2 if True else f{n + 1}\n" for n in range(5000))
    (tmp_path / "editable.py").write_text(chain.replace("True", "f0"))
    monkeypatch.syspath_prepend(tmp_path)
    library, read = importlib.import_module("editable"), []
    monkeypatch.delitem(sys.modules, "editable")
    monkeypatch.setattr(search, "names_in", lambda code: read.append(code) or names_in(code))
    for function, most in [
        (lambda x: x * library.f0(), search.MAX_READINGS // 2),
        (lambda x: x * float(sympy.sqrt(4)), 1),
    ]:
        read.clear()
        np.testing.assert_array_equal(fuse(function)(X), X * 2)
        assert len(read) <= most


@dataclasses.dataclass
class Batch:
    data: np.ndarray
    rows: slice


def test_equal_objects_share_a_trace_and_dead_ones_are_let_go(traces):
    f = fuse(lambda x, batch, act: act(x + batch.data[batch.rows].sum()))
    data = np.ones(1 << 18, np.float32)
    for _ in range(3):
        batch, scale = Batch(data, slice(0, 4)), 2
        np.testing.assert_array_equal(f(X, batch, lambda y: y * scale), (X + 4) * 2)  # noqa: B023
    assert len(traces) == 1
    dead = weakref.ref(batch), weakref.ref(data)
    del batch, data
    assert [ref() for ref in dead] == [None, None]


@pytest.mark.parametrize("reuse", [False, True])
def test_copies_of_old_batches_do_not_pile_up(reuse):
    f, batch = fuse(lambda x, batch: x * batch.data), None
    data = np.zeros(1 << 18, np.float32)
    f(two := np.full(1, 2, np.float32), batch := Batch(data, slice(None)))
    tracemalloc.start()
    for n in range(20):
        data[:] = n
        assert f(two, batch if reuse else Batch(data.copy(), slice(None)))[0] == 2 * n
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 6 * data.nbytes


def test_each_of_many_layers_keeps_its_trace(traces):
    class Layer:
        def __init__(self, n):
            self.weights = np.full(1 << 15, n, np.float32)

        @fuse
        def forward(self, x):
            return x * self.weights

    layers, x = [Layer(n) for n in range(70)], np.ones(1 << 15, np.float32)
    assert [layer.forward(x)[0] for layer in layers * 2] == [*range(70)] * 2
    assert len(traces) == 70


def test_a_number_of_a_class_with_operators_of_its_own():
    class Percent(float):
        def __mul__(self, other):
            return float(self) / 100 * other

    np.testing.assert_array_equal(fuse(lambda x, p: p * x)(X, Percent(50)), X / 2)


def test_arguments_that_are_one_object():
    y, options = X.copy(), {"k": 1}
    f = fuse(lambda a, b, p: a + b + (a is b) + 2 * (b is y) + 4 * (p is options))
    for args in [(X, X + 0, {"k": 1}), (X, X, {"k": 1}), (X, y, {"k": 1}), (X, X + 0, options)] * 2:
        np.testing.assert_array_equal(f(*args), f.__wrapped__(*args))


def test_a_fused_function_inside_another_may_reach_its_tensors_in_any_way():
    inner = fuse(lambda batch: batch.data + 1)

    def outer(x):
        return inner(Batch(x, None)) + fuse(lambda y: y * x.shape[0] + x)(X)

    np.testing.assert_array_equal(fuse(outer)(X), X + 1 + X * 4 + X)
