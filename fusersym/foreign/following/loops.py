"""Loops. A loop is a step that is repeated until it jumps out, so its test is a ``break``.

One step is first followed with a symbol for each variable, to *guess* what the variables are at
step ``k`` and how many steps there are. It is then followed with those formulas, which *checks*
them by induction: each must come out as its own formula at ``k + 1``. A variable that does not
becomes data. A short loop in which that would happen, such as one that halves, is unrolled.
"""

import ast
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from fusersym.foreign.following.flow import Exit, Flow, Variables, kept
from fusersym.foreign.following.induction import (
    are_equal,
    at_step,
    closed_forms,
    count,
    widened,
    with_number,
)
from fusersym.foreign.following.records import Gap, Loop, Path, Record, Visit, Wait, conditions
from fusersym.foreign.following.values import Data, Entry, leaves, mapped, pointers
from fusersym.symbolic.bridge import expand
from fusersym.symbolic.reading.integers import Value
from fusersym.symbolic.reading.interpreter import MOST_ITERATIONS
from fusersym.symbolic.reading.nodes import assigned, spelled
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, constant, transform, walk

MOST_UNROLLED = 64
"""Steps of a loop that is unrolled although it need not be, or whose count is not constant."""
_MOST_TESTED = 4000
"""The length of the tests that lead to one of those steps."""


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


class Loops(Flow):
    def leave_unless(self, node: ast.AST, test: Entry) -> None:
        self.branch(node, self.unary(node, "not", test), lambda: self.jump("break"))

    def body(self, node: ast.AST, statements: Iterable[ast.stmt]) -> None:
        entry, first = self.path, len(self.jumps)
        self.block(statements)
        self.catch(node, "continue", entry, first)

    def loop(
        self, node: ast.AST, step: Callable[[], None], name: str, unroll: bool = False
    ) -> None:
        """`name` is that of the loop's counter."""
        start = Start(self.path, dict(self.variables), len(self.records), len(self.jumps))
        if unroll and self._unroll(node, step, start):
            return
        guess = self._guess(node, step, start)
        unroll = guess.is_steered
        if guess.counts:
            most = self.known.intervals(start.path).of(apply("min", *guess.counts.values()))[1]
            unroll = not guess.is_regular and most is not None and most <= MOST_UNROLLED
        if unroll and self._unroll(node, step, start):
            return
        counter = guess.forms.get(self.key(name))
        is_plain = isinstance(counter, Value) and counter.formula == guess.k.poly
        k = self.known.unused(
            spelled(name).strip() + "_step" * (not is_plain and name != "step"), start.path
        )
        if not (guess.counts and self._counted(node, step, start, guess, k)):
            self._uncounted(node, step, start, k)

    def _restart(self, start: Start, forms: Variables, *steps: Poly | Loop) -> None:
        self.path, self.variables = (*start.path, *steps), start.variables | forms
        del self.records[start.records :], self.jumps[start.jumps :]

    def _changing(self, node: ast.AST) -> Data:
        return Data(f"a variable that the loop at line {self.line(node)} changes irregularly")

    def _unroll(self, node: ast.AST, step: Callable[[], None], start: Start) -> bool:
        self._restart(start, {})
        for number in range(MOST_ITERATIONS + 1):
            step()
            if self.machine.language == "c":
                self.variables = kept(self.variables, set(start.variables))
            if not self.is_reached:
                self.catch(node, "break", start.path, start.jumps)
                return True
            tests = conditions(self.path[len(start.path) :])
            if (number >= MOST_UNROLLED and tests) or sum(x.size for x in tests) > _MOST_TESTED:
                break
        return False

    # The guess.

    def _guess(self, node: ast.AST, step: Callable[[], None], start: Start) -> Guess:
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
            self._restart(start, carried)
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
                return self._changing(node)
            return replace(with_number(value, forms[atom]), lanes=lanes[atom])

        for key, entry in carried.items():
            is_data = isinstance(end := self.variables[key], Data) and isinstance(entry, Value)
            guess.forms[key] = end if is_data else mapped(entry, form)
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

    # The check.

    def _checked(
        self,
        node: ast.AST,
        step: Callable[[], None],
        start: Start,
        forms: Variables,
        loop: Loop,
        *tests: Poly,
    ) -> Variables:
        """Follows the step until the formulas, or the data that replace them, account for it."""
        k, forms = loop.variable, start.variables | forms

        def agree(form: Value, end: Value) -> bool:
            following = transform(form.number, {k: k.poly + 1})
            is_same = are_equal(k, following, end.number) or self.known.proves(
                apply("==", following, end.number), self.path
            )
            if is_same:
                self.use(end)
            return is_same

        while True:
            self._restart(start, forms, loop, *tests)
            step()
            wider: dict[Hashable, Entry] = {}
            for key, form in forms.items() if self.is_reached else ():
                end = self.variables[key]
                if end is not form or form is not start.variables[key]:
                    wide = widened(form, end, self._changing(node), agree)
                    wider |= {} if wide is form else {key: wide}
            if not wider:
                return forms
            forms |= wider

    def _counted(
        self, node: ast.AST, step: Callable[[], None], start: Start, guess: Guess, k: Atom
    ) -> bool:
        """The last step that is entered has the number `last`. As a rule it only fails a test."""
        bounds = [transform(x, {guess.k: k.poly}) for x in (*guess.counts, *guess.constants)]
        total = apply("min", *guess.counts.values())
        total = apply("if", apply("and", *guess.constants), total, ZERO)
        is_taken = self.known.proves(apply("<=", ZERO, total), start.path)
        last = total if is_taken else apply("max", total, ZERO)
        entered = Loop(k, last + 1)
        forms = {key: at_step(x, guess.k, k.poly) for key, x in guess.forms.items()}
        forms = self._checked(node, step, start, forms, entered)

        depth = len(start.path) + 1
        tests, plain = conditions(self.path[depth:]), set(map(expand, bounds))

        def follows(test: Poly, others: list[Poly]) -> bool:
            given = (*start.path, entered, *others)
            return expand(test) in map(expand, others) or self.known.proves(test, given)

        if not all(follows(bound, tests) for bound in bounds):
            return False
        others = [x for x in tests if not follows(x, bounds)] if self.is_reached else tests
        is_exact = self.is_reached and not others
        doubt = [] if is_exact else [self.known.unknown(self._ending(node, others))]
        inside = self.records[start.records :]
        is_tested = all(
            plain <= set(map(expand, conditions(x.path[depth:])))
            for x in inside
            if isinstance(x.event, Visit | Wait)
        )
        counted = Loop(k, total)
        for n, (path, event) in enumerate(inside, start.records):
            rest = path[depth:]
            if is_tested and plain <= set(map(expand, conditions(rest))):
                path = (*start.path, counted, *doubt, *rest)
            else:
                path = (*start.path, entered, *doubt, *rest)
            self.records[n] = Record(path, event)
        if not is_exact:
            self._leave_at_any_step(node, start, forms, k)
            return True
        self.jumps[start.jumps :] = [_at(x, start, k, last) for x in self.jumps[start.jumps :]]
        self.path += (ZERO,)
        self.catch(node, "break", start.path, start.jumps)
        return True

    def _uncounted(self, node: ast.AST, step: Callable[[], None], start: Start, k: Atom) -> None:
        """Nothing depends on the step, so two steps show all that any number would."""
        self._restart(start, {})
        step()
        ending = self._ending(node, conditions(self.path[len(start.path) :]))
        uncounted = Loop(k, constant(2)), self.known.unknown(ending)
        blurred = {
            key: widened(entry, self.variables[key], ending, lambda a, b: a.formula == b.formula)
            for key, entry in start.variables.items()
            if self.variables[key] is not entry
        }
        forms = self._checked(node, step, start, blurred, *uncounted)
        modes = (x.event.mode for x in self.records[start.records :] if isinstance(x.event, Visit))
        may_spin = "atomic" in modes
        self._leave_at_any_step(node, start, forms, k)
        if may_spin:
            cause = "this loop may wait for another thread"
            self.record(Gap(offset(node), cause, frozenset(), orders=True))

    def _ending(self, node: ast.AST, tests: list[Poly]) -> Data:
        steps = f"the steps of the loop at line {self.line(node)}"
        if doubts := self.known.doubts(*tests):
            data = self.data(node, *doubts)
            return replace(data, origin=f"{steps}, which depend on {data.origin}")
        return Data(f"{steps}, which are not known to end (a fact may bound its stride or count)")

    def _leave_at_any_step(self, node: ast.AST, start: Start, forms: Variables, k: Atom) -> None:
        data = Data(f"the step at which the loop at line {self.line(node)} ends")
        jumps, variables = self.jumps[start.jumps :], dict(start.variables)
        for ends in (forms, *(jump.variables for jump in jumps)):
            for key, entry in variables.items():
                if ends[key] is not entry:
                    variables[key] = widened(entry, ends[key], data, lambda a, b: a == b)
        del self.jumps[start.jumps :]
        for jump in (x for x in jumps if x.leap == "return"):
            result = jump.result and widened(data, jump.result, data, lambda a, b: False)
            self.jumps.append(
                Exit("return", (*start.path, self.known.unknown(data)), variables, result)
            )
        self.meet(node, start.path, [Exit("end", start.path, variables)], start.jumps)


def _at(jump: Exit, start: Start, k: Atom, step: Poly) -> Exit:
    """The jump as it is taken at one step, seen from outside the loop."""
    tests = (transform(x, {k: step}) for x in conditions(jump.path[len(start.path) + 1 :]))
    variables = {
        key: entry if jump.variables[key] is entry else at_step(jump.variables[key], k, step)
        for key, entry in start.variables.items()
    }
    return Exit(
        jump.leap, (*start.path, *tests), variables, jump.result and at_step(jump.result, k, step)
    )
