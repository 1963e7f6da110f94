"""Guesses what a loop does, from one step that is followed with a symbol for each variable.

No proof rests on the formulas that are guessed, since `loops.py` checks them.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fusersym.foreign.following.flow import Flow, Variables
from fusersym.foreign.following.induction import (
    closed_forms,
    count,
    with_number,
)
from fusersym.foreign.following.records import Loop, Path, Visit, conditions
from fusersym.foreign.following.values import Data, Entry, Pointer, leaves, mapped, pointers
from fusersym.symbolic.reading.integers import Value
from fusersym.symbolic.reading.nodes import assigned
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, constant, opposite, transform, walk


@dataclass(frozen=True)
class Start:
    """The state before a loop."""

    path: Path
    variables: Variables
    records: int
    jumps: int


@dataclass
class Guess:
    """The variables at step `k`, and the tests that end the loop, each with its count."""

    k: Atom
    forms: Variables = field(default_factory=dict)
    counts: dict[Poly, Poly] = field(default_factory=dict)
    constants: list[Poly] = field(default_factory=list)
    """The tests that fail at the first step, or never."""
    is_regular: bool = True
    """Whether unrolling would show nothing more."""
    is_steered: bool = False
    """Whether a variable that has no formula decides when the loop ends."""


def _alternating(form: Entry, end: Entry, k: Atom) -> Entry:
    """A pointer that moves to another buffer is guessed to come back in the next step."""
    match form, end:
        case Pointer([(_, first)]) as pointer, Pointer([(_, second)]) if first is not second:
            is_even = apply("==", apply("%", k.poly, constant(2)), ZERO)
            return replace(pointer, targets=((is_even, first), (opposite(is_even), second)))
    return form


class Guesses(Flow):
    def restart(self, start: Start, forms: Variables, *steps: Poly | Loop) -> None:
        self.path, self.variables = (*start.path, *steps), start.variables | forms
        del self.records[start.records :], self.jumps[start.jumps :]

    def changing(self, node: ast.AST) -> Data:
        return Data(f"a variable that the loop at line {self.line(node)} changes irregularly")

    def guess(self, node: ast.AST, step: Callable[[], None], start: Start) -> Guess:
        keys = [self.key(x.id) for x in assigned([node])]
        carried: Variables = {}
        starts: dict[Atom, Poly] = {}

        def stand_in(value: Value) -> Value:
            starts[atom := self.known.fresh()] = value.number
            return with_number(value, atom.poly)

        self.machine.guessing += 1
        while True:
            fresh = (key for key in dict.fromkeys(keys) if key not in carried)
            carried |= {
                key: mapped(start.variables[key], stand_in)
                for key in fresh
                if key in start.variables
            }
            self.restart(start, carried)
            step()
            keys = [
                key
                for key, entry in start.variables.items()
                if key not in carried and self.variables[key] is not entry
            ]
            if not keys or not self.is_reached:
                break
        self.machine.guessing -= 1
        guess = Guess(
            self.known.fresh(), is_regular=self.is_reached, is_steered=not self.is_reached
        )
        if self.is_reached:
            self._solve(node, guess, start, carried, starts)
        return guess

    def _solve(
        self,
        node: ast.AST,
        guess: Guess,
        start: Start,
        carried: Variables,
        starts: dict[Atom, Poly],
    ) -> None:
        steps: dict[Atom, Poly] = {}
        lanes = {}

        def symbol_of(value: Value) -> Atom:
            return walk(value.formula)[0]

        for key, entry in carried.items():
            end = self.variables[key]
            for before, after in zip(leaves(entry), leaves(end), strict=False):
                if isinstance(before, Value) and isinstance(after, Value):
                    steps[symbol_of(before)] = after.number
                    lanes[symbol_of(before)] = before.lanes | after.lanes
            aims = ([p.targets for p in pointers(x)] for x in (entry, end))
            guess.is_regular &= next(aims) == next(aims)
        forms = closed_forms(guess.k, starts, steps, lambda x: not self.known.doubts(x))
        irregular = {x for x in steps if x not in forms and not self.known.doubts(steps[x])}

        def form(value: Value) -> Value | Data:
            if (atom := symbol_of(value)) not in forms:
                return self.changing(node)
            return replace(with_number(value, forms[atom]), lanes=lanes[atom])

        for key, entry in carried.items():
            is_data = isinstance(end := self.variables[key], Data) and isinstance(entry, Value)
            guess.forms[key] = end if is_data else _alternating(mapped(entry, form), end, guess.k)
        for test in (transform(x, forms) for x in conditions(self.path[len(start.path) :])):
            inside = set(walk(test))
            guess.is_steered |= bool(inside & irregular)
            if self.known.doubts(test) or inside & starts.keys():
                continue
            if guess.k not in inside:
                guess.constants.append(test)
                continue
            steps_taken = count(guess.k, test, lambda x: self.known.proves(x, start.path))
            guess.counts |= {} if steps_taken is None else {test: steps_taken}
            guess.is_regular &= steps_taken is not None
        inside_loop = self.records[start.records :]
        used = walk(
            *(x.event.offset for x in inside_loop if isinstance(x.event, Visit)),
            *(test for x in inside_loop for test in conditions(x.path)),
        )
        shifts = (x for atom in used if atom.op == "2**" for x in walk(*atom.args))
        guess.is_regular &= not irregular and starts.keys().isdisjoint(shifts)
