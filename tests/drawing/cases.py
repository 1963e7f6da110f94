"""Random fusions, with arrays for them and NumPy's results."""

from dataclasses import dataclass

import numpy as np

import fusersym as fs
from tests import reference
from tests.drawing.steps import pointwise_step, symbolic

LENGTHS = 2, 3, 4, 5, 7, 8, 12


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


class Values(list):
    """NumPy's value of each tensor so far. Those in a tensor's invalid ``margins`` are zero."""

    def __init__(self, arrays):
        super().__init__(arrays)
        self.margins = [[(0, 0)] * array.ndim for array in arrays]

    def add(self, value, tensor):
        self.margins.append(reference.margins(tensor))
        self.append(masked(value, self.margins[-1]))


def masked(value, margins):
    result, valid = np.zeros_like(value), reference.valid(margins)
    result[valid] = np.asarray(value)[valid]
    return result


def results(step, known):
    found = step(known)
    return found if isinstance(found, tuple) else (found,)


def draw_inputs(rng, choices, symbols):
    lengths = [rng.choice(choices) for _ in range(rng.randint(1, 3))]
    names = [fs.sizes(f"N{n}") if rng.random() < symbols else n for n in lengths]
    dtype = rng.choice([np.int32, np.int32, np.int64, np.int16])
    inputs, arrays = [], []
    for number in range(rng.randint(1, 3)):
        first = rng.choice([0, 0, rng.randint(0, len(lengths))]) if number else 0
        stored = {k: rng.random() < 0.75 for k in range(first, len(lengths))}
        array = draw_array(rng, [lengths[k] if real else 1 for k, real in stored.items()], dtype)
        shape = [names[k] if real else 1 for k, real in stored.items()]
        inputs.append(fs.tensor(f"x{number}", shape, dtype, contiguous=contiguity(array)))
        arrays.append(array)
    return inputs, arrays


def draw_case(rng, draw_step=pointwise_step, *, joined=False, lengths=LENGTHS, symbols=0.6):
    """With ``joined``, the first output is computed from every tensor whose shape allows it."""
    inputs, arrays = draw_inputs(rng, lengths, symbols)
    tensors, values, steps = list(inputs), Values(arrays), []

    def attempt(step):
        try:
            pairs = list(zip(results(step, values), results(step, tensors), strict=True))
        except (ValueError, IndexError, fs.FusersymError):
            return
        value, tensor = pairs[0]
        fits = value.ndim <= 4 and value.size <= 3000 and not any(tensor is t for t in tensors)
        if fits and np.asarray(value)[reference.valid(reference.margins(tensor))].size:
            steps.append(step)
            for value, tensor in pairs:
                values.add(value, tensor)
                tensors.append(tensor)

    for _ in range(rng.randint(1, 6)):
        attempt(draw_step(rng, values))
    attempt(lambda v: v[-1] + 1)
    computed = list(range(len(inputs), len(tensors)))
    if joined:
        for k in range(len(tensors) - 1):
            attempt(lambda v, k=k: v[-1] + v[k])
        used = set(fs.Fusion(inputs, tensors[-1:]).tensors)
        computed = [k for k in computed if tensors[k] in used]
    last = len(tensors) - 1
    chosen = list(
        dict.fromkeys([last, *rng.choices(computed or [last], k=rng.choice([0, 0, 1, 2]))])
    )

    def function(*arguments):
        known = list(arguments)
        for step in steps:
            for x in results(step, known):
                known.append(x if symbolic(x) else masked(x, values.margins[len(known)]))
        return tuple(known[k] for k in chosen)

    fusion = fs.Fusion(inputs, [tensors[k] for k in chosen])
    return Case(fusion, arrays, [values[k] for k in chosen], function)
