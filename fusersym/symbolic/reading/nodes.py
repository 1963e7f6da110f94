"""What C has and Python's tree lacks."""

import ast


class Cast(ast.expr):
    """`value` as the type that is spelled `kind`."""

    __match_args__ = _fields = ("kind", "value")
    kind: str
    value: ast.expr


class Declare(ast.stmt):
    """A variable of the type `kind`. If it has no `value`, it stands for any of that type."""

    __match_args__ = _fields = ("target", "kind", "value")
    target: ast.Name
    kind: str
    value: ast.expr | None


class Literal(ast.expr):
    """An integer, whose digits and suffix give it the type `kind`."""

    __match_args__ = _fields = ("number", "kind")
    number: int
    kind: str


class Unreadable(ast.expr):
    """Code that is not integer arithmetic. It may change the variables in `changed`.

    If they have `escaped`, by a pointer or into a lambda, any later statement may change them too.
    """

    __match_args__ = _fields = ("cause", "changed", "escaped")
    cause: str
    changed: list[ast.AST]
    escaped: bool


class Define(ast.stmt):
    """A macro with a value. Ranges and facts may use its name."""

    __match_args__ = _fields = ("name", "value")
    name: str
    value: ast.expr


def spelled(name: str) -> str:
    """The user's name for a variable. In the tree, one of an inner block also has its depth."""
    return name.partition("\0")[0]
