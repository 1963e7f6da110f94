"""Random lines of NumPy, whose values do not depend on the order or precision of arithmetic.

That lets a kernel be held to NumPy's very bits. A line is a template: ``{a}``, ``{b}`` and ``{c}``
stand for earlier values, and ``s`` and ``n`` are a float and an integer argument.
"""

import numpy as np

from tests.drawing.arrays import DTYPES


def is_half(x):
    return x.dtype.name in ("float16", "bfloat16")  # in either byte order


def rounded(x):
    """Kernels round 16-bit floats only when told to."""
    return x.astype(x.dtype) if is_half(x) else x


def small(x):
    """Whole numbers whose sums are exact in any order. NaN stays."""
    if x.dtype.kind in "biu":
        return x
    return np.clip(np.rint(x.astype(np.float32) if is_half(x) else x), -8, 8)


def either_zero(x):
    """The greater of 0 and -0 is either one."""
    return x if x.dtype.kind in "biu" else x + 0


def castable(x, dtype):
    """What becomes of a float that no integer holds depends on the processor."""
    if x.dtype.kind in "biu" or np.dtype(dtype).kind not in "iu":
        return x
    return np.where(abs(x) < 100, x if np.dtype(dtype).kind == "i" else abs(x), 0)


def native(x):
    """In some functions and versions, NumPy does not treat bfloat16 as it does float16."""
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else x


def tame(x):
    """Small floats, so that a tolerance means something."""
    return np.clip(x.astype(np.float32), -8, 8)


def tame_fold(x):
    """The result of a fold. The name tells the fuzzer that the function is not pointwise."""
    return either_zero(rounded(x))


def written(x, index, value):
    x = x.copy()
    x[index] = castable(value[index], x.dtype) if hasattr(value, "dtype") else value
    return rounded(x)


NAMES = {f.__name__: f for f in (rounded, small, either_zero, castable, native, tame, written)}
NAMES |= {"np": np, "tame_fold": tame_fold}

OPERATORS = "+ + + - - * * / // % & | ^ << >> < <= == !=".split()  # noqa: SIM905
UNARY = "negative abs sign square sqrt floor ceil rint trunc isnan isinf invert logical_not"
BINARY = "fmod logical_and logical_xor heaviside gcd"


def pointwise(rng, rank):
    sign, dtype = rng.choice(OPERATORS), rng.choice(DTYPES)
    bounds = "-1", "0", "n", "native({b})"
    number = rng.choice(["0", "1", "2", "3", "-3", "7", "0.5", "-2.0", "True", "s", "s", "n", "n"])
    number = rng.choice([number] * 5 + ["np.float32(0.1)", "np.int64(-5)", "np.uint8(200)"])
    a = "native({a})" if number in ("0.5", "-2.0", "s") else "{a}"
    return rng.choice(
        [
            *[f"rounded({{a}} {sign} {{b}})"] * 7,
            *[f"rounded({a} {sign} {number})"] * 2,
            f"rounded({number} {sign} {a})",
            *[f"rounded(np.{rng.choice(UNARY.split())}({{a}}))"] * 2,
            f"rounded(np.{rng.choice(BINARY.split())}({{a}}, {{b}}))",
            f"either_zero(np.{rng.choice(['maximum', 'minimum', 'fmax', 'fmin'])}({{a}}, {{b}}))",
            f"either_zero(np.clip(native({{a}}), {rng.choice(bounds)}, 5))",
            *[f"np.where({{c}} > 1, {a}, {rng.choice(['{b}', '{b}', number])})"] * 2,
            *[f"castable({{a}}, '{dtype}').astype('{dtype}')"] * 2,
            "np.nan_to_num(native({a}))",
        ]
    )


def moving(rng, rank):
    k, order = rng.randrange(max(rank, 1)), tuple(rng.sample(range(rank), rank))
    lead, size = ":, " * k, f"{{a}}.shape[{k}]"
    start, stop = (rng.choice(["", "", "1", "2", "-3", "5", "n", f"{size}//2"]) for _ in "ab")
    step = rng.choice(["", "", "", "2", "3", "-1", "-2"])
    widths = [rng.choice([(0, 0), (0, 0), (1, 1), (0, 2), (4, 0)]) for _ in range(rank)]
    mode = rng.choice(["constant", "constant", "edge", "wrap", "reflect", "symmetric"])
    factor = rng.choice([2, 2, 3, 4, 8])
    return rng.choice(
        [
            *[f"{{a}}.transpose({order})", "{a}.T", f"{{a}}[{lead}{start}:{stop}:{step}]"] * 2,
            f"{{a}}[{lead}{rng.choice(['0', '1', '-1', 'n'])}, ...]",
            *[f"{{a}}[{lead}None]", "{a}[..., None]"],
            f"rounded({{a}}[{lead}1:] - {{a}}[{lead}:-1])",
            f"np.flip({{a}}, {k})",
            f"np.roll({{a}}, {rng.choice(['1', '-2', 'n', '9'])}, {rng.choice([k, k, None])})",
            f"np.pad({{a}}, {widths}, '{mode}')",
            f"np.concatenate([{{a}}, {{b}}], {k})",
            f"np.stack([{{a}}, {{b}}], {rng.randint(0, rank)})",
            f"np.repeat({{a}}, {rng.choice([2, 3])}, {k})",
            f"np.tile({{a}}, {rng.choice([2, (2, 1), (1, 3)])})",
            *[f"np.{rng.choice(['tril', 'triu'])}({{a}}, {rng.choice('01n')})"] * (rank > 1),
            f"np.broadcast_to({{a}}, ({rng.choice([1, 2, 3])}, *{{a}}.shape))",
            *["{a}.ravel()", "{a}.reshape({b}.shape)", "{a}.reshape({a}.shape[::-1])"],
            f"{{a}}.reshape(*{{a}}.shape[:{k}], -1)",
            f"{{a}}.reshape(*{{a}}.shape[:{k}], -1, {factor}, *{{a}}.shape[{k + 1}:])",
            "rounded({a} + np.arange({a}.shape[-1], like={a}).astype('int8'))",
            f"written({{a}}, np.s_[{lead}{start}:{stop}:{step}], {rng.choice(['1', '{b}'])})",
        ]
    )


def axes(rng, rank):
    chosen = tuple(rng.sample(range(rank), min(rank, rng.choice([1, 1, 1, 2, 3]))))
    return rng.choice([chosen, chosen, chosen, None, -1])


def reducing(rng, rank):
    axis = axes(rng, rank)
    how, kept = f"{axis}, keepdims={rng.random() < 0.4}", f"{axis}, keepdims=True"
    extreme = rng.choice(["max", "min"])
    return rng.choice(
        [
            *[f"small({{a}}).sum({how})"] * 4,
            *[f"either_zero({{a}}.{extreme}({how}))"] * 2,
            f"either_zero(small({{a}}).{extreme}({how}, initial=1, where={{b}} > 0))",
            f"small({{a}}).sum({how}, where={{b}} > 0)",
            f"({{a}} > 5).{rng.choice(['any', 'all', 'sum'])}({how})",
            f"np.bitwise_{rng.choice(['and', 'or', 'xor'])}.reduce({{a}}, {how})",
            f"np.sign(small({{a}})).prod({how})",
            f"small({{a}}.astype('float32')).mean({how})",
            *[f"rounded({{a}} - either_zero({{a}}.{extreme}({kept})))"] * 2,
            *[f"rounded({{a}} * small({{a}}).sum({kept}))"] * 2,
        ]
    )


def composed(rng, rank):
    """One or more from each family of the functions that are made of others."""
    k, side = rng.randrange(max(rank, 1)), rng.choice(["left", "right"])
    a, b = "small(native({a}))", "small(native({b}))"
    mode, extreme = rng.choice(["full", "same", "valid"]), rng.choice(["max", "min"])
    line, few = f"{a}.ravel()", f"{b}.ravel()[:5]"
    products = [
        f"{a} @ {b}[..., :3, :].mT",
        f"np.vecdot({a}, {b})",
        f"np.tensordot({a}, {b}[..., :2], ([0], [0]))",
        f"np.einsum('...i,...i,...i->...', {a}, {b}, {a})",
        f"np.{rng.choice(['convolve', 'correlate'])}({line}, {few}, '{mode}')",
        f"np.{rng.choice(['outer', 'kron', 'subtract.outer'])}({line}, {few})",
    ]
    return rng.choice(
        [
            *(f"tame_fold({product})" for product in products),
            f"either_zero(np.nansum({a}, {axes(rng, rank)}, keepdims=False))",
            f"either_zero(np.nan{extreme}({a}, {k}, keepdims=True))",
            f"either_zero(np.ptp({a}, {k}, keepdims=True))",
            f"np.count_nonzero({{a}}, {k}, keepdims=True)",
            f"either_zero(np.linalg.norm({a}, 1, {k}, keepdims=True))",
            f"rounded(np.gradient({a}, 2, axis={k}))",
            f"rounded(np.diff({a}, 1, {k}, prepend=1))",
            f"np.rot90({{a}}, {rng.choice('123n')})",
            f"np.array_split({{a}}, 3, {k})[{rng.randrange(3)}]",
            f"np.diagonal({{a}}, {rng.choice('01n')}, -1, 0)",
            "np.diag({a}.ravel()[:40], n)",
            f"np.lib.stride_tricks.sliding_window_view({{a}}, {rng.choice('23')}, {k})",
            f"np.delete({{a}}, n, {k})",
            f"np.insert({{a}}, n, 1, {k})",
            "np.resize({a}, {b}.shape)",
            f"np.meshgrid({{a}}, {few})[{rng.randrange(2)}]",
            "np.select([{c} > 1, {b} < 0], [native({a}), native({b})])",
            f"tame_fold(np.searchsorted([-2, 0, 0, 3], native({{a}}), '{side}'))",
            f"tame_fold(np.isin(native({{a}}), {few}))",
            f"np.{rng.choice(['modf', 'frexp'])}(native({{a}}))[{rng.randrange(2)}]",
            f"tame_fold(np.packbits({{a}} > 0, {k}))",
            f"tame_fold(np.pad({a}, 1, '{extreme}imum'))",
        ]
    )


def exact_line(rng, rank):
    return rng.choice([pointwise, pointwise, moving, moving, reducing, composed])(rng, rank)


def close_line(rng, rank):
    """One whose value is only close to NumPy's, and so can be used for nothing more."""
    axis, x = axes(rng, rank), "tame({a})"
    kept = f"{axis}, keepdims=True"
    return rng.choice(
        [
            f"np.{rng.choice(['exp', 'tanh', 'sin', 'cos', 'log', 'arctan', 'log1p'])}({x})",
            f"{x}.{rng.choice(['mean', 'var', 'std'])}({axis})",
            f"(lambda x: (x - x.mean({kept})) / np.sqrt(x.var({kept}) + 1))({x})",
            f"np.{rng.choice(['nanmean', 'nanstd', 'linalg.vector_norm'])}({x}, axis={axis})",
            rng.choice([f"np.sinc({x})", f"np.trapezoid({x})", f"np.polyval([0.5, 0, 1], {x})"]),
            f"(lambda e: e / e.sum({kept}))(np.exp((x := {x}) - x.max({kept})))",
            *[dependent_sum(rng, axis)] * 2,
        ]
    )


def dependent_sum(rng, axis):
    """A sum of terms that need other reductions of their rows."""
    kept, rate = f"{axis}, keepdims=True", rng.choice(["", "", " * 0.5", " * s", " / 3"])
    x, y = "x", rng.choice(["y", "y", "x", "(y > 0)"])
    x = rng.choice([x, x, "np.where(y > -4, x, -np.inf)"])
    z = rng.choice([f"({x} - {x}.max({kept})){rate}", f"({x}.min({kept}) - {x}){rate}"])
    e, d = f"np.exp({z})", f"(x - x.mean({kept}))"
    p, logs = f"{e} / {e}.sum({kept})", f"({z} - np.log({e}.sum({kept})))"
    summand = rng.choice(
        [
            *[e, f"{p} * {y}", f"{p} * {logs}", f"abs({y}) * {logs}"],
            f"np.where(y > -4, {p} * {logs}, 0)",
            f"(x / abs(x).max({kept})) ** {rng.choice('234')}",
            f"abs(x) / (x + y).max({kept})",
            f"{d} ** {rng.choice('24')}",
            f"({d} / np.sqrt(x.var({kept}) + 1)) ** 2",
        ]
    )
    return (
        f"(lambda x, y: ({summand}).mean({axis}))(*np.broadcast_arrays(tame({{a}}), tame({{b}})))"
    )
