"""Follows the statements, expressions and calls of a CUDA kernel."""

import ast
import functools
from dataclasses import replace

from fusersym.errors import FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.intrinsics import Intrinsics
from fusersym.foreign.cuda.nodes import (
    Assignment,
    Call,
    Convert,
    Declaration,
    Foreign,
    Function,
    Prefix,
    Switch,
    TypeName,
)
from fusersym.foreign.cuda.places import Slot, cell, is_object
from fusersym.foreign.following.values import Data, Entry, Group, Kind
from fusersym.symbolic.reading.expressions import SIGNS
from fusersym.symbolic.reading.integers import BOOL, INT, Type, Value
from fusersym.symbolic.reading.nodes import Literal, assigned, spelled
from fusersym.symbolic.terms import FALSE, ONE, constant

_SIZE = Type(64, False)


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
                self.jump("return", value and self._returned(value))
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
        tests = [x and self.compare(node, "==", value, self.value(x)) for x in node.labels]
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
                whole = Value(constant(int(number)), INT), Value(ONE, INT)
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
            case Call():
                return self._call(node, is_statement=False)
        for name in node.names if isinstance(node, Foreign) else ():
            if isinstance(found := self.meaning(name), Group) and isinstance(found.label, Slot):
                self.address(node, found)
        return self.give_up(
            node, node.cause if isinstance(node, Foreign) else "this is not followed"
        )

    def _cast(self, node: ast.AST, value: Entry, kind: Kind) -> Entry:
        if kind.name in ("float", "double") and isinstance(value, Value) and self.is_formula(value):
            return replace(self.data(node), ratio=(value, Value(ONE, INT)))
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
            if isinstance(link.op, ast.FloorDiv) and isinstance(value, Data):
                top, bottom = (self._whole(x) for x in operands)
                value = replace(value, ratio=(top, bottom)) if top and bottom else value
        return value

    def _whole(self, entry: Entry) -> Value | None:
        if isinstance(entry, Data) and entry.ratio and entry.ratio[1].formula == ONE:
            return entry.ratio[0]
        return entry if isinstance(entry, Value) and self.is_formula(entry) else None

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

    def template_argument(self, node: ast.expr, load: bool = True) -> Entry | Kind:
        """A bare name may be parsed as a type although it is a value, or the other way round."""
        name = node.base if isinstance(node, TypeName) and not node.layers else node
        with self.aside():
            if not isinstance(name, ast.Name):
                found = self.kind(node) if isinstance(node, TypeName) else self.evaluate(node)
            else:
                meaning = self.meaning(name.id) or kinds.builtin(name.id)
                found = meaning if isinstance(meaning, Kind) else self.variable(name)
            return self.loaded(node, found) if load and not isinstance(found, Kind) else found

    # Calls.

    def _call(self, node: Call, is_statement: bool) -> Entry:
        kind = None if node.owner else self.meaning(node.name) or kinds.builtin(node.name)
        if isinstance(kind, Kind):
            values = tuple(map(self.value, node.operands))
            return self._cast(node, values[0] if len(values) == 1 else Group("list", values), kind)
        functions = [] if node.owner else self._functions(node)
        if not functions or not self.is_reached:
            return self.intrinsic(node, is_statement)
        operands = [self.evaluate(x) for x in node.operands]
        template = [self.template_argument(x) for x in node.template]
        if len(functions) > 1:
            functions = [x for x in functions if self._suits(x, operands)]
        if len(functions) != 1:
            for operand in filter(is_object, operands):
                self.address(node, operand)
            return self.give_up(node, f"which {node.name}() this calls is not followed")
        return self.call(node, lambda: self._enter(node, functions[0], template, operands))

    def _functions(self, call: Call) -> list[Function]:
        """Those of this name that take so many operands. One that cannot be parsed hides all."""
        items = [x for x in self.file.named.get(call.name, ()) if x.is_function]
        try:
            trees = [tree for item in items for tree in self.parsed[item]]
        except FormulaError:
            return []
        functions = [x for x in trees if isinstance(x, Function)]
        return [
            x
            for x in (functions if len(functions) == len(trees) else ())
            if sum(not p.value for p in x.parameters) <= len(call.operands) <= len(x.parameters)
        ]

    def _suits(self, function: Function, operands: list[Entry]) -> bool:
        """Whether no operand is known to have another type than its parameter."""
        for parameter, operand in zip(function.parameters, operands, strict=False):
            given = self.kind_of(operand)
            if parameter.type and given and not function.template:
                wanted = self.kind(parameter.type)
                if (wanted.target or wanted) != (given.target or given) and wanted.is_known:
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

    def bind(self, parameter: Declaration, given: Entry | Kind | None) -> None:
        """Gives a parameter of a template its argument, or else its default."""
        if parameter.type is not None:
            self.declare(parameter, None if isinstance(given, Kind) else given)
        elif given is None and parameter.value is not None:
            self.declare(parameter)
        else:
            kind = given if isinstance(given, Kind) else kinds.unknown(spelled(parameter.name))
            self.types[self.key(parameter.name)] = kind


def _under(kind: Kind | None, declared: TypeName) -> Kind | None:
    """The ``T`` for which the declared type, such as ``T*``, is `kind`."""
    for layer in declared.layers:
        kind = kind if layer == "&" or kind is None else kind.target
    return kind
