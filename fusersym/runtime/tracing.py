"""Running a function on symbolic arguments, to get a fusion and the calls that it holds for."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sympy import Symbol

from fusersym.errors import DefinitionError, FusersymError
from fusersym.ir import Fusion, Scalar, Tensor
from fusersym.ir.facts import strongest
from fusersym.ir.limits import NESTING
from fusersym.ir.substitution import substitute_in_fusion
from fusersym.ops import Trace, as_tensor
from fusersym.ops.byte_order import in_order, make_native
from fusersym.ops.host import size_value
from fusersym.ops.trace import Guard
from fusersym.runtime.arguments import Group, Outline, Static, Symbolic, as_group
from fusersym.runtime.layout import Layout
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.numbers import Calculator
from fusersym.runtime.placement import Constant
from fusersym.symbolic import equal, symbol

_SIZE_NAMES = "MNKLPQRSTUVW"

Test = Callable[[list[Any]], bool]
Result = Callable[[list[Any]], Any]


class Match(NamedTuple):
    """The sizes of a call, and what other numbers must pass to run in the same way, if anything."""

    sizes: dict[Symbol, int]
    test: Test | None


def trace_key(outline: Outline) -> Hashable:
    """What a trace takes for granted of an argument, before it has asked anything."""
    if isinstance(outline, Group):
        return outline._replace(items=tuple(map(trace_key, outline.items)))
    if not isinstance(outline, tuple):
        return outline
    layout = layout_of(outline)
    return layout.own_dtype, tuple(min(size, 2) for size in layout.shape), layout.contiguity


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
            structure = _structure(result, trace, outputs)
        finally:
            trace.finished = True
        if not outputs:
            raise DefinitionError("A fused function must return an array, or several.")

        #: Puts the outputs in the structure that the function returned.
        self.result: Result = (
            itemgetter(0) if structure is Tensor else lambda ys: _filled(structure, iter(ys))
        )
        if swapped := {k: y.dtype for k, y in enumerate(outputs) if not y.dtype.isnative}:
            arrange = self.result
            self.result = lambda ys: arrange(in_order(ys, swapped))
        make_native([*trace.inputs, *outputs])
        facts = strongest(fact.xreplace(trace.aliases) for fact in trace.facts)
        draft = Fusion(trace.inputs, outputs, facts=facts)
        self._names = _short_names(draft, trace)
        self.fusion = _tidied(draft, trace, self._names)
        self.constants = [Constant(array) for array in trace.constants.values()]
        self._tensors = [x for x in trace.inputs if isinstance(x, Tensor)]
        self._scalars = [x for x in trace.inputs if isinstance(x, Scalar)]
        self._facts = [*itertools.starmap(equal, trace.aliases.items()), *facts]
        self._guards = list({(id(g.scalar), g.question): g for g in trace.guards}.values())

    def match(self, layouts: Sequence[Layout], numbers: list[Any]) -> Match | None:
        """How a call's arguments fit this trace, if they do."""
        shapes = [x.shape for x in (*layouts, *(c.layout for c in self.constants))]
        sizes = {
            extent: size
            for tensor, shape in zip(self._tensors, shapes, strict=True)
            for extent, size in zip(tensor.extents, shape, strict=True)
        }
        tests = []
        try:
            for guard in self._guards:  # in order, as one may protect the next from an error
                calculate = Calculator(self._scalars, [guard.scalar], sizes)
                [value] = calculate(numbers)
                if guard.question(value) != guard.answer:
                    return None
                if guard.size is not None:
                    sizes[guard.size] = abs(int(value))
                    guard = Guard(guard.scalar, int, int(value))
                tests.append((calculate, guard))
            if not all(size_value(fact, sizes) for fact in self._facts):
                return None
        except FusersymError:  # such as a division by zero, which these sizes may never reach
            return None

        def passes(numbers: list[Any]) -> bool:
            for calculate, guard in tests:
                if guard.question(calculate(numbers)[0]) != guard.answer:
                    return False
            return True

        named = {name: sizes[size] for size, name in self._names.items()}
        return Match(named, passes if tests else None)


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
    return trace.tensor(name, layout.shape, layout.own_dtype, layout.contiguity)


def _structure(value: Any, trace: Trace, outputs: list[Tensor], depth: int = 1) -> Any:
    """The returned value with the class Tensor in the place of each output."""
    if value is None:
        return None
    group = Group(list, (), tuple(value)) if isinstance(value, list) else as_group(value)
    if group:
        NESTING.check(depth)
        items = (_structure(x, trace, outputs, depth + 1) for x in group.items)
        return group._replace(items=tuple(items))
    if not isinstance(value, Symbolic | int | float | np.generic | np.ndarray):
        raise DefinitionError(f"A fused function must return arrays, not {value!r}.")
    outputs.append(as_tensor(value, trace))
    return Tensor


def _filled(structure: Any, outputs: Iterator[Any]) -> Any:
    if isinstance(structure, Group):
        return structure.rebuild([_filled(item, outputs) for item in structure.items])
    return None if structure is None else next(outputs)


def _short_names(draft: Fusion, trace: Trace) -> dict[Symbol, Symbol]:
    """One name for each distinct size."""
    distinct = [size for size in trace.sizes if size not in trace.aliases]
    taken = {x.name for x in draft.inputs}
    letters = "N" if len(distinct) == 1 else _SIZE_NAMES
    names = itertools.chain(letters, (f"N{n}" for n in itertools.count(1)))
    free = (symbol(name) for name in names if name not in taken)
    return dict(zip(distinct, free, strict=False))


def _tidied(draft: Fusion, trace: Trace, names: dict[Symbol, Symbol]) -> Fusion:
    """The fusion under those names, with no more need of its trace."""
    aliases = {size: alias.xreplace(names) for size, alias in trace.aliases.items()}
    fusion = substitute_in_fusion(draft, {**names, **aliases, trace: None})
    for tensor, name in fusion.names.items():
        tensor.named(name)
    return fusion
