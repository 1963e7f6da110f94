"""Past 2**31 elements, past 65,535 blocks, and past the GPU's memory.

The large results are compared with torch's, everywhere.
"""

import fcntl

import numpy as np
import pytest
import torch

import fusersym as fs
from fusersym.backends.cuda.driver import numba_cuda
from fusersym.errors import LaunchError

pytestmark = pytest.mark.gpu
REDUCTIONS = "rows", "columns", "total", "normalised"


def with_schedulers(names):
    """The classic scheduler takes no reductions."""
    cases = [(name, "auto") for name in names]
    cases += [(name, "classic") for name in names if name not in REDUCTIONS]
    return pytest.mark.parametrize(("name", "scheduler"), cases)


@pytest.fixture(autouse=True)
def one_at_a_time(tmp_path_factory):
    """Each test takes gigabytes, so parallel workers take turns."""
    with open(tmp_path_factory.getbasetemp().parent / "large.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.empty_cache()


def random(*shape, dtype=torch.int8):
    generator = torch.Generator("cuda").manual_seed(0)
    return torch.randint(-50, 50, shape, dtype=dtype, device="cuda", generator=generator)


def row_sums(x):
    """In pieces, as torch would first widen all of it."""
    return torch.cat([rows.sum(1) for rows in x.split(1024)])


#: For each, the function and what torch must do instead, if it differs.
LARGE = {
    "pointwise": (lambda x: x + 1, None),
    "broadcast": (lambda x: x + x[-1] - x[:, -1:], None),
    "outer": (lambda x: x[:, :1] + x[0], None),
    "transpose": (lambda x: x.T + 1, None),
    "reversed": (lambda x: x.reshape(-1)[::-1], lambda x: x.reshape(-1).flip(0)),
    "rows": (lambda x: x.sum(1), row_sums),
    "columns": (lambda x: x.sum(0), lambda x: row_sums(x.T)),
    "total": (lambda x: x.sum(), lambda x: row_sums(x).sum()),
    "normalised": (lambda x: x - x.max(1, keepdims=True), lambda x: x - x.amax(1, keepdim=True)),
}


@with_schedulers(LARGE)
def test_more_than_two_to_the_31_elements(name, scheduler):
    function, reference = LARGE[name]
    f = fs.fuse(function, scheduler=scheduler)
    for shape in [(300, 512), (46349, 46351), (32784, 65536)]:  # the small kernel must not be kept
        x = random(*shape)
        x[-1, -1] = 60
        assert torch.equal(f(x), (reference or function)(x))


ANY_SHAPE = {
    "broadcast": lambda x: x + x[0] - x[:, :1],
    "transpose": lambda x: x.swapaxes(-1, -2) + 1,
    "rows": lambda x: x.sum(1),
    "columns": lambda x: x.sum(0),
    "normalised": lambda x: x - x.sum(1)[:, None],
}


@with_schedulers(ANY_SHAPE)
def test_few_elements_that_are_far_apart(name, scheduler):
    f, memory = fs.fuse(ANY_SHAPE[name], scheduler=scheduler), random(2**32 + 2**20)
    for strides in [(2**31, 1), (2**30 + 1, 3), (1, 2**22)]:
        x = memory.as_strided((3, 1025), strides)
        assert torch.equal(f(x), ANY_SHAPE[name](x))


@with_schedulers(ANY_SHAPE)
def test_more_than_65535_blocks_along_any_axis(name, scheduler):
    f, many = fs.fuse(ANY_SHAPE[name], scheduler=scheduler), 70_000
    for shape in [(many, 1030), (many * 512, 3), (3, many * 512), (many * 64, 40), (many, 33, 40)]:
        x = random(*shape, dtype=torch.int32)
        assert torch.equal(f(x), ANY_SHAPE[name](x))


@pytest.mark.parametrize("library", ["torch", "cupy", "numba", "staged"])
def test_a_call_works_after_one_that_ran_out_of_memory(library, cupy):
    cuda = numba_cuda()
    move, theirs = {
        "torch": (lambda x: torch.from_numpy(x).cuda(), torch.cuda.OutOfMemoryError),
        "cupy": (cupy.asarray, cupy.cuda.memory.OutOfMemoryError),
        "numba": (cuda.to_device, cuda.cudadrv.driver.CudaAPIError),
        "staged": (np.asarray, MemoryError),
    }[library]
    outer = fs.fuse(lambda x: (x + 1, x[:, None] * x), device="cuda")
    small, huge = np.arange(8, dtype=np.float32), np.ones(2**19, np.float32)  # a terabyte
    for _ in range(2):
        with pytest.raises(theirs, match="out of memory") as caught:
            outer(move(huge))
        assert isinstance(caught.value, LaunchError) and isinstance(caught.value, MemoryError)
        _, y = outer(move(small))
        np.testing.assert_array_equal(cupy.asarray(y).get(), np.outer(small, small))
        assert torch.ones(2, device="cuda").sum() == cupy.ones(2).sum().item() == 2
