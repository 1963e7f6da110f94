"""One item of a CUDA file as a tree."""

import ast
import re
from typing import Any

from fusersym.foreign.cuda.declarators import NAMES, Declarators
from fusersym.foreign.cuda.nodes import (
    Assignment,
    Call,
    Convert,
    Declaration,
    Function,
    Lambda,
    Prefix,
    Struct,
    Switch,
    TypeName,
)
from fusersym.symbolic.reading.c_syntax import descendants
from fusersym.symbolic.reading.nodes import Literal, Unreadable, at_depth

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_IGNORED = ("using_declaration", "namespace_alias_definition")


class KernelTranslator(Declarators):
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
        used = {self.token(x).text for x in descendants(part("body")) if x.type in NAMES}
        captures = {
            at_depth(name, outer[name]): f"&{name}" in listed
            or ("&" in listed and name not in listed)
            for name in sorted(used & outer.keys())
        }
        function = self.at(node, Function("a lambda", [], parameters, returns, body))
        return self.at(node, Lambda(function, captures))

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
        if function.type not in NAMES:
            return self.foreign(node)
        name = self.token(function).text if owner or qualifiers else self.name(function).id
        if name in self.file.named and not self.file.namespaces.issuperset(
            filter(None, qualifiers)
        ):
            name = "::".join([*qualifiers, name])
        if name in _CASTS and len(operands) == 1 and isinstance(template[0], TypeName):
            return Convert(template[0], operands[0])
        return Call(name, owner, template, operands)
