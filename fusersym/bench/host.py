"""All that the host pays. Its two halves are suites too, as only ``calls`` gains from a GPU."""

from fusersym.bench import calls, scheduling
from fusersym.bench.results import Options, Report
from fusersym.bench.scheduling import CHAINS, SHAPES
from fusersym.bench.tables import paragraphs


def run(options: Options, chains: tuple[int, int] = CHAINS, shapes: int = SHAPES) -> Report:
    first, second = calls.run(options), scheduling.run(options, chains, shapes)
    grid, other = {**first.grid, **second.grid}, {**first.other, **second.other}
    return Report(paragraphs(first.text, second.text), grid, other)
