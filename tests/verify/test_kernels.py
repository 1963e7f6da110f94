"""Sound kernels are proved, planted faults are caught, and no proof survives brute force."""

import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sympy import S

import fusersym as fs
from fusersym import examples
from fusersym.bench.workloads import WORKLOADS
from fusersym.errors import LaunchError, ScheduleError
from fusersym.kernel_ir import Store, Ticket, VectorStore, walk, with_children
from fusersym.lowering.loops import unswitch
from fusersym.proving import decide
from fusersym.proving.encoding import Encoding
from fusersym.symbolic import Context, symbol
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.simplifier.contradictions import Solver
from fusersym.verify import GoalProver, judge
from fusersym.verify.goals import NO_PROOF
from tests.support import ar, parallelize, schedule, tensor

M, N = fs.sizes("M N")


def bias():
    x, b = tensor("x", M, N), tensor("b", N)
    return schedule([x, b], [(x + b).named("y")])


def flat():
    s = bias().merge("y", 0).split("y", 0, 8)
    return fs.lower(parallelize(s, "y", "BIDx", "TIDx").propagate("y").inline())


def vectors():
    s = bias().split("y", 1, 4).split("y", 1, 2).parallelize("y", 0, "BIDx")
    s = s.parallelize("y", 2, "Unroll").parallelize("y", 3, "MisalignedVectorize")
    return fs.lower(s.propagate("y").inline())


def wrapping():
    """The unswitched loop runs over a merge, so its last step need not have the largest index."""
    s = bias().split("y", 1, 4).reorder("y", {1: 0}).merge("y", 1).split("y", 1, 3)
    return fs.lower(s.parallelize("y", 2, "Unswitch").propagate("y").inline())


def across_blocks():
    x = tensor("x", M, N)
    s = schedule([x], [x.sum(axis=1).named("y")]).split("y", 1, 4)
    return fs.lower(parallelize(s, "y", "BIDy", "BIDx", "TIDx"))


def halo():
    x = tensor("x", M, N)
    left = fs.shift(x, (0, 1))
    s = schedule([x], [(left + x).named("y")]).recompute(left).cache_after(x, "tile")
    s = parallelize(s.memory("tile", "shared").split("y", 1, 4), "y", "BIDy", "BIDx", "TIDx")
    return fs.lower(s.propagate("y").inline())


SMALL = flat, vectors, wrapping, across_blocks, halo


def planted(kernel, old, *new):
    """The kernel with one statement replaced."""

    def edit(block):
        return tuple(s for x in block for s in (new if x is old else [with_children(x, edit)]))

    program = replace(kernel._program, body=edit(kernel._program.body))
    return fs.Kernel(replace(kernel._lowered, program=program))


def stores(kernel):
    found = (s for s in walk(kernel._program.body) if isinstance(s, Store | VectorStore))
    return [s for s in found if s.buffer.name == "y"]


def is_sound_at(kernel, **sizes):
    """By listing every access to every tensor."""
    for t in kernel.schedule.fusion.tensors:
        rows, size = kernel.accesses(t, **sizes), fs.evaluate(kernel.allocation(t), **sizes)
        if not set(rows["offset"].tolist()) <= set(range(size)):
            return False
        if t is kernel.outputs[0] and sorted(rows["offset"][rows["write"]]) != list(range(size)):
            return False
    return True


def assert_refuted(kernel):
    report = kernel.verify()
    assert not report.ok and not report and str(report).startswith("Refuted")
    assert not is_sound_at(kernel, **report.counterexample.sizes)
    assert max(report.counterexample.sizes.values()) <= 16
    return report.counterexample


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda w: w.name)
def test_benchmark_kernels_are_proved(workload):
    arrays = [np.empty(shape, workload.dtype) for shape in workload.shapes]
    for kernel in fs.fuse(workload.formula).kernels(*arrays, device="cuda"):
        assert kernel.verify().ok


@pytest.mark.parametrize("name", examples.__all__)
def test_examples_are_proved(name):
    report = fs.lower(getattr(examples, name)()).verify()
    assert report.ok and report.counterexample is None


def test_a_dropped_guard_names_a_thread_that_overruns():
    kernel = flat().with_guard("y", True)
    assert kernel.predicate("y") is S.true
    found = assert_refuted(kernel)
    assert found.offset == 8 * found.block[0] + found.thread[0] >= np.prod([*found.sizes.values()])


def test_a_guard_that_is_too_strict_leaves_an_element_out():
    found = assert_refuted(flat().with_guard("y", "8*bx + tx < M*N - 1"))
    assert found.thread is None and "no thread writes" in str(found)


def test_a_fault_far_beyond_any_bounded_check_is_found():
    found = flat().with_guard("y", "8*bx + tx < M*N and N != 4321").verify().counterexample
    assert found.sizes["N"] == 4321


def test_a_wrong_stride_is_caught():
    kernel = fs.lower(bias())
    [store] = stores(kernel)
    assert_refuted(planted(kernel, store, replace(store, index=to_formula("M*i0 + i1"))))


def test_an_unswitch_that_tests_only_the_last_step_is_caught(monkeypatch):
    def last_step(guard, extents, context):
        return context.simplify(replaced(guard, {i: n - 1 for i, n in extents.items()}))

    assert wrapping().verify().ok
    monkeypatch.setattr(unswitch, "throughout", last_step)
    assert_refuted(wrapping())


def test_a_second_write_is_caught():
    kernel = flat()
    [store] = stores(kernel)
    assert "again" in str(assert_refuted(planted(kernel, store, store, store)))


def test_a_shared_counter_is_not_proved():
    kernel = across_blocks()
    [ticket] = (s for s in walk(kernel._program.body) if isinstance(s, Ticket))
    assert not planted(kernel, ticket, replace(ticket, index=S.Zero)).verify().ok


def test_a_bounded_check_is_not_called_a_proof(monkeypatch):
    for means in "shows", "proves":
        monkeypatch.setattr(Context, means, lambda *_: False)
    monkeypatch.setattr(Solver, "contradictory", lambda *_: False)
    monkeypatch.setattr(GoalProver, "solves", lambda *_: None)
    monkeypatch.setitem(sys.modules, "z3", None)
    monkeypatch.setattr(decide, "by_cases", lambda *_: False)
    monkeypatch.setattr(decide, "MOST_POINTS", 100)
    report = fs.lower(bias()).verify()
    assert not report.ok and report.counterexample is None
    assert "checked" in {claim.status for claim in report.claims}
    assert "only for 1 <= " in str(report) and "pip install z3-solver" in str(report)


def test_a_guard_that_may_divide_by_zero_is_not_proved():
    assert not flat().with_guard("y", "8*bx + tx < M*N and N // tx < N + 1").verify().ok


def test_an_unsafe_guard_runs_only_in_checked_mode():
    unsafe = pickle.loads(pickle.dumps(flat().with_guard("y", True)))
    with pytest.raises(LaunchError, match=r"replaced guard.*checked=True"):
        unsafe(ar(2, 4), ar(4))
    np.testing.assert_array_equal(unsafe(ar(2, 4), ar(4), checked=True), ar(2, 4) + ar(4))
    with pytest.raises(fs.FusersymError, match="x"):
        unsafe(ar(3, 3), ar(3), checked=True)


def test_a_guard_that_is_proved_runs_anywhere():
    kernel = flat().with_guard("y", "(8*bx + tx) // N < M")
    np.testing.assert_array_equal(kernel(ar(3, 3), ar(3)), ar(3, 3) + ar(3))


@pytest.mark.parametrize(
    ("name", "guard", "message"), [("x", True, "is an input"), ("y", "i7 < N", "cannot use i7")]
)
def test_a_guard_that_makes_no_sense_is_refused(name, guard, message):
    with pytest.raises(ScheduleError, match=message):
        flat().with_guard(name, guard)


@pytest.mark.parametrize("text", ["a // b", "a % b", "ceildiv(a, b)", "min(a, b) - max(a*a, 3)"])
def test_z3_computes_as_python_does(text):
    encoding = Encoding()
    term, a, b = map(encoding.read, (to_formula(text), symbol("a"), symbol("b")))
    for x, y in product((-7, 0, 6, 7), (-3, 2)):
        solver = encoding.solver(100_000)
        want = eval(text, {"a": x, "b": y, "ceildiv": lambda p, q: -(-p // q)})
        assert str(solver.check(a == x, b == y, term != want)) == "unsat"
        assert str(solver.check(a == x, b == y)) == "sat"


@pytest.mark.parametrize(("x", "y"), [(5, 3), (127, 64), (-2, 9), (300, 1)])
def test_z3_never_excludes_the_true_exclusive_or(x, y):
    encoding = Encoding()
    term, a, b = map(encoding.read, (to_formula("a ^ b"), symbol("a"), symbol("b")))
    assert str(encoding.solver(100_000).check(a == x, b == y, term == x ^ y)) == "sat"


def test_without_z3_plain_kernels_are_proved_and_faults_found(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    assert all(make().verify().ok for make in (flat, across_blocks, halo))
    assert_refuted(flat().with_guard("y", True))


def test_an_unknown_claim_names_the_missing_solver(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    assert "pip install z3-solver" in str(judge(GoalProver(flat()._program), "so", [NO_PROOF]))


def test_the_report_is_short_and_says_what_it_rests_on():
    report = across_blocks().verify()
    assert report.ok and len(str(report).splitlines()) <= 14
    assert report.assumptions == ("M >= 1", "N >= 1") and "It trusts the simplifier" in str(report)
    kinds = {"bounds", "once", "reads", "folds", "races", "barriers", "widths"}
    assert kinds <= {claim.kind for claim in report.claims}


def test_importing_loads_no_solver():
    code = "import sys, fusersym; sys.exit('z3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_lanes_that_take_several_vectors_are_proved(dtype):
    x = tensor("x", M, 8, dtype=dtype)
    s = schedule([x], [(x + 1).named("y")]).cache_after("x", "c")
    assert fs.lower(parallelize(s, "c", None, "Vectorize").inline("c", 1)).verify().ok
