"""Random NumPy functions under ``fs.fuse``, each called at several shapes and layouts."""

import math
import random
import re
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import fusersym as fs
from fusersym.errors import DefinitionError, LaunchError
from tests.drawing import lines
from tests.drawing.arrays import DTYPES, Array, draw_layout
from tests.fuzz.devices import called

LENGTHS = [
    *[(0, 1, 1, 2, 3, 4)],
    *[(1, 2, 3, 4, 5, 6, 8, 12, 16)] * 3,
    *[(3, 8, 16, 31, 32, 33, 64, 100, 128, 129)] * 3,
    *[(2, 4, 24, 256, 513, 1000, 1024, 4099, 8192, 70_000, 300_000)] * 2,
]
MOST_ELEMENTS = 600_000
VALUE = re.compile(r"\b[xt]\d+\b")


class Call(NamedTuple):
    arrays: tuple
    s: float
    n: int

    def arguments(self):
        return [*(array.make() for array in self.arrays), self.s, self.n]


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def numpy_value(function, *arguments):
    """None if NumPy refuses."""
    try:
        with quietly():
            return function(*arguments)
    except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError):
        return None


def assert_same(got, want, close):
    want = np.asarray(want)
    if not want.ndim:  # where an array may stand for a scalar, which is always native
        got, want = (x.astype(x.dtype.newbyteorder("=")) for x in (got, want))
    assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{got!r} is not {want!r}"
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
        return
    with quietly():
        got, want = got.astype(float), want.astype(float)
    np.testing.assert_allclose(got, want, *[2e-3 if close else 0] * 2)
    assert close or np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def assert_in_order(got, order):
    if order == "F" or (isinstance(order, tuple) and len(order) == got.ndim):
        assert got.transpose(None if order == "F" else order).flags.c_contiguous


def draw_order(seed, ranks):
    """Most are C's. It has dice of its own."""
    rng = random.Random(f"order {seed}")
    rank = rng.choice(ranks)
    return rng.choice(["C"] * 6 + ["F", "K", *[tuple(rng.sample(range(rank), rank))] * 2])


@dataclass(frozen=True)
class Function:
    """``body`` gives the line of each value. Those that are ``close`` need not be exact."""

    body: dict
    outputs: tuple
    close: frozenset
    calls: tuple
    scheduler: str = "auto"
    device: str = "cpu"
    order: object = "C"

    def needed(self):
        names = set(self.outputs)
        for name, line in reversed(self.body.items()):
            names.update(VALUE.findall(line) if name in names else ())
        return {name: line for name, line in self.body.items() if name in names}

    def source(self):
        arrays = "".join(f"x{k}, " for k in range(len(self.calls[0].arrays)))
        body = "".join(f"    {name} = {line}\n" for name, line in self.needed().items())
        return f"def f({arrays}s, n):\n{body}    return [{', '.join(self.outputs)}]\n"

    def check(self):
        exec(self.source(), names := dict(lines.NAMES))
        fused, counts = fs.fuse(names["f"], scheduler=self.scheduler, order=self.order), Counter()
        for call in self.calls:
            expected = numpy_value(names["f"], *call.arguments())
            try:
                results = called(fused, call.arguments(), self.device)
            except (DefinitionError, LaunchError) as error:  # but a scheduler may not fail
                counts["calls that NumPy refuses too" if expected is None else refusal(error)] += 1
                continue
            assert expected is not None, "NumPy refuses this call"
            for name, got, want in zip(self.outputs, results, expected, strict=True):
                assert_same(got, want, name in self.close)
                assert_in_order(got, self.order)
            counts["calls right"] += 1
            counts["kernels"] = fused.compilations
        return counts

    def smaller(self):
        yield from [replace(self, order="C")] * (self.order != "C")
        for field in ("calls", "outputs"):
            items = getattr(self, field)
            for k in range(len(items)) if items[1:] else ():
                yield replace(self, **{field: items[:k] + items[k + 1 :]})
        for name, line in self.needed().items():
            if (name,) != self.outputs:
                yield replace(self, outputs=(name,))
            for operand in dict.fromkeys(VALUE.findall(line)) if name not in self.outputs else ():
                body = {k: re.sub(rf"\b{name}\b", operand, x) for k, x in self.body.items()}
                yield replace(self, body=body)
        for k, call in enumerate(self.calls):
            for arrays in plainer(call.arrays):
                simpler = call._replace(arrays=arrays)
                yield replace(self, calls=(*self.calls[:k], simpler, *self.calls[k + 1 :]))

    def __str__(self):
        calls = "".join(f"\n{call}" for call in self.calls)
        options = f"scheduler={self.scheduler!r}, order={self.order!r}"
        return f"On {self.device}:\n@fs.fuse({options})\n{self.source()}{calls}"


def refusal(error):
    return "calls refused " + re.sub(r"\d+", "0", str(error))[:90]


def plainer(arrays):
    """The arrays with one length shorter, or with one of them dense or without edge values."""
    for n in sorted({n for array in arrays for n in array.shape if n > 2}):
        for less in dict.fromkeys([2, n // 2, n - 1]):
            yield tuple(
                x._replace(shape=tuple(less if m == n else m for m in x.shape)) for x in arrays
            )
    for k, array in enumerate(arrays):
        for plain in (array._replace(layout="dense"), array._replace(edges=0)):
            if plain != array:
                yield (*arrays[:k], plain, *arrays[k + 1 :])


def draw_calls(rng):
    """Calls whose arrays have the same dtypes, and broadcast in the same way."""
    rank, dtype = rng.choice([1, 2, 2, 2, 3, 3, 4]), rng.choice(DTYPES)
    inputs = [(range(rank), dtype)]
    for _ in range(rng.randint(0, 2)):
        first = rng.choice([0, 0, rng.randint(0, rank)])
        axes = [k if rng.random() < 0.8 else None for k in range(first, rank)]
        inputs.append((axes, rng.choice([dtype, rng.choice(DTYPES)])))
    layouts = [draw_layout(rng) for _ in inputs]
    for number in range(4):
        lengths, choices = [MOST_ELEMENTS] * 2, rng.choice(LENGTHS[number == 0 :])
        while math.prod(lengths) > MOST_ELEMENTS // 2:
            lengths = [rng.choice(choices) for _ in range(rank)]
        # Layouts mostly stay, so that a kernel is asked to serve sizes that it was not made for.
        layouts = [x if rng.random() < 0.85 else draw_layout(rng) for x in layouts]
        edges = rng.choice([0, 0, 0.001, 0.3])
        arrays = (
            Array(tuple(1 if k is None else lengths[k] for k in axes), kind, layout, edges, seed)
            for seed, ((axes, kind), layout) in enumerate(zip(inputs, layouts, strict=True))
        )
        yield Call(tuple(arrays), rng.choice([0.0, -1.5, 2.0, 0.25]), rng.choice([-2, 0, 1, 2, 3]))


def affordable(operands, known):
    """Whether these values, if NumPy has them, are small enough to combine in any way."""
    shapes = [np.shape(known[name]) for name in operands if known[name] is not None]
    shapes = [numpy_value(np.broadcast_shapes, *shapes) or (), *shapes]
    return all(len(s) <= 5 and math.prod(s) <= MOST_ELEMENTS for s in shapes)


def draw(seed, device):
    """Without a GPU, every other function takes a GPU's schedules, and runs in checked mode."""
    rng = random.Random(f"functions {seed}")
    device = "checked" if device == "cpu" and seed % 2 else device
    calls = tuple(draw_calls(rng))
    values = [f"x{k}" for k in range(len(calls[0].arrays))]
    known = [dict(zip([*values, "s", "n"], call.arguments(), strict=True)) for call in calls]
    body, close, length = {}, set(), rng.randint(1, 7)
    for _ in range(60):
        last = len(body) == length
        a = values[max(rng.randrange(len(values)) for _ in range(4))]
        kind = lines.close_line if last else lines.exact_line
        line = kind(rng, known[0][a].ndim).format(a=a, b=rng.choice(values), c=rng.choice(values))
        if not all(affordable(VALUE.findall(line), k) for k in known):
            continue
        found = [numpy_value(evaluate, line, k) for k in known]
        if found[0] is not None and found[0].size and found[0].dtype.name in DTYPES:
            body[name := f"t{len(body)}"] = line
            if last:
                close.add(name)
                break
            values.append(name)
            for k, value in zip(known, found, strict=True):
                k[name] = value
    outputs = [values[-1], *rng.choices(values, k=rng.choice([0, 0, 0, 1, 2]))]
    outputs = [*close, *outputs[rng.randint(0, 1) :]] if close and rng.random() < 0.3 else outputs
    ranks = [np.ndim(known[0][name]) for name in outputs if name in known[0]] or [0]
    order = draw_order(seed, ranks) if max(ranks) > 1 else "C"
    example = Function(body, tuple(outputs), frozenset(close), calls, device=device, order=order)
    pointwise = not re.search(r"keepdims|tame", example.source())
    return [replace(example, scheduler="classic") if pointwise and rng.random() < 0.3 else example]


def evaluate(line, known):
    if any(known[name] is None for name in VALUE.findall(line)):
        return None
    value = eval(line, lines.NAMES | known)
    return value if np.size(value) <= 4 * MOST_ELEMENTS else None
