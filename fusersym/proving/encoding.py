"""Our integer formulas in z3's language."""

import importlib.util
import operator
from functools import reduce
from typing import Any

from sympy import Add, And, Basic, Mul, Or

from fusersym.errors import FormulaError, FusersymError
from fusersym.symbolic import CeilDiv, Div, Max, Min, Mod
from fusersym.symbolic.functions import Bitwise, PowerOfTwo, Select, TruncDiv, TruncMod
from fusersym.symbolic.size import RELATIONS
from fusersym.symbolic.terms import BITWISE

_RELATIONS = {sign: function for function, sign in RELATIONS.items()}
#: A bit operation is defined for operands of this many bits. Of others, only bounds are known.
_BITS = 7
#: A power of two is defined up to this exponent. Of higher ones, only their order is known.
_EXPONENTS = 32


def has_z3() -> bool:
    return importlib.util.find_spec("z3") is not None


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
        self._exponents: list[Any] = []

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
            return self._number(int(node))
        if node.is_Symbol:
            return z3.FreshConst(self._number(0).sort())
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
            case TruncDiv() | TruncMod():
                (x, d), (q, r) = args, self._divide(*node.args)
                is_below = z3.And(r != 0, (x < 0) != (d < 0))
                return (
                    z3.If(is_below, q + 1, q)
                    if isinstance(node, TruncDiv)
                    else z3.If(is_below, r - d, r)
                )
            case Bitwise():
                return self._bitwise(node.sign, *args)
            case PowerOfTwo():
                return self._power_of_two(*args)
            case Select():
                return z3.If(*args)
            case And():
                return z3.And(*args)
            case Or():
                return z3.Or(*args)
        if node.is_Relational:
            return _RELATIONS[node.rel_op](*args)
        if node.is_Pow and node.exp.is_Integer and node.exp > 0:
            return reduce(operator.mul, [args[0]] * int(node.exp))
        raise FormulaError(f"Cannot reason about {node}: it is not integer arithmetic.")

    def value(self, model: Any, name: Basic) -> int:
        return int(model.eval(self.read(name), True).as_long())

    def _number(self, value: int) -> Any:
        return self.z3.IntVal(value, self.context)

    def _divide(self, dividend: Basic, divisor: Basic) -> tuple[Any, Any]:
        if (dividend, divisor) not in self._divisions:
            z3, x, d = self.z3, self.read(dividend), self.read(divisor)
            q, r = (z3.FreshInt(name, self.context) for name in "qr")
            small = z3.If(d > 0, z3.And(r >= 0, r < d), z3.And(d < r, r <= 0))
            self.definitions.append(z3.Implies(d != 0, z3.And(x == d * q + r, small)))
            self._divisions[dividend, divisor] = q, r
        return self._divisions[dividend, divisor]

    def _bitwise(self, sign: str, x: Any, y: Any) -> Any:
        """A sum counts the bits that both operands have twice, ``|`` once, and ``^`` not at all."""
        z3, integer = self.z3, self._number(0).sort()
        function = z3.Function("&", integer, integer, integer)
        both = function(x, y)
        xs, ys = ([z3.FreshBool("bit", self.context) for _ in range(_BITS)] for _ in "xy")
        values = [
            sum(z3.If(bit, 1 << place, 0) for place, bit in enumerate(bits))
            for bits in (xs, ys, map(z3.And, xs, ys))
        ]
        fit = z3.And(x >= 0, y >= 0, x < 1 << _BITS, y < 1 << _BITS)
        self.definitions += [
            both == function(y, x),
            z3.Implies(fit, z3.And(x == values[0], y == values[1], both == values[2])),
            *(z3.Implies(z >= 0, z3.And(both >= 0, both <= z)) for z in (x, y)),
            z3.Implies(z3.And(x < 0, y < 0), z3.And(x + y < both, both <= x, both <= y)),
            z3.Implies(z3.Or(x < 0, y < 0), x + y < both),
        ]
        return both if sign == "&" else x + y - both * (1 + (sign == "^"))

    def _power_of_two(self, k: Any) -> Any:
        z3, integer = self.z3, self._number(0).sort()
        power = z3.Function("2**", integer, integer)
        self.definitions += [z3.Implies(k == n, power(k) == 2**n) for n in range(_EXPONENTS)]
        self.definitions.append(
            z3.Implies(k >= _EXPONENTS, power(k) >= 2**_EXPONENTS + k - _EXPONENTS)
        )
        for a, b in (pair for j in self._exponents for pair in ((j, k), (k, j))):
            self.definitions += [
                z3.Implies(z3.And(a >= 0, a < b), 2 * power(a) <= power(b)),
                z3.Implies(z3.And(a >= 0, a + 1 == b), 2 * power(a) == power(b)),
            ]
        self._exponents.append(k)
        return power(k)


class BitVectors(Encoding):
    """The same arithmetic in signed words. It is exact if they are so wide that nothing wraps."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.bits = bits

    def value(self, model: Any, name: Basic) -> int:
        return int(model.eval(self.read(name), True).as_signed_long())

    def _number(self, value: int) -> Any:
        return self.z3.BitVecVal(value, self.bits, self.context)

    def _divide(self, dividend: Basic, divisor: Basic) -> tuple[Any, Any]:
        x, d = self.read(dividend), self.read(divisor)
        if divisor.is_Integer and divisor.p > 0 and divisor.p.bit_count() == 1:
            return x >> (divisor.p.bit_length() - 1), x & (divisor.p - 1)
        is_above = self.z3.And(self.z3.SRem(x, d) != 0, (x < 0) != (d < 0))
        return self.z3.If(is_above, x / d - 1, x / d), x % d

    def _bitwise(self, sign: str, x: Any, y: Any) -> Any:
        return BITWISE[sign](x, y)

    def _power_of_two(self, k: Any) -> Any:
        return self._number(1) << k
