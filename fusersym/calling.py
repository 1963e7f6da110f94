"""Calling one kernel on arrays: binding its sizes, checking what it assumed, and keeping plans."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.autoschedule.cutting.empties import empty_extents
from fusersym.autoschedule.cutting.segments import as_called
from fusersym.backends.exclusion import PREPARING
from fusersym.caches import Bounded
from fusersym.compile import Compiler, Stage
from fusersym.errors import LaunchError
from fusersym.explain.launches import LaunchDescription, describe
from fusersym.frontend.tracing.premises import Premises
from fusersym.frontend.tracing.sharing import shared
from fusersym.ir import Scalar, Split
from fusersym.ir.sizes import Sizes, require
from fusersym.lowering import Lowered
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.binding import alignments, bind, check_byte_order, given_sizes, read_inputs
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.placement import checked_device, place
from fusersym.runtime.plan import Plan
from fusersym.runtime.writes import written_slots
from fusersym.schedule.launch import DIMENSIONS
from fusersym.symbolic import matched_by_name
from fusersym.verify import verify_guards


class Caller:
    """``premises`` are what the trace that a kernel came from took for granted, if any."""

    def __init__(self, lowered: Lowered, premises: Premises | None) -> None:
        self._lowered, self._premises, self._program = lowered, premises, lowered.program
        self._schedule = schedule = lowered.schedule
        self._first = as_called(schedule._first_fusion)
        self._fusion = self._first or schedule.fusion
        self._plans: Bounded[Hashable, Plan] = Bounded()

    def run(
        self,
        arrays: Sequence[Any],
        sizes: Mapping[Any, int] | None,
        device: str | None,
        stream: Any,
        checked: bool,
    ) -> Any:
        arguments = read_inputs(self._fusion, arrays)
        given = self._given(arrays, arguments, sizes)
        key = arguments.outlines, tuple(given.items()), checked_device(device), checked
        if (plan := self._plans.get(key)) is None:
            with PREPARING:
                plan = self._plans.add(key, self._plan(arguments, given, device, checked))
        outputs = (
            self._in_place(plan, arguments, stream)
            if self._written
            else plan.run(arguments, stream)
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def describe(
        self, lowered: Lowered, arrays: Sequence[Any], sizes: Mapping[Any, int] | None
    ) -> LaunchDescription:
        """The launch of the kernel's form for a GPU, which may have wider indices."""
        arguments = read_inputs(self._fusion, arrays)
        layouts = [layout_of(reading) for reading in arguments.readings]
        given = self._checked_sizes(self._given(arrays, arguments, sizes))
        bound = bind(self._fusion, layouts, given)
        if empty_extents(self._fusion, bound):
            raise LaunchError("The PTX needs every size to be at least 1, but an array is empty.")
        require(self._program.sizes, bound | dict.fromkeys(DIMENSIONS.values(), 0))
        with PREPARING:
            self._check_guards()
            return describe(
                lowered, self._fusion, lowered.checked(bound), layouts, arguments.numbers
            )

    def _given(
        self, arrays: Sequence[Any], arguments: Arguments, sizes: Mapping[Any, int] | None
    ) -> Sizes:
        """The sizes of a call that its arrays' shapes do not bind."""
        given = {} if sizes is None else given_sizes(sizes)
        for size, position in self._factor_inputs:
            given |= given_sizes({size: arrays[position]})
        if self._premises:
            shapes = [layout_of(reading).shape for reading in arguments.readings]
            given = self._premises.sizes(shapes, arguments.numbers) | given
        return given

    def _check_guards(self) -> None:
        if self._lowered.indexer.own_guards and not (report := verify_guards(self._lowered)).ok:
            fault = report.counterexample or "it could not be proved safe"
            raise LaunchError(
                f"This kernel has a replaced guard, and {fault}. Mend the guard, or run it on the "
                "CPU with checked=True."
            )

    @cached_property
    def _written(self) -> list[int]:
        return written_slots(self._fusion)

    def _in_place(self, plan: Plan, arguments: Arguments, stream: Any) -> list[Any]:
        """Such a kernel has one output, which is one of its arguments."""
        layouts = [layout_of(reading) for reading in arguments.readings]
        [slot] = self._written
        if shared(arguments.addresses, layouts, [slot]) or not layouts[slot].is_nested:
            raise LaunchError(
                "This kernel writes to an array that overlaps itself or another argument. Pass a "
                "copy of it, or call the fused function."
            )
        plan.run(arguments, stream)
        return [arguments.originals[slot]]

    @cached_property
    def _factor_inputs(self) -> list[tuple[Symbol, int]]:
        """The split factors that are scalar inputs, and their places among the arguments."""
        steps = (step for domain in self._schedule.domains.values() for step in domain.transforms)
        factors = {x.factor for x in steps if isinstance(x, Split)}
        free = {x.name: x for x in factors - self._fusion.size_symbols if x.is_Symbol}
        return [
            (free[x.name], position)
            for position, x in enumerate(self._fusion.inputs)
            if isinstance(x, Scalar) and np.dtype(x.kind).kind in "iu" and x.name in free
        ]

    def _plan(self, arguments: Arguments, given: Sizes, device: str | None, checked: bool) -> Plan:
        fusion, readings = self._fusion, arguments.readings
        layouts = [layout_of(reading) for reading in readings]
        placement = place(layouts, device)
        if checked and placement.gpu is not None:
            raise LaunchError("Checked mode runs on the CPU. Pass NumPy arrays, and no device.")
        if not checked:
            self._check_guards()
        given = self._checked_sizes(given)
        sizes = bind(fusion, layouts, given)
        check_byte_order(fusion, layouts)
        problem = sizes, alignments(fusion, layouts), placement.target
        if empty_extents(fusion, sizes):
            # The schedule relies on every size being positive, so it cannot run this call.
            actions = self._automatic.stages(*problem)
        else:
            require(self._program.sizes, sizes | dict.fromkeys(DIMENSIONS.values(), 0))
            tensors = *fusion.input_tensors, *fusion.new_outputs
            actions = [Stage(self._lowered, tensors, self._lowered.checked(sizes))]
            if self._lowered.indexer.loaded:
                actions[:0] = self._checker.stages(*problem, only_checks=True)
        sources = [(reading[0], layout) for reading, layout in zip(readings, layouts, strict=True)]
        return Plan(fusion, actions, sizes, sources, placement, checked=checked)

    @cached_property
    def _automatic(self) -> Compiler:
        return Compiler(self._fusion, "auto")

    @cached_property
    def _checker(self) -> Compiler:
        """For the tests of loaded indices, from the operations as they were before any schedule."""
        return Compiler(self._first or self._schedule._first_fusion, "auto")

    def _checked_sizes(self, given: Sizes) -> Sizes:
        """The given sizes, under the kernel's own symbols of those names."""
        fusion = self._fusion
        known = {*self._program.sizes, *fusion.size_symbols, *DIMENSIONS.values()}
        known = known.union(*(r.condition.free_symbols for r in self._lowered.requirements))
        known |= set(self._premises.symbols) if self._premises else set()
        given = {matched_by_name(size, known): value for size, value in given.items()}
        for size, value in given.items():
            if size not in known:
                names = ", ".join(sorted(s.name for s in self._program.sizes)) or "none"
                raise LaunchError(f"The kernel has no size called {size}. It has {names}.")
            if value < 1 and size not in fusion.size_symbols | fusion.stride_symbols:
                raise LaunchError(f"A size is at least 1, but {size} = {value}.")
        return given
