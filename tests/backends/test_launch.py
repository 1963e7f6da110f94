"""Loading and launching: shared code, threads, processes, streams and graphs."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from numba.core.event import install_recorder

from fusersym.backends import cuda_available, gpu_target, load, source
from fusersym.backends.cpu.workers import CORES
from fusersym.backends.cuda.driver import call
from fusersym.errors import LaunchError
from fusersym.ir import Scalar
from fusersym.kernel_ir import Allocate, Argument, Literal
from fusersym.target import check_parameters
from tests.backends.programs import (
    M,
    N,
    apply,
    buffer,
    bx,
    by,
    f32,
    for_each,
    i,
    local,
    loop,
    program,
    read,
    run,
    write,
)


def scaling(function="multiply"):
    x, y, scale = buffer("x", f32, N), buffer("y", f32, N), Argument(Scalar("scale", f32), f32)
    return for_each([x, y], write(y, i, apply(function, read(x, i), scale)), arguments=[scale])


def test_equal_sources_share_their_code():
    load(scaling(), "cpu")
    with install_recorder("numba:run_pass") as passes:
        load(scaling(), "cpu")
        assert not passes.buffer
        load(scaling("hypot"), "cpu")
        assert passes.buffer


def test_other_numba_code_keeps_its_operators():
    load(scaling(), "cpu")

    @numba.njit
    def theirs(a):
        a[0] = -a[1] // 2 + a[1] % 4 * 2**40
        return a[0] > 0

    a = np.array([0, 7])
    assert theirs(a)
    assert a[0] == -4 + 3 * 2**40


def test_bad_requests_are_refused():
    with pytest.raises(LaunchError, match="not 'tpu'"):
        source(scaling(), "tpu")
    with pytest.raises(LaunchError, match="Only the CPU has a checked mode"):
        load(scaling(), "cuda", checked=True)
    with pytest.raises(LaunchError, match=r"There is no GPU (99|here)"):
        load(scaling(), "cuda", ordinal=99)
    with pytest.raises(LaunchError, match="a value for the size N"):
        load(scaling(), "cpu").bind({})


def test_many_threads_may_compile_and_launch_at_once(device):
    def task(n):
        x, y = np.arange(100 + n, dtype=f32), np.zeros(100 + n, f32)
        run(scaling("subtract"), device, [x, y], {N: len(x)}, [n])
        return (y == x - n).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(task, range(32)))


def mirror_rows():
    """Whether a launch that is large enough to share, and needs scratch memory, is right."""
    x, y, row = buffer("x", f32, M * N), buffer("y", f32, M * N), local("row", f32, N)
    fill = loop(i, N, write(row, i, read(x, bx * N + i)))
    drain = loop(i, N, write(y, bx * N + i, read(row, N - 1 - i)))
    executable = load(program([x, y], Allocate(row), fill, drain, grid=[M], sizes=[M, N]), "cpu")
    assert len(executable.bind({M: 11, N: 100}).ranges) == 1
    launch = executable.bind({M: 1001, N: 2003})
    assert (len(launch.ranges) > 1) == (CORES > 1)
    values = np.random.default_rng(0).random((1001, 2003), f32)
    result = np.zeros_like(values)
    launch([values.ctypes.data, result.ctypes.data], [])
    np.testing.assert_array_equal(result, values[:, ::-1])


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_large_launches_use_all_cores_and_survive_a_fork():
    mirror_rows()
    child = multiprocessing.get_context("fork").Process(target=mirror_rows, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.skipif(cuda_available(), reason="needs a machine with no GPU")
def test_an_h100_stands_in_for_a_missing_gpu():
    assert (gpu_target().multiprocessors, gpu_target().l2_bytes) == (132, 50 * 2**20)


@pytest.mark.gpu
def test_properties_are_those_that_torch_sees():
    ours, theirs = gpu_target(), torch.cuda.get_device_properties(0)
    assert (ours.multiprocessors, ours.l2_bytes) == (
        theirs.multi_processor_count,
        theirs.L2_cache_size,
    )


@pytest.mark.gpu
def test_fresh_threads_share_one_launch_and_are_left_with_no_context():
    launch = load(scaling(), "cuda").bind({N: 1000})
    x, ys = torch.ones(1000, device="cuda"), torch.zeros(500, 1000, device="cuda")
    addresses = [[x.data_ptr(), y.data_ptr()] for y in ys]

    def task(n):
        launch(addresses[n], [n])
        return int(call("cuCtxGetCurrent"))

    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(task, range(500)))
    assert (ys == torch.arange(500, device="cuda")[:, None]).all()


@pytest.mark.gpu
def test_a_launch_waits_its_turn_on_a_stream():
    launch, stream = load(scaling(), "cuda").bind({N: 1000}), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x, y = torch.zeros(2, 1000, device="cuda")
        torch.cuda._sleep(50_000_000)
        x.fill_(3)
        launch([x.data_ptr(), y.data_ptr()], [2], stream.cuda_stream)
        assert (y == 6).all()


@pytest.mark.gpu
def test_a_graph_can_capture_a_first_launch():
    x, y = torch.zeros(2, 1000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch = load(scaling("copysign"), "cuda").bind({N: 1000})
        launch([x.data_ptr(), y.data_ptr()], [-1], torch.cuda.current_stream().cuda_stream)
    x.fill_(3)
    assert (y == 0).all()
    graph.replay()
    assert (y == -3).all()


@pytest.mark.gpu
def test_wide_indices_reach_past_two_to_the_31():
    y, count = buffer("y", np.int8, N), 2**31 + 1000
    result = torch.zeros(count + 1, dtype=torch.int8, device="cuda")
    launch = load(for_each([y], write(y, i, Literal(np.int8(1))), bits=64), "cuda").bind({N: count})
    launch([result.data_ptr()], [])
    assert (result[:-1].min().item(), result[-1].item()) == (1, 0)


@pytest.mark.gpu
def test_a_launch_is_refused_with_too_tall_a_grid_or_no_scratch():
    y, row = buffer("y", f32, M), local("row", f32, N)
    kernel = program([y], Allocate(row), write(y, by, read(row)), grid=[1, M], sizes=[M, N])
    with pytest.raises(LaunchError, match="BIDy has extent 65537"):
        load(kernel, "cuda").bind({M: 65537, N: 4})
    with pytest.raises(LaunchError, match="needs 48 bytes of scratch"):
        load(kernel, "cuda").bind({M: 3, N: 4})([0], [])


def test_parameters_are_limited():
    check_parameters(32764)
    with pytest.raises(LaunchError, match="32768 bytes"):
        check_parameters(32768)


@pytest.mark.gpu
def test_parameters_may_take_more_than_four_kilobytes():
    y, xs = buffer("y", f32, N), [buffer(f"x{n}", f32, N) for n in range(600)]
    data = torch.arange(601.0, device="cuda")
    launch = load(for_each([*xs, y], write(y, i, read(xs[-1], i))), "cuda").bind({N: 1})
    launch([item.data_ptr() for item in data], [])
    assert data[-1] == 599


FORKING = """
import os, numpy as np, fusersym as fs

f = fs.fuse(lambda x: x + 1, device="cuda")

def attempt():
    try:
        print(f(np.zeros(1)), flush=True)
    except fs.FusersymError as error:
        print(error, flush=True)

attempt()
if not os.fork():
    attempt()
    os._exit(0)
os.wait()
attempt()
"""


@pytest.mark.gpu
def test_a_process_that_is_forked_from_one_that_uses_cuda_is_told_so():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    before, child, after = done.stdout.splitlines()
    assert before == after == "[1.]" and "spawn" in child
