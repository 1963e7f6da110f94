"""A fold is an initial state, a step and a merge. These are the ones that operations use."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from fusersym.ir.dtypes import DType, compute_type
from fusersym.ir.separation import Derivation
from fusersym.ir.terms import (
    Computed,
    IfCarrying,
    Named,
    Part,
    Term,
    Update,
    holds,
    where,
)

#: Which zero wins depends on the order of the elements anyway, so these may be cheaper.
_IGNORING_SIGNED_ZEROS: dict[np.ufunc, str] = {np.maximum: "larger", np.minimum: "smaller"}


@dataclass(frozen=True)
class Fold:
    """One reduction. Its state has a part for each output, and perhaps a residue.

    Every partial result starts at ``initial``, which must be an identity. ``step`` takes in one
    element of each operand, and ``merge`` another state. They may be applied in any order.
    """

    initial: tuple[np.generic, ...]
    step: Update
    merge: Update
    #: The type in which each operand is read.
    operands: tuple[DType, ...]
    #: The parts that grow by addition. In a long run, each float one carries into a total.
    sums: tuple[int, ...] = ()
    #: The part that holds what rounding took off the first part. It comes last.
    residue: int | None = None
    #: An integer part whose total is a float copy of it. The step gives that as one more result.
    count: int | None = None
    #: The type of the state, if it is wider than the outputs'.
    precision: DType | None = None
    #: How it was found, if it stands for sums that were written to follow other reductions.
    derivation: Derivation | None = field(default=None, compare=False)

    @property
    def partial(self) -> "Fold":
        """The same fold with its whole state as outputs, so that it can be merged."""
        hidden = self.residue == len(self.initial)
        return replace(self, initial=(*self.initial, self.initial[0])) if hidden else self

    @property
    def merging(self) -> "Fold":
        """The fold that combines partial results of this one."""
        types = tuple(value.dtype for value in self.partial.initial)
        return replace(self, step=self.merge, operands=types, count=None)


def ufunc_fold(ufunc: np.ufunc, identity: np.generic, *, in_order: bool = False) -> Fold:
    """A float product is kept in float64. No order of multiplication rounds less often, and
    partial products near 1 all round one way."""
    is_product = ufunc is np.multiply and identity.dtype.kind == "f"
    wide = np.dtype(np.float64) if is_product else None
    function = ufunc.__name__ if in_order else _IGNORING_SIGNED_ZEROS.get(ufunc, ufunc.__name__)
    operands = Part("state", 0), Part("taken", 0).astype(wide or identity.dtype)
    step = Update(ufunc.__name__, (Computed(function, operands),))
    sums = (0,) if ufunc is np.add else ()
    return Fold((identity,), step, step, (identity.dtype,), sums, precision=wide)


def extreme_fold(name: str, worst: np.generic) -> Fold:
    """``argmax`` or ``argmin``: a value and its position. A NaN wins, and of equals the first."""
    (value, position), (other, its) = ([Part(of, k) for k in (0, 1)] for of in ("state", "taken"))
    is_better = holds("greater" if name == "argmax" else "less", other, value)
    is_equal = holds("equal", other, value)
    if worst.dtype.kind == "f":
        is_nan = holds("isnan", other)
        is_better = holds("logical_or", is_better, holds("greater", is_nan, holds("isnan", value)))
        is_equal = holds(
            "logical_or", is_equal, holds("logical_and", is_nan, holds("isnan", value))
        )
    is_first = holds("logical_and", is_equal, holds("less", its, position))
    wins = Named("wins", holds("logical_or", is_better, is_first))
    step = Update(name, (where(wins, other, value), where(wins, its, position)), (wins,))
    return Fold((worst, np.int64(2**63 - 1)), step, step, (worst.dtype, np.dtype(np.int64)))


#: The sum of the products of two operands, which tensor cores can run.
MMA = replace(
    ufunc_fold(np.add, np.float32(0)),
    step=Update("mma", (Part("state", 0) + Part("taken", 0) * Part("taken", 1),)),
    operands=(np.dtype(np.float32),) * 2,
)

_MEAN, _M2, _COUNT, _RESIDUE = range(4)


@cache
def welford_fold(dtype: DType) -> Fold:
    """The mean, the sum M2 of squared deviations from it, and the count.

    The mean is in two parts, so that deviations from it are exact however large it is: a float
    near it, and the residue.
    """
    dtype = compute_type(dtype)
    initial, updates = (dtype.type(0), dtype.type(0), np.int64(0)), (_step(dtype), _merge(dtype))
    return Fold(initial, *updates, (dtype,), sums=(_M2, _RESIDUE), residue=_RESIDUE, count=_COUNT)


def _step(dtype: DType) -> Update:
    """With ``d = x - mean``, the mean gains ``d / n``, and M2 ``d * (x - new mean)``."""
    (mean, m2, count, residue), x = (Part("state", k) for k in range(4)), Part("taken", 0)
    n = Named("n", IfCarrying(Part("total", _COUNT), count.astype(dtype)) + 1)
    near = Named("near", where(holds("equal", n, 1), x, mean))
    offset = Named("offset", _less_carried(x - near))
    delta = Named("delta", offset - residue)
    # An infinite mean has no deviations. It stays, unless it meets its opposite.
    change = where(holds("isfinite", near + residue), delta, x)
    divide = "quotient" if dtype.itemsize == 4 else "divide"
    moved = Named("moved", residue + Computed(divide, (change, n)))
    results = near, m2 + delta * (offset - moved), count + 1, moved, n
    return Update("welford", results, (n, near, offset, delta, moved))


def _merge(dtype: DType) -> Update:
    """With ``d`` between the means, and ``w`` the smaller group's share of the elements, the
    larger group's mean moves by ``d*w``, and M2 gains ``d*w * d`` for each of its elements."""
    mean, m2, count, residue = (Part("state", k) for k in range(4))
    other = [Part("taken", k) for k in range(4)]
    total = Named("count", count + other[_COUNT])
    fewer = Computed("minimum", (count, other[_COUNT])).astype(dtype)
    more = Computed("maximum", (count, other[_COUNT])).astype(dtype)
    whole = Computed("maximum", (total, 1)).astype(dtype)
    offset = Named("offset", _less_carried(other[_RESIDUE]))
    delta = Named("delta", (other[_MEAN] - mean) + (offset - residue))
    step = Named("step", delta * Computed("divide", (fewer, whole)))
    joins = Named("joins", holds("less", count, other[_COUNT]))
    finite = (holds("isfinite", x) for x in (mean, other[_MEAN]))
    is_finite = Named("is_finite", holds("logical_and", *finite))
    results = (
        where(is_finite, where(joins, other[_MEAN], mean), mean + other[_MEAN]),
        m2 + (step * more * delta + other[_M2]),
        total,
        where(is_finite, where(joins, offset - step, residue + step), 0),
    )
    return Update("welford_merge", results, (total, offset, delta, step, joins, is_finite))


def _less_carried(term: Term) -> Term:
    """A term less the part of the residue that has been carried."""
    return IfCarrying(term - Part("total", _RESIDUE), term)
