"""Writes the table of supported functions into a page: ``python docs/table.py docs/operations.md``.

It comes from the registry, with a row for each module that implements some of them.
"""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fusersym.frontend.ops.registry import FUNCTIONS, UFUNC_METHODS

START, END = "<!-- table -->", "<!-- end -->"
#: The topic of a module, where that is not just its name.
TOPICS = {"nans": "Skipping NaN", "einsum": "Products", "convolution": "Products"}


def _topic(implementation: Callable[..., Any]) -> str:
    module = inspect.unwrap(getattr(implementation, "func", implementation)).__module__
    name = module.rpartition(".")[2]
    return TOPICS.get(name, name.replace("_", " ").capitalize())


def _name(original: Any) -> str:
    """As it is written after ``np.``. A string is one of SciPy's ufuncs."""
    if isinstance(original, str):
        return original
    if getattr(np, original.__name__, None) is original:
        return original.__name__
    return f"{original.__module__.removeprefix('numpy.')}.{original.__name__}"


def table() -> str:
    """The table, in Markdown."""
    rows: dict[str, set[str]] = defaultdict(set)
    for original, implementation in FUNCTIONS.items():
        topic = "`scipy.special`" if isinstance(original, str) else _topic(implementation)
        rows[topic].add(_name(original))
    for method, implementation in UFUNC_METHODS.items():
        rows[_topic(implementation)].add(f"ufunc.{method}")
    lines = ["| Topic | Functions |", "|---|---|"]
    for topic, names in sorted(rows.items()):
        lines.append(f"| {topic} | {', '.join(f'`{name}`' for name in sorted(names))} |")
    return "\n".join(lines)


def with_table(page: str) -> str:
    """The text of a page, with today's table between its markers."""
    text, count = re.subn(f"(?s){START}.*?{END}", lambda _: f"{START}\n{table()}\n{END}", page)
    if count != 1:
        raise ValueError(f"The page must have {START} and then {END}, once.")
    return text


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(with_table(path.read_text("utf-8")), "utf-8")
    if not sys.argv[1:]:
        print(table())
