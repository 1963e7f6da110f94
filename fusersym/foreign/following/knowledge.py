"""What is known of the symbols in a kernel's formulas, and what follows from that."""

import functools
import itertools
from collections import ChainMap
from collections.abc import Iterable

from sympy import Dummy, S

from fusersym.foreign.following.records import Loop, Path, conditions
from fusersym.foreign.following.values import Data
from fusersym.symbolic import Context, symbol
from fusersym.symbolic.algebra import floored
from fusersym.symbolic.bridge import expand, read, write, write_condition
from fusersym.symbolic.intervals import Interval, NumericIntervals
from fusersym.symbolic.reading.integers import Type
from fusersym.symbolic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Atom,
    Op,
    Poly,
    apply,
    constant,
    operands_of,
    opposite,
    walk,
)

Ranges = dict[Atom, Interval[Poly]]

SMALL = 8
"""A value that fits its type while the sizes are this small is taken not to overflow."""

#: The simplifier is spared longer formulas, and all but the innermost tests.
_LONGEST, _MOST_TESTS = 250, 12


def atom_of(name: str) -> Atom:
    return read(symbol(name)).atoms[0]


class Knowledge:
    """A name that is in none of its tables is a size, which is at least 1."""

    def __init__(self) -> None:
        self.facts: list[Poly] = []
        self.sizes: dict[Atom, Type | None] = {}
        """The parameters and the names in the launch, each with its type if it has one."""
        self.signed: set[Atom] = set()
        """The sizes that may be below 1."""
        self.extents: dict[Atom, Poly] = {}
        """Of the threads, the blocks and the lanes."""
        self.lanes: set[Atom] = set()
        self.unknowns: dict[Atom, Data] = {}
        """Each stands for the outcome of one test on data."""
        self.example: dict[Atom, int] = {}
        """Small sizes that meet the facts."""
        self._any: Ranges = {}
        self._intervals: dict[tuple[Path, int | None], NumericIntervals] = {}

    def assume(self, fact: Poly) -> None:
        self.facts += [x for x in operands_of(fact, "and") if x != TRUE and x not in self.facts]
        self._intervals.clear()

    def add_size(self, atom: Atom, kind: Type | None, is_signed: bool) -> None:
        self.sizes[atom] = kind
        self.signed.update([atom] * is_signed)
        self._intervals.clear()

    def add_range(self, atom: Atom, extent: Poly) -> None:
        if atom not in self.extents:
            self.extents[atom] = extent
            self._intervals.clear()

    def fresh(self) -> Atom:
        """A symbol for any integer."""
        [atom] = read(Dummy("any", integer=True)).atoms
        self._any[atom] = None, None
        return atom

    def unused(self, stem: str, path: Path = ()) -> Atom:
        """A symbol with this name or one like it, which has no other meaning here."""
        taken = {*self.sizes, *self.extents, *(x.variable for x in path if isinstance(x, Loop))}
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        return next(atom for atom in map(atom_of, names) if atom not in taken)

    def is_uniform(self, *formulas: Poly) -> bool:
        """Whether they depend on nothing but the sizes."""
        return all(atom in self.sizes for atom in walk(*formulas) if not atom.args)

    def divided(self, op: Op, x: Poly, d: Poly) -> Poly:
        """``(n + 31) // 32`` is ``ceildiv(n, 32)``, so that the kernel and its grid agree."""
        is_rounded_up = op == "//" and len(x - d + 1) < len(x) and self.is_uniform(x, d)
        if is_rounded_up and self.is_evident(apply("<", ZERO, d)):
            return apply("ceildiv", x - d + 1, d)
        return apply(op, x, d)

    # Tests on data.

    def unknown(self, data: Data) -> Poly:
        """A condition that may or may not hold."""
        [atom] = read(Dummy("data", integer=True)).atoms
        self.unknowns[atom] = data
        return apply("!=", atom.poly, ZERO)

    def doubts(self, *formulas: Poly) -> list[Data]:
        """The data that some conditions depend on."""
        return [self.unknowns[atom] for atom in walk(*formulas) if atom in self.unknowns]

    def possible(self, condition: Poly) -> Poly:
        """Where a condition holds for some data."""
        atom = condition.atom
        if atom and atom.op in ("and", "or"):
            return apply(atom.op, *map(self.possible, atom.args))
        return TRUE if self.doubts(condition) else condition

    def certain(self, condition: Poly) -> Poly:
        """Where it holds for all data."""
        return opposite(self.possible(opposite(condition)))

    # Proofs.

    def intervals(self, path: Path = (), most: int | None = None) -> NumericIntervals:
        """If there is a `most`, it bounds each size that no fact does."""
        if (found := self._intervals.get((path, most))) is None:
            loops = {x.variable: x.extent for x in path if isinstance(x, Loop)}
            counters: Ranges = {atom: (ZERO, n - 1) for atom, n in (self.extents | loops).items()}
            ranges = ChainMap(counters, self._size_ranges(most), self._any)
            gaps = _gaps((*self.facts, *conditions(path)))
            found = self._intervals[path, most] = NumericIntervals(ranges, gaps)
        return found

    def _stated(self) -> NumericIntervals:
        """By the facts alone."""
        return NumericIntervals(dict.fromkeys(self.signed, (None, None)), _gaps(self.facts))

    def open_sizes(self) -> list[Atom]:
        """Those that the facts leave without a least or a greatest value."""
        return [atom for atom in self.sizes if None in self._stated().of_atom(atom)]

    def _size_ranges(self, most: int | None) -> Ranges:
        ranges: Ranges = {}
        stated = self._stated()
        for atom, kind in self.sizes.items():
            low, high = stated.of_atom(atom)
            if most is not None:
                reach = max(most, abs(self.example.get(atom, 0)))
                low, high = -reach if low is None else low, reach if high is None else high
            if kind is not None:
                low = kind.least if low is None else max(low, kind.least)
                high = kind.end - 1 if high is None else min(high, kind.end - 1)
            first, last = (None if end is None else constant(end) for end in (low, high))
            ranges[atom] = first, last
        return ranges

    def is_evident(self, condition: Poly, path: Path = (), most: int | None = None) -> bool:
        """Whether intervals show it, perhaps with the help of one condition on the path."""
        atom = condition.atom
        if atom is None:
            return condition == TRUE
        if atom.op in ("and", "or"):
            check = all if atom.op == "and" else any
            return check(self.is_evident(x, path, most) for x in atom.args)
        if self.doubts(condition):
            return False
        intervals, gap = self.intervals(path, most), expand(atom.args[1] - atom.args[0])
        if atom.op == "==":
            return intervals.of(gap) == (0, 0)
        if atom.op == "!=":
            return intervals.at_least(gap, 1) or intervals.at_least(-gap, 1)
        gap -= int(atom.op == "<")
        if intervals.at_least(gap, 0):
            return True
        return any(intervals.at_least(x, 0) for y in _gaps(conditions(path)) for x in _less(gap, y))

    def decided(self, condition: Poly, path: Path) -> Poly:
        """The condition without its parts that evidently hold, or evidently fail."""
        atom = condition.atom
        if atom and atom.op in ("and", "or"):
            return apply(atom.op, *(self.decided(x, path) for x in atom.args))
        if atom is None:
            return condition
        if self.is_evident(condition, path):
            return TRUE
        return FALSE if self.is_evident(opposite(condition), path) else condition

    def proves(self, condition: Poly, path: Path = ()) -> bool:
        if self.is_evident(condition, path):
            return True
        is_open = condition.depth > 0 and condition.size <= _LONGEST and not self.doubts(condition)
        return is_open and self.context(path, condition).proves(write_condition(condition))

    def context(self, path: Path, *formulas: Poly) -> Context:
        """For the simplifier. It has the ranges that bear on the path and the `formulas`."""
        tests = [self.possible(x) for x in conditions(path) if x.size <= _LONGEST]
        given = [*self.facts, *tests[-_MOST_TESTS:]]
        loops = {x.variable: x.extent for x in path if isinstance(x, Loop)}
        extents = self.extents | loops
        used = set(walk(*given, *formulas))
        used.update(walk(*(n for atom, n in extents.items() if atom in used)))
        ranges = {
            atom.source: (None, None)
            for atom in walk(*_polys(x for x in used if x in self.signed or x in self._any))
        }
        for atom, extent in extents.items():
            if atom in used:
                is_fixed = extent.size <= _LONGEST and extents.keys().isdisjoint(walk(extent))
                ranges[atom.source] = S.Zero, write(extent) if is_fixed else None
        return Context(ranges, map(write_condition, given))


def _polys(atoms: Iterable[Atom]) -> list[Poly]:
    return [atom.poly for atom in sorted(atoms, key=lambda atom: atom.key)]


def _gaps(tests: Iterable[Poly]) -> list[Poly]:
    """Formulas that are at least 0 where the tests hold."""
    return [gap for test in tests for gap in _gaps_of(test)]


@functools.lru_cache(maxsize=4096)
def _gaps_of(test: Poly) -> list[Poly]:
    atoms = (expand(x).atom for x in operands_of(test, "and"))
    return [
        atom.args[1] * sign
        for atom in atoms
        if atom and atom.op in ("<=", "==")
        for sign in (1, -1)[: 1 + (atom.op == "==")]
    ]


def _less(x: Poly, gap: Poly) -> Iterable[Poly]:
    """Formulas that are at most `x`, as they lack a multiple of `gap` that cancels some term."""
    multiples: set[Poly] = set()
    for m, c in gap.terms.items():
        if m and x.terms.get(m, 0) * c > 0:
            multiples.add(floored(constant(abs(x.terms[m])), abs(c)))
    return (x - gap * times for times in multiples if times)
