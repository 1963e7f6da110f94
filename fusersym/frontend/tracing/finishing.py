"""From a trace that has ended to its fusion, with one short name for each distinct size."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sympy import Symbol

from fusersym.frontend.ops.trace import Trace
from fusersym.ir import Fusion, Put, Scalar, Source, Tensor
from fusersym.ir.facts import strongest
from fusersym.ir.fusion import like
from fusersym.ir.operations import define
from fusersym.ir.remap import coordinates
from fusersym.ir.substitution import substitute_in_fusion
from fusersym.symbolic import Condition, symbol

_SIZE_NAMES = "MNKLPQRSTUVW"


class Finished(NamedTuple):
    """``facts`` are in the trace's own sizes, and ``names`` has the fusion's for those."""

    fusion: Fusion
    facts: tuple[Condition, ...]
    names: dict[Symbol, Symbol]


def finish(trace: Trace, inputs: Sequence[Tensor | Scalar], outputs: Sequence[Tensor]) -> Finished:
    """The fusion has no more need of its trace."""
    facts = strongest(fact.xreplace(trace.aliases) for fact in trace.facts)
    draft = Fusion(inputs, outputs, facts=facts)
    names = _short_names(draft, trace)
    aliases = {size: alias.xreplace(names) for size, alias in trace.aliases.items()}
    fusion = substitute_in_fusion(draft, {**names, **aliases, trace: None})
    for tensor, name in fusion.names.items():
        tensor.named(name)
    return Finished(fusion, facts, names)


def put(argument: Tensor, value: Tensor) -> Tensor:
    """The output that stands for an argument's getting its last value."""
    here, output = tuple(coordinates(value.extents)), like(value)
    define(Put((output,), (value,), "put", (Source(here),), target=argument, place=here))
    return output


def _short_names(draft: Fusion, trace: Trace) -> dict[Symbol, Symbol]:
    distinct = [size for size in trace.sizes if size not in trace.aliases]
    taken = {*draft.names.values(), *(x.name for x in draft.inputs)}
    letters = "N" if len(distinct) == 1 else _SIZE_NAMES
    names = itertools.chain(letters, (f"N{n}" for n in itertools.count(1)))
    free = (symbol(name) for name in names if name not in taken)
    return dict(zip(distinct, free, strict=False))
