"""Workers compile into the disk cache, and nothing waits for one that cannot."""

import sys

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends
from fusersym.backends import ahead
from fusersym.backends.cpu import compiler
from fusersym.backends.cuda import compiler as cuda_compiler
from fusersym.target import CPU, H100


@pytest.fixture
def queue(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSERSYM_CACHE_DIR", str(tmp_path))
    for name, value in ("CORES", 4), ("WORTH_STARTING", 1), ("IDLE_SECONDS", 0):
        monkeypatch.setattr(ahead, name, value)
    monkeypatch.setattr(backends, "QUEUE", own := ahead._Queue())
    return own


def wait_for_workers(queue):
    with queue._changed:
        assert queue._changed.wait_for(lambda: not queue._has_workers, 120)


def expected(queue, shift):
    """A new function, once the worker that was given its kernel has ended."""
    function = fs.fuse(lambda x: x * 12345 + shift)
    queue.add(str(function.kernels(np.ones(5))[0].source("cpu")), CPU)
    wait_for_workers(queue)
    return function


def test_a_kernel_that_a_worker_compiled_is_only_loaded(queue, monkeypatch):
    function = expected(queue, 1)
    monkeypatch.delattr(compiler, "build_library")
    assert function(np.arange(5.0)).tolist() == [1 + 12345 * n for n in range(5)]


def test_a_source_that_is_added_while_a_worker_has_it_is_begun_once(queue, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_WORKERS", 0)
    queue.add("source\n", CPU)
    assert queue._next() == ("source\n", CPU)
    queue.add("source\n", CPU)
    assert queue._next() is None


def test_workers_compile_for_a_gpu(queue, monkeypatch):
    functions = (fs.fuse(lambda x, k=k: x * 54321 + k) for k in range(3))
    sources = [str(f.kernels(np.ones(5), device="cuda")[0].source("cuda")) for f in functions]
    for source in sources:
        queue.add(source, H100)
    wait_for_workers(queue)
    monkeypatch.delattr(cuda_compiler, "build_ptx")
    assert all(cuda_compiler.cubin(x, H100).startswith(b"\x7fELF") for x in sources)


def test_a_kernel_is_compiled_here_if_no_worker_starts(queue, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert expected(queue, 2)(np.arange(5.0)).tolist() == [2 + 12345 * n for n in range(5)]
