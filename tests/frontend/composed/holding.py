"""Holding a line of NumPy to NumPy. Most fusions are evaluated by NumPy, with no compiler."""

import math
import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym import ir
from fusersym.errors import DefinitionError, LaunchError
from fusersym.frontend.ops import erf
from fusersym.frontend.state.search import Search
from fusersym.frontend.tracing.run import Traced
from fusersym.ir.remap import coordinate
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import layout_of
from fusersym.symbolic import symbol

NAMES = {"np": np, "la": np.linalg, "erf": erf, "nan": np.nan, "inf": np.inf}
NAMES["window"] = np.lib.stride_tricks.sliding_window_view
TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 1e-2, "bfloat16": 5e-2}
_FUNCTIONS = {"copy": np.copy, "erf": np.vectorize(math.erf, [float])}


def function(line):
    return eval(f"lambda x, y=None, z=None: ({line})", dict(NAMES))


def data(shape, dtype, seed=0):
    """Small numbers. ``wild`` is float64 with NaN, infinities and zeros among them."""
    rng = np.random.default_rng([seed, *shape])
    values = np.array(rng.integers(-12, 13, shape) / 4)
    if dtype == "wild":
        odd = rng.choice([np.nan, np.nan, np.inf, -np.inf, 0.0], shape)
        return np.where(rng.random(shape) < 0.3, odd, values)
    dtype = np.dtype(bfloat16 if dtype == "bf" else dtype)
    if dtype.kind in "iu":
        return np.array(values * (40 if dtype.itemsize == 1 else 4)).astype(int).astype(dtype)
    return np.array(values > 0 if dtype.kind == "b" else values, dtype)


def compiled(f, *arrays):
    return fs.fuse(f)(*arrays)


def _read(arrays):
    arguments = Arguments(tuple(arrays))
    return arguments, list(map(layout_of, arguments.readings))


def evaluated(f, *arrays, traced_on=None):
    """The traced fusion, run by NumPy. One with an operation that is unknown here is compiled."""
    names, (arguments, layouts) = "xyz"[: len(arrays)], _read(arrays)
    traced = Traced(lambda xs: f(*xs), names, *_read(traced_on or arrays), Search(abs, ()))
    sizes, fusion = traced.match(layouts, arguments).sizes, traced.fusion
    known = dict(zip(map(id, fusion.inputs), [*arrays, *traced.constants], strict=True))
    try:
        for operation in fusion.operations:
            operands = [_value(x, known, sizes) for x in operation.operands]
            shape = [int(n.xreplace(sizes)) for n in operation.outputs[0].extents]
            results = _results(operation, operands, shape, sizes)
            for y, value in zip(operation.outputs, results, strict=True):
                known[id(y)] = np.broadcast_to(value, shape).astype(ir.compute_type(y.dtype))
    except NotImplementedError:
        return compiled(f, *arrays)
    return traced.result([known[id(y)].astype(y.dtype) for y in fusion.outputs], arguments)


def _value(x, known, sizes):
    if isinstance(x, ir.Scalar):
        return x.function(*(_value(v, known, sizes) for v in x.operands))
    return int(x.xreplace(sizes)) if hasattr(x, "xreplace") else known.get(id(x), x)


def _results(operation, operands, shape, sizes):
    x, dtype = operands[0], operation.outputs[0].dtype
    match operation:
        case ir.Elementwise(function="astype"):
            return [np.asarray(x).astype(dtype)]
        case ir.Elementwise(function=name, types=types) if name in vars(np) | _FUNCTIONS:
            pairs = zip(operands, map(ir.compute_type, types), strict=True)
            return [(vars(np) | _FUNCTIONS)[name](*(np.asarray(v).astype(t) for v, t in pairs))]
        case ir.Rearrange(function="transpose", places=places):
            return [x.transpose(np.argsort(places))]
        case ir.Broadcast() | ir.Rearrange():
            return [x.reshape(shape)]
        case ir.Expand() | ir.Full():
            return [x]
        case ir.ARange():
            return [x + np.arange(shape[0]) * operands[1]]
        case ir.Remap() if type(operation) is ir.Remap:
            return [_remapped(operation, operands, shape, sizes)]
        case ir.Reduction(folds=[fold]) if fold.step.name in [*vars(np), "welford"]:
            roots = operation.outputs[0].domain.root
            axes = tuple(k for k, axis in enumerate(roots) if axis.is_reduction)
            x, count = x.astype(fold.operands[0]), math.prod(x.shape[k] for k in axes)
            if fold.step.name == "welford":
                squares = x.var(axes) * count if count else np.zeros(shape)
                return [x.mean(axes).reshape(shape), squares.reshape(shape), count]
            if isinstance(ufunc := getattr(np, fold.step.name), np.ufunc):
                return [ufunc.reduce(x, axes, x.dtype, initial=fold.initial[0]).reshape(shape)]
    raise NotImplementedError


def _remapped(operation, operands, shape, sizes):
    """Every read that is chosen must be in bounds."""
    names = {coordinate(k): symbol(f"c{k}") for k in range(len(shape))}
    at = {f"c{k}": index for k, index in enumerate(np.indices(shape))}

    def everywhere(formula):
        return np.broadcast_to(fs.evaluate(formula.xreplace(names | sizes), **at), shape)

    result = np.zeros(shape, ir.compute_type(operation.outputs[0].dtype))
    waiting = np.ones(shape, bool)
    for x, source in zip(operands, operation.sources, strict=True):
        if waiting.any() and (chosen := waiting & everywhere(source.condition).astype(bool)).any():
            index = tuple(everywhere(i)[chosen] for i in source.coordinates)
            assert all((i >= 0).all() for i in index)
            result[chosen] = np.asarray(x)[index]
            waiting = waiting & ~chosen
    return result


def _flat(value):
    return (
        [x for item in value for x in _flat(item)] if isinstance(value, tuple | list) else [value]
    )


def hold(line, *arrays, run=evaluated, reference=None):
    """Ours gives NumPy's shapes, dtypes and values, or refuses where NumPy does."""
    f = function(line) if isinstance(line, str) else line
    note = f"{line} of {[(x.shape, x.dtype.name) for x in map(np.asarray, arrays)]}"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            expected = _flat((reference or f)(*arrays))
        except (ValueError, TypeError, IndexError, OverflowError, RuntimeError) as refusal:
            try:
                run(f, *arrays)
            except (DefinitionError, LaunchError, IndexError):
                return
            pytest.fail(f"NumPy refuses {note}: {refusal}")
        try:
            results = _flat(run(f, *arrays))
        except Exception as error:
            error.add_note(note)
            raise
    assert len(results) == len(expected), note
    for ours, theirs in zip(results, map(np.asarray, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), note
        if ours.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, note)
            continue
        tolerance = max(TOLERANCES.get(np.asarray(x).dtype.name, 0) for x in (ours, *arrays))
        ours, theirs = ours.astype(float), theirs.astype(float)
        scale = max(1, abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg=note)
