"""Running a function on symbolic arguments, to get a fusion and the calls that it holds for."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.errors import DefinitionError
from fusersym.ir import Fusion, Scalar, Tensor
from fusersym.ir.substitution import substitute_in_fusion
from fusersym.ops import Trace, as_tensor
from fusersym.ops.host import size_value
from fusersym.runtime.arguments import Group, Outline, Static, Symbolic, as_group
from fusersym.runtime.layout import Layout
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.numbers import Calculator
from fusersym.runtime.placement import Constant
from fusersym.symbolic import Expr, equal, symbol

_SIZE_NAMES = "MNKLPQRSTUVW"


def trace_key(outline: Outline) -> Hashable:
    """What a trace takes for granted of an argument, before it has asked anything."""
    if isinstance(outline, Group):
        return outline._replace(items=tuple(map(trace_key, outline.items)))
    if not isinstance(outline, tuple):
        return outline
    layout = layout_of(outline)
    return layout.dtype, tuple(min(size, 2) for size in layout.shape), layout.contiguity


class Traced:
    """One run of a function, on arguments with these names, outlines and numbers."""

    def __init__(
        self,
        call: Callable[[list[Any]], Any],
        names: Sequence[str],
        outlines: Sequence[Outline],
        numbers: Sequence[Any],
    ) -> None:
        trace, values = Trace(), iter(numbers)
        outputs: list[Tensor] = []
        try:
            pairs = zip(names, outlines, strict=True)
            result = call([_symbolic(trace, name, outline, values) for name, outline in pairs])
            self._structure = _structure(result, trace, outputs)
        finally:
            trace.finished = True
        if not outputs:
            raise DefinitionError("A fused function must return an array, or several.")

        self.fusion = _tidied(Fusion(trace.inputs, outputs, facts=trace.facts), trace)
        self.constants = [Constant(array) for array in trace.constants.values()]
        self._tensors = [x for x in trace.inputs if isinstance(x, Tensor)]
        self._scalars = [x for x in trace.inputs if isinstance(x, Scalar)]
        self._facts = [
            *itertools.starmap(equal, trace.aliases.items()),
            *dict.fromkeys(trace.facts),
        ]
        self._guards = list({(id(g.scalar), g.question): g for g in trace.guards}.values())

    def conditions(self, layouts: Sequence[Layout]) -> Callable[[list[Any]], bool] | None:
        """The test that a call's numbers must pass, or None if its sizes already fail."""
        shapes = [x.shape for x in (*layouts, *(c.layout for c in self.constants))]
        sizes = {
            extent: size
            for tensor, shape in zip(self._tensors, shapes, strict=True)
            for extent, size in zip(tensor.extents, shape, strict=True)
        }
        if not all(size_value(fact, sizes) for fact in self._facts):
            return None
        # One at a time and in order, as one may protect the next from a division by zero.
        tests = [(Calculator(self._scalars, [g.scalar], sizes), g) for g in self._guards]

        def passes(numbers: list[Any]) -> bool:
            for calculate, guard in tests:
                if guard.question(calculate(numbers)[0]) != guard.answer:
                    return False
            return True

        return passes

    def result(self, outputs: list[Any]) -> Any:
        """The arrays, in the structure that the function returned."""
        return outputs[0] if self._structure is Tensor else _filled(self._structure, iter(outputs))


def _symbolic(trace: Trace, name: str, outline: Outline, numbers: Iterator[Any]) -> Any:
    if isinstance(outline, Static):
        return outline.value
    if isinstance(outline, Group):
        labels = outline.keys or range(len(outline.items))
        items = zip(labels, outline.items, strict=True)
        return outline.rebuild([_symbolic(trace, f"{name}_{k}", x, numbers) for k, x in items])
    if isinstance(outline, type):
        return trace.scalar(name, next(numbers))
    layout = layout_of(outline)
    return trace.tensor(name, layout.shape, layout.dtype, layout.contiguity)


def _structure(value: Any, trace: Trace, outputs: list[Tensor]) -> Any:
    """The returned value with the class Tensor in the place of each output."""
    if value is None:
        return None
    group = Group(list, (), tuple(value)) if isinstance(value, list) else as_group(value)
    if group:
        return group._replace(items=tuple(_structure(x, trace, outputs) for x in group.items))
    if not isinstance(value, Symbolic | int | float | np.generic | np.ndarray):
        raise DefinitionError(f"A fused function must return arrays, not {value!r}.")
    outputs.append(as_tensor(value, trace))
    return Tensor


def _filled(structure: Any, outputs: Iterator[Any]) -> Any:
    if isinstance(structure, Group):
        return structure.rebuild([_filled(item, outputs) for item in structure.items])
    return None if structure is None else next(outputs)


def _tidied(draft: Fusion, trace: Trace) -> Fusion:
    """The fusion with one short name for each distinct size, and no more need of its trace."""
    distinct = [size for size in trace.sizes if size not in trace.aliases]
    taken = {x.name for x in draft.inputs}
    letters = "N" if len(distinct) == 1 else _SIZE_NAMES
    names = itertools.chain(letters, (f"N{n}" for n in itertools.count(1)))
    free = (symbol(name) for name in names if name not in taken)
    renamed: dict[Symbol, Expr] = dict(zip(distinct, free, strict=False))
    renamed |= {size: alias.xreplace(renamed) for size, alias in trace.aliases.items()}
    fusion = substitute_in_fusion(draft, {**renamed, trace: None})
    for tensor, name in fusion.names.items():
        tensor.named(name)
    return fusion
