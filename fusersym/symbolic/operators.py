"""Python's integer operators as formulas, which have only sums, quotients, extrema and xor."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import sympy

from fusersym.symbolic.conditions import COMPARISONS, Condition
from fusersym.symbolic.convert import raised
from fusersym.symbolic.functions import Div, Expr, Max, Min, Mod, Xor

RELATIONS: dict[Callable[..., Any], str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def as_formula(function: Callable[..., Any], *operands: Expr) -> Expr | Condition | None:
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


_ALWAYS: dict[Callable[..., Any], Callable[..., Expr]] = {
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
_BY_A_COUNT: dict[Callable[..., Any], Callable[[Expr, int], Expr]] = {
    operator.pow: raised,
    operator.lshift: lambda x, count: x * raised(sympy.Integer(2), count),
    operator.rshift: lambda x, count: Div(x, raised(sympy.Integer(2), count)),
}
