"""What many tests need: small tensors, reference data, and the checks that always apply."""

import copy
import itertools

import numpy as np

import fusersym as fs
from fusersym.kernel_ir import walk
from tests import reference


def tensor(name, *shape, dtype=np.float32, contiguous=True):
    return fs.tensor(name, shape, dtype, contiguous=contiguous)


def schedule(inputs, outputs):
    return fs.Schedule(fs.Fusion(inputs, outputs))


def ar(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def strided(shape, strides, dtype=np.float32):
    """Distinct values with the given strides, in elements."""
    base = ar(1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)), dtype=dtype)
    return np.lib.stride_tricks.as_strided(base, shape, [s * base.itemsize for s in strides])


def parallelize(s, tensors, *kinds):
    """One type for each axis, with None for serial."""
    for t in tensors if isinstance(tensors, list) else [tensors]:
        for axis, kind in enumerate(kinds):
            s = s.parallelize(t, axis, kind) if kind else s
    return s


def extents(s, t, **sizes):
    return tuple(fs.evaluate(extent, **sizes) for extent in s.extents(t))


def run(kernel, *arrays, device="cpu", **options):
    """On the CPU this is the checked mode, which fails on a stray access or a race."""
    how = {"checked": True} if device == "cpu" else {"device": device}
    results = kernel(*arrays, **how, **options)
    return results if isinstance(results, tuple) else (results,)


def check(s, arrays, expected, device="cpu", **sizes):
    """Lower a schedule, and require NumPy's values with each valid element written once."""
    kernel = fs.lower(s) if isinstance(s, fs.Schedule) else s
    results = run(kernel, *arrays, device=device, sizes=sizes)
    for got, want in zip(results, expected, strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    assert_written_once(kernel, arrays, **sizes)
    return kernel


def declared_margins(tensor):
    """What a tensor says of its invalid positions. Each drawn one is held to ``reference``."""
    return [(0, 0) if a.is_reduction else (a.start, a.stop) for a in tensor.domain.shown]


def assert_written_once(kernel, arrays, **sizes):
    sizes = bindings(kernel, arrays) | sizes
    for output in kernel.outputs:
        shape = [fs.evaluate(extent, **sizes) for extent in output.extents]
        order = output.domain.allocation or range(len(shape))
        offsets = ar(*(shape[k] for k in order), dtype=int).transpose(np.argsort(order))
        valid = offsets[reference.valid(declared_margins(output))]
        written = kernel.accesses(output, **sizes)
        assert sorted(written["offset"][written["write"]]) == sorted(valid.flat)


def bindings(kernel, arrays):
    """The sizes and strides that are plain symbols, by name."""
    fusion, found = kernel.schedule.fusion, {}
    for x, array in zip(fusion.inputs, arrays, strict=True):
        if isinstance(x, fs.Tensor):
            values = (*array.shape, *(stride // array.itemsize for stride in array.strides))
            formulas = (*x.extents, *fusion.strides(x))
            for formula, value in zip(formulas, values, strict=True):
                if formula.is_Symbol:
                    found.setdefault(formula.name, value)
    return found


def assert_formula(kernel, got, want, **sizes):
    """Two formulas agree in value at every iteration."""
    loops = {
        name: range(fs.evaluate(high, **sizes))
        for name, (_, high) in kernel.ranges.items()
        if high is not None
    }
    grid = np.array(list(itertools.product(*loops.values())))
    at = dict(zip(loops, grid.T, strict=True)) | sizes
    assert np.all(fs.evaluate(got, **at) == fs.evaluate(want, **at)), fs.formula(got)


def copying(*shape, **options):
    """The unscheduled ``y = x.copy()``."""
    x = tensor("x", *shape, **options)
    return schedule([x], [x.copy().named("y")])


def chain(*shape, **options):
    """The unscheduled ``a = x + 1; y = 2*a``."""
    x = tensor("x", *shape, **options)
    return schedule([x], [((x + 1).named("a") * 2).named("y")])


def fusion_of(function, *arrays):
    """A function's fusion for the shapes and dtypes of some arrays, taken as contiguous."""
    inputs = [tensor(f"x{k}", *a.shape, dtype=a.dtype) for k, a in enumerate(arrays)]
    outputs = function(*inputs)
    return fs.Fusion(inputs, list(outputs) if isinstance(outputs, tuple) else [outputs])


def count(kernel, kind):
    """How many statements of one kind a kernel has."""
    return sum(isinstance(statement, kind) for statement in walk(kernel._program.body))


def exposing(s, name):
    """The schedule with an intermediate for its only output, and nothing computed after that."""
    fusion, other = s.fusion, copy.copy(s)
    operations = dict.fromkeys(
        fusion.definition(t) for t in fusion.upstream(name)[len(fusion.inputs) :]
    )
    other.fusion = fusion._rewired(operations, [fusion[name]], fusion.names)
    return other
