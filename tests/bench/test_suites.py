"""Each suite at tiny sizes, and the peers' versions of the formulas against NumPy's."""

import numpy as np
import pytest

from fusersym.bench import contenders
from fusersym.bench.contenders import CLASSIC, EAGER, OURS, build
from fusersym.bench.peers.numexpr_formulas import EQUIVALENTS
from fusersym.bench.results import Options
from fusersym.bench.suites import cpu, gpu, host, sweep
from fusersym.bench.workloads import WORKLOADS

TINY = {workload.name: workload.miniature() for workload in WORKLOADS}


def statuses(report):
    return {cell.status for row in report.grid.values() for cell in row.values()}


@pytest.mark.parametrize("name", TINY)
def test_torch_runs_the_same_formula(name):
    torch = pytest.importorskip("torch")
    formula, inputs = TINY[name].formula, [x.astype(np.float64) for x in TINY[name].arrays()]
    result = build(EAGER, formula)(*map(torch.from_numpy, inputs))
    assert result.is_contiguous()
    np.testing.assert_allclose(result.numpy(), formula(*inputs), atol=1e-12, strict=True)


def test_numexpr_runs_the_same_formulas():
    pytest.importorskip("numexpr")
    for workload in TINY.values():
        if workload.formula in EQUIVALENTS:
            inputs = [x.astype(np.float32) for x in workload.arrays()]
            result, expected = EQUIVALENTS[workload.formula](*inputs), workload.formula(*inputs)
            np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)


def test_cpu_suite():
    report = cpu.run(Options([TINY["bias_gelu"], TINY["outer"]]))
    assert list(report.grid) == ["bias_gelu", "outer"] and statuses(report) == {"ok"}
    assert "Geometric mean" in report.text


def test_host_suite(device):
    if device == "cuda":
        pytest.importorskip("torch")
    report = host.run(Options([TINY["outer"]], device=device), chains=(4, 8), shapes=3)
    assert statuses(report) == {"ok"}
    assert 1 <= report.other["compilations"] <= 3
    for phrase in ("A warm call", "A new fusion", "A cached fusion", "8 operations take"):
        assert phrase in report.text


def test_gpu_suite(device):
    pytest.importorskip("torch")
    report = gpu.run(Options([TINY["bias_relu"]], ["eager"], device))
    row = report.grid["bias_relu"]
    assert list(row) == [OURS, CLASSIC, EAGER] and statuses(report) == {"ok"}
    if device == "cuda":
        assert row[OURS].extra_bytes == 0 < row[EAGER].extra_bytes


def test_the_tuned_contender_is_right(monkeypatch):
    monkeypatch.setattr(contenders, "TUNING_SECONDS", 0.1)
    x = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(contenders.build(contenders.TUNED, np.cumsum)(x), x.cumsum())


def test_sweep_suite(device):
    pytest.importorskip("torch")
    report = sweep.run(Options([TINY["outer"]], device=device), least_bytes=2**14)
    assert len(report.grid) == 8 and statuses(report) == {"ok"}
    assert "Minimum" in report.text and "The slowest shapes" in report.text
