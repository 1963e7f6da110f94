"""``fs.index_map``, and what it returns."""

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from fusersym.errors import FormulaError, FusersymError
from fusersym.explain import Picture, Report
from fusersym.explain.layouts import CuteLayout
from fusersym.explain.report import Line, Table, joined
from fusersym.explain.traffic import AccessCost, Traffic
from fusersym.maps import combining, views
from fusersym.maps.definition import Definition, define
from fusersym.maps.properties import Properties
from fusersym.proving.report import Verification
from fusersym.symbolic import (
    Expr,
    symbol,
)
from fusersym.symbolic.limits import brief
from fusersym.symbolic.names import split_names, unused_names
from fusersym.symbolic.reading.languages import checked_language
from fusersym.symbolic.simplifier.context import Range
from fusersym.symbolic.styles import written

_MOST_DISPLAYED = 1 << 12
"""A map that has more points at small sizes is displayed with no picture."""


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

    >>> index_map("i % N * M + i / N", {"i": (0, "M*N")}).inverse()(y=1, M=2, N=3)
    (3,)
    """
    return IndexMap(define(code, ranges, facts, outputs, language))


class IndexMap:
    """A function from some ranged names, its inputs, to integers. It may also have sizes."""

    def __init__(self, definition: Definition, threads: Sequence[str] = ()) -> None:
        self._definition, self._threads = definition, threads
        self._undoes: IndexMap | None = None

    @property
    def _properties(self) -> Properties:
        return self._definition.properties

    @property
    def ranges(self) -> dict[str, Range]:
        """The half-open range of each input."""
        inputs, ranges = self._definition.inputs, self._definition.problem.ranges

        def tidy(end: Expr | None) -> Expr | None:
            is_fixed = end is not None and end.free_symbols.isdisjoint(inputs)
            return self._properties.outer.simplify(end) if is_fixed else end

        return {i.name: (tidy(ranges[i][0]), tidy(ranges[i][1])) for i in inputs}

    @property
    def formulas(self) -> dict[str, Expr]:
        """The simplified outputs, by name."""
        return dict(zip(self._definition.names, self._definition.formulas, strict=True))

    def __call__(self, /, **values: Any) -> tuple[Any, ...]:
        """The outputs at one point, or at arrays of points. Names that it lacks are ignored."""
        return self._definition.values(values)

    # Proofs.

    def within(self, *extents: Any) -> Verification:
        """That each output is at least 0, and less than its extent."""
        properties, bounds = self._definition.with_extents(extents)
        return properties.setting.verification(properties.within(bounds), *bounds)

    def injective(self) -> Verification:
        """That no two points have the same outputs. A counterexample primes the second's names."""
        return self._properties.setting.verification([self._properties.injective])

    def bijective(self, *extents: Any) -> Verification:
        """That each index within the extents is the output of exactly one point."""
        properties, bounds = self._definition.with_extents(extents)
        claims = list(properties.within(bounds))
        if all(claim.status != "refuted" for claim in claims):
            claims.append(properties.injective)
        if all(claim.status != "refuted" for claim in claims):
            claims.append(properties.onto(bounds, all(x.status == "proved" for x in claims)))
        return properties.setting.verification(claims, *bounds)

    def equals(self, other: Any) -> Verification:
        """That two maps have the same points and outputs. Code is read with this map's ranges.

        Inputs, and outputs, are paired by name if both have the same names, and else in order.
        """
        if not isinstance(other, IndexMap):
            other = index_map(other, self.ranges, self._properties.context.facts)
        return combining.equality(self._definition, other._definition)

    # Other maps.

    def inverse(self) -> "IndexMap":
        """The map from the outputs back to the inputs, once it is proved to undo this one.

        Its points are the outputs that this map gives.
        """
        inverse = IndexMap(combining.inverse(self._definition))
        inverse._undoes = self
        return inverse

    def then(self, other: "IndexMap") -> "IndexMap":
        """This map, and `other` on its outputs. Those must lie in the ranges of `other`.

        They are paired with its inputs by name if both have the same names, and else in order.
        """
        if not isinstance(other, IndexMap):
            raise FormulaError(f"Expected an index map, but got {brief(other)}. Use fs.index_map.")
        is_identity = other._undoes is self or self._undoes is other
        composed = combining.composed(self._definition, other._definition, is_identity)
        return IndexMap(composed, self._threads)

    # At given sizes.

    def draw(self, /, **sizes: int) -> Picture:
        """The outputs at each point. Sizes that are left out get small values."""
        bound = views.bound_sizes(self._properties, sizes, choose=True)
        return views.grids(self._properties, bound).picture()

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
        inputs = {i.name: i for i in self._definition.inputs}
        if threads is None:
            threads = self._threads or list(inputs)[:1]
        elif isinstance(threads, str):
            threads = [threads] if threads in inputs else split_names(threads)
        if unknown := [name for name in threads if name not in inputs]:
            raise FormulaError(
                f"The map has no input called {unknown[0]}. It has {', '.join(inputs)}."
            )
        access = AccessCost(*self._offset("Traffic"), False, memory == "shared", int(itemsize), 0)
        bound = views.bound_sizes(self._properties, sizes)
        return views.traffic(
            self._properties, access, bound, [inputs[x] for x in dict.fromkeys(threads)]
        )

    def layout(self, /, **sizes: int) -> CuteLayout:
        """The map at these sizes as a CuTe layout, with one mode for each input."""
        _, index = self._offset("A layout")
        return views.layout(self._properties, index, views.bound_sizes(self._properties, sizes))

    def _offset(self, what: str) -> tuple[str, Expr]:
        first, *others = self.formulas.items()
        if others:
            raise FormulaError(f"{what} needs one output, an offset, but this map has several.")
        return first

    # As text.

    def code(self, language: str | None = None) -> str:
        """Statements that assign the simplified outputs, by default in the code's own language."""
        style = checked_language(language) or self._definition.reading.language
        text = functools.partial(
            written, context=self._properties.context, style=style, named=False
        )
        taken, lines = {s.name for s in self._properties.domain.names}, []
        for name, x in self.formulas.items():
            taken.add(name := next(unused_names(name, taken)))
            lines.append(f"{text(symbol(name))} = {text(x)}")
        return "\n".join(f"long long {line};" if style == "c" else line for line in lines)

    def _report(self) -> Report:
        bounds: list[Line] = [
            ("" if low is None else (low, " <= "), symbol(i), "" if high is None else (" < ", high))
            for i, (low, high) in self.ranges.items()
        ]
        given = ", ".join(self._properties.setting.assumptions(ranges=False))
        return Report(
            f"Index map from {', '.join(self.ranges) or 'nothing'} to {', '.join(self.formulas)}",
            Table(("output", "formula"), list(self.formulas.items())),
            ("For ", joined(bounds) or "all sizes", f", given {given}" * bool(given), "."),
        )

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        with contextlib.suppress(FusersymError):
            sizes = views.bound_sizes(self._properties, {}, choose=True)
            if self._properties.domain.listed(sizes, _MOST_DISPLAYED) is not None:
                return self._report().html() + views.grids(self._properties, sizes).picture().html()
        return self._report().html()
