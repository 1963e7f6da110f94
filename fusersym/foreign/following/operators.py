"""Operators on formulas, pointers and data, and the accesses that pointers make."""

import ast
from collections.abc import Callable
from dataclasses import replace

from fusersym.errors import FormulaError
from fusersym.foreign.following.knowledge import Knowledge
from fusersym.foreign.following.machine import LONG, Machine
from fusersym.foreign.following.records import Gap, Loop, Mode, Path, Record, Visit, Wait
from fusersym.foreign.following.values import (
    Data,
    Entry,
    Group,
    Memory,
    Pointer,
    are_alike,
    divided,
    factor,
    lost,
    pointers,
)
from fusersym.symbolic.bridge import expand
from fusersym.symbolic.reading.integers import ANY, BOOL, Need, Value, either
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.source import Source, offset
from fusersym.symbolic.terms import FALSE, ONE, TRUE, Poly, apply, operands_of, product, walk

MOST_STEPS = 200_000
MOST_RECORDS = 10_000
LONGEST, MOST_FACTORS = 1000, 12
"""A formula that is longer, or has more factors in a term, is taken for data. See `Poly.size`."""


class TooLong(FormulaError):
    """Nothing passes over this error."""


class Operators:
    def __init__(self, source: Source, language: Language, known: Knowledge) -> None:
        self.source, self.known = source, known
        self.machine = Machine(source, language, known)
        self.records: list[Record] = []
        self.assumptions: dict[str, None] = {}
        self._steps = 0

    @property
    def path(self) -> Path:
        """The loops and branches that lead to the code at hand."""
        return self.machine.path

    @path.setter
    def path(self, path: Path) -> None:
        self.machine.path = path

    def line(self, node: ast.AST) -> int:
        return self.source.line(offset(node))

    def count_step(self, node: ast.AST) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS or len(self.records) > MOST_RECORDS:
            cause = (
                f"With its calls and unrolled loops, a kernel may take at most {MOST_STEPS:,} "
                f"steps, and make {MOST_RECORDS:,} accesses and tests"
            )
            raise TooLong(*self.source.error(offset(node), cause).args)

    # Records.

    def record(self, event: Visit | Wait | Gap | Need, *steps: Poly | Loop) -> None:
        if FALSE not in (path := (*self.path, *steps)):
            self.records.append(Record(path, event))

    def use(self, value: Value, *steps: Poly | Loop) -> None:
        """An address or a branch depends on this value, so it must have one."""
        for need in sorted(value.needs, key=lambda x: (x.at, x.fault, x.condition.key)):
            given = {step.variable for step in steps if isinstance(step, Loop)}
            lanes = (x for x in walk(need.condition) if x in self.known.lanes and x not in given)
            self.record(need, *(Loop(x, self.known.extents[x], True) for x in lanes), *steps)

    def give_up(self, node: ast.AST, cause: str) -> Data:
        """Code that may do anything."""
        self.record(Gap(offset(node), cause, orders=True, waits=True, jumps=True))
        return Data(f"line {self.line(node)}")

    def escape(self, node: ast.AST, how: str, *entries: Entry) -> None:
        """Whatever these point into may be accessed in ways that are not followed."""
        for pointer in (x for entry in entries for x in pointers(entry)):
            names = " or ".join(memory.name for _, memory in pointer.targets)
            cause = f"a pointer{names and ' into '}{names} {how}"
            self.record(Gap(offset(node), cause, _memories(pointer)))

    def access(self, node: ast.AST, pointer: Entry, mode: Mode, mask: Value | None = None) -> Data:
        """Gives what a load would."""
        at, loaded = offset(node), Data(f"data loaded at line {self.line(node)}")
        mask = mask or Value(TRUE, BOOL)
        if not isinstance(pointer, Pointer) or not pointer.targets:
            cause = f"this may {_VERBS[mode]} any buffer, as its pointer depends on "
            cause += self.data(node, pointer).origin
            self.record(Gap(at, cause, None, mode, is_access=True), mask.formula)
            return loaded
        for condition, memory in pointer.targets:
            if isinstance(place := pointer.offset, Data):
                cause = f"the index of {memory.name} depends on {place.origin}"
                gap = Gap(at, cause, frozenset({memory}), mode, wanted=place.wanted, is_access=True)
                self.record(gap, mask.formula)
                continue
            lanes = sorted(place.lanes | mask.lanes, key=lambda x: (-x[1], x[0].key))
            loops = [Loop(x.atoms[0], self.known.extents[x.atoms[0]], True) for x, _ in lanes]
            self.use(mask, *loops)
            tests = operands_of(apply("and", mask.formula, condition), "and")
            steps: Path = *loops, *(x for x in tests if x != TRUE)
            if pointer.is_vague:
                steps += (self.known.unknown(Data(f"the layout of {memory.element.name}")),)
            self.use(place, *steps)
            kind = pointer.kind
            visit = Visit(
                memory, place.formula, kind.size, kind.align, mode, at, pointer.subscripts
            )
            self.record(visit, *steps)
        return loaded

    # Values.

    def data(self, node: ast.AST, *operands: Entry) -> Data:
        """The result of an operation that is not followed."""
        found = []
        for x in operands:
            if isinstance(x, Value):
                found += self.known.doubts(x.formula) if x.type == BOOL else []
            elif isinstance(data := x.offset if isinstance(x, Pointer) else x, Data):
                found.append(data)
        if found and all(x.wanted for x in found):
            return Data(found[0].origin, frozenset().union(*(x.wanted for x in found)))
        origins = (x.origin for x in found if not x.wanted)
        return Data(next(origins, f"a value at line {self.line(node)} that is not an integer"))

    def is_formula(self, entry: Entry) -> bool:
        if not isinstance(entry, Value):
            return False
        return entry.type != BOOL or not self.known.doubts(entry.formula)

    def computed(self, node: ast.AST, operation: Callable[..., object], *operands: Entry) -> Entry:
        """An operation of the machine's, if all the operands are formulas and it has a result."""
        if not all(map(self.is_formula, operands)):
            self.escape(node, "is used as a number", *operands)
            return self.data(node, *operands)
        self.machine.at = offset(node)
        try:
            result = operation(*operands)
        except FormulaError as error:
            cause = str(error).partition(" (line ")[0]
            return Data(f"line {self.line(node)} ({cause[0].lower()}{cause[1:]})")
        if isinstance(result, tuple):
            return Group(tuple, result)
        assert isinstance(result, Value | Data)
        return self._bounded(node, result)

    def _bounded(self, node: ast.AST, entry: Value | Data) -> Value | Data:
        if isinstance(entry, Value) and (
            entry.formula.size > LONGEST or entry.formula.degree > MOST_FACTORS
        ):
            return Data(f"a formula at line {self.line(node)} that is too long to follow")
        return entry

    def test(self, node: ast.AST, entry: Entry) -> Value:
        """The entry as a condition. A pointer may be null."""
        if isinstance(entry, Value) and isinstance(entry := self._bounded(node, entry), Value):
            return self.machine.converted(entry, BOOL)
        return Value(self.known.unknown(self.data(node, entry)), BOOL)

    def unary(self, node: ast.AST, sign: str, a: Entry) -> Entry:
        is_test = isinstance(a, Value) and a.type == BOOL and self.machine.language == "triton"
        if sign == "not" or (sign == "~" and is_test):
            return self.machine.unary("not", self.test(node, a))
        return self.computed(node, lambda x: self.machine.unary(sign, x), a)

    def binary(self, node: ast.AST, sign: str, a: Entry, b: Entry) -> Entry:
        if sign == "+" and isinstance(b, Pointer):
            a, b = b, a
        if isinstance(a, Pointer) and sign in ("+", "-") and not isinstance(b, Pointer):
            return self.moved(node, a, b, a.kind.bytes * int(f"{sign}1"))
        if isinstance(a, Pointer) and isinstance(b, Pointer) and sign == "-":
            return self.computed(node, lambda x: _elements(x, a), self._distance(node, a, b))
        tests = [isinstance(x, Value) and x.type == BOOL for x in (a, b)]
        has_data = any(isinstance(x, Data) for x in (a, b))
        if (sign in "&|^" and all(tests)) or (sign == "&" and any(tests) and has_data):
            return self.machine.binary(sign, self.test(node, a), self.test(node, b))
        return self.computed(node, lambda x, y: self.machine.binary(sign, x, y), a, b)

    def moved(self, node: ast.AST, pointer: Pointer, count: Entry, stride: Poly) -> Pointer:
        """An address has 64 bits, and is taken not to overflow."""

        def step(x: Value, n: Value) -> Value:
            steps = n.unwrapped if n.type.bits == 64 and n.unwrapped is not None else n.number
            return self.machine.result(x.formula + product([steps, stride]), ANY, x, n)

        place = self.computed(node, step, pointer.offset, count)
        if pointer.is_vague:
            place = Data(f"the layout of {pointer.kind.name}")
        assert isinstance(place, Value | Data)
        return replace(pointer, offset=place, subscripts=())

    def _distance(self, node: ast.AST, a: Entry, b: Entry) -> Entry:
        """In bytes, between two places in one buffer."""
        if isinstance(a, Pointer) and isinstance(b, Pointer) and a.targets == b.targets != ():
            return self.computed(
                node, lambda x, y: self.machine.binary("-", x, y), a.offset, b.offset
            )
        return Data(f"the addresses at line {self.line(node)}")

    def compare(self, node: ast.AST, sign: str, a: Entry, b: Entry) -> Value:
        if isinstance(a, Pointer) or isinstance(b, Pointer):
            a, b = self._distance(node, a, b), Value(FALSE)
        a, b = (x.ratio[0] if _is_whole(x) else x for x in (a, b))  # type: ignore[union-attr, index]
        return self.test(node, self.computed(node, lambda *x: self.machine.compare(sign, *x), a, b))

    def select(self, node: ast.AST, test: Value, a: Entry, b: Entry) -> Entry:
        """`a` where the test holds, and `b` elsewhere."""
        test = self.test(node, test)
        if a is b or (a == b and not isinstance(a, Pointer)):
            return a
        if isinstance(a, Group) and isinstance(b, Group) and are_alike(a, b):
            pairs = zip(a.items, b.items, strict=True)
            return Group(a.label, tuple(self.select(node, test, x, y) for x, y in pairs))
        if isinstance(a, Pointer) and isinstance(b, Pointer) and a.kind == b.kind:
            return self._select_pointer(node, test, a, b)
        if test.formula.is_constant and not (isinstance(a, Value) and isinstance(b, Value)):
            return a if test.formula else b
        if isinstance(a, Value) and isinstance(b, Value) and a.type == b.type == BOOL:
            return self.test(node, self.machine.select(test, a, b))
        if isinstance(a, Value) and isinstance(b, Value):
            if (a.formula, a.type) == (b.formula, b.type):
                return self.machine.result(a.formula, a.type, a, b)
            return self.computed(node, self.machine.select, test, a, b)
        return lost(self.data(node, a, b), a, b)

    def _select_pointer(self, node: ast.AST, test: Value, a: Pointer, b: Pointer) -> Pointer:
        first, second = ({memory: x for x, memory in p.targets} for p in (a, b))
        targets: list[tuple[Poly, Memory]] = []
        for memory in first | second if first and second else ():
            where = either(test.formula, first.get(memory, FALSE), second.get(memory, FALSE))
            targets += [(where, memory)] * (where != FALSE)
        if isinstance(a.offset, Value) and isinstance(b.offset, Value):
            unit = factor(a.offset.formula, b.offset.formula)  # It stays outside the choice.
            place = self.select(node, test, divided(a.offset, unit), divided(b.offset, unit))
            if isinstance(place, Value):
                lanes = place.lanes | test.lanes
                place = replace(place, formula=place.formula * (unit or 1), lanes=lanes)
        else:
            place = self.data(node, a, b)
        assert isinstance(place, Value | Data)
        subscripts = a.subscripts if a.subscripts == b.subscripts else ()
        return Pointer(tuple(targets), place, a.kind, subscripts, a.is_vague or b.is_vague)


_VERBS = {"read": "read", "write": "write", "atomic": "update"}


def _memories(pointer: Pointer) -> frozenset[Memory] | None:
    return frozenset(memory for _, memory in pointer.targets) or None


def _elements(distance: Value, pointer: Pointer) -> Value:
    size, x = pointer.kind.bytes, expand(distance.formula)
    if size.is_constant and factor(x) % size.offset == 0:
        return replace(divided(replace(distance, formula=x), size.offset), type=LONG)
    return replace(distance, formula=apply("//", x, size), type=LONG)


def _is_whole(entry: Entry) -> bool:
    return isinstance(entry, Data) and entry.ratio is not None and entry.ratio[1].formula == ONE
