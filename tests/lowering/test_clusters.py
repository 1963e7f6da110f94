"""Blocks that all get the result of their reduction, by either route on a GPU."""

from dataclasses import replace

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends
from fusersym.kernel_ir import Barrier, ClusterBarrier
from fusersym.target import H100
from fusersym.verify import verify
from tests.support import check, parallelize, schedule, tensor

M, N = fs.sizes("M N")
A100 = replace(H100, capability=(8, 0))


def rows(m, n):
    return np.random.default_rng(n).random((m, n), np.float32) + 1


def normalised(a):
    e = np.exp(a - a.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def shared_row(blocks=4, threads=32, serial_rows=False):
    """Each of a row's blocks keeps its part in shared memory. With no count, it has 128 columns."""
    x = tensor("x", M, N)
    e = np.exp(x - x.max(1, keepdims=True)).named("e")
    s = schedule([x], [(e / e.sum(1, keepdims=True)).named("y")]).cache_after(x, "c")
    s = s.split("y", 1, threads).split("y", 1, blocks or 128 // threads)
    kinds = (None, "BIDy") if blocks else ("BIDy", None)
    s = parallelize(s, "y", None if serial_rows else "BIDx", *kinds, "TIDx").propagate("y")
    s = s.recompute(*(t for t in s.fusion.upstream(e)[-2:]))
    return s.memory("c", "shared").inline(position=1).cluster("BIDy")


@pytest.fixture(params=["cpu", *(pytest.param(x, marks=pytest.mark.gpu) for x in (8, 1))])
def device(request, monkeypatch):
    """On a GPU, with hardware clusters and without."""
    if request.param == "cpu":
        return "cpu"
    monkeypatch.setattr("fusersym.target.MAX_CLUSTER", request.param)
    return "cuda"


@pytest.mark.parametrize(
    "how", [{}, {"blocks": 11, "threads": 5}, {"blocks": None}, {"serial_rows": True}]
)
def test_each_block_goes_on_with_the_result(how, device):
    k = fs.lower(shared_row(**how))
    for shape in (1, 1), (3, 130), (7, 1000), (5 if device == "cpu" else 5000, 300):
        check(k, [a := rows(*shape)], [normalised(a)], device)


def test_a_result_is_written_by_one_block(device):
    x = tensor("x", M, N)
    s = schedule([x], [x.var(0).named("y")]).split("y", 0, 8).propagate("y")
    total = next(t for t in s.fusion.computed if s.fusion.siblings(t))
    s = parallelize(s.split(total, 2, 3), total, "BIDx", "TIDx", None, "BIDz")
    k = fs.lower(parallelize(s, "y", "BIDx", "TIDx").inline().cluster("BIDz"))
    check(k, [a := rows(50, 19)], [a.astype(float).var(0)], device)


def test_the_two_routes():
    program = fs.lower(shared_row())._program
    new, old = backends.ptx(program, H100), backends.ptx(program, A100)
    assert ".reqnctapercluster 1, 4, 1" in new and "mapa" in new and "ld.acquire" not in new
    assert "cluster" not in old and "ld.acquire" in old


def test_what_a_launch_needs():
    a = rows(1000, 2000)
    few, many = (fs.lower(shared_row(blocks)).launch(a) for blocks in (4, 11))
    assert (few.grid, few.cluster, few.cooperative) == ((1000, 4, 1), (1, 4, 1), False)
    assert not few.workspace and many.workspace[0].zeroed_bytes == 2 * 4 * 1000
    assert (many.grid, many.cluster, many.cooperative) == ((11, 12, 1), (1, 1, 1), True)
    with pytest.raises(fs.FusersymError, match="1000 blocks, which wait for each other"):
        fs.lower(shared_row(1000)).launch(a)


def test_it_is_proved_only_with_its_barriers():
    k = fs.lower(shared_row())
    assert k.verify().ok and any(claim.kind == "clusters" for claim in k.verify().claims)
    for slip in (lambda _: Barrier(), lambda x: replace(x, window=2), lambda x: replace(x, axis=0)):
        body = tuple(slip(x) if isinstance(x, ClusterBarrier) else x for x in k._program.body)
        lowered = replace(k._lowered, program=replace(k._program, body=body))
        assert body != k._program.body and not verify(lowered).ok


def test_refusals():
    with pytest.raises(fs.FusersymError, match="made of blocks"):
        shared_row().cluster("TIDx")
    with pytest.raises(fs.FusersymError, match="across BIDy, but the cluster is along BIDx"):
        fs.lower(shared_row().cluster("BIDx"))
