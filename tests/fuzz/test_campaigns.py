"""The first seeds of every campaign, and that the campaigns would notice a fault."""

from collections import Counter
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.foreign.following import guesses
from fusersym.lowering.elements import folds
from tests import drawing
from tests.drawing.features import WANTED, features
from tests.fuzz import (
    campaigns,
    expressions,
    functions,
    programs,
    proofs,
    sources,
    statements,
    texts,
)
from tests.fuzz.schedules import Scheduled, assert_close
from tests.fuzz.shrinking import fault_of, shrink

SEEDS = range(12)
#: How many of those seeds may be refused, where it is not 2. Some families draw only legal steps.
MOST_REFUSED = {
    "uniform reductions": 7,
    "tiled stencils": 4,
    "subtiled stencils": 3,
    "wild stencils": 3,
    "one block": 0,
    "uniform pointwise": 0,
}


def counts(examples):
    return sum((example.check() for example in examples), Counter())


@pytest.mark.parametrize("family", drawing.FAMILIES)
def test_schedules_are_right_and_few_are_refused(family, device):
    found = counts(Scheduled(family, seed, device) for seed in SEEDS)
    assert found["schedules refused"] <= MOST_REFUSED.get(family, 2)


@pytest.mark.parametrize("first", range(0, 20, 5))
def test_functions_give_numpys_values_and_few_are_refused(first, device):
    found = counts(x for seed in range(first, first + 5) for x in functions.draw(seed, device))
    assert found["calls right"] >= 10 and not campaigns.refuses_too_many("functions", found)


@pytest.mark.parametrize("seed", range(4))
def test_programs_that_write_leave_numpys_values(seed, device):
    assert counts(statements.draw(seed, device))["calls right"]


@pytest.mark.parametrize("seed", range(4))
def test_programs_have_the_values_that_their_languages_give(seed):
    assert counts(programs.draw(seed))["right"] >= 8


@pytest.mark.parametrize("seed", range(4))
def test_kernels_are_read_with_the_accesses_that_they_make(seed):
    assert counts(sources.draw(seed))["right"] >= 10


def test_a_misread_loop_is_found(monkeypatch):
    count = guesses.count
    monkeypatch.setattr(guesses, "count", lambda *x: (steps := count(*x)) and steps - 2)
    assert any(map(fault_of, sources.draw(0)))


@pytest.mark.parametrize("first", range(0, 4, 2))
def test_verdicts_agree_with_brute_force(first):
    found = counts(x for seed in (first, first + 1) for x in proofs.draw(seed))
    assert found["claims proved"] and found["maps proved, and inverted"]


def test_a_campaign_cannot_pass_by_refusing():
    assert campaigns.refuses_too_many("functions", {"calls refused x": 30, "calls right": 470})
    assert not campaigns.refuses_too_many("functions", {"calls refused x": 3, "calls right": 497})
    assert campaigns.refuses_too_many("texts", {"refused": 950, "texts": 1000})


@pytest.mark.parametrize("seed", range(16))
def test_fuse_takes_the_fusions_that_are_drawn_for_schedules(seed, device):
    case = drawing.draw_case(drawing.seeded("fuse", seed), drawing.any_step)
    results = fs.fuse(case.function, device=device)(*case.arrays)
    for got, want in zip(results, case.expected, strict=True):
        assert_close(got, want)


def test_expressions_keep_their_values():
    assert counts(expressions.draw(0))["right"] > 90


def test_text_is_read_as_python_reads_it_or_refused():
    found = counts(text for seed in range(3) for text in texts.draw(seed))
    assert found["refused"] > 100 and found["equal to Python's value"] > 100


def test_the_draws_reach_every_feature():
    missing = set(WANTED)
    for seed, family in product(range(40), drawing.FAMILIES):
        with suppress(ScheduleError):
            _, s = Scheduled(family, seed).draw()
            missing -= features(fs.lower(drawing.FAMILIES[family].finish(s)))
        if not missing:
            break
    assert not missing


def shrunk(examples):
    example, error = next((x, error) for x in examples if (error := fault_of(x)))
    return shrink(example, error)[0]


def test_a_fault_of_the_simplifier_is_found_and_shrunk(monkeypatch):
    simplify = fs.simplify
    monkeypatch.setattr(fs, "simplify", lambda x, *rest: simplify(x.replace("max", "min"), *rest))
    small = shrunk(expressions.draw(0))
    assert "max" in small.text and len(small.text) < 20 and not small.facts


def test_a_fault_of_a_function_is_found_and_shrunk(monkeypatch):
    apply = folds.Apply
    monkeypatch.setattr(folds, "Apply", lambda f, *x: apply(f.replace("add", "maximum"), *x))
    body = {"t0": "x0 + x0", "t1": "t0.T", "t2": "t1.sum(0)", "t3": "t2 * 3"}
    call = functions.Call((functions.Array((9, 8), "int64", "reversed"),), 0.0, 0)
    small = shrunk([functions.Function(body, ("t3", "t1"), frozenset(), (call,))])
    assert small.needed() == {"t2": "x0.sum(0)"}
    assert np.prod(small.calls[0].arrays[0].shape) == 4


def test_a_script_replays_a_draw_and_shrinks_it():
    class Disliking(Scheduled):
        def check(self):
            s = self.draw()[1]
            assert not any(s.domain(t).transforms for t in s.fusion.computed)

    example = Disliking("serial pointwise", 1)
    assert str(Disliking("serial pointwise", 1, script=example.recorded()[0].tape)) == str(example)
    s = shrunk([example]).draw()[1]
    assert len(s.fusion.computed) == 1
    assert len(s.domain(s.fusion.outputs[0]).transforms) == 1


def test_a_seed_reports_its_faults(monkeypatch):
    monkeypatch.setattr(fs, "formula", lambda x: "0")
    monkeypatch.setattr(expressions, "draw", lambda seed: [expressions.Expression("N + 1", (), ())])
    found, [report] = campaigns.run_seed("expressions", "cpu", 7)
    assert found["faults"] == 1 and "seed 7" in report and "fs.simplify('N'" in report
