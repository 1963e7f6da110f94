"""What an index map is made of: a problem, the names of its outputs, and its inputs."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Symbol

from fusersym.errors import FormulaError
from fusersym.explain.layouts import CuteLayout
from fusersym.maps.properties import Properties
from fusersym.proving.domain import Domain, holding
from fusersym.proving.setting import Setting
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    Size,
    evaluate,
    formula,
    less,
    matched_by_name,
    symbol,
    to_expr,
)
from fusersym.symbolic.bridge import symbols_in, write_condition
from fusersym.symbolic.functions import Select
from fusersym.symbolic.limits import brief
from fusersym.symbolic.names import split_names, unused_names
from fusersym.symbolic.partial import total
from fusersym.symbolic.reading.code import Reading
from fusersym.symbolic.reading.languages import stated_or_c
from fusersym.symbolic.simplifier.context import Range
from fusersym.symbolic.simplifier.problem import Problem, state

_ASSIGNS = re.compile(r"(?<![<>=!])=(?!=)|<<=|>>=")
_WHERE = re.compile(r"[\w)] where \w+ *=")


def as_number(x: Expr | Condition) -> Expr:
    return x if isinstance(x, sympy.Expr) else Select(x, 1, 0)


class Definition:
    """`posed` makes the problem. It is kept, since extents may bring in further names."""

    def __init__(
        self,
        posed: Callable[..., Problem],
        names: Sequence[str] | None = None,
        inputs: Sequence[Symbol] | None = None,
    ) -> None:
        self.posed, self.problem = posed, posed()
        self.reading = self.problem.reading
        self.exact = [as_number(x) for _, x in self.reading.outputs]
        """The outputs as the code computes them, with any wrapping."""
        if names is not None and len(names) != len(self.exact):
            raise FormulaError(f"There are {len(self.exact)} formulas, but {len(names)} names.")
        self.names = tuple(names or self._own_names())
        ranged = [i for i, ends in self.problem.ranges.items() if ends != (None, None)]
        self.inputs = ranged if inputs is None else list(inputs)

    def _own_names(self) -> Iterator[str]:
        """A formula that has none is called ``y``, or ``y1``, ``y2`` and so on."""
        own = [name for name, _ in self.reading.outputs]
        taken = {
            *filter(None, own),
            *(s.name for s in Domain(self.problem.context, *self.exact).names),
        }
        fresh = unused_names("y", taken, bare=len(own) == 1)
        return (name if name and own.count(name) == 1 else next(fresh) for name in own)

    @functools.cached_property
    def properties(self) -> Properties:
        return Properties(Setting(self.problem), self.inputs, self.names)

    @functools.cached_property
    def formulas(self) -> list[Expr]:
        setting = self.properties.setting
        return [setting.context.simplify(as_number(x)) for x in setting.unwrapped]

    def values(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        """The outputs at a point. What concerns only the names that are given is checked."""

        def is_given(x: Expr | Condition) -> bool:
            return all(s.name in given for s in symbols_in(x))

        def fails(condition: Condition) -> bool:
            return is_given(condition) and not np.all(evaluate(condition, **given))

        for premise in self.properties.domain.premises:
            if fails(holding(premise)):
                raise FormulaError(f"The map is defined only where {formula(premise, named=True)}.")
        for need in sorted(self.reading.needs, key=lambda x: (x.at, x.fault)):
            if fails(write_condition(total(need.condition))):
                raise FormulaError(f"At these values, {need.fault}.")
        formulas = self.exact if all(map(is_given, self.exact)) else self.formulas
        return tuple(evaluate(x, **given) for x in formulas)

    def with_extents(self, extents: Sequence[Any]) -> tuple[Properties, list[Expr]]:
        """The extents as formulas, and properties that know their names."""
        if len(extents) == 1 and isinstance(extents[0], list | tuple):
            extents = extents[0]
        if len(extents) != len(self.names):
            raise FormulaError(f"Give one extent for each output: {', '.join(self.names)}.")
        bounds, properties = [self.reading.inlined(to_expr(x)) for x in extents], self.properties
        if {s.name for s in symbols_in(*bounds)} - {s.name for s in properties.domain.names}:
            properties = Properties(Setting(self.posed(mentioned=bounds)), self.inputs, self.names)
        bounds = [matched_by_name(x, properties.domain.names) for x in bounds]
        if varying := [s.name for s in symbols_in(*bounds) if s in self.inputs]:
            raise FormulaError(f"An extent cannot depend on the input {varying[0]}. Use fs.prove.")
        return properties, [properties.outer.simplify(properties.setting.total(x)) for x in bounds]


def define(
    code: Any, ranges: Any, facts: Any, outputs: str | Sequence[str] | None, language: str | None
) -> Definition:
    """From the arguments of ``fs.index_map``."""
    names = None
    if outputs is not None:
        names = tuple(split_names(outputs) if isinstance(outputs, str) else map(str, outputs))
        if not names or len(set(names)) < len(names):
            raise FormulaError(
                f"Name each output once, as in ['row', 'col'], not {brief(outputs)}."
            )
    if isinstance(code, CuteLayout):  # Ranges, if there are any, name its modes.
        ranges = ranges or {f"i{k}": (0, extent) for k, extent in enumerate(code._extents)}
        code = code(*(Size(symbol(name) if isinstance(name, str) else name) for name in ranges))
    if not (parts := list(code) if isinstance(code, list | tuple) else [code]):
        raise FormulaError("An index map needs at least one formula.")
    ranges = dict(ranges) if isinstance(ranges, Mapping) else ranges
    facts = facts if isinstance(facts, str) or not isinstance(facts, Iterable) else list(facts)
    posed = functools.partial(state, parts, ranges, facts, language=stated_or_c(language, *parts))
    if isinstance(code, str) and _ASSIGNS.search(code) and not _WHERE.search(code):
        return Definition(functools.partial(posed, outputs=names))
    return Definition(posed, names)


def derived(
    reading: Reading, ranges: Mapping[Symbol, Range], context: Context, guards: Iterable[Condition]
) -> Definition:
    """A map with these inputs, which knows of the other names just what the context does."""
    ends = (x for pair in ranges.values() for x in pair if x is not None)
    sizes = Domain(context, *(x for _, x in reading.outputs), *ends).sizes
    facts = [*context.facts, *guards, *(less(0, s) for s in sizes if s not in ranges)]
    posed = functools.partial(state, [reading], {**ranges, **context.ranges}, facts)
    return Definition(posed, inputs=list(ranges))
