"""A kernel with a replaced guard is proved only if the guard lets through the same work."""

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from tests.support import ar, parallelize, schedule, tensor

M, N = fs.sizes("M N")


def cached_sum():
    x = tensor("x", M, N)
    s = schedule([x], [x.sum(1).named("y")]).cache_after(x, "c").split("y", 1, 4)
    return fs.lower(parallelize(s, "y", "BIDx", None, "TIDx").propagate("y").inline())


def test_a_tile_that_is_never_filled_does_not_run():
    k = fs.lower(examples.transpose()).with_guard("tile", False)
    proof = k.verify()
    assert not proof.ok and proof.counterexample.tensor == "tile"
    with pytest.raises(fs.FusersymError, match=r"skips its work for tile\[0, 0\]"):
        k(ar(4, 4))


@pytest.mark.parametrize("name", ["c", "y"])
@pytest.mark.parametrize(
    "guard", ["4*i1 + tx < N - 1", "4*i1 + tx < N and tx != 2", "4*i1 + tx < N and N != 777"]
)
def test_a_guard_that_skips_a_load_or_a_term_of_a_sum_is_refuted(name, guard):
    fault = cached_sum().with_guard(name, guard).verify().counterexample
    n, tx = fault.sizes["N"], fault.thread[0]
    steps = [{"i1": i, "tx": tx, "N": n} for i in range(n) if 4 * i + tx < n]
    assert fault.tensor == name and not all(eval(guard, step) for step in steps)


def test_a_guard_that_folds_in_too_much_is_refuted():
    fault = cached_sum().with_guard("y", True).verify().counterexample
    assert fault.tensor == "y" and fault.thread[0] >= fault.sizes["N"]


@pytest.mark.parametrize("name", ["c", "y"])
def test_an_equivalent_guard_is_proved_and_runs(name):
    k = cached_sum().with_guard(name, "i1 < ceildiv(N - tx, 4)")
    assert k.verify().ok
    np.testing.assert_array_equal(k(ar(3, 7)), ar(3, 7).sum(1))


def test_a_guard_is_equivalent_to_its_own_predicate():
    k = fs.lower(examples.transpose())
    assert k.with_guard("tile", k.predicate("tile")).with_guard("y", k.predicate("y")).verify().ok


def test_tensor_cores_need_their_tests_apart():
    K = fs.sizes("K")
    a, b = fs.tensor("a", (M, K), np.float16), fs.tensor("b", (N, K), np.float16)
    c = fs.mma(rows := a[:, None], columns := b[None]).named("c")
    s = (
        schedule([a, b], [c])
        .recompute(rows, columns)
        .split(c, 2, 16)
        .split(c, 1, 8)
        .split(c, 0, 16)
    )
    k = fs.lower(s.reorder(c, {1: 3, 2: 1, 3: 4, 4: 2}).fragment(c))
    tests = k.predicate(c).args
    assert k.with_guard(c, k.predicate(c)).verify().ok
    joined = f"max({', '.join(f'{x.lhs} - ({x.rhs})' for x in tests)}) < 0"
    assert not k.with_guard(c, joined).verify().ok
