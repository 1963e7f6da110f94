"""The value of an expression in the tree, as a formula."""

import ast
import functools
from typing import Any, NoReturn

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.functions import symbol
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.blocks import Blocks
from fusersym.symbolic.reading.c_tokens import WIDTHS
from fusersym.symbolic.reading.integers import ANY, BOOL, Arithmetic, Type, Value
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.library import Results
from fusersym.symbolic.reading.nodes import Cast, Literal, Unreadable, dotted, run_of
from fusersym.symbolic.reading.source import Source, offset, placed
from fusersym.symbolic.terms import Op, constant

SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not",
}  # fmt: skip
_ROUNDINGS: dict[str, Op] = {
    "floor": "//",
    "ceil": "ceildiv",
    "ceiling": "ceildiv",
    "int": "truncdiv",
}
_HINTS = (
    "tl.multiple_of",
    "tl.max_contiguous",
    "tl.max_constancy",
    "tl.broadcast_to",
    "tl.constexpr",
)
"""These tell Triton's compiler about their first operand, and return it."""
MOST_STEPS = 100_000
SUBSCRIPTS = "Subscripts are not supported; use a plain name, or quote one as `a[0]`"


class Expressions:
    """A subclass knows the variables, and the functions that the text defines."""

    def __init__(self, source: Source, language: Language) -> None:
        self.source, self.language = source, language
        self.arithmetic = Arithmetic(source, language)
        self.blocks = Blocks(self.arithmetic)
        self.steps = 0

    def variable(self, name: str, node: ast.AST) -> Results:
        raise NotImplementedError

    def defined_call(self, name: str, node: ast.Call) -> Results | None:
        """The result of a call, if the text defines that function."""
        raise NotImplementedError

    def error(self, node: ast.AST, cause: str) -> FormulaError:
        return self.source.error(offset(node), cause)

    def fail(self, node: ast.AST, cause: str) -> NoReturn:
        raise self.error(node, cause)

    def at(self, node: ast.AST) -> Arithmetic:
        """The arithmetic, whose errors and needs will point at `node`."""
        self.arithmetic.at = offset(node)
        return self.arithmetic

    def value(self, node: ast.expr) -> Value:
        found = self.results(node)
        if isinstance(found, tuple):
            self.fail(node, "Expected one number, but here are several")
        return found

    def results(self, node: ast.expr) -> Results:
        self.count_step(node)
        match node:
            case ast.Constant(int(number)):
                return Value(
                    self.at(node).checked(constant(number)),
                    BOOL if isinstance(number, bool) else ANY,
                )
            case ast.Constant():
                self.fail(node, "This is not a plain integer")
            case Literal(number, kind):
                return Value(constant(number), self.type_of(kind, node))
            case ast.Name() | ast.Attribute() if name := dotted(node):
                return self.variable(name, node)
            case ast.Tuple(items) if items:
                return tuple(map(self.value, items))
            case ast.UnaryOp(operator, operand):
                value = self.value(operand)
                return self.at(node).unary(SIGNS[type(operator)], value)
            case ast.BinOp():
                return self._operations(node)
            case ast.Compare(first, operators, others) if all(type(x) in SIGNS for x in operators):
                sides = [self.value(x) for x in (first, *others)]
                links = zip(operators, sides, sides[1:], strict=False)
                tests = [self.at(node).compare(SIGNS[type(op)], a, b) for op, a, b in links]
                return functools.reduce(functools.partial(self.arithmetic.connect, "and"), tests)
            case ast.BoolOp():
                return self._connective(node)
            case ast.IfExp(test, body, orelse):
                return self._conditional(node, self.value(test), body, orelse)
            case Cast(kind, operand):
                wanted, value = self.type_of(kind, node), self.value(operand)
                return self.at(node).converted(value, wanted)
            case ast.Subscript(base, index):
                return self._subscript(node, base, index)
            case ast.Call():
                return self._call(node)
            case ast.List():
                cause = "A list may change, so it cannot be followed. Write a tuple"
            case Unreadable(cause):
                pass
            case _:
                cause = "This is not integer arithmetic"
        raise self.error(node, cause)

    def count_step(self, node: ast.AST) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            self.fail(node, f"With its loops and calls, code may take at most {MOST_STEPS:,} steps")

    def type_of(self, kind: str, node: ast.AST) -> Type:
        if kind not in WIDTHS:
            self.fail(
                node,
                f"{kind} is not known to be an integer type. If it is one, say which, as in "
                f"'using {kind} = int;'",
            )
        return Type(abs(WIDTHS[kind]), WIDTHS[kind] < 0)

    def operate(self, node: ast.AST, operator: ast.operator, a: Value, b: Value) -> Value:
        if isinstance(operator, ast.Div):
            self.fail(node, "This / gives a fraction. Write // for integer division")
        if type(operator) not in SIGNS:
            self.fail(node, "This is not integer arithmetic")
        return self.at(node).binary(SIGNS[type(operator)], a, b)

    def _operations(self, node: ast.expr) -> Value:
        first, links = run_of(node)
        value = self.value(first)
        for link in links:
            value = self.operate(link, link.op, value, self.value(link.right))
        return value

    def _connective(self, node: ast.BoolOp) -> Value:
        pending: list[ast.expr] = [node]
        word: Op = "and" if isinstance(node.op, ast.And) else "or"
        values: list[Value] = []
        while pending and not (values and values[-1].condition == constant(word == "or")):
            operand = pending.pop()
            if isinstance(operand, ast.BoolOp) and type(operand.op) is type(node.op):
                pending += reversed(operand.values)
            else:
                values.append(self.value(operand))
        values += values[-1:] * (len(values) == 1)
        while len(values) > 1:  # In pairs, so that a long run is not copied for each operand.
            pairs = zip(values[::2], values[1::2], strict=False)
            values = [self.at(node).connect(word, *pair) for pair in pairs] + values[
                len(values) // 2 * 2 :
            ]
        return values[0]

    def _conditional(self, node: ast.AST, test: Value, body: ast.expr, orelse: ast.expr) -> Results:
        if test.condition.is_constant and self.language != "c":  # In C, both give the type.
            return self.results(body if test.condition else orelse)
        return self.chosen(node, test, self.results(body), self.results(orelse))

    def chosen(self, node: ast.AST, test: Value, a: Results, b: Results) -> Results:
        if isinstance(a, Value) and isinstance(b, Value):
            return self.at(node).select(test, a, b)
        if isinstance(a, Value) or isinstance(b, Value) or len(a) != len(b):
            self.fail(node, "The two branches give different numbers of values")
        return tuple(self.at(node).select(test, *pair) for pair in zip(a, b, strict=True))

    def _subscript(self, node: ast.AST, base: ast.expr, index: ast.expr) -> Value:
        if isinstance(base, ast.List):  # A list is read only here, where nothing can change it.
            base = placed(ast.Tuple(base.elts), offset(base))
        found = self.results(base)
        items = index.elts if isinstance(index, ast.Tuple) else [index]
        kept = [isinstance(x, ast.Slice) and not any((x.lower, x.upper, x.step)) for x in items]
        added = [isinstance(x, ast.Constant) and x.value is None for x in items]
        if isinstance(found, Value):
            if not all(map(max, kept, added)):
                self.fail(node, SUBSCRIPTS)
            self.at(node)
            return self.blocks.with_axes(found, kept)
        return self._item(node, found, self.value(index))

    def _item(self, node: ast.AST, table: tuple[Value, ...], index: Value) -> Value:
        """One of a tuple, which may be counted from its end."""
        arithmetic, count = self.at(node), Value(constant(len(table)))
        first = arithmetic.compare("<=", arithmetic.unary("-", count), index)
        within = arithmetic.connect("and", first, arithmetic.compare("<", index, count))
        index = arithmetic.needing(index, within.formula, "has an index outside its tuple")
        place, value = arithmetic.divide("%", index, count), table[-1]
        for n in reversed(range(len(table) - 1)):
            here = arithmetic.compare("==", place, Value(constant(n)))
            value = arithmetic.select(here, table[n], value)
        return value

    def _call(self, node: ast.Call) -> Results:
        name = dotted(node.func) or ""
        if (found := self.defined_call(name, node)) is not None:
            return found
        operands = [*node.args, *(x.value for x in node.keywords)]
        word = name.rpartition(".")[2]
        match node.func, operands:
            case _, [ast.BinOp(top, ast.Div(), bottom)] if word in _ROUNDINGS:
                a, b = self.value(top), self.value(bottom)
                return self.at(node).divide(_ROUNDINGS[word], *self.arithmetic.common(a, b))
            case _, [axis] if name in ("tl.program_id", "tl.num_programs"):
                return Value(read(symbol(f"{name}({self._constant(axis)})")))
            case _, [start, end] if name == "tl.arange":
                ends = self.value(start), self.value(end)
                self.at(node)
                return self.blocks.arange(*ends)
            case _, [operand, *_] if name in _HINTS:
                return self.value(operand)
            case _, [_, operand, kind] if name == "tl.full":
                return self._to(node, operand, kind)
            case _, [operand, kind] if name == "tl.cast":
                return self._to(node, operand, kind)
            case ast.Attribute(operand, "to"), [kind]:
                return self._to(node, operand, kind)
        function = library.find(name)
        if function is None or node.keywords:
            self.fail(
                node,
                "Unknown function; define it in the text, or use ceildiv, min, max and the like. "
                "To multiply, use *",
            )
        values = [self.value(x) for x in operands]
        if not function.takes(len(values)):
            count = ("one operand", "two operands", "three operands")[function.least - 1]
            self.fail(node, f"{name} takes {count}{' or more' * (function.most is None)}")
        return function.body(self.at(node), *values)

    def _to(self, node: ast.AST, operand: ast.expr, kind: ast.expr) -> Value:
        """Triton's cast. Its narrow types do not widen as C's do, and are left out."""
        names: dict[Any, str] = {
            f"tl.{u}int{n}": f"{u}int{n}_t" for u in ("", "u") for n in (32, 64)
        }
        if (name := (names | {"tl.int1": "bool"}).get(dotted(kind))) is None:
            self.fail(kind, f"Only tl.int1, {', '.join(names)} can be read")
        value = self.value(operand)
        return self.at(node).converted(value, self.type_of(name, kind))

    def _constant(self, node: ast.expr) -> int:
        if not (found := self.value(node).number).is_constant:
            self.fail(node, "Expected a number")
        return found.offset
