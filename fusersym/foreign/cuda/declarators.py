"""The names, types and declarations in a CUDA file. Each local variable gets a name of its own."""

import ast
import itertools
from typing import Any

from fusersym.foreign.cuda.items import File
from fusersym.foreign.cuda.nodes import (
    Call,
    Declaration,
    Foreign,
    Struct,
    TypeName,
)
from fusersym.symbolic.reading.c_syntax import Translator, descendants
from fusersym.symbolic.reading.nodes import Literal, at_depth
from fusersym.symbolic.reading.source import Token

NAMES = ("identifier", "field_identifier", "type_identifier", "primitive_type")
_CAUSES = {
    "gnu_asm_expression": "inline PTX",
    "goto_statement": "goto",
    "lambda_expression": "this lambda",
    "for_range_loop": "a loop over a range",
}


class Declarators(Translator):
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
        text = self.token(node).text if node.type in NAMES else text
        first = text.partition("::")[0]
        scopes = [] if qualifiers and first == text else reversed(self.scopes)
        number = next((scope[first] for scope in scopes if first in scope), 0)
        return self.at(node, ast.Name(at_depth(text, number), ast.Load()))

    def foreign(self, node: Any) -> ast.expr:
        inside = list(descendants(node))
        outputs = [x for x in inside if x.type == "gnu_asm_output_operand_list"]
        if node.type == "gnu_asm_expression":
            inside = [x for output in outputs for x in descendants(output)]
        names = [self.name(x).id for x in inside if x.type == "identifier"]
        cause = _CAUSES.get(node.type, f"this {node.type.replace('_', ' ')}")
        return self.at(node, Foreign(f"{cause} is not followed", names))

    def parameter(self, node: Any) -> Declaration:
        part = node.child_by_field_name
        if part("type"):
            return self.declarator(node, part("declarator"), part("default_value"))
        default = part("default_type") and self.type_name(node, None, part("default_type"))[0]
        name = self.declared(node.named_children[0]) if node.named_children else ""
        return self.at(node, Declaration(name, None, default))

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
            if operands := self.constructed(declarator):
                made = self.declarator(node, declarator.named_children[0], None)
                made.value = self.at(node, ast.List([self.name(x) for x in operands], ast.Load()))
                found.append(made)
                continue
            if self.type_name(node, declarator)[1].type not in NAMES:
                found.append(self.at(node, ast.Expr(self.foreign(declarator.parent))))
                continue
            made = self.declarator(node, declarator, value)
            if node.type == "type_definition":
                made.type, made.value = None, made.type
            found.append(made)
        return found

    def constructed(self, declarator: Any) -> list[Any]:
        """The variables in ``int i(n)``, which the parser takes for the types of a function."""
        if (
            declarator.type != "function_declarator"
            or declarator.named_children[0].type not in NAMES
        ):
            return []
        operands = declarator.child_by_field_name("parameters").named_children
        are_names = all([y.type for y in x.children] == ["type_identifier"] for x in operands)
        return [x.children[0] for x in operands] if are_names else []

    def declarator(self, node: Any, declarator: Any, value: Any) -> Declaration:
        kind, name = self.type_name(node, declarator)
        words = frozenset(x.text.decode() for x in node.children if "_" in x.type and x.child_count)
        given = value and self.expression(value)
        spelled = self.declared(name) if name and name.type in NAMES else ""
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
        if node.type == "dependent_type":
            return self.base(node.named_children[0])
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
        members: list[Declaration] = []
        statics: list[Declaration] = []
        with self.scope():
            for field in body.named_children:
                declarators = field.children_by_field_name("declarator")
                unusual = ("bitfield_clause", "function_declarator")
                if field.type in ("alias_declaration", "type_definition"):
                    statics += [x for x in self.declarations(field) if isinstance(x, Declaration)]
                elif field.type != "field_declaration" or any(
                    x.type in unusual for x in descendants(field)
                ):
                    is_plain = False
                else:
                    values = field.children_by_field_name("default_value")
                    is_plain &= bool(declarators)
                    for n, x in enumerate(declarators):
                        has_value = len(values) == len(declarators)
                        made = self.declarator(field, x, values[n] if has_value else None)
                        if "static" not in made.words:
                            members.append(made)
                            is_plain &= not values
                        elif has_value and made.words & {"const", "constexpr"}:
                            statics.append(made)
        name = (
            self.token(tag).text
            if tag
            else f"the struct at line {self.source.line(self.token(node).at)}"
        )
        return self.at(node, Struct(name, members if is_plain else None, [], statics))
