"""GPU memory and streams outlive their use, and no longer. A busy stream makes a fault show."""

import gc
import weakref

import numpy as np
import pytest
import torch

import fusersym as fs
from fusersym.backends.cuda.driver import driver, numba_cuda
from fusersym.runtime.gpu_memory import settle
from tests.runtime.scripts import run_script
from tests.runtime.test_streams import capsules, delay, named, values

pytestmark = pytest.mark.gpu
increment = fs.fuse(lambda x: x + 1)
N = 1 << 16


def as_torch_stream(stream):
    return torch.cuda.ExternalStream(stream.__cuda_stream__()[1])


@pytest.mark.parametrize("how", ["torch's", "CuPy's", "handle", "current"])
@pytest.mark.parametrize(
    "kind", ["torch", "cupy", "torch of cupy", "cupy of torch", "numba", "interface", "dlpack"]
)
def test_an_argument_may_be_dropped_at_once(kind, how, cupy):
    if how == "current" and kind in ("torch", "cupy"):
        pytest.skip("a library's own rules hold for its own memory on its current stream")
    theirs, side = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    side = side if how == "torch's" else as_torch_stream(theirs)
    pool = cupy.cuda.Stream(non_blocking=True)  # which nothing will wait for

    def filled(value):
        with pool:
            return torch.full((N,), value, device="cuda"), cupy.full(N, value, np.float32)

    def argument():
        tensor, array = filled(3.0)
        torch.cuda.synchronize()
        return {
            "torch": lambda: tensor,
            "cupy": lambda: array,
            "torch of cupy": lambda: torch.as_tensor(array),
            "cupy of torch": lambda: cupy.asarray(tensor),
            "numba": lambda: numba_cuda().as_cuda_array(array),
            "interface": lambda: named(torch.as_tensor(array), None),
            "dlpack": lambda: capsules(torch.as_tensor(array)),
        }[kind]()

    def call(x):
        if how != "current":
            stream = {"torch's": side, "CuPy's": theirs, "handle": theirs.ptr}[how]
            return increment(x, stream=stream)
        with torch.cuda.stream(side), theirs:
            return increment(x)

    call(argument())
    settle()
    x = argument()
    delay(torch.cuda.default_stream() if how == "current" and "of" not in kind else side)
    y = call(x)
    del x
    squatters = [filled(9.0) for _ in range(6)]
    assert (values(y) == 4).all() and squatters


def test_an_argument_is_let_go_with_no_further_call(cupy):
    x, side = named(torch.ones(N, device="cuda"), None), torch.cuda.Stream()
    alive = weakref.ref(x.owner)
    increment(x, stream=side)
    delay(side)
    delayed = side.record_event()
    y = increment(x, stream=side)
    del x
    settle()
    assert delayed.query() and alive() is None and (values(y) == 2).all()


def test_calls_on_a_side_stream_do_not_hold_up_the_host_or_the_current_stream(cupy):
    theirs = cupy.cuda.Stream(non_blocking=True)
    x, side = torch.as_tensor(cupy.ones(N)), as_torch_stream(theirs)
    increment(x, stream=theirs)
    with torch.cuda.stream(side):
        torch.cuda._sleep(4_000_000_000)
    increment(x, stream=theirs)
    torch.cuda.current_stream().synchronize()
    assert not side.query()


SHORT_LIVED_STREAMS = """
import gc, cupy, torch
f = fs.fuse(lambda x: x + 1)
for _ in range(20):
    x, stream = torch.ones(1 << 20, device="cuda"), cupy.cuda.Stream(non_blocking=True)
    y = f(x, stream=stream)
    del stream
    torch.cuda.synchronize()
    assert (y == 2).all()
    del x, y
    torch.cuda.empty_cache()
print(f(torch.ones(1, device="cuda"), stream=cupy.cuda.Stream()).item())
"""


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True", "backend:cudaMallocAsync"])
def test_a_stream_may_be_dropped_before_a_tensor(allocator, tmp_path, cupy):
    setting = {"PYTORCH_CUDA_ALLOC_CONF": allocator} if allocator else {}
    assert float(run_script(SHORT_LIVED_STREAMS, tmp_path, **setting)) == 2


def is_allocated(address):
    return not driver().cuMemGetAddressRange(address)[0]


@pytest.mark.parametrize("library", ["torch", "cupy", "numba"])
def test_constants_may_be_dropped_while_their_kernels_are_queued(library, cupy):
    table, side = np.zeros(N, np.float32), torch.cuda.Stream()
    f, x = fs.fuse(lambda x: x + table), torch.zeros(N, device="cuda")
    x = {"torch": lambda x: x, "cupy": cupy.asarray, "numba": numba_cuda().as_cuda_array}[library](
        x
    )
    f(x, stream=side)
    results = []
    for value in range(1, 13):
        table[:] = value
        with torch.cuda.stream(side):
            torch.cuda._sleep(60_000_000)
        results.append(f(x, stream=side))
        gc.collect(1)
    assert [set(values(y)) for y in results] == [{value} for value in range(1, 13)]


def test_our_memory_lasts_as_long_as_any_view_of_it():
    y = increment(numba_cuda().to_device(np.zeros((2048, N // 8), np.float32)))
    address, view = y.__cuda_array_interface__["data"][0], y[3:].reshape(-1)[5:9]
    del y
    gc.collect()
    settle()
    assert is_allocated(address) and view.copy_to_host().tolist() == [1] * 4
    del view
    gc.collect()
    settle()
    assert not is_allocated(address)


@pytest.mark.parametrize("library", ["torch", "blocking cupy"])
def test_nothing_that_is_freed_spoils_a_capture(library, cupy):
    table, graphs = np.zeros(N, np.float32), []
    f, x = fs.fuse(lambda x: x + table), torch.zeros(N, device="cuda")
    array, stream = cupy.asarray(x), cupy.cuda.Stream()
    gc.collect()
    numba_cuda().current_context().deallocations.clear()  # other tests' arrays

    def captured(x, garbage):
        garbage.clear()
        y = f(x)
        gc.collect(1)
        settle()
        return y

    for value in range(12):
        f(x)
        garbage = [increment(named(x, None)) for _ in range(12)]
        table[:] = value
        if library == "torch":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                graphs.append((graph.replay, captured(x, garbage)))
        else:
            with stream:
                stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
                try:
                    y = captured(array, garbage)
                finally:
                    graph = stream.end_capture()
                graphs.append((graph.launch, y))
    for value, (replay, y) in enumerate(graphs):
        replay()
        assert (values(y) == value).all()


def test_a_stream_may_be_captured_while_an_argument_is_held_for_it(cupy):
    x, stream = torch.as_tensor(cupy.ones(N)), cupy.cuda.Stream(non_blocking=True)
    array = cupy.ones(N)
    with stream:
        increment(array), increment(x, stream=stream)
        delay(as_torch_stream(stream))
        before = [increment(x, stream=stream) for _ in range(2)]
        stream.begin_capture()
        settle()
        during = increment(array)
        stream.end_capture().launch()
    assert all((values(y) == 2).all() for y in (*before, during))
