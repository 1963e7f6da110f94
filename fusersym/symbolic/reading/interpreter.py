"""Follows statements, with a formula for each variable.

Both sides of an ``if`` are followed, and then joined by conditionals. Loops of a constant count
are unrolled, and functions are inlined. A statement that is not integer arithmetic, such as a
load, is passed over; it is an error only to use what it may have changed.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.functions import symbol
from fusersym.symbolic.hardware import is_cuda_index
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.c_tokens import WIDTHS
from fusersym.symbolic.reading.expressions import MOST_STEPS, Expressions, dotted
from fusersym.symbolic.reading.integers import ANY, BOOL, UNSIGNED, Type, Value, either
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.library import Results
from fusersym.symbolic.reading.nodes import Declare, Define, Unreadable, spelled
from fusersym.symbolic.reading.source import Source, offset, placed
from fusersym.symbolic.terms import FALSE, TRUE, ZERO, Atom, Poly, apply, constant

MOST_ITERATIONS = 1024
MOST_CALLS = 16
"""Calls inside one another."""
_BY_VALUE = ("__", "atomic", "printf", "assert", "make_")
"""Functions of CUDA that begin so change no operand."""


@dataclass(frozen=True)
class Inner:
    """A variable of one branch or one iteration. It has a value only `where` that runs."""

    value: Results
    where: Poly


Entry: TypeAlias = Results | Inner | FormulaError


@dataclass
class Frame:
    """The variables, and what has been returned on the paths that have `ended`."""

    variables: dict[str, Entry]
    ended: Value = Value(FALSE, BOOL)  # noqa: RUF009
    result: Results | None = None


class Interpreter(Expressions):
    """`inputs` are the names that have a range. Such a name stands for any value in that range."""

    def __init__(self, source: Source, language: Language, inputs: frozenset[str]) -> None:
        super().__init__(source, language)
        self.inputs = inputs
        self.frame = Frame({})
        self.functions: dict[str, ast.FunctionDef] = {}
        self.types: dict[str, Type | FormulaError] = {}
        self.free: dict[str, Type] = {}
        """The names that were used with no value."""
        self.replaced: dict[str, tuple[Poly, int]] = {}
        """For each input that the code assigns: the formula that was left out, and its place."""
        self.program_ids: dict[Atom, str] = {}
        """The user's name for each."""
        self.last: str | None = None
        self._escaped: dict[str, FormulaError] = {}
        self._calls: list[ast.FunctionDef] = []
        self._globals: dict[str, Entry] = {}

    def run(self, statements: list[ast.stmt]) -> None:
        """If the text only defines functions, its last one is the code."""
        self.block(statements)
        codes = [x for x in statements if not isinstance(x, Define | ast.Import | ast.ImportFrom)]
        if codes and isinstance(main := codes[-1], ast.FunctionDef):
            self.last = None
            for parameter in main.args.args:
                self.frame.variables.pop(parameter.arg, None)
            self.block(main.body)
            if self.frame.result is not None:
                self.frame.result = self._returned(main, self.frame.result)

    # Variables.

    def variable(self, name: str, node: ast.AST) -> Results:
        entry = self._escaped.get(name) or self.frame.variables.get(name)
        owner = self.frame.variables.get(_owner(name))
        if entry is None and owner is not None:
            entry = owner if isinstance(owner, FormulaError) else Inner((), FALSE)
        if isinstance(entry, FormulaError):
            raise entry
        if isinstance(entry, Inner):
            self.fail(node, f"{spelled(name)} is not assigned on every path to here")
        if entry is not None:
            return entry
        is_unsigned = self.language == "c" and is_cuda_index(name)
        return self._unknown(name, UNSIGNED if is_unsigned else ANY)

    def _unknown(self, name: str, kind: Type) -> Value:
        self.free.setdefault(spelled(name), kind)
        x = read(symbol(spelled(name)))
        return Value(
            apply("!=", x, ZERO) if kind == BOOL else x, kind, names=frozenset({spelled(name)})
        )

    def assign(self, target: ast.expr, value: Results) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, tuple) or len(value) != len(target.elts):
                self.fail(target, "The two sides have different numbers of values")
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
            return
        if (name := dotted(target)) is None:
            self.fail(target, "Only a name can be assigned")
        kind = self.types.get(name)
        if isinstance(kind, FormulaError):
            raise kind
        if isinstance(value, Value):
            if self._is_new_input(name):
                self.replaced[spelled(name)] = value.unwrapped or value.number, offset(target)
                x = self._unknown(name, kind or value.type)
                value = replace(
                    x,
                    lanes=frozenset(
                        (x.formula, n) for _, n in value.lanes if len(value.lanes) == 1
                    ),
                )
            elif (atom := value.formula.atom) and atom.key[1].startswith("tl.program_id"):
                self.program_ids.setdefault(atom, name)
            value = self.at(target).converted(value, kind) if kind else value
        self.frame.variables[name] = value
        self.last = self.last if self._calls else name

    def _is_new_input(self, name: str) -> bool:
        return spelled(name) in self.inputs and spelled(name) not in self.free and not self._calls

    def _declare(self, node: Declare, given: Results | None = None) -> None:
        name = node.target.id
        self.types.pop(name, None)
        self._escaped.pop(name, None)
        kind = node.kind.rstrip("&") if node.value is None else node.kind
        if kind != "auto":
            try:
                self.types[name] = self.type_of(kind, node)
            except FormulaError as error:
                self.types[name] = error
                if node.value is None and given is None:  # Its fields may be sizes, as in dim3.
                    self.frame.variables.pop(name, None)
                    return
        declared = self.types.get(name, ANY)
        if given is None and node.value is None and isinstance(declared, Type):
            self.frame.variables[name] = self._unknown(name, declared)
            return
        value = given or self.results(node.value or node.target)
        if kind == "auto" and isinstance(value, Value):
            self.types[name] = value.type
        self.assign(node.target, value)

    # Statements.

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
            case ast.AnnAssign(target, _, value):
                if value:
                    self.assign(target, self.results(value))
            case ast.AugAssign(target, operator, value):
                self.assign(
                    target, self.operate(node, operator, self.value(target), self.value(value))
                )
            case Declare():
                self._declare(node)
            case Define(name, value):
                self.frame.variables[name] = self.results(value)
            case ast.FunctionDef(name):
                self.functions[name] = node
            case ast.Return(ast.Call() as call) | ast.Expr(ast.Call() as call) if (
                self._is_procedure(call)
            ):
                self._inline(self.functions[dotted(call.func) or ""], call, writes=True)
            case ast.Return(value):
                self._end(node, Value(TRUE, BOOL), value and self.results(value))
            case ast.Expr(value):
                self.results(value)
            case ast.If(test, body, orelse):
                self._branch(node, self.value(test), body, orelse)
            case ast.While() | ast.For():
                self._loop(node)
            case ast.Pass() | ast.Assert() | ast.Import() | ast.ImportFrom():
                pass
            case _:
                self.fail(node, "This statement cannot be followed")

    def _end(self, node: ast.AST, where: Value, result: Results | None) -> None:
        frame = self.frame
        if frame.result is not None and result is not None:
            result = self.chosen(node, frame.ended, frame.result, result)
        frame.result = frame.result if result is None else result
        frame.ended = self.arithmetic.connect("or", frame.ended, where)

    def _branch(
        self, node: ast.AST, test: Value, body: list[ast.stmt], orelse: list[ast.stmt]
    ) -> None:
        holds, outer = test.condition, self.frame
        if holds.is_constant:
            self.block(body if holds else orelse)
            return
        a, b = Frame(dict(outer.variables)), Frame(dict(outer.variables))
        for self.frame, statements in ((a, body), (b, orelse)):
            self.block(statements)
        self.frame = outer
        if TRUE in (a.ended.formula, b.ended.formula):
            outer.variables = (b if a.ended.formula == TRUE else a).variables
        else:
            for name in a.variables | b.variables:
                outer.variables[name] = self._joined(node, test, name, a, b)
        results = [x.result for x in (a, b) if x.result is not None]
        result = (
            self.chosen(node, test, *results) if len(results) == 2 else next(iter(results), None)
        )
        self._end(node, self.at(node).select(test, a.ended, b.ended), result)

    def _joined(self, node: ast.AST, test: Value, name: str, *frames: Frame) -> Entry:
        entries = [frame.variables.get(name) for frame in frames]
        if entries[0] is entries[1] and entries[0] is not None:
            return entries[0]
        if error := next((x for x in entries if isinstance(x, FormulaError)), None):
            return error
        if name in self.free or name in self.inputs:  # Where it is not assigned, it is as it came.
            entries = [x or self._unknown(name, self.free.get(name, ANY)) for x in entries]
        a, b = (x if isinstance(x, Inner) or x is None else Inner(x, TRUE) for x in entries)  # type: ignore[arg-type]
        where = either(test.condition, a.where if a else FALSE, b.where if b else FALSE)
        value = (
            self.chosen(node, test, a.value, b.value)
            if a and b
            else (a or b or Inner((), FALSE)).value
        )
        return value if where == TRUE else Inner(value, where)

    def _loop(self, node: ast.While | ast.For) -> None:
        """A loop whose variable has a range is followed once, for any value in that range."""
        stepped = [node.target] if isinstance(node, ast.For) else node.orelse
        counters = [x for x in _changed(stepped) if spelled(x.id) in self.inputs]
        if counters and not self._calls:
            variables, carried = self.frame.variables, _changed([node])
            for x in carried:
                variables[x.id] = self._error(
                    x, f"{spelled(x.id)} changes from one iteration to the next"
                )
            for x in counters:
                kind = self.types.get(x.id)
                variables[x.id] = self._unknown(x.id, kind if isinstance(kind, Type) else ANY)
                self.replaced.pop(spelled(x.id), None)
            self.block(node.body)
            for x in carried:
                if isinstance(entry := self.frame.variables[x.id], Value | tuple):
                    self.frame.variables[x.id] = Inner(entry, TRUE)
            return
        for n, _ in enumerate(self._iterations(node)):
            if n == MOST_ITERATIONS:
                self.fail(
                    node,
                    f"A loop may have at most {MOST_ITERATIONS:,} iterations. Or give its variable a range",
                )
            self.block(node.body)
            last = self.last
            self.block(node.orelse if self.language == "c" else [])
            self.last = last
            if self.frame.ended.formula == TRUE:
                return

    def _iterations(self, node: ast.While | ast.For) -> Iterator[None]:
        def known(x: Poly) -> int:
            if not x.is_constant:
                self.fail(node, "The count of this loop is not constant. Give its variable a range")
            return x.offset

        match node:
            case ast.While(test, _, orelse) if self.language == "c" or not orelse:
                while known(self.value(test).condition):
                    yield
            case ast.For(target, ast.Call(function, [_, *_] as ends, []), _, []) if (
                dotted(function) in ("range", "tl.range", "tl.static_range") and len(ends) < 4
            ):
                numbers = [known(self.value(x).number) for x in ends]
                for n in range(*numbers) if numbers[2:] != [0] else ():
                    self.assign(target, Value(constant(n)))
                    yield
            case _:
                self.fail(node, "Only a loop over range() can be followed")

    def _pass_over(self, statement: ast.stmt, error: FormulaError) -> None:
        """Keep the error for whatever the statement may have changed."""
        nodes = list(ast.walk(statement))
        leaves = ast.Return | ast.Break | ast.Continue
        if isinstance(statement, ast.While | ast.For) and not any(
            isinstance(x, ast.Return) for x in nodes
        ):
            leaves = ast.Return  # type: ignore[assignment]
        if any(isinstance(x, leaves) for x in nodes) or self.steps > MOST_STEPS:
            raise error
        changed = [x.id for x in _changed([statement])]
        passed = [x for node in nodes if isinstance(node, Unreadable) for x in node.changed]
        for node in nodes:
            if isinstance(node, ast.Call) and not self._takes_values(dotted(node.func) or ""):
                passed += node.args
                function = self.functions.get(dotted(node.func) or "")
                changed += [
                    x.id
                    for x in _changed(function.body if function and self.language == "c" else [])
                    if "\0" not in x.id
                ]
            elif isinstance(node, Unreadable) and node.escaped:
                self._escaped |= {x.id: error for x in _changed([node])}
        changed += [
            x.id
            for x in passed
            if isinstance(x, ast.Name)
            and isinstance(x.ctx, ast.Del)
            and x.id in self.frame.variables
        ]
        self.frame.variables |= dict.fromkeys(changed, error)
        match statement:
            case Declare(target, kind) if kind in WIDTHS or kind.endswith("_t") or kind == "auto":
                self.last = self.last if self._calls else target.id
            case ast.Assign([target]) | ast.AugAssign(target) if name := dotted(target):
                is_integer = not isinstance(self.types.get(name), FormulaError)
                self.last = name if is_integer and not self._calls else self.last
            case ast.While() | ast.For() | ast.If() if changed and not self._calls:
                self.last = max(_changed([statement]), key=offset, default=ast.Name(changed[0])).id
        if isinstance(statement, Define):
            self.frame.variables[statement.name] = error

    def _error(self, node: ast.AST, cause: str) -> FormulaError:
        return self.source.error(offset(node), cause)

    # Functions.

    def _takes_values(self, name: str) -> bool:
        if function := self.functions.get(name):
            return not _references(function) and all("\0" in x.id for x in _changed(function.body))
        return name.startswith(_BY_VALUE) or library.find(name) is not None

    def _is_procedure(self, call: ast.Call) -> bool:
        function = self.functions.get(dotted(call.func) or "")
        return function is not None and _return_type(function) == "void"

    def defined_call(self, name: str, node: ast.Call) -> Results | None:
        if (function := self.functions.get(name)) is None:
            return None
        frame = self._inline(function, node, writes=False)
        if frame.result is None or frame.ended.formula != TRUE:
            self.fail(node, f"{name} does not return a value on every path")
        return self._returned(function, frame.result)

    def _returned(self, function: ast.FunctionDef, result: Results) -> Results:
        kind = _return_type(function)
        if kind in (None, "auto") or isinstance(result, tuple):
            return result
        return self.at(function).converted(result, self.type_of(str(kind), function))

    def _inline(self, function: ast.FunctionDef, call: ast.Call, writes: bool) -> Frame:
        """Follow a call. If it `writes`, it is a statement, and may change variables by reference."""
        names, name = [x.arg for x in function.args.args], function.name
        if len(self._calls) == MOST_CALLS:
            self.fail(call, f"Calls may be nested at most {MOST_CALLS} deep")
        given = dict(zip(names[::-1], function.args.defaults[::-1], strict=False))
        given |= dict(zip(names, call.args, strict=False)) | {
            str(x.arg): x.value for x in call.keywords
        }
        if len(call.args) > len(names) or set(given) != set(names):
            self.fail(call, f"{name} takes {', '.join(map(spelled, names)) or 'no operands'}")
        written = {x: dotted(given[x]) for x in _references(function)}
        returns = any(isinstance(x, ast.Return) for x in ast.walk(function))
        is_plain = writes and not returns and len(set(written.values()) - {None}) == len(written)
        if self.language == "c" and (
            (written and not is_plain) or any("\0" not in x.id for x in _changed(function.body))
        ):
            self.fail(call, f"{name} changes variables in a way that cannot be followed")
        values = {x: self.results(given[x]) for x in names}

        outer, types = self.frame, self.types
        visible = self._globals if self._calls else outer.variables
        self._globals = visible
        self.frame, self.types = (frame := Frame(dict(visible))), dict(types)
        self._calls.append(function)
        try:
            body = function.body
            if self.language == "c":
                for parameter in body[: len(names)]:
                    assert isinstance(parameter, Declare)
                    self._declare(parameter, values[parameter.target.id])
                body = body[len(names) :]
            else:
                frame.variables |= values
            self.block(body)
            changed = {x: self.variable(x, call) for x in written}
        finally:
            self.frame, self.types = outer, types
            self._calls.pop()
        for parameter_name, value in changed.items():
            self.assign(given[parameter_name], value)
        return frame


def _changed(nodes: list[ast.AST] | list[ast.stmt] | list[ast.expr]) -> list[ast.Name]:
    """The names that some code assigns."""
    return [
        placed(ast.Name(name), offset(x))
        for node in nodes
        for x in ast.walk(node)
        if isinstance(getattr(x, "ctx", None), ast.Store) and (name := dotted(x))
    ]


def _references(function: ast.FunctionDef) -> list[str]:
    parameters = function.body[: len(function.args.args)]
    return [x.target.id for x in parameters if isinstance(x, Declare) and x.kind.endswith("&")]


def _return_type(function: ast.FunctionDef) -> str | None:
    """In C. Python's annotations convert nothing."""
    returns = function.returns
    return str(returns.value) if isinstance(returns, ast.Constant) and returns.value else None


def _owner(name: str) -> str:
    """``p`` for the field ``p.x``."""
    field, mark, depth = name.partition("\0")
    return field.partition(".")[0] + mark + depth
