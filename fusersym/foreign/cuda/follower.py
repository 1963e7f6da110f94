"""Follows the statements, expressions and calls of a CUDA kernel."""

import ast
import functools
from dataclasses import replace
from typing import NamedTuple

from fusersym.errors import FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.intrinsics import Intrinsics, is_builtin
from fusersym.foreign.cuda.nodes import (
    Assignment,
    Call,
    Convert,
    Declaration,
    Foreign,
    Function,
    Lambda,
    Prefix,
    Switch,
    TypeName,
)
from fusersym.foreign.cuda.places import Slot, cell, is_object
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.values import Data, Entry, Group, Kind
from fusersym.symbolic.reading.expressions import SIGNS
from fusersym.symbolic.reading.integers import BOOL, INT, Type, Value
from fusersym.symbolic.reading.nodes import Literal, assigned
from fusersym.symbolic.terms import FALSE, ONE, constant

_SIZE = Type(64, False)


class Closure(NamedTuple):
    """A lambda, and the call in which it was made. It labels the group of what it captures."""

    node: Lambda
    frame: int


class CudaFollower(Intrinsics):
    returns: TypeName | None = None
    """The type of the function at hand."""

    def statement(self, node: ast.stmt) -> None:
        match node:
            case Declaration():
                self.declare(node)
            case ast.Expr(Call() as call):
                self._call(call, is_statement=True)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If(test, body, orelse):
                arms = (functools.partial(self.block, arm) for arm in (body, orelse))
                self.branch(node, self.value(test), *arms)
            case ast.While(test, body, orelse):

                def step() -> None:
                    self.leave_unless(test, self.value(test))
                    self.body(node, body)
                    self.block(orelse)

                self.loop(node, step, next((x.id for x in assigned(orelse)), "step"))
            case Switch():
                self._switch(node)
            case ast.Return(value):
                self.jump("return", self._returned(value) if value else None)
            case ast.Break() | ast.Continue():
                self.jump("break" if isinstance(node, ast.Break) else "continue")
            case _:
                self.give_up(node, "this statement is not followed")

    def _returned(self, node: ast.expr) -> Entry:
        found = self.evaluate(node)
        if self.returns is None:
            return self.loaded(node, found)
        if "&" in self.returns.layers[-1:]:
            return cell(self.address(node, found))
        return self.converted(node, self.loaded(node, found), self.kind(self.returns))

    def _switch(self, node: Switch) -> None:
        """A case runs if it or one before it matches, unless a ``break`` comes between."""
        value, entry, first = self.value(node.value), self.path, len(self.jumps)
        tests = [self.compare(node, "==", value, self.value(x)) if x else None for x in node.labels]
        either = functools.partial(self.machine.connect, "or")
        runs = never = Value(FALSE, BOOL)
        default = self.machine.unary("not", functools.reduce(either, filter(None, tests), never))
        for test, case in zip(tests, node.bodies, strict=True):
            assert isinstance(case, ast.If)
            runs = either(runs, test or default)
            if self.is_reached:
                self.branch(node, runs, functools.partial(self.block, case.body))
        self.catch(node, "break", entry, first)

    # Expressions.

    def evaluate(self, node: ast.expr) -> Entry:
        self.count_step(node)
        match node:
            case Literal(number, name):
                return Value(constant(number), (kinds.builtin(name) or Kind("")).integer or INT)
            case ast.Constant(bool(truth)):
                return Value(constant(truth), BOOL)
            case ast.Constant(float(number)) if number < 2**24:
                whole = Value(constant(int(number)), LONG), Value(ONE, LONG)
                return replace(self.data(node), ratio=whole)
            case ast.Constant():
                return self.data(node)
            case ast.Name():
                return self.variable(node)
            case ast.Attribute(owner, name):
                return self.member(node, self.evaluate(owner), name)
            case ast.Subscript(base, index):
                return self.subscript(node, self.evaluate(base), self.value(index))
            case Prefix("*", operand):
                return cell(self.value(operand))
            case Prefix("&", operand):
                return self.address(node, self.evaluate(operand))
            case Prefix("sizeof", operand):
                return self._size(operand)
            case ast.UnaryOp(operator, operand):
                return self.unary(node, SIGNS[type(operator)], self.value(operand))
            case ast.BinOp():
                return self._operations(node)
            case ast.Compare(left, [operator], [right]):
                return self.compare(
                    node, SIGNS[type(operator)], self.value(left), self.value(right)
                )
            case ast.BoolOp(operator, [left, right]):
                return self._connective(node, isinstance(operator, ast.And), left, right)
            case ast.IfExp():
                return self._conditional(node)
            case ast.Tuple(items):
                return [self.evaluate(x) for x in items][-1]
            case ast.List(items):
                return Group("list", tuple(map(self.value, items)))
            case Assignment():
                return self._assignment(node)
            case Convert(kind, operand) if "&" in kind.layers[-1:]:
                pointer = self.address(node, self.evaluate(operand))
                return cell(self.converted(node, pointer, self.kind(kind).pointer()))
            case Convert(kind, operand):
                return self._cast(node, self.value(operand), self.kind(kind))
            case Lambda(_, captures):
                captured = (self._captured(node, *x) for x in captures.items())
                return Group(Closure(node, self.frame), tuple(captured))
            case Call():
                return self._call(node, is_statement=False)
        for name in node.names if isinstance(node, Foreign) else ():
            if isinstance(found := self.meaning(name), Group) and isinstance(found.label, Slot):
                self.address(node, found)
            elif found is None and self.launch.value(name) is None:  # It may be declared here.
                self.outer[name] = Data(f"line {self.line(node)}")
        return self.give_up(
            node, node.cause if isinstance(node, Foreign) else "this is not followed"
        )

    def _cast(self, node: ast.AST, value: Entry, kind: Kind) -> Entry:
        bits = {"float": 24, "double": 53}.get(kind.name)
        if bits and (whole := self.whole(node, value, bits)):
            return replace(self.data(node), ratio=(whole, Value(ONE, LONG)))
        return self.data(node) if kind.name == "void" else self.converted(node, value, kind)

    def _operations(self, node: ast.expr) -> Entry:
        """A run such as ``a + b - c`` leans to the left, and is too deep for recursion."""
        run = []
        while isinstance(node, ast.BinOp):
            run.append(node)
            node = node.left
        value = self.value(node)
        for link in reversed(run):
            operands = value, self.value(link.right)
            value = self.binary(link, SIGNS[type(link.op)], *operands)
            if isinstance(link.op, ast.FloorDiv) and any(isinstance(x, Data) for x in operands):
                top, bottom = (self.whole(link, x) for x in operands)
                value = (
                    replace(value, ratio=(top, bottom))
                    if top and bottom and isinstance(value, Data)
                    else value
                )
        return value

    def _connective(self, node: ast.AST, is_and: bool, left: ast.expr, right: ast.expr) -> Value:
        """The second operand runs only if the first does not decide."""
        first = self.test(node, self.value(left))
        undecided = first if is_and else self.unary(node, "not", first)
        [second] = self.branch(node, undecided, lambda: self.test(node, self.value(right)))
        if not isinstance(second, Value):
            return Value(constant(not is_and), BOOL)
        return self.machine.connect("and" if is_and else "or", first, second)

    def _conditional(self, node: ast.IfExp) -> Entry:
        """An arm that does not run still has a say in the type."""
        test, arms = self.test(node, self.value(node.test)), (node.body, node.orelse)
        a, b = self.branch(node, test, *(functools.partial(self.value, arm) for arm in arms))
        if a is not None and b is not None:
            return self.select(node, test, a, b)
        path, self.path, variables = self.path, (*self.path, FALSE), dict(self.variables)
        idle, taken = self.value(arms[a is not None]), a or b or self.data(node)
        self.path, self.variables = path, variables
        if isinstance(taken, Value) and isinstance(idle, Value) and taken.type != idle.type:
            return self.computed(node, lambda *x: self.machine.common(*x)[0], taken, idle)
        is_float = isinstance(idle, Data) and isinstance(
            arms[a is not None], ast.Constant | Convert
        )
        return idle if is_float and isinstance(taken, Value) else taken

    def _assignment(self, node: Assignment) -> Entry:
        old = value = self.value(node.value)
        target = self.evaluate(node.target)
        if node.sign:
            old = self.loaded(node.target, target)
            value = self.binary(node, "//" if node.sign == "/" else node.sign, old, value)
        stored = self.store(node.target, target, value)
        return old if node.is_postfix else stored

    def _size(self, node: ast.expr) -> Entry:
        found = self.template_argument(node, load=False)
        kind = found if isinstance(found, Kind) else self.kind_of(found)
        if kind is None or not kind.is_known or not kind.bytes:
            return Data(f"the size at line {self.line(node)}, of a type that is not known")
        return Value(kind.bytes, _SIZE)

    # Calls.

    def _call(self, node: Call, is_statement: bool) -> Entry:
        kind = None if node.owner else self.meaning(node.name) or kinds.builtin(node.name)
        if isinstance(kind, Kind):
            values = tuple(map(self.value, node.operands))
            return self._cast(node, values[0] if len(values) == 1 else Group("list", values), kind)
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

    def _captured(self, node: ast.AST, name: str, by_reference: bool) -> Entry:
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
