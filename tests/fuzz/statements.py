"""Random NumPy programs that write to arrays, through views and at indices, under ``fs.fuse``.

Values are small whole numbers, so that sums are exact in any order. The results, and the memory
behind the arguments, must be NumPy's. No kernel may be refuted.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

import fusersym as fs
from fusersym.errors import DefinitionError, LaunchError, OutOfRangeError
from tests.fuzz.devices import imitating_a_gpu
from tests.fuzz.functions import assert_same, draw_order, numpy_value, quietly, refusal

DTYPES = "int64", "int32", "int8", "uint8", "float64", "float32"
LENGTHS = (2, 3, 4, 5, 8), (1, 2, 3, 6, 9, 16), (0, 1, 4, 7, 33), (12, 40, 130, 160)
#: How the second argument is made from the memory `m` of the first, or from its own, `own`.
SECONDS = ["own[:M, :N]"] * 6 + [
    "m[:M, :N]",
    "m[1:, :N][:M]",
    "m[:M, 1:][:, :N]",
    "m[:M, :N][::-1]",
]
FIRSTS = (
    ["m[:M, :N]"] * 2
    + ["m.ravel()[: M*N].reshape(M, N)"] * 4
    + ["m.T[:M, :N]", "m[:M, ::2][:, :N]"]
)


def affine(p, q):
    """The composition of two maps ``a*x + b``, modulo 7. It does not commute."""
    return (p[0] * q[0]) % 7, (p[1] * q[0] + q[1]) % 7


def scanned(x, axis):
    if hasattr(x, "_witness"):
        return fs.scan(affine, (x % 7, x % 5), (1, 2), axis)[1]
    result, state = np.empty_like(x), (1, 2)
    for k, row in enumerate(np.moveaxis(x, axis, 0)):
        state = affine(state, (row % 7, row % 5))
        np.moveaxis(result, axis, 0)[k] = state[1]
    return result


NAMES = {"np": np, "fs": fs, "affine": affine, "scanned": scanned}


def index(rng, rank):
    bounds = "", "", "", "1", "2", "-1", "-2", "n"
    others = [":", ":", "::2", "::-1", "1::2", "0", "-1", "1", "n"]
    items = [
        rng.choice([f"{rng.choice(bounds)}:{rng.choice(bounds)}"] * 3 + others)
        for _ in range(rng.randint(min(rank, 1), rank))
    ]
    return ", ".join(items + ["None"] * (rng.random() < 0.05)) or "..."


def fancy(rng, rank):
    arrays = "i", "i", "i % 2", "j", "i[:, None]", "[0, 1, 1]", "[-1, 0]", "np.arange(2)", "i[0]"
    items = [rng.choice([":", ":", "0", "1:", rng.choice(arrays)]) for _ in range(max(rank, 1))]
    items[rng.randrange(len(items))] = rng.choice(arrays)
    return ", ".join(items)


def statement(rng, known, name):
    a, b, c = (rng.choice([*known]) for _ in range(3))
    rank, sign = np.ndim(known[a]), rng.choice("+-")
    here, there, at = index(rng, rank), index(rng, np.ndim(known[b])), fancy(rng, rank)
    axis = rng.randrange(max(rank, 1))
    value = rng.choice(["3", "n", f"{b}[{there}]", f"{b}[{here}]", f"{a}[{index(rng, rank)}]", b])
    value = rng.choice([value] * 2 + [f"({value} + {c}[{here}]) % 5", f"{b}.sum({axis}) % 7"])
    chosen = rng.choice(["2", f"{b}[{at}]", f"{a}[{at}] % 3 + 1", f"{b}[{there}]", "i % 5"])
    shape, position = rng.choice([f"{a}.shape", "(4, 4)"]), rng.choice(["argmin", "argmax"])
    ufunc = rng.choice(["add", "add", "maximum", "subtract"])
    return rng.choice(
        [
            *[f"{a}[{here}] = {value}"] * 5,
            *[f"{a}[{here}] {sign}= {value}"] * 4,
            *[f"{a} {sign}= {value}", f"np.minimum({b}, {c}, out={a})", f"{a} %= 5"],
            *[f"{name} = {a}[{here}]"] * 3,
            *[f"{name} = {a}.T", f"{name} = {a}.reshape(-1)", f"{name} = {a}.ravel()"],
            *[f"{name} = {a}.copy()", f"{name} = ({a} + {b}) % 7", f"{name} = np.asarray({a})"],
            f"{name} = np.{rng.choice(['zeros', 'ones'])}({shape}, {a}.dtype)",
            f"{name} = np.arange({a}.size, dtype={a}.dtype).reshape({a}.shape) % 5",
            f"{name} = np.eye({a}.shape[0], dtype={a}.dtype)",
            *[f"{name} = {a}[{at}]"] * 3,
            *[f"{a}[{at}] = {chosen}"] * 2,
            f"{a}[{at}] += {chosen}",
            *[f"np.{ufunc}.at({a}, np.s_[{at}], {chosen})"] * 2,
            *[f"{a}[{b} > 2] = 1", f"{a}[{a} > 2] += 1", f"{a}[{b} < 2] = {c}[{b} < 2]"],
            f"{name} = np.take_along_axis({a}, {b}.argmax({axis}, keepdims=True), {axis})",
            f"{name} = np.bincount({a}.ravel().astype(int) % 4, minlength=4).astype({a}.dtype) % 7",
            f"{name} = {a}.cumsum({rng.choice([axis, None])}, {a}.dtype) % 7",
            *[f"{name} = np.maximum.accumulate({a}, {axis})", f"{name} = scanned({a}, {axis})"],
            f"{name} = {a}.{position}({rng.choice([axis, None])}).astype({a}.dtype) % 7",
            *[f"{name} = {a} @ {b}.T % 7", f"{name} = {a}.T @ {b} % 7"],
            f"for _ in range(9): {a}[1:-1] = ({a}[:-2] + {a}[2:]) % 5; {a}[0] = {a}[1]",
            f"for k in range(min(len({a}), 20)): {a}[k] = ({a}[k] + {a}[:k].sum(0)) % 5",
        ]
    )  # fmt: skip


@dataclass(frozen=True)
class Program:
    """Each of ``shapes`` is one call. ``layouts`` make the first two arguments."""

    lines: tuple
    outputs: tuple
    shapes: tuple
    layouts: tuple
    dtype: str
    device: str = "cpu"
    order: object = "C"

    def arguments(self, shape):
        """Those of a call, and the memory behind them."""
        rng, (M, N), side = np.random.default_rng(shape), shape, 2 * max(shape) + 2
        m, own = rng.integers(0, 6, (2, side, side)).astype(self.dtype)
        x, y = (eval(text, {"m": m, "own": own, "M": M, "N": N}) for text in self.layouts)
        i, j = rng.integers(-min(shape), max(min(shape), 1), (2, N))
        return (x, y, i, j.astype(np.int32), 1), (m, own)

    def source(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"def f(x, y, i, j, n):\n{body}    return [{', '.join(self.outputs)}]\n"

    def call(self, fused, arguments):
        if self.device != "checked":
            return fused(*arguments, device=self.device)
        with imitating_a_gpu():
            return fused(*arguments)

    def check(self):
        exec(self.source(), names := dict(NAMES))
        fused, counts = fs.fuse(names["f"], order=self.order), Counter()
        for shape in self.shapes:
            (theirs, wanted), (ours, memory) = self.arguments(shape), self.arguments(shape)
            expected = numpy_value(names["f"], *theirs)
            try:
                with quietly():
                    results = self.call(fused, ours)
            except (DefinitionError, LaunchError) as error:
                assert expected is None or not isinstance(error, OutOfRangeError), error
                np.testing.assert_array_equal(memory, self.arguments(shape)[1])
                cause = refusal(str(error).splitlines()[-1])
                counts["calls that NumPy refuses too" if expected is None else cause] += 1
                continue
            except (ValueError, TypeError, IndexError, OverflowError):  # from a real array
                if expected is None:
                    continue
                raise
            if expected is None:  # An index that leads to no result need not raise.
                counts["calls that only NumPy refuses"] += 1
                continue
            for got, want in zip((*results, *memory), (*expected, *wanted), strict=True):
                assert_same(np.asarray(got + got.dtype.type(0)), want + want.dtype.type(0), False)
            counts["calls right"] += 1
            if shape == self.shapes[0] and self.device == "checked":
                counts += verdicts(fused.kernels(*ours, device="cuda"))
        return counts + Counter(kernels=fused.compilations)

    def smaller(self):
        yield from [replace(self, order="C")] * (self.order != "C")
        for field in ("shapes", "outputs", "lines"):
            items = getattr(self, field)
            for k in range(len(items)):
                yield replace(self, **{field: items[:k] + items[k + 1 :]})
        yield from [replace(self, layouts=(FIRSTS[2], SECONDS[0]))] * (
            self.layouts != (FIRSTS[2], SECONDS[0])
        )

    def __str__(self):
        how = f"On {self.device}, {self.dtype}, {self.layouts}, order {self.order}"
        return f"{how}, at {self.shapes}:\n{self.source()}"


def verdicts(kernels):
    found = Counter()
    for kernel in {id(k._lowered): k for k in kernels}.values():
        report = kernel.verify()
        assert report.status != "refuted", report
        found["verified" if report.ok else "not verified"] += 1
    return found


def draw(seed, device):
    """Without a GPU, every other program takes a GPU's schedules, and runs in checked mode."""
    rng = random.Random(f"statements {seed}")
    device = "checked" if device == "cpu" and seed % 2 else device
    choices = rng.choice([LENGTHS[0]] * 3 + [LENGTHS[3]]), rng.choice(LENGTHS)
    shapes = [(rng.choice(lengths), rng.choice(lengths)) for lengths in choices]
    shapes = [(m, m) for m, _ in shapes] if rng.random() < 0.4 else shapes
    layouts = rng.choice(FIRSTS), rng.choice(SECONDS)
    program = Program((), (), tuple(shapes), layouts, rng.choice(DTYPES), device)
    known = dict(zip("xy", program.arguments(shapes[0])[0], strict=False))
    length = rng.randint(1, 7)
    for _ in range(80):
        line = statement(rng, known, name := f"t{len(program.lines)}")
        names = (*known, *[name] * bool(re.match(name + " = ", line)))
        longer = replace(program, lines=(*program.lines, line), outputs=names)
        exec(longer.source(), scope := dict(NAMES))
        values = numpy_value(scope["f"], *program.arguments(shapes[0])[0])
        if values is not None and all(x.size <= 100_000 and x.ndim < 5 for x in values):
            program, known = longer, dict(zip(names, values, strict=True))
        if len(program.lines) == length:
            break
    outputs = [*known][2:][-1:] + rng.choices([*known], k=rng.choice([0, 0, 1, 2]))
    order = draw_order(seed, [2])
    order = order if isinstance(order, str) else "F"  # A written argument is no result to order.
    return [replace(program, outputs=tuple(outputs), order=order)]
