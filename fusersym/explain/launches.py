"""All that a kernel's PTX needs to be launched by another program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from fusersym import backends
from fusersym.backends.cuda.compiler import KERNEL_NAME
from fusersym.backends.executable import Shape, Signature
from fusersym.backends.printing.scope import Passing
from fusersym.compile import Stage
from fusersym.errors import LaunchError
from fusersym.explain.report import Report, Table
from fusersym.ir import Fusion, Scalar
from fusersym.ir.layout import Layout, dense_strides
from fusersym.ir.sizes import Sizes, shape_of
from fusersym.kernel_ir import launch_space
from fusersym.lowering import Lowered
from fusersym.runtime.plan import scalar_values
from fusersym.symbolic import formula
from fusersym.target import VECTOR_BYTES, check_block, check_grid, check_parameters


@dataclass(frozen=True)
class Parameter:
    """One ``.param`` of the entry: a number of type ``dtype``, or the address of such elements.

    Attributes:
        role: an ``updated`` array is an input that is also written.
        value: that of a ``number``.
        position: of an input among the kernel's arguments, or of an output among its results.
        strides: in elements. The address is that of the element whose indices are all 0.
        alignment: the address is a multiple of so many bytes.
        zeroed_bytes: so many, from the address on, must be zero before each launch.
    """

    name: str
    role: Literal["input", "updated", "output", "workspace", "number"]
    dtype: str
    value: float | None = None
    position: int | None = None
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    alignment: int = 0
    zeroed_bytes: int = 0


@dataclass(frozen=True, repr=False)
class LaunchDescription:
    """One launch of a kernel. ``dataclasses.asdict`` gives what JSON can hold."""

    entry: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    arguments: tuple[Parameter, ...]
    cluster: tuple[int, ...] = (1, 1, 1)
    cooperative: bool = False

    @property
    def workspace(self) -> tuple[Parameter, ...]:
        """The arguments that are memory for the launch alone."""
        return tuple(x for x in self.arguments if x.role == "workspace")

    def _report(self) -> Report:
        rows = [(x.name, x.role, x.dtype, _in_words(x)) for x in self.arguments]
        grid = f"{'Cooperative grid' if self.cooperative else 'Grid'} {self.grid}"
        grid += f" in clusters of {self.cluster}" * (prod(self.cluster) > 1)
        return Report(
            f"Launch of {self.entry}",
            f"{grid}, block {self.block}, {self.shared_bytes:,} bytes of shared memory.",
            Table(("argument", "role", "type", "value"), rows),
        )

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def _in_words(x: Parameter) -> str:
    if x.role == "number":
        return str(x.value)
    strides = "" if x.strides == dense_strides(x.shape) else f", strides {x.strides}"
    zeroed = f", the first {x.zeroed_bytes:,} bytes zero" if x.zeroed_bytes else ""
    return f"shape {x.shape}{strides}, aligned to {x.alignment}{zeroed}"


def describe(
    lowered: Lowered, fusion: Fusion, sizes: Sizes, layouts: Sequence[Layout], numbers: list[Any]
) -> LaunchDescription:
    """The launch of this program, with its own index width, at sizes that have been checked.

    Its arrays are those of the ``fusion``, which is the kernel's as it is called.
    """
    if lowered.index_bits(sizes) > lowered.program.index_bits:
        raise LaunchError(
            "These arrays need 64-bit indices, but this kernel's PTX has 32-bit ones. Take the "
            'kernel from f.kernels(*arrays, device="cuda"), or schedule it with an assumption '
            'such as assume("N >= 2**31").'
        )
    signature = backends.signature(lowered.program)
    shape = signature.shape(sizes)
    listing, target = signature.listing, backends.gpu_target()
    check_block(shape.block, shape.shared_bytes, target)
    if listing.cooperative:
        shape = signature.in_teams(shape, target.multiprocessors)
    check_grid(shape.grid)
    check_parameters(signature.gpu_parameters.size)
    arguments = (
        *_arrays(lowered, fusion, sizes, layouts),
        *_scalars(lowered, sizes, numbers),
        *_workspaces(signature, shape),
        *_sizes(signature, shape),
    )
    launch = shape.grid, shape.block, shape.shared_bytes
    return LaunchDescription(KERNEL_NAME, *launch, arguments, listing.cluster, listing.cooperative)


def _arrays(
    lowered: Lowered, fusion: Fusion, sizes: Sizes, layouts: Sequence[Layout]
) -> Iterator[Parameter]:
    buffers = iter(lowered.program.buffers)
    written = {fusion.memory_of(y) for y in fusion.outputs}
    for x, layout, buffer in zip(fusion.input_tensors, layouts, buffers, strict=False):
        yield Parameter(
            buffer.name,
            "updated" if x in written else "input",
            x.dtype.name,
            position=[*map(id, fusion.inputs)].index(id(x)),
            shape=layout.shape,
            strides=layout.strides,
            alignment=buffer.alignment,
        )
    for y, buffer in zip(fusion.new_outputs, buffers, strict=True):
        shape = shape_of(y, sizes)
        has_unwritten = any(axis.start or axis.stop for axis in y.domain.shown)
        yield Parameter(
            buffer.name,
            "output",
            y.dtype.name,
            position=[*map(id, fusion.outputs)].index(id(y)),
            shape=shape,
            strides=dense_strides(shape, y.domain.allocation),
            alignment=buffer.alignment,
            zeroed_bytes=prod(shape) * y.itemsize if has_unwritten else 0,
        )


def _scalars(lowered: Lowered, sizes: Sizes, numbers: list[Any]) -> Iterator[Parameter]:
    inputs = [x for x in lowered.schedule.fusion.inputs if isinstance(x, Scalar)]
    values = scalar_values(Stage(lowered, (), sizes), inputs, sizes)(numbers)
    for argument, value in zip(lowered.program.arguments, values, strict=True):
        yield Parameter(argument.scalar.name, "number", argument.dtype.name, value.item())


def _workspaces(signature: Signature, shape: Shape) -> Iterator[Parameter]:
    def memory(name: str, size: int, zeroed: int) -> Parameter:
        return Parameter(
            name, "workspace", "uint8", None, None, (size,), (1,), VECTOR_BYTES, zeroed
        )

    if signature.listing.workspace.offsets:
        yield memory("workspace", shape.workspace_bytes, shape.counter_bytes)
    if signature.listing.scratch_bytes != 0:
        yield memory("scratch", shape.scratch_bytes, 0)


def _sizes(signature: Signature, shape: Shape) -> Iterator[Parameter]:
    """Each is named by its formula. A divisor comes with the two numbers that divide by it."""
    space, values = launch_space(signature.program), iter(shape.parameters)
    for host in signature.listing.host_values:
        name = formula(space.written_out(host.formula))
        dtype = np.dtype("q" if host.passing is Passing.WIDE else signature.index_code).name
        yield Parameter(name, "number", dtype, next(values))
        if host.passing is Passing.DIVISOR:
            yield Parameter(f"multiplier of {name}", "number", dtype, next(values))
            yield Parameter(f"shift of {name}", "number", dtype, next(values))
