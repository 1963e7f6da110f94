"""One item of a CUDA file as a tree. Each local variable gets a name of its own."""

import ast
import itertools
import re
from typing import Any

from fusersym.foreign.cuda.items import File
from fusersym.foreign.cuda.nodes import (
    Assignment,
    Call,
    Convert,
    Declaration,
    Foreign,
    Function,
    Lambda,
    Prefix,
    Struct,
    Switch,
    TypeName,
)
from fusersym.symbolic.reading.c_syntax import Translator, descendants
from fusersym.symbolic.reading.nodes import Literal, Unreadable, at_depth
from fusersym.symbolic.reading.source import Token

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_NAMES = ("identifier", "field_identifier", "type_identifier", "primitive_type")
_IGNORED = ("using_declaration", "namespace_alias_definition")
_CAUSES = {
    "gnu_asm_expression": "inline PTX",
    "goto_statement": "goto",
    "lambda_expression": "this lambda",
    "for_range_loop": "a loop over a range",
}


class KernelTranslator(Translator):
    def __init__(self, file: File, tokens: list[Token]) -> None:
        super().__init__(file.source, file.arranged(tokens), guessed=False)
        self.file = file
        self._numbers = itertools.count(1)

    def declared(self, node: Any) -> str:
        name = self.token(node).text
        self.scopes[-1][name] = next(self._numbers) if len(self.scopes) > 1 else 0
        return at_depth(name, self.scopes[-1][name])

    def name(self, node: Any) -> ast.Name:
        """A name in one of the file's namespaces is known by its last part."""
        *qualifiers, last = self.kind(node).split("::")
        text = (
            last if self.file.namespaces.issuperset(filter(None, qualifiers)) else self.kind(node)
        )
        text = self.token(node).text if node.type in _NAMES else text
        scopes = [] if qualifiers else reversed(self.scopes)
        number = next((scope[text] for scope in scopes if text in scope), 0)
        return self.at(node, ast.Name(at_depth(text, number), ast.Load()))

    def foreign(self, node: Any) -> ast.expr:
        inside = list(descendants(node))
        outputs = [x for x in inside if x.type == "gnu_asm_output_operand_list"]
        if node.type == "gnu_asm_expression":
            inside = [x for output in outputs for x in descendants(output)]
        names = [self.name(x).id for x in inside if x.type == "identifier"]
        cause = _CAUSES.get(node.type, f"this {node.type.replace('_', ' ')}")
        return self.at(node, Foreign(f"{cause} is not followed", names))

    # Statements.

    def statement(self, node: Any) -> list[ast.stmt]:
        part, parts = node.child_by_field_name, node.named_children
        match node.type:
            case "compound_statement":
                with self.scope():
                    return self.block(parts)
            case "expression_statement" | "else_clause" | "init_statement":
                return self.block(parts)
            case "labeled_statement":
                return self.block(parts[1:])
            case "static_assert_declaration":
                claim = Call("static_assert", None, [], [self.expression(part("condition"))])
                return [self.at(node, ast.Expr(self.at(node, claim)))]
            case kind if kind in _IGNORED:
                return []
            case "declaration" | "type_definition" | "alias_declaration" | "struct_specifier":
                return self.declarations(node)
            case "enum_specifier":
                return self.enumeration(node)
            case "return_statement":
                return [self.at(node, ast.Return(self.expression(parts[0]) if parts else None))]
            case "break_statement" | "continue_statement":
                return [self.at(node, ast.Break() if node.type[0] == "b" else ast.Continue())]
            case "if_statement":
                with self.scope():
                    start = self.block([part("condition").child_by_field_name("initializer")])
                    test = self.expression(part("condition").child_by_field_name("value"))
                    arms = self.block([part("consequence")]), self.block([part("alternative")])
                return [*start, self.at(node, ast.If(test, *arms))]
            case "for_statement" | "while_statement" | "do_statement":
                with self.scope():
                    return self.loop(node)
            case "switch_statement" if self.is_plain_switch(part("body")):
                with self.scope():
                    return [self.switch(node, part("body").named_children)]
            case "template_declaration" if parts[1].type == "struct_specifier":
                with self.scope():
                    template = [self.parameter(x) for x in parts[0].named_children]
                    kind = self.type_name(node, None, parts[1])[0]
                if isinstance(kind.base, Struct):
                    kind.base.template = template
                    return [self.at(node, Declaration(kind.base.name, None, kind))]
            case "function_definition" | "template_declaration":
                with self.scope():
                    return [self.function(node)]
        return [self.at(node, ast.Expr(self.expression(node)))]

    def loop(self, node: Any) -> list[ast.stmt]:
        """What follows the body, even after ``continue``, is in `orelse`."""
        part, always = node.child_by_field_name, self.at(node, ast.Constant(True))
        start = self.block([part("initializer")])
        test = self.expression(part("condition")) if part("condition") else always
        step, body = self.block([part("update")]), self.block([part("body")])
        if node.type == "do_statement":
            test, step = always, [self.at(node, ast.If(test, [], [self.at(node, ast.Break())]))]
        return [*start, self.at(node, ast.While(test, body, step))]

    def is_plain_switch(self, body: Any) -> bool:
        """Whether each label is at the top of its body, and not inside some other statement."""
        inner = [x for x in descendants(body) if x.type == "case_statement"]
        owners = (x.parent.parent for x in inner)
        return all(x.type == "case_statement" for x in body.named_children) and all(
            x.type == "switch_statement" for x in owners
        )

    def switch(self, node: Any, cases: list[Any]) -> ast.stmt:
        value = self.expression(node.child_by_field_name("condition"))
        labels = [x.child_by_field_name("value") for x in cases]
        bodies = [
            self.at(x, ast.If(value, self.block(x.named_children[bool(label) :]), []))
            for x, label in zip(cases, labels, strict=True)
        ]
        return self.at(node, Switch(value, [x and self.expression(x) for x in labels], bodies))

    def function(self, node: Any) -> ast.stmt:
        template: list[Declaration] = []
        if node.type == "template_declaration":
            given = node.child_by_field_name("parameters").named_children
            template, node = [self.parameter(x) for x in given], node.named_children[-1]
        if node.type != "function_definition" or not node.child_by_field_name("type"):
            return self.at(node, ast.Expr(self.foreign(node)))
        returns, declarator = self.type_name(node, node.child_by_field_name("declarator"))
        if declarator is None or declarator.type != "function_declarator":
            return self.at(node, ast.Expr(self.foreign(node)))
        given = declarator.child_by_field_name("parameters").named_children
        parameters = [self.parameter(x) for x in given if x.text != b"void"]
        body = self.block(node.child_by_field_name("body").named_children)
        name = self.token(declarator).text
        return self.at(declarator, Function(name, template, parameters, returns, body))

    def closure(self, node: Any) -> ast.expr:
        """A lambda whose captures are a default, or names with or without ``&``."""
        part, outer = (
            node.child_by_field_name,
            {x: n for scope in self.scopes for x, n in scope.items()},
        )
        listed = self.kind(part("captures"))[1:-1].split(",")
        heading = part("declarator") and part("declarator").named_children
        if not all(re.fullmatch(r"&?\w*|=", x) for x in listed) or b"mutable" in node.text:
            return self.foreign(node)
        returns = self.at(node, TypeName(self.at(node, ast.Name("auto", ast.Load())), []))
        for x in heading or ():
            returns = (
                self.described(x.named_children[0]) if x.type == "trailing_return_type" else returns
            )
        with self.scope():
            given = heading[0].named_children if heading else []
            parameters = [self.parameter(x) for x in given if x.text != b"void"]
            body = self.block(part("body").named_children)
        used = {self.token(x).text for x in descendants(part("body")) if x.type in _NAMES}
        captures = {
            at_depth(name, outer[name]): f"&{name}" in listed
            or ("&" in listed and name not in listed)
            for name in sorted(used & outer.keys())
        }
        function = self.at(node, Function("a lambda", [], parameters, returns, body))
        return self.at(node, Lambda(function, captures))

    def parameter(self, node: Any) -> Declaration:
        part = node.child_by_field_name
        if part("type"):
            return self.declarator(node, part("declarator"), part("default_value"))
        default = part("default_type") and self.type_name(node, None, part("default_type"))[0]
        name = self.declared(node.named_children[0]) if node.named_children else ""
        return self.at(node, Declaration(name, None, default))

    # Declarations.

    def declarations(self, node: Any) -> list[ast.stmt]:
        part = node.child_by_field_name
        if node.type == "alias_declaration":
            kind = self.described(part("type"))
            return [self.at(node, Declaration(self.declared(part("name")), None, kind))]
        base, found = part("type") or node, []
        if base.type == "enum_specifier":
            found = self.enumeration(base)
        elif base.child_by_field_name("body") and (tag := base.child_by_field_name("name")):
            kind = self.type_name(node, None, base)[0]
            found = [self.at(node, Declaration(self.declared(tag), None, kind))]
        for declarator in node.children_by_field_name("declarator"):
            value = None
            if declarator.type == "init_declarator":
                declarator, value = declarator.named_children
            if self.type_name(node, declarator)[1].type not in _NAMES:
                found.append(self.at(node, ast.Expr(self.foreign(declarator.parent))))
                continue
            made = self.declarator(node, declarator, value)
            if node.type == "type_definition":
                made.type, made.value = None, made.type
            found.append(made)
        return found

    def declarator(self, node: Any, declarator: Any, value: Any) -> Declaration:
        kind, name = self.type_name(node, declarator)
        words = frozenset(x.text.decode() for x in node.children if "_" in x.type and x.child_count)
        given = value and self.expression(value)
        spelled = self.declared(name) if name and name.type in _NAMES else ""
        return self.at(name or node, Declaration(spelled, kind, given, words))

    def enumeration(self, node: Any) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        kind = self.at(node, TypeName(self.at(node, ast.Name("int32_t", ast.Load())), []))
        if tag := node.child_by_field_name("name"):
            found.append(self.at(node, Declaration(self.declared(tag), None, kind)))
        value: ast.expr = self.at(node, Literal(0, "int32_t"))
        body = node.child_by_field_name("body")
        for name, *given in (x.named_children for x in (body.named_children if body else ())):
            value = self.expression(given[0]) if given else value
            words = frozenset({"const"})
            found.append(self.at(name, Declaration(self.declared(name), kind, value, words)))
            one = self.at(name, Literal(1, "int32_t"))
            value = self.at(name, ast.BinOp(self.name(name), ast.Add(), one))
        return found

    def described(self, node: Any) -> TypeName:
        if node.type != "type_descriptor":
            return self.type_name(node, None, node)[0]
        return self.type_name(node, node.child_by_field_name("declarator"))[0]

    def type_name(self, node: Any, declarator: Any, base: Any = None) -> tuple[TypeName, Any]:
        """The type, and what is left of the declarator, which as a rule is a name."""
        layers: list[str | ast.expr] = []
        while declarator and (kind := declarator.type.removeprefix("abstract_").partition("_")[0]):
            inner = declarator.child_by_field_name("declarator")
            if kind == "array":
                size = declarator.child_by_field_name("size")
                layers.append(self.expression(size) if size else "[]")
            elif kind in ("pointer", "reference", "parenthesized"):
                layers += {"pointer": ["*"], "reference": ["&"]}.get(kind, [])
                others = (x for x in declarator.named_children if x.type != "type_qualifier")
                inner = inner or next(others, None)
            else:
                break
            declarator = inner
        base = self.base(base or node.child_by_field_name("type"))
        return self.at(node, TypeName(base, layers)), declarator

    def base(self, node: Any) -> ast.Name | Struct | Call:
        if node.type == "template_type":
            given = node.child_by_field_name("arguments").named_children
            return self.at(
                node, Call(self.token(node).text, None, [*map(self.expression, given)], [])
            )
        tag, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if node.type == "enum_specifier":
            return self.at(node, ast.Name("int32_t", ast.Load()))
        if body is None:
            return self.name(tag if node.type.endswith("specifier") and tag else node)
        is_plain = node.type == "struct_specifier" and len(node.named_children) == 1 + bool(tag)
        is_plain &= all(x.type == "field_declaration" for x in body.named_children)
        unusual = ("bitfield_clause", "function_declarator", "storage_class_specifier")
        members = None
        if is_plain and not any(x.type in unusual for x in descendants(body)):
            with self.scope():
                members = [
                    self.declarator(field, x, field.child_by_field_name("default_value"))
                    for field in body.named_children
                    for x in field.children_by_field_name("declarator") or [None]
                ]
        return self.at(
            node,
            Struct(
                self.token(tag).text
                if tag
                else f"the struct at line {self.source.line(self.token(node).at)}",
                members,
                [],
            ),
        )

    # Expressions.

    def expression(self, node: Any) -> ast.expr:
        part, parts = node.child_by_field_name, node.named_children
        made: ast.expr
        match node.type:
            case "parenthesized_expression" | "condition_clause" if len(parts) == 1:
                return self.expression(parts[0])
            case "identifier" | "qualified_identifier":
                return self.name(node)
            case "lambda_expression":
                return self.closure(node)
            case "type_descriptor":
                return self.described(node)
            case "number_literal":
                made = self.number(node)
                text = node.text.decode().lower().rstrip("fl")
                if isinstance(made, Unreadable):
                    is_whole = text.rstrip("0").endswith(".") and text.replace(".", "", 1).isdigit()
                    made = ast.Constant(float(text) if is_whole else None)
            case "string_literal" if re.fullmatch(r"'[ -\[\]-~]'", text := self.token(node).text):
                made = Literal(ord(text[1]), "int8_t")
            case "null" | "string_literal" | "concatenated_string":
                made = ast.Constant(None)
            case "true" | "false" | "unary_expression" | "binary_expression":
                return super().expression(node)
            case "conditional_expression" if len(parts) == 3:
                return super().expression(node)
            case "initializer_list" | "argument_list":
                made = ast.List(list(map(self.expression, parts)), ast.Load())
            case "comma_expression":
                made = ast.Tuple(list(map(self.expression, parts)), ast.Load())
            case "cast_expression" | "compound_literal_expression":
                made = Convert(self.described(part("type")), self.expression(part("value")))
            case "sizeof_expression":
                made = Prefix("sizeof", self.expression(parts[0]))
            case "pointer_expression":
                made = Prefix(part("operator").type, self.expression(part("argument")))
            case "subscript_expression" if len(part("indices").named_children) == 1:
                index = self.expression(part("indices").named_children[0])
                made = ast.Subscript(self.expression(part("argument")), index, ast.Load())
            case "field_expression":
                made = ast.Attribute(self.owner(node), self.token(part("field")).text, ast.Load())
            case "assignment_expression":
                sign = part("operator").type[:-1]
                made = Assignment(self.target(part("left")), sign, self.expression(part("right")))
            case "update_expression":
                one, sign = self.at(node, Literal(1, "int32_t")), part("operator")
                made = Assignment(
                    self.target(parts[0]), sign.type[0], one, node.children[1] == sign
                )
            case "call_expression" if len(parts) == 2:
                made = self.call(node, part("function"), part("arguments"))
            case _:
                return self.foreign(node)
        return self.at(node, made)

    def unreadable(self, node: Any, escapes: bool) -> ast.expr:
        return self.foreign(node)

    def target(self, node: Any) -> ast.expr:
        if isinstance(found := self.expression(node), ast.Name):
            found.ctx = ast.Store()
        return found

    def owner(self, node: Any) -> ast.expr:
        value = self.expression(node.child_by_field_name("argument"))
        is_pointer = node.child_by_field_name("operator").type == "->"
        return self.at(node, Prefix("*", value)) if is_pointer else value

    def call(self, node: Any, function: Any, arguments: Any) -> ast.expr:
        operands, owner, template = list(map(self.expression, arguments.named_children)), None, []
        while function.type == "parenthesized_expression":
            function = function.named_children[0]
        if function.type == "field_expression":
            owner, function = self.owner(function), function.child_by_field_name("field")
        qualifiers = re.sub("<.*>", "", self.kind(function)).split("::")[:-1]
        while function.type == "qualified_identifier":
            function = function.child_by_field_name("name")
        if function.type in ("template_function", "template_method"):
            given = function.child_by_field_name("arguments").named_children
            template, function = list(map(self.expression, given)), function.named_children[0]
        if function.type not in _NAMES:
            return self.foreign(node)
        name = self.token(function).text if owner or qualifiers else self.name(function).id
        if name in self.file.named and not self.file.namespaces.issuperset(
            filter(None, qualifiers)
        ):
            name = "::".join([*qualifiers, name])
        if name in _CASTS and len(operands) == 1 and isinstance(template[0], TypeName):
            return Convert(template[0], operands[0])
        return Call(name, owner, template, operands)
