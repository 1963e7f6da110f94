"""Branches and jumps. Each way through them is followed, and the variables are then joined."""

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fusersym.foreign.following.knowledge import Knowledge
from fusersym.foreign.following.operators import Operators
from fusersym.foreign.following.records import Path, Record, Visit, Wait, conditions
from fusersym.foreign.following.values import Data, Entry
from fusersym.symbolic.reading.integers import BOOL, Value
from fusersym.symbolic.reading.interpreter import MOST_CALLS
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import FALSE, TRUE, Poly, apply, operands_of, opposite

Variables = dict[Hashable, Entry]
Leap = Literal["return", "break", "continue", "end"]


@dataclass(frozen=True)
class Exit:
    """One way out of some code: by a jump, or by reaching its end."""

    leap: Leap
    path: Path
    variables: Variables
    result: Entry | None = None


class Flow(Operators):
    def __init__(self, source: Source, language: Language, known: Knowledge) -> None:
        super().__init__(source, language, known)
        self.variables: Variables = {}
        self.jumps: list[Exit] = []
        """Those whose target has not been reached yet."""
        self.frame = self._frames = self.calls = 0
        """The number of the call at hand, and how many are under way."""

    @property
    def is_reached(self) -> bool:
        return FALSE not in self.path

    def block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if self.is_reached:
                self.count_step(statement)
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        raise NotImplementedError

    def key(self, name: str) -> Hashable:
        return self.frame, name

    def jump(self, leap: Leap, result: Entry | None = None) -> None:
        if self.is_reached:
            self.jumps.append(Exit(leap, self.path, dict(self.variables), result))
        self.path += (FALSE,)

    def branch(
        self, node: ast.AST, test: Entry, *arms: Callable[[], Entry | None]
    ) -> list[Entry | None]:
        """Follows what is done where the test holds, and what is done elsewhere."""
        value = self.test(node, test)
        self.use(value)
        entry, before, first = self.path, self.variables, len(self.jumps)
        holds = self.known.decided(value.formula, entry)
        results, ends, starts = [], [], []
        for condition, arm in zip((holds, opposite(holds)), arms, strict=False):
            self.path, self.variables = _extended(entry, condition), dict(before)
            starts.append((len(self.records), len(self.path)))
            results.append(arm() if self.is_reached else None)
            ends += self.end()
        if len(arms) == 1 and holds != TRUE:
            ends.append(Exit("end", _extended(entry, opposite(holds)), before))
        if arms[1:] and self.known.doubts(holds):
            self._settle_writes(entry, *starts)
        self.meet(node, entry, ends, first, holds)
        return results

    def _settle_writes(self, entry: Path, first: tuple[int, int], second: tuple[int, int]) -> None:
        """A write that both arms make is certain, whatever data choose between them.

        Each arm comes with the number of its first record, and the length of its path.
        """
        others = self.records[second[0] :]
        events = [x.event for x in self.records[first[0] :]]
        if any(isinstance(x, Wait) for x in events):
            return
        read = {x.memory for x in events if isinstance(x, Visit) and x.mode != "write"}
        writes = [
            (path[second[1] :], replace(x, at=0))
            for path, x in others
            if isinstance(x, Visit) and x.memory not in read
        ]
        for n, (path, event) in enumerate(self.records[first[0] : second[0]], first[0]):
            if (
                isinstance(event, Visit)
                and (write := (path[first[1] :], replace(event, at=0))) in writes
            ):
                writes.remove(write)
                self.records[n] = Record((*entry, *write[0]), event)

    def end(self) -> list[Exit]:
        return [Exit("end", self.path, self.variables)] * self.is_reached

    def catch(self, node: ast.AST, leap: Leap, entry: Path, first: int) -> Entry | None:
        """Here is the target of the jumps of one kind, from number `first` on."""
        caught = [x for x in self.jumps[first:] if x.leap == leap]
        self.jumps[first:] = [x for x in self.jumps[first:] if x.leap != leap]
        return self.meet(node, entry, caught + self.end(), first)

    def meet(
        self, node: ast.AST, entry: Path, exits: Sequence[Exit], first: int, test: Poly = TRUE
    ) -> Entry | None:
        """Goes on after some code, which was entered on the path `entry`. Gives its result.

        Of two exits, the first is taken where the `test` holds.
        """
        self.path = entry
        for jump in self.jumps[first:]:
            taken = (x for x in conditions(jump.path[len(entry) :]) if x not in self.path)
            self.path = _extended(self.path, opposite(apply("and", *taken)))
        if not exits:
            self.path += (FALSE,)
            return None
        self.variables, result = dict(exits[-1].variables), exits[-1].result
        for way in reversed(exits[:-1]):
            where = apply("and", *conditions(way.path[len(entry) :])) if test == TRUE else test
            taken_here = Value(where, BOOL)
            for key, mine in way.variables.items():
                if (other := self.variables.setdefault(key, mine)) is not mine:
                    self.variables[key] = self.select(node, taken_here, mine, other)
            if way.result is not None:
                result = self.select(node, taken_here, way.result, result or way.result)
        return result

    def call(self, node: ast.AST, body: Callable[[], None]) -> Entry:
        """Follows a function, whose variables are its own."""
        if self.calls == MOST_CALLS:
            return self.give_up(node, f"calls are nested more than {MOST_CALLS} deep")
        frame, entry, first, keys = self.frame, self.path, len(self.jumps), set(self.variables)
        self._frames += 1
        self.frame, self.calls = self._frames, self.calls + 1
        body()
        self.frame, self.calls = frame, self.calls - 1
        for n, jump in enumerate(self.jumps[first:], first):
            self.jumps[n] = replace(jump, leap="return", variables=kept(jump.variables, keys))
        self.variables = kept(self.variables, keys)
        result = self.catch(node, "return", entry, first)
        return result or Data(f"the call at line {self.line(node)}, which returns nothing")

    def assume(self, test: Entry) -> None:
        """An assertion about the sizes, which every thread reaches, becomes a fact."""
        if isinstance(test, Value) and not self.path and not self.machine.guessing:
            for part in operands_of(test.condition, "and"):
                if self.known.is_uniform(part) and not self.known.is_evident(part):
                    self.known.assume(part)


def kept(variables: Variables, keys: set[Hashable]) -> Variables:
    return {key: entry for key, entry in variables.items() if key in keys}


def _extended(path: Path, condition: Poly) -> Path:
    return (*path, *(x for x in operands_of(condition, "and") if x != TRUE and x not in path))
