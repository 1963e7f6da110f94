"""Random fusions and random schedules. Each is a function of its seed."""

import random
from dataclasses import dataclass

import numpy as np

import fusersym as fs

HARDWARE = ["BIDx", "BIDy", "BIDz", "TIDx", "TIDy", "TIDz"]


@dataclass
class Case:
    """A fusion, arrays for it, and what NumPy makes of them. ``function`` is its definition."""

    fusion: fs.Fusion
    arrays: list
    expected: list
    function: object


def draw_array(rng, shape, dtype):
    """Random values, sometimes as a strided, reversed or offset view of a larger array."""
    steps = [rng.choice([1, 1, 1, 1, 2, -1]) for _ in shape] if rng.random() < 0.3 else None
    data = np.random.default_rng(rng.randrange(2**32))
    if steps is None:
        return data.integers(-99, 99, shape).astype(dtype)
    base = data.integers(-99, 99, [2 * n + 1 for n in shape]).astype(dtype)
    return base[(*(slice(None, None, k) for k in steps), ...)][(*(slice(n) for n in shape), ...)]


def contiguity(array):
    flags, dense = [], array.itemsize
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        flags.append(size == 1 or stride == dense)
        dense = dense if size == 1 else stride * size
    return flags[::-1]


def pointwise_step(rng, values):
    """A function of the list of values so far. The latest ones are the likeliest operands."""
    a, b, c = (max(rng.randrange(len(values)) for _ in range(k)) for k in (3, 1, 1))
    rank, k = values[a].ndim, rng.randint(2, 5)
    new = rng.randint(0, rank)
    return rng.choice(
        [
            lambda v: v[a] + k,
            lambda v: v[a].copy(),
            lambda v: v[a] * k - 1,
            lambda v: v[a] + v[b],
            lambda v: v[a] - v[b],
            lambda v: np.maximum(v[b], v[a]),
            lambda v: np.where(v[a] > v[b], v[c], v[a]),
            lambda v: v[a][(slice(None),) * new + (None,)],
            lambda v: np.broadcast_to(v[a], np.broadcast_arrays(v[a], v[b])[0].shape),
        ]
    )


def draw_case(rng, draw_step=pointwise_step, *, joined=False):
    """With ``joined``, the first output is computed from every other tensor."""
    lengths = [rng.choice([2, 3, 4, 5, 7, 8, 12]) for _ in range(rng.randint(1, 3))]
    names = [fs.sizes(f"N{n}") if rng.random() < 0.6 else n for n in lengths]
    dtype = rng.choice([np.int32, np.int32, np.int64, np.int16])
    inputs, arrays = [], []
    for number in range(rng.randint(1, 3)):
        first = rng.choice([0, 0, rng.randint(0, len(lengths))]) if number else 0
        stored = {k: rng.random() < 0.75 for k in range(first, len(lengths))}
        array = draw_array(rng, [lengths[k] if real else 1 for k, real in stored.items()], dtype)
        shape = [names[k] if real else 1 for k, real in stored.items()]
        inputs.append(fs.tensor(f"x{number}", shape, dtype, contiguous=contiguity(array)))
        arrays.append(array)

    tensors, values, steps = list(inputs), list(arrays), []

    def attempt(step):
        try:
            value, tensor = np.asarray(step(values)), step(tensors)
        except (ValueError, fs.FusersymError):
            return
        if value.ndim <= 4 and 0 < value.size <= 3000 and not any(tensor is t for t in tensors):
            steps.append(step)
            values.append(value)
            tensors.append(tensor)

    for _ in range(rng.randint(1, 6)):
        attempt(draw_step(rng, values))
    attempt(lambda v: v[-1] + 1)
    computed = list(range(len(inputs), len(tensors)))
    if joined:
        for k in range(len(tensors) - 1):
            attempt(lambda v, k=k: v[-1] + v[k])
        computed = [k for k in computed if tensors[k] in fs.Fusion(inputs, tensors[-1:]).tensors]
    last = len(tensors) - 1
    chosen = list(
        dict.fromkeys([last, *rng.choices(computed or [last], k=rng.choice([0, 0, 1, 2]))])
    )

    def function(*arguments):
        known = list(arguments)
        for step in steps:
            known.append(step(known))
        return tuple(known[k] for k in chosen)

    fusion = fs.Fusion(inputs, [tensors[k] for k in chosen])
    return Case(fusion, arrays, [values[k] for k in chosen], function)


def transform(rng, s, t):
    """A split, merge or reorder of a tensor's loops."""
    rank = len(s.extents(t))
    kind = rng.choice(["split", "split", "merge", "merge", "reorder"][: 5 if rank > 1 else 2])
    if not rank:
        return s
    if kind == "split":
        factor = rng.choice([1, 2, 2, 3, 4, 4, 5, 8, fs.blockDim.z])
        return s.split(t, rng.randrange(rank), factor, inner=rng.random() < 0.75)
    if kind == "merge":
        return s.merge(t, *rng.sample(range(rank), 2))
    return s.reorder(t, rng.sample(range(rank), rank))


def parallelize(rng, s, t, sizes):
    """Give some loops distinct types that their extents allow."""
    kinds, threads = [*HARDWARE, "Unroll", "Unswitch", "Vectorize"], 1
    for axis, extent in enumerate(s.extents(t)):
        kind, length = rng.choice(kinds), fs.evaluate(extent, **sizes)
        if extent.is_Integer and length in (2, 4, 8) and "Vectorize" in kinds:
            kind = rng.choice([kind, "Vectorize"])
        fits = {
            "Unroll": extent.is_Integer and length <= 8,
            "Vectorize": extent.is_Integer and length in (2, 4, 8),
        }.get(kind, not kind.startswith("TID") or (threads * length <= 256 and length <= 64))
        if fits and rng.random() < 0.7:
            s = s.parallelize(t, axis, kind)
            kinds.remove(kind)
            threads *= length if kind.startswith("TID") else 1
    return s


SIZES = {f"N{n}": n for n in range(2, 13)} | {"bdimz": 2}


def draw_uniform_schedule(rng, fusion):
    """Schedule the first output, propagate, and inline."""
    s, y = fs.Schedule(fusion), fusion.outputs[0]
    for number, x in enumerate(fusion.input_tensors):
        if fusion.consumers(x) and rng.random() < 0.3:
            s = s.cache_after(x, f"c{number}")
    for _ in range(rng.randint(0, 5)):
        s = transform(rng, s, y)
    return parallelize(rng, s, y, SIZES).propagate(y).inline()


def draw_serial_schedule(rng, fusion):
    """Any loops for any tensor, inlined where that is legal. Nothing here may be refused."""
    s = fs.Schedule(fusion)
    for _ in range(rng.randint(1, 8)):
        t = rng.choice(s.fusion.computed)
        s = transform(rng, s, t)
        if rng.random() < 0.4:
            s = s.propagate(t, rng.choice([None, rng.randint(0, len(s.extents(t)))]))
    s = s.inline(position=rng.choice([None, None, 1, 2]))
    t = rng.choice(s.fusion.computed)
    if s.extents(t):
        s = s.parallelize(t, rng.randrange(len(s.extents(t))), "Unswitch")
    return s


def wild_step(rng, s):
    fusion = s.fusion
    t, name = rng.choice(fusion.computed), f"c{len(fusion.tensors)}_{rng.randrange(999)}"
    position = rng.randint(0, len(s.extents(t)))
    return rng.choice(
        [
            *[lambda: transform(rng, s, t)] * 5,
            *[lambda: s.propagate(t)] * 2,
            lambda: s.propagate(t, position),
            lambda: parallelize(rng, s, t, SIZES),
            lambda: parallelize(rng, s, t, SIZES).propagate(t),
            lambda: s.inline(),
            lambda: s.inline(t, position),
            lambda: s.compute_at(rng.choice(fusion.upstream(t)), t, position),
            lambda: s.cache_after(rng.choice(fusion.tensors), name),
            lambda: s.cache_before(t, name),
            lambda: s.cache_fork(t, name),
            lambda: s.recompute(t),
        ]
    )()


def draw_wild_schedule(rng, fusion, draw=wild_step):
    """Any primitives in any order. One that is refused is left out."""
    s = fs.Schedule(fusion)
    for _ in range(rng.randint(3, 14)):
        try:
            s = draw(rng, s)
        except fs.FusersymError:
            continue
    return s.inline() if rng.random() < 0.5 else s


def seeded(kind, seed):
    return random.Random(f"{kind} {seed}")
