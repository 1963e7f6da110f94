"""What a kernel has and index code lacks: types, pointers and side effects in expressions."""

import ast
from dataclasses import dataclass


@dataclass(eq=False)
class TypeName(ast.expr):
    """`layers` apply to the `base` in turn: ``"*"``, ``"&"``, ``"[]"`` or an array's extent.

    A base that is a `Call` is a template with its arguments.
    """

    _fields = ("base", "layers")
    base: "ast.Name | Struct | Call"
    layers: list[str | ast.expr]


@dataclass(eq=False)
class Declaration(ast.stmt):
    """`words` are those such as ``const`` and ``__shared__``. Without a type, it declares one."""

    _fields = ("type", "value")
    name: str
    type: TypeName | None
    value: ast.expr | None
    words: frozenset[str] = frozenset()


@dataclass(eq=False)
class Struct(ast.expr):
    """Its `members` are None if it has more than plain fields."""

    _fields = ()
    name: str
    members: list[Declaration] | None
    template: list[Declaration]
    statics: list[Declaration]


@dataclass(eq=False)
class Function(ast.stmt):
    _fields = ("body",)
    name: str
    template: list[Declaration]
    parameters: list[Declaration]
    returns: TypeName
    body: list[ast.stmt]


@dataclass(eq=False)
class Lambda(ast.expr):
    """`captures` has the outer variables that it names, and whether each is by reference."""

    _fields = ()
    function: Function
    captures: dict[str, bool]


@dataclass(eq=False)
class Call(ast.expr):
    """`owner` is the object of a method, and `template` what stands in angle brackets."""

    _fields = ("owner", "template", "operands")
    name: str
    owner: ast.expr | None
    template: list[ast.expr]
    operands: list[ast.expr]


@dataclass(eq=False)
class Convert(ast.expr):
    _fields = ("type", "value")
    type: TypeName
    value: ast.expr


@dataclass(eq=False)
class Prefix(ast.expr):
    """``*``, ``&`` or ``sizeof``."""

    _fields = ("operand",)
    sign: str
    operand: ast.expr


@dataclass(eq=False)
class Assignment(ast.expr):
    """With a `sign`, as in ``+=``. After ``i++`` the result is the old value."""

    _fields = ("target", "value")
    target: ast.expr
    sign: str
    value: ast.expr
    is_postfix: bool = False


@dataclass(eq=False)
class Switch(ast.stmt):
    """A case with no label is the default."""

    _fields = ("value", "bodies")
    value: ast.expr
    labels: list[ast.expr | None]
    bodies: list[ast.stmt]


@dataclass(eq=False)
class Foreign(ast.expr):
    """Code that is not understood. It may change the variables in `names`."""

    _fields = ()
    cause: str
    names: list[str]
