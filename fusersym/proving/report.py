"""What verification found."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Status = Literal["proved", "checked", "refuted", "unknown"]


Place = tuple[int, ...]

#: When several claims of one kind are all proved, the report has only this line for them.
_SUMMARIES = {
    "bounds": "every access is in bounds",
    "races": "there is no race",
    "written": "shared memory is written before it is read",
    "once": "each element of each output is written exactly once",
    "folds": "each reduction folds each of its terms exactly once",
}


@dataclass(frozen=True)
class Counterexample:
    """Sizes at which a kernel has a fault.

    ``block`` and ``thread`` are ``(x, y, z)``, or None for an element that no thread writes.
    ``other`` has the second block and thread of a race, and ``lines`` are those of a user's source.
    """

    sizes: dict[str, int]
    tensor: str
    offset: int
    block: Place | None
    thread: Place | None
    fault: str
    lines: tuple[int, ...] = ()
    other: tuple[Place, Place] | None = None

    def __str__(self) -> str:
        sizes = ", ".join(f"{name}={value}" for name, value in self.sizes.items())
        who = "" if self.thread is None else f"thread {self.thread} of block {self.block} "
        return f"with {sizes}, " * bool(sizes) + who + self.fault


@dataclass(frozen=True)
class Claim:
    """A statement is ``proved`` for all sizes, or ``checked`` only for those in ``bound``."""

    statement: str
    status: Status
    bound: str = ""
    counterexample: Counterexample | dict[str, int] | None = None
    fault: str = ""
    """Why it has no proof, or what goes wrong at a counterexample that is only names' values."""
    kind: str = ""
    buffer: str = ""
    lines: tuple[int, ...] = ()
    """Those lines of a user's source for which it has no proof."""

    def __str__(self) -> str:
        found = str(self.counterexample)
        if isinstance(self.counterexample, dict):
            values = ", ".join(f"{name}={value}" for name, value in self.counterexample.items())
            found = f"with {values}, " * bool(values) + self.fault
        detail = {
            "proved": "",
            "checked": f"only for {self.bound}; {self.fault or 'no proof for all sizes was found'}",
            "refuted": found,
            "unknown": self.fault or "neither a proof nor a counterexample was found",
        }[self.status]
        return f"{self.status:9}{self.statement}" + f"\n{'':11}{detail}" * bool(detail)


@dataclass(frozen=True, repr=False)
class Verification:
    """Some claims, each with its verdict. They concern the sizes that meet the ``assumptions``.

    ``trusts`` names what the proofs take to be right, and do not judge.
    """

    claims: tuple[Claim, ...]
    assumptions: tuple[str, ...]
    trusts: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        """The worst of those of the claims."""
        worst: tuple[Status, ...] = ("refuted", "unknown", "checked")
        return next((x for x in worst if any(c.status == x for c in self.claims)), "proved")

    @property
    def ok(self) -> bool:
        """Whether every claim is proved for all sizes. Checking up to a bound is not enough."""
        return self.status == "proved"

    @property
    def counterexample(self) -> Counterexample | dict[str, int] | None:
        return next((c.counterexample for c in self.claims if c.status == "refuted"), None)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "Proved for all sizes" if self.ok else "Not proved for all sizes"
        verdict = "Refuted" if self.status == "refuted" else verdict
        given = f", given {' and '.join(self.assumptions)}" * bool(self.assumptions)
        lines = [line for claim in self._summarised() for line in str(claim).splitlines()]
        trusted = textwrap.wrap(f"It trusts {'; '.join(self.trusts)}.", 100) if self.trusts else []
        return "\n".join(["\n  ".join([f"{verdict}{given}:", *lines]), *trusted])

    def _summarised(self) -> Iterator[Claim]:
        for claim in self.claims:
            alike = [other for other in self.claims if other.kind == claim.kind]
            all_proved = all(other.status == "proved" for other in alike)
            if not (claim.kind in _SUMMARIES and alike[1:] and all_proved):
                yield claim
            elif claim is alike[0]:
                yield Claim(_SUMMARIES[claim.kind], "proved")
