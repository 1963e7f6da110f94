"""The simplifier on a corpus, beside the recorded costs of its peers, and on Inductor's indices."""

import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from fusersym.bench.results import markdown, paragraphs, progress
from fusersym.bench.suites.index_cost import Case, cost, equivalent
from fusersym.symbolic import formula, simplify

PEERS = {
    "sympy": "SymPy 1.14",
    "sympy_floor": "SymPy 1.14, floor",
    "inductor": "Inductor 2.13",
    "tinygrad": "tinygrad 0.14",
    "tvm": "TVM 0.27",
    "isl": "islpy 2026.2",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one case."""

    case: Case
    answer: str
    seconds: float
    right: bool

    @property
    def costs(self) -> list[int]:
        """Of the input, any peers and the best of those, and our answer. None costs the input."""
        given = cost(self.case, self.case["expr"])
        ours = cost(self.case, self.answer) if self.right else given
        if "peers" not in self.case:
            return [given, ours]
        peers = [given if (c := self.case["peers"][peer]) is None else c for peer in PEERS]
        return [given, *peers, min(given, *peers), ours]


def corpus(name: str = "index_expressions") -> list[Case]:
    """The cases: each has an ``expr``, its ``vars``, ``sizes`` and ``facts``, and any ``peers``."""
    text = resources.files(__package__).joinpath(f"{name}.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


def measure(case: Case, draws: int = 100) -> Outcome:
    """Time one case from text to text, and check the answer along `draws` runs of a loop."""
    start = time.perf_counter()
    answer = formula(simplify(case["expr"], case["vars"], case["facts"]))
    seconds = time.perf_counter() - start
    return Outcome(case, answer, seconds, equivalent(case, answer, draws=draws))


def report() -> str:
    """Markdown tables of the total cost by family, with summaries. Every answer is checked."""
    return paragraphs(
        tabulate(_measured("index_expressions")), tabulate_inductor(_measured("inductor_indices"))
    )


def _measured(name: str) -> list[Outcome]:
    cases, outcomes = corpus(name), []
    for done, case in enumerate(cases, 1):
        outcomes.append(measure(case))
        if done % 50 == 0 or done == len(cases):
            progress(f"[{done}/{len(cases)}] expressions simplified and checked")
    return outcomes


def tabulate(outcomes: Sequence[Outcome]) -> str:
    header = ["Total cost", "Input", *PEERS.values(), "Best peer per case", "fusersym"]
    return _table(outcomes, header, "the best peer per case", "every peer", "the best")


def tabulate_inductor(outcomes: Sequence[Outcome]) -> str:
    header = ["Total cost", "As Inductor 2.13 emits it", "fusersym"]
    return _table(outcomes, header, "Inductor's", "Inductor's", "that")


def _table(outcomes: Sequence[Outcome], header: list[str], *rival: str) -> str:
    """The last two columns are compared. `rival` has three ways to name the first of them."""
    costs = [outcome.costs for outcome in outcomes]
    families: dict[str, list[list[int]]] = {}
    for outcome, row in zip(outcomes, costs, strict=True):
        families.setdefault(outcome.case["family"], []).append(row)
    rows = []
    for name, members in (families | {"**all**": costs}).items():
        rows.append([name, *(str(sum(column)) for column in zip(*members, strict=True))])

    pairs = [row[-2:] for row in costs]
    ratio = sum(ours for _, ours in pairs) / max(sum(best for best, _ in pairs), 1)
    wrong = [outcome.case["id"] for outcome in outcomes if not outcome.right]
    milliseconds = [1000 * outcome.seconds for outcome in outcomes]
    summary = [
        f"- Cost against {rival[0]}: {ratio:.3f}.",
        f"- Of {len(outcomes)} cases, {sum(ours < best for best, ours in pairs)} are cheaper than "
        f"{rival[1]}, and {sum(ours > best for best, ours in pairs)} dearer than {rival[2]}.",
        f"- Wrong answers: {', '.join(wrong) or 'none'}.",
        f"- Time per case: median {statistics.median(milliseconds):.1f} ms, "
        f"longest {max(milliseconds):.0f} ms.",
    ]
    return paragraphs(markdown(header, rows), "\n".join(summary))
