"""Every elementwise function against NumPy. One kernel holds all the functions of one type."""

import re
from collections import defaultdict

import numpy as np
import pytest

from fusersym.ir import Scalar
from fusersym.ir.dtypes import DTYPES, HALVES, bfloat16, compute_type
from fusersym.kernel_ir import Apply, Argument, Convert, Literal
from tests.backends.programs import N, apply, buffer, f32, for_each, i, read, run, write

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPUTED = [dtype for dtype in DTYPES if dtype not in HALVES]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]
APPROXIMATE = re.compile(r"(float_)?power|cbrt|hypot|exp.*|log(?!ical).*|(arc)?(sin|cos|tan)[h2]?")


def numpy_loops():
    """The loops of NumPy's ufuncs, by the types of their first and last operands."""
    loops = defaultdict(dict)
    for ufunc in vars(np).values():
        if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
            for loop in ufunc.types:
                if set(loop) <= set("?bBhHiIlLqQfd->"):
                    *operands, result = (np.dtype(np.dtype(c).name) for c in loop.replace("->", ""))
                    loops[operands[0], operands[-1]][ufunc] = result
    return loops


LOOPS = numpy_loops()


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        numbers = [
            0,
            1,
            2,
            3,
            6,
            7,
            12,
            100,
            bits - 1,
            bits,
            bits + 1,
            high // 2 + 1,
            high - 1,
            high,
        ]
        numbers += [low, low + 1, -1, -2, -3, -7, -100]
        return np.array([n for n in numbers if n >= low], dtype)
    info = np.finfo(np.float32 if dtype in HALVES else dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 88.5, 100, 1e-5, 1e10, np.inf, np.nan]
    sizes += [info.max, info.smallest_normal, info.smallest_subnormal]
    return np.array(sizes + [-size for size in sizes]).astype(dtype)


def random_values(dtype, count, rng):
    """Half are of everyday size, and half have random bits."""
    everyday = (rng.standard_normal(count // 2) * rng.choice([0.3, 3, 30], count // 2)).astype(
        dtype
    )
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    wild = rng.integers(0, 256, count // 2 * dtype.itemsize, np.uint8).view(dtype)
    quiet = np.where(np.isnan(wild), np.nan, wild).astype(dtype) if dtype in FLOATS else wild
    return np.concatenate([everyday, quiet])


def operands(*dtypes, count=4000):
    """Every combination of edge values, and then random ones."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*map(edge_values, dtypes))
    return [np.append(grid, random_values(grid.dtype, count, rng)) for grid in grids]


def compute(device, arrays, make, arguments=()):
    """The arrays of the values ``make(*loads)``: a dict, each with an optional type to store."""
    inputs = [buffer("x", array.dtype, N) for array in arrays]
    made = make(*(read(source, i) for source in inputs))
    made = {key: v if isinstance(v, tuple) else (v, v.dtype) for key, v in made.items()}
    outputs = {key: buffer("y", dtype, N) for key, (_, dtype) in made.items()}
    stores = [write(outputs[key], i, value) for key, (value, _) in made.items()]
    results = {key: np.empty(len(arrays[0]), output.dtype) for key, output in outputs.items()}
    kernel = for_each([*inputs, *outputs.values()], *stores, arguments=[a for a, _ in arguments])
    sizes, numbers = {N: len(arrays[0])}, [number for _, number in arguments]
    run(kernel, device, [*arrays, *results.values()], sizes, numbers)
    return results


def same(actual, expected):
    """Where two arrays have the same bits, or are both NaN."""
    assert actual.dtype == expected.dtype
    bits = f"u{actual.itemsize}"
    return (actual.view(bits) == expected.view(bits)) | (
        (actual != actual) & (expected != expected)
    )


def close(actual, precise, ulps, scale=0):
    """Where a result is within so many units in the last place of a more precise one."""
    rounded = precise.astype(actual.dtype)
    largest = np.nextafter(np.finfo(actual.dtype).max, 0)
    unit = np.spacing(np.clip(abs(rounded), scale, largest).astype(actual.dtype))
    near = (abs(actual - precise) <= ulps * unit) & (np.signbit(actual) == np.signbit(rounded))
    return same(actual, rounded) | near


def complaints(name, ok, *columns):
    wrong = np.flatnonzero(~ok)
    return (
        [f"{name}: {len(wrong)} wrong, as {[c[wrong[0]] for c in columns]}"] if len(wrong) else []
    )


def agrees_with_numpy(ufunc, actual, arrays):
    name, first, last = ufunc.__name__, arrays[0], arrays[-1]
    if APPROXIMATE.fullmatch(name) and actual.dtype.kind == "f":
        # The logarithm of a sum cancels near 0, in NumPy too, so its error is absolute there.
        scale = 1 if name.startswith("logaddexp") else 0
        return close(actual, ufunc(*(x.astype(np.longdouble) for x in arrays)), 4, scale)
    if name == "power":  # NumPy raises for negative exponents
        return (last < 0) | same(actual, ufunc(first, np.maximum(last, 0)))
    ok = same(actual, ufunc(*arrays))
    if name == "reciprocal" and actual.dtype.kind != "f":  # NumPy casts an infinity
        return np.where(first == 0, actual == 0, ok)
    if name in ("fmax", "fmin"):  # NumPy's choice between 0 and -0 changes along one array
        return ok | ((first == 0) & (last == 0) & (actual == 0))
    return ok


@pytest.mark.parametrize("dtypes", LOOPS, ids=lambda dtypes: "-".join(map(str, dtypes)))
def test_every_ufunc_loop(device, dtypes):
    arrays = operands(*dtypes)

    def make(*loads):
        return {u: Apply(u.__name__, loads[: u.nin], dtype) for u, dtype in LOOPS[dtypes].items()}

    problems = []
    for ufunc, actual in compute(device, arrays, make).items():
        used = arrays[: ufunc.nin]
        problems += complaints(
            ufunc.__name__, agrees_with_numpy(ufunc, actual, used), *used, actual
        )
    assert not problems


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64"])
def test_where_and_clip(device, dtype):
    x, low, high = operands(*[np.dtype(dtype)] * 3)
    mask = np.random.default_rng(0).random(len(x)) < 0.5

    def make(mask, x, low, high):
        return {
            "where": Apply("where", (mask, x, low), x.dtype),
            "clip": apply("clip", x, low, high),
        }

    results = compute(device, [mask, x, low, high], make)
    assert same(results["where"], np.where(mask, x, low)).all()
    np.testing.assert_array_equal(results["clip"], np.clip(x, low, high))


def test_an_integer_to_a_negative_power_is_truncated(device):
    x, n = (grid.ravel() for grid in np.meshgrid(np.int8([-3, -1, 1, 2]), np.int8([-1, -2, -128])))
    results = compute(device, [x, n], lambda x, n: {"power": apply("power", x, n)})
    assert results["power"].tolist() == [int(int(a) ** int(b)) for a, b in zip(x, n, strict=True)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_literal_exponents(device, dtype):
    [x] = operands(dtype)
    exponents = [-4, -3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 7]
    results = compute(device, [x], lambda x: {n: apply("power", x, n) for n in exponents})
    for n, actual in results.items():
        if n in (-1, 0, 0.5, 1, 2):
            ok = same(actual, x**n)
        else:
            ok = close(actual, np.power(x.astype(np.longdouble), np.longdouble(n)), 5)
        assert not complaints(n, ok, x, actual)


def test_literal_exponents_of_integers_wrap(device):
    [x] = operands(np.dtype(np.int16))
    results = compute(device, [x], lambda x: {n: apply("power", x, n) for n in range(8)})
    assert all(same(actual, x**n).all() for n, actual in results.items())


@pytest.mark.parametrize(
    ("name", "ulps"), [("exp", 2), ("tanh", 3), ("log", 1), ("sin", 2), ("cos", 2)]
)
def test_the_common_float32_functions_across_all_floats(device, name, ulps):
    near_zeros = np.outer([np.pi / 2, 16367173 * 2.0**72], np.arange(10_000)).astype(f32)
    x = np.append(np.arange(0, 2**32, 1021, np.uint32).view(f32), near_zeros)
    actual = compute(device, [x], lambda x: {name: apply(name, x)})[name]
    precise = getattr(np, name)(x.astype(np.float64))
    assert not complaints(name, close(actual, precise, ulps), x, actual)


def conversion(value, dtype):
    return Convert(value, compute_type(dtype), dtype if dtype in HALVES else None)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_cast(device, source):
    [x] = operands(source)
    results = compute(device, [x], lambda x: {t: (conversion(x, t), t) for t in DTYPES})
    wide = x.astype(np.float64)
    for target, actual in results.items():
        expected = x.astype(compute_type(source)).astype(target)
        ok = same(actual, expected)
        if compute_type(source).kind == "f" and target.kind in "iu":
            ok |= ~((wide > np.iinfo(target).min - 1) & (wide < np.iinfo(target).max))
        if target == bfloat16 and source != bfloat16:
            # Older versions of ml_dtypes round twice. The next test has the ties that show it.
            ok |= abs(actual.astype(np.float64) - wide) < abs(expected.astype(np.float64) - wide)
        assert not complaints(target, ok, x, actual, expected)


def test_floats_that_no_integer_holds_give_the_same_on_both_devices(device):
    x = np.array([np.nan, np.inf, -1e30, -1.5, 300.0], f32)
    targets = [np.dtype(t) for t in (np.uint8, np.int32, np.int64)]
    results = compute(device, [x], lambda x: {t: Convert(x, t) for t in targets})
    assert [results[t].tolist() for t in targets] == [
        [0, 0, 0, 255, 300 - 256],
        [-(2**31)] * 3 + [-1, 300],
        [-(2**63)] * 3 + [-1, 300],
    ]


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_half_widens_exactly(device, half):
    x = np.arange(2**16, dtype=np.uint16).view(half)
    assert same(compute(device, [x], lambda x: {0: x})[0], x.astype(f32)).all()


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("source", ["float32", "float64", "int32", "int64"])
def test_halves_are_rounded_once_with_ties_to_even(device, half, source):
    values = np.arange(2**15, dtype=np.uint16).view(half).astype(np.float64)
    values = values[np.isfinite(values)]
    step = np.append(np.diff(values), values[-1] - values[-2])
    below, ties, above = values, values + step / 2, np.append(values[1:], np.inf)
    even = np.where(np.arange(len(values)) % 2, above, below)
    if source.startswith("int"):
        usable = (step >= 4) & (ties < np.iinfo(source).max)
        below, ties, above, even = (a[usable] for a in (below, ties, above, even))
        ties = ties.astype(source)
        x = np.concatenate([ties - 1, ties, ties + 1])
    else:
        ties = ties.astype(source)
        x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    x, expected = np.append(x, -x), np.concatenate([below, even, above, -below, -even, -above])

    def make(x):
        return {"stored": (conversion(x, half), half), "kept": conversion(x, half)}

    for actual in compute(device, [x], make).values():
        assert not complaints(half, same(actual.astype(np.float64), expected), x, actual)


def test_int32_wraps_in_the_middle_of_a_formula(device):
    a = np.array([2**30], np.int32)
    results = compute(device, [a], lambda a: {0: apply("floor_divide", apply("add", a, a), 2)})
    assert results[0] == (a + a) // 2 == -(2**30)


def test_float_operators_round_each_step_in_the_written_order(device):
    a, b, c = np.random.default_rng(0).standard_normal((3, 1000)).astype(f32)
    a[0] = 9

    def make(a, b, c):
        return {
            "a * 0.1": apply("multiply", a, 0.1),
            "a * b + c": apply("add", apply("multiply", a, b), c),
            "a + (b + c)": apply("add", a, apply("add", b, c)),
            "a * (b / c)": apply("multiply", a, apply("divide", b, c)),
            "(a - b) / (a * -3)": apply(
                "divide", apply("subtract", a, b), apply("multiply", a, -3)
            ),
        }

    expected = [a * 0.1, a * b + c, a + (b + c), a * (b / c), (a - b) / (a * -3)]
    for (text, actual), right in zip(
        compute(device, [a, b, c], make).items(), expected, strict=True
    ):
        assert same(actual, right).all(), text


def test_literals_and_arguments_arrive_exactly(device):
    numbers = [edge_values(dtype)[n] for dtype in COMPUTED for n in (-1, 1)]
    numbers += [np.int64(-(2**63)), np.float32(-0.0), np.float64(-np.inf), np.float32(np.nan)]
    arguments = [(Argument(Scalar("s", x.dtype), x.dtype), x) for x in numbers]
    values = [*map(Literal, numbers), *(argument for argument, _ in arguments)]
    results = compute(device, [np.zeros(1)], lambda _: dict(enumerate(values)), arguments)
    for actual, number in zip(results.values(), 2 * numbers, strict=True):
        assert actual.tobytes() == number.tobytes(), repr(number)
