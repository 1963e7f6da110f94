"""Follows the statements and expressions of a CUDA kernel."""

import ast
import functools
from dataclasses import replace

from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.calls import Calls, Closure
from fusersym.foreign.cuda.nodes import (
    Assignment,
    Call,
    Convert,
    Declaration,
    Foreign,
    Lambda,
    Prefix,
    Switch,
)
from fusersym.foreign.cuda.places import Slot, cell
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.values import Data, Entry, Group, Kind
from fusersym.symbolic.reading.expressions import SIGNS
from fusersym.symbolic.reading.integers import BOOL, INT, Type, Value
from fusersym.symbolic.reading.nodes import Literal, assigned, run_of
from fusersym.symbolic.terms import FALSE, ONE, constant

_SIZE = Type(64, False)


class CudaFollower(Calls):
    def statement(self, node: ast.stmt) -> None:
        match node:
            case Declaration():
                self.declare(node)
            case ast.Expr(Call() as call):
                self.invoke(call, is_statement=True)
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
                return self.cast(node, self.value(operand), self.kind(kind))
            case Lambda(_, captures):
                captured = (self.captured(node, *x) for x in captures.items())
                return Group(Closure(node, self.frame), tuple(captured))
            case Call():
                return self.invoke(node, is_statement=False)
        for name in node.names if isinstance(node, Foreign) else ():
            if isinstance(found := self.meaning(name), Group) and isinstance(found.label, Slot):
                self.address(node, found)
            elif found is None and self.launch.value(name) is None:  # It may be declared here.
                self.outer[name] = Data(f"line {self.line(node)}")
        return self.give_up(
            node, node.cause if isinstance(node, Foreign) else "this is not followed"
        )

    def _operations(self, node: ast.expr) -> Entry:
        first, links = run_of(node)
        value = self.value(first)
        for link in links:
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
