"""A GPU reduces columns in the kernel that has the rows at hand, so it reads its input once."""

from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.autoschedule import Problem, scheduler
from fusersym.autoschedule.gpu import columns
from fusersym.target import H100
from tests.fuzz.devices import imitating_a_gpu
from tests.runtime.programs import holds, program
from tests.support import fusion_of, run

BACKWARD = (
    "h = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True); "
    "return y - h * (y * h).mean(-1, keepdims=True), (y * h).sum((0, 1)), y.sum((0, 1))"
)
BOTH = "return x.sum(0), x.sum(1)"
WALKS = [
    (BACKWARD, (3, 401, 36)),
    ("d = y * (x > 0); return d, d.reshape(-1, x.shape[-1]).sum(0, keepdims=True)", (3, 201, 300)),
    ("return x.min(0), x.max(1).min(), (x * x.sum(1)[:, None]).sum(0)", (830, 99)),
    ("return y - x * (x * y).sum(1)[:, None], y.sum(0)", (204_000, 2)),
]


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(columns, "WORTH_WALKING", 0)
    monkeypatch.setattr(columns, "LEAST_TURNS", 1)


def walks(line, *shape, dtype=np.float32, order="C"):
    x = np.empty(shape, dtype, order)
    kernels = fs.fuse(program(line)).kernels(x, x, device="cuda")
    return [k for k in kernels if "ahead" in k.parameters]


@pytest.mark.parametrize(("line", "shape"), WALKS)
def test_values(line, shape, device, at_any_size):
    def arguments():
        return tuple(np.random.default_rng(k).normal(size=shape).astype(np.float32) for k in (0, 1))

    with imitating_a_gpu(device):
        fused = holds(line, arguments, device, rtol=1e-4)
        assert "ahead" in fused.kernels(*arguments(), device=device)[0].parameters


def test_parts_are_not_rounded_and_infinities_stay_in_their_columns(device, at_any_size):
    x = np.zeros((1100, 64), bfloat16)
    x[0], x[1], x[264], x[5, 3], x[7, 4] = 1024, -1024, 1, np.inf, np.nan
    with imitating_a_gpu(device):
        got, _ = fs.fuse(program(BOTH))(x, device=device)
    np.testing.assert_array_equal(got.astype(float), x.astype(float).sum(0))


def test_each_element_is_read_once_and_it_is_proved():
    [kernel] = walks(BOTH, 4096, 512, dtype=bfloat16)
    assert sorted(kernel.accesses("x", M=600, N=512)["offset"]) == list(range(600 * 512))
    assert "_total" not in kernel.source() and "scratch" not in kernel.source()
    assert kernel.verify().ok
    assert kernel.with_parameters(threads=64).parameters["unroll"] == 1
    exec(str(kernel.schedule.code()), scope := {})
    assert str(scope["schedule"](kernel.schedule._first_fusion)) == str(kernel.schedule)


def test_where_a_walk_would_not_pay():
    assert not walks(BOTH, 100, 1 << 14)
    assert not walks(BOTH, 1 << 19, 5)
    assert not walks(BOTH, 2048, 1 << 17, dtype=np.int8)
    assert not walks(BOTH, 4096, 512, order="F")
    assert not walks("return x - x.mean(0) - x.mean(1)[:, None]", 4096, 512)


@pytest.mark.parametrize("line", [BOTH, "return x + 1, x.sum(0)"])
def test_an_early_gpu_copies_nothing_ahead(line):
    fusion = fusion_of(program(line), np.empty((4096, 512), np.float32))
    problem = Problem({}, {}, replace(H100, capability=(7, 5), max_shared_bytes=64 << 10))
    chooser = scheduler("auto", problem.target)
    for part in chooser.segments(fusion, problem):
        assert "async" not in str(chooser.schedule(part, chooser.parameters(part, problem)))


def test_a_few_long_columns_leave_few_threads_idle(device):
    x = np.random.default_rng(0).integers(-9, 9, (1 << 18, 5), np.int32)
    [kernel] = fs.fuse(lambda x: x.sum(0)).kernels(x, device="cuda")
    assert kernel.parameters["rows"] == 6
    kernel = kernel.with_parameters(blocks_per_row=3)
    np.testing.assert_array_equal(run(kernel, x[:9001], device=device)[0], x[:9001].sum(0))
