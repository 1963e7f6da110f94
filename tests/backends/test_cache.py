"""The disk cache saves compilations, and can never cost more than one."""

import errno
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fusersym.backends import cache
from fusersym.backends.cache import cache_directory, cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSERSYM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_an_entry_is_built_once_for_each_description_and_version(monkeypatch):
    assert cached(("a", 1), lambda: b"first") == b"first"
    assert cached(("a", 1), lambda: b"second") == b"first"
    assert cached(("a", 2), lambda: b"third") == b"third"
    monkeypatch.setattr("numba.__version__", "99")
    assert cached(("a", 1), lambda: b"fourth") == b"fourth"
    monkeypatch.setattr(cache, "_OWN_TEXT", b"edited")
    assert cached(("a", 1), lambda: b"fifth") == b"fifth"


@pytest.mark.parametrize("damage", ["emptied", "cut short", "changed", "swapped"])
def test_a_damaged_entry_is_replaced(folder, damage):
    cached(("a",), lambda: b"code")
    [path] = entries(folder)
    cached(("b",), lambda: b"other code")
    [other] = set(entries(folder)) - {path}
    good = path.read_bytes()
    bad = {"emptied": b"", "cut short": good[:-1], "changed": good[:-1] + b"a"}
    path.write_bytes(bad.get(damage, other.read_bytes()))
    assert cached(("a",), lambda: b"rebuilt") == b"rebuilt"
    assert cached(("a",), lambda: b"again") == b"rebuilt"


def test_a_cache_that_cannot_be_made_is_done_without(folder):
    folder.write_text("a file is in the way")
    assert [cached(("a",), lambda code=code: code) for code in (b"1", b"2")] == [b"1", b"2"]


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_a_cache_that_cannot_be_written_is_still_read(monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    cached(("a",), lambda: b"stored")
    with monkeypatch.context() as patch:
        for name in ("open", "utime", "mkdir", "replace", "unlink"):
            patch.setattr(os, name, refuse)
        assert cached(("a",), lambda: b"rebuilt") == b"stored"
        assert [cached(("b",), lambda x=x: x) for x in (b"1", b"2")] == [b"1", b"2"]


def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        built = cached(("a",), lambda: bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (built, entries(folder)) == (bytes(1000), [])


def test_a_failure_to_compile_is_not_hidden(folder):
    def build():
        raise OSError("no compiler")

    with pytest.raises(OSError, match="no compiler"):
        cached(("a",), build)
    assert not entries(folder)


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 64_000)
    cached(("favourite",), lambda: b"kept")
    for neighbour in (path.with_name("notes.txt") for path in entries(folder)):
        neighbour.write_text("not ours")
    for n in range(200):
        for path in entries(folder):
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cached(("favourite",), lambda: b"lost") == b"kept"
        cached((n,), lambda: bytes(1000))
    assert 32_000 < sum(path.stat().st_size for path in entries(folder)) <= 64_000
    assert neighbour.exists()


def test_writers_and_readers_need_no_lock(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 4_000_000)

    def task(n):
        content = bytes([n % 50]) * 100_000
        return cached((n % 50,), lambda: content) == content

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(task, range(400)))


@pytest.mark.parametrize(
    ("platform", "variable", "expected"),
    [
        ("linux", None, "home/.cache"),
        ("darwin", None, "home/Library/Caches"),
        ("linux", "XDG_CACHE_HOME", "set"),
        ("win32", "LOCALAPPDATA", "set"),
    ],
)
def test_the_default_place_is_the_platforms(tmp_path, monkeypatch, platform, variable, expected):
    for name in ("FUSERSYM_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "platform", platform)
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "set"))
    assert cache_directory() == tmp_path / expected / "fusersym"


SCRIPT = """
import sys
import numpy as np
from numba.core.event import install_recorder
from fusersym.backends import source
from fusersym.backends.cuda.compiler import cubin
from fusersym.target import H100
from tests.backends.programs import M, N, apply, buffer, for_each, i, read, run, write
from tests.backends.test_cooperation import row_sums

x, y, totals = np.arange(100, dtype="f4"), np.zeros(100, "f4"), np.zeros(1, "f4")
a, b = buffer("a", "f4", N), buffer("b", "f4", N)
with install_recorder("numba:run_pass") as passes:
    run(row_sums(), sys.argv[1], [x, totals], {M: 1, N: 100})
    run(for_each([a, b], write(b, i, apply("arctan", read(a, i)))), sys.argv[1], [x, y], {N: 100})
    code = cubin(source(row_sums(), "cuda"), H100)
assert totals[0] == 4950 and np.allclose(y, np.arctan(x)) and code.startswith(b"\\x7fELF")
print(bool(passes.buffer), "numba.cuda" in sys.modules)
"""


def test_a_new_process_compiles_nothing_and_does_not_import_numba_cuda(device):
    def attempt(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", SCRIPT, device]
        return subprocess.check_output(command, env=environment, text=True).split()

    # numba.cuda's passes are not numba's events: on a GPU, its import is the sign of compiling.
    assert attempt("1") == [str(device == "cpu"), "True"]
    assert attempt("2") == ["False", "False"]
