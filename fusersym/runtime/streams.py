"""Ordering the kernels of a call with the streams of its GPU arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from fusersym.errors import LaunchError
from fusersym.runtime import gpu, gpu_memory
from fusersym.runtime.libraries.base import Library


@contextmanager
def borrowing(
    arrays: Sequence[tuple[Library, Any]], count: int, asked: Any, worker: Library, device: int
) -> Iterator[int]:
    """Gives the stream to run on: the one that was asked for, or else the first array's.

    It waits for the streams of all the arrays. Afterwards they wait for it, so that their later
    work cannot change an array too soon. ``worker`` allocates for that stream meanwhile.

    The arrays, of ``count`` bytes, are held until the kernels are done, and the stream with them,
    unless their libraries see to it that the memory is not reused.
    """
    producers = [library.stream(array, device) for library, array in arrays]
    stream = _stream(next(iter(producers), 0) if asked is None else asked)
    others = {p for p in producers if p != stream and gpu.need_ordering(stream, p, device)}
    for producer in others:
        gpu.wait(stream, producer, device)
    try:
        with nullcontext() if asked is None else worker.working_on(stream, device):
            yield stream
    finally:
        capturing, waiting, held = gpu.is_capturing(stream), set(), []
        for (library, array), producer in zip(arrays, producers, strict=True):
            safe = library.owns(array) and (
                producer == stream or library.record_stream(array, stream, device)
            )
            if not safe:
                held.append(library.keeper(array))
            # Nothing can be held for a graph, so there only the order of streams protects memory.
            if asked is None or library.waits_for_others or (capturing and not safe):
                waiting.add(producer)
        if held and not capturing:
            gpu_memory.hold([*held, stream], count, stream, device)
        for producer in waiting & others:
            gpu.wait(producer, stream, device)
        for library in {library for library, _ in arrays}:
            library.release(stream, device)


def _stream(given: Any) -> gpu.Stream:
    """A torch, CuPy or numba stream, or a raw handle."""
    if isinstance(given, gpu.Stream):
        return given
    if hasattr(given, "__cuda_stream__") and not isinstance(given, type):
        return gpu.Stream(int(given.__cuda_stream__()[1]), given)
    for handle in (given, getattr(given, "cuda_stream", None), getattr(given, "ptr", None)):
        if type(handle) is int and handle >= 0:
            return gpu.Stream(handle, given)
    raise LaunchError(f"{given!r} is not a stream. Pass torch's, CuPy's, numba's, or a handle.")
