"""Each claim fails for the slip that it is there to catch, and names a thread that shows it."""

import random
from collections import Counter
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from fusersym.kernel_ir import (
    Accumulate,
    AsyncWait,
    Barrier,
    Exchange,
    If,
    Load,
    MatrixLoad,
    Store,
    VectorLoad,
    find,
)
from fusersym.symbolic import less
from fusersym.verify.claims import _prover
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.meaning import Meaning
from fusersym.verify.tickets import Tickets
from tests.fuzz import mutants
from tests.support import ar, parallelize, schedule, tensor
from tests.verify.test_kernels import M, N, across_blocks, halo, planted, vectors


def refuted(kernel, kind):
    """The counterexample of the one claim of this kind that is refuted."""
    claims = [x for x in kernel.verify().claims if x.kind == kind and x.status == "refuted"]
    assert claims, kernel.verify()
    return claims[0].counterexample


def statements(kernel, kind):
    return find(kernel._program.body, kind)


def moves(kernel, move):
    return [x for x in statements(kernel, Accumulate) if x.move == move]


def in_one_block(threads, formula=lambda x: x.sum(1)):
    x = tensor("x", M, N)
    s = schedule([x], [formula(x).named("y")])
    [*_, reduced] = (t for t in s.fusion.computed if any(a.is_reduction for a in t.domain.root))
    s = parallelize(s.split(reduced, 1, threads), reduced, "BIDx", None, "TIDx")
    return fs.lower(s.propagate(reduced).inline())


def test_a_read_of_the_wrong_element_is_refuted_though_it_is_in_bounds():
    x = tensor("x", N, N)
    kernel = fs.lower(schedule([x], [x.copy().named("y")]))
    [store], (i, j) = statements(kernel, Store), kernel._lowered.indexer.ranges
    wrong = planted(kernel, store, replace(store, value=replace(store.value, index=N.expr * j + i)))
    assert [x.kind for x in wrong.verify().claims if x.status != "proved"] == ["reads"]
    found = refuted(wrong, "reads")
    assert found.sizes == {"N": 2} and "asks for x[" in found.fault
    assert not np.array_equal(wrong(ar(2, 2), checked=True), ar(2, 2))


def test_a_halo_that_is_read_one_place_off_is_refuted():
    kernel = halo()
    [*_, store] = (
        x
        for x in statements(kernel, Store)
        if isinstance(x.value, Load) and x.value.buffer.name == "tile"
    )
    moved = replace(store, value=replace(store.value, index=store.value.index + 1))
    assert "gets tile[" in refuted(planted(kernel, store, moved), "reads").fault


def test_a_tile_that_is_not_filled_is_read_before_it_is_written():
    kernel = halo()
    [store] = (x for x in statements(kernel, Store) if x.buffer.name == "tile")
    assert "before it is written" in refuted(planted(kernel, store), "reads").fault


@pytest.mark.parametrize(("copies", "words"), [(0, "leaves out term"), (2, "twice")])
def test_a_term_is_folded_exactly_once(copies, words):
    kernel = in_one_block(4)
    [take] = moves(kernel, "take")
    assert words in refuted(planted(kernel, take, *[take] * copies), "folds").fault


@pytest.mark.parametrize("threads", [24, 64, 512, fs.blockDim.x])
def test_every_merge_of_a_block_is_needed(threads):
    kernel = in_one_block(threads)
    assert kernel.verify().ok
    merges = moves(kernel, "merge")
    for merge in merges[0], merges[len(merges) // 2], merges[-1]:
        assert not planted(kernel, merge).verify().ok
        assert not planted(kernel, merge, merge, merge).verify().ok


def test_a_shuffle_with_the_wrong_mask_is_not_proved():
    kernel = in_one_block(32)
    shuffle = statements(kernel, Exchange)[0]
    assert not planted(kernel, shuffle, replace(shuffle, mask=8)).verify().ok


@pytest.mark.parametrize("move", ["reset", "clear", "settle"])
def test_a_long_sum_needs_each_of_its_moves(move):
    kernel = in_one_block(4)
    assert not planted(kernel, moves(kernel, move)[0]).verify().ok


def test_a_mean_needs_its_residue():
    x = tensor("x", M, 4)
    kernel = fs.lower(schedule([x], [x.var(1)]))
    assert kernel.verify().ok and not planted(kernel, moves(kernel, "settle")[0]).verify().ok


def test_the_last_block_merges_every_part():
    kernel = across_blocks()
    [gather] = (x for x in moves(kernel, "merge") if "parts" in x.operands[0].buffer.name)
    assert "part of block" in refuted(planted(kernel, gather), "folds").fault


def test_a_dropped_barrier_gives_two_threads_and_their_address():
    kernel = halo()
    mutant = planted(kernel, statements(kernel, Barrier)[0])
    found = refuted(mutant, "races")
    rows = mutant.accesses("tile", **found.sizes)
    rows = rows[(rows["offset"] == found.offset) & (rows["bx"] == found.block[0])]
    assert found.tensor == "tile" and found.other[0] == found.block
    assert {found.thread[0], found.other[1][0]} == set(rows["tx"].tolist()) and rows["write"].any()


def test_a_copy_that_is_not_waited_for_races():
    kernel = fs.lower(examples.stencil(4, 32, 1))
    assert refuted(planted(kernel, statements(kernel, AsyncWait)[0]), "races").tensor == "tile"


def test_a_barrier_that_some_threads_skip_is_refuted():
    kernel = halo()
    barrier, tx = statements(kernel, Barrier)[0], kernel._program.hardware[3]
    found = refuted(planted(kernel, barrier, If(less(tx, 3), (barrier,))), "barriers")
    assert found.thread[0] < 3 <= found.other[1][0]


def test_a_vector_that_is_not_aligned_is_refuted():
    kernel = vectors()
    load = statements(kernel, VectorLoad)[0]
    assert refuted(planted(kernel, load, replace(load, index=load.index + 1)), "aligned").offset % 4


def test_an_index_that_no_peak_covers_may_overflow():
    x = tensor("x", N)
    kernel = fs.lower(schedule([x], [(x + 1).named("y")]))
    [store], [i] = statements(kernel, Store), kernel._lowered.indexer.ranges
    mutant = planted(kernel, store, If(less(-1, i * i), (store,)))
    assert [x.kind for x in mutant.verify().claims if x.status != "proved"] == ["widths"]
    assert (refuted(mutant, "widths").sizes["N"] - 1) ** 2 >= 2**31


def test_a_matrix_that_is_loaded_the_wrong_way_round_is_refuted():
    kernel = fs.lower(examples.matmul(block=(16, 64), warp=(16, 64)))
    load = statements(kernel, MatrixLoad)[0]
    assert (
        refuted(planted(kernel, load, replace(load, transposed=True)), "reads").tensor == "a_tile"
    )


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("formula", "shape"),
    [(softmax, (3, 4100)), (lambda x: x.sum(0), (3000, 8))],
)
def test_no_mutant_of_an_automatic_kernel_is_proved_that_misbehaves(formula, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    [kernel] = fs.fuse(formula).kernels(x, device="cuda")
    case = SimpleNamespace(arrays=[x], expected=[formula(x)])
    assert not mutants.misbehaves(kernel, [case])
    assert mutants.verdicts(kernel, [case], random.Random(0), 4)["misbehaves, and is refuted"]


@pytest.mark.parametrize("first", range(0, 20, 10))
def test_drawn_kernels_are_proved_and_their_wrong_mutants_are_not(first):
    drawn = (replace(x, count=2) for seed in range(first, first + 10) for x in mutants.draw(seed))
    found = sum((x.check() for x in drawn), Counter())
    assert found["kernels unproved"] <= 1 and found["misbehaves, and is refuted"] >= 5


def has_right_values(kernel):
    """Whether its folds and reads are proved. That makes no search for a counterexample."""
    lowered = kernel._lowered
    prover = _prover(lowered, Tickets(lowered.indexer, lowered.program))
    meaning = Meaning(Dataflow(prover), lowered.indexer, lowered.buffers)
    folds = (goal for site in meaning.reductions for goal in meaning.folds(site))
    return all(map(prover.proves, chain(folds, meaning.reads())))


def test_a_gathered_vector_needs_the_index_of_each_lane():
    gather = fs.fuse(lambda x, i: (i.max(), x[i % 8].named("y")))
    [kernel] = gather.kernels(np.empty(8, np.int64), np.zeros(16, np.int64), device="cuda")[-1:]
    store = next(x for x in statements(kernel, Store) if x.buffer.name == "y_lanes")
    assert store.value.buffer.name == "x" and has_right_values(kernel)
    assert not has_right_values(planted(kernel, store, replace(store, index=1 - store.index)))


def test_a_slot_that_an_earlier_step_overwrote_is_not_passed_over():
    x = np.empty((264, 4096), np.float32)
    [kernel] = fs.fuse(lambda x: (x.sum(0), (x * x).sum(0))).kernels(x, device="cuda")
    assert has_right_values(kernel)
    store = [x for x in statements(kernel, Store) if x.buffer.name == "slots"][2]
    ahead = replace(store, index=moves(kernel, "merge")[0].operands[0].index + 256)
    assert not has_right_values(planted(kernel, store, store, ahead))


def test_a_lowered_kernel_is_verified_once():
    kernel = halo()
    assert kernel.verify() is fs.Kernel(kernel._lowered).verify()
