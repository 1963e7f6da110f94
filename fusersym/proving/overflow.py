"""Which overflows a proof may take not to happen.

With symbolic sizes nearly every fixed-width index overflows at some size. A proof is about the
sizes at which none does, and says so. That holds only for values that fit while the sizes are
small. One that can wrap even then, such as ``threadIdx.x - 1`` or a hash, is followed exactly, and
so is one whose names the user has bounded.
"""

from fusersym.proving.domain import Domain
from fusersym.symbolic.bridge import read, write_condition
from fusersym.symbolic.hardware import MOST_BLOCKS
from fusersym.symbolic.intervals import Interval, NumericIntervals
from fusersym.symbolic.simplifier.problem import Problem
from fusersym.symbolic.terms import TRUE, ZERO, Atom, Poly, apply, constant, transform, walk

#: What counts as a small size. A shift by a size overflows so soon that signed values get less.
_SMALL_UNSIGNED, _SMALL_SIGNED = 64, 16


class Overflows:
    """Collects the assumptions, as a problem's wrapping remainders and signed values are met."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.context = problem, problem.context
        self.unwrapped: dict[Atom, Poly] = {}
        """What takes the place of each remainder that is assumed not to wrap far."""
        self.fitting: list[Poly] = []
        """The assumptions that allow that."""
        self.signed: list[Poly] = []
        """That signed values fit."""

    def unwrap(self, wrap: Atom) -> None:
        """Any remainders inside it must have been met before."""
        x, end = transform(wrap.args[0], self.unwrapped), wrap.args[1].offset
        given = self.context.assuming(*map(write_condition, self.fitting))

        def unproved(low: int, high: int) -> list[Poly]:
            shift = end // 2 if x.offset >= end // 4 else 0  # A signed value was moved up by this.
            first, value, last = constant(low - shift), x - shift, constant(high - shift)
            tests = apply("<=", first, value), apply("<", value, last)
            return [test for test in tests if not given.proves(write_condition(test))]

        small = self._small(x, _SMALL_UNSIGNED, is_signed=False)
        tests = unproved(0, end)
        if all(_is_evident(test, small) for test in tests):
            self.fitting += tests
            self.unwrapped[wrap] = x
        elif (tests := unproved(-end, end)) and all(_is_evident(test, small) for test in tests):
            self.fitting += tests
            self.unwrapped[wrap] = apply("if", apply("<=", ZERO, x), x, x + end)

    def excuses(self, fits: Poly) -> bool:
        """Whether it is evident, or may be assumed, that a signed value fits its type."""
        if _is_evident(fits, self.context.simplifier.prover.intervals):
            return True
        is_likely = _is_evident(fits, self._small(fits, _SMALL_SIGNED, is_signed=True))
        self.signed += [fits] * is_likely
        return is_likely

    def _small(self, x: Poly, size: int, is_signed: bool) -> NumericIntervals:
        """Intervals in which each name that the user left with no upper bound has a small one.

        An unsigned value may be meant to wrap, so there a loop that has no end keeps none.
        """
        prover = self.context.simplifier.prover
        ranges: dict[Atom, Interval[Poly]] = {}
        for name in Domain(self.context, *(a.source for a in walk(x) if not a.args)).names:
            [atom] = read(name).atoms
            first, last = prover.ranges.get(atom, (None, None))
            low, high = prover.intervals.of_atom(atom)
            is_grid = high in (MOST_BLOCKS[0] - 1, MOST_BLOCKS[0]) and self._is_hardware(name.name)
            is_endless = first is not None and last is None
            if last is not None and not last.is_constant:
                ranges[atom] = first, last
                continue
            if is_grid or (high is None and (is_signed or not is_endless)):
                low = -size if low is None else low
                high = max(low, 0) + size
            first, last = (None if end is None else constant(end) for end in (low, high))
            ranges[atom] = first, last
        return NumericIntervals(ranges)

    def _is_hardware(self, name: str) -> bool:
        """Whether only the hardware bounds it."""
        is_builtin = "." in self.problem.reading.aliases.get(name, name)
        return is_builtin and all(name != bounded.name for bounded in self.problem.bounded)


def _is_evident(condition: Poly, intervals: NumericIntervals) -> bool:
    """Whether intervals alone show it."""
    atom = condition.atom
    if atom is None:
        return condition == TRUE
    if atom.op in ("and", "or"):
        return (all if atom.op == "and" else any)(_is_evident(x, intervals) for x in atom.args)
    gap = atom.args[1] - atom.args[0]
    return atom.op in ("<", "<=") and intervals.at_least(gap, int(atom.op == "<"))
