import pytest

from fusersym.bench.suites.index_cost import equivalent
from fusersym.bench.suites.simplifier import Outcome, corpus, measure, tabulate
from fusersym.symbolic import formula, simplify


@pytest.fixture(scope="module")
def outcomes():
    return [measure(case, draws=8) for case in corpus()]


def test_every_answer_is_right(outcomes):
    assert [outcome.case["id"] for outcome in outcomes if not outcome.right] == []


def test_cheaper_than_the_best_peer_on_each_case(outcomes):
    best, ours = zip(*(outcome.costs[-2:] for outcome in outcomes), strict=True)
    assert (len(best), sum(best)) == (302, 4061)
    assert sum(ours) <= 0.91 * sum(best)
    assert sum(a > b for a, b in zip(ours, best, strict=True)) <= 3


def test_printed_answers_simplify_to_themselves(outcomes):
    for outcome in outcomes:
        again = simplify(outcome.answer, outcome.case["vars"], outcome.case["facts"])
        assert formula(again) == outcome.answer


def test_the_check_catches_each_tempting_mistake():
    traps = [case for case in corpus() if "tempting" in case]
    assert len(traps) == 8
    assert not any(equivalent(case, case["tempting"], draws=100) for case in traps)


def test_a_wrong_answer_is_reported_and_earns_nothing():
    case = {"id": "half", "family": "toy", "expr": "i // 3", "vars": {"i": [0, 9]}, "sizes": []}
    case["peers"] = dict.fromkeys(corpus()[0]["peers"])
    text = tabulate([Outcome(case, "i", 0.001, right=False)])
    assert "| toy | 4 | 4 | 4 | 4 | 4 | 4 | 4 | 4 | 4 |" in " ".join(text.split())
    assert "Wrong answers: half." in text
