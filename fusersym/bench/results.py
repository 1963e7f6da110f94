"""What a suite is asked for, and what it gives back."""

import statistics
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fusersym.bench.checking import WrongResult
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
class Report:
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


def speeds(cells: Iterable[Cell]) -> list[float]:
    return [cell.speed for cell in cells if cell.speed is not None]


def summary(cells: Sequence[Cell], statistic: Any = statistics.geometric_mean) -> str:
    """A statistic of the speeds, which says so if some cells had none."""
    found = speeds(cells)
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
