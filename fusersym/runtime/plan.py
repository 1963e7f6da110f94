"""The launches for one kind of call, with everything decided but addresses and numbers."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fusersym import backends
from fusersym.errors import LaunchError
from fusersym.ir import Fusion, Scalar, Tensor
from fusersym.lowering.program import Program
from fusersym.runtime import gpu
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.binding import Sizes, shape_of
from fusersym.runtime.layout import BYTE, Layout
from fusersym.runtime.libraries import CUDA_INTERFACE, NUMPY, Library
from fusersym.runtime.numbers import Calculator, convert
from fusersym.runtime.placement import Constant, Placement, relocate

_POISON = 0xFF  # NaN in every float type
_load = functools.lru_cache(maxsize=256)(backends.load)  # to print each program only once


class Stage(NamedTuple):
    """One kernel of a call. ``tensors`` stand for the program's buffers."""

    program: Program
    tensors: Sequence[Tensor]
    sizes: Sizes


class Plan:
    """Allocates the outputs of ``fusion``, and fills those that are not empty by its ``stages``.

    A call keeps a table of addresses: the arguments', the constants', then those of what it
    allocates, which is the outputs, the tensors between kernels, and scratch memory.
    """

    def __init__(
        self,
        fusion: Fusion,
        stages: Sequence[Stage],
        sizes: Sizes,
        sources: Sequence[tuple[Library, Layout]],
        placement: Placement,
        *,
        constants: Sequence[Constant] = (),
        checked: bool = False,
    ) -> None:
        if placement.staged and not backends.cuda_available():
            raise LaunchError('The device is "cuda", but there is no GPU here that numba can use.')
        self._gpu, self._staged = placement.gpu, placement.staged
        libraries = [library for library, _ in sources]
        self._home = libraries[0] if sources else NUMPY
        self._producers = [
            (library.stream, slot)
            for slot, library in enumerate(libraries)
            if not self._staged and (library.arrays_name_streams or library not in libraries[:slot])
        ]
        self._worker = CUDA_INTERFACE if self._staged else self._home
        self._constants = constants  # to keep them alive
        self._fixed = [constant.address(self._gpu) for constant in constants]

        tensors = [*fusion.input_tensors, *fusion.outputs, *(t for s in stages for t in s.tensors)]
        slots = {tensor: slot for slot, tensor in enumerate(dict.fromkeys(tensors))}
        made = [(shape_of(t, sizes), t.dtype) for t in list(slots)[len(fusion.input_tensors) :]]
        self._outputs = made[: len(fusion.outputs)]
        self._poisoned = [math.prod(shape) * dtype.itemsize for shape, dtype in made if checked]

        self._steps: list[tuple[backends.Launch, list[int], int]] = []
        for number, (program, buffers, values) in enumerate(stages):
            launch = _load(program, placement.device, checked, self._gpu or 0).bind(values)
            self._steps.append((launch, [slots[t] for t in buffers], number))
        scratch = max((launch.scratch_bytes for launch, *_ in self._steps), default=0)
        self._has_scratch = scratch > 0
        self._allocators = [
            self._worker.allocator(shape, dtype, self._gpu)
            for shape, dtype in made + [((scratch,), BYTE)] * self._has_scratch
        ]

        inputs = [x for x in fusion.inputs if isinstance(x, Scalar)]
        wanted = [stage.program.arguments for stage in stages]
        self._scalars = [(w, Calculator(inputs, [x.scalar for x in w], sizes)) for w in wanted]
        self._no_numbers = None if any(wanted) else wanted
        self._moved = _arrays_to_copy(fusion, stages, [x for _, x in sources], placement)

    def run(self, arguments: Arguments, stream: Any = None) -> list[Any]:
        """The outputs. On a GPU, they are ready once the stream reaches this point."""
        numbers = self._no_numbers or self._numbers(arguments.numbers)
        for slot, layout in self._moved:
            copy, arguments.addresses[slot] = relocate(arguments.addresses[slot], layout, self._gpu)
            arguments.arrays.append(copy)  # to keep it alive
        if self._gpu is None:
            if stream is not None:
                raise LaunchError('A stream is for the GPU. Pass GPU arrays, or device="cuda".')
            return self._launch(arguments.addresses, numbers, 0)
        if stream is None:
            return self._launch(arguments.addresses, numbers, self._join(arguments, None))
        handle = self._join(arguments, gpu.stream_handle(stream))
        with self._worker.working_on(handle, self._gpu):
            return self._launch(arguments.addresses, numbers, handle)

    def _numbers(self, given: list[Any]) -> Sequence[Sequence[Any]]:
        return [
            list(map(convert, arguments, calculate(given)))
            for arguments, calculate in self._scalars
        ]

    def _join(self, arguments: Arguments, stream: int | None) -> int:
        """The stream to run on, by default the first array's, made to wait for all the others."""
        assert self._gpu is not None
        for stream_of, slot in self._producers:
            producer = stream_of(arguments.arrays[slot], self._gpu)
            if stream is None:
                stream = producer
            elif producer != stream and producer is not None:
                gpu.wait(stream, producer, self._gpu)
        return stream or 0

    def _launch(self, given: list[int], numbers: Sequence[Sequence[Any]], stream: int) -> list[Any]:
        table, arrays = given + self._fixed, []
        for allocate in self._allocators:
            array, address = allocate(stream)
            arrays.append(array)
            table.append(address)
        if self._poisoned:
            for address, size in zip(table[-len(arrays) :], self._poisoned, strict=False):
                ctypes.memset(address, _POISON, size)
        scratch = table[-1] if self._has_scratch else 0
        for launch, slots, number in self._steps:
            launch([table[slot] for slot in slots], numbers[number], stream, scratch)
        if self._staged:
            return self._fetch(table[-len(arrays) :], stream)
        return arrays[: len(self._outputs)]

    def _fetch(self, sources: list[int], stream: int) -> list[Any]:
        """Copies of the outputs, in the host library that the arguments came from."""
        results = []
        for source, (shape, dtype) in zip(sources, self._outputs, strict=False):
            result, target = self._home.allocator(shape, dtype, None)(0)
            if count := math.prod(shape) * dtype.itemsize:
                gpu.download(target, source, count, self._gpu or 0, stream)
            results.append(result)
        return results


def _arrays_to_copy(
    fusion: Fusion, stages: Sequence[Stage], layouts: Sequence[Layout], placement: Placement
) -> list[tuple[int, Layout]]:
    """The arguments that must go to the GPU, or to a better aligned address."""
    needs: dict[Tensor, int] = {}
    for stage in stages:
        for tensor, buffer in zip(stage.tensors, stage.program.buffers, strict=True):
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
