"""Compiled kernels on disk, so that a new process need not compile them again.

An entry is a checksum and then plain bytes, in a file named by a hash of all that they depend on.
It appears by one rename, so processes need no lock. Any trouble with it only costs a compilation.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import llvmlite
import numba

from fusersym.backends.numba_internals.compiling import settings

MAX_BYTES = 256 << 20
_FOLDERS = 16  # each is trimmed by itself, so that a store lists only a few of the entries
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32


def _hash(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _modules(folder: Traversable) -> Iterator[bytes]:
    """The contents of a package, which may be in a zip file, and may have only bytecode."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry)


# Taken on import, so that it describes the code in use even if the files change later.
_OWN_TEXT = _hash(*_modules(files("fusersym.backends")), *_modules(files("fusersym.ir")))


def cache_directory() -> Path:
    """``FUSERSYM_CACHE_DIR``, or else the platform's place for caches."""
    if chosen := os.environ.get("FUSERSYM_CACHE_DIR"):
        return Path(chosen).expanduser()
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path(os.environ.get(variable) or Path.home() / usual, "fusersym")


def cached(description: tuple[object, ...], build: Callable[[], bytes]) -> bytes:
    """What ``build`` gives. The ``repr`` of the description must tell it from any other build."""
    versions = numba.__version__, llvmlite.__version__, sys.version_info[:2]
    key = _hash(_OWN_TEXT, repr((versions, settings(), description)).encode())
    # A RuntimeError is how pathlib says that the user has no home.
    with suppress(OSError, RuntimeError):
        if (found := _read(key)) is not None:
            return found
    built = build()
    with suppress(OSError, RuntimeError):
        _write(key, built)
    return built


def _path(key: bytes) -> Path:
    return cache_directory() / f"kernels-{key[0] % _FOLDERS}" / f"{key.hex()}{_SUFFIX}"


def _read(key: bytes) -> bytes | None:
    entry = _path(key).read_bytes()
    checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _hash(key, content):
        return None
    with suppress(OSError):  # a read-only cache is still good to read
        os.utime(_path(key))
    return content


def _write(key: bytes, content: bytes) -> None:
    path = _path(key)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # If the process is killed, the draft is left behind, and is trimmed like any old entry.
    handle, draft = tempfile.mkstemp(_SUFFIX, dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(_hash(key, content) + content)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    _trim(path.parent)


def _trim(folder: Path) -> None:
    """Keeps the most recently used entries that fit in this folder's share of the space."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # another process is trimming too
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    room = MAX_BYTES // _FOLDERS
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)
