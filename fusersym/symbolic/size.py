"""Sizes as users compute with them. A size behaves as the integer that it stands for, or raises."""

import math
import numbers
import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.conditions import COMPARISONS, Condition, all_of, any_of, equal, negate
from fusersym.symbolic.convert import raised, to_expr
from fusersym.symbolic.functions import Div, Expr, Max, Min, Mod, Xor, size_symbol
from fusersym.symbolic.names import split_names
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.styles import formula

Function = Callable[..., Any]


RELATIONS: dict[Function, str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def as_formula(function: Function, *operands: Expr) -> Expr | Condition | None:
    """``function(*operands)``, or None if no formula says that, as for ``2**n``."""
    if function in RELATIONS:
        return COMPARISONS[RELATIONS[function]](*operands)
    if function in _BY_A_COUNT:
        x, count = operands
        return _BY_A_COUNT[function](x, int(count)) if count.is_Integer and count >= 0 else None
    if function in (round, math.floor, math.ceil, math.trunc):
        return operands[0] if len(operands) == 1 else None
    return _ALWAYS[function](*operands) if function in _ALWAYS else None


def indicator(condition: Condition) -> Expr:
    """1 where the condition holds, and 0 elsewhere."""
    if isinstance(condition, sympy.And | sympy.Or):
        return (Min if isinstance(condition, sympy.And) else Max)(*map(indicator, condition.args))
    if not condition.is_Relational:
        return sympy.Integer(bool(condition))
    gap = condition.rhs - condition.lhs
    if condition.rel_op in ("<", "<="):
        return Max(0, Min(1, gap + int(condition.rel_op == "<=")))
    differ = Min(1, Max(gap, -gap))
    return differ if condition.rel_op == "!=" else 1 - differ


def _both(x: Expr, y: Expr) -> Expr:
    """``x & y``. A sum counts the common bits twice, and xor not at all."""
    x, mask = (y, x) if x.is_Integer else (x, y)
    if not mask.is_Integer:
        return Div(x + y - Xor(x, y), 2)
    if mask < 0:
        return x - _both(x, -1 - mask)
    runs = re.finditer("1+", f"{int(mask):b}"[::-1])
    return sympy.Add(*(Mod(x, 2 ** run.end()) - Mod(x, 2 ** run.start()) for run in runs))


_ALWAYS: dict[Function, Callable[..., Expr]] = {
    **{f: f for f in (operator.add, operator.sub, operator.mul, operator.neg, operator.pos)},
    operator.floordiv: Div,
    operator.mod: Mod,
    operator.abs: lambda x: Max(x, -x),
    operator.invert: lambda x: -1 - x,
    operator.xor: Xor,
    operator.and_: _both,
    operator.or_: lambda x, y: x + y - _both(x, y),
}
#: Those whose second operand must be a number that is not negative.
_BY_A_COUNT: dict[Function, Callable[[Expr, int], Expr]] = {
    operator.pow: raised,
    operator.lshift: lambda x, count: x * raised(sympy.Integer(2), count),
    operator.rshift: lambda x, count: Div(x, raised(sympy.Integer(2), count)),
}


def _forward(function: Function) -> Function:
    return lambda size, *others: size._apply(function, size, *others)


def _both_ways(function: Function) -> tuple[Function, Function]:
    return _forward(function), lambda size, other: size._apply(function, other, size)


class Operators:
    """Python's operators on numbers, each of which calls ``_apply`` with its function."""

    __slots__ = ()

    def _apply(self, function: Function, *operands: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(operator.abs), _forward(operator.invert)
    __floor__, __ceil__ = _forward(math.floor), _forward(math.ceil)
    __trunc__, __round__ = _forward(math.trunc), _forward(round)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if modulus is None:
            return self._apply(operator.pow, self, exponent)
        return self._apply(pow, self, exponent, modulus)

    def __rpow__(self, base: Any) -> Any:
        return self._apply(operator.pow, base, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


class Size(Operators):
    """A symbolic integer. SymPy's own ``//``, ``%`` and ``==`` would not mean what they should."""

    __slots__ = ("_expr",)
    __array_priority__ = 1.0  # so that NumPy's scalars leave an operation with a size to us

    def __init__(self, expr: Any) -> None:
        self._expr = to_expr(expr)

    @property
    def expr(self) -> Expr:
        return self._expr

    def _apply(self, function: Function, *operands: Any) -> Any:
        """A formula if there is one. Any other operation on numbers needs their values."""
        if not all(isinstance(x, Size | sympy.Expr | numbers.Number) for x in operands):
            return NotImplemented
        result = symbolic_result(function, *operands)
        if result is None:
            return function(*(int(x) if isinstance(x, Size) else x for x in operands))
        return Size(result) if isinstance(result, sympy.Expr) else Comparison(result)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        if not self.expr.is_Integer:
            self._refuse_value()
        return int(self.expr)

    def _refuse_value(self) -> NoReturn:
        raise FormulaError(
            f"The size {self} is symbolic, so it has no numeric value. Use // and the other "
            "integer operators on it, or write a function for fs.fuse, which knows its sizes."
        )

    def __int__(self) -> int:
        return self.__index__()

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(self.expr)

    def __format__(self, style: str) -> str:
        return format(int(self), style) if style else repr(self)

    def _sympy_(self) -> Expr:
        return self.expr

    def __repr__(self) -> str:
        return formula(self._sympy_())

    def _repr_latex_(self) -> str:
        return f"${formula(self._sympy_(), 'latex')}$"


class Comparison(Size):
    """The result of comparing sizes: a fact to assume or, as a bool is, the integer 0 or 1."""

    __slots__ = ("condition",)

    def __init__(self, condition: Condition) -> None:
        self.condition = condition

    @property
    def expr(self) -> Expr:
        return indicator(self.condition)

    def __bool__(self) -> bool:
        """What holds for every value of the sizes, 0 included, as an array may be empty."""
        context = Context(dict.fromkeys(self.condition.free_symbols, (sympy.S.Zero, None)))
        for answer, claim in ((True, self.condition), (False, negate(self.condition))):
            if context.proves(claim):
                return answer
        raise FormulaError(
            f"Cannot tell whether {self}: the sizes are symbolic, and may be any from 0 up. "
            "To branch on sizes, write a function for fs.fuse. To compare formulas, use .expr."
        )

    def __index__(self) -> int:
        return int(bool(self))

    def __hash__(self) -> int:
        return hash(bool(self))

    def _sympy_(self) -> Condition:
        return self.condition


_CONNECTIVES: dict[Function, Function] = {operator.and_: all_of, operator.or_: any_of}


def symbolic_result(function: Function, *operands: Any) -> Expr | Condition | None:
    """An operator on sizes and numbers as a formula or a condition, if there is one."""
    if all(type(x) is Comparison or type(x) is bool for x in operands):
        conditions = [x if type(x) is bool else x.condition for x in operands]
        if function in _CONNECTIVES:
            return _CONNECTIVES[function](*conditions)
        if function is operator.xor:
            return negate(equal(*(indicator(all_of(c)) for c in conditions)))
    if function in RELATIONS and not isinstance(bound := operands[1], Size | sympy.Expr):
        if not isinstance(bound, numbers.Real):
            return None
        if bound != bound or abs(bound) == math.inf:  # every integer compares as 0 does
            return sympy.true if function(0, bound) else sympy.false
        # Twice a fraction lies on the same side of each even number as the odd one nearest to it.
        below: Any = math.floor(bound)
        if below != bound:
            return as_formula(function, 2 * operands[0].expr, to_expr(2 * below + 1))
        operands = operands[0], below
    if not all(isinstance(x, Size | sympy.Expr | numbers.Integral) for x in operands):
        return None
    return as_formula(function, *(x.expr if isinstance(x, Size) else to_expr(x) for x in operands))


def sizes(names: str) -> Any:
    """Symbolic sizes: a tuple for ``sizes("M N")``, and a single `Size` for one name.

    As in a formula, a name between backquotes may have any characters.
    """
    words = split_names(names) if isinstance(names, str) else []
    if not words:
        raise FormulaError(f'Name the sizes in one string, as in sizes("M N"), not {names!r}.')
    made = tuple(Size(size_symbol(word)) for word in words)
    return made if len(made) > 1 else made[0]
