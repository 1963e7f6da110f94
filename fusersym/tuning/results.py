"""What a search found: a table, a plot, and the winner as a function and as code."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

from fusersym.code import Code
from fusersym.explain import Picture, Report
from fusersym.explain.pictures.picture import DPI, PALETTE, extra, legible
from fusersym.explain.report import CodeBlock, Table
from fusersym.fused import Fused
from fusersym.kernel import Kernel
from fusersym.schedule.code import code

_SHOWN = 12


class Row(NamedTuple):
    """One candidate. ``changes`` has a mapping for each kernel, empty if it keeps its defaults.

    ``seconds`` is None unless the ``status`` is ``"right"``. A ``finalist`` was timed again.
    """

    changes: tuple[dict[str, Any], ...]
    seconds: float | None
    status: str
    finalist: bool = False

    @property
    def label(self) -> str:
        parts = (
            f"kernel {n}: " * (len(self.changes) > 1)
            + ", ".join(f"{k}={x}" for k, x in own.items())
            for n, own in enumerate(self.changes, 1)
            if own
        )
        return "; ".join(parts) or "default"


class Tuning(Report):
    """``rows`` begin with the winner. ``best`` runs it, ``speedup`` times the default's speed."""

    def __init__(self, rows: Sequence[Row], best: Fused, kernels: Sequence[Kernel]) -> None:
        self.rows, self.best, self._kernels = list(rows), best, kernels
        self._timed = [(x, x.seconds) for x in rows if x.seconds is not None]
        self._default = next(seconds for x, seconds in self._timed if not any(x.changes))
        self.speedup = self._default / self._timed[0][1]
        verdict = f"With {rows[0].label}, it is {self.speedup:.2f} times as fast as the default"
        verdict = verdict if any(rows[0].changes) else "Nothing is clearly faster than the default"
        table = [
            (
                x.label,
                _microseconds(t),
                f"{self._default / t:.2f}",
                "twice" if x.finalist else "once",
            )
            for x, t in self._timed[:_SHOWN]
        ]
        wrong = sum(x.status == "other values" for x in rows)
        super().__init__(
            "Tuning",
            f"{verdict}. Candidates: {len(rows)}. Refused: "
            f"{len(rows) - len(self._timed) - wrong}. With other values: {wrong}.",
            Table(("changes", "time", "speedup", "timed"), table),
            CodeBlock(self.code()),
        )

    def code(self) -> Code:
        """Python that defines ``schedule``, which ``fs.fuse`` takes as its scheduler."""
        if len(self._kernels) == 1:
            return self._kernels[0].schedule.code()
        parts = {f"kernel_{n}": x.schedule for n, x in enumerate(self._kernels, 1)}
        choice = " or ".join(f"{name}(fusion)" for name in parts) or "None"
        last = f"def schedule(fusion):\n    return {choice}\n"
        return Code("\n\n".join([*(code(s, name) for name, s in parts.items()), last]))

    def plot(self) -> Picture:
        """A bar for each of the fastest candidates, and a line at the default's time."""
        extra("matplotlib")
        return Picture(f"The times of {len(self._timed)} candidates", self._render)

    def _render(self, kind: str) -> bytes:
        timed, file = self._timed[: 2 * _SHOWN], BytesIO()
        size = 8, 1 + 0.24 * len(timed)
        figure = extra("matplotlib.figure").Figure(figsize=size, layout="constrained")
        axes = figure.add_subplot(xlabel="microseconds a call; the line is the default's time")
        colours = [PALETTE[x.finalist] for x, _ in timed]
        axes.barh(range(len(timed)), [1e6 * t for _, t in timed], color=colours)
        axes.set_yticks(range(len(timed)), [legible(x.label) for x, _ in timed], size=8)
        axes.axvline(1e6 * self._default, color="#444444", linewidth=1)
        axes.invert_yaxis()
        figure.savefig(file, format=kind, dpi=DPI)
        return file.getvalue()


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.1f} \N{MICRO SIGN}s"
