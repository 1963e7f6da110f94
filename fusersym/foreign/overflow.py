"""Up to which sizes a kernel's integers fit their types.

With symbolic sizes nearly every 32-bit index overflows at some size. A value that fits while the
sizes are small is taken to fit, and the report says how far it surely does. Any other value, and
so every value whose sizes are fixed, is for the verifier to judge.
"""

import bisect
from collections.abc import Iterable

from fusersym.foreign.following.knowledge import SMALL, Knowledge
from fusersym.foreign.following.records import Loop, Path, Record, conditions
from fusersym.foreign.requests import listed
from fusersym.symbolic import formula
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.terms import Atom, Poly, opposite, walk

_LARGEST = 2**62
_SMALL_SHIFT = 16


class Overflows:
    def __init__(self, known: Knowledge, records: Iterable[Record]) -> None:
        self.known, self.limit = known, _LARGEST
        self.doubtful: list[tuple[Path, Need]] = []
        self._sizes: set[Atom] = set()
        self._tightest: Need | None = None
        for path, need in dict.fromkeys(x for x in records if isinstance(x.event, Need)):
            assert isinstance(need, Need)
            self._add(path, need)

    def _add(self, path: Path, need: Need) -> None:
        def holds(most: int | None) -> bool:
            return self.known.is_evident(need.condition, path, most) or any(
                self.known.is_evident(opposite(test), (), most) for test in conditions(path)
            )

        if holds(None):
            return
        least = _SMALL_SHIFT if any(x.op == "2**" for x in walk(need.condition)) else SMALL
        least = _SMALL_SHIFT if "shifts" in need.fault else least
        if not (need.is_overflow and holds(least)):
            self.doubtful.append((path, need))
            return
        self._sizes |= self._inputs(path, need.condition)
        if not holds(self.limit):
            powers = range(least.bit_length(), self.limit.bit_length())
            bits = powers.start + bisect.bisect_left(powers, True, key=lambda n: not holds(2**n))
            sizes = range(max(least, 2 ** (bits - 1)), min(2**bits, self.limit))
            fitting = bisect.bisect_left(sizes, True, key=lambda n: not holds(n))
            self.limit, self._tightest = max(sizes.start + fitting - 1, least), need

    def _inputs(self, path: Path, condition: Poly) -> set[Atom]:
        """The symbols that a condition depends on, through the ranges of its variables too."""
        extents = self.known.extents | {x.variable: x.extent for x in path if isinstance(x, Loop)}
        found = set(walk(condition, *conditions(path)))
        while not (more := set(walk(*(extents[x] for x in found & extents.keys())))) <= found:
            found |= more
        return found

    def assumptions(self) -> list[str]:
        if self._tightest is None:
            return []
        sizes = [x for x in self.known.open_sizes() if x in self._sizes]
        lows = (self.known.intervals().at_least(x.poly, 0) for x in sizes)
        names = [
            formula(x.source) if low else f"|{formula(x.source)}|"
            for x, low in zip(sizes, lows, strict=True)
        ]
        width = "32-bit " * ("32 bits" in self._tightest.fault)
        bound = (
            f"{listed(names)} {'are' if names[1:] else 'is'} at most {self.limit:,}"
            if names
            else "the facts hold"
        )
        return [f"no {width}index overflows (none does while {bound})"]
