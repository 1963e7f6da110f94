"""What the user gives beside the source, and errors that ask for what is left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from fusersym.errors import DefinitionError


@dataclass(frozen=True)
class Given:
    """The arguments of ``read_kernel``, or what a launch in the source says in their place."""

    grid: Any = None
    block: Any = None
    buffers: dict[str, Any] = field(default_factory=dict)
    facts: list[Any] = field(default_factory=list)
    shared_bytes: str | None = None
    line: int = 0
    """That of the launch in the source, if any of this comes from there."""


class Missing(DefinitionError):
    """`argument` mends a call of ``read_kernel``, and `options` a command line."""

    def __init__(self, cause: str, argument: str, options: str) -> None:
        super().__init__(f"{cause} Pass {argument}.")
        self.cause, self.argument, self.options = cause, argument, options

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return Missing, (self.cause, self.argument, self.options)


class Tuned(Missing):
    """The kernel has several configurations. Each of `choices` is one, as facts."""

    def __init__(self, choices: list[list[str]]) -> None:
        cause = f"The kernel is tuned over {len(choices)} configurations, and is read for one."
        super().__init__(cause, *_as_facts(choices[0]))
        self.choices = choices


def listed(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def completed(given: Given, found: Given | None, kernel: str, needs_block: bool) -> Given:
    """What the user gives, with the rest from the launch that was `found` in the source."""
    if found is not None:
        block = found.block if given.block is None else given.block
        buffers, facts = found.buffers | given.buffers, [*found.facts, *given.facts]
        given = replace(found, block=block, buffers=buffers, facts=facts)
    examples = {"grid": '"ceildiv(n, 256)"'} if given.grid is None else {}
    examples |= {"block": "256"} if given.block is None and needs_block else {}
    if examples:
        raise Missing(
            f"The {listed(examples)} of {kernel} cannot be read from the source with certainty.",
            "formulas such as " + ", ".join(f"{name}=({x},)" for name, x in examples.items()),
            "formulas such as " + " ".join(f"--{name} {x}" for name, x in examples.items()),
        )
    return given


def missing_name(names: list[str], given: str | None) -> Missing:
    cause = "There are several kernels" if given is None else f"No kernel is called {given!r}"
    return Missing(
        f"{cause}. The source has {listed(names)}.", f'name="{names[0]}"', f"--name {names[0]}"
    )


def missing_values(names: list[str]) -> Missing:
    cause = f"The accesses depend on {listed(names)}, for which the source gives no value."
    return Missing(cause, *_as_facts([f"{name} == VALUE" for name in names]))


def _as_facts(facts: list[str]) -> tuple[str, str]:
    quoted = [f'"{fact}"' for fact in facts]
    return f"facts=[{', '.join(quoted)}]", " ".join(f"--fact {fact}" for fact in quoted)


def missing_lengths(names: list[str]) -> Missing:
    pairs = ", ".join(f'"{name}": "LENGTH"' for name in names)
    return Missing(
        f"The source does not give the length of {listed(names)}, in elements.",
        f"buffers={{{pairs}}}",
        " ".join(f"--buffer {name}=LENGTH" for name in names),
    )
