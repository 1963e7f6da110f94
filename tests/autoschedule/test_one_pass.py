"""A sum that depends on earlier reductions of long rows is taken in the pass that finds those."""

import re
from contextlib import contextmanager, nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

import fusersym as fs
from fusersym.autoschedule.cutting.one_pass import in_one_pass
from fusersym.ir import Reduction
from tests.autoschedule.interpreting import interpreted
from tests.fuzz.devices import imitating_a_gpu

N = 16_400


def total(x):
    return x.sum(-1, keepdims=True)


def top(x):
    return x.max(-1, keepdims=True)


def bottom(x):
    return x.min(-1, keepdims=True)


def softmax(x):
    e = np.exp(x - top(x))
    return e / total(e)


def normalised(z):
    return z - np.log(total(np.exp(z)))


def log_softmax(x):
    return normalised(x - top(x))


def log_sum_exp(x):
    m = x.max(-1)
    return np.log(np.exp(x - m[:, None]).sum(-1)) + m


def entropy(logs):
    return -np.exp(logs) * logs


def masked(x, y):
    return np.where(y > 0, x, -np.inf)


def centred(x):
    return x - x.mean(-1, keepdims=True)


def standard(x):
    return centred(x) / np.sqrt((centred(x) ** 2).mean(-1, keepdims=True))


def summand(text):
    """A function of two matrices and a temperature."""
    return eval(f"lambda x, y, t: {text}")


def summed(text):
    return summand(f"({text}).sum(-1)")


JOINED = [
    "np.exp(x - top(x))",
    "np.exp2(0.5 * (x - top(x)) + 1)",
    "np.exp((x.min(1)[:, None] - x) / 3) ** 2",
    "np.exp(x / t - top(x / t))",
    "np.exp((x - top(x)) / t)",
    "softmax(masked(x, y)) * y",
    "np.where(y > 0, softmax(masked(x, y)) * log_softmax(masked(x, y)), 0)",
    "np.where(y > 0, np.exp(x - top(masked(x, y))), 0)",
    "np.where(y > 0, -y * log_softmax(masked(x, y)), 0)",
    "np.where(y > 0, (x / top(x + y)) ** 2, 0)",
    "softmax(x) * y",
    "softmax(x) * x * (y > 0)",
    "-softmax(x) * log_softmax(x)",
    "entropy(x - log_sum_exp(x)[:, None])",
    "entropy(normalised((x - top(x)) * t))",
    "-y * log_softmax(x)",
    "softmax(x) * (log_softmax(x) - log_softmax(y))",
    "np.sqrt(softmax(x) * softmax(y))",
    "(x / top(abs(x))) ** 2",
    "abs(x / bottom(x + y)) ** 3",
    "x / top(x + y)",
    "x * top(x + y)",
    "x / top(abs(x)) * (y / top(abs(y)))",
    "(x - top(x)) ** 2",
    "y * (bottom(x) - x)",
    "(x - bottom(x)) / (top(x) - bottom(x))",
    "centred(x) ** 2",
    "(x - total(x) / x.shape[1]) ** 3",
    "centred(x) * centred(y)",
    "standard(x) ** 4",
    "centred(x) ** 4",
    "standard(x) * standard(y)",
]
LEFT = [
    "np.exp(top(x) - x)",
    "np.exp(x * 2 - top(x))",
    "np.exp(x) / np.exp(top(x)) * np.tanh(x - top(x))",
    "np.exp(x[::-1] - top(x))",
    "np.exp(x - top(x)[::-1])",
    "np.exp(x - x.max(1))",
    "np.exp(x - x.max(0)[:, None])",
    "np.exp(x - top(x) + y)",
    "np.exp(np.square(x - top(x)))",
    "np.exp((x - top(x)).astype(np.float16))",
    "np.exp(x - top(x).astype(np.float16))",
    "np.exp((x - top(x)) / total(x))",
    "np.exp(centred(x))",
    "softmax(x) * np.log(softmax(x))",
    "(softmax(x) - y) ** 2",
    "softmax(x) * log_softmax(x) ** 2",
    "softmax(x) * log_softmax(x) * y",
    "log_softmax(x) - log_softmax(x)",
    "log_softmax(x) - log_softmax(y)",
    "(x - top(x)) * (y - top(y))",
    "np.where(y > 1, np.exp(x - top(masked(x, y))), 0)",
    "np.where(y > 0, centred(x) ** 2, 0)",
    "np.where(softmax(x) > 0, softmax(x) * log_softmax(x), 0)",
    "y * centred(x) ** 2",
    "standard(x) ** 3",
    "(x - top(y)) ** 2",
    "x - total(x + y)",
    "(centred(x) * 1e-30) ** 2",
    "x / x.sum()",
]


@cache
def rows(seed, length):
    """Rows that are hard to add up, by name."""
    rng = np.random.default_rng(seed)

    def noise(value=None, *places):
        x = rng.normal(0, 3, length)
        for place in places:
            x[place] = value
        return x

    head = slice(length * 2 // 3)
    return {
        "noise": noise(),
        "positive": abs(noise()) + 1,
        "at most zero": -abs(noise(0, 5)),
        "zeros": np.zeros(length),
        "constant": np.full(length, 0.125),
        "all -inf": np.full(length, -np.inf),
        "one -inf": noise(-np.inf, 77),
        "-inf first": noise(-np.inf, head),
        "-1e9 first": noise(-1e9, head),
        "least first": noise(np.finfo(np.float32).min, head),
        "one inf": noise(np.inf, 7),
        "two infs": noise(np.inf, 0, 128),
        "nan": noise(np.nan, 9),
        "offset": noise() + 1e6,
        "huge offset": np.full(length, 2.0**126),
        "huge": noise() * 1e30,
        "large": noise() * 1e15,
        "small": noise() * 1e-15,
        "tiny": noise() * 1e-30,
        "ascending": np.arange(length) * 3.0 - 1e4,
        "drifting": np.linspace(9, 9.01 + seed, length),
        "outlier first": noise(1e5, 0),
    }


def hard_rows(length, temperatures):
    """The names of pairs of such rows, and the arguments."""
    xs, ys = rows(0, length), rows(1, length)
    pairs = dict.fromkeys(p for k in xs for p in ((k, "noise"), ("noise", k), (k, k)))
    cases = [(a, b, t) for a, b in pairs for t in temperatures]
    columns = zip(*((xs[a], ys[b], [t]) for a, b, t in cases), strict=True)
    return cases, [np.array(x, np.float32) for x in columns]


def assert_as_written(got, text, arguments, cases):
    """It is no further from the truth than the formula in float32, give or take a few roundings.
    Where only float32 overflows, it may give the truth, and a NaN may stand for an infinity."""
    with np.errstate(all="ignore"):
        written = summand(text)(*arguments)
        terms = summand(text)(*(np.float64(x) for x in arguments))
        plain, true, size = written.sum(-1), terms.sum(-1), abs(terms).sum(-1)
        noise = 2 * abs(written - terms).sum(-1) + 6 * np.finfo(np.float32).eps * size
        noise = np.where(np.isfinite(noise), noise, 1e-5 * size)
        if "log_softmax(y)" in text:  # The roundings of two logarithms of about 6 do not cancel.
            noise += 1.5e-6
        is_close = np.isfinite(got) & (abs(got - true) <= noise + 1e-37)
    is_same = (got == plain) | (np.isnan(got) & np.isnan(plain))
    overflows = np.isfinite(true) & ~np.isfinite(plain) & ~np.isfinite(got)
    wrong = np.flatnonzero(~(is_same | is_close | overflows))
    assert not [(cases[k], got[k], plain[k], true[k]) for k in wrong]


def rewritten(text, shape):
    inputs = [
        fs.tensor(x, s, np.float32)
        for x, s in zip("xyt", (shape, shape, (shape[0], 1)), strict=True)
    ]
    return in_one_pass(fs.Fusion(inputs, [summed(text)(*inputs)]))


def passes(fusion):
    """The most reductions in a row."""
    depths = dict.fromkeys(fusion.input_tensors, 0)
    for x in fusion.operations:
        depth = max((depths[p] for p in x.producers), default=0) + isinstance(x.core, Reduction)
        depths |= dict.fromkeys(x.outputs, depth)
    return max(depths.values())


@contextmanager
def as_for_long_rows(device):
    """With a GPU's schedules, and as if no row could stay on chip."""
    imitating = imitating_a_gpu() if device == "cpu" else nullcontext()
    with imitating, patch("fusersym.autoschedule.gpu.reduction.reloads", return_value=True):
        yield


@pytest.mark.parametrize("text", JOINED)
def test_one_pass_gives_what_the_formula_does(text, monkeypatch):
    monkeypatch.setattr("fusersym.autoschedule.cutting.one_pass.summands._WORK", np.inf)
    cases, arguments = hard_rows(256, [0.7, 0, np.inf] if re.search(r"\bt\b", text) else [1])
    fusion = rewritten(text, arguments[0].shape)
    assert passes(fusion) == 1
    with np.errstate(all="ignore"):
        [got] = interpreted(fusion, *arguments)
    assert_as_written(got, text, arguments, cases)


@pytest.mark.parametrize("text", LEFT)
def test_what_is_not_safe_keeps_its_pass(text):
    assert passes(rewritten(text, (256, 256))) > 1


@pytest.mark.parametrize(
    "text", ["np.exp((x - top(x)) / t)", "entropy(normalised((x - top(x)) / t))"]
)
def test_a_negative_temperature(text):
    rng, t = np.random.default_rng(0), np.full((4, 1), -2, np.float32)
    arguments = [*rng.normal(0, 3, (2, 4, 256)).astype(np.float32), t]
    arguments[0][1:3, 5:7] = [[-np.inf], [np.nan]]
    with np.errstate(all="ignore"):
        [got] = interpreted(rewritten(text, (4, 256)), *arguments)
    assert_as_written(got, text, arguments, range(4))


def test_rows_that_need_a_second_pass_in_any_case_are_left_alone():
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    fusion = fs.Fusion([x], [softmax(x), total(np.tanh(x - top(x)))])
    assert in_one_pass(fusion) is fusion


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (softmax, 2),
        (standard, 2),
        (log_sum_exp, 1),
        (lambda x: entropy(log_softmax(x)).sum(-1), 1),
    ],
)
def test_few_long_rows_take_fewer_kernels(function, count):
    assert (
        len(fs.fuse(function).kernels(np.empty((3, 1 << 22), np.float32), device="cuda")) == count
    )


@pytest.mark.parametrize(
    "text", ["np.where(y > 0, entropy(log_softmax(masked(x, y))), 0)", "centred(x) ** 2"]
)
def test_kernels_give_what_the_formula_does(text, device):
    cases, (x, y, t) = hard_rows(1001, [0.5])
    with as_for_long_rows(device):
        got = (fused := fs.fuse(summed(text)))(x, y, 0.5, device=device)
        [kernel] = fused.kernels(x, y, 0.5, device="cuda")
    assert passes(kernel.schedule.fusion) == 1
    assert_as_written(got, text, [x, y, t], cases)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_it_is_accurate_on_a_slow_drift_and_proved(dtype, device):
    x = np.stack([np.linspace(9, 9.01, N), np.linspace(-9, 3, N), np.full(N, 0.1)]).astype(dtype)
    x[2, 0], fused = 0.7, fs.fuse(f := lambda x: np.exp(x - top(x)).mean(1))
    with as_for_long_rows(device):
        got = fused(x, device=device)
        [kernel] = fused.kernels(x, device="cuda")
    np.testing.assert_allclose(got, f(x.astype(np.longdouble)), 4 * np.finfo(dtype).eps)
    assert "rescaled_sum" in str(kernel.schedule) and kernel.verify().ok
