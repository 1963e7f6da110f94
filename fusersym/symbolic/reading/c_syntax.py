"""C and CUDA text as a tree, by tree-sitter's CUDA grammar."""

import ast
import bisect
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fusersym.errors import FormulaError
from fusersym.symbolic.limits import MAX_DIGITS
from fusersym.symbolic.reading.c_tokens import WIDTHS, unambiguous
from fusersym.symbolic.reading.expressions import SUBSCRIPTS
from fusersym.symbolic.reading.macros import Preprocessor
from fusersym.symbolic.reading.nodes import (
    Cast,
    Declare,
    Define,
    Literal,
    Unreadable,
    at_depth,
    identifier,
)
from fusersym.symbolic.reading.source import Source, Token, placed

ARITHMETIC: dict[str, Any] = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.FloorDiv, "%": ast.Mod, "<<": ast.LShift,
    ">>": ast.RShift, "&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor, "xor": ast.BitXor,
}  # fmt: skip
_COMPARISONS: dict[str, Any] = {
    "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE, "==": ast.Eq, "!=": ast.NotEq,
}  # fmt: skip
_CONNECTIVES: dict[str, Any] = {"&&": ast.And, "and": ast.And, "||": ast.Or, "or": ast.Or}
_UNARY: dict[str, Any] = {
    "-": ast.USub,
    "+": ast.UAdd,
    "~": ast.Invert,
    "!": ast.Not,
    "not": ast.Not,
}
_BYTES = {"float": 4, "double": 8, "half": 2, "__half": 2, "__nv_bfloat16": 2, "nv_bfloat16": 2}
_INTEGER = re.compile(
    r"(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9][0-9]*)([uU]?[lL]{0,2}|[lL]{1,2}[uU])"
)
_CAUSES = {
    "subscript_expression": SUBSCRIPTS,
    "assignment_expression": "Make this assignment a statement of its own. To compare, write ==",
    "update_expression": "Make this step a statement of its own",
}


def parse_c(source: Source, guessed: bool) -> list[ast.stmt]:
    """The statements of the text. If its language is `guessed`, ``a < b < c`` is refused."""
    preprocessor = Preprocessor(source)

    def translated(tokens: list[Token]) -> list[ast.stmt]:
        return Translator(source, unambiguous(source, tokens), guessed).statements()

    statements = translated(preprocessor.tokens())
    constants: list[ast.stmt] = []
    for name, macro in preprocessor.macros.items():
        if macro.parameters is None and macro.body:
            with suppress(FormulaError):
                match translated(preprocessor.expanded(macro.body)):
                    case [ast.Return(value)] if value:
                        constants.append(placed(Define(name, value), macro.body[0].at))
    return constants + statements


class Translator:
    """From tree-sitter's nodes to those of `ast`, with C's scopes resolved."""

    def __init__(self, source: Source, tokens: list[Token], guessed: bool) -> None:
        self.source, self.guessed = source, guessed
        self.tokens = [Token("sign", "void f() {", 0), *tokens]
        self.tokens.append(self.tokens[-1]._replace(text="}"))
        pieces = [f"{self._ascii(token)} " for token in self.tokens]
        self.text, self.starts = "".join(pieces), [0, *itertools.accumulate(map(len, pieces))]
        # For each block, a note on each name that it declares: here, whether it is constant.
        self.scopes: list[dict[str, int]] = [{}]

    def _ascii(self, token: Token) -> str:
        if token.kind == "string":
            return '""'
        if token.kind == "name":
            return re.sub(r"\W", "_", token.text, flags=re.ASCII)
        if not (token.text.isascii() and token.text.isprintable()) or token.text in "$@\\`":
            self.source.fail(token.at, f"The character {token.text!a} has no meaning in a formula")
        return token.text

    def statements(self) -> list[ast.stmt]:
        import tree_sitter
        import tree_sitter_cuda

        parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))
        node = parser.parse(self.text.encode()).root_node
        if not node.has_error:
            return self.block(node.children[0].child_by_field_name("body").named_children)  # type: ignore[union-attr]
        while faulty := next((x for x in node.children if x.has_error or x.is_missing), None):
            node = faulty
        cause = (
            f"Expected {node.type!r} here" if node.is_missing else "C's syntax does not allow this"
        )
        raise self.source.error(self.token(node).at, cause.replace("'identifier'", "an operand"))

    def token(self, node: Any) -> Token:
        n = bisect.bisect_left(self.starts, node.start_byte)
        return self.tokens[min(n, len(self.tokens) - 1)]

    def at(self, node: Any, made: Any) -> Any:
        return placed(made, self.token(node).at)

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        yield
        self.scopes.pop()

    def variable(self, node: Any, context: ast.expr_context) -> ast.Name:
        """A name, with any fields after it, as in ``threadIdx.x``."""
        first, last = (bisect.bisect_left(self.starts, x) for x in node.byte_range)
        name, *fields = (identifier(x.text) for x in self.tokens[first:last] if x.kind == "name")
        depth = max((n for n, scope in enumerate(self.scopes) if name in scope), default=0)
        if isinstance(context, ast.Del) and self.scopes[depth].get(name):
            context = ast.Load()
        return self.at(node, ast.Name(at_depth(".".join([name, *fields]), depth), context))

    # Statements.

    def block(self, nodes: list[Any]) -> list[ast.stmt]:
        return [statement for node in nodes if node for statement in self.statement(node)]

    def statement(self, node: Any) -> list[ast.stmt]:
        part, parts = node.child_by_field_name, node.named_children
        match node.type:
            case "compound_statement":
                with self.scope():
                    return self.block(parts)
            case "expression_statement" | "comma_expression" | "else_clause":
                return self.block(parts)
            case "declaration":
                declarators = node.children_by_field_name("declarator")
                return [self.declaration(node, declarator) for declarator in declarators]
            case "assignment_expression" if _is_variable(part("left")):
                return self.assignment(
                    node, part("left"), part("operator").type[:-1], part("right")
                )
            case "update_expression" if _is_variable(part("argument")):
                return self.assignment(node, part("argument"), part("operator").type[0], None)
            case "return_statement":
                return [self.at(node, ast.Return(self.results(parts[0]) if parts else None))]
            case "if_statement" if len(part("condition").named_children) == 1:
                test = self.expression(part("condition").named_children[0])
                branches = self.block([part("consequence")]), self.block([part("alternative")])
                return [self.at(node, ast.If(test, *branches))]
            case "for_statement" | "while_statement" if part("condition"):
                with self.scope():
                    start, test = (
                        self.block([part("initializer")]),
                        self.expression(part("condition")),
                    )
                    body, step = self.block([part("body")]), self.block([part("update")])
                return [*start, self.at(node, ast.While(test, body, step))]
            case "function_definition" if part("declarator").type == "function_declarator":
                return [self.function(node)]
            case "template_declaration" if parts[-1].type == "function_definition":
                return self.statement(parts[-1])
            case "enum_specifier" if part("body"):
                given = (x.named_children for x in part("body").named_children)
                return [
                    s for x in given if len(x) == 2 for s in self.assignment(x[0], x[0], "", x[1])
                ]
            case "break_statement" | "continue_statement" | "goto_statement":
                return [self.at(node, ast.Break())]
        return [self.at(node, ast.Expr(self.expression(node)))]

    def assignment(self, node: Any, target: Any, sign: str, operand: Any) -> list[ast.stmt]:
        name, before = self.variable(target, ast.Store()), []
        if operand and operand.type == "assignment_expression":  # a = b = c
            before, operand = self.statement(operand), operand.child_by_field_name("left")
        value = self.expression(operand) if operand else self.at(node, Literal(1, "int32_t"))
        made = ast.AugAssign(name, ARITHMETIC[sign](), value) if sign else ast.Assign([name], value)
        return [*before, self.at(node, made)]

    def declaration(self, node: Any, declarator: Any) -> Declare:
        kind, value = self.kind(node.child_by_field_name("type")), None
        if declarator.type == "init_declarator":
            declarator, value = declarator.named_children
        elif node.type == "optional_parameter_declaration":
            value = node.child_by_field_name("default_value")
        is_constant = any(x.text in (b"const", b"constexpr") for x in node.children)
        if declarator.type == "reference_declarator":
            kind += "&" * (not is_constant or value is not None)
        elif declarator.type != "identifier":
            kind += "*"
        given = value and (self.unreadable(value, True) if "&" in kind else self.expression(value))
        name = next((x for x in descendants(declarator) if x.type == "identifier"), None)
        if name is None:
            return self.at(node, Declare(self.at(node, ast.Name("", ast.Store())), kind, given))
        self.scopes[-1][identifier(self.token(name).text)] = is_constant
        return self.at(name, Declare(self.variable(name, ast.Store()), kind, given))

    def function(self, node: Any) -> ast.stmt:
        """Its parameters are declared by the first statements of its body."""
        declarator = node.child_by_field_name("declarator")
        with self.scope():
            parameters = [
                self.declaration(x, x.child_by_field_name("declarator") or x)
                for x in declarator.child_by_field_name("parameters").named_children
                if x.text != b"void" and x.child_by_field_name("type")
            ]
            body = self.block(node.child_by_field_name("body").named_children)
        names = [ast.arg(x.target.id) for x in parameters]
        returns = ast.Constant(self.kind(node.child_by_field_name("type") or declarator))
        name = identifier(self.token(declarator).text)
        made: Any = ast.FunctionDef(
            name,
            ast.arguments([], names, None, [], [], None, []),
            [*parameters, *body],
            [],
            returns,
        )
        return self.at(node, made)

    def kind(self, node: Any) -> str:
        return re.sub(r"\b(const|volatile)\b|\s", "", node.text.decode())

    # Expressions.

    def results(self, node: Any) -> ast.expr:
        """Commas at the end of the text list several formulas."""
        values = []
        while node.type == "comma_expression" and len(self.scopes) == 1:
            first, node = node.named_children
            values.append(self.expression(first))
        last = self.expression(node)
        return self.at(node, ast.Tuple([*values, last], ast.Load())) if values else last

    def expression(self, node: Any) -> ast.expr:
        part, parts = node.child_by_field_name, node.named_children
        match node.type:
            case (
                "parenthesized_expression"
                | "condition_clause"
                | "initializer_list"
                | "argument_list"
            ) if len(parts) == 1:
                return self.expression(parts[0])
            case _ if _is_variable(node):
                return self.variable(node, ast.Load())
            case "number_literal":
                return self.at(node, self.number(node))
            case "true" | "false":
                return self.at(node, ast.Constant(node.type == "true"))
            case "unary_expression" if part("operator").type in _UNARY:
                operator = _UNARY[part("operator").type]()
                return self.at(node, ast.UnaryOp(operator, self.expression(part("argument"))))
            case "binary_expression":
                return self.operations(node)
            case "conditional_expression" if len(parts) == 3:
                return self.at(node, ast.IfExp(*map(self.expression, parts)))
            case "cast_expression" | "compound_literal_expression":
                return self.at(node, Cast(self.kind(part("type")), self.expression(part("value"))))
            case "sizeof_expression":
                kind = self.kind(parts[0]).strip("()")
                if size := _BYTES.get(kind) or -(-abs(WIDTHS.get(kind, 0)) // 8):
                    return self.at(node, Literal(size, "uint64_t"))
            case "call_expression":
                return self.call(node, part("function"), part("arguments"))
        return self.unreadable(node, node.type in ("pointer_expression", "lambda_expression"))

    def operations(self, node: Any) -> ast.expr:
        """A run such as ``a + b - c`` leans to the left, and is too deep for recursion."""
        run = []
        while node.type == "binary_expression":
            run.append(node.children)
            node = node.children[0]
        value, last = self.expression(node), ""
        for _, operator, operand in reversed(run):
            sign, other = operator.type, self.expression(operand)
            if sign in _COMPARISONS:
                inner = operand.children[1].type if operand.type == "binary_expression" else ""
                if self.guessed and (last in _COMPARISONS or inner in _COMPARISONS):
                    self.source.fail(
                        self.token(operator).at,
                        "In C this compares with the 0 or 1 of the comparison beside it. Join the "
                        'two with &&, or pass language="c" if that is meant',
                    )
                value = ast.Compare(value, [_COMPARISONS[sign]()], [other])
            elif sign in _CONNECTIVES:
                value = ast.BoolOp(_CONNECTIVES[sign](), [value, other])
            elif sign in ARITHMETIC:
                value = ast.BinOp(value, ARITHMETIC[sign](), other)
            else:
                value = Unreadable(f"The operator {sign} is not supported", [value, other])
            value, last = self.at(operator, value), sign
        return value

    def call(self, node: Any, function: Any, arguments: Any) -> ast.expr:
        """An operand that is a variable is marked with `ast.Del`, since the call may change it."""
        name = self.kind(function)
        if cast := re.fullmatch(r"static_cast<(.*)>", name):
            name = cast[1]
        if cast or name in (*WIDTHS, "float", "double"):
            return self.at(node, Cast(name, self.expression(arguments)))
        if not re.fullmatch(r"[\w:]+", name):
            return self.unreadable(node, False)
        operands = [
            self.variable(x, ast.Del()) if _is_variable(x) else self.expression(x)
            for x in map(_bare, arguments.named_children)
        ]
        callee = self.at(node, ast.Name(name.strip(":").replace("::", "."), ast.Load()))
        return self.at(node, ast.Call(callee, operands, []))

    def number(self, node: Any) -> ast.expr:
        """Its type is the first that holds it, of those that its base and suffix allow."""
        match = _INTEGER.fullmatch(node.text.decode().replace("'", "")[: 2 * MAX_DIGITS])
        if not match:
            return Unreadable("This is not a plain integer. To multiply, use *", [])
        digits, suffix = match[1], match[2].lower()
        value = int(digits, 8 if re.match("0[0-7]", digits) else 0)
        for kind in ("int32_t", "uint32_t", "int64_t", "uint64_t")[2 * ("l" in suffix) :]:
            is_allowed = kind[0] == "u" if "u" in suffix else kind[0] == "i" or digits[0] == "0"
            if is_allowed and value.bit_length() <= abs(WIDTHS[kind]) - (kind[0] == "i"):
                return Literal(value, kind)
        return Unreadable("No integer type of C holds this number", [])

    def unreadable(self, node: Any, escapes: bool) -> ast.expr:
        """Any variable that is assigned, stepped, pointed to or passed on may have changed."""
        changed: list[ast.AST] = []
        for x in descendants(node):
            if x.type in ("return_statement", "goto_statement"):
                changed.append(self.at(x, ast.Break()))
            parent = x.parent
            while parent.type == "parenthesized_expression":
                parent = parent.parent
            if _is_variable(x) and not _is_variable(parent):
                is_assigned = (
                    parent.type == "assignment_expression" and _bare(parent.children[0]) == x
                )
                is_pointed = parent.type == "pointer_expression" and parent.children[0].type == "&"
                if (
                    is_assigned
                    or is_pointed
                    or x == node
                    or re.search("update|asm|declarator", parent.type)
                ):
                    changed.append(self.variable(x, ast.Store()))
                    escapes |= is_pointed
                elif parent.type == "argument_list":
                    changed.append(self.variable(x, ast.Del()))
        cause = _CAUSES.get(node.type, "This is not integer arithmetic")
        return self.at(node, Unreadable(cause, changed, escapes))


def _bare(node: Any) -> Any:
    while node.type == "parenthesized_expression":
        node = node.named_children[0]
    return node


def _is_variable(node: Any) -> bool:
    while node.type in ("field_expression", "qualified_identifier"):
        node = node.child_by_field_name("argument" if node.type[0] == "f" else "name")
    return bool(node.type == "identifier")


def descendants(node: Any) -> Iterator[Any]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)
