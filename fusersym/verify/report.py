"""What verification found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["proved", "checked", "refuted", "unknown"]


@dataclass(frozen=True)
class Counterexample:
    """Sizes at which evaluating the kernel's accesses shows a fault.

    ``block`` and ``thread`` are ``(x, y, z)``, or None for an element that no thread writes.
    """

    sizes: dict[str, int]
    tensor: str
    offset: int
    block: tuple[int, ...] | None
    thread: tuple[int, ...] | None
    fault: str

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
    """What goes wrong at a counterexample that is only the value of each name."""

    def __str__(self) -> str:
        found = str(self.counterexample)
        if isinstance(self.counterexample, dict):
            values = ", ".join(f"{name}={value}" for name, value in self.counterexample.items())
            found = f"with {values}, " * bool(values) + self.fault
        detail = {
            "proved": "",
            "checked": f"only for {self.bound}; no proof for all sizes was found",
            "refuted": found,
            "unknown": "neither a proof nor a counterexample was found",
        }[self.status]
        return f"{self.status:9}{self.statement}" + f"\n{'':11}{detail}" * bool(detail)


@dataclass(frozen=True, repr=False)
class Verification:
    """Some claims, each with its verdict. They concern the sizes that meet the ``assumptions``."""

    claims: tuple[Claim, ...]
    assumptions: tuple[str, ...]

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
        lines = (line for claim in self.claims for line in str(claim).splitlines())
        return "\n  ".join([f"{verdict}{given}:", *lines])
