"""What C has and Python's tree lacks, and questions about the tree."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from fusersym.symbolic.names import unquoted
from fusersym.symbolic.reading.source import offset, placed


@dataclass(eq=False)
class Cast(ast.expr):
    """`value` as the type that is spelled `kind`."""

    _fields = ("value",)
    kind: str
    value: ast.expr


@dataclass(eq=False)
class Declare(ast.stmt):
    """A variable of the type `kind`. If it has no `value`, it stands for any of that type."""

    _fields = ("target", "value")
    target: ast.Name
    kind: str
    value: ast.expr | None


@dataclass(eq=False)
class Literal(ast.expr):
    """An integer, whose digits and suffix give it the type `kind`."""

    _fields = ()
    number: int
    kind: str


@dataclass(eq=False)
class Unreadable(ast.expr):
    """Code that is not integer arithmetic. It may change the variables in `changed`.

    If they have `escaped`, by a pointer or into a lambda, any later statement may change them too.
    """

    _fields = ("changed",)
    cause: str
    changed: list[ast.AST]
    escaped: bool = False


@dataclass(eq=False)
class Define(ast.stmt):
    """A macro with a value. Ranges and facts may use its name."""

    _fields = ("value",)
    name: str
    value: ast.expr


def identifier(token: str) -> str:
    """The tree's name for one in the text. A null character in it cannot pass for a depth."""
    return unquoted(token).replace("\0", "\0-")


def at_depth(name: str, depth: int) -> str:
    """In the tree, a C variable of an inner block has its depth after its name."""
    return f"{name}\0{depth}" if depth else name


def spelled(name: str) -> str:
    """The user's name for a variable."""
    return re.sub(r"\0[0-9]+$", "", name).replace("\0-", "\0") if "\0" in name else name


def owner(name: str) -> str:
    """``p`` for the field ``p.x``."""
    path, mark, depth = name.partition("\0")
    return path.partition(".")[0] + mark + depth


def dotted(node: ast.AST) -> str | None:
    """A name with its fields, such as ``threadIdx.x``."""
    fields = []
    while isinstance(node, ast.Attribute):
        fields.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(fields)]) if isinstance(node, ast.Name) else None


def assigned(nodes: Iterable[ast.AST]) -> list[ast.Name]:
    """The names that some code assigns, in the order of the text."""
    names = (
        placed(ast.Name(name), offset(x))
        for node in nodes
        for x in ast.walk(node)
        if isinstance(getattr(x, "ctx", None), ast.Store) and (name := dotted(x))
    )
    return sorted(names, key=offset)


def references(function: ast.FunctionDef) -> list[str]:
    """The parameters of a C function through which it may change its caller's variables."""
    parameters = function.body[: len(function.args.args)]
    return [x.target.id for x in parameters if isinstance(x, Declare) and x.kind.endswith("&")]


def return_type(function: ast.FunctionDef) -> str | None:
    """In C. Python's annotations convert nothing."""
    returns = function.returns
    return str(returns.value) if isinstance(returns, ast.Constant) and returns.value else None


def run_of(node: ast.expr) -> tuple[ast.expr, list[ast.BinOp]]:
    """The first operand of a run such as ``a + b - c``, and its operations in order.

    A run leans to the left, and may be too deep for recursion.
    """
    links = []
    while isinstance(node, ast.BinOp):
        links.append(node)
        node = node.left
    return node, links[::-1]
