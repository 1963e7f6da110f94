"""Reads a kernel's launch, as in ``add[grid](x, y, n, BLOCK=1024)``, where that is certain.

A name that the function around it assigns once stands for its formula. What has no formula, such
as ``x.numel()``, is known by the parameter that it is passed as.
"""

import ast
import re
from contextlib import suppress

from fusersym.foreign.requests import Given
from fusersym.foreign.triton.follower import parameters
from fusersym.foreign.triton.module import Module, assigned_once
from fusersym.symbolic.reading.expressions import SIGNS
from fusersym.symbolic.reading.nodes import dotted
from fusersym.symbolic.reading.source import offset

_FUNCTIONS = {"triton.cdiv": "ceildiv", "min": "min", "max": "max"}
_EXTENT = re.compile(r"\w+\.(shape\[-?\d\]|size\(-?\d\)|numel\(\))|len\(\w+\)")
_DEEPEST = 16


class Uncertain(Exception):
    """The host code does not settle it."""


def launch_in(module: Module, kernel: ast.FunctionDef) -> Given | None:
    scopes = [x for x in ast.walk(module.tree) if isinstance(x, ast.Module | ast.FunctionDef)]
    launches = {  # The innermost scope comes last.
        call: scope
        for scope in scopes
        for call in ast.walk(scope)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Subscript)
        if module.name_of(call.func.value) == kernel.name
    }
    try:
        [(call, scope)] = launches.items()
        return Host(module, kernel, scope, call).launch()
    except (ValueError, Uncertain):
        return None


def _is_input(value: ast.expr | None) -> bool:
    """Whether it is an operand of the function's, or an extent of one."""
    return value is None or bool(_EXTENT.fullmatch(ast.unparse(value)))


class Host:
    def __init__(
        self,
        module: Module,
        kernel: ast.FunctionDef,
        scope: ast.Module | ast.FunctionDef,
        call: ast.Call,
    ) -> None:
        self.module, self.call, self.values = module, call, assigned_once(scope)
        self.names = [x.arg for x in parameters(kernel)]
        if any(isinstance(x, ast.Starred) for x in call.args):
            raise Uncertain
        self.operands = dict(zip(self.names, call.args, strict=False))
        self.operands |= {x.arg: x.value for x in call.keywords if x.arg in self.names}
        self.passed = {ast.dump(x): name for name, x in reversed(self.operands.items())}
        self.passed |= {ast.dump(x): name for name, x in self.operands.items() if dotted(x) == name}

    def launch(self) -> Given:
        assert isinstance(self.call.func, ast.Subscript)
        grid = self.call.func.slice
        if isinstance(grid, ast.Name):
            grid = self.values.get(grid.id) or grid
        grid = grid.body if isinstance(grid, ast.Lambda) else grid
        if not isinstance(grid, ast.Tuple | ast.List):
            raise Uncertain
        facts = []
        for name, operand in self.operands.items():
            with suppress(Uncertain):
                value = self.formula(operand)
                facts += [f"{name} == {value}"] * (value != name)
            match self.values.get(operand.id) if isinstance(operand, ast.Name) else operand:
                case ast.Call(function, [n]) if self.module.name_of(function).endswith(
                    "next_power_of_2"
                ):
                    with suppress(Uncertain):
                        facts.append(f"{name} >= {self.formula(n)}")
        line = self.module.source.line(offset(self.call))
        return Given([self.formula(x) for x in grid.elts], facts=facts, line=line)

    def formula(self, node: ast.expr, depth: int = 0) -> str:
        """Python text in the kernel's parameters."""
        with suppress(Uncertain):
            if depth < _DEEPEST:
                return self._written_out(node, depth + 1)
        names = [x.id for x in ast.walk(node) if isinstance(x, ast.Name)]
        if all(x in self.values or x in self.module.imports for x in names):
            if (parameter := self.passed.get(ast.dump(node))) is not None:
                return parameter
            if isinstance(node, ast.Name) and _is_input(self.values.get(node.id)):
                return node.id + "_host" * (node.id in self.names)
        raise Uncertain

    def _written_out(self, node: ast.expr, depth: int) -> str:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name(name) if value := self.values.get(name):
                return self.formula(value, depth)
            case ast.Subscript(ast.Name(), ast.Constant(str(name))) if name in self.names:
                return name
            case ast.BinOp(a, operator, b) if type(operator) in SIGNS:
                return (
                    f"({self.formula(a, depth)} {SIGNS[type(operator)]} {self.formula(b, depth)})"
                )
            case ast.Call(function, [a, b], []) if self.module.name_of(function) in _FUNCTIONS:
                operands = ", ".join(self.formula(x, depth) for x in (a, b))
                return f"{_FUNCTIONS[self.module.name_of(function)]}({operands})"
        raise Uncertain
