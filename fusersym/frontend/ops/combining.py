"""A user's ``combine`` as a `Fold`.

Its state has one more part, which says whether it has any terms yet. So it needs no identity, and
``combine`` meets only real terms.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.operands import fresh
from fusersym.frontend.ops.scalars import value_of
from fusersym.ir import DType, Elementwise, Fold, Tensor, compute_type
from fusersym.ir.ancestry import ancestry
from fusersym.ir.terms import Computed, Constant, Named, Part, Term, Update, holds

Combine = Callable[[Any, Any], Any]

_COMMUTATIVE = {
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "hypot", "logaddexp", "logaddexp2"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor"),
    *("equal", "not_equal", "gcd", "lcm"),
}


def fold_of(combine: Combine, operands: Sequence[Tensor]) -> Fold:
    types = [compute_type(x.dtype) for x in operands]
    a, b = ([fresh((), x.dtype, operands) for x in operands] for _ in "ab")
    state, taken = ([Part(of, k) for k in range(len(types) + 1)] for of in ("state", "taken"))
    terms: dict[int, Term] = dict(zip(map(id, a + b), state[:-1] + taken[:-1], strict=True))
    results, registers = combine(a, b), list[Term]()
    for tensor in (x for y in results for x in ancestry(y, terms) if id(x) not in terms):
        registers.append(Named(f"t{len(registers)}", _term(tensor, terms)))
        terms[id(tensor)] = registers[-1]

    def either(test: Term, then: Sequence[Term], otherwise: Sequence[Term]) -> list[Term]:
        return [
            Computed("where", (test, x, y), t)
            for x, y, t in zip(then, otherwise, types, strict=False)
        ]

    joined = either(state[-1], [terms[id(y)] for y in results], taken)
    step = Update("combine", (*joined, _constant(True, BOOL)), tuple(registers))
    has_terms = holds("logical_or", state[-1], taken[-1])
    merge = Update("merge", (*either(taken[-1], joined, state), has_terms), tuple(registers))
    return Fold((*(t.type(0) for t in types), np.False_), step, merge, tuple(types))


def _term(tensor: Tensor, terms: dict[int, Term]) -> Term:
    if not isinstance(operation := tensor._origin, Elementwise) or tensor.ndim:
        raise DefinitionError(
            f"combine may use only elementwise operations, on its arguments and on numbers, but it "
            f"uses {tensor!r}. Fold that tensor along with the others."
        )
    types = map(compute_type, operation.types)
    operands = tuple(
        terms[id(x)].astype(dtype) if isinstance(x, Tensor) else _constant(value_of(x), dtype)
        for x, dtype in zip(operation.operands, types, strict=True)
    )
    if operation.function in ("copy", "astype"):
        return operands[0].astype(tensor.dtype)
    return Computed(operation.function, operands, compute_type(tensor.dtype))


def _constant(value: Any, dtype: DType) -> Term:
    return Constant(dtype.type(value).tobytes(), dtype)


def commutes(fold: Fold) -> bool:
    """Whether swapped operands give the same formulas, up to the order of sums and the like."""
    numbers: dict[Hashable, int] = {}

    @cache
    def number(term: Term, swapped: bool) -> int:
        key: Hashable = term
        if isinstance(term, Named):
            return number(term.term, swapped)
        if isinstance(term, Part):
            key = (term.of == "state") == swapped, term.position
        elif isinstance(term, Computed):
            operands = [number(x, swapped) for x in term.operands]
            key = (
                term.function,
                term.dtype,
                *(sorted if term.function in _COMMUTATIVE else list)(operands),
            )
        return numbers.setdefault(key, len(numbers))

    combined = [x.operands[1] for x in fold.step.results if isinstance(x, Computed)]
    return all(number(x, False) == number(x, True) for x in combined)
