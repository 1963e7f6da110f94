"""The arrays of torch, CuPy, numba and unknown libraries."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fusersym.backends.cuda.driver import numba_cuda
from fusersym.errors import FusersymError, LaunchError
from fusersym.frontend.ops import tensor
from fusersym.fused import fuse
from fusersym.ir import Fusion
from fusersym.ir.dtypes import bfloat16
from fusersym.kernel import lower
from fusersym.schedule import Schedule

X = np.arange(48, dtype=np.float32).reshape(6, 8)
gpu = pytest.mark.gpu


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


class Capsules:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldCapsules(Capsules):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def on_host(y):
    return y if isinstance(y, np.ndarray) else y.copy_to_host()


def test_torch_layouts(device):
    x = torch.from_numpy(X).to(device)
    negated = torch.complex(x, x).conj().imag
    for view in (x, x.T, x[1:, 1::2], x[:1].expand(3, 8), x[2, 3], x[:0], negated, x.bfloat16()):
        y = increment(view)
        assert y.device == view.device and y.dtype == view.dtype and y.is_contiguous()
        assert torch.equal(y, view + 1)


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_torch_refusals(device):
    x, freed = torch.ones(3, device=device), torch.ones(3, device=device)
    freed.untyped_storage().resize_(0)
    increment(x)
    for bad, cause in [
        (x.clone().requires_grad_(), "gradients"),
        (x.to_sparse(), "dense"),
        (x.to(torch.complex64), "complex64"),
        (x.to("meta"), "meta"),
        ([[x.clone().requires_grad_()]], "gradients"),
        (freed, "no data"),
        (torch.masked.masked_tensor(x, x > 0), "MaskedTensor"),
        (torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged), "NestedTensor"),
        (Capsules(x.clone().requires_grad_()), "gradient"),
    ]:
        with pytest.raises(LaunchError, match=cause):
            increment(bad)
    with pytest.raises(FusersymError, match="Pass it as"):
        fuse(lambda y: y + x)(x)


@pytest.mark.parametrize("left", [0, 4, 188])
def test_a_tensor_whose_storage_was_freed_or_shrunk(left, device):
    x = torch.tensor(X, device=device)
    views = [x, x[1:], x[5, 7], x.T[4:], x[5:].expand(3, 8), x[1:]._neg_view()]
    for view in views:
        assert torch.equal(increment(view), view + 1)
    first, host = x[0, :1], X if device == "cpu" else torch.tensor(X, device=device)
    x.untyped_storage().resize_(left)
    for view in views:
        with pytest.raises(LaunchError, match="freed or shrunk"):
            increment(view)
    with pytest.raises(LaunchError, match="freed or shrunk"):
        add(host[1:], views[1])
    assert not left or increment(first).tolist() == [1]


def test_a_parameter_needs_no_detaching_where_torch_records_nothing(device):
    weight = torch.nn.Parameter(torch.from_numpy(X).to(device))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            y = increment(weight)
            assert torch.equal(y, weight + 1) and not y.requires_grad
    with pytest.raises(LaunchError, match="gradients"):
        increment(weight)


def test_host_tensors_mix_with_arrays_and_lists():
    x, expected = torch.from_numpy(X).T, X.T + X[:, 0]
    assert torch.equal(add(x, X[:, 0]), torch.from_numpy(expected))
    np.testing.assert_array_equal(add(X[:, 0], x), expected, strict=True)
    np.testing.assert_array_equal(add(x, y=X[:, 0].tolist()), expected)


@pytest.mark.parametrize("wrap", [Capsules, OldCapsules])
def test_dlpack(wrap, device):
    x = torch.from_numpy(X).to(device)
    widen = fuse(lambda x: x.astype(np.float64))
    for view in (x, x.T, x[1:, 1::2], x[2, 3], x[:0], x.bfloat16(), x > 7, x.to(torch.int16)):
        np.testing.assert_array_equal(
            on_host(widen(wrap(view))), view.double().cpu().numpy(), strict=True
        )
    for dtype in (torch.complex64, torch.float8_e4m3fn):
        with pytest.raises(LaunchError, match="not supported"):
            widen(wrap(x.to(dtype)))


def test_dlpack_of_a_reversed_read_only_array():
    x = np.frombuffer(X.tobytes(), np.float32)[::-3]
    np.testing.assert_array_equal(increment(Capsules(x)), x + 1, strict=True)


def test_a_device_that_dlpack_names_may_be_unsupported():
    metal = Capsules(X)
    metal.__dlpack_device__ = lambda: (8, 0)
    with pytest.raises(LaunchError, match="device 8"):
        increment(metal)


def test_a_class_with_the_cuda_interface_may_hold_host_memory():
    class Either(Capsules):
        @property
        def __cuda_array_interface__(self):
            raise AttributeError("only for GPU buffers")

    np.testing.assert_array_equal(increment(Either(X)), X + 1, strict=True)


def test_torch_runs_out_of_host_memory():
    with pytest.raises(MemoryError) as caught:
        increment(torch.ones(1).expand(2**50))
    assert isinstance(caught.value, LaunchError) and isinstance(caught.value, RuntimeError)
    assert increment(torch.ones(1).expand(2)).tolist() == [2, 2]


@gpu
def test_host_tensors_come_back_from_the_gpu():
    x = torch.from_numpy(X).T
    assert torch.equal(increment(x, device="cuda"), x + 1)


@gpu
def test_mixed_devices():
    x = torch.from_numpy(X)
    for other in (x, X):
        with pytest.raises(LaunchError, match="different devices, cuda:0 and cpu"):
            add(x.cuda(), other)
    with pytest.raises(LaunchError, match="arrays are on a GPU"):
        increment(x.cuda(), device="cpu")


@gpu
def test_no_memory_beyond_the_output():
    x = torch.ones(1024, 1024, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y = add(x.T, x[0])
    assert torch.cuda.max_memory_allocated() - before == y.nbytes


@gpu
def test_a_misaligned_gpu_array_is_refused_by_a_vector_kernel():
    x = tensor("x", (16,))
    y = x.copy()
    k = lower(Schedule(Fusion([x], [y])).split(y, 0, 4).parallelize(y, 1, "Vectorize"))
    data = torch.arange(17.0, device="cuda")
    assert torch.equal(k(data[:16]), data[:16])
    with pytest.raises(LaunchError, match="aligned to only 4"):
        k(data[1:])


@gpu
def test_cupy(cupy):
    x, side = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    for view in (x, x.T, x[::-2, 1:], x[:0], x[1, 1], cupy.empty((0, 2))):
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
def test_numba_arrays_of_every_kind():
    cuda, rows = numba_cuda(), np.broadcast_to(X[0], X.shape)
    managed, mapped = (make(X.shape, X.dtype) for make in (cuda.managed_array, cuda.mapped_array))
    managed[:] = mapped[:] = X
    for x, expected in [
        (cuda.to_device(rows), rows),
        (cuda.to_device(X.T), X.T),
        (managed, X),
        (mapped, X),
        (managed[1:], X[1:]),
    ]:
        np.testing.assert_array_equal(on_host(increment(x)), expected + 1, strict=True)
    with pytest.raises(LaunchError, match="not supported"):
        increment(cuda.to_device(np.zeros(3, "u1, u1")))


@gpu
def test_every_version_of_the_cuda_interface(cupy):
    x = cupy.asarray(X)[::-1, ::-2]
    for changes in [
        *({"version": version, "stream": None} for version in range(4)),
        *({"stream": stream} for stream in (0, 1, 2)),
        {"data": (x.data.ptr, True)},
    ]:
        y = increment(exported(x, **changes))
        np.testing.assert_array_equal(y.copy_to_host(), x.get() + 1, strict=True)
    assert increment(exported(x[:0], version=0, data=(12345, False))).shape == (0, 4)
    for changes, cause in [
        ({"mask": x}, "Masked"),
        ({"data": (0, False)}, "cuPointerGetAttribute"),
        ({"typestr": ">f4"}, "byte order"),
        ({"typestr": "|V2", "descr": [("a", "u1"), ("b", "u1")]}, "not supported"),
    ]:
        with pytest.raises(LaunchError, match=cause):
            increment(exported(x, **changes))


@gpu
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_threads_that_have_no_context(cupy):
    arrays = [torch.from_numpy(X).cuda(), cupy.asarray(X), numba_cuda().to_device(X), X]
    for x in arrays:

        def task(_, x=x):
            for _ in range(12):  # enough for numba to free what it has put off
                y = increment(x, device="cuda")
            return y

        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(task, range(4)))
        for y in results:
            np.testing.assert_array_equal(cupy.asarray(y).get(), X + 1)
