"""Reads of a tile with symbolic sides, as claims about the loops of its writer."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import fusersym as fs
from fusersym.kernel_ir import If, VectorStore, find
from fusersym.symbolic import less
from fusersym.verify.candidates import View
from fusersym.verify.claims import _prover
from fusersym.verify.tickets import Tickets
from fusersym.verify.tiles import any_owner
from fusersym.verify.visits import visits
from tests.support import parallelize, schedule, tensor
from tests.verify.test_kernels import M, N, planted
from tests.verify.test_slips import has_right_values


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((20, 49, 2, 8), (0, 2, 1, 3), np.float32),
        ((64, 100, 4), (0, 2, 1), np.float16),
        ((7, 49, 7, 16), (3, 2, 1, 0), np.float16),
        ((20, 20, 8, 16), (2, 0, 3, 1), np.float16),
        ((64, 12, 8, 4, 4), (4, 1, 3, 2, 0), np.float32),
    ],
)
def test_automatic_permutations_are_proved_without_z3(monkeypatch, shape, axes, dtype):
    monkeypatch.setitem(sys.modules, "z3", None)
    permute = fs.fuse(lambda x: x.transpose(axes).copy())
    [kernel] = permute.kernels(np.empty(shape, dtype), device="cuda")
    assert "Shared" in str(kernel.schedule) and kernel.verify().ok


def tables():
    """Each block transposes two whole tables, and walks them in one order and then in the other."""
    x = tensor("x", M, N, 4)
    tile = x.copy().named("tile")
    s = schedule([x], [tile.transpose(0, 2, 1).copy().named("y")]).memory("tile", "shared")
    for t in s.fusion.computed:
        s = s.split(t, 0, 2).merge(t, 1).merge(t, 1).split(t, 1, 4).split(t, 1, 2)
        s = parallelize(s, t, "BIDx", "TIDy", "TIDx", "Vectorize" if t is tile else None)
    return fs.lower(s.inline())


def restated(kernel, change=lambda visit: visit):
    lowered = kernel._lowered
    prover = _prover(lowered, Tickets(lowered.indexer, lowered.program))
    [visit] = (
        x for x in visits(lowered.program) if x.touch.buffer.name == "tile" and not x.touch.writes
    )
    [tile] = (t for t, buffer in lowered.buffers.on_chip.items() if buffer is visit.touch.buffer)
    [(site, element)], visit = lowered.indexer.reads(tile), change(visit)
    view, address = View.own(visit.space), visit.touch.index
    found = any_owner(prover, lowered.indexer, view, address, site, {}, element)
    return visit, element, found, all(map(prover.proves, found.premises))


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 5), (4, 2)])
def test_each_read_is_that_of_some_owner_by_brute_force(m, n):
    kernel = tables()
    visit, element, found, holds = restated(kernel)
    sizes, block = {M.expr: m, N.expr: n}, kernel._program.hardware[0]

    def listed(space, *formulas):
        rows = space.at(sizes)
        return set(zip(*(rows[x].tolist() for x in (block, *formulas)), strict=True))

    reads = listed(visit.space, visit.touch.index, *element.coordinates)
    assert holds and len(reads) == m * n * 4
    assert reads == listed(found.space, found.address, *found.coordinates)


def test_a_read_that_is_misplaced_or_unguarded_has_no_owner():
    kernel = tables()
    *_, holds = restated(
        kernel, lambda x: x._replace(touch=x.touch._replace(index=x.touch.index + 1))
    )
    assert not holds
    *_, holds = restated(kernel, lambda x: x._replace(space=replace(x.space, conditions=())))
    assert not holds


def test_an_owner_that_does_not_write_is_found():
    kernel = tables()
    [store], ty = find(kernel._program.body, VectorStore), kernel._program.hardware[4]
    assert has_right_values(kernel)
    assert not has_right_values(planted(kernel, store, If(less(ty, 3), (store,))))


def test_rows_that_share_a_table_need_no_test_of_their_tile():
    x, w = np.empty((3001, 1307), np.float16), np.empty(1307, np.float32)
    [kernel] = fs.fuse(lambda x, w: (x * w).astype(x.dtype)).kernels(x, w, device="cuda")
    assert "span" in kernel.parameters and kernel.verify().ok
