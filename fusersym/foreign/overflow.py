"""Up to which sizes a kernel's integers fit their types.

With symbolic sizes nearly every 32-bit index overflows at some size. A value that fits while the
sizes are small is taken to fit, and the report says how far it surely does. Any other value, and
so every value whose sizes are fixed, is for the verifier to judge.
"""

import bisect
import functools
from collections.abc import Iterable, Sequence

from fusersym.foreign.following.knowledge import SMALL, Knowledge
from fusersym.foreign.following.records import Loop, Path, Record, conditions
from fusersym.foreign.requests import listed
from fusersym.symbolic import formula
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, opposite, transform, walk

_LARGEST = 2**62


class Overflows:
    """A size of 32 bits is limited by its own type, if by nothing else."""

    def __init__(self, known: Knowledge, sizes: Sequence[Atom], records: Iterable[Record]) -> None:
        self.known, self.doubtful = known, list[tuple[Path, Need]]()
        self._open = [x for x in known.open_sizes() if x in sizes]
        narrow = {x: kind for x in self._open if (kind := known.sizes[x]) and kind.bits == 32}
        self.limit = min((kind.end - 1 for kind in narrow.values()), default=_LARGEST)
        self._sizes, self._width = set(narrow), "32-bit "
        self._stand_in = functools.cache(self._bounded)
        for path, need in dict.fromkeys(x for x in records if isinstance(x.event, Need)):
            assert isinstance(need, Need)
            self._add(path, need)

    def _holds(self, path: Path, condition: Poly, most: int | None) -> bool:
        return self.known.is_evident(condition, path, most) or any(
            self.known.is_evident(opposite(test), (), most) for test in conditions(path)
        )

    def _add(self, path: Path, need: Need) -> None:
        if self._holds(path, need.condition, None):
            return
        inputs, questions = self._inputs(path, need.condition), [(path, need.condition)]
        if need.is_overflow and not self._holds(*questions[0], self.limit):
            questions.append(self._sharpened(path, need.condition))

        def fails(most: int) -> bool:
            return not any(self._holds(*question, most) for question in questions)

        if not need.is_overflow or fails(SMALL):
            self.doubtful.append((path, need))
            return
        self._sizes |= inputs
        if fails(self.limit):
            powers = [2**n for n in range(SMALL.bit_length(), self.limit.bit_length() + 1)]
            beyond = powers[bisect.bisect_left(powers[:-1], True, key=fails)]
            sizes = range(beyond // 2, min(beyond, self.limit))
            self.limit = max(sizes.start + bisect.bisect_left(sizes, True, key=fails) - 1, SMALL)
            self._width = "32-bit " * ("32 bits" in need.fault)

    def _extents(self, path: Path) -> dict[Atom, Poly]:
        return self.known.extents | {x.variable: x.extent for x in path if isinstance(x, Loop)}

    def _inputs(self, path: Path, condition: Poly) -> set[Atom]:
        """The symbols that a condition depends on, through the ranges of its variables too."""
        extents, found = self._extents(path), set(walk(condition))
        while not (more := set(walk(*(extents[x] for x in found & extents.keys())))) <= found:
            found |= more
        return found | set(walk(*conditions(path)))

    def _sharpened(self, path: Path, condition: Poly) -> tuple[Path, Poly]:
        """The same question, with bounds that intervals would not find."""
        steps: list[Poly | Loop] = []
        for variable, extent in self._extents(path).items():
            if (count := (extent - extent.offset).atom) and count.op == "ceildiv":
                length, stride = count.args
                if self.known.is_evident(apply("<", ZERO, stride), path):
                    steps.append(apply("<", stride * (variable.poly - extent.offset), length))
        parts = (x for x in walk(condition) if x.op == "()" or (x.op == "//" and x.args[1].atoms))
        loops = {x: loop for x in parts if (loop := self._stand_in(path, x))}
        names = {x: loop.variable.poly for x, loop in loops.items()}
        return (*path, *steps, *loops.values()), transform(condition, names)

    def _bounded(self, path: Path, part: Atom) -> Loop | None:
        """A variable that takes all the values of a part, if some size or extent bounds those."""
        parts = (x for extent in self.known.extents.values() for x in extent.atoms)
        if self.known.proves(apply("<=", ZERO, part.poly), path):
            for bound in dict.fromkeys([*parts, *self._open]):
                if self.known.proves(apply("<", part.poly, bound.poly), path):
                    return Loop(self.known.fresh(), bound.poly)
        return None

    def assumptions(self) -> list[str]:
        intervals = self.known.intervals()
        names = [
            formula(x.source) if intervals.at_least(x.poly, 0) else f"|{formula(x.source)}|"
            for x in self._open
            if x in self._sizes
        ]
        if not names or self.limit == _LARGEST:
            return []
        bound = f"{listed(names)} {'are' if names[1:] else 'is'} at most {self.limit:,}"
        return [f"no {self._width}index overflows (none does while {bound})"]
