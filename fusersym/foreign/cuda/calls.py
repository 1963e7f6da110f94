"""Calls of the functions and lambdas that a CUDA file defines, which are followed in place."""

import ast
from dataclasses import replace
from typing import NamedTuple

from fusersym.errors import FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.intrinsics import Intrinsics, is_builtin
from fusersym.foreign.cuda.nodes import (
    Call,
    Function,
    Lambda,
    TypeName,
)
from fusersym.foreign.cuda.places import Slot, is_object
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.values import Entry, Group, Kind
from fusersym.symbolic.reading.integers import Value
from fusersym.symbolic.terms import ONE


class Closure(NamedTuple):
    """A lambda, and the call in which it was made. It labels the group of what it captures."""

    node: Lambda
    frame: int


class Calls(Intrinsics):
    returns: TypeName | None = None
    """The type of the function at hand."""

    def cast(self, node: ast.AST, value: Entry, kind: Kind) -> Entry:
        bits = {"float": 24, "double": 53}.get(kind.name)
        if bits and (whole := self.whole(node, value, bits)):
            return replace(self.data(node), ratio=(whole, Value(ONE, LONG)))
        return self.data(node) if kind.name == "void" else self.converted(node, value, kind)

    def invoke(self, node: Call, is_statement: bool) -> Entry:
        kind = None if node.owner else self.meaning(node.name) or kinds.builtin(node.name)
        if isinstance(kind, Kind):
            values = tuple(map(self.value, node.operands))
            return self.cast(node, values[0] if len(values) == 1 else Group("list", values), kind)
        match None if kind is None else self.loaded(node, kind):
            case Group(Closure() as closure, captured) if self.is_reached:
                given = [self.evaluate(x) for x in node.operands]
                return self.call(node, lambda: self._enter_lambda(node, closure, captured, given))
        operands = [self.evaluate(x) for x in [*filter(None, [node.owner]), *node.operands]]
        is_defined = not node.owner and node.name in self.file.named and self.is_reached
        functions = self._functions(node) if is_defined else []
        if functions is not None:
            is_overloaded = bool(functions[1:]) or is_builtin(node.name)
            functions = [x for x in functions if self._suits(x, operands, is_overloaded)]
            if not functions:
                return self.intrinsic(node, operands, is_statement)
            if not functions[1:]:
                template = [self.template_argument(x) for x in node.template]
                return self.call(node, lambda: self._enter(node, functions[0], template, operands))
        for operand in filter(is_object, operands):
            self.address(node, operand)
        cause = "is overloaded" if functions else "has a definition that cannot be read"
        return self.give_up(node, f"{node.name}() {cause}")

    def captured(self, node: ast.AST, name: str, by_reference: bool) -> Entry:
        found = self.meaning(name)
        if found is None or isinstance(found, Kind):
            return self.data(node)
        is_variable = isinstance(found, Group) and isinstance(found.label, Slot)
        return self.loaded(node, found) if is_variable and not by_reference else found

    def _enter_lambda(
        self, call: Call, closure: Closure, captured: tuple[Entry, ...], operands: list[Entry]
    ) -> None:
        for name, entry in zip(closure.node.captures, captured, strict=True):
            if (outer := (closure.frame, name)) in self.types:
                self.types[self.key(name)] = self.types[outer]
            else:
                self.variables[self.key(name)] = entry
                self.declared[self.key(name)] = self.declared[outer]
        self._enter(call, closure.node.function, [], operands)

    def _functions(self, call: Call) -> list[Function] | None:
        """Those of this name that take so many operands, unless one cannot be parsed."""
        items = [x for x in self.file.named[call.name] if x.is_function]
        try:
            trees = [tree for item in items for tree in self.parsed[item]]
        except FormulaError:
            return None
        if len(functions := [x for x in trees if isinstance(x, Function)]) < len(trees):
            return None
        return [
            x
            for x in functions
            if sum(not p.value for p in x.parameters) <= len(call.operands) <= len(x.parameters)
        ]

    def _suits(self, function: Function, operands: list[Entry], is_overloaded: bool) -> bool:
        """Whether no operand is known to have another type. Alone, a function converts numbers."""
        generic = {x.name for x in function.template}
        for parameter, operand in zip(function.parameters, operands, strict=False):
            if not (parameter.type and (given := self.kind_of(operand))):
                continue
            if not any(getattr(x, "id", None) in generic for x in ast.walk(parameter.type)):
                wanted = self.kind(parameter.type)
                a, b = wanted.target or wanted, given.target or given
                is_strict = is_overloaded or (wanted.target and a.name != "void")
                if is_strict and a != b and a.is_known and b.is_known:
                    return False
        return True

    def _enter(
        self, call: Call, function: Function, template: list[Entry | Kind], operands: list[Entry]
    ) -> None:
        deduced = {
            x.type.base.id: _under(self.kind_of(operand), x.type)
            for x, operand in reversed(list(zip(function.parameters, operands, strict=False)))
            if x.type and isinstance(x.type.base, ast.Name)
        }
        for n, parameter in enumerate(function.template):
            given = template[n] if n < len(template) else deduced.get(parameter.name)
            self.bind(parameter, given)
        for n, parameter in enumerate(function.parameters):
            self.declare(parameter, operands[n] if n < len(operands) else None, call)
        outer, self.returns = self.returns, function.returns
        self.block(function.body)
        self.returns = outer


def _under(kind: Kind | None, declared: TypeName) -> Kind | None:
    """The ``T`` for which the declared type, such as ``T*``, is `kind`."""
    for layer in declared.layers:
        kind = kind if layer == "&" or kind is None else kind.target
    return kind
