"""A Python file as a tree: its kernels, its constants, and what its imports call Triton."""

import ast
import re
import textwrap
import warnings
from collections import Counter

from fusersym.symbolic.limits import TOO_DEEP
from fusersym.symbolic.reading.nodes import dotted
from fusersym.symbolic.reading.source import Source, placed

_SHORT = re.compile(r"^triton\.language(\.core|\.standard)?")


def is_python(text: str) -> bool:
    return bool(
        re.search(
            r"^[ \t]*(def\s+\w+\s*\(|import\s+\w[\w. ,]*$|from\s+[\w.]+\s+import\b)",
            text,
            re.MULTILINE,
        )
    )


class Module:
    def __init__(self, text: str) -> None:
        self.source = Source(textwrap.dedent(text))
        self.tree = _parsed(self.source)
        self.imports: dict[str, str] = {}
        for node in ast.walk(self.tree):
            for x in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                if x.asname or prefix:
                    self.imports[x.asname or x.name] = prefix + x.name
        self.functions = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.FunctionDef) and any(map(self._is_jit, node.decorator_list))
        ]
        self.functions = self.functions or [
            node
            for node in self.tree.body
            if isinstance(node, ast.FunctionDef) and self._uses_tl(node)
        ]
        self.constants = assigned_once(self.tree)

    def name_of(self, node: ast.AST) -> str:
        """A dotted name with its import written out, and Triton's language as ``tl``."""
        first, dot, rest = (dotted(node) or "").partition(".")
        return _SHORT.sub("tl", self.imports.get(first, first) + dot + rest)

    def _is_jit(self, decorator: ast.expr) -> bool:
        name = self.name_of(decorator.func if isinstance(decorator, ast.Call) else decorator)
        return name.startswith("triton") and name.endswith("jit")

    def _uses_tl(self, function: ast.FunctionDef) -> bool:
        return any(self.name_of(x) in ("tl.load", "tl.store") for x in ast.walk(function))

    def strings_with(self, words: str) -> str:
        """Nothing but the strings that have these words, each on the lines where it stands."""
        lines = [""] * len(self.source.line_starts)
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Constant) and re.search(words, str(node.value)):
                code = str(node.value).split("\n")
                lines[node.lineno - 1 : node.lineno - 1 + len(code)] = code
        return "\n".join(lines)

    def kernels(self) -> list[ast.FunctionDef]:
        """The functions that no other one uses."""
        used = {x.id for f in self.functions for x in ast.walk(f) if isinstance(x, ast.Name)}
        return [x for x in self.functions if x.name not in used] or self.functions

    def configurations(self, kernel: ast.FunctionDef) -> list[dict[str, int]]:
        """The numbers in each ``triton.Config`` that is written in the kernel's decorators."""
        decorators = [
            self.constants.get(x.id) or x if isinstance(x, ast.Name) else x
            for decorator in kernel.decorator_list
            for x in ast.iter_child_nodes(decorator)
            for x in [getattr(x, "value", x) if isinstance(x, ast.keyword) else x]
        ]
        return [
            {
                str(key.value): value.value
                for key, value in zip(call.args[0].keys, call.args[0].values, strict=True)
                if isinstance(key, ast.Constant) and isinstance(value, ast.Constant)
                if isinstance(value.value, int)
            }
            for decorator in decorators
            for call in ast.walk(decorator)
            if isinstance(call, ast.Call) and self.name_of(call.func) == "triton.Config"
            if call.args and isinstance(call.args[0], ast.Dict)
        ]


def assigned_once(scope: ast.Module | ast.FunctionDef) -> dict[str, ast.expr | None]:
    """The names that get one value in a scope, each with its expression if it has its own."""
    counts: Counter[str] = Counter()
    values: dict[str, ast.expr] = {}
    pending: list[ast.AST] = list(ast.iter_child_nodes(scope))
    while pending:
        match node := pending.pop():
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if (
                value
            ):
                values[name] = value
            case ast.Name(name, ast.Store()) | ast.arg(name):
                counts[name] += 1
            case ast.FunctionDef() | ast.ClassDef() | ast.Lambda():
                inside = (x for x in ast.walk(node) if isinstance(x, ast.Global | ast.Nonlocal))
                counts.update(name for x in inside for name in x.names)
                continue
        pending += ast.iter_child_nodes(node)
    return {name: values.get(name) for name, count in counts.items() if count == 1}


def _parsed(source: Source) -> ast.Module:
    starts = source.line_starts
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.text)
    except SyntaxError as error:
        at = starts[min(error.lineno or 1, len(starts)) - 1] + max((error.offset or 1) - 1, 0)
        source.fail(min(at, len(source.text)), error.msg[0].upper() + error.msg[1:].rstrip("."))
    except ValueError as error:
        source.fail(0, str(error).capitalize())
    except (MemoryError, RecursionError):  # The first is how the parser says that it is deep.
        source.fail(0, TOO_DEEP)
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.stmt | ast.arg):
            end = starts[node.lineno] - 1 if node.lineno < len(starts) else len(source.text)
            placed(node, min(starts[node.lineno - 1] + node.col_offset, end))
    return tree
