"""Side streams and CUDA graphs. A slow kernel makes each missing dependency a wrong answer."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import fusersym as fs
from fusersym.backends.cuda.driver import numba_cuda
from fusersym.errors import LaunchError
from fusersym.runtime.gpu_memory import settle

pytestmark = pytest.mark.gpu
increment, add = fs.fuse(lambda x: x + 1), fs.fuse(lambda x, y: x + y)


def delay(stream):
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(400_000_000)


def named(tensor, stream):
    """An array of no known library, whose work is on ``stream``."""
    interface = tensor.__cuda_array_interface__ | {"stream": stream, "version": 3}
    return SimpleNamespace(__cuda_array_interface__=interface, owner=tensor)


def capsules(tensor):
    return SimpleNamespace(__dlpack__=tensor.__dlpack__, __dlpack_device__=tensor.__dlpack_device__)


def values(array):
    torch.cuda.synchronize()
    return torch.as_tensor(array, device="cuda").cpu().numpy()


def alternating(x):
    """Several kernels, with tensors between them and a reduction across blocks."""
    a = (x + x.sum(0)).sum(1, keepdims=True)
    return (x - a).max(0) + x.sum()


def integers(seed):
    return np.random.default_rng(seed).integers(0, 100, (3000, 200))


@pytest.mark.parametrize("how", ["current", "given", "handle", "named", "second", "dlpack"])
def test_a_slow_producer_on_a_side_stream(how):
    side, x = torch.cuda.Stream(), torch.zeros(1024, device="cuda")
    zeros = torch.zeros_like(x)

    def run():
        if how in ("current", "dlpack"):
            with torch.cuda.stream(side):
                return increment(x if how == "current" else capsules(x))
        if how in ("given", "handle"):
            return increment(x, stream=side if how == "given" else side.cuda_stream)
        array = named(x, side.cuda_stream)
        return increment(array) if how == "named" else add(zeros + 1, array)

    x.fill_(0)
    run()  # compiling would outlast the producer
    delay(side)
    with torch.cuda.stream(side):
        x.fill_(3)
    assert (values(run()) == 4).all()


@pytest.mark.parametrize("library", ["torch", "cupy", "numba", "legacy", "unnamed"])
def test_a_slow_producer_on_the_default_stream(library, cupy):
    side, x = torch.cuda.Stream(), torch.zeros(1024, device="cuda").fill_(0)
    array = {
        "torch": x,
        "cupy": cupy.asarray(x),
        "numba": numba_cuda().as_cuda_array(x),
        "legacy": named(x, 1),
        "unnamed": named(x, None),
    }[library]
    increment(array, stream=side)
    delay(torch.cuda.default_stream())
    x.fill_(3)
    assert (values(increment(array, stream=side)) == 4).all()


@pytest.mark.parametrize("how", ["named", "cupy", "second", "dlpack"])
def test_a_producer_cannot_overwrite_what_a_slow_call_has_yet_to_read(how, cupy):
    slow, own = torch.cuda.Stream(), torch.cuda.Stream()
    x, ones = torch.zeros(1024, device="cuda").fill_(0), torch.ones(1024, device="cuda")
    own = torch.cuda.default_stream() if how == "cupy" else own
    arguments, stream = {
        "named": ((named(x, own.cuda_stream or 1), 1), slow),
        "cupy": ((cupy.asarray(x), 1), slow),
        "second": ((named(ones, slow.cuda_stream), x), None),
        "dlpack": ((capsules(x), 1), slow),
    }[how]
    with torch.cuda.stream(own):
        add(*arguments, stream=stream)
        delay(slow)
        y = add(*arguments, stream=stream)
        x.fill_(9)
    assert (values(y) == 1).all()


def test_jax_has_finished_before_its_array_is_read(jax):
    @jax.jit
    def slowly(x, value):
        for _ in range(30):
            x = x @ x / len(x)
        return x * value

    ones = jax.numpy.ones((4096, 4096))
    for value in (1.0, 2.0, 3.0):
        assert (np.asarray(increment(slowly(ones, value))) == value + 1).all()


def test_a_temporary_copy_outlives_a_kernel_on_another_stream():
    side, x = torch.cuda.Stream(), torch.ones(1024, device="cuda")
    negated = torch.complex(x, x).conj().imag
    increment(negated, stream=side)
    torch.full_like(x, 9)
    delay(side)
    y = increment(negated, stream=side)
    squatters = [torch.full_like(x, 9) for _ in range(8)]
    assert (values(y) == 0).all() and squatters


@pytest.mark.parametrize("library", ["torch", "cupy", "numba", "staged"])
def test_tensors_between_kernels_outlive_a_slow_stream(library, cupy):
    move = {
        "torch": lambda x: torch.from_numpy(x).cuda(),
        "cupy": cupy.asarray,
        "numba": numba_cuda().to_device,
        "staged": np.asarray,
    }[library]
    f, streams = fs.fuse(alternating, device="cuda"), [torch.cuda.Stream() for _ in range(2)]
    xs = [move(integers(seed)) for seed in range(8)]
    f(xs[0], stream=streams[0])
    delay(streams[0])
    ys = [f(x, stream=streams[seed % 2]) for seed, x in enumerate(xs)]
    for seed, y in enumerate(ys):
        np.testing.assert_array_equal(values(y), alternating(integers(seed)))


def test_an_output_keeps_its_stream_alive():
    cuda = numba_cuda()
    stream = cuda.stream()
    alive, y = weakref.ref(stream), increment(cuda.to_device(np.zeros(3), stream=stream))
    del stream
    gc.collect()
    assert alive() is not None and (values(y) == 1).all()


@pytest.mark.parametrize("bad", ["side", -1, True, 1.0])
def test_what_is_not_a_stream(bad):
    with pytest.raises(LaunchError, match="is not a stream"):
        increment(torch.ones(3, device="cuda"), stream=bad)


def with_a_constant():
    table = np.arange(200)
    return lambda x: alternating(x + table)


@pytest.mark.parametrize("warm", [True, False], ids=["warm", "first call"])
@pytest.mark.parametrize("library", ["torch", "numba"])
def test_a_graph_outlives_the_function(library, warm, cupy):
    f, graph = fs.fuse(with_a_constant()), torch.cuda.CUDAGraph()
    x = torch.zeros(3000, 200, dtype=torch.int64, device="cuda")
    array = x if library == "torch" else numba_cuda().as_cuda_array(x)
    if warm:
        f(array)
        assert len(f.kernels(array)) > 1
    gc.collect()
    numba_cuda().current_context().deallocations.clear()  # other tests' arrays
    with torch.cuda.graph(graph):
        y = f(array, stream=None if library == "torch" else torch.cuda.current_stream())
    del f
    gc.collect()
    settle()
    squatters = [numba_cuda().to_device(np.full(n, -7)) for n in (200, 200, 3000, 3000)]
    for seed in range(3):
        x.copy_(torch.from_numpy(integers(seed)))
        graph.replay()
        np.testing.assert_array_equal(values(y), with_a_constant()(integers(seed)))
    assert all((values(squatter) == -7).all() for squatter in squatters)


@pytest.mark.parametrize("non_blocking", [True, False])
def test_a_cupy_graph_shares_no_memory_with_later_arrays(cupy, non_blocking):
    f, stream = fs.fuse(with_a_constant()), cupy.cuda.Stream(non_blocking=non_blocking)
    with stream:
        x = cupy.zeros((3000, 200), np.int64)
        stream.begin_capture()
        y = f(x)
        graph = stream.end_capture()
        squatters = [cupy.full(n, -7) for n in (1, 200, 3000) for _ in range(8)]
        x.set(integers(0))
        graph.launch()
        np.testing.assert_array_equal(y.get(), with_a_constant()(integers(0)))
        assert all((squatter == -7).all() for squatter in squatters)
