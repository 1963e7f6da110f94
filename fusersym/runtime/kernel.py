"""A lowered schedule that can be called, and the automatic way from a fusion to such kernels."""

import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sympy import Symbol

from fusersym import backends
from fusersym.autoschedule import scheduler
from fusersym.autoschedule.problem import Decision, decisions
from fusersym.autoschedule.segments import cut_reason
from fusersym.backends.exclusion import PREPARING
from fusersym.backends.limits import block_limits
from fusersym.errors import LaunchError, ScheduleError
from fusersym.explain.cute import CuteLayout
from fusersym.explain.explained import Explained
from fusersym.explain.layouts import fit_layout
from fusersym.explain.traffic import Traffic, traffic
from fusersym.explain.verification import Verification, verify
from fusersym.ir import Fusion, Scalar, Split, Tensor, TensorRef
from fusersym.lowering.own_guards import own_guard
from fusersym.lowering.program import Program
from fusersym.ops.host import size_value
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.binding import (
    Sizes,
    bind,
    check_byte_order,
    check_operations,
    empty_extents,
    given_sizes,
    problem,
    read_inputs,
    require,
    where,
)
from fusersym.runtime.caches import Bounded
from fusersym.runtime.empties import without_empties
from fusersym.runtime.layout import Layout
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.libraries.torch_modes import is_compiling, uncompiled
from fusersym.runtime.placement import Placement, checked_device, place
from fusersym.runtime.plan import Plan, Stage
from fusersym.schedule import Schedule
from fusersym.schedule.launch import DIMENSIONS
from fusersym.symbolic import Condition, formula, matched_by_name, negate

_NARROW = (
    "These 32-bit indices serve each call whose addresses, extents and guards stay below 2**31.",
    "A larger call runs the same code with 64-bit indices.",
)


def lower(schedule: Schedule) -> "Kernel":
    """Turn a schedule into loops, guards and addresses that can be read and run."""
    return Kernel(schedule)


class Kernel(Explained):
    """One size-generic kernel. It is compiled for a device when it first runs there.

    If it is one of several that a fusion was cut into, ``reason`` says why.
    """

    def __init__(
        self,
        schedule: Schedule,
        reason: str = "",
        _guards: Mapping[Tensor, Condition] | None = None,
        _wide: bool = False,
    ) -> None:
        with PREPARING:
            super().__init__(schedule, _guards)
            self._block_facts = tuple(self._checked_block())
        self._widened = self._program.widened()
        if _wide:
            self._program = self._widened
        self.reason = reason
        self._plans: Bounded[Hashable, Plan] = Bounded()
        self._fallback = Automatic(schedule.fusion, "auto")

    def _checked_block(self) -> Iterator[Condition]:
        """Refuse a block that is too large at all sizes. Gives the limits that sizes decide."""
        sizes = self._indexer.sizes
        for condition, message in block_limits(self._program.block):
            if sizes.proves(negate(condition)):
                raise ScheduleError(message)
            if not sizes.proves(condition):
                sizes = sizes.assuming(condition)
                yield condition

    @property
    def inputs(self) -> tuple[Tensor | Scalar, ...]:
        return self.schedule.fusion.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.schedule.fusion.outputs

    def source(self, device: str = "cuda") -> str:
        """The numba source for ``"cuda"`` or ``"cpu"``."""
        if checked_device(device) == "cpu":
            return backends.source(self._widened, "cpu")
        return self._for_gpu("#", lambda program: backends.source(program, "cuda"))

    def ptx(self) -> str:
        """The compiled GPU code. This needs the ``cuda`` extra, but no GPU."""
        return self._for_gpu("//", backends.ptx)

    def _for_gpu(self, comment: str, code: Callable[[Program], str]) -> str:
        """The code that calls run. If their sizes decide that, it says which calls it serves."""
        with PREPARING:
            program = self._widened if self._is_always_wide() else self._program
        remarks = _NARROW if program.index_bits == 32 and program.sizes else ()
        return "".join(f"{comment} {line}\n" for line in remarks) + code(program)

    def verify(self) -> Verification:
        """Prove, for all sizes, that accesses are in bounds and output elements written once.

        The report has ``ok``, and a ``counterexample`` if one was found.
        """
        proof = verify(self._program, self._indexer, self._buffers.external)
        return replace(proof, assumptions=(*proof.assumptions, *map(formula, self._block_facts)))

    def with_guard(self, tensor: TensorRef, condition: Any) -> Self:
        """This kernel with another test that a tensor's indices are in range; True for none.

        It runs only in checked mode, unless ``verify`` proves it.
        """
        tensor, indexer = self.schedule.fusion[tensor], self._indexer
        guard = own_guard(indexer, self._program.sizes, tensor, condition)
        guards = indexer.own_guards | {indexer.sites[tensor].tensor: guard}
        return type(self)(self.schedule, self.reason, guards, self._program.index_bits == 64)

    def traffic(self, tensor: TensorRef | None = None, /, **sizes: int) -> Traffic:
        """The sectors or bank conflicts of each access to a tensor, or to any, at these sizes."""
        buffer = None if tensor is None else self._buffers.of(self.schedule.fusion[tensor])
        return traffic(self._program, buffer, self._bound(sizes))

    def layout(self, tensor: TensorRef, /, at: TensorRef | None = None, **sizes: int) -> CuteLayout:
        """``index(tensor, at)`` at these sizes, as a CuTe layout of (thread, value, block)."""
        return fit_layout(self._program, self._question(tensor, at), self._bound(sizes))

    def __call__(
        self,
        *arrays: Any,
        sizes: Mapping[Any, int] | None = None,
        device: str | None = None,
        stream: Any = None,
        checked: bool = False,
    ) -> Any:
        """Run on one argument for each input. Gives one array, or a tuple of several.

        ``sizes`` binds the symbols that the arrays do not. ``checked`` runs on the CPU, slowly,
        and raises on an access out of bounds or a result that depends on the order of threads.
        """
        if "torch._dynamo" in sys.modules and is_compiling():
            call = uncompiled(self.__call__)
            return call(*arrays, sizes=sizes, device=device, stream=stream, checked=checked)
        arguments = read_inputs(self.schedule.fusion, arrays)
        given = {} if sizes is None else given_sizes(sizes)
        for size, position in self._factor_inputs:
            given |= given_sizes({size: arrays[position]})
        key = arguments.outlines, tuple(given.items()), checked_device(device), checked
        if (plan := self._plans.get(key)) is None:
            with PREPARING:
                plan = self._plans.add(key, self._plan(arguments, given, device, checked))
        outputs = plan.run(arguments, stream)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @cached_property
    def _factor_inputs(self) -> list[tuple[Symbol, int]]:
        """The split factors that are scalar inputs, and their places among the arguments."""
        steps = (step for domain in self.schedule.domains.values() for step in domain.transforms)
        factors = {x.factor for x in steps if isinstance(x, Split)}
        free = {x.name: x for x in factors - self.schedule.fusion.size_symbols if x.is_Symbol}
        return [
            (free[x.name], position)
            for position, x in enumerate(self.inputs)
            if isinstance(x, Scalar) and np.dtype(x.kind).kind in "iu" and x.name in free
        ]

    def _plan(self, arguments: Arguments, given: Sizes, device: str | None, checked: bool) -> Plan:
        fusion, readings = self.schedule.fusion, arguments.readings
        layouts = [layout_of(reading) for reading in readings]
        placement = place(layouts, device)
        if checked and placement.gpu is not None:
            raise LaunchError("Checked mode runs on the CPU. Pass NumPy arrays, and no device.")
        if self._indexer.own_guards and not checked and not (report := self.verify()).ok:
            fault = report.counterexample or "it could not be proved safe"
            raise LaunchError(
                f"This kernel has a replaced guard, and {fault}. Mend the guard, or run it on the "
                "CPU with checked=True."
            )
        given = self._checked_sizes(given)
        sizes = bind(fusion, layouts, given)
        check_byte_order(fusion, layouts)
        if empty_extents(fusion, sizes):
            # The schedule relies on every size being positive, so it cannot run this call.
            chosen = self._fallback.choose(sizes, layouts, placement, checked)
            stages = [stage for _, stage in chosen]
        else:
            require(self._program.sizes, sizes | dict.fromkeys(DIMENSIONS.values(), 0))
            tensors = *fusion.input_tensors, *fusion.outputs
            stages = [self._stage(tensors, sizes, placement, checked)]
        sources = [(reading[0], layout) for reading, layout in zip(readings, layouts, strict=True)]
        return Plan(fusion, stages, sizes, sources, placement, checked=checked)

    def _checked_sizes(self, given: Sizes) -> Sizes:
        """The given sizes, under the kernel's own symbols of those names."""
        fusion = self.schedule.fusion
        known = {*self._program.sizes, *fusion.size_symbols, *DIMENSIONS.values()}
        known = known.union(*(r.condition.free_symbols for r in self._requirements))
        given = {matched_by_name(size, known): value for size, value in given.items()}
        for size, value in given.items():
            if size not in known:
                names = ", ".join(sorted(s.name for s in self._program.sizes)) or "none"
                raise LaunchError(f"The kernel has no size called {size}. It has {names}.")
            if value < 1 and size not in fusion.size_symbols | fusion.stride_symbols:
                raise LaunchError(f"A size is at least 1, but {size} = {value}.")
        return given

    def _stage(
        self, tensors: Sequence[Tensor], bound: Sizes, placement: Placement, checked: bool
    ) -> Stage:
        """Check all that the kernel assumed, and choose its index width."""
        sizes = self._launch_sizes(bound)
        for requirement in self._requirements:
            condition = requirement.condition
            require(condition.free_symbols, sizes)
            if not size_value(condition, sizes):
                raise LaunchError(
                    f"{formula(condition)} does not hold{where(condition, sizes)}. "
                    f"{requirement.reason}"
                )
        if self._buffers.slots:  # The CPU can run a larger block, unless its threads fold.
            self._check_threads(sizes)
        narrow = (checked or placement.gpu is not None) and self._index_bits(sizes) == 32
        return Stage(self._program if narrow else self._widened, tensors, sizes)

    def _showing(self, program: Program, chosen: Sequence[Decision]) -> Self:
        """The same kernel with one call's reasons. If that call's indices are wide, all are."""
        shown = object.__new__(type(self))
        vars(shown).update(vars(self), _program=program, _decisions=chosen, _plans=Bounded())
        return shown

    def __reduce__(self) -> tuple[Any, ...]:
        wide = self._program.index_bits == 64
        arguments = self.schedule, self.reason, self._indexer.own_guards, wide
        return type(self), arguments, {"_decisions": self._decisions}

    def __repr__(self) -> str:
        fusion = self.schedule.fusion
        inputs = ", ".join(
            x.name if isinstance(x, Scalar) else fusion.names[x] for x in self.inputs
        )
        outputs = ", ".join(fusion.names[y] for y in self.outputs)
        grid, block = (
            ", ".join(map(formula, d)) for d in (self._program.grid, self._program.block)
        )
        cut = self.reason and f"; {self.reason}"
        return f"<Kernel ({inputs}) -> {outputs}: grid ({grid}), block ({block}){cut}>"


class Automatic:
    """The kernels that a scheduler has made of one fusion, for all the sizes seen so far."""

    def __init__(self, fusion: Fusion, scheduler_name: str) -> None:
        self.fusion, self._scheduler = fusion, scheduler_name
        self._remainders: dict[Hashable, tuple[Fusion | None, dict[Tensor, Tensor]]] = {}
        self._kernels: Bounded[Hashable, Kernel] = Bounded()

    def choose(
        self, sizes: Sizes, layouts: Sequence[Layout], placement: Placement, checked: bool = False
    ) -> list[tuple[Kernel, Stage]]:
        """The kernels to run, in order. One for the GPU shows the index width that it will use."""
        chooser, found = scheduler(self._scheduler, placement.device), []
        fusion, originals = self._nonempty(sizes)
        if fusion is None:
            return []
        given = dict(zip(self.fusion.input_tensors, layouts, strict=True))
        own = {x: given[originals.get(x, x)] for x in fusion.input_tensors}
        task = problem(sizes, own, **placement.hardware())
        for part in chooser.segments(fusion, task):
            key = part, placement.device, (parameters := chooser.parameters(part, task))
            if (kernel := self._kernels.get(key)) is None:
                schedule = chooser.schedule(part, parameters)
                kernel = self._kernels.add(key, Kernel(schedule, cut_reason(part)))
            tensors = [originals.get(x, x) for x in (*part.input_tensors, *part.outputs)]
            stage = kernel._stage(tensors, sizes, placement, checked)
            program = kernel._program if placement.gpu is None else stage.program
            found.append((kernel._showing(program, tuple(decisions(parameters))), stage))
        return found

    def _nonempty(self, sizes: Sizes) -> tuple[Fusion | None, dict[Tensor, Tensor]]:
        """The fusion less its empty tensors, and the tensors that its own stand for, if others."""
        if not (empty := empty_extents(self.fusion, sizes)):
            return self.fusion, {}
        check_operations(self.fusion, sizes)
        if empty not in self._remainders:
            self._remainders[empty] = without_empties(self.fusion, empty)
        return self._remainders[empty]
