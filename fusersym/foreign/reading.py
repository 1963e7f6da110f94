"""``read_kernel``: from text or a file to a kernel that can be proved."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fusersym.errors import DefinitionError, FormulaError
from fusersym.foreign.cuda.reader import read_cuda
from fusersym.foreign.kernel import ForeignKernel
from fusersym.foreign.program import Built
from fusersym.foreign.requests import Given, listed
from fusersym.foreign.triton.module import Module, is_python
from fusersym.foreign.triton.reader import read_triton
from fusersym.symbolic.limits import brief
from fusersym.symbolic.reading.source import Source

MOST_CHARACTERS = 1_000_000


def read_kernel(
    source: str | PathLike[str],
    name: str | None = None,
    *,
    grid: Any,
    block: Any = None,
    buffers: Mapping[str, Any],
    facts: Iterable[Any] = (),
) -> ForeignKernel:
    """A ``__global__`` or ``@triton.jit`` function, from text or from the file at a `Path`.

    `grid` and `block` are tuples of formulas, and `buffers` gives each pointer's length in
    elements. A fact such as ``"BLOCK == 128"`` sets a ``constexpr`` or a template argument. With
    ``grid=None``, the launch in the source is used.
    """
    text = _text(source)
    if not isinstance(buffers, Mapping) or not all(isinstance(x, str) for x in buffers):
        raise DefinitionError(
            f'Give the buffers as a dict such as {{"x": "N"}}, not {brief(buffers)}.'
        )
    if not isinstance(name, str | None):
        raise DefinitionError(f"A kernel's name is text, not {brief(name)}.")
    is_single = isinstance(facts, str) or not isinstance(facts, Iterable)
    given = Given(grid, block, dict(buffers), [facts] if is_single else list(facts))
    try:
        module = Module(text) if is_python(text) else None
        if module and not module.functions:  # A kernel may be in a string, as Inductor's are.
            module = (
                Module(inner) if (inner := module.strings_with("@triton.jit")).strip() else module
            )
        if module and module.functions:
            followed = read_triton(module, name, given)
        else:
            followed = read_cuda(
                Source(module.strings_with("__(global|device)__") if module else text), name, given
            )
        if strangers := [x for x in buffers if x not in followed.launch.names]:
            known = listed(sorted(followed.launch.names) or ["none"])
            raise DefinitionError(
                f"{followed.name} has no pointer called {strangers[0]}. It has {known}."
            )
        followed.ask_for_the_rest()
        followed.launch.example(1)  # What the kernel asserts may contradict the facts.
        return ForeignKernel(Built(followed))
    except RecursionError:
        raise FormulaError("The kernel is nested too deep to be followed.") from None


def _text(source: object) -> str:
    if isinstance(source, PathLike):
        try:
            with Path(source).open(encoding="utf-8-sig", errors="replace") as file:
                source = file.read(MOST_CHARACTERS + 1)
        except OSError as error:
            raise DefinitionError(f"Cannot read {source}: {error.strerror}.") from None
    elif not isinstance(source, str):
        raise DefinitionError(
            f"A source is text or a Path, not the {type(source).__name__} {brief(source)}. "
            "For a Triton function, pass the Path of its file."
        )
    elif "(" not in source and source.endswith((".cu", ".cuh", ".py")):
        raise DefinitionError(f"This text is the name of a file. Pass Path({source!r}).")
    if len(source) > MOST_CHARACTERS:
        raise DefinitionError(f"A source may have at most {MOST_CHARACTERS:,} characters.")
    if "\0" in source:
        raise DefinitionError("The source has null characters. Save it as UTF-8.")
    return source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
