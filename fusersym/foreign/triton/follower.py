"""Follows the statements, expressions and calls of a Triton kernel."""

import ast
import functools
from collections.abc import Mapping

from fusersym.foreign.following.records import Gap, Loop
from fusersym.foreign.following.values import Data, Entry, Group, leaves, lost, mapped, pointers
from fusersym.foreign.launch import Launch
from fusersym.foreign.triton.language import NONE, Language
from fusersym.foreign.triton.module import Module
from fusersym.symbolic.reading.expressions import SIGNS
from fusersym.symbolic.reading.integers import ANY, BOOL, Value
from fusersym.symbolic.reading.nodes import assigned, run_of
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ONE, ZERO, apply, constant, walk

_RANGES = ("range", "tl.range", "tl.static_range")


class TritonFollower(Language):
    def __init__(self, module: Module, launch: Launch) -> None:
        super().__init__(module.source, launch)
        self.module = module
        self.untyped: set[str] = set()
        """The parameters that may be floats, for all that anyone has said."""
        self._constants: dict[str, Entry] = {}

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                found = mapped(self.evaluate(value), self._stored)
                for target in targets:
                    self.assign(target, found)
            case ast.AnnAssign(target, _, value) if value:
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, operator, value):
                found = self._operate(node, operator, self.evaluate(target), self.evaluate(value))
                self.assign(target, mapped(found, self._stored))
            case ast.Expr(ast.Call() as call):
                self._call(call, is_statement=True)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assert(test):
                self.assume(self.evaluate(test))
            case ast.If(test, body, orelse):
                arms = (functools.partial(self.block, arm) for arm in (body, orelse))
                self.branch(node, self._truth(test), *arms)
            case ast.For(ast.Name(name), ast.Call(function) as call, _, []) if (
                self.module.name_of(function) in _RANGES and 0 < len(call.args) < 4
            ):
                self._range(node, name, call)
            case ast.While(test, body, []):

                def step() -> None:
                    self.leave_unless(test, self._truth(test))
                    self.body(node, body)

                self.loop(node, step, "step")
            case ast.Return(value):
                self.jump("return", self.evaluate(value) if value else None)
            case ast.Break() | ast.Continue():
                self.jump("break" if isinstance(node, ast.Break) else "continue")
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self._forget(node, self.give_up(node, "this statement is not followed"))

    def _stored(self, value: Value) -> Value:
        return self.machine.typed(value) if value.type == ANY else value

    def _forget(self, node: ast.AST, data: Data) -> None:
        for key in (self.key(x.id) for x in assigned([node])):
            self.variables[key] = lost(data, self.variables.get(key, data))

    def assign(self, target: ast.expr, value: Entry) -> None:
        match target, value:
            case ast.Name(name), _:
                self.variables[self.key(name)] = value
            case ast.Tuple(parts) | ast.List(parts), Group(_, items) if len(parts) == len(items):
                for part, item in zip(parts, items, strict=True):
                    self.assign(part, item)
            case ast.Tuple(parts) | ast.List(parts), Data():
                for part in parts:
                    self.assign(part, value)
            case _:
                self._forget(target, self.give_up(target, "this assignment is not followed"))

    def _range(self, node: ast.For, name: str, call: ast.Call) -> None:
        """The body cannot change the ends, or the counter behind its variable."""
        ends = [self.evaluate(x) for x in call.args]
        start, end, stride = [Value(ZERO), *ends, Value(ONE)][ends[1:] != [] :][:3]
        stride = next((self.evaluate(x.value) for x in call.keywords if x.arg == "step"), stride)
        is_static = self.module.name_of(call.func) == "tl.static_range"
        if not is_static:
            common = self.computed(
                node, lambda *x: tuple(self.machine.common(*x)), start, end, stride
            )
            start = mapped(common.items[0] if isinstance(common, Group) else start, self._stored)
        is_down = isinstance(stride, Value) and self.known.is_evident(
            apply("<", stride.number, ZERO)
        )
        self.variables[counter := self.key(f"{name} ")] = start

        def step() -> None:
            at = self.variables[counter]
            self.leave_unless(node, self.compare(node, ">" if is_down else "<", at, end))
            self.variables[self.key(name)] = at
            self.body(node, node.body)
            self.variables[counter] = self.binary(node, "+", at, stride)

        self.loop(node, step, f"{name} ", is_static)

    # Expressions.

    def evaluate(self, node: ast.expr) -> Entry:
        self.count_step(node)
        match node:
            case ast.Constant(int(number)):
                return Value(constant(number), BOOL if isinstance(number, bool) else ANY)
            case ast.Constant(None):
                return NONE
            case ast.Name(name):
                return self.variables.get(self.key(name)) or self.outer(node, name)
            case ast.Attribute(owner, field):
                return self._field(node, owner, field)
            case ast.Tuple(items) | ast.List(items):
                return Group(tuple, tuple(map(self.evaluate, items)))
            case ast.UnaryOp(ast.Not(), operand):
                return self.unary(node, "not", self._truth(operand))
            case ast.UnaryOp(operator, operand):
                return self.unary(node, SIGNS[type(operator)], self.evaluate(operand))
            case ast.BinOp():
                return self._operations(node)
            case ast.Compare(first, operators, others):
                sides = [self.evaluate(x) for x in (first, *others)]
                links = zip(operators, sides, sides[1:], strict=False)
                tests = (self._compare(node, *link) for link in links)
                return functools.reduce(functools.partial(self.machine.binary, "&"), tests)
            case ast.BoolOp(operator, operands):
                sign = "&" if isinstance(operator, ast.And) else "|"
                return self._connective(node, sign, operands)
            case ast.IfExp(test, body, orelse):
                truth = self._truth(test)
                arms = (functools.partial(self.evaluate, arm) for arm in (body, orelse))
                a, b = self.branch(node, truth, *arms)
                return self.select(node, truth, a, b) if a and b else a or b or NONE
            case ast.Subscript(base, index):
                return self._subscript(node, self.evaluate(base), index)
            case ast.Call():
                return self._call(node, is_statement=False)
            case ast.Constant() | ast.JoinedStr():
                return self.data(node)
        return self.give_up(node, "this expression is not followed")

    def outer(self, node: ast.AST, name: str) -> Entry:
        """A name of the module's."""
        if name not in self._constants:
            self._constants[name] = Data(f"{name}, which is not a constant", frozenset({name}))
            if (definition := self.module.constants.get(name)) is not None:
                state = self.frame, self.path, self.records, self.machine.guessing
                self.frame, self.path, self.records, self.machine.guessing = -1, (), [], 0
                found = self.evaluate(definition)
                self.frame, self.path, self.records, self.machine.guessing = state
                if not isinstance(found, Data) or isinstance(definition, ast.Constant):
                    self._constants[name] = found
        if getattr(found := self._constants[name], "wanted", None) == {name}:
            given = self.launch.value(name)
            return found if given is None else Value(given)
        return found

    def _field(self, node: ast.AST, owner: ast.expr, field: str) -> Entry:
        if (name := self.module.name_of(node)).startswith("tl."):
            return Group(name)
        whole = self.evaluate(owner)
        if field == "value" and isinstance(whole, Value) and whole.type == ANY:
            return whole
        if field not in ("dtype", "type", "shape", "numel"):
            self.escape(node, f"is used by way of .{field}", whole)
        return Data(f".{field} at line {self.line(node)}")

    def _truth(self, node: ast.expr) -> Value:
        found = self.evaluate(node)
        return Value(ZERO, BOOL) if found == NONE else self.test(node, found)

    def _operations(self, node: ast.expr) -> Entry:
        first, links = run_of(node)
        value = self.evaluate(first)
        for link in links:
            value = self._operate(link, link.op, value, self.evaluate(link.right))
        return value

    def _operate(self, node: ast.AST, operator: ast.operator, a: Entry, b: Entry) -> Entry:
        if type(operator) not in SIGNS:
            return self.computed(node, lambda *_: self.data(node), a, b)
        return self.binary(node, SIGNS[type(operator)], a, b)

    def _compare(self, node: ast.AST, operator: ast.cmpop, a: Entry, b: Entry) -> Value:
        if isinstance(operator, ast.Is | ast.IsNot) and a == b == NONE:
            return Value(constant(isinstance(operator, ast.Is)), BOOL)
        numbers = [x for x in (a, b) if isinstance(x, Value)]
        names = sorted(self.untyped.intersection(name for x in numbers for name in x.names))
        counters = {*self.known.extents, *(x.variable for x in self.path if isinstance(x, Loop))}
        may_be_floats = names and counters.isdisjoint(walk(*(x.formula for x in numbers)))
        if may_be_floats and not self.machine.guessing:
            return self.test(node, Data(f"{names[0]}, which no fact says is an integer"))
        if type(operator) not in SIGNS:
            return self.test(node, Data(f"the test at line {self.line(node)}"))
        return self.compare(node, SIGNS[type(operator)], a, b)

    def _connective(self, node: ast.AST, sign: str, operands: list[ast.expr]) -> Entry:
        """Only a constant cuts it short."""
        found: Entry = self.evaluate(operands[0])
        for operand in operands[1:]:
            test = Value(ZERO, BOOL) if found == NONE else self.test(node, found)
            if test.formula == constant(sign == "|"):
                break
            other = self.evaluate(operand)
            if test.formula.is_constant:
                found = other
            else:
                found = self.machine.binary(sign, test, self.test(node, other))
        return found

    def _subscript(self, node: ast.AST, base: Entry, index: ast.expr) -> Entry:
        items = index.elts if isinstance(index, ast.Tuple) else [index]
        kept = [isinstance(x, ast.Slice) and not any((x.lower, x.upper, x.step)) for x in items]
        added = [isinstance(x, ast.Constant) and x.value is None for x in items]
        if all(map(max, kept, added)) and not isinstance(base, Group):
            return self.with_axes(node, base, kept)
        place = NONE if any(isinstance(x, ast.Slice) for x in items) else self.evaluate(index)
        match base, place:
            case Group(_, parts), Value(n) if n.is_constant and -len(parts) <= n.offset < len(
                parts
            ):
                return parts[n.offset]
        return lost(Data(f"the subscript at line {self.line(node)}"), base)

    # Calls.

    def _call(self, node: ast.Call, is_statement: bool) -> Entry:
        name, operands = self.module.name_of(node.func), [self.evaluate(x) for x in node.args]
        named = {str(x.arg): self.evaluate(x.value) for x in node.keywords}
        if isinstance(node.func, ast.Attribute) and (not name or self._is_variable(name)):
            operands.insert(0, self.evaluate(node.func.value))
            name = f"tl.{'cast' if node.func.attr == 'to' else node.func.attr}"
        functions = [x for x in self.module.functions if x.name == name]
        if self._is_variable(name) or functions[1:] or "None" in named:
            return self.give_up(node, f"this call of {name} is not followed")
        if functions:
            return self.call(node, lambda: self.enter(functions[0], operands, named))
        if (found := self.builtin(node, name, operands, named)) is not None:
            return found
        reached = [p for x in (*operands, *named.values()) for p in pointers(x)]
        numbers = (x for entry in (*operands, *named.values()) for x in leaves(entry))
        may_point = any(isinstance(x, Value) and x.names & self.untyped for x in numbers)
        if may_point or "asm" in name or (is_statement and not reached):
            return self.give_up(node, f"{name}() is not followed")
        for pointer in reached:
            memories = frozenset(memory for _, memory in pointer.targets) or None
            cause = f"{name}() takes a pointer, and is not followed"
            self.record(Gap(offset(node), cause, memories, orders=True))
        if not reached:
            self.assumptions[f"{name}() accesses no buffer"] = None
        return lost(Data(f"{name}() at line {self.line(node)}"), *reached)

    def _is_variable(self, name: str) -> bool:
        return self.key(name.partition(".")[0]) in self.variables

    def enter(
        self, function: ast.FunctionDef, operands: list[Entry], named: Mapping[str, Entry]
    ) -> None:
        given = dict(zip((x.arg for x in parameters(function)), operands, strict=False)) | dict(
            named
        )
        defaults = default_values(function)
        for x in parameters(function):
            missing = Data(f"{x.arg}, which the call leaves out")
            default = self.evaluate(defaults[x.arg]) if x.arg in defaults else missing
            self.variables[self.key(x.arg)] = given.get(x.arg, default)
        if function.args.vararg or function.args.kwarg:
            self.give_up(function, f"the starred parameters of {function.name} are not followed")
        self.block(function.body)


def parameters(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def default_values(function: ast.FunctionDef) -> dict[str, ast.expr]:
    given = function.args
    pairs = [
        *zip([*given.posonlyargs, *given.args][::-1], given.defaults[::-1], strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return {x.arg: value for x, value in pairs if value}
