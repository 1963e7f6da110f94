"""Past a limit there is a refusal, and below it no recursion error."""

import copy
import pickle
from functools import reduce

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.ir import limits
from fusersym.symbolic import Div, conjuncts
from tests.support import ar, parallelize, run, schedule, tensor

M, N = fs.sizes("M N")
RANK, OPERATIONS = limits.RANK.most, limits.OPERATIONS.most


def repeated(step, start, times):
    return reduce(lambda value, _: step(value), range(times), start)


def unevaluated(kind, *operands):
    return sympy.Basic.__new__(kind, *operands)


EXCESSIVE = {
    "power": "2**10**9",
    "shift": "1 << 10**9",
    "hexadecimal": "0x" + "f" * 98,
    "definitions": "t60 where t0 = 3, " + ", ".join(f"t{k + 1} = t{k}*t{k}" for k in range(60)),
    "integer": 10**5000,
    "deep": repeated(lambda e: unevaluated(Div, e, N.expr), N.expr, 5000),
    "wide": unevaluated(sympy.Add, *sympy.symbols("a:5001", integer=True)),
    "unevaluated": sympy.Pow(2, 10**9, evaluate=False),
    "fraction": sympy.floor(sympy.Pow(N.expr + 1, -(10**9)), evaluate=False),
}


@pytest.mark.parametrize("name", EXCESSIVE)
def test_every_way_in_refuses_an_excessive_formula(name):
    value, x = EXCESSIVE[name], tensor("x", M, N)
    s = schedule([x], [y := x + 1])
    is_text = isinstance(value, str)
    fact = f"0 < {value}" if is_text else unevaluated(sympy.Lt, sympy.S(0), sympy.S(value))
    ways = [
        *(fs.simplify, fs.derive, fs.formula, fs.python_function),
        lambda v: fs.evaluate(v, N=2),
        lambda v: fs.evaluate("N", N=v),
        lambda v: fs.simplify("i", {"i": (0, v)}),
        lambda v: fs.simplify("i", {"i": v}),
        lambda v: fs.simplify("i", {}, [fact]),
        lambda v: fs.Fusion([x], [y], facts=[fact]),
        lambda v: s.assume(fact),
        lambda v: s.split(y, 0, v),
        *([] if is_text else [N.__add__, N.__lt__, x.__getitem__, lambda v: tensor("z", v)]),
    ]
    for way in ways:
        with pytest.raises(fs.FusersymError):
            way(value)


@pytest.mark.parametrize(
    "step",
    [lambda n: (3 * n) ** 10**9, lambda n: n * n, lambda n: n * 10**9, lambda n: n // M + 1],
)
def test_arithmetic_on_sizes_is_refused_as_it_passes_a_limit(step):
    with pytest.raises(fs.FusersymError, match=r"at most|more than"):
        repeated(step, N, 100)


def test_a_size_that_doubles_in_length_is_refused():
    with pytest.raises(fs.FusersymError, match="Written out"):
        repeated(lambda n: n // 3 + n % 5, N, 40)


def test_a_size_nested_thirty_deep(device):
    def function(x):
        return x[: repeated(lambda n: (n + x.shape[0]) // 3 + 1, x.shape[0], 30)] + 1

    xs = ar(50)
    np.testing.assert_array_equal(fs.fuse(function, device=device)(xs), function(xs))


def test_two_symbols_of_one_name_are_refused():
    x = tensor("x", N, sympy.Symbol("N", positive=True))
    with pytest.raises(fs.FusersymError, match="both called 'N'"):
        fs.Fusion([x], [x + 1])


@pytest.mark.parametrize("step", [lambda x, a: (x + 1, a), lambda x, a: (x, a + 1)])
def test_an_endless_loop_is_refused_as_it_passes_the_limit(step):
    steps = []

    def function(x, a):
        while True:
            x, a = step(x, a)
            steps.append(None)

    for attempt in (
        lambda: fs.fuse(function)(ar(3), 0.5),
        lambda: function(tensor("x", N), fs.scalar("a")),
    ):
        with pytest.raises(fs.FusersymError, match="at most 10,000 operations"):
            attempt()
        assert len(steps) == OPERATIONS
        steps.clear()


def test_operations_side_by_side_count_too():
    x = tensor("x", N)
    with pytest.raises(fs.FusersymError, match="operations"):
        fs.Fusion([x], [repeated(np.negative, x, OPERATIONS // 2 + 1) for _ in range(2)])


@pytest.mark.parametrize(
    ("attempt", "limit"),
    [
        (lambda x: tensor("z", *[2] * (RANK + 1)), "16 axes"),
        (lambda x: x[(None,) * 10**5], "16 axes"),
        (lambda x: x.reshape(M, N, *[1] * RANK), "16 axes"),
        (lambda x: fs.fuse(np.negative)(np.ones([1] * (RANK + 1))), "16 axes"),
        (lambda x: np.concatenate([x] * 10**5), "operations"),
        (lambda x: fs.fuse(lambda *xs: sum(xs))(*[ar(2)] * 257), "256 inputs"),
        (lambda x: fs.Fusion([x], [x] * 257), "256 outputs"),
        (lambda x: repeated(lambda s: s.split("t1", 0, 2), schedule([x], [x]), 31), "32 loops"),
        (
            lambda x: repeated(
                lambda s: s.split("t1", 0, 2).merge("t1", 0), schedule([x], [x]), 51
            ),
            "100 splits",
        ),
        (
            lambda x: fs.lower(
                repeated(lambda s: s.split("t1", 0, 2), schedule([x], [x]), 19)
            ).source(),
            "20 loops",
        ),
        (
            lambda x: fs.fuse(lambda y, a: sum(y * (a + k) for k in range(1000)))(ar(2), 0.5),
            "1,000 arrays",
        ),
    ],
)
def test_refusals(attempt, limit):
    with pytest.raises(fs.FusersymError, match=f"at most.* {limit}"):
        attempt(tensor("x", M, N))


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
def test_the_greatest_rank_is_scheduled(scheduler, device):
    xs = ar(*[2] * RANK)
    got = fs.fuse(lambda x: x.T + x, scheduler=scheduler, device=device)(xs)
    np.testing.assert_array_equal(got, xs.T + xs)


def test_the_greatest_rank_needs_no_schedule(device):
    x, xs = tensor("x", *fs.sizes(" ".join(f"N{k}" for k in range(RANK)))), ar(2, 3, *[1] * 13, 4)
    [got] = run(fs.lower(schedule([x], [x.T.sum(0)])), xs, device=device)
    np.testing.assert_array_equal(got, xs.T.sum(0))


def arithmetic(x, a, length):
    return repeated(lambda y: y * a + 1, x, length // 2)


def views(x, a, length):
    return repeated(lambda y: y.T[::-1][None][0].T, x, length // 5 | 1) + a


def scalars(x, a, length):
    return x * repeated(lambda b: b * a + 1, a, length // 2)


def reductions(x, a, length):
    return repeated(lambda y: arithmetic(y - y.max(1, keepdims=True), a, 48), x, length // 50)


def rolls(x, a, length):
    return repeated(lambda y: np.roll(y, 1, 0), x, length) + a


def round_trips(x, a, length):
    return repeated(lambda y: y.reshape(-1).reshape(x.shape), x, length // 2) + a


def shuffles(x, a, length):
    return repeated(lambda y: y.T.reshape(x.shape), x, length // 2) + a


@pytest.mark.parametrize(
    ("chain", "length"), [(scalars, 5000), (views, 1200), (reductions, 100), (shuffles, 28)]
)
def test_a_long_chain_is_fused(chain, length, device):
    xs, fused = ar(5, 4), fs.fuse(lambda x, a: chain(x, a, length), device=device)
    np.testing.assert_allclose(fused(xs, -1.0), chain(xs, -1.0, length))


def test_a_chain_of_views_is_cut_before_its_index_is_too_long():
    first, *others = fs.fuse(lambda x: rolls(x, 1, 70)).kernels(ar(5, 4), device="cuda")
    assert others and "too many views" in first.reason


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
def test_a_chain_of_pads_is_cut_in_time(mode):
    def f(u):
        return repeated(lambda u: np.pad(u, 1, mode)[2:], u, 12)

    np.testing.assert_array_equal(fs.fuse(f)(ar(9)), f(ar(9)))


def test_a_run_of_writes_needs_no_longer_guards_as_it_grows(device):
    def f(x):
        y = -x
        for i in range(30):
            y[i : i + 2, i % 3 :: 4] = x[i, 0] * i
        return y

    fused, x = fs.fuse(f, device=device), ar(33, 9)
    np.testing.assert_array_equal(fused(x), f(x))
    [recipe] = (r for r in fused.kernels(x)[0]._lowered.indexer.recipes.values() if r.steps[1:])
    assert max(len(conjuncts(load.valid)) for load in recipe.loads) < 12


def test_a_chain_of_reductions_is_cut_before_each_recomputes_it_all(device):
    def function(x):
        return repeated(lambda y: y + 1 - np.abs(y).min(1, keepdims=True), x, 14)

    fused, xs = fs.fuse(function, device=device), ar(5, 4)
    np.testing.assert_array_equal(fused(xs), function(xs))
    assert "13 reductions in a row" in fused.kernels(xs)[0].reason


@pytest.mark.parametrize("chain", [rolls, round_trips])
def test_recomputed_views_are_simplified_as_they_nest(chain):
    x = tensor("x", M, N)
    s = schedule([x], [chain(x, 1, 151)])
    [got] = run(fs.lower(s.recompute(*s.fusion.computed[:-1])), ar(5, 4))
    np.testing.assert_array_equal(got, chain(ar(5, 4), 1, 151))


def test_a_long_chain_is_scheduled_by_hand_and_shown():
    x, a = tensor("x", M, N), fs.scalar("a")
    s = schedule([x, a], [y := reductions(x, a, 1100)])
    s = parallelize(s, y, "BIDx").propagate(y).inline()
    forks = [t for t in s.fusion.computed if len(s.fusion.consumers(t)) > 1]
    assert {s.position(t) for t in forks} == {1}
    k = fs.lower(s)
    assert k.source().count("* a") == str(k.explain()).count("multiply(") == 22 * 24
    assert s._repr_html_().count("multiply(") == 22 * 24


@pytest.mark.parametrize("chain", [arithmetic, scalars])
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_long_chain_is_copied(chain, copied):
    x, a = tensor("x", N), fs.scalar("a")
    y = chain(x, a, 1100)
    z, inputs, s = copied((y, [x, a], schedule([x, a], [y])))
    assert z is not y and s.fusion.outputs[0] is z
    assert repr(fs.Fusion(inputs, [z])) == repr(s.fusion) == repr(fs.Fusion([x, a], [y]))


@pytest.mark.parametrize("join", [np.concatenate, np.stack])
def test_a_long_join_is_made_in_groups(join, device):
    def function(x, y):
        return join([x + k if k % 3 else y for k in range(20)], 1)

    xs, ys = ar(2, 3), ar(2, 3, dtype=np.int8)
    np.testing.assert_array_equal(fs.fuse(function, device=device)(xs, ys), function(xs, ys))


def test_a_result_that_holds_itself():
    def f(x):
        (result := [x]).append(result)
        return result

    with pytest.raises(fs.FusersymError, match="nested over 64"):
        fs.fuse(f)(np.ones(3))


def test_a_number_too_long_to_print():
    huge, x = 10**5000, fs.tensor("x", (fs.sizes("N"),), np.int32)
    k = fs.lower(fs.Schedule(fs.Fusion([x], [y := x + 1])).split(y, 0, fs.sizes("F")))
    for call in (
        lambda: x + huge,
        lambda: fs.fuse(np.add)(np.ones(3), huge),
        lambda: k(np.ones(3, np.int32), sizes={"F": huge}),
    ):
        with pytest.raises(fs.FusersymError, match="a huge number"):
            call()
