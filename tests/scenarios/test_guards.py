"""Which iterations do their work."""

import pytest

import fusersym as fs
from fusersym.kernel_ir import If, walk
from fusersym.symbolic import conjuncts
from tests.support import (
    ar,
    assert_formula,
    chain,
    check,
    copying,
    exposing,
    parallelize,
    run,
    schedule,
    tensor,
)

N = fs.sizes("N")


@pytest.mark.parametrize(
    ("outer", "inner", "tests"),
    [(5, 3, ["5*i0 + 3*i1 + i2 < N", "3*i1 + i2 < 5"]), (4, 2, ["4*i0 + 2*i1 + i2 < N"])],
)
def test_s21_only_an_uneven_inner_split_needs_a_second_guard(outer, inner, tests, device):
    k = check(copying(N).split("y", 0, outer).split("y", 1, inner), [ar(24)], [ar(24)], device)
    assert len(conjuncts(k.predicate("y"))) == len(tests)
    assert_formula(k, k.predicate("y"), " and ".join(tests), N=23)


def test_s22_one_test_covers_an_unrolled_loop(device):
    s = chain(N).split("y", 0, 128).split("y", 0, 4).propagate("y").inline()
    s = parallelize(s, "y", "BIDx", "Unroll", "TIDx")
    k = check(s, [ar(1000)], [2 * (ar(1000) + 1)], device)
    [branch] = [x for x in walk(k._program.body) if isinstance(x, If) and x.otherwise]
    assert not any(isinstance(x, If) for x in walk(branch.body))
    lets = [x for x in (*k._program.derived, *walk(k._program.body)) if hasattr(x, "symbol")]
    test = branch.condition
    for let in reversed(lets):
        test = test.xreplace({let.symbol: let.value})
    assert_formula(k, test, "(4*bx + 3)*128 + tx < N", N=1000)


def test_s24_a_broadcast_inside_a_merge_keeps_the_guard(device):
    x = tensor("x", 3, 4)
    y = x.copy()[:, None, :]
    s = schedule([x], [y]).merge(y, 1).merge(y, 0).split(y, 0, 100).compute_at(x, y, 2)
    k = check(s, [ar(3, 4)], [ar(3, 1, 4)], device)
    for t in (x, y):
        assert_formula(k, k.predicate(t), "i1 < 12")
        assert len(k.accesses(t)) == 12


def test_s25_one_thread_index_serves_two_extents(device):
    x = tensor("x", 13)
    s = schedule([x], [(x + 1).named(name) for name in "pqrs"])
    loops = {"p": (10, "TIDx"), "q": (20, "TIDx"), "r": (10, "TIDy"), "s": (10, "TIDy")}
    for name, (factor, kind) in loops.items():
        s = s.split(name, 0, factor).parallelize(name, 1, kind)
    k = check(s, [ar(13)], [ar(13) + 1] * 4, device)
    assert k._program.block == (20, 10, 1)
    # Only the first thread along an index that an output does not use writes it.
    assert_formula(k, k.predicate("p"), "tx < 10 and 10*i0 + tx < 13 and ty < 1")
    assert_formula(k, k.predicate("r"), "10*i0 + ty < 13 and tx < 1")
    assert len(conjuncts(k.predicate("r"))) == 2


def test_s21_a_sum_sees_each_element_once(device):
    x = tensor("x", N)
    s = schedule([x], [p := x.sum(), q := x.sum()])
    s = s.split(p, 0, 5).split(p, 1, 3).split(q, 0, 4).split(q, 1, 2)
    k = check(s, [ar(24)], [276, 276], device)
    assert_formula(k, k.predicate(p), "5*i0 + 3*i1 + i2 < N and 3*i1 + i2 < 5", N=23)
    assert fs.formula(k.predicate(q)) == "4*j0 + 2*i1 + j2 < N"


def test_s23_an_rfactor_tensor_is_guarded_before_the_split(device):
    x = tensor("x", fs.sizes("M"), N)
    s = schedule([x], [y := x.sum(1)]).split(y, 1, 4, inner=False).rfactor(y, 1, "r")
    k = check(s, [ar(3, 10)], [ar(3, 10).sum(1)], device)
    assert fs.evaluate(k.allocation("r"), M=3, N=10) == 3 * 3
    assert_formula(k, k.predicate("r"), "3*j1 + i2 < N", M=3, N=10)
    [partial] = run(fs.lower(exposing(s, "r")), ar(3, 10), device=device)
    assert partial[0].tolist() == [18, 12, 15]
