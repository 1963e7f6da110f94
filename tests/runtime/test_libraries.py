"""Torch, CuPy and numba arrays: no copies, the caller's stream, and the same kind back."""

from types import SimpleNamespace

import numpy as np
import pytest

from fusersym.backends.cuda.extra import numba_cuda
from fusersym.errors import FusersymError, LaunchError
from fusersym.ir import Fusion
from fusersym.ir.dtypes import bfloat16
from fusersym.ops import tensor
from fusersym.runtime import fuse, lower
from fusersym.schedule import Schedule

X = np.arange(48, dtype=np.float32).reshape(6, 8)
SPIN = 200_000_000  # cycles: long enough that an unordered kernel would run first
gpu = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@fuse
def increment(x):
    return x + 1


@fuse
def add(x, y):
    return x + y


def exported(array, **changes):
    """An array of no known library."""
    interface = array.__cuda_array_interface__ | changes
    return SimpleNamespace(__cuda_array_interface__=interface, owner=array)


def test_torch_layouts(torch, device):
    x = torch.from_numpy(X).to(device)
    negated = torch.complex(x, x).conj().imag
    for view in (x, x.T, x[1:, 1::2], x[:1].expand(3, 8), x[2, 3], x[:0], negated, x.bfloat16()):
        y = increment(view)
        assert y.device == view.device and y.dtype == view.dtype and y.is_contiguous()
        assert torch.equal(y, view + 1)


def test_torch_refusals(torch, device):
    x = torch.ones(3, device=device)
    increment(x)
    for bad, cause in [
        (x.clone().requires_grad_(), "gradients"),
        (x.to_sparse(), "dense"),
        (x.to(torch.complex64), "complex64"),
        (x.to("meta"), "meta"),
    ]:
        with pytest.raises(LaunchError, match=cause):
            increment(bad)
    with pytest.raises(FusersymError, match="Pass it as"):
        fuse(lambda y: y + x)(x)


@gpu
def test_host_tensors_come_back_from_the_gpu(torch):
    x = torch.from_numpy(X).T
    assert torch.equal(increment(x, device="cuda"), x + 1)


@gpu
def test_mixed_devices(torch):
    x = torch.from_numpy(X)
    for other in (x, X):
        with pytest.raises(LaunchError, match="different devices, cuda:0 and cpu"):
            add(x.cuda(), other)
    with pytest.raises(LaunchError, match="arrays are on a GPU"):
        increment(x.cuda(), device="cpu")


@gpu
def test_no_memory_beyond_the_output(torch):
    x = torch.ones(1024, 1024, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y = add(x.T, x[0])
    assert torch.cuda.max_memory_allocated() - before == y.nbytes


@gpu
def test_a_misaligned_gpu_array_is_refused_by_a_vector_kernel(torch):
    x = tensor("x", (16,))
    y = x.copy()
    k = lower(Schedule(Fusion([x], [y])).split(y, 0, 4).parallelize(y, 1, "Vectorize"))
    data = torch.arange(17.0, device="cuda")
    assert torch.equal(k(data[:16]), data[:16])
    with pytest.raises(LaunchError, match="aligned to only 4"):
        k(data[1:])


@gpu
@pytest.mark.parametrize("how", ["current", "given", "handle", "named", "second"])
def test_a_slow_producer_on_a_side_stream(torch, how):
    side, x = torch.cuda.Stream(), torch.zeros(1024, device="cuda")
    zeros = torch.zeros_like(x)

    def run():
        if how == "current":
            with torch.cuda.stream(side):
                return increment(x)
        if how in ("given", "handle"):
            return increment(x, stream=side if how == "given" else side.cuda_stream)
        named = exported(x, stream=side.cuda_stream, version=3)
        return increment(named) if how == "named" else add(zeros + 1, named)

    run()  # compiling would outlast the producer
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SPIN)
        x.fill_(3)
    y = run()
    torch.cuda.synchronize()
    assert (torch.as_tensor(y, device="cuda") == 4).all()


@gpu
def test_graph_capture(torch):
    x, graph = torch.zeros(64, device="cuda"), torch.cuda.CUDAGraph()
    increment(x)
    with torch.cuda.graph(graph):
        y = increment(x)
    x.fill_(3)
    graph.replay()
    assert (y == 4).all()


@gpu
def test_cupy(cupy):
    x, side = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    for view in (x, x.T, x[::-2, 1:], x[:0], x[1, 1]):
        y = increment(view)
        assert type(y) is cupy.ndarray
        np.testing.assert_array_equal(y.get(), view.get() + 1, strict=True)
    with side:
        y = increment(x * 2)
    z = increment(x, stream=side)
    side.synchronize()
    np.testing.assert_array_equal([y.get(), z.get()], [X * 2 + 1, X + 1])


@gpu
def test_numba():
    cuda = numba_cuda()
    side = cuda.stream()
    for stream, given in [(0, None), (side, None), (0, side)]:
        x = cuda.to_device(X, stream=stream)
        for view, expected in [(x, X), (x[1:, ::2], X[1:, ::2])]:
            y = increment(view, stream=given)
            cuda.synchronize()
            assert cuda.is_cuda_array(y)
            np.testing.assert_array_equal(y.copy_to_host(), expected + 1, strict=True)
    assert increment(cuda.device_array((0, 3), np.float32)).shape == (0, 3)


@gpu
def test_two_untyped_bytes_are_bfloat16():
    bits = numba_cuda().to_device(np.array([1.5], bfloat16).view(np.uint16))
    y = fuse(lambda x: x.astype(np.float32))(exported(bits, typestr="<V2"))
    assert y.copy_to_host().tolist() == [1.5]


@gpu
def test_a_temporary_copy_outlives_a_kernel_on_another_stream(torch):
    side, x = torch.cuda.Stream(), torch.ones(1024, device="cuda")
    negated = torch.complex(x, x).conj().imag
    increment(negated, stream=side)  # compiling would outlast the delay
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SPIN)
    y = increment(negated, stream=side)
    squatters = [torch.full_like(x, 9) for _ in range(8)]
    torch.cuda.synchronize()
    assert (y == 0).all() and squatters
