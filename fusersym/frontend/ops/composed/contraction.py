"""The one way in which two tensors are multiplied and summed over the axes that they share."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import Mul

from fusersym.frontend.ops import library
from fusersym.frontend.ops.composed.common import cast, same_length
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.kinds import BOOL
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.views import with_new_axes
from fusersym.ir import DType
from fusersym.symbolic import Expr

Labels = Sequence[Hashable]


class Term(NamedTuple):
    """A tensor, with a different label for each of its axes."""

    tensor: Any
    labels: Labels

    @property
    def sizes(self) -> dict[Hashable, Expr]:
        return dict(zip(self.labels, self.tensor.extents, strict=True))


def arranged(x: Any, labels: Labels, wanted: Labels) -> Any:
    """A view with its axes in the order of ``wanted``, and one of size 1 for each that it lacks."""
    order = [labels.index(label) for label in wanted if label in labels]
    x = x if order == sorted(order) else np.transpose(x, order)
    return x if len(order) == len(wanted) else with_new_axes(x, [k not in labels for k in wanted])


def summed(term: Term, kept: Labels, dtype: DType) -> Term:
    """The sum over all other axes, in a dtype that does not widen. Booleans add up by ``or``."""
    axes = tuple(k for k, label in enumerate(term.labels) if label not in kept)
    if not axes:
        return term
    ufunc = np.logical_or if dtype == BOOL else np.add
    return Term(ufunc.reduce(term.tensor, axes, dtype), [k for k in term.labels if k in kept])


def unstretched(terms: Sequence[Term], function: str) -> list[Term]:
    """The terms without their axes of size 1 that stretch. All others of a label must agree."""
    first: dict[Hashable, Term] = {}
    for term in terms:
        for label in (k for k, size in term.sizes.items() if size != 1):
            other = first.setdefault(label, term)
            places = other.labels.index(label), term.labels.index(label)
            same_length(other.tensor, term.tensor, function, *places)
    found = []
    for x, labels in terms:
        ones = tuple(k for k, label in enumerate(labels) if x.extents[k] == 1 and label in first)
        rest = [label for k, label in enumerate(labels) if k not in ones]
        found.append(Term(np.squeeze(x, ones) if ones else x, rest))
    return found


def contract(a: Term, b: Term, result: Labels, dtype: DType, function: str) -> Any:
    """The products of elements whose labels agree, summed over the labels that ``result`` lacks."""
    a, b = unstretched([a, b], function)
    a, b = summed(a, [*b.labels, *result], dtype), summed(b, [*a.labels, *result], dtype)
    inner = [k for k in a.labels if k not in result]
    batch = [k for k in result if k in a.labels and k in b.labels]
    left, right = [k for k in result if k not in b.labels], [k for k in result if k not in a.labels]
    sizes, sizing = b.sizes | a.sizes, Sizing(a.tensor, b.tensor)
    count, m, n, k = (Mul(*(sizes[x] for x in group)) for group in (batch, left, right, inner))
    if inner and library.wants_library(dtype, count, m, n, k, sizing):
        first = _reshaped(
            arranged(cast(a.tensor, dtype), a.labels, batch + left + inner), count, m, k
        )
        second = _reshaped(
            arranged(cast(b.tensor, dtype), b.labels, batch + inner + right), count, k, n
        )
        product, labels = library.library_product(first, second), batch + left + right
        return arranged(_reshaped(product, *(sizes[x] for x in labels)), labels, result)
    # Each summed axis goes where the larger operand has it, so that few transposes are needed.
    loops, model = list(result), max(a.labels, b.labels, key=len)
    for place, label in enumerate(model):
        if label in inner:
            loops.insert(loops.index(model[place - 1]) + 1 if place else 0, label)
    factors = [arranged(x, labels, loops) for x, labels in (a, b)]
    products = elementwise(
        "logical_and" if dtype == BOOL else "multiply", factors, [dtype] * 2, dtype
    )
    return summed(Term(products, loops), result, dtype).tensor


def _reshaped(x: Any, *shape: Expr) -> Any:
    return x if x.extents == shape else np.reshape(x, shape)
