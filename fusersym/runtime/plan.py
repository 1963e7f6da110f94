"""The launches for one kind of call, with everything decided but addresses and numbers."""

import ctypes
import itertools
import math
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial
from operator import add, itemgetter
from typing import Any, NamedTuple

from fusersym import backends
from fusersym.backends import blas
from fusersym.backends.executable import Launch
from fusersym.backends.out_of_memory import OutOfMemoryError, out_of_memory
from fusersym.compile import Action, Checks, Multiply, Stage
from fusersym.errors import LaunchError
from fusersym.frontend.ops.host import Calculator
from fusersym.ir import Fusion, Scalar, Tensor
from fusersym.ir.layout import BYTE, Layout
from fusersym.ir.orders import Order, permutes
from fusersym.ir.sizes import Sizes, shape_of
from fusersym.kernel_ir import Argument
from fusersym.runtime import checks, gpu
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import NUMBA, NUMPY
from fusersym.runtime.libraries.base import Allocator, Checker, Library
from fusersym.runtime.placement import Constant, Placement, relocate
from fusersym.runtime.streams import borrowing
from fusersym.runtime.writes import Writes, written_slots
from fusersym.symbolic.limits import brief

_POISON = 0xFF  # NaN in every float type


class _Step(NamedTuple):
    """A launch, with the memory to get before it, and that to let go of once it is queued."""

    allocators: Sequence[Allocator]
    launch: Callable[..., None]
    buffers: Callable[[list[int]], Sequence[int]]
    number: int
    finished: Sequence[int]
    scratch: int = 0


class Plan:
    """Allocates the outputs of ``fusion``, and fills those that are not empty by its ``actions``.

    A call keeps a table of addresses: the arguments', the constants', the outputs', and then those
    of the tensors between kernels and of scratch memory. These last live from the first kernel that
    needs them to the last. Their library hands the memory out again only in the stream's order.
    Nothing that could fail, an allocation or a check, comes after the first write to an argument.
    """

    def __init__(
        self,
        fusion: Fusion,
        actions: Sequence[Action],
        sizes: Sizes,
        sources: Sequence[tuple[Library, Layout]],
        placement: Placement,
        *,
        constants: Sequence[Constant] = (),
        checked: bool = False,
        also_written: Collection[int] = (),
        home: Library | None = None,
        checker: type[checks.Checker] = checks.Checker,
    ) -> None:
        if placement.gpu is not None:
            backends.require_gpu(placement.gpu)
        self._gpu, self._staged, self._checked = placement.gpu, placement.staged, checked
        self._libraries = libraries = [library for library, _ in sources]
        self._home = home or (libraries[0] if sources else NUMPY)
        self._worker = NUMBA if self._staged else self._home
        self._constants = list(constants)  # to keep them alive
        self._fixed = [constant.address(self._gpu) for constant in constants]
        self._shapes = [(shape_of(y, sizes), y.dtype, _order(y)) for y in fusion.new_outputs]
        self._outputs = [self._output(y, sizes) for y in fusion.new_outputs]
        self._count = len(fusion.new_outputs)
        stages = [x for x in actions if isinstance(x, Stage)]
        self._steps = self._arranged(fusion, actions, sizes, placement, checker)

        inputs = [x for x in fusion.inputs if isinstance(x, Scalar)]
        self._scalars = [scalar_values(stage, inputs, sizes) for stage in stages]
        constant = not (inputs and any(stage.lowered.program.arguments for stage in stages))
        self._same_numbers = self._numbers([0] * len(inputs)) if constant else None
        self._last_numbers: tuple[list[Any], Sequence[Sequence[Any]]] = [], []

        self._moved = _arrays_to_copy(fusion, stages, [x for _, x in sources], placement)
        targets = written_slots(fusion)
        names = {k: fusion.names[fusion.input_tensors[k]] for k in (*targets, *also_written)}
        self._writes = Writes(names, targets, sources, self._moved, self._gpu) if names else None
        self._check = _checker(sources)
        self._bytes = sum(len(layout.span) for _, layout in sources if not layout.empty)
        #: Gives the one stream that the arguments are ready on, if there is nothing more to do.
        self._only_stream: Callable[[], int] | None = None
        if len(set(libraries)) == 1 and not (
            self._moved or self._staged or self._home.checks_results or self._writes
        ):
            self._only_stream = int if self._gpu is None else self._home.current_stream(self._gpu)
        #: The commonest call needs no table: it is one kernel, from the arguments to one output.
        self._simplest: tuple[Allocator, Callable[..., None]] | None = None
        if len(actions) == self._count == 1 and not (constants or self._steps[0].allocators):
            in_order = [*map(id, fusion.input_tensors + fusion.outputs)]
            if stages and [*map(id, stages[0].tensors)] == in_order and not any(stages[0].offsets):
                self._simplest = self._outputs[0], self._steps[0].launch

    def _output(self, tensor: Tensor, sizes: Sizes) -> Allocator:
        own = partial(self._worker.allocator, order=_order(tensor))
        return self._allocator(tensor, sizes, self._worker.temporary if self._staged else own)

    def _allocator(self, tensor: Tensor, sizes: Sizes, make: Callable[..., Allocator]) -> Allocator:
        """No kernel writes a tensor's invalid positions, so they are zeroed beforehand."""
        shape, device = shape_of(tensor, sizes), self._gpu
        count = math.prod(shape) * tensor.itemsize
        if count > sys.maxsize:
            raise OutOfMemoryError(f"No memory can hold an array of shape {shape}.")
        allocate = make(shape, tensor.dtype, device)
        has_margins = any(axis.start or axis.stop for axis in tensor.domain.shown)
        if not (count and (has_margins or self._checked)):
            return allocate

        def filled(stream: int) -> tuple[Any, int]:
            array, address = allocate(stream)
            if device is None:
                ctypes.memset(address, 0 if has_margins else _POISON, count)
            else:
                gpu.zero(address, count, device, stream)
            return array, address

        return filled

    def _temporary(self, allocate: Allocator) -> Allocator:
        """Memory that the caller never sees, and so could not keep alive for a CUDA graph."""
        if self._gpu is None or self._worker.knows_graphs:
            return allocate

        def kept(stream: int) -> tuple[Any, int]:
            array, address = allocate(stream)
            gpu.keep_if_captured(array, stream)
            return array, address

        return kept

    def _arranged(
        self,
        fusion: Fusion,
        actions: Sequence[Action],
        sizes: Sizes,
        placement: Placement,
        kind: type[checks.Checker],
    ) -> list[_Step]:
        """Give each tensor its slot in the table, and each temporary one its lifetime."""
        lasting = fusion.input_tensors + fusion.new_outputs
        slots: dict[Any, int] = {tensor: k for k, tensor in enumerate(lasting)}
        last_use = {tensor: n for n, action in enumerate(actions) for tensor in action.tensors}
        make, numbers, steps = self._worker.temporary, itertools.count(), list[_Step]()
        checker = next((kind(x, self._gpu) for x in actions if isinstance(x, Checks)), None)
        results = {t: k for x in actions if isinstance(x, Checks) for k, t in enumerate(x.tensors)}
        first_write = next((n for n, x in enumerate(actions) if _writes(x, fusion)), len(actions))
        for n, action in enumerate(actions):
            if isinstance(action, Checks):
                assert checker is not None
                steps.append(_Step([], checker.mark, picker([]), -1, []))
                continue
            launch, tensors = self._launch_of(action, placement), action.tensors
            new: dict[Any, Allocator] = {
                t: checker.allocator(results[t])
                if checker and t in results
                else self._temporary(self._allocator(t, sizes, make))
                for t in tensors
                if t not in slots
            }
            if (scratch := launch.scratch_bytes) and scratch not in slots:  # Kernels take turns.
                new[scratch] = self._temporary(make((scratch,), BYTE, self._gpu))
            slots.update(zip(new, itertools.count(len(slots)), strict=False))
            done = {slots[x] for x in tensors if last_use[x] == n}
            finished = [k - len(fusion.input_tensors) for k in done if k >= len(lasting)]
            pick = picker([slots[tensor] for tensor in tensors], action.offsets)
            number = next(numbers) if isinstance(action, Stage) else -1
            steps.append(
                _Step(
                    [*new.values()], launch.__call__, pick, number, finished, slots.get(scratch, 0)
                )
            )
        early = [allocate for step in steps[first_write:] for allocate in step.allocators]
        steps[first_write:] = (step._replace(allocators=[]) for step in steps[first_write:])
        if early or checker:
            steps.insert(
                first_write,
                _Step(early, checker.wait if checker else _nothing, picker([]), -1, []),
            )
        return steps

    def _launch_of(self, action: Stage | Multiply, placement: Placement) -> Launch:
        if isinstance(action, Multiply):
            return blas.product(action.layouts, self._gpu)
        program = placement.program(action, self._checked)
        executable = backends.load(program, placement.device, self._checked, self._gpu or 0)
        return executable.bind(action.sizes)

    def run(self, arguments: Arguments, stream: Any = None) -> list[Any]:
        """The outputs. On a GPU, they are ready once the stream reaches this point."""
        numbers, given = self._same_numbers or self._numbers(arguments.numbers), arguments.addresses
        owned = self._check is None or self._check(arguments.arrays, given)
        try:
            if not (owned and stream is None and self._only_stream):
                if self._writes:
                    self._writes.check(arguments)
                results = self._move_and_launch(arguments, numbers, stream)
                if self._writes:
                    self._writes.finish(arguments)
                return self._checked_results(results) if self._home.checks_results else results
            if self._simplest is None:
                return self._launch(given, numbers, self._only_stream())
            allocate, launch = self._simplest
            array, address = allocate(stream := self._only_stream())
            launch([*given, address], numbers[0], stream)
            return [array]
        except Exception as error:
            if self._home.ran_out(error):
                raise out_of_memory(error) from None
            raise

    def launch(self, addresses: list[int], numbers: list[Any], stream: int) -> list[Any]:
        """The outputs, for a caller that vouches for its arrays and has them on this stream.

        Its numbers keep their types, and seldom change. Zeros are equal whatever their signs.
        """
        if (known := self._same_numbers) is None:
            given, known = self._last_numbers
            if numbers != given or 0 in numbers:
                self._last_numbers = numbers, (known := self._numbers(numbers))
        return self._launch(addresses, known, stream)

    def _checked_results(self, results: list[Any]) -> list[Any]:
        self._home.check_results(results)
        pairs = zip(results, self._shapes, strict=True)
        return [self._home.in_shape(y, order) if order else y for y, (_, _, order) in pairs]

    def _move_and_launch(
        self, arguments: Arguments, numbers: Sequence[Sequence[Any]], stream: Any
    ) -> list[Any]:
        given = [*arguments.addresses]
        for slot, layout in self._moved:
            copy, given[slot] = relocate(given[slot], layout, self._gpu)
            arguments.arrays.append(copy)  # to keep it alive
        if self._gpu is None and stream is not None:
            raise LaunchError('A stream is for the GPU. Pass GPU arrays, or device="cuda".')
        arrays = [] if self._staged else list(zip(self._libraries, arguments.arrays, strict=False))
        with (
            nullcontext(0)
            if self._gpu is None
            else borrowing(arrays, self._bytes, stream, self._worker, self._gpu) as handle
        ):
            results = self._launch(given, numbers, handle)
            if self._writes:
                self._writes.copy_back(given, arguments.addresses, handle)
            return results

    def _numbers(self, given: list[Any]) -> Sequence[Sequence[Any]]:
        """Those of each kernel, and at the end none, for any other step."""
        return [*[calculate(given) for calculate in self._scalars], ()]

    def _launch(self, given: list[int], numbers: Sequence[Sequence[Any]], stream: int) -> list[Any]:
        table, arrays = given + self._fixed, []
        if stream and self._constants:
            gpu.keep_if_captured(self._constants, stream)
        for allocate in self._outputs:
            array, address = allocate(stream)
            arrays.append(array)
            table.append(address)
        for allocators, launch, buffers, number, finished, scratch in self._steps:
            for allocate in allocators:
                array, address = allocate(stream)
                arrays.append(array)
                table.append(address)
            launch(buffers(table), numbers[number], stream, table[scratch])
            for position in finished:
                arrays[position] = array = None
        return (
            self._fetch(table[len(table) - len(arrays) :], stream)
            if self._staged
            else arrays[: self._count]
        )

    def _fetch(self, sources: list[int], stream: int) -> list[Any]:
        """Copies of the outputs, in the host library that the arguments came from."""
        results = []
        for source, (shape, dtype, order) in zip(sources, self._shapes, strict=False):
            result, target = self._home.allocator(shape, dtype, None, order)(0)
            if count := math.prod(shape) * dtype.itemsize:
                gpu.download(target, source, count, self._gpu or 0, stream)
            results.append(result)
        return results


def _order(output: Tensor) -> Order | None:
    return order if permutes(order := output.domain.allocation) else None


def _checker(sources: Sequence[tuple[Library, Layout]]) -> Checker | None:
    """All that the libraries check on each call."""
    places: dict[Library, dict[int, Layout]] = {}
    for slot, (library, layout) in enumerate(sources):
        places.setdefault(library, {})[slot] = layout
    checks = [check for library, own in places.items() if (check := library.checker(own))]
    if len(checks) < 2:
        return next(iter(checks), None)
    return lambda *call: sum(check(*call) for check in checks) == len(checks)


def picker(slots: list[int], offsets: Sequence[int] = ()) -> Callable[[Any], Sequence[Any]]:
    """Takes these items of a list, as a sequence even if there is one, and adds any offsets."""
    pick = (
        itemgetter(*slots)
        if len(slots) > 1
        else itemgetter(slice(sum(slots), sum(slots) + len(slots)))
    )
    return (lambda table: [*map(add, pick(table), offsets)]) if any(offsets) else pick


def _nothing(*_: Any) -> None:
    pass


def _writes(action: Action, fusion: Fusion) -> bool:
    """Whether it changes an argument."""
    if not isinstance(action, Stage):
        return False
    written = (action.tensors[slot] for slot in written_slots(action.lowered.schedule.fusion))
    return any(x in fusion.names and fusion.is_input(x) for x in written)


def scalar_values(
    stage: Stage, inputs: list[Scalar], sizes: Sizes
) -> Callable[[list[Any]], list[Any]]:
    """From the numbers of a call to a kernel's arguments."""
    arguments, own = stage.lowered.program.arguments, stage.lowered.schedule.fusion.inputs
    wanted = [argument.scalar for argument in arguments]
    if stage.scalars is None:
        calculate = Calculator(inputs, wanted, sizes)
        return lambda given: list(map(_converted, arguments, calculate(given)))
    first = Calculator(inputs, stage.scalars, sizes)
    second = Calculator([x for x in own if isinstance(x, Scalar)], wanted, stage.sizes)
    return lambda given: list(map(_converted, arguments, second(first(given))))


def _arrays_to_copy(
    fusion: Fusion, stages: Sequence[Stage], layouts: Sequence[Layout], placement: Placement
) -> list[tuple[int, Layout]]:
    """The arguments that must go to the GPU, or to a better aligned address."""
    needs: dict[Tensor, int] = {}
    for stage in stages:
        for tensor, buffer in zip(stage.tensors, stage.lowered.program.buffers, strict=True):
            needs[tensor] = max(needs.get(tensor, 1), buffer.alignment)
    copies = []
    for slot, (tensor, layout) in enumerate(zip(fusion.input_tensors, layouts, strict=False)):
        misaligned = layout.alignment < needs.get(tensor, 1) and not layout.empty
        if misaligned and layout.gpu is not None:
            raise LaunchError(
                f"The kernel reads {fusion.names[tensor]} in vectors of {needs[tensor]} bytes, but "
                f"its address is aligned to only {layout.alignment}. Pass a copy of the array, or "
                "vectorize less."
            )
        if misaligned or (placement.staged and not layout.empty):
            copies.append((slot, layout))
    return copies


def _converted(argument: Argument, value: Any) -> Any:
    """A scalar's value, in the type in which a kernel takes it."""
    scalar, dtype = argument.scalar, argument.dtype
    if scalar.kind is int and not isinstance(value, int):
        raise LaunchError(f"{scalar.name} was taken to be an integer, but it is {value}.")
    try:
        return dtype.type(value)
    except (OverflowError, TypeError, ValueError):
        raise LaunchError(
            f"{scalar.name} is {brief(value)}, which is out of range for {dtype}. "
            "Convert the tensor beside it to a wider type with astype."
        ) from None
