"""Einstein's summation, as contractions of two tensors at a time."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import promoted, same_length, tensors
from fusersym.frontend.ops.composed.contraction import Labels, Term, contract, summed, unstretched
from fusersym.frontend.ops.kinds import supported
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import listed, whole
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import DType

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: What a size with no value yet is taken to be, when the order of contractions is chosen.
_TYPICAL = 1000


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    """The order of contractions is always chosen here, whatever ``optimize`` is."""
    text, values = (
        (operands[0], operands[1:]) if isinstance(operands[0], str) else _as_text(operands)
    )
    inputs, arrow, output = text.replace(" ", "").partition("->")
    arrays = tensors(*values)
    if len(words := inputs.split(",")) != len(arrays):
        raise DefinitionError(
            f"np.einsum({text!r}) needs {len(words)} operands, not {len(arrays)}."
        )
    labels = [_labels(word, x.ndim) for word, x in zip(words, arrays, strict=True)]
    counts = Counter(label for row in labels for label in row)
    dots = sum(isinstance(label, int) for label in counts)
    if not arrow:
        output = "..." + "".join(k for k in _LETTERS if counts[k] == 1)
    result = _labels(output, len(output.replace("...", "")) + dots)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise DefinitionError(f"Each output letter of {text!r} must be an input's, and come once.")
    wanted = promoted(*arrays) if dtype is None else supported(dtype)
    if bad := [x.dtype for x in arrays if not np.can_cast(x.dtype, wanted, casting)]:
        raise DefinitionError(f"Cannot cast {bad[0]} to {wanted} under {casting!r}. Use astype.")
    terms = [_without_repeats(x, row) for x, row in zip(arrays, labels, strict=True)]
    if terms[1:]:
        return chained(terms, result, wanted, "einsum")
    x, left = summed(terms[0], result, wanted)  # with nothing to sum it is a view, of any dtype
    return np.transpose(x, [left.index(k) for k in result]) if result else x


def _as_text(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands of ``einsum(a, [0, 1], b, [1, 2], [0, 2])``."""

    def word(numbers: Any) -> str:
        if any(k is not ... and not 0 <= whole(k) < len(_LETTERS) for k in listed(numbers)):
            raise DefinitionError(
                f"The subscripts of np.einsum run from 0 to 51, unlike {numbers}."
            )
        return "".join("..." if k is ... else _LETTERS[k] for k in listed(numbers))

    text = ",".join(map(word, operands[1::2]))
    return text + (f"->{word(operands[-1])}" if len(operands) % 2 else ""), operands[:-1:2]


def _labels(word: str, rank: int) -> Labels:
    """A label for each axis. Those of the ellipsis count back from its end, so they broadcast."""
    before, dots, after = word.partition("...")
    spare = rank - len(before + after)
    if not set(before + after) <= set(_LETTERS) or spare < 0 or (spare and not dots):
        raise DefinitionError(
            f"The subscripts {word!r} do not fit {rank} axes. Give each a letter, or use ... too."
        )
    return [*before, *range(-spare, 0), *after]


def _without_repeats(x: Any, labels: Labels) -> Term:
    """Axes with one label become their diagonal."""
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            same_length(x, x, "einsum", first, second)
            rest = [k for place, k in enumerate(labels) if place not in (first, second)]
            return _without_repeats(np.diagonal(x, 0, first, second), [*rest, label])
    return Term(x, labels)


def chained(terms: Sequence[Term], result: Labels, dtype: DType, function: str) -> Any:
    """Contract the cheapest pair first. Any order is right, so the sizes are only looked at."""
    terms, trace = unstretched(terms, function), trace_of(*(x for x, _ in terms))
    sizes = {
        label: trace.peek(n) if trace else int(n) if n.is_Integer else _TYPICAL
        for term in terms
        for label, n in term.sizes.items()
    }

    def kept(pair: Sequence[int]) -> Labels:
        needed = {*result, *(k for n, x in enumerate(terms) if n not in pair for k in x.labels)}
        return [k for k in dict.fromkeys(k for n in pair for k in terms[n].labels) if k in needed]

    def cost(pair: Sequence[int]) -> tuple[bool, int, int]:
        a, b = (set(terms[n].labels) for n in pair)
        is_outer = bool(a and b and not a & b)
        return is_outer, math.prod(sizes[k] for k in a | b), math.prod(sizes[k] for k in kept(pair))

    while len(terms) > 2:
        i, j = pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        labels = kept(pair)
        terms[i] = Term(contract(terms[i], terms[j], labels, dtype, function), labels)
        del terms[j]
    return contract(terms[0], terms[1], result, dtype, function)
