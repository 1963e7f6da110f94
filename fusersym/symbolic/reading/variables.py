"""What each name stands for, at one place in the code."""

import ast
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.functions import symbol
from fusersym.symbolic.hardware import is_cuda_index
from fusersym.symbolic.reading.expressions import Expressions
from fusersym.symbolic.reading.integers import ANY, BOOL, UNSIGNED, Type, Value, either
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.library import Results
from fusersym.symbolic.reading.nodes import Declare, dotted, owner, spelled
from fusersym.symbolic.reading.source import Source, offset
from fusersym.symbolic.terms import FALSE, TRUE, ZERO, Atom, Poly, apply


@dataclass(frozen=True)
class Inner:
    """A variable of one branch or one iteration. It has a value only `where` that runs."""

    value: Results
    where: Poly


Entry: TypeAlias = Results | Inner | FormulaError
"""A variable that could not be read keeps the error, for whatever uses it."""


@dataclass
class Frame:
    """The variables, and what has been returned so far."""

    variables: dict[str, Entry]
    result: Results | None = None
    ended: Value = field(default_factory=lambda: Value(FALSE, BOOL))
    """Where the code has returned."""
    early: Poly = FALSE
    """Where it returned before its last statement."""
    empty: Poly = FALSE
    """Where it returned nothing."""


class Variables(Expressions):
    """`inputs` are the names that have a range. Such a name stands for any value in that range."""

    def __init__(self, source: Source, language: Language, inputs: frozenset[str]) -> None:
        super().__init__(source, language)
        self.inputs = inputs
        self.frame = Frame({})
        self.calls = 0
        """How many functions are being followed."""
        self.types: dict[str, Type | FormulaError] = {}
        self.escaped: dict[str, FormulaError] = {}
        """The variables that may change at any time."""
        self.free: dict[str, Type] = {}
        """The names that were used with no value."""
        self.replaced: dict[str, tuple[Poly, int]] = {}
        """For each input that the code assigns: the formula that was left out, and its place."""
        self.program_ids: dict[Atom, str] = {}
        """The user's name for each."""
        self.last: str | None = None
        """The name that was assigned last, outside any function."""

    def variable(self, name: str, node: ast.AST) -> Results:
        variables = self.frame.variables
        entry = self.escaped.get(owner(name)) or variables.get(name)
        if name != owner(name) and (whole := variables.get(owner(name))) is not None:
            entry = (
                whole
                if isinstance(whole, FormulaError)
                else self.error(node, "A number has no fields")
            )
        if isinstance(entry, FormulaError):
            raise entry
        if isinstance(entry, Inner):
            self.fail(node, f"{spelled(name)} is not assigned on every path to here")
        return self.unknown(name) if entry is None else entry

    def unknown(self, name: str, kind: Type = ANY) -> Value:
        """Any value of the variable's type."""
        declared = self.types.get(name, kind)
        if isinstance(declared, FormulaError):
            raise declared
        kind = UNSIGNED if self.language == "c" and is_cuda_index(name) else declared
        self.free.setdefault(name := spelled(name), kind)
        x = read(symbol(name))
        return Value(apply("!=", x, ZERO) if kind == BOOL else x, kind, names=frozenset({name}))

    def declare(self, node: Declare, given: Results | None = None) -> None:
        """`given` is the operand of a call, if this is a parameter."""
        name, kind = node.target.id, node.kind.rstrip("&") if node.value is None else node.kind
        self.escaped.pop(name, None)
        self.frame.variables.pop(name, None)
        try:
            self.types[name] = self.type_of(kind, node)
        except FormulaError as error:
            self.types[name] = error
        value = given or (None if node.value is None else self.results(node.value))
        if kind == "auto" and isinstance(value, Value):
            self.types[name] = value.type
        if value is not None:
            self.assign(node.target, value)

    def assign(self, target: ast.expr, value: Results) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, tuple) or len(value) != len(target.elts):
                self.fail(target, "The two sides have different numbers of values")
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
            return
        if (name := dotted(target)) is None or name != owner(name):
            self.fail(target, "Only a plain name can be assigned")
        if isinstance(kind := self.types.get(name), FormulaError):
            raise kind
        if isinstance(value, Value):
            atom = value.formula.atom
            if spelled(name) in self.inputs and spelled(name) not in self.free and not self.calls:
                value = self._introduced(name, value, offset(target))
            elif atom and atom.key[1].startswith("tl.program_id") and not self.calls:
                self.program_ids.setdefault(atom, name)
            value = self.at(target).converted(value, kind) if kind else value
        self.frame.variables[name] = value
        self.last = self.last if self.calls else name

    def _introduced(self, name: str, value: Value, at: int) -> Value:
        """The first assignment to an input only says where it comes from."""
        self.replaced[spelled(name)] = value.unwrapped or value.number, at
        x = self.unknown(name, value.type)
        axes = [axis for _, axis in value.lanes] if len(value.lanes) == 1 else []
        return replace(x, lanes=frozenset((x.formula, axis) for axis in axes))

    def joined(self, node: ast.AST, test: Value, name: str, *branches: Frame) -> Entry:
        """A variable after the two branches of an ``if``."""
        entries = [frame.variables.get(name) for frame in branches]
        if entries[0] is entries[1] and entries[0] is not None:
            return entries[0]
        sides = []
        for entry in entries:
            if isinstance(entry, FormulaError):
                return entry
            if entry is None and spelled(name) in (*self.free, *self.inputs):
                entry = self.unknown(name)  # Where it is not assigned, it is as it came.
            sides.append(
                entry if isinstance(entry, Inner) else Inner(entry or (), TRUE if entry else FALSE)
            )
        a, b = sides
        value = (
            self.chosen(node, test, a.value, b.value) if a.value and b.value else a.value or b.value
        )
        where = either(test.condition, a.where, b.where)
        return value if where == TRUE else Inner(value, where)
