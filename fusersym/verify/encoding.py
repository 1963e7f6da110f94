"""Our integer formulas in z3's language."""

import operator
from functools import reduce
from typing import Any

from sympy import Add, And, Basic, Mul, Or

from fusersym.errors import FormulaError, FusersymError
from fusersym.symbolic import CeilDiv, Div, Max, Min, Mod, Xor
from fusersym.symbolic.size import RELATIONS

_RELATIONS = {sign: function for function, sign in RELATIONS.items()}
#: An exclusive or is defined for operands of this many bits. Otherwise it may be any integer.
_XOR_BITS = 7


class Encoding:
    """Python's integer arithmetic. A division is a quotient and a remainder that fit.

    Attributes:
        definitions: what the fresh integers stand for. Every query must assume them.
    """

    def __init__(self) -> None:
        try:
            import z3
        except ImportError:
            raise FusersymError(
                "Verifying this kernel needs the z3 solver: pip install z3-solver."
            ) from None
        self.z3, self.context = z3, z3.Context()
        self.definitions: list[Any] = []
        self._terms: dict[Basic, Any] = {}
        self._divisions: dict[tuple[Basic, Basic], tuple[Any, Any]] = {}

    def read(self, node: Basic) -> Any:
        """The term for an expression or a condition."""
        if node not in self._terms:
            self._terms[node] = self._translate(node)
        return self._terms[node]

    def solver(self, steps: int) -> Any:
        """One that knows the definitions so far. Its limit is in steps, so verdicts repeat."""
        solver = self.z3.Solver(ctx=self.context)
        solver.set(rlimit=steps)
        solver.add(*self.definitions)
        return solver

    def _translate(self, node: Any) -> Any:
        z3 = self.z3
        if node.is_Integer:
            return z3.IntVal(int(node), self.context)
        if node.is_Symbol:
            return z3.FreshInt(ctx=self.context)
        if not node.args:
            return z3.BoolVal(bool(node), self.context)
        args = [self.read(operand) for operand in node.args]
        match node:
            case Add():
                return reduce(operator.add, args)
            case Mul():
                return reduce(operator.mul, args)
            case Div() | Mod():
                return self._divide(*node.args)[isinstance(node, Mod)]
            case CeilDiv():
                return -self._divide(-node.args[0], node.args[1])[0]
            case Min():
                return reduce(lambda a, b: z3.If(a <= b, a, b), args)
            case Max():
                return reduce(lambda a, b: z3.If(a <= b, b, a), args)
            case Xor():
                return self._exclusive_or(*args)
            case And():
                return z3.And(*args)
            case Or():
                return z3.Or(*args)
        if node.is_Relational:
            return _RELATIONS[node.rel_op](*args)
        if node.is_Pow and node.exp.is_Integer and node.exp > 0:
            return reduce(operator.mul, [args[0]] * int(node.exp))
        raise FormulaError(f"Cannot reason about {node}: it is not integer arithmetic.")

    def _divide(self, dividend: Basic, divisor: Basic) -> tuple[Any, Any]:
        if (dividend, divisor) not in self._divisions:
            z3, x, d = self.z3, self.read(dividend), self.read(divisor)
            q, r = (z3.FreshInt(name, self.context) for name in "qr")
            small = z3.If(d > 0, z3.And(r >= 0, r < d), z3.And(d < r, r <= 0))
            self.definitions.append(z3.Implies(d != 0, z3.And(x == d * q + r, small)))
            self._divisions[dividend, divisor] = q, r
        return self._divisions[dividend, divisor]

    def _exclusive_or(self, x: Any, y: Any) -> Any:
        z3, result = self.z3, self.z3.FreshInt("xor", self.context)
        xs, ys = ([z3.FreshBool("bit", self.context) for _ in range(_XOR_BITS)] for _ in "xy")
        values = [
            sum(z3.If(bit, 1 << place, 0) for place, bit in enumerate(bits))
            for bits in (xs, ys, map(z3.Xor, xs, ys))
        ]
        fit = z3.And(x >= 0, y >= 0, x < 1 << _XOR_BITS, y < 1 << _XOR_BITS)
        self.definitions.append(
            z3.Implies(fit, z3.And(x == values[0], y == values[1], result == values[2]))
        )
        return result
