"""Loops. A loop is a step that is repeated until it jumps out, so its test is a ``break``.

One step is first followed with a symbol for each variable, to *guess* what the variables are at
step ``k`` and how many steps there are. It is then followed with those formulas, which *checks*
them by induction: each must come out as its own formula at ``k + 1``. A variable that does not
becomes data. A short loop in which that would happen, such as one that halves, is unrolled.
"""

import ast
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from fusersym.foreign.following.flow import Exit, Variables, kept
from fusersym.foreign.following.guesses import Guess, Guesses, Start
from fusersym.foreign.following.induction import (
    are_equal,
    at_step,
    widened,
)
from fusersym.foreign.following.records import Gap, Loop, Record, Visit, Wait, conditions
from fusersym.foreign.following.values import Data, Entry
from fusersym.symbolic.bridge import expand
from fusersym.symbolic.reading.integers import Value
from fusersym.symbolic.reading.interpreter import MOST_ITERATIONS
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, constant, transform

MOST_UNROLLED = 64
"""Steps of a loop that is unrolled although it need not be, or whose count is not constant."""
_MOST_TESTED = 4000
"""The length of the tests that lead to one of those steps."""


class Loops(Guesses):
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
        guess = self.guess(node, step, start)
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

    def _unroll(self, node: ast.AST, step: Callable[[], None], start: Start) -> bool:
        self.restart(start, {})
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
            self.restart(start, forms, loop, *tests)
            step()
            wider: dict[Hashable, Entry] = {}
            for key, form in forms.items() if self.is_reached else ():
                end = self.variables[key]
                if end is not form or form is not start.variables[key]:
                    wide = widened(form, end, self.changing(node), agree)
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
        self.restart(start, {})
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
