"""Each suite at tiny sizes, and the peers' versions of the formulas against NumPy's."""

import numpy as np
import pytest

from fusersym.bench import contenders, jobs
from fusersym.bench.contenders import CLASSIC, EAGER, LIBRARY, OURS, build
from fusersym.bench.measuring import outputs
from fusersym.bench.peers.numexpr_formulas import EQUIVALENTS
from fusersym.bench.processes import Worker
from fusersym.bench.results import Cell, Options, attempt
from fusersym.bench.suites import cpu, gpu, host, sweep
from fusersym.bench.workloads import REAL, WORKLOADS

TINY = {workload.name: workload.miniature() for workload in WORKLOADS + REAL}


@pytest.fixture
def in_this_process(monkeypatch):
    """Saves the seconds that a worker takes to start. ``test_gpu_suite`` has real ones."""
    monkeypatch.setattr(Worker, "measure", lambda _, *call: attempt(*call))
    monkeypatch.setattr(jobs, "MAX_PROCESSES", 1)


def statuses(report):
    return {cell.status for row in report.grid.values() for cell in row.values()}


@pytest.mark.parametrize("name", TINY)
def test_torch_runs_the_same_formula(name):
    torch = pytest.importorskip("torch")
    formula, drawn = TINY[name].formula, TINY[name].arrays()
    inputs = [x if x.dtype.kind == "i" else x.astype(np.float64) for x in drawn]
    for peer in EAGER, LIBRARY:
        results = outputs(build(peer, formula)(*map(torch.from_numpy, inputs)))
        for result, expected in zip(results, outputs(formula(*inputs)), strict=True):
            assert result.is_contiguous() or name in ("channels_last", "softmax_columns")
            np.testing.assert_allclose(result.numpy(), expected, atol=1e-12, strict=True)


def test_channels_come_last_in_memory():
    pytest.importorskip("torch")
    from fusersym.bench.copy_speed import tensors

    workload = TINY["channels_last"]
    x, t = workload.arrays()[0], tensors(workload, "cpu")[0]
    assert x.transpose(0, 2, 3, 1).flags.c_contiguous and t.permute(0, 2, 3, 1).is_contiguous()


def test_numexpr_runs_the_same_formulas():
    pytest.importorskip("numexpr")
    for workload in TINY.values():
        if workload.formula in EQUIVALENTS:
            inputs = [x.astype(np.float32) for x in workload.arrays()]
            result, expected = EQUIVALENTS[workload.formula](*inputs), workload.formula(*inputs)
            np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)


def test_cpu_suite(in_this_process):
    report = cpu.run(Options([TINY["bias_gelu"], TINY["outer"]]))
    assert list(report.grid) == ["bias_gelu", "outer"] and statuses(report) == {"ok"}
    assert "Geometric mean" in report.text


def test_host_suite(device, in_this_process):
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


def test_real_suite(device, in_this_process):
    pytest.importorskip("torch")
    names = ["block_scale", "heat3d", "argmax"]
    report = gpu.real(Options([TINY[name] for name in names], ["eager"], device))
    assert [list(report.grid[name]) for name in names] == [[OURS, LIBRARY]] * 3
    assert statuses(report) == {"ok"} and report.text.count("Lowest") == 2


def test_each_row_is_compared_with_its_best_peer():
    grid = {
        "a": {OURS: Cell(1.0, 1.0), "p": Cell(2.0, 1.0), "q": Cell(4.0, 1.0)},
        "b": {OURS: Cell(4.0, 1.0), "p": Cell(status="wrong"), "q": Cell(2.0, 1.0)},
    }
    text = " ".join(gpu.beside_the_best(grid, ["p", "q"]).split())
    assert "| a | 1.00 | 0.50 | 0.25 | 2.00 | | b | 0.25 | wrong | 0.50 | 0.50 |" in text
    assert "| **Geometric mean** | 0.50 | 0.50 (1 of 2) | 0.35 | 1.00 |" in text
    assert "| **Lowest** | 0.25 | 0.50 (1 of 2) | 0.25 | 0.50 |" in text


def test_the_tuned_contender_is_right(monkeypatch):
    monkeypatch.setattr(contenders, "TUNING_SECONDS", 0.1)
    x = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(contenders.build(contenders.TUNED, np.cumsum)(x), x.cumsum())


def test_sweep_suite(device, in_this_process):
    pytest.importorskip("torch")
    report = sweep.run(Options([TINY["outer"]], device=device), least_bytes=2**14)
    assert len(report.grid) == 8 and statuses(report) == {"ok"}
    assert "Minimum" in report.text and "The slowest shapes" in report.text
