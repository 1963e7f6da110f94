"""Random fusions, with arrays for them and NumPy's results."""

from dataclasses import dataclass

import numpy as np

import fusersym as fs
from fusersym.ir.dtypes import HALVES
from tests import reference
from tests.drawing.arrays import LAYOUTS
from tests.drawing.moves import SIZES
from tests.drawing.steps import elementwise, pointwise_step, symbolic
from tests.support import declared_margins

LENGTHS = 2, 3, 4, 5, 7, 8, 12
DTYPES = [*["int32"] * 3, "int64", "int16", "uint8", "float32", "float64", "float16", "bfloat16"]
STRIDED = "fortran", "permuted", "padded", "oddly padded", "stepped", "reversed", "repeated"


@dataclass
class Case:
    """A fusion, arrays for it, and what NumPy makes of them. ``function`` is its definition.

    ``at(sizes)`` gives the case at other sizes, or None if NumPy would then compute something else.
    """

    fusion: fs.Fusion
    arrays: list
    expected: list
    function: object
    at: object


def make_array(shape, dtype, layout, seed):
    return LAYOUTS[layout](np.random.default_rng(seed).integers(-99, 99, shape).astype(dtype))


def widened(array):
    """Kernels compute 16-bit floats in float32."""
    return array.astype(np.float32) if array.dtype in HALVES else array


def contiguity(array):
    flags, dense = [], array.itemsize
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        flags.append(size == 1 or stride == dense)
        dense = dense if size == 1 else stride * size
    return flags[::-1]


class Values(list):
    """NumPy's value of each tensor so far. Those in a tensor's invalid ``margins`` are zero."""

    def __init__(self, arrays):
        super().__init__(map(widened, arrays))
        self.margins = [[(0, 0)] * array.ndim for array in arrays]

    def add(self, value, margins):
        self.margins.append(margins)
        self.append(masked(value, margins))


def masked(value, margins):
    result, valid = np.zeros_like(value), reference.valid(margins)
    result[valid] = np.asarray(value)[valid]
    return result


def results(step, known):
    found = step(known)
    return found if isinstance(found, tuple) else (found,)


def draw_inputs(rng, choices, symbols):
    """Tensors, and what makes arrays for them at any sizes. The size N5 is at first 5."""
    lengths = [rng.choice(choices) for _ in range(rng.randint(1, 3))]
    names = [fs.sizes(f"N{n}") if rng.random() < symbols else n for n in lengths]
    dtype, inputs, layouts = rng.choice(DTYPES), [], []

    def arrays(sizes):
        pairs = enumerate(zip(inputs, layouts, strict=True))
        return [make_array(shape_at(x, sizes), dtype, layout, k) for k, (x, layout) in pairs]

    for number in range(rng.randint(1, 3)):
        first = rng.choice([0, 0, rng.randint(0, len(lengths))]) if number else 0
        stored = {k: rng.random() >= 0.25 for k in range(first, len(lengths))}
        layouts.append(rng.choice(STRIDED) if rng.random() < 0.3 else "dense")
        sample = make_array(
            [lengths[k] if x else 1 for k, x in stored.items()], dtype, layouts[-1], 0
        )
        shape = [names[k] if real else 1 for k, real in stored.items()]
        inputs.append(fs.tensor(f"x{number}", shape, dtype, contiguous=contiguity(sample)))
    return inputs, arrays


def shape_at(tensor, sizes):
    return tuple(fs.evaluate(extent, **SIZES | sizes) for extent in tensor.extents)


def draw_case(rng, draw_step=pointwise_step, *, joined=False, lengths=LENGTHS, symbols=0.6):
    """With ``joined``, the first output is computed from every tensor whose shape allows it."""
    inputs, make_arrays = draw_inputs(rng, lengths, symbols)
    tensors, values, steps = list(inputs), Values(make_arrays({})), []

    def attempt(step):
        try:
            pairs = list(zip(results(step, values), results(step, tensors), strict=True))
        except (ValueError, IndexError, OverflowError, fs.FusersymError):
            return
        value, tensor = pairs[0]
        if not all(fs.evaluate(fact, **SIZES) for fact in tensor._facts):
            return  # a fusion by hand takes a reflection to fit, where NumPy repeats it
        if value.ndim < tensor.ndim and 1 in shape_at(tensor, {}):
            return  # NumPy squeezes an axis whose symbolic size happens to be 1
        fits = value.ndim <= 4 and value.size <= 3000 and not any(tensor is t for t in tensors)
        margins = reference.joined_margins(getattr(step, "margins", []), [(0, 0)] * value.ndim)
        if fits and np.asarray(value)[reference.valid(margins)].size:
            steps.append(step)
            for value, tensor in pairs:
                assert declared_margins(tensor) == margins
                values.add(value, margins)
                tensors.append(tensor)

    for _ in rng.repeat(1, 6):
        attempt(draw_step(rng, values))
    attempt(elementwise(values, lambda v: v[-1] + 1, -1))
    computed = list(range(len(inputs), len(tensors)))
    if joined:
        for k in range(len(tensors) - 1):
            attempt(elementwise(values, lambda v, k=k: v[-1] + v[k], -1, k))
        used = set(fs.Fusion(inputs, tensors[-1:]).tensors)
        computed = [k for k in computed if tensors[k] in used]
    last = len(tensors) - 1
    chosen = list(
        dict.fromkeys([last, *rng.choices(computed or [last], k=rng.choice([0, 0, 1, 2]))])
    )
    fusion = fs.Fusion(inputs, [tensors[k] for k in chosen])

    def everything(arguments):
        known = list(arguments)
        for step in steps:
            for x in results(step, known):
                known.append(x if symbolic(x) else masked(x, values.margins[len(known)]))
        return known

    def function(*arguments):
        known = everything(arguments)
        return tuple(known[k] for k in chosen)

    def at(sizes):
        arrays = make_arrays(sizes)
        try:
            known = everything(map(widened, arrays))
            shapes = [shape_at(tensor, sizes) for tensor in tensors]
        except (ValueError, IndexError, fs.FusersymError):
            return None
        if shapes != [x.shape for x in known] or not all(x.size for x in known):
            return None
        with np.errstate(over="ignore"):
            expected = [known[k].astype(tensors[k].dtype) for k in chosen]
        return Case(fusion, arrays, expected, function, at)

    return at({})
