"""Tables of small numbers, drawn by Matplotlib with a colour for each number."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fusersym.explain.pictures.picture import DPI, PALETTE, Picture, extra, legible

#: Cells without a number: one that nothing touches, one that only guarded-off iterations reach,
#: one that is not part of the tensor, and one for which the search was given up.
UNTOUCHED, GUARDED, OUTSIDE, UNKNOWN = -1, -2, -3, -4
_SPECIAL = {UNTOUCHED: "#f0f0f0", GUARDED: "#b8b8b8", OUTSIDE: "#ffffff", UNKNOWN: "#808080"}
_MARKS = {GUARDED: "\N{MULTIPLICATION SIGN}", UNKNOWN: "?"}
_KEY = {GUARDED: "guarded off", UNTOUCHED: "untouched", UNKNOWN: "not found"}

#: A larger grid shows its top left corner.
MAX_ROWS, MAX_COLUMNS = 128, 256
_WIDTH, _HEIGHT, _CELL, _LEGIBLE = 11.0, 9.0, 0.3, 0.13  # inches
#: The inches that each digit needs to be read with ease.
_DIGIT = 0.075
#: The largest corner that is drawn of a tensor that has too many elements to number.
CORNER = 12, 32
CROPPED = "Only the top left corner is drawn."
TRIMMED = "Only those next to the tensor are drawn."


@dataclass(frozen=True)
class Grids:
    """Panels of one shape, by title. A dot marks the cells in ``repeated``.

    Row ``r`` is labelled ``r * row_step``. With ``cycle``, each number below it has its own colour.
    """

    panels: Mapping[str, NDArray[np.int64]]
    row_label: str
    column_label: str
    repeated: NDArray[np.bool_] | None = None
    origin: tuple[int, int] = (0, 0)
    row_step: int = 1
    cycle: int | None = None
    title: str = ""
    notes: Sequence[str] = ()
    least: int = 0
    """The number that a cell with 0 shows, so that negative ones can be drawn."""
    meanings: Mapping[str, str] | None = None
    """What follows each title, if the numbers say who touches a cell. Those are always shown."""

    def picture(self) -> Picture:
        extra("matplotlib")
        shown = self if self.meanings is None else self.numbered()
        return Picture("\n".join([shown.title, *shown.notes]), shown._render)

    def numbered(self) -> Self:
        """All the cells if their numbers can be read, and else the largest corner whose can."""
        height, width = self._shape
        widths = (width,) * (width < 2 * CORNER[1]) + (CORNER[1], 16, 8, 4)
        for columns, rows in [(width, height), *product(widths, (CORNER[0], 8, 6, 4))]:
            corner = self._corner(rows, columns)
            if corner._arrangement()[1] >= _DIGIT * max(corner._digits, 2):
                break
        return corner

    def _corner(self, rows: int, columns: int) -> Self:
        if rows >= self._shape[0] and columns >= self._shape[1]:
            return self
        return replace(
            self,
            panels={name: cells[:rows, :columns] for name, cells in self.panels.items()},
            repeated=None if self.repeated is None else self.repeated[:rows, :columns],
            notes=[*(x for x in self.notes if x not in (TRIMMED, CROPPED)), CROPPED],
        )

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.panels.values())).shape

    @property
    def _digits(self) -> int:
        highest = max(panel.max() for panel in self.panels.values())
        return max(len(str(x + self.least)) for x in (0, highest))

    def _arrangement(self) -> tuple[int, float]:
        """How many panels go side by side, and the inches that a cell then has."""
        (height, width), wanted = self._shape, max(_CELL, 0.08 * self._digits + 0.06)

        def fitting(across: int) -> float:
            down = len(self.panels) // across
            return min(wanted, (_WIDTH / across - 0.6) / width, (_HEIGHT / down - 0.7) / height)

        across = max((n for n in (4, 3, 2, 1) if len(self.panels) % n == 0), key=fitting)
        return across, fitting(across)

    def _render(self, kind: str) -> bytes:
        title, notes = legible(self.title), list(map(legible, self.notes))
        (height, width), digits, (across, cell) = self._shape, self._digits, self._arrangement()
        down, tall = len(self.panels) // across, max(cell, 0.4 / height)
        titles = {name: name + (self.meanings or {}).get(name, "") for name in self.panels}
        is_legible = cell >= max(_LEGIBLE, 0.055 * digits)
        if not is_legible:
            count = self.cycle or len(PALETTE)
            notes = [*notes, f"Too many cells for numbers: each has a colour, of {count} in turn."]
        header = 0.4 + 0.17 * len(notes) + 0.22 * (self.meanings is not None)
        panel = max(width * cell, 0.07 * max(map(len, titles.values()))) + 0.7
        size = max(across * panel, 6.5), down * (height * tall + 0.75) + header

        figure = extra("matplotlib.figure").Figure(figsize=size)
        figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - header / size[1]))
        text = {"va": "top", "parse_math": False}
        figure.text(0.01, 1 - 0.08 / size[1], title, size=10, weight="bold", **text)
        figure.text(0.01, 1 - 0.3 / size[1], "\n".join(notes), size=8, color="#444444", **text)
        if self.meanings is not None:
            self._key(figure, 1 - (header - 0.34) / size[1])
        for n, (name, cells) in enumerate(self.panels.items(), 1):
            axes = figure.add_subplot(down, across, n, anchor="NW")
            self._panel(axes, titles[name], cells, tall / cell)
            if is_legible:
                self._numbers(axes, cells, min(8, 85 * cell / max(digits, 2)))
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=DPI, bbox_inches="tight")
        return buffer.getvalue()

    def _key(self, figure: Any, top: float) -> None:
        """A sample of each kind of cell that is drawn."""
        line = extra("matplotlib.lines").Line2D

        def sample(colour: str, mark: str, size: float = 6) -> tuple[Any, ...]:
            square = line([], [], marker="s", ms=11, ls="", mew=0, color=colour)
            return square, line([], [], marker=mark, ms=size, ls="", mew=0, color="black")

        key = {"who touches the element, coloured by number": sample(PALETTE[7], "$7$")}
        cells = next(iter(self.panels.values()))
        for value in (x for x in _KEY if (cells == x).any()):
            mark = f"${_MARKS[value]}$" if value in _MARKS else ""
            key[_KEY[value]] = sample(_SPECIAL[value], mark, 4.5)
        if self.repeated is not None and self.repeated.any():
            key["touched again"] = sample(PALETTE[0], "o", 2.5)
        spacing = {"handletextpad": 0.2, "columnspacing": 1.2, "borderpad": 0, "borderaxespad": 0}
        place = {"loc": "upper left", "bbox_to_anchor": (0.008, top), "ncols": len(key)}
        figure.legend([*key.values()], [*key], fontsize=8, frameon=False, **place, **spacing)

    def _panel(self, axes: Any, name: str, cells: NDArray[np.int64], aspect: float) -> None:
        axes.imshow(self._colours(cells), interpolation="nearest", aspect=aspect)
        axes.set_title(legible(name), size=9, loc="left", parse_math=False)
        axes.set_xlabel(legible(self.column_label), size=8, parse_math=False)
        axes.set_ylabel(legible(self.row_label), size=8, parse_math=False)
        scales = (axes.yaxis, self.row_step), (axes.xaxis, 1)
        for (scale, unit), length, start in zip(scales, cells.shape, self.origin, strict=True):
            step = 1 << max((length - 1).bit_length() - 3, 0)
            ticks = range(-start % step, length, step)
            scale.set_ticks(ticks, [str((start + tick) * unit) for tick in ticks])
        axes.tick_params(labelsize=7, length=2)
        axes.spines[:].set_visible(False)

    def _colours(self, cells: NDArray[np.int64]) -> NDArray[Any]:
        rgb = extra("matplotlib.colors").to_rgba_array
        palette = rgb(PALETTE)
        if self.cycle:
            spectrum = extra("matplotlib").colormaps["turbo"](np.linspace(0.05, 0.95, self.cycle))
            palette = 0.4 + 0.6 * spectrum
        colours = palette[cells % len(palette)]
        for value, colour in _SPECIAL.items():
            colours[cells == value] = rgb(colour)
        return colours

    def _numbers(self, axes: Any, cells: NDArray[np.int64], size: float) -> None:
        height, width = cells.shape
        axes.hlines(np.arange(height + 1) - 0.5, -0.5, width - 0.5, "white", linewidth=0.6)
        axes.vlines(np.arange(width + 1) - 0.5, -0.5, height - 0.5, "white", linewidth=0.6)
        # One outline for each number, stamped wherever it occurs, is far quicker than many texts.
        outlines, transforms = extra("matplotlib.textpath"), extra("matplotlib.transforms")
        points = transforms.Affine2D().scale(1 / 72) + axes.figure.dpi_scale_trans
        for value in np.unique(cells[(cells >= 0) | np.isin(cells, [*_MARKS])]):
            text = _MARKS.get(value, str(value + self.least))
            outline = outlines.TextPath((-0.32 * size * len(text), -0.36 * size), text, size=size)
            stamps = extra("matplotlib.collections").PathCollection(
                [outline],
                offsets=np.argwhere(cells == value)[:, ::-1],
                offset_transform=axes.transData,
                transform=points,
                facecolors="black",
                linewidths=0,
            )
            axes.add_collection(stamps, autolim=False)
        if self.repeated is not None:
            rows, columns = np.nonzero(self.repeated)
            axes.scatter(columns + 0.33, rows - 0.33, s=4, c="black", linewidths=0)
