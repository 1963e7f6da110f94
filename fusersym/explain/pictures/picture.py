"""A drawing that a notebook shows and a script saves, and the extra that draws it."""

import base64
from collections.abc import Callable
from html import escape
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from fusersym.errors import FusersymError
from fusersym.symbolic.names import visible

FORMATS = ("png", "svg", "pdf")
#: A PNG has this many pixels for each one on the page, so that it is sharp on any screen.
SHARPNESS = 1.5
DPI = int(96 * SHARPNESS)
_LONGEST = 200

#: Light enough to write on, and far apart for neighbouring numbers.
PALETTE = (
    "#8ecae6", "#ffc870", "#a7d99b", "#f4a6b7", "#c5b3e6", "#f3e88b",
    "#7fd8cc", "#d9b99b", "#b4c4f5", "#f7ad87", "#cfe08a", "#e7b0e0",
)  # fmt: skip


def legible(text: str) -> str:
    """One line that a font can draw and a page can hold."""
    shown = visible(text[: _LONGEST + 1])
    return shown if len(shown) <= _LONGEST else shown[:_LONGEST] + "\N{HORIZONTAL ELLIPSIS}"


def extra(name: str) -> ModuleType:
    """A module that only the notebook extra installs."""
    try:
        return import_module(name)
    except ImportError as error:
        raise FusersymError(
            f"This needs {name.partition('.')[0]}, from the notebook extra: "
            "pip install matplotlib ipywidgets pygraphviz"
        ) from error


class Picture:
    """Shows itself in a notebook. In a terminal it prints its ``caption``, and can be saved."""

    def __init__(self, caption: str, render: Callable[[str], bytes]) -> None:
        self.caption, self._render = caption, render

    def save(self, path: str | PathLike[str]) -> None:
        """Write a ``.png``, ``.svg`` or ``.pdf`` file."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in FORMATS:
            raise FusersymError(f"Cannot save a picture as {path}. End in .png, .svg or .pdf.")
        Path(path).write_bytes(self._render(kind))

    def html(self) -> str:
        """An image element that holds the picture."""
        data, size = self._repr_png_()
        source = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        return f'<img src="{source}" width="{size["width"]}" alt="{escape(self.caption)}">'

    def __repr__(self) -> str:
        return self.caption

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        data = self._render("png")
        return data, {"width": round(int.from_bytes(data[16:20]) / SHARPNESS)}
