"""The same formulas at many other shapes, to find the cliffs that a few workloads would miss."""

from fusersym.bench.contenders import EAGER, OURS, installed
from fusersym.bench.gpu import measure_all
from fusersym.bench.results import Grid, Options, Report, summary
from fusersym.bench.shapes import other_shapes
from fusersym.bench.tables import markdown, mean_row, paragraphs, problems, table

LEAST_BYTES = 64 * 2**20
WORST = 10


def run(options: Options, least_bytes: int = LEAST_BYTES) -> Report:
    families = {w.name: other_shapes(w, least_bytes) for w in options.workloads}
    # The peers compile slowly, so they get one shape of each workload, and each kind in turn.
    sample = [shapes[i % len(shapes)] for i, shapes in enumerate(families.values())]
    peers = [peer for peer in installed(options.peers) if peer != EAGER]
    everything = [shape for shapes in families.values() for shape in shapes]
    jobs = [(shape, OURS) for shape in everything] + [(s, peer) for s in sample for peer in peers]
    grid = measure_all(jobs, options.device)

    rows = []
    for name, shapes in (families | {"**All**": everything}).items():
        cells = [grid[str(shape)][OURS] for shape in shapes]
        rows.append([name, str(len(cells)), summary(cells), summary(cells, min)])
    parts = [markdown(["Fraction of copy speed", "Shapes", "Geometric mean", "Minimum"], rows)]
    parts.append(table("The slowest shapes", _slowest(grid)))
    if peers:
        sampled = {str(shape): grid[str(shape)] for shape in sample}
        mean = mean_row("Geometric mean", sampled, list(sampled))
        parts.append(table("A sample, beside the peers", sampled, [mean]))
    return Report(paragraphs(*parts, problems(grid)), grid)


def _slowest(grid: Grid) -> Grid:
    speeds = {name: speed for name, row in grid.items() if (speed := row[OURS].speed)}
    return {
        name: {OURS: grid[name][OURS]} for name in sorted(speeds, key=speeds.__getitem__)[:WORST]
    }
