"""Sectors and bank conflicts, against worked cases and a count in plain Python."""

import sys
from collections import Counter, defaultdict

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from fusersym.bench.results import Options
from fusersym.bench.suites import counted_kernels, counters
from tests.support import parallelize, schedule, tensor


def transposing(swizzle=None):
    x = tensor("x", 32, 32)
    a = x.copy().named("a")
    s = schedule([x], [a.T.named("y")]).memory(a, "shared")
    s = s.swizzle(a, swizzle, 0, 1) if swizzle else s
    return fs.lower(parallelize(parallelize(s, "a", "TIDy", "TIDx"), "y", "TIDy", "TIDx"))


@pytest.mark.parametrize(("swizzle", "ways"), [(None, 32), ("xor", 1), ("cyclic", 1)])
def test_a_swizzle_removes_the_bank_conflicts_of_a_transpose(swizzle, ways):
    kernel = transposing(swizzle)
    traffic = kernel.traffic("a")
    assert (traffic.reads.ways, traffic.writes.ways) == (ways, 1)
    assert (traffic.reads.wavefronts, traffic.conflicts) == (32 * ways, 32 * (ways - 1))
    assert kernel.allocation("a") == 1024
    assert ("32-way" in str(traffic)) == (ways == 32)


def warps(kernel, name, write, **sizes):
    """The offsets of each request, for a kernel in which a thread accesses a tensor just once."""
    width, found = fs.evaluate(kernel._program.block[0], **sizes), defaultdict(list)
    for row in kernel.accesses(name, **sizes):
        if row["write"] == write:
            found[row["bx"], row["by"], (row["tx"] + width * row["ty"]) // 32].append(row["offset"])
    return list(found.values())


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
@pytest.mark.parametrize("view", [lambda x: x[:, 1::3], lambda x: x.T, lambda x: x[::-1, 2:]])
def test_sectors_are_those_of_the_listed_accesses(dtype, view):
    x = tensor("x", *fs.sizes("M N"), dtype=dtype)
    s = schedule([x], [view(x).named("y")]).merge("y", 0).split("y", 0, 48)
    kernel = fs.lower(parallelize(s, "y", "BIDx", "TIDx"))
    for name, write in ("x", False), ("y", True):
        requests = warps(kernel, name, write, M=7, N=45)
        sectors = sum(len({i * x.dtype.itemsize // 32 for i in r}) for r in requests)
        traffic = kernel.traffic(name, M=7, N=45)
        assert (traffic.requests, traffic.sectors) == (len(requests), sectors)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("shape", [(12, 20), (16, 32), (33, 8)])
def test_wavefronts_are_those_of_the_listed_accesses(dtype, shape):
    x = tensor("x", *shape, dtype=dtype)
    s = schedule([x], [x.T.named("y")]).cache_after(x, "a").memory("a", "shared")
    kernel = fs.lower(
        s.merge("a", 0).merge("y", 0).parallelize("a", 0, "TIDx").parallelize("y", 0, "TIDx")
    )
    words = [{i * x.dtype.itemsize // 4 for i in r} for r in warps(kernel, "a", False)]
    turns = [max(Counter(word % 32 for word in request).values()) for request in words]
    reads = kernel.traffic("a").reads
    assert (reads.wavefronts, reads.ways) == (sum(turns), max(turns))


def test_a_vector_of_16_bytes_takes_four_wavefronts_and_16_sectors():
    kernel = fs.lower(examples.transpose())
    [write] = kernel.traffic("tile", M=64, N=64).writes.accesses
    assert (write.bytes, write.requests, write.wavefronts, write.conflicts) == (16, 32, 128, 0)
    assert kernel.traffic(M=64, N=64).sectors_per_request == 16


def test_each_step_of_a_loop_is_a_request_and_only_the_last_block_stores():
    x = tensor("x", 3, 256)
    s = schedule([x], [x.sum(axis=1).named("y")]).split("y", 1, 32).split("y", 1, 2)
    kernel = fs.lower(parallelize(s, "y", "BIDy", "BIDx", "Serial", "TIDx"))
    assert (kernel.traffic(x).requests, kernel.traffic(x).sectors) == (3 * 8, 3 * 32)
    assert kernel.traffic("y").requests == 3


def test_registers_and_missing_sizes_are_refused():
    x = tensor("x", *fs.sizes("N M"))
    kernel = fs.lower(schedule([x], [(x + 1).named("a") * 2]))
    with pytest.raises(fs.FusersymError, match="registers"):
        kernel.traffic("a", M=2, N=2)
    with pytest.raises(fs.FusersymError, match="value for N"):
        kernel.traffic(x, M=2)


@pytest.fixture
def ncu(tmp_path, monkeypatch):
    """Puts a program on the PATH that prints what it is told to."""

    def install(text):
        program = tmp_path / "ncu"
        program.write_text(f"#!{sys.executable}\nprint({text!r})\n")
        program.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return install


def test_the_counters_suite_compares_each_metric_of_each_kernel(ncu):
    lines = ["==PROF== Connected", '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"']
    for launch, _ in enumerate(counted_kernels.kernels()):
        lines += [f'"{launch}","k(a, b)","{m}","","2,400"' for m in counters.METRICS.values()]
    ncu("\n".join(lines))
    report = counters.run(Options())
    coalesced = report.grid["coalesced"]  # 96 x 200 floats fill 2400 sectors, in 600 requests.
    assert (coalesced["Load sectors"].status, coalesced["Load requests"].status) == ("ok", "wrong")
    assert "600 / 2400" in report.text and "==PROF==" in report.figures()["ncu_output"]


def test_the_counters_suite_keeps_output_that_it_cannot_read(ncu, tmp_path):
    with pytest.raises(fs.FusersymError, match="PATH"):
        counters.run(Options())
    ncu("==ERROR== No permission")
    with pytest.raises(fs.FusersymError, match="No permission"):
        counters.run(Options())
    assert "No permission" in next(tmp_path.glob("ncu-*.txt")).read_text()
