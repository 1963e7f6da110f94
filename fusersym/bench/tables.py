"""Grids of cells as Markdown."""

import textwrap
from collections.abc import Callable, Iterable, Sequence

from fusersym.bench.results import Cell, Grid, summary


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose columns also line up in a terminal."""
    lines = [header, *rows]
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    padded = [[name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in lines]
    padded.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def columns(grid: Grid) -> list[str]:
    return list(dict.fromkeys(column for row in grid.values() for column in row))


def table(
    title: str,
    grid: Grid,
    footer: Iterable[Sequence[str]] = (),
    show: Callable[[Cell], str] = str,
) -> str:
    names = columns(grid)
    rows = [[k, *(show(row[c]) if c in row else "-" for c in names)] for k, row in grid.items()]
    return markdown([title, *names], [*rows, *footer])


def column_cells(grid: Grid, column: str, rows: Iterable[str]) -> list[Cell]:
    """One cell for each row, so that a summary of a column with gaps shows them."""
    return [grid[row].get(column, Cell()) for row in rows]


def mean_row(label: str, grid: Grid, rows: Sequence[str]) -> list[str]:
    return [f"**{label}**", *(summary(column_cells(grid, c, rows)) for c in columns(grid))]


def problems(grid: Grid) -> str:
    """Why cells have no figure, one line for each reason."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for name, row in grid.items():
        for column, cell in row.items():
            if cell.status != "ok":
                reason = textwrap.shorten(cell.detail, 200)
                places.setdefault((column, cell.status, reason), []).append(name)
    return "\n".join(
        f"- {column}, {status} on {', '.join(names)}: {reason}"
        for (column, status, reason), names in places.items()
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
