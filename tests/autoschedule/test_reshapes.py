"""A reshape after a reduction causes no cut."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from tests.fuzz.devices import imitating_a_gpu
from tests.runtime.programs import holds, program

GROUPS = "g = x.reshape(len(x), 3, -1); "
NORMAL = GROUPS + "h = (g - g.mean(2, keepdims=True)) / g.std(2, keepdims=True); "
GROUP_NORM = NORMAL + "z = h.reshape(x.shape) * y[:, None, None]; return z / (1 + np.exp(-z)) + x"
BLOCKS = (
    "g = x.reshape(-1, 8); s = abs(g).max(1) / 448; "
    "return (g / s[:, None]).reshape(x.shape), s.reshape(len(x), -1)"
)
ONE_KERNEL = [
    GROUP_NORM,
    BLOCKS,
    "h = x + 1; g = h.reshape(-1, 4); z = (g / g.max(1)[:, None]).reshape(x.shape); return z, h, z",
    "e = np.exp(x); return (e / e.sum(3, keepdims=True)).ravel()[None] * 2",
    NORMAL + "return (h.reshape(x.shape) * y[:, None, None]).reshape(g.shape).max(2) + 1",
    "g = x.reshape(2, 6, -1, 2); return (g - g.max((1, 3), keepdims=True)).reshape(x.shape) > -x",
]
CUT = [
    NORMAL + "z = h.reshape(x.shape); return z * 2, z[::-1] + x",
    NORMAL + "z = h.reshape(x.shape) * x; return z, z.sum((0, 2, 3))",
    NORMAL + "z = h.reshape(x.shape); return z - z.max(0)",
    NORMAL + "x[...] = h.reshape(x.shape) * y[:, None, None]",
]


def arguments():
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 6, 2, 8)).astype(np.float32), rng.normal(size=6).astype(np.float32)


@pytest.mark.parametrize("line", ONE_KERNEL + CUT)
def test_values_and_cuts(line, device):
    with imitating_a_gpu(device):
        fused = holds(line, arguments, device, rtol=1e-5)
    assert fused.compilations == 1 or line in CUT


def test_group_norm_reads_each_element_once_and_a_scale_for_each_vector():
    [kernel] = fs.fuse(program(GROUP_NORM)).kernels(*arguments(), device="cuda")
    x, _ = arguments()
    assert (len(kernel.accesses("x")), len(kernel.accesses("y"))) == (x.size, x.size // 4)
    assert kernel.vector_width("x") == 4 and kernel.verify().ok
    assert "recomputed" in str(kernel.explain("z"))


def test_a_cpu_writes_group_norm_a_channel_at_a_time():
    [kernel] = (fused := holds(GROUP_NORM, arguments, rtol=1e-5)).kernels(*arguments())
    assert str(kernel.schedule.extents(kernel.outputs[0])[-1]) == "K*L"
    x, y = np.arange(96.0, dtype=np.float32).reshape(2, 2, 3, 8), np.float32([1, 2])
    np.testing.assert_allclose(fused(x, y), program(GROUP_NORM)(x, y), 1e-5, 1e-5)


def test_its_kernel_gives_the_shapes_of_the_function():
    f, (x, _) = program(BLOCKS), arguments()
    [kernel] = fs.fuse(f).kernels(x, device="cpu")
    exec(str(kernel.schedule.code()), scope := {})
    for call in kernel, pickle.loads(pickle.dumps(kernel)), fs.fuse(f, scheduler=scope["schedule"]):
        for got, want in zip(call(x), f(x), strict=True):
            np.testing.assert_allclose(got, want, 1e-6, strict=True)
