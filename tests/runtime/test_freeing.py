"""No cache keeps a fusion, a schedule or a program alive after its function is dropped."""

import gc
import weakref

import numpy as np

import fusersym as fs
from fusersym.ir import Fusion, Tensor
from fusersym.kernel_ir import Program
from fusersym.schedule import Schedule


def stages():
    """Every living object of these kinds."""
    gc.collect()
    kinds = Fusion, Tensor, Schedule, Program
    return [x for x in gc.get_objects() if issubclass(type(x), kinds)]


def normalised(x):
    """It is cut into several kernels, and its variance is rewritten."""
    return ((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)).max(0)


def used(function, scheduler):
    x, f = np.random.default_rng(0).random((20, 24)), fs.fuse(function, scheduler=scheduler)
    np.testing.assert_allclose(f(x), function(x))
    f.kernels(x, device="cuda")
    return f


def test_a_dropped_function_frees_its_fusions():
    before = {id(stage): stage for stage in stages()}
    fused = [used(normalised, "auto"), used(lambda x: x.T + 1, "auto"), used(np.exp, "classic")]
    made = [weakref.ref(stage) for stage in stages() if id(stage) not in before]
    assert sum(isinstance(stage(), Program) for stage in made) >= len(fused)
    del fused
    gc.collect()
    assert not [stage() for stage in made if stage() is not None]
