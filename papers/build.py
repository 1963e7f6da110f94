"""Builds the paper, with its tables taken from the code and from the manual."""

import ast
import json
import re
import sys
from pathlib import Path

from fusersym.symbolic.simplifier.rules import RULES

ROOT = Path(__file__).resolve().parent.parent

#: For each table of results, the page of the manual and the heading that it is under.
RESULTS = {
    "simplifier": ("simplifier.md", "Against other simplifiers"),
    "examples": ("examples.md", "Speed"),
    "workloads": ("speed.md", "GPU workloads"),
    "shapes": ("speed.md", "Other shapes"),
}
SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "="}
BITS: dict[type, str] = {ast.BitAnd: "amp", ast.BitOr: "|", ast.BitXor: "xor"}


def markdown_table(page: str, heading: str) -> list[list[str]]:
    """The rows of the first table under a heading, with the header first."""
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    table = re.search(r"(^\|.*\n?)+", section, re.MULTILINE)
    if table is None:
        raise ValueError(f"There is no table under the heading '## {heading}'.")
    header, _, *rows = table[0].splitlines()
    return [[cell.strip() for cell in row.strip()[1:-1].split("|")] for row in (header, *rows)]


def typeset(text: str) -> str:
    """One side of a rule, or its condition, in Typst's notation for mathematics."""
    return _math(ast.parse(text, mode="eval").body)


def _math(node: ast.expr) -> str:
    match node:
        case ast.Constant(bool(value)):
            return f'"{str(value).lower()}"'
        case ast.Constant() | ast.Name():
            return ast.unparse(node)
        case ast.UnaryOp(ast.USub(), x):
            return f"-{_operand(x)}"
        case ast.BinOp(x, ast.FloorDiv(), d):
            return f"floor({_quotient(x, d)})"
        case ast.Call(ast.Name("ceildiv"), [x, d]):
            return f"ceil({_quotient(x, d)})"
        case ast.Call(ast.Name("min" | "max" as name), operands):
            return f"{name}({', '.join(map(_math, operands))})"
        case ast.Call(ast.Name(name), operands):
            return f'"{name}"({", ".join(map(_math, operands))})'
        case ast.BinOp(x, ast.Pow(), k):
            return f"{_operand(x)}^({_math(k)})"
        case ast.BinOp(x, sign, y) if type(sign) in BITS:
            return f"{_operand(x)} thin {BITS[type(sign)]} thin {_operand(y)}"
        case ast.IfExp(test, a, b):
            return f'{_branch(a)} "if" {_math(test).replace(", thick", " and")} "else" {_branch(b)}'
        case ast.BoolOp(ast.Or(), parts):
            return " or ".join(map(_math, parts))
        case ast.BinOp(x, ast.Mod(), d):
            return f"{_operand(x)} mod {_operand(d)}"
        case ast.BinOp(x, ast.Mult(), y):
            return f"{_operand(x)} {_operand(y)}"
        case ast.BinOp(x, ast.Add() | ast.Sub() as sign, y):
            return f"{_branch(x)} {SIGNS[type(sign)]} {_operand(y)}"
        case ast.Compare(first, signs, rest):
            links = (f" {SIGNS[type(s)]} {_math(x)}" for s, x in zip(signs, rest, strict=True))
            is_bitwise = isinstance(first, ast.BinOp) and type(first.op) in BITS
            return (_operand if is_bitwise else _math)(first) + "".join(links)
        case ast.BoolOp(ast.And(), parts):
            return ", thick ".join(map(_math, parts))
    raise ValueError(f"Cannot typeset {ast.unparse(node)}.")


def _operand(node: ast.expr) -> str:
    loose = isinstance(node, ast.BinOp) and type(node.op) in (ast.Add, ast.Sub, ast.Mod, *BITS)
    return f"({_math(node)})" if loose or isinstance(node, ast.UnaryOp) else _branch(node)


def _branch(node: ast.expr) -> str:
    return f"({_math(node)})" if isinstance(node, ast.IfExp) else _math(node)


def _quotient(x: ast.expr, d: ast.expr) -> str:
    product = isinstance(d, ast.BinOp) and isinstance(d.op, ast.Mult)
    return f"{_operand(x)} \\/ " + (f"({_math(d)})" if product else _operand(d))


def tables(docs: Path = ROOT / "docs") -> dict[str, list[list[str]]]:
    """Everything that the paper takes from elsewhere."""
    found = {
        name: markdown_table((docs / page).read_text(encoding="utf-8"), heading)
        for name, (page, heading) in RESULTS.items()
    }
    found["rules"] = [
        [rule.name, *map(typeset, (rule.lhs, rule.rhs, rule.when))] for rule in RULES.values()
    ]
    return found


def build(docs: Path = ROOT / "docs", format: str = "pdf") -> bytes | list[bytes]:
    """The paper; as pictures, one for each page. It needs only the fonts in Typst's wheel."""
    import typst  # The tables above need no typesetter.

    return typst.compile(
        str(ROOT / "papers" / "indexing.typ"),
        root=str(ROOT),
        format=format,
        ignore_system_fonts=True,
        sys_inputs={"tables": json.dumps(tables(docs))},
    )


if __name__ == "__main__":
    [_, target] = sys.argv
    Path(target).write_bytes(build())
    print(f"Wrote {target}")
