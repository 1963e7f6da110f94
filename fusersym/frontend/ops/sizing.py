"""Questions about sizes, answered alike for a trace and for a hand-built fusion.

A trace looks at the sizes of its call, and records the answer. A hand-built fusion has no call
yet, so it takes the expected answer for a fact. Either way, each launch checks it.
"""

import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.scalars import plain, value_of
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import Scalar, Tensor, limits
from fusersym.ir.facts import strongest
from fusersym.ir.operations import inherited_facts
from fusersym.symbolic import (
    Condition,
    Context,
    Div,
    Expr,
    Mod,
    Size,
    equal,
    formula,
    less,
    less_equal,
    negate,
    to_expr,
)

Shape = tuple[Expr, ...]


class Sizing:
    """The reasoning for one operation, on these arguments."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = list(_leaves(arguments))
        self.trace = trace_of(*self._arguments)
        #: What the operation must carry, if there is no trace to remember it.
        self.facts: tuple[Condition, ...] = ()

    @property
    def context(self) -> Context:
        if self.trace:
            self.trace.facts[:] = strongest(self.trace.facts)  # so that a long chain stays cheap
            return Context({}, map(self.canonical, self.trace.facts))
        tensors = (x for x in self._arguments if isinstance(x, Tensor))
        return Context({}, inherited_facts(tensors) + self.facts)

    def canonical(self, expr: Any) -> Any:
        """The formula with one name for all the sizes that have met."""
        return expr.xreplace(self.trace.aliases) if self.trace else expr

    def holds(self, condition: Condition) -> bool:
        """Whether it is so in this call, or else provably so."""
        if isinstance(condition, sympy.logic.boolalg.BooleanAtom):
            return bool(condition)
        if self.trace:
            return self.trace.decide(condition)
        if proved := self.context.proves(condition):
            self.facts += (condition,)  # a proof takes no size to be 0, but a call may
        return proved

    def expect(self, condition: Condition) -> bool:
        """Like ``holds``, but what can be neither proved nor refuted becomes a fact."""
        if self.holds(condition):
            return True
        if self.trace or self.holds(negate(condition)):
            return False
        self.facts += (condition,)
        return True

    def same(self, a: Expr, b: Expr) -> bool:
        """Whether two sizes may meet."""
        return a == b or (self.trace.unify(a, b) if self.trace else self.holds(equal(a, b)))

    def integer(self, value: Any) -> Expr:
        """A whole number, a size or a scalar, as a formula."""
        if isinstance(value := plain(value), Size):
            return value.expr
        if isinstance(value, Scalar) and self.trace and np.dtype(value.kind).kind in "iu":
            return self.trace.size(value)
        return to_expr(value if isinstance(value, sympy.Expr) else whole(value))

    def extent(self, size: Expr) -> Expr:
        """A size that is not negative, simplified. A trace writes a 0 or a 1 as that number."""
        size = self.canonical(size)
        if size.is_Atom:
            return size
        if self.trace and not self.holds(less(1, size)):
            return sympy.Integer(self.trace.value(size))
        if size.is_Mul:  # 64*(N // 64) is N, given that the division is exact
            whole_part, below = as_fractions(size, self.exact_quotients(size)).as_numer_denom()
            size = whole_part if below == 1 else size
        return self.context.simplify(size) if size.atoms(sympy.Function) else size

    def exact_quotients(self, expr: Expr) -> list[Expr]:
        """The divisions in a formula that leave no remainder."""
        return [q for q in sympy.ordered(expr.atoms(Div)) if self.holds(equal(Mod(*q.args), 0))]

    def count(self, value: Any, what: str = "A size") -> Expr:
        """An integer that cannot be negative."""
        size = self.integer(value)
        if not (size.is_Symbol or self.expect(less_equal(0, size))):
            raise DefinitionError(f"{what} cannot be negative, but it is {self.show(size)}.")
        return size

    def shape(self, sizes: Any) -> Shape:
        """One size or several, as extents."""
        limits.RANK.check(len(listed(sizes)))
        return tuple(self.extent(self.count(size)) for size in listed(sizes))

    def show(self, sizes: Expr | Shape) -> str:
        """A size or a shape for a message: in numbers, where they are known."""
        if isinstance(sizes, tuple):
            return f"({', '.join(map(self.show, sizes))}{',' * (len(sizes) == 1)})"
        return str(self.trace.peek(sizes)) if self.trace else formula(sizes)


def as_fractions(product: Expr, quotients: Collection[Expr]) -> Expr:
    """The product, with those of its factors that are among ``quotients`` free to cancel."""
    powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(product))
    return sympy.Mul(*((x.args[0] / x.args[1] if x in quotients else x) ** n for x, n in powers))


def whole(value: Any) -> int:
    """An integer that a kernel is built around, such as an axis or a step."""
    number = value_of(value)
    if isinstance(number, Tensor) or not hasattr(number, "__index__") or np.ndim(number):
        fix = (
            " A shape or a slice cannot depend on an array's values, and a list argument is an "
            "array. Pass an int or a tuple, or index by start + np.arange(length)."
        ) * isinstance(number, Tensor)
        raise DefinitionError(f"Expected an integer, not {number!r}.{fix}")
    return operator.index(number)


def listed(values: Any) -> tuple[Any, ...]:
    """One value or several, as a tuple."""
    if type(values) is np.ndarray:
        values = values.tolist()
    return tuple(values) if isinstance(values, tuple | list | range) else (values,)


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= (position := whole(axis)) < rank:
        raise DefinitionError(f"There is no axis {position} in a tensor of rank {rank}.")
    return position % rank


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """One axis or several, without repeats. None stands for all."""
    found = tuple(range(rank) if axes is None else (axis_of(k, rank) for k in listed(axes)))
    if len(set(found)) < len(found):
        raise DefinitionError(f"An axis is repeated in {axes!r}. List each once.")
    return found


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, slice):
            yield from (value.start, value.stop, value.step)
        elif isinstance(value, tuple | list):
            yield from _leaves(value)
        else:
            yield value
