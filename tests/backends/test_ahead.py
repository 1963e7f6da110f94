"""Workers compile into the disk cache, and nothing waits for one that cannot."""

import sys
import threading

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends
from fusersym.backends import ahead
from fusersym.backends.cpu import compiler
from fusersym.target import CPU


@pytest.fixture
def queue(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSERSYM_CACHE_DIR", str(tmp_path))
    for name, value in ("CORES", 4), ("WORTH_STARTING", 1), ("IDLE_SECONDS", 0):
        monkeypatch.setattr(ahead, name, value)
    monkeypatch.setattr(backends, "QUEUE", own := ahead._Queue())
    return own


def expected(queue, shift):
    """A new function, once the worker that was given its kernel has ended."""
    function = fs.fuse(lambda x: x * 12345 + shift)
    queue.add(str(function.kernels(np.ones(5))[0].source("cpu")), CPU)
    for thread in (x for x in threading.enumerate() if x.name == "fusersym worker"):
        thread.join()
    return function


def test_a_kernel_that_a_worker_compiled_is_only_loaded(queue, monkeypatch):
    function = expected(queue, 1)
    monkeypatch.delattr(compiler, "build_library")
    assert function(np.arange(5.0)).tolist() == [1 + 12345 * n for n in range(5)]


def test_a_kernel_is_compiled_here_if_no_worker_starts(queue, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert expected(queue, 2)(np.arange(5.0)).tolist() == [2 + 12345 * n for n in range(5)]
