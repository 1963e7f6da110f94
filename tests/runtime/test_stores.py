"""No write is dropped, and lists and dicts do what Python's do. Each is held to the plain call."""

import collections
import copy
import dataclasses
import queue
from types import SimpleNamespace

import numpy as np
import pytest

import fusersym as fs
from tests.support import ar

X = ar(4)


def assert_same(ours, theirs):
    """Also in type, so that nothing symbolic is left behind."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list | tuple | collections.deque):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, SimpleNamespace):
        assert_same(vars(ours), vars(theirs))
    elif dataclasses.is_dataclass(theirs):
        assert_same(dataclasses.astuple(ours), dataclasses.astuple(theirs))
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@dataclasses.dataclass(slots=True)
class Slotted:
    w: object


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self

    def __deepcopy__(self, memo):
        return Attributes(**copy.deepcopy(dict(self)))


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


WRITES = [
    ({"w": X, "b": X}, "p['w'] = p['w'] - x"),
    ({"w": X, "step": 0}, "p['step'] += 1; p['n'] = len(x); p['w'] = p['w'] / p['step']"),
    ({"a": X, "b": -X}, "p['a'], p['b'] = p['b'], p['a']"),
    ({"a": X, "b": 1}, "p.pop('a', None); p['last'] = (x, [x + 1], {'n': x.shape}, 'text')"),
    ({"layers": [{"w": X}, {"w": -X}]}, "for q in p['layers']: q['w'] = q['w'] * x"),
    (collections.OrderedDict(a=X, b=-X), "p.move_to_end(next(iter(p))); x = x * [*p.values()][0]"),
    (collections.defaultdict(int), "p[x.shape[0]] += 1; x = x * p[4]"),
    (collections.Counter(), "p['n'] += x.size; x = x * p['n']"),
    (Attributes(w=X), "p.w = p['w'] + x; x = p['w']"),
    (Doubling(w=X), "p['w'] = p['w'] + x"),
    ([X], "p.append(p[-1] + x)"),
    ([X, -X], "p.reverse(); x = x * p[0]"),
    ([1.0, 2.0], "p.append(p[-1] * 2); x = x * sum(p)"),
    ([1.0, 2.0, 3.0, 4.0], "p[0] += 1; x = x * p"),
    ([[1, 2], [3, 4]], "p[0][1] += 1; x = x.reshape(2, 2) * p"),
    ([], "p += [x.shape[0]]"),
    (SimpleNamespace(w=X), "p.w = p.w - x; x = p.w"),
    (SimpleNamespace(), "p.inner = NS(h=x * 2, again=[x * 3])"),
    (SimpleNamespace(calls=0, log=[]), "p.calls += 1; p.log.append(x + 1)"),
    (SimpleNamespace(recent=collections.deque(maxlen=2)), "p.recent.append(x * len(p.recent))"),
    (SimpleNamespace(a=np.zeros(2)), "p.a[0] += 1; x = x * p.a[0]"),
    (Slotted(X), "y = x * 2; p.w = y; y += 1"),
]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(("state", "statement"), WRITES)
def test_a_write_is_done_on_every_call(state, statement, named):
    text = f"def f(x{', p' * (not named)}):\n {statement}\n return x + 1"
    scopes = [{"p": copy.deepcopy(state), "NS": SimpleNamespace} for _ in range(2)]
    if named and statement.startswith("p +="):
        text = text.replace(":\n", ":\n global p\n", 1)
    for scope in scopes:
        exec(text, scope)
    functions = fs.fuse(scopes[0]["f"]), scopes[1]["f"]
    for x in (X, X + 1, X * 3):
        pairs = zip(functions, scopes, strict=True)
        assert_same(*(f(x, *[scope["p"]][named:]) for f, scope in pairs))
        assert_same(*(scope["p"] for scope in scopes))


def test_a_step_that_returns_nothing(device):
    @fs.fuse(device=device)
    def step(params, grad, rate):
        params["w"] = params["w"] - rate * grad

    params = {"w": X, "frozen": X}
    for rate in (1.0, 2.0, 4.0):
        assert step(params, X, rate) is None
    assert_same(params["w"], -6 * X)
    assert params["frozen"] is X and step.compilations == 1


def test_a_write_that_changed_nothing_once_is_done_later():
    state = SimpleNamespace(dirty=False)

    @fs.fuse
    def f(x):
        state.dirty = False
        return x + 1

    for state.dirty in (False, True, False, True):
        f(X)
        assert state.dirty is False


def test_a_write_of_an_equal_new_object_is_done():
    state = SimpleNamespace(items=[])

    @fs.fuse
    def f(x):
        state.items = []
        return x + 1

    for _ in range(3):
        before = state.items
        f(X)
        assert state.items is not before


def test_one_dict_under_two_names():
    shared = {"k": 1}

    def f(x, p, q):
        p["k"] += 1
        return x * q["k"] * shared["k"]

    fused, own = fs.fuse(f), {"k": 1}
    assert_same(fused(X, own, {"k": 1}), X)
    assert_same(fused(X, own, own), X * 3)
    assert_same(fused(X, shared, {"k": 1}), X * 2)
    assert (own, shared) == ({"k": 3}, {"k": 2})


def test_no_tensor_is_left_behind_without_a_launch():
    last, log = None, [0]

    @fs.fuse
    def f(x, p, fail):
        nonlocal last
        last = p["w"] = x + 1
        log.append(x * 2)
        return np.sort(x) if fail else x

    params = {"w": X}
    f.kernels(X, params, False)
    with pytest.raises(fs.FusersymError):
        f(X, params, True)
    assert last is None and log == [0] and params["w"] is X


def test_numbers_that_outlive_their_trace_keep_their_values():
    state, hidden = {"seen": 0}, queue.Queue()

    @fs.fuse
    def f(x, a):
        state["seen"] += x.shape[0]
        hidden.put((x.shape[0], a * 2))
        return x / state["seen"]

    assert_same(f(ar(4), 1.5), ar(4) / 4)
    assert_same(f(ar(8), 2.5), ar(8) / 12)
    assert_same(state, {"seen": 12})
    n, a = hidden.get()
    assert_same((n + 1, a + 1, f"{n} {a}", np.sqrt(n)), (5, 4.0, "4 3.0", np.float64(2)))
    assert {4: 1, 3.0: 2}[n] + {3.0: 2}[a] == 3 and a > 2 and n < 5
    assert_same(fs.fuse(lambda x, k: x[:k] * a * n)(ar(9), n), ar(4) * 12)


@pytest.mark.parametrize(
    "expression",
    [
        *("x * ([0.0] + w)[1:]", "x * (w + [5])[1:]", "x * (w * 2)[2:6]", "x * (2 * w)[::2]"),
        *("x * w[0]", "x * len(w)", "x * (w == [1, 2, 3, 4])", "x * (w == 1)", "x * (3 in w)"),
        *("x * sorted(w, reverse=True)", "x * max(w)", "x * w.index(2)", "x * np.array(w)"),
        *("x * isinstance(w, list)", "x * np.median(w)", "sum(c * x for c in w)", "w * x + w"),
        *("x * (w < [1, 3])", "x * len(str(w))", "np.concatenate([x, w])", "np.exp2(w) + x"),
        "x.reshape(2, 2).transpose([i - 1 for i in w[:2]])",
    ],
)
def test_a_list_of_numbers_is_a_list(expression):
    f = eval(f"lambda x, w: {expression}")
    fused = fs.fuse(f)
    for w in ([1, 2, 3, 4], [2, 1, 0, 5], [1, 2, 3, 4]):
        assert_same(fused(X, w), f(X, w))
    assert not fused.retrace_reason


def test_new_numbers_in_a_list_need_no_new_kernel(traces):
    as_array, as_list = fs.fuse(lambda x, w: x * w), fs.fuse(lambda x, w: x * w[0] + w[1])
    for n in (2.0, 3.0, 2.0):
        assert_same(as_array(X, [n] * 4), X * [n] * 1)
        assert_same(as_list(X, [n, 1.0]), X * n + 1)
    assert (as_array.compilations, as_list.compilations, len(traces)) == (1, 1, 3)


@pytest.mark.parametrize(
    "statement",
    [
        *("y.flat = 0", "y.flat = [1, 2, 3]", "y.flat = x[0]", "y.real = 7", "y.real[0] = 7"),
        *("z = copy.copy(y); z += 1; y = y + z", "z = copy.deepcopy([y])[0]; y += 1; y = y * z"),
        *("y.shape = (4, 2)", "y.dtype = np.int32", "y.flat[0] = 5", "y.fill(1)", "y.T[0] = 5"),
        *("y[...][0] = 5", "y.view()[0] = 5", "y.reshape(2, 4)[0] = 5", "y.squeeze()[0] = 5"),
        *("np.split(y, 1)[0][0] = 5", "y.astype('f4', copy=False)[0] = 5", "y.ravel()[0] = 5"),
        *("y.view('f4')[0] = 5", "y.view('i4')[0] = 5", "np.real(y)[0] = 5", "y[0][0] = 5"),
        *("np.broadcast_arrays(y, x)[0][0] = 5", "np.flip(y, ())[0] = 5", "np.diff(y, 0)[0] = 5"),
        *("np.roll(y, 0)[0] = 5", "np.pad(y, 0)[0] = 5", "np.tile(y, 1)[0] = 5", "(+y)[0] = 5"),
        *("np.concatenate([y])[0] = 5", "y.round()[0] = 5", "y.clip()[0] = 5", "y.sum(())[0] = 5"),
        *("np.nan_to_num(y, copy=False)[0] = 5", "np.hstack([y])[0] = 5", "y.repeat(1, 0)[0] = 5"),
    ],
)
def test_a_write_to_a_tensor_is_done_or_refused(statement):
    scope = {"np": np, "copy": copy}
    exec(f"def f(x):\n y = x * 2\n {statement}\n return y", scope)
    try:
        result = fs.fuse(scope["f"])(ar(2, 4))
    except fs.FusersymError:
        assert not statement.startswith(("y.flat =", "y.real", "z ="))
    else:
        assert_same(result, scope["f"](ar(2, 4)))
