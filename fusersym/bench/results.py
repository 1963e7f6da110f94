"""What a suite is asked for, and what it gives back: cells, and tables of them in Markdown."""

import statistics
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fusersym.bench.architectures import ARCHITECTURES, Architecture
from fusersym.bench.measuring import WrongResult
from fusersym.bench.workloads import WORKLOADS, Workload
from fusersym.errors import FusersymError


@dataclass(frozen=True)
class Options:
    """``peers`` are those wanted: a suite takes the ones that it can use.

    The GPU suites also run where ``device`` is ``"cpu"``, which is how they are tested.
    """

    workloads: Sequence[Workload] = WORKLOADS
    peers: Sequence[str] = ()
    device: str = "cuda"
    architectures: Sequence[Architecture] = ARCHITECTURES


@dataclass(frozen=True)
class Cell:
    """One measurement, or why there is none.

    Attributes:
        baseline: the seconds that it is compared with, such as those of a copy.
        extra_bytes: the peak of device memory, beyond inputs and outputs.
        status: ``ok``, ``unsupported``, ``wrong`` or ``failed``, with the reason in ``detail``.
    """

    seconds: float | None = None
    baseline: float | None = None
    extra_bytes: int | None = None
    status: str = "ok"
    detail: str = ""

    @property
    def speed(self) -> float | None:
        return self.baseline / self.seconds if self.baseline and self.seconds else None

    def __str__(self) -> str:
        if self.speed is not None:
            return f"{self.speed:.2f}"
        return self.status if self.seconds is None else duration(self.seconds)


#: The cells by row, then by column. A column that does not apply to a row is absent from it.
Grid = Mapping[str, Mapping[str, Cell]]


@dataclass(frozen=True)
class Results:
    """Markdown to print, and the cells and other figures behind it."""

    text: str
    grid: Grid = field(default_factory=dict)
    other: Mapping[str, Any] = field(default_factory=dict)

    def figures(self) -> dict[str, Any]:
        cells = {
            name: {column: asdict(cell) | {"speed": cell.speed} for column, cell in row.items()}
            for name, row in self.grid.items()
        }
        return {"cells": cells, **self.other, "markdown": self.text}


def attempt(measure: Callable[..., Cell], *arguments: Any) -> Cell:
    """A measurement that cannot raise, so that one cell never costs the rest of a table."""
    try:
        return measure(*arguments)
    except WrongResult as error:
        return Cell(status="wrong", detail=str(error))
    except FusersymError as error:
        return Cell(status="unsupported", detail=str(error))
    except Exception as error:
        traceback.print_exc(limit=-6)
        return Cell(status="failed", detail=f"{type(error).__name__}: {error}")


def summary(cells: Sequence[Cell], statistic: Any = statistics.geometric_mean) -> str:
    """A statistic of the speeds, which says so if some cells had none."""
    found = [cell.speed for cell in cells if cell.speed is not None]
    if not found:
        return "-"
    share = "" if len(found) == len(cells) else f" ({len(found)} of {len(cells)})"
    return f"{statistic(found):.2f}{share}"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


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


def mean_row(
    label: str, grid: Grid, rows: Sequence[str], statistic: Any = statistics.geometric_mean
) -> list[str]:
    """A missing cell counts as one with no speed, so that the mean of its column says so."""
    means = (summary([grid[row].get(c, Cell()) for row in rows], statistic) for c in columns(grid))
    return [f"**{label}**", *means]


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
