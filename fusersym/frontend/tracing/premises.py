"""What a trace asked about the sizes and numbers of its call, and whether another call agrees."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import Symbol

from fusersym.errors import FusersymError, LaunchError
from fusersym.frontend.ops.host import Calculator
from fusersym.frontend.ops.trace import Guard, Trace
from fusersym.ir import Scalar, Tensor
from fusersym.ir.sizes import size_value
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Condition, equal

Shape = tuple[int, ...]


class Match(NamedTuple):
    """The sizes of a call, and what other numbers must pass to run in the same way, if anything."""

    sizes: dict[Symbol, int]
    test: Callable[[list[Any]], bool] | None


class Premises:
    """The facts and guards of a finished trace. ``names`` are its sizes' names in the fusion."""

    def __init__(
        self, trace: Trace, facts: Iterable[Condition], names: Mapping[Symbol, Symbol]
    ) -> None:
        self.inputs = tuple(x.name for x in trace.inputs)
        self._extents = [x.extents for x in trace.inputs if isinstance(x, Tensor)]
        self._facts = [*itertools.starmap(equal, trace.aliases.items()), *facts]
        self._names = names
        scalars = tuple(x for x in trace.inputs if isinstance(x, Scalar))
        guards = tuple({(id(g.scalar), g.question, g.size): g for g in trace.guards}.values())
        self._scalars, self.guards = substitute((scalars, guards), {trace: None})

    @property
    def symbols(self) -> Iterable[Symbol]:
        """The sizes, as the fusion names them."""
        return self._names.values()

    def match(self, shapes: Sequence[Shape], numbers: list[Any]) -> Match | None:
        """How a call's arguments fit the trace, if they do."""
        sizes = self._sizes_of(shapes)
        try:
            tests = self._tests(sizes, numbers)
            if not all(size_value(fact, sizes) for fact in self._facts):
                return None
        except FusersymError:  # also a division by zero, which these sizes may never reach
            return None

        def passes(numbers: list[Any]) -> bool:
            for calculate, guard in tests:
                if guard.question(calculate(numbers)[0]) != guard.answer:
                    return False
            return True

        return Match(self._named(sizes), passes if tests else None)

    def sizes(self, shapes: Sequence[Shape], numbers: list[Any]) -> dict[Symbol, int]:
        """The sizes that the scalars stand for, in a direct call of one of the trace's kernels."""
        sizes = self._sizes_of(shapes)
        self._tests(sizes, numbers[: len(self._scalars)])
        return self._named({g.size: sizes[g.size] for g in self.guards if g.size is not None})

    def _sizes_of(self, shapes: Sequence[Shape]) -> dict[Symbol, int]:
        pairs = zip(self._extents, shapes, strict=False)
        return {extent: n for pair in pairs for extent, n in zip(*pair, strict=False)}

    def _named(self, sizes: Mapping[Symbol, int]) -> dict[Symbol, int]:
        return {name: sizes[size] for size, name in self._names.items() if size in sizes}

    def _tests(
        self, sizes: dict[Symbol, int], numbers: list[Any]
    ) -> list[tuple[Calculator, Guard]]:
        """Check the guards, and add to ``sizes`` those that scalars stand for."""
        tests = []
        for guard in self.guards:  # in order, as one may protect the next from an error
            calculate = Calculator(self._scalars, [guard.scalar], sizes)
            [value] = calculate(numbers)
            if guard.question(value) != guard.answer:
                raise LaunchError(
                    f"This kernel was traced for another value of {guard.scalar.name} than "
                    f"{value}. Call the fused function, or ask for the kernels of this call."
                )
            if guard.size is not None:
                value = int(value) if isinstance(value, int | np.generic) else value  # or torch's
                sizes[guard.size] = value if value > 0 else -value
                guard = Guard(guard.scalar, int, value)
            tests.append((calculate, guard))
        return tests
