"""That each read gets the element that the fusion's definition asks for.

The proof is by induction over the writes. Each write to a tensor's buffer is matched with the
definition of one element of that tensor. A register that holds no tensor is followed back to what
it was given. That leaves reads of inputs, whose addresses must be those of the elements that the
definition names, and reads of other tensors, whose last writes must have been of those elements.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from typing import Any, NamedTuple

import sympy
from sympy import Add, Basic, Mul, S, false

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Element, Site
from fusersym.ir import DType, MemoryType, Reduction, Scan, Tensor, compute_type
from fusersym.kernel_ir import (
    Atomic,
    Buffer,
    Convert,
    IterationSpace,
    LetLoaded,
    Literal,
    Load,
    Select,
    Statement,
    Value,
    statements,
)
from fusersym.lowering.elements.values import evaluate, number, operand_values
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.memory.vectors import combines
from fusersym.symbolic import Condition, Expr, all_of, equal, negate
from fusersym.verify.candidates import View
from fusersym.verify.dataflow import Dataflow, Guess
from fusersym.verify.folds import Folding
from fusersym.verify.goals import NO_PROOF, Binding, Fault, Goal, bound
from fusersym.verify.iterations import iteration_of
from fusersym.verify.order import precedes, steps
from fusersym.verify.prefixes import Prefixes
from fusersym.verify.swizzles import Swizzles
from fusersym.verify.tiles import any_owner
from fusersym.verify.visits import LANE
from fusersym.verify.writes import Write


@dataclass(frozen=True)
class Wanted:
    """Stands for the value of an element, in what a definition computes."""

    element: Element

    @property
    def dtype(self) -> DType:
        return compute_type(self.element.tensor.dtype)


class Task(NamedTuple):
    """Matches values with what a site's definition asks for, in one of its iterations.

    If a loop has been written out step by step, ``whole`` has the iterations of all those steps.
    """

    site: Site
    iteration: Binding
    whole: IterationSpace | None = None


class Reads:
    """``foldings`` has the proof for each output of a reduction, and its part of the state.

    ``running`` has that for each buffer in which a scan has its state.
    """

    def __init__(
        self,
        flow: Dataflow,
        indexer: Indexer,
        buffers: Buffers,
        foldings: Mapping[Tensor, tuple[Folding, int]],
        running: Mapping[Buffer, tuple[Prefixes, int]],
    ) -> None:
        self.flow, self.indexer, self.buffers, self.foldings = flow, indexer, buffers, foldings
        self.fusion, self.names = indexer.fusion, buffers.names
        self.states = {buffer: tensor for tensor, (buffer, _) in buffers.accumulators.items()}
        held = (*buffers.external.items(), *buffers.on_chip.items())
        #: A buffer that is written in place is read as its input, and written as the output.
        self.written = {buffer: tensor for tensor, buffer in held}
        inputs = {buffers.external[x]: x for x in self.fusion.input_tensors}
        self.running = running
        scanned = {buffer: scan.outputs[part] for buffer, (scan, part) in running.items()}
        self.tensors = self.written | inputs | self.states | scanned
        self.iteration_of = cache(self._iteration_of)
        self.swizzles = Swizzles(flow.prover, indexer, self.iteration_of)
        self._served: set[tuple[Any, ...]] = set()
        self._steps = cache(
            lambda site: {step.result: step for step in indexer.recipes[site].steps}
        )

    def of_writes(self) -> Iterator[Goal]:
        """That each write to a tensor's buffer is of one of its elements."""
        for buffer, tensor in self.written.items():
            for write in self.flow.writes[buffer] if buffer not in self.states else ():
                if self.fusion.is_input(tensor) or write.value is None:
                    yield NO_PROOF
                    continue
                site, place = self.indexer.sites[tensor], write.space
                element = replace(
                    site.element(site.domain.shown if tensor in self.foldings else site.roots),
                    tensor=tensor,
                )
                needs = self._needs(tensor, place)
                if buffer is self.buffers.external.get(tensor):
                    yield Goal(place, all_of(*needs))
                task, view = Task(site, self.iteration_of(write)), View.own(place, *needs)
                if combines(self.fusion.definition(tensor)) or isinstance(write.statement, Atomic):
                    yield from self._update(task, view, write.statement)
                else:
                    yield from self.match(task, view, write.value, Wanted(element))

    def _update(self, task: Task, view: View, statement: Statement) -> Iterator[Goal]:
        """An element is folded into memory by the definition's ufunc, under its masks."""
        function, wanted = (
            combines(self.fusion.definition(task.site.tensor)),
            self.operands(task.site),
        )
        if isinstance(statement, Atomic) and (statement.function, len(statement.operands)) == (
            function,
            len(wanted),
        ):
            for pair in zip(statement.operands, wanted, strict=True):
                yield from self.match(task, view, *pair)
        else:
            yield NO_PROOF

    def of_indices(self) -> Iterator[Goal]:
        """That each loaded index is the element which its definition names."""
        sites = {i: site for site, recipe in self.indexer.recipes.items() for i in recipe.indices}
        for statement, place in statements(self.flow.prover.program) if sites else ():
            if isinstance(statement, LetLoaded):
                site, index = sites[statement.symbol], self.indexer.loaded[statement.symbol]
                first = {i: S.Zero for i in site.variables if i != 0 and i not in place.loops}
                view = View.own(place)
                yield Goal(
                    place,
                    equal(view(statement.extent), index.extent)
                    if statement.wraps == index.wraps
                    else false,
                )
                yield Goal(place, equal(view(statement.position), bound(index.position, first)))
                yield from self.match(
                    Task(site, first), view, statement.value, Wanted(index.element)
                )

    def _iteration_of(self, write: Write) -> Binding:
        indexer, tensor = self.indexer, self.written[write.buffer]
        site, is_output = indexer.sites[tensor], write.buffer is self.buffers.external.get(tensor)
        address = indexer.output_address(site) if is_output else indexer.write_address(tensor)
        return iteration_of(self.flow.prover, indexer, site, write, address)

    def _needs(self, tensor: Tensor, place: IterationSpace) -> list[Condition]:
        """What follows a reduction across blocks is right only in the last of them."""
        last = self.indexer.last_blocks.get(tensor)
        return [last.is_last] if last and last.ticket in place.tickets else []

    def operands(self, site: Site, element: Element | None = None) -> tuple[Value, ...]:
        """What the definition of an element asks for, by default of the site's own."""
        step = self._steps(site)[element] if element else self.indexer.recipes[site].steps[-1]
        wanted: list[Any] = [x and Wanted(x) for x in step.operands]
        return operand_values(step.operation, wanted)

    def match(self, task: Task, view: View, value: Value, wanted: Any) -> Iterator[Goal]:
        pending, seen = [(task, view, value, wanted)], set()
        for symbol, index in self.indexer.recipes[task.site].indices.items():
            if symbol in view.space.loaded:  # It was loaded for this very iteration.
                position = bound(index.position, task.iteration)
                yield Goal(view.space, equal(view.space.loaded[symbol][1], position))
        while pending:
            task, view, value, wanted = pending.pop()
            key = (
                value,
                wanted,
                view.place.time,
                tuple(task.iteration.items()),
                *view.binding.items(),
                *view.space.loops,
                *view.space.conditions,
            )
            if key in seen:
                continue
            seen.add(key)
            if isinstance(value, Load) and value.buffer not in self.tensors:
                for source in self.flow.sources(view, value.buffer, value.index):
                    if isinstance(source, Goal) or source.write.value is None:
                        yield source if isinstance(source, Goal) else Goal(source.view.space, false)
                    else:
                        there = self._with_indices(task, source.view)
                        pending.append((there, source.view, source.write.value, wanted))
            elif not isinstance(wanted, Wanted):
                parts = _parts(value, wanted)
                yield from [Goal(view.space, false)] if parts is None else ()
                for ours, theirs in parts or ():
                    if isinstance(ours, Basic):
                        yield from self._same(view, view(ours), bound(theirs, task.iteration))
                    else:
                        pending.append((task, view, ours, theirs))
            elif (defined := self._definition(task.site, wanted.element, value)) is not None:
                pending.append((task, view, value, defined))
            else:
                yield from self._read(task, view, value, wanted.element)

    def _with_indices(self, task: Task, view: View) -> Task:
        """The task with the view's name for each index that was loaded from the wanted element."""
        iteration = dict(task.iteration)
        for symbol, index in self.indexer.recipes[task.site].indices.items():
            if symbol in view.place.loaded:
                ours, wanted = view(view.place.loaded[symbol][1]), bound(index.position, iteration)
                if self.flow.prover.proves(Goal(view.space, equal(ours, wanted))):
                    iteration[symbol] = view.of_loop(symbol)
        return task._replace(iteration=iteration)

    def _definition(self, site: Site, element: Element, value: Value) -> Value | None:
        """How the site computes an element. None if it is to read it, or does."""
        step = self._steps(site).get(element)
        is_read = isinstance(value, Load) and self.tensors[value.buffer] is element.tensor
        if step is None or is_read or isinstance(step.operation, Reduction | Scan):
            return None
        found = evaluate(
            step, self.operands(site, element), site.context.simplify, self.indexer.fusion
        )
        if element.tensor is not site.tensor and any(
            x.start or x.stop for x in element.tensor.domain.logical
        ):
            return Select(element.valid, (found, number(0, found.dtype)), found.dtype)
        return found

    def _same(self, view: View, ours: Any, theirs: Any) -> Iterator[Goal]:
        """Two indices that are used as numbers, or two tests that choose between values."""
        words = (
            ("computes with ", ours, " for ", theirs)
            if isinstance(ours, sympy.Expr)
            else ("chooses the wrong operand",)
        )
        fault = Fault(words, who=self.flow.hardware)
        if isinstance(ours, sympy.Expr):
            yield Goal(view.space, equal(ours, theirs), fault)
        elif ours != theirs:
            yield from (
                Goal(view.space.where(a), b, fault) for a, b in ((ours, theirs), (theirs, ours))
            )

    def _read(self, task: Task, view: View, value: Value, element: Element) -> Iterator[Goal]:
        tensor, name = element.tensor, self.names[element.tensor]
        if element.tensor is task.site.tensor:
            element = task.site.element(task.site.domain.shown)
        coordinates = [bound(i, task.iteration) for i in element.coordinates]
        valid = bound(element.valid, task.iteration)

        def fault(*got: object, offset: Expr = S.Zero) -> Fault:
            words = (
                *got,
                f", but the definition of {self.names[task.site.tensor]} asks for {name}",
                coordinates,
            )
            return Fault(words, name, offset, self.flow.hardware)

        if (
            isinstance(value, Convert)
            and isinstance(value.operand, Load)
            and (value.operand.buffer in self.states or value.operand.buffer in self.running)
        ):
            value = value.operand
        if isinstance(value, Literal) and value.value == 0:
            yield Goal(view.space, negate(valid), fault("takes 0"))
            return
        if not isinstance(value, Load) or self.tensors[value.buffer] is not tensor:
            yield Goal(
                view.space,
                false,
                fault(f"reads {value.buffer.name}") if isinstance(value, Load) else None,
            )
            return
        address = view(value.index)
        words = f"reads {name}[", address, "] where the definition has no such element"
        yield Goal(view.space, valid, Fault(words, name, address, self.flow.hardware))
        if self.fusion.is_input(tensor):
            place = Add(*map(Mul, coordinates, self.fusion.strides(tensor)))
            yield Goal(
                view.space,
                equal(address, place),
                fault(f"reads {name} at offset ", address, offset=address),
            )
            return

        is_now = all(view.of_loop(i) == i for i in steps(view.place) if i != LANE)
        if task.whole and is_now and value.buffer.memory is MemoryType.Shared:
            # Each step reads where the site's formula says, so one proof for that serves them all.
            index = task.site.context.simplify(self.indexer.read_address(task.site, element))
            wrong = fault(f"reads {name} at offset ", address, offset=address)
            yield Goal(view.space, equal(address, bound(index, task.iteration)), wrong)
            before = (precedes(x.space, view.place) for x in self.flow.writes[value.buffer])
            key = (
                element,
                *steps(view.place),
                *view.place.conditions,
                *task.whole.conditions,
                *before,
            )
            if key not in self._served:
                self._served.add(key)
                every = View(task.whole, view.place, {})
                yield from self._read(
                    Task(task.site, {}), every, replace(value, index=index), element
                )
            return

        if not self._is_of_an_owner(task, view, value, element):
            guess = self.swizzles.guess(task.site, task.iteration, element)
            yield from self._gets(view, value, coordinates, guess, partial(fault, offset=address))

    def _is_of_an_owner(self, task: Task, view: View, value: Load, element: Element) -> bool:
        """Whether the read is proved by way of `tiles`. Where that fails, nothing is refuted."""
        prover, tensor = self.flow.prover, element.tensor
        if value.buffer is not self.buffers.on_chip.get(tensor):
            return False
        found = any_owner(
            prover, self.indexer, view, view(value.index), task.site, task.iteration, element
        )
        if found is None or not all(map(prover.proves, found.premises)):
            return False
        every, value = replace(view, space=found.space), replace(value, index=found.address)
        guess = self.swizzles.confirming(tensor, found.writer)
        return all(map(prover.proves, self._gets(every, value, found.coordinates, guess)))

    def _gets(
        self,
        view: View,
        value: Load,
        coordinates: Sequence[Expr],
        guess: Guess | None,
        fault: Callable[..., Fault | None] = lambda *_: None,
    ) -> Iterator[Goal]:
        """That the last write to the address of a read was of the element at some coordinates."""
        tensor = self.tensors[value.buffer]
        site, last = self.indexer.sites[tensor], self.indexer.last_blocks.get(tensor)
        made, name = site.element(site.domain.shown).coordinates, self.names[tensor]
        for source in self._sources(view, value, tensor, guess):
            if isinstance(source, Goal):
                yield source
                continue
            writer, iteration = source
            got = [bound(bound(i, iteration), writer.binding) for i in made]
            axes = zip(tensor.domain.shown, tensor.extents, got, coordinates, strict=True)
            same = (equal(a, b) for axis, size, a, b in axes if size != 1 and not axis.is_broadcast)
            yield Goal(writer.space, all_of(*same), fault(f"gets {name}", got))
            if last:
                yield Goal(
                    writer.space, last.is_last if last.ticket in writer.place.tickets else false
                )

    def _sources(
        self, view: View, value: Load, tensor: Tensor, guess: Guess | None
    ) -> Iterator[Goal | tuple[View, Binding]]:
        """Each write that a read of a tensor may get, with the iteration that it stands for."""
        if value.buffer in self.running:
            yield from self.running[value.buffer][0].result(view, value)
            return
        if value.buffer in self.states:
            folding, part = self.foldings[tensor]
            yield from folding.result(view, value, part)
            return
        for source in self.flow.sources(view, value.buffer, value.index, guess):
            yield (
                source
                if isinstance(source, Goal)
                else (source.view, self.iteration_of(source.write))
            )


def _parts(value: Value, wanted: Value) -> list[tuple[Any, Any]] | None:
    """The pairs of operands and formulas of two values. None if they differ in anything else."""
    if type(value) is not type(wanted):
        return None
    if isinstance(value, Literal) and isinstance(wanted, Literal):
        is_same = value.dtype == wanted.dtype and value.value.tobytes() == wanted.value.tobytes()
        return [] if is_same else None
    found: list[tuple[Any, Any]] = []
    for field in fields(value):
        ours, theirs = getattr(value, field.name), getattr(wanted, field.name)
        if field.name == "operands" and len(ours) == len(theirs):
            found += zip(ours, theirs, strict=True)
        elif field.name in ("operand", "index", "condition"):
            found.append((ours, theirs))
        elif ours is not theirs and (
            field.name in ("scalar", "operands") or ours is None or theirs is None or ours != theirs
        ):
            return None
    return found
