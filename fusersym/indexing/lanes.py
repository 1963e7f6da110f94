"""How an address changes from one vector lane to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from math import gcd
from typing import Any

from sympy import Add, Mul, S, Symbol

from fusersym.symbolic import Condition, Context, Div, Expr, Mod, equal
from fusersym.symbolic.conditions import rebuilt, replaced


class Pattern(Enum):
    """The values of an index over an aligned group of lanes."""

    UNIFORM = "the same in every lane"
    CONSECUTIVE = "a multiple of the width, plus the lane"
    SCATTERED = "anything else"


@dataclass
class Lanes:
    """Classifies indices over groups of ``width`` values of ``lane``.

    A verdict holds if the conditions in ``needs`` do: those are divisibilities of sizes and
    strides that the context cannot prove. ``varying`` holds every loop variable, and
    ``loaded`` the coordinates of the element that each loaded index is.
    """

    lane: Symbol
    width: int
    context: Context
    varying: frozenset[Symbol]
    loaded: Mapping[Symbol, Sequence[Expr]] = field(default_factory=dict)
    needs: dict[Condition, None] = field(default_factory=dict)

    def pattern(self, index: Expr) -> Pattern:
        if index in self.loaded:
            is_uniform = all(self.pattern(i) is Pattern.UNIFORM for i in self.loaded[index])
            return Pattern.UNIFORM if is_uniform else Pattern.SCATTERED
        if index.free_symbols.isdisjoint((self.lane, *self.loaded)):
            return Pattern.UNIFORM
        if index == self.lane:
            return Pattern.CONSECUTIVE
        patterns = [self.pattern(operand) for operand in index.args]
        moving = [k for k, pattern in enumerate(patterns) if pattern is not Pattern.UNIFORM]
        if not moving:
            return Pattern.UNIFORM
        if len(moving) > 1 or patterns[moving[0]] is Pattern.SCATTERED:
            return Pattern.SCATTERED
        if isinstance(index, Add) and self._multiple(index - index.args[moving[0]], self.width):
            return Pattern.CONSECUTIVE
        # An aligned group never straddles a multiple of an aligned divisor.
        divides = isinstance(index, Div | Mod) and moving == [0]
        if divides and self._multiple(index.args[1], self.width):
            return Pattern.UNIFORM if isinstance(index, Div) else Pattern.CONSECUTIVE
        return Pattern.SCATTERED

    def shared(self, formula: Any) -> Any:
        """The formula with lane 0 in each part that the known facts make the same in all lanes."""
        if not any(x.has(self.lane) for x in formula.atoms(Div, Mod)):
            return formula
        own = replace(self, needs={})
        if own._is_uniform(formula) and not own.needs:
            return self.context.simplify(replaced(formula, {self.lane: S.Zero}))
        parts = tuple(map(self.shared, formula.args))
        return formula if parts == formula.args else rebuilt(formula, parts)

    def _is_uniform(self, formula: Any) -> bool:
        """An aligned group lies all below a multiple of the width, or none of it does."""
        if formula.is_Relational and formula.rel_op in ("<", "<="):
            index, bound = formula.args if formula.rel_op == "<" else formula.args[::-1]
            if (self.pattern(index), self.pattern(bound)) == (Pattern.CONSECUTIVE, Pattern.UNIFORM):
                return self._multiple(bound, self.width)
        return self.pattern(formula) is Pattern.UNIFORM

    def _multiple(self, value: Expr, of: int) -> bool:
        """Whether some condition on sizes alone makes ``value`` a multiple. It is noted."""
        if of == 1 or self.context.divides(of, value):
            return True
        if value.is_Integer:
            return False
        if self.varying.isdisjoint(value.free_symbols):
            self.needs[self.context.simplify(equal(Mod(value, of), 0))] = None
            return True
        if isinstance(value, Add | Mod):
            return all(self._multiple(operand, of) for operand in value.args)
        if isinstance(value, Mul):
            factor, rest = value.as_independent(*self.varying, as_Add=False)
            if not factor.is_Integer:
                return self._multiple(factor, of)
            return factor != 1 and self._multiple(rest, of // gcd(int(factor), of))
        return False
