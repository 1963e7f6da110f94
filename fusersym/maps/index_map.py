"""``fs.index_map``, and what it returns."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import sympy
from sympy import Symbol

from fusersym.errors import FormulaError, FusersymError
from fusersym.explain import Picture, Report
from fusersym.explain.layouts import CuteLayout
from fusersym.explain.report import Table, joined
from fusersym.explain.traffic import Traffic
from fusersym.maps import views
from fusersym.maps.properties import Properties, replacing
from fusersym.proving.decide import decide
from fusersym.proving.domain import Domain, Point, holding
from fusersym.proving.setting import Setting
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    Size,
    all_of,
    equal,
    evaluate,
    formula,
    less,
    matched_by_name,
    negate,
    symbol,
    to_expr,
)
from fusersym.symbolic.bridge import read, substituted, symbols_in, write_condition
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.functions import Select
from fusersym.symbolic.limits import brief
from fusersym.symbolic.names import split_names, unused_names
from fusersym.symbolic.partial import total
from fusersym.symbolic.reading.code import Reading
from fusersym.symbolic.reading.languages import checked_language, stated_or_c
from fusersym.symbolic.simplifier.context import Range
from fusersym.symbolic.simplifier.problem import Problem, state
from fusersym.symbolic.styles import written
from fusersym.symbolic.terms import walk
from fusersym.verify.report import Verification


def index_map(
    code: Any,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
    *,
    outputs: str | Sequence[str] | None = None,
    language: str | None = None,
) -> "IndexMap":
    """The map from the names that have `ranges` to the `outputs` of some code.

    `code` is statements, a formula, a list of formulas or a `CuteLayout`. The output of statements
    is by default the last name that they assign. Of formulas, `outputs` gives the names.

    >>> index_map("row = i / N; col = i % N;", {"i": (0, "M*N")}, outputs="col row").inverse().formulas
    {'i': N*row + col}
    """
    names = (
        None
        if outputs is None
        else tuple(split_names(outputs) if isinstance(outputs, str) else map(str, outputs))
    )
    if names is not None and (not names or len(set(names)) < len(names)):
        raise FormulaError(
            f"Name each output once, as in outputs=['row', 'col'], not {brief(outputs)}."
        )
    if isinstance(code, CuteLayout):
        code, ranges = _from_layout(code, ranges)
    parts = list(code) if isinstance(code, list | tuple) else [code]
    if not parts:
        raise FormulaError("An index map needs at least one formula.")
    given = facts if isinstance(facts, str) or not isinstance(facts, Iterable) else list(facts)
    is_code = isinstance(code, str) and names is not None and _assigns(code)
    posed = functools.partial(
        state,
        parts,
        dict(ranges) if isinstance(ranges, Mapping) else ranges,
        given,
        language=stated_or_c(language, *parts),
        outputs=names if is_code else None,
    )
    return IndexMap(posed, None if is_code else names)


def _assigns(text: str) -> bool:
    return re.search(r"(?<![<>=!])=(?!=)|<<=|>>=", text) is not None and not re.search(
        r"\swhere\s", text
    )


def _from_layout(
    layout: CuteLayout, ranges: Mapping[Any, Any] | None
) -> tuple[Expr, Mapping[Any, Any]]:
    """Ranges, if there are any, name the modes."""
    extents = layout._extents
    ranges = ranges or {f"i{k}": (0, extent) for k, extent in enumerate(extents)}
    names = (symbol(name) if isinstance(name, str) else name for name in ranges)
    return to_expr(layout(*map(Size, names))), ranges


def map_of(
    reading: Reading, ranges: Mapping[Symbol, Range], context: Context, guards: Iterable[Condition]
) -> "IndexMap":
    """A map with these inputs, which knows of the other names what the context does."""
    sizes = Domain(
        context,
        *(x for _, x in reading.outputs),
        *(x for ends in ranges.values() for x in ends if x is not None),
    ).sizes
    facts = [
        *context.facts,
        *guards,
        *(less(0, s) for s in sizes if s not in ranges),
    ]
    return IndexMap(
        functools.partial(state, [reading], {**ranges, **context.ranges}, facts),
        inputs=list(ranges),
    )


class IndexMap:
    """A function from some ranged names, its inputs, to integers. It may also have sizes."""

    def __init__(
        self,
        posed: Callable[..., Problem],
        names: Sequence[str] | None = None,
        inputs: Sequence[Symbol] | None = None,
        threads: Sequence[str] = (),
    ) -> None:
        self._posed, self._threads = posed, threads
        self._undoes: IndexMap | None = None
        self._problem = problem = posed()
        outputs = problem.reading.outputs
        if names is not None and len(names) != len(outputs):
            raise FormulaError(
                f"There are {len(outputs)} formulas, but outputs has {len(names)} names."
            )
        taken = {s.name for s in Domain(problem.context, *(x for _, x in outputs)).names}
        fresh = unused_names(
            "y", taken | {name for name, _ in outputs if name}, bare=len(outputs) == 1
        )
        own = [name if [n for n, _ in outputs].count(name) == 1 else None for name, _ in outputs]
        self._names = tuple(names or (name or next(fresh) for name in own))
        self._inputs = list(
            inputs
            if inputs is not None
            else (i for i, ends in problem.ranges.items() if ends != (None, None))
        )

    @functools.cached_property
    def _properties(self) -> Properties:
        return Properties(Setting(self._problem), self._inputs, self._names)

    @property
    def ranges(self) -> dict[str, Range]:
        """The half-open range of each input."""

        def tidy(end: Expr | None) -> Expr | None:
            is_fixed = end is not None and end.free_symbols.isdisjoint(self._inputs)
            return self._properties.outer.simplify(end) if is_fixed else end

        ends = map(self._problem.ranges.__getitem__, self._inputs)
        return {i.name: (tidy(a), tidy(b)) for i, (a, b) in zip(self._inputs, ends, strict=True)}

    @functools.cached_property
    def _formulas(self) -> list[Expr]:
        return [self._properties.context.simplify(x) for x in self._properties.formulas]

    @property
    def formulas(self) -> dict[str, Expr]:
        """The simplified outputs, by name."""
        return dict(zip(self._names, self._formulas, strict=True))

    def __call__(self, /, **values: Any) -> tuple[Any, ...]:
        """The outputs at one point, or at arrays of points. Names that it lacks are ignored."""

        def is_given(x: Expr | Condition) -> bool:
            return all(s.name in values for s in symbols_in(x))

        for premise in filter(is_given, self._properties.domain.premises):
            if not np.all(evaluate(holding(premise), **values)):
                raise FormulaError(f"The map is defined only where {formula(premise, named=True)}.")
        reading = self._problem.reading
        for need in sorted(reading.needs, key=lambda x: x.fault):
            if is_given(x := write_condition(total(need.condition))) and not np.all(
                evaluate(x, **values)
            ):
                raise FormulaError(f"At these values, {need.fault}.")
        exact = [x if isinstance(x, Expr) else Select(x, 1, 0) for _, x in reading.outputs]
        return tuple(
            evaluate(x, **values) for x in (exact if all(map(is_given, exact)) else self._formulas)
        )

    # Proofs.

    def within(self, *extents: Any) -> Verification:
        """That each output is at least 0, and less than its extent."""
        properties, bounds = self._with_extents(extents)
        return properties.setting.verification(properties.within(bounds), *bounds)

    def injective(self) -> Verification:
        """That no two points have the same outputs. A counterexample primes the second's names."""
        return self._properties.setting.verification([self._properties.injective])

    def bijective(self, *extents: Any) -> Verification:
        """That each index within the extents is the output of exactly one point."""
        properties, bounds = self._with_extents(extents)
        claims = list(properties.within(bounds))
        if all(claim.status != "refuted" for claim in claims):
            claims.append(properties.injective)
        if all(claim.status != "refuted" for claim in claims):
            claims.append(properties.onto(bounds, all(x.status == "proved" for x in claims)))
        return properties.setting.verification(claims, *bounds)

    def _with_extents(self, extents: Sequence[Any]) -> tuple[Properties, list[Expr]]:
        if len(extents) == 1 and isinstance(extents[0], list | tuple):
            extents = extents[0]
        if len(extents) != len(self._names):
            raise FormulaError(
                f"Give one extent for each output, {', '.join(self._names)}; there are {len(extents)}."
            )
        bounds = [self._problem.reading.inlined(to_expr(x)) for x in extents]
        properties = self._properties
        if {s.name for s in symbols_in(*bounds)} - {s.name for s in properties.domain.names}:
            problem = self._posed(mentioned=bounds)
            properties = Properties(Setting(problem), self._inputs, self._names)
        bounds = [matched_by_name(x, properties.domain.names) for x in bounds]
        if varying := {*symbols_in(*bounds)} & {*self._inputs}:
            raise FormulaError(
                f"An extent cannot depend on the input {varying.pop().name}. Use fs.prove."
            )
        return properties, [properties.outer.simplify(properties.setting.total(x)) for x in bounds]

    def equals(self, other: Any) -> Verification:
        """That two maps have the same points and outputs. Code is read with this map's ranges.

        Inputs, and outputs, are paired by name if both have the same names, and else in order.
        """
        if not isinstance(other, IndexMap):
            other = index_map(other, self.ranges, self._properties.context.facts)
        order = _paired(other._names, self._names, "outputs")
        names = _paired([i.name for i in other._inputs], [i.name for i in self._inputs], "inputs")
        theirs, conditions = other._applied([self._inputs[n] for n in names], self)
        both = self._sharing(other, _side_by_side(self._problem.reading, theirs))._properties
        setting, count = both.setting, len(self._names)
        ours = both.formulas[:count]
        pairs = [
            (self._names[n], ours[n], x) for n, x in zip(order, both.formulas[count:], strict=True)
        ]

        def fault(point: Point) -> str:
            values = ((name, value_of(a, point), value_of(b, point)) for name, a, b in pairs)
            return next(
                f"{name} is {a} in one and {b} in the other" for name, a, b in values if a != b
            )

        inside = all_of(*map(holding, conditions))
        same = all_of(*(equal(a, b) for _, a, b in pairs))
        claims = [setting.judge("the outputs are equal", any_of(negate(inside), same), fault)]
        free = dict.fromkeys(self._inputs, (None, None))
        verdict = decide(inside, both.context)
        if verdict.status == "proved":
            context = Context({**both.outer.ranges, **free}, (*both.outer.facts, *conditions))
            verdict = decide(all_of(*map(holding, both.conditions)), context)
        claims.append(
            setting.claim("the maps have the same points", verdict, lambda _: "only one is defined")
        )
        return setting.verification(claims)

    # Other maps.

    def inverse(self) -> "IndexMap":
        """The map from the outputs back to the inputs, once it is proved to undo this one.

        Its points are the outputs that this map gives.
        """
        properties = self._properties
        if (proof := self.injective()).status == "refuted":
            raise FormulaError(f"This map has no inverse. {proof}")
        if properties.inverse is None or not proof.ok or not self._inputs:
            raise FormulaError(
                f"No formula was found that undoes this map for all sizes. Try constant sizes, or "
                f"prove a formula of your own with then() and equals(). {proof}"
            )
        box, taken = properties.box, {s.name for s in properties.parameters}
        context = properties.over(box)
        image = sympy.true if properties.fills(box) else properties.is_image(properties.inverse)
        image = sympy.true if decide(image, context).status == "proved" else context.simplify(image)
        inputs = [symbol(next(unused_names(name, taken))) for name in self._names]
        named = functools.partial(substituted, replacements=replacing(properties.outputs, inputs))
        formulas = tuple(
            (i.name, named(x)) for i, x in zip(self._inputs, properties.inverse, strict=True)
        )
        reading = Reading(
            formulas, definitions=self._constants, language=self._problem.reading.language
        )
        inverse = map_of(
            reading, dict(zip(inputs, box, strict=True)), properties.outer, [named(image)]
        )
        inverse._undoes = self
        return inverse

    @property
    def _constants(self) -> dict[Any, Any]:
        """The names that the code defines by sizes alone. Extents may use them."""
        inputs = {read(i).atoms[0] for i in self._inputs}
        return {
            name: x
            for name, x in self._problem.reading.definitions.items()
            if inputs.isdisjoint(walk(x)) and name.source.name not in self._names
        }

    def then(self, other: "IndexMap") -> "IndexMap":
        """This map, and `other` on its outputs. Those must lie in the ranges of `other`.

        They are paired with its inputs by name if both have the same names, and else in order.
        """
        if not isinstance(other, IndexMap):
            raise FormulaError(f"Expected an index map, but got {brief(other)}. Use fs.index_map.")
        order = _paired([i.name for i in other._inputs], self._names, "outputs and inputs")
        ours = self._problem.reading
        if other._undoes is self or self._undoes is other:
            identity = tuple(zip(other._names, self._inputs, strict=True))
            return self._sharing(other, replace(ours, outputs=identity, definitions={}))
        exact = [x if isinstance(x, Expr) else Select(x, 1, 0) for _, x in ours.outputs]
        theirs, conditions = other._applied([exact[n] for n in order], self)
        both = replace(
            _side_by_side(ours, theirs), outputs=((None, all_of(*map(holding, conditions))),)
        )
        setting = self._sharing(other, both)._properties.setting
        claim = setting.judge(
            "the outputs are points of the second map",
            setting.formulas[0],
            lambda _: "they are not",
        )
        if claim.status == "refuted":
            raise FormulaError(f"These maps cannot be composed. {Verification((claim,), ())}")
        return self._sharing(other, replace(both, outputs=theirs.outputs))

    def _applied(
        self, values: Sequence[Expr], caller: "IndexMap"
    ) -> tuple[Reading, list[Condition]]:
        """The outputs at these values of the inputs, and what makes the values a point."""
        for size in self._properties.parameters:
            if size.name in caller.ranges:
                raise FormulaError(
                    f"{size.name} is an input of one map and a size of the other. Rename it."
                )
        names = replacing(self._inputs, values) | self._namesakes(caller)
        reading = self._problem.reading.renamed(names)
        outputs = tuple(zip(self._names, (x for _, x in reading.outputs), strict=True))
        return replace(reading, outputs=outputs), [
            substituted(x, names) for x in self._properties.conditions
        ]

    def _namesakes(self, other: "IndexMap") -> dict[Any, Any]:
        ours = self._properties.parameters
        return replacing(ours, [matched_by_name(s, other._properties.parameters) for s in ours])

    def _sharing(self, other: "IndexMap", reading: Reading) -> "IndexMap":
        """A map with these inputs, under what either map knows of the sizes."""
        ours, theirs = self._properties, other._properties.outer
        renamed = functools.partial(substituted, replacements=other._namesakes(self))
        free = {
            renamed(s): ends
            for s, ends in theirs.ranges.items()
            if renamed(s) not in ours.domain.names
        }
        context = Context(
            {**free, **ours.outer.ranges}, (*ours.outer.facts, *map(renamed, theirs.facts))
        )
        ranges = {i: self._problem.ranges[i] for i in self._inputs}
        return map_of(
            reading, ranges, context, (x for x in ours.context.facts if x in ours.conditions)
        )

    # At given sizes.

    def draw(self, /, **sizes: int) -> Picture:
        """The outputs at each point. Sizes that are left out get small values."""
        return views.grids(
            self._properties, views.bound_sizes(self._properties, sizes, True)
        ).picture()

    def traffic(
        self,
        memory: str,
        itemsize: int = 4,
        threads: str | Sequence[str] | None = None,
        **sizes: int,
    ) -> Traffic:
        """The sectors of ``"global"`` memory, or the conflicts of ``"shared"``, if it is an index.

        `threads` names the inputs that number a block's threads, the fastest first.
        """
        if memory not in ("global", "shared"):
            raise FormulaError(f'The memory must be "global" or "shared", not {brief(memory)}.')
        if not isinstance(itemsize, Integral) or itemsize not in (1, 2, 4, 8, 16):
            raise FormulaError(
                f"A thread moves 1, 2, 4, 8 or 16 bytes at once, not {brief(itemsize)}."
            )
        inputs = {i.name: i for i in self._inputs}
        if threads is None:
            threads = self._threads or list(inputs)[:1]
        elif isinstance(threads, str):
            threads = [threads] if threads in inputs else split_names(threads)
        if unknown := [name for name in threads if name not in inputs]:
            raise FormulaError(
                f"The map has no input called {unknown[0]}. It has {', '.join(inputs)}."
            )
        index, bound = self._index("Traffic"), views.bound_sizes(self._properties, sizes)
        return views.traffic(
            self._properties,
            index,
            bound,
            memory == "shared",
            int(itemsize),
            [inputs[x] for x in dict.fromkeys(threads)],
        )

    def layout(self, /, **sizes: int) -> CuteLayout:
        """The map at these sizes as a CuTe layout, with one mode for each input."""
        return views.layout(
            self._properties, self._index("A layout"), views.bound_sizes(self._properties, sizes)
        )

    def _index(self, what: str) -> Expr:
        if len(self._names) > 1:
            raise FormulaError(
                f"{what} needs one output, an offset, but this map has {len(self._names)}."
            )
        return self._formulas[0]

    # As text.

    def code(self, language: str | None = None) -> str:
        """Statements that assign the simplified outputs, by default in the language that was read."""
        style = checked_language(language) or self._problem.reading.language
        context = self._properties.context
        taken = {s.name for s in self._properties.domain.names}
        lines = []
        for name, x in self.formulas.items():
            taken.add(name := next(unused_names(name, taken)))
            target, value = (written(y, context, style, named=False) for y in (symbol(name), x))
            lines.append(
                f"long long {target} = {value};" if style == "c" else f"{target} = {value}"
            )
        return "\n".join(lines)

    def _report(self) -> Report:
        inputs = [
            (
                *((low, " <= ") if low is not None else ()),
                i,
                *((" < ", high) if high is not None else ()),
            )
            for i, (low, high) in zip(self._inputs, self.ranges.values(), strict=True)
        ]
        given = ", ".join(self._properties.setting.assumptions(ranges=False))
        return Report(
            f"Index map from {', '.join(self.ranges) or 'nothing'} to {', '.join(self._names)}",
            Table(("output", "formula"), list(self.formulas.items())),
            ("For ", joined(inputs) or "all sizes", f", given {given}" * bool(given), "."),
        )

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        with contextlib.suppress(FusersymError):
            sizes = views.bound_sizes(self._properties, {}, True)
            if self._properties.domain.listed(sizes, 1 << 12) is not None:
                return self._report().html() + views.grids(self._properties, sizes).picture().html()
        return self._report().html()


def _paired(ours: Sequence[str], theirs: Sequence[str], what: str) -> list[int]:
    """For each of our names, the position of its partner among theirs."""
    if len(ours) != len(theirs):
        raise FormulaError(
            f"The {what} cannot be paired: one map has {', '.join(theirs)}, and the other {', '.join(ours)}."
        )
    return [theirs.index(name) for name in ours] if {*ours} == {*theirs} else [*range(len(ours))]


def _side_by_side(first: Reading, second: Reading) -> Reading:
    return Reading(
        first.outputs + second.outputs,
        first.needs | second.needs,
        first.wraps | second.wraps,
        aliases=first.aliases,
        language=first.language,
    )
