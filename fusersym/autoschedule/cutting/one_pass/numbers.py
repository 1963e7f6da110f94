"""The value of a formula for each row, as operations on tensors."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from sympy import Abs, Expr, Mul, exp

from fusersym.autoschedule.cutting.one_pass.letters import Letters
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import Tensor
from fusersym.ir.fusion import like


class Numbers(dict[Expr, Any]):
    """Gives a number, or a tensor of the loops' rank. It computes with new tensors, which stand in
    for those of the fusion."""

    def __init__(self, letters: Letters) -> None:
        self.letters, self.dtype = letters, letters.dtype
        self.stand_ins: dict[Tensor, Tensor] = {}

    def __missing__(self, formula: Expr) -> Any:
        if formula.is_number:
            value = self.dtype.type(float(formula))
        elif formula.is_Symbol:
            value = self._operand(self.letters.operands[formula])
        elif formula.is_Add:
            # The row's own values come first, so that equal ones cancel exactly.
            first, *others = sorted(formula.args, key=self._order)
            value = self[first]
            for x in others:
                value = value - self[-x] if x.could_extract_minus_sign() else value + self[x]
        elif formula.is_Mul or (formula.is_Pow and formula.exp.is_Integer):
            value = self.times(None, formula)
        else:
            function: Any = {exp: np.exp, Abs: np.abs}.get(formula.func, np.power)
            value = function(*(self[x] for x in formula.args))
        return self.setdefault(formula, value)

    def times(self, value: Any, formula: Expr) -> Any:
        """One factor at a time, since their product or an inverse may be out of range."""
        for base, is_divisor in _factors(formula):
            if base == -1 and value is not None:
                value = -value
            elif is_divisor:
                value = (1 if value is None else value) / self[base]
            else:
                value = self[base] if value is None else value * self[base]
        return value

    def sign(self, formula: Expr) -> Any:
        """The product, with its sign in the place of each finite factor."""
        value: Any = self.dtype.type(1)
        for base, is_divisor in _factors(formula):
            x = self[base]
            x = np.sign(x) if base.is_number else np.where(np.isinf(x), x, np.sign(x))
            value = value / x if is_divisor else value * x
        return value

    def _order(self, term: Expr) -> tuple[int, bool]:
        new = sum(x.is_Symbol and x not in self.letters.operands for x, _ in _factors(term))
        return new, term.could_extract_minus_sign()

    def _operand(self, operand: Any) -> Tensor:
        if isinstance(operand, Tensor):
            self.stand_ins[new := like(operand)] = operand
            operand = new
        if not isinstance(operand, Tensor) or operand.dtype != self.dtype:
            operand = elementwise("astype", [operand], [self.dtype], self.dtype)
        return with_rank(operand, len(self.letters.rows.shape))


def added(values: Iterable[Any]) -> Any:
    return reduce(operator.add, values)


def _factors(product: Expr) -> list[tuple[Expr, bool]]:
    """Each as often as it occurs, and whether it divides. Divisors that may be tiny come last."""
    factors = (x for x in Mul.make_args(product) if x != 1)
    powers = (x.args if x.is_Pow and x.exp.is_Integer else (x, 1) for x in factors)
    found = ((x, bool(n < 0)) for x, n in powers for _ in range(abs(n)))
    return sorted(found, key=lambda x: x[1] and (-1 if x[0].is_positive else 1))
