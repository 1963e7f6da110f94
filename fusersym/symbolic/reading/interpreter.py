"""Follows statements, with a formula for each variable.

Both sides of an ``if`` are followed, and then joined by conditionals. Loops of a constant count
are unrolled, and functions are inlined. A statement that is not integer arithmetic, such as a
load, is passed over; it is an error only to use what it may have changed.
"""

import ast
import re
from collections.abc import Iterator

from fusersym.errors import FormulaError
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.expressions import MOST_STEPS
from fusersym.symbolic.reading.integers import BOOL, Value, either
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.library import Results
from fusersym.symbolic.reading.nodes import (
    Declare,
    Define,
    Unreadable,
    assigned,
    dotted,
    owner,
    references,
    return_type,
    spelled,
)
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.reading.variables import Entry, Frame, Inner, Variables
from fusersym.symbolic.terms import FALSE, TRUE, Poly, apply, constant, opposite

MOST_ITERATIONS = 1024
MOST_CALLS = 16
"""Calls inside one another."""
_BY_VALUE = ("__", "atomic", "printf", "assert", "make_")
"""Functions of CUDA that begin so change no operand."""
_NO_INTEGER = re.compile(r"float|double|half|dim3|int[234]$|[*]")
_RANGES = ("range", "tl.range", "tl.static_range")


class Interpreter(Variables):
    def __init__(self, source: Source, language: Language, inputs: frozenset[str]) -> None:
        super().__init__(source, language, inputs)
        self.functions: dict[str, ast.FunctionDef] = {}
        self._globals: dict[str, Entry] = {}
        self._others: set[str] = set()
        """The variables that are declared to be floats or pointers."""

    def run(self, statements: list[ast.stmt]) -> None:
        """If the text ends by defining a function, that is the code."""
        code = [x for x in statements if not isinstance(x, Define)]
        main = code.pop() if code and isinstance(code[-1], ast.FunctionDef) else None
        self.block(code)
        if isinstance(main, ast.FunctionDef):
            self.last = None
            for parameter in main.args.args:
                self.frame.variables.pop(parameter.arg, None)
            self.block(main.body)
            if self.frame.result is not None:
                self.frame.result = self._returned(main, self.frame.result)
        for macro in (x for x in statements if isinstance(x, Define)):
            try:
                self.frame.variables[macro.name] = self.results(macro.value)
            except FormulaError as error:
                self.frame.variables[macro.name] = error

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.frame.ended.formula == TRUE:
                return
            frame = self.frame
            try:
                self.statement(statement)
            except FormulaError as error:
                self.frame = frame
                self._pass_over(statement, error)

    def statement(self, node: ast.stmt) -> None:
        self.count_step(node)
        match node:
            case ast.Assign(targets, value):
                found = self.results(value)
                for target in targets:
                    self.assign(target, found)
            case ast.AnnAssign(target, _, value) if value:
                self.assign(target, self.results(value))
            case ast.AugAssign(target, operator, value):
                old, operand = self.value(target), self.value(value)
                self.assign(target, self.operate(node, operator, old, operand))
            case Declare(target, kind):
                self._others.update([target.id] if _NO_INTEGER.search(kind) else [])
                self.declare(node)
            case ast.FunctionDef():
                self._define(node)
            case ast.Return(ast.Call() as call) | ast.Expr(ast.Call() as call) if self._is_void(
                call
            ):
                self._inline(self.functions[dotted(call.func) or ""], call, is_statement=True)
            case ast.Return(value):
                result = None if value is None else self.results(value)
                self._end(node, Frame({}, result, Value(TRUE, BOOL), empty=constant(value is None)))
            case ast.Expr(value):
                self.results(value)
            case ast.If(test, body, orelse):
                self._branch(node, self.value(test), body, orelse)
            case ast.While() | ast.For():
                self._loop(node)
            case ast.Pass() | ast.Assert() | ast.Import() | ast.ImportFrom() | ast.AnnAssign():
                pass
            case _:
                self.fail(node, "This statement cannot be followed")

    # Branches and loops.

    def _end(self, node: ast.AST, part: Frame) -> None:
        """Take over what a part of the code returns, on the paths that reach it."""
        frame, result = self.frame, part.result
        if frame.result is not None and result is not None:
            result = self.chosen(node, frame.ended, frame.result, result)
        frame.result = frame.result if result is None else result
        reached = opposite(frame.ended.formula)
        frame.empty = apply("or", frame.empty, apply("and", reached, part.empty))
        frame.ended = self.arithmetic.connect("or", frame.ended, part.ended)
        frame.early = frame.early if frame.ended.formula == TRUE else frame.ended.formula

    def _branch(self, node: ast.AST, test: Value, *sides: list[ast.stmt]) -> None:
        holds, outer = test.condition, self.frame
        if holds.is_constant:
            self.block(sides[0 if holds else 1])
            return
        a, b = Frame(dict(outer.variables)), Frame(dict(outer.variables))
        for self.frame, statements in zip((a, b), sides, strict=True):
            self.block(statements)
        self.frame = outer
        if TRUE in (a.ended.formula, b.ended.formula):
            outer.variables = (b if a.ended.formula == TRUE else a).variables
        else:
            outer.variables = {
                x: self.joined(node, test, x, a, b) for x in a.variables | b.variables
            }
        if a.ended.formula or b.ended.formula:
            result = (
                self.chosen(node, test, a.result, b.result)
                if a.result and b.result
                else a.result or b.result
            )
            ended = self.at(node).select(test, a.ended, b.ended)
            self._end(node, Frame({}, result, ended, empty=either(holds, a.empty, b.empty)))

    def _loop(self, node: ast.While | ast.For) -> None:
        """A C loop has its step in `orelse`."""
        stepped = assigned([node.target] if isinstance(node, ast.For) else node.orelse)
        if not self.calls and (counters := [x.id for x in stepped if spelled(x.id) in self.inputs]):
            self._any_iteration(node, counters)
            return
        for count, _ in enumerate(self._iterations(node)):
            if count == MOST_ITERATIONS:
                self.fail(node, f"A loop may have at most {MOST_ITERATIONS:,} iterations")
            self.block(node.body)
            last = self.last
            self.block(node.orelse)
            self.last = last
            if self.frame.ended.formula == TRUE:
                return

    def _any_iteration(self, node: ast.While | ast.For, counters: list[str]) -> None:
        """A loop whose variable has a range is followed once, for any value in that range."""
        carried = assigned([node])
        for x in carried:
            cause = f"{spelled(x.id)} changes from one iteration to the next"
            self.frame.variables[x.id] = self.error(x, cause)
        for name in counters:
            self.frame.variables[name] = self.unknown(name)
            self.replaced.pop(spelled(name), None)
        self.block(node.body)
        for x in carried:
            if isinstance(entry := self.frame.variables.get(x.id), Value | tuple):
                self.frame.variables[x.id] = Inner(entry, TRUE)

    def _iterations(self, node: ast.While | ast.For) -> Iterator[None]:
        def known(x: Poly) -> int:
            if not x.is_constant:
                self.fail(node, "The count of this loop is not constant. Give its variable a range")
            return x.offset

        match node:
            case ast.While(test, _, orelse) if self.language == "c" or not orelse:
                while known(self.value(test).condition):
                    yield
            case ast.For(target, ast.Call(function, ends, []), _, []) if (
                dotted(function) in _RANGES
            ):
                numbers = [known(self.value(x).number) for x in ends]
                if not 0 < len(numbers) < 4 or numbers[2:] == [0]:
                    self.fail(
                        node, "A range has an end, and perhaps a start and a step that is not 0"
                    )
                for n in range(*numbers):
                    self.assign(target, Value(constant(n)))
                    yield
            case _:
                self.fail(node, "Only a loop over range() can be followed")

    # What cannot be followed.

    def _pass_over(self, statement: ast.stmt, error: FormulaError) -> None:
        """Keep the error for whatever the statement may have changed, unless it may jump."""
        nodes = [] if isinstance(statement, ast.FunctionDef) else list(ast.walk(statement))
        is_loop = isinstance(statement, ast.While | ast.For)
        jumps = (ast.Return,) if is_loop else (ast.Return, ast.Break, ast.Continue)
        if any(isinstance(x, jumps) for x in nodes) or self.steps > MOST_STEPS:
            raise error
        changed = [owner(x.id) for x in assigned(nodes[:1])]
        for node in nodes:
            if isinstance(node, Unreadable) and node.escaped:
                self.escaped |= {owner(x.id): error for x in assigned([node])}
            changed += (x for x in self._passed(node) if x in self.frame.variables)
        self.frame.variables |= dict.fromkeys(changed, error)

        # The output is the last name assigned, even if that failed, unless it is no integer.
        names = [x.id for x in assigned(nodes[:1]) if x.id == owner(x.id)]
        declared = (x for x in nodes if isinstance(x, Declare))
        self._others.update(x.target.id for x in declared if _NO_INTEGER.search(x.kind))
        names = [name for name in names if name not in self._others]
        self.last = self.last if self.calls or not names else names[-1]

    def _passed(self, node: ast.AST) -> list[str]:
        """The variables that C hands to a function which may take them by reference."""
        operands: list[ast.AST] = node.changed if isinstance(node, Unreadable) else []
        if isinstance(node, ast.Call):
            name = dotted(node.func) or ""
            is_known = name.startswith(_BY_VALUE) or library.find(name)
            if references(self.functions[name]) if name in self.functions else not is_known:
                operands = list(node.args)
        return [x.id for x in operands if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Del)]

    # Functions.

    def _define(self, function: ast.FunctionDef) -> None:
        """A variable that a function assigns outside itself may change at any call."""
        name, nodes = function.name, list(ast.walk(function))
        outside = [
            x for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for x in node.names
        ]
        if self.language == "c":
            outside = [x.id for x in assigned(function.body) if x.id == spelled(x.id)]
        cause = f"{name} assigns a variable outside itself, which cannot be followed"
        self.escaped |= dict.fromkeys(map(owner, outside), self.error(function, cause))
        if self.calls or name in self.functions:
            self.escaped[name] = self.error(function, "Define each function once, at the top level")
        self.functions[name] = function

    def _is_void(self, call: ast.Call) -> bool:
        function = self.functions.get(dotted(call.func) or "")
        return function is not None and return_type(function) == "void"

    def defined_call(self, name: str, node: ast.Call) -> Results | None:
        if name in self.escaped or name in map(spelled, self.frame.variables):
            raise self.escaped.get(name) or self.error(
                node, f"{name} is a variable. To multiply, use *"
            )
        if (function := self.functions.get(name)) is None:
            return None
        frame = self._inline(function, node, is_statement=False)
        if frame.result is None or frame.ended.formula != TRUE or frame.empty != FALSE:
            self.fail(node, f"{name} does not return a value on every path")
        return self._returned(function, frame.result)

    def _returned(self, function: ast.FunctionDef, result: Results) -> Results:
        kind = return_type(function)
        if kind is None or kind == "auto" or isinstance(result, tuple):
            return result
        return self.at(function).converted(result, self.type_of(kind, function))

    def _inline(self, function: ast.FunctionDef, call: ast.Call, is_statement: bool) -> Frame:
        """Follow a call. Only one that is a statement may change variables by reference."""
        given = self._operands(function, call)
        written = {name: dotted(given[name]) for name in references(function)}
        returns = any(isinstance(x, ast.Return) for x in ast.walk(function))
        are_apart = len(set(written.values()) - {None}) == len(written)
        if written and (returns or not is_statement or not are_apart):
            self.fail(
                call, f"{function.name} changes its operands in a way that cannot be followed"
            )
        values: dict[str, Entry] = {name: self.results(x) for name, x in given.items()}

        outer, types = self.frame, self.types
        self._globals = self._globals if self.calls else outer.variables
        self.frame = frame = Frame(self._globals | values)
        self.types, self.calls = dict(types), self.calls + 1
        try:
            count = len(given) if self.language == "c" else 0
            for parameter in function.body[:count]:
                assert isinstance(parameter, Declare)
                self.declare(parameter, self.variable(parameter.target.id, call))
            self.block(function.body[count:])
            changed = {name: self.variable(name, call) for name in written}
        finally:
            self.frame, self.types, self.calls = outer, types, self.calls - 1
        for name, value in changed.items():
            self.assign(given[name], value)
        return frame

    def _operands(self, function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
        if self.calls == MOST_CALLS:
            self.fail(call, f"Calls may be nested at most {MOST_CALLS} deep")
        names = [x.arg for x in function.args.args]
        defaults = zip(names[::-1], function.args.defaults[::-1], strict=False)
        given: dict[str, ast.expr] = {
            name: x for name, x in defaults if isinstance(x, ast.Constant)
        }
        given |= dict(zip(names, call.args, strict=False))
        given |= {str(x.arg): x.value for x in call.keywords}
        if len(call.args) > len(names) or set(given) != set(names):
            wanted = ", ".join(map(spelled, names)) or "no operands"
            self.fail(call, f"{function.name} takes {wanted}")
        return given
