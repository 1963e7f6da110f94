"""What the backends of both devices offer, and the work that they share for each shape."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from sympy import Symbol

from fusersym.backends.language.indices import division_constants
from fusersym.backends.printing.scope import Passing
from fusersym.backends.printing.storage import cluster_axis
from fusersym.backends.printing.writer import Listing
from fusersym.errors import LaunchError
from fusersym.kernel_ir import Exchange, MatrixLoad, MatrixMultiply, Program, find, launch_space
from fusersym.symbolic import compile_expressions
from fusersym.target import check_whole_warps


class Launch(ABC):
    """A kernel, ready to run on arrays of one shape. Many threads may call it at once."""

    scratch_bytes: int = 0

    @abstractmethod
    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        """Runs on the program's buffers and arguments, in their order.

        On the GPU this only queues the kernel on ``stream``, and ``scratch`` is the 16-byte aligned
        address of ``scratch_bytes`` bytes. The CPU uses neither, and returns when it is done.
        """


@dataclass(frozen=True)
class Shape:
    """The value of every formula that a launch depends on."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    scratch_bytes: int
    workspace_bytes: int
    counter_bytes: int
    buffer_sizes: tuple[int, ...]
    parameters: tuple[int, ...]


class Signature:
    """What a kernel takes, and the launch that it needs at any sizes. This compiles nothing."""

    def __init__(self, program: Program, listing: Listing) -> None:
        self.program, self.listing = program, listing
        self._needs_whole_warps = bool(find(program.body, Exchange | MatrixLoad | MatrixMultiply))
        self._cluster_axis, launch = cluster_axis(program), launch_space(program)
        formulas = [*program.grid, *program.block, listing.shared_bytes, listing.scratch_bytes]
        formulas += [listing.workspace.size, listing.workspace.counter_bytes]
        formulas += [buffer.size for buffer in program.buffers]
        formulas += [value.formula for value in listing.host_values]
        self._evaluate = compile_expressions(
            [launch.written_out(f) for f in formulas], program.sizes
        )

    def shape(self, sizes: Mapping[Symbol, int]) -> Shape:
        try:
            numbers = self._evaluate(*[int(sizes[size]) for size in self.program.sizes])
        except KeyError as missing:
            raise LaunchError(f"The kernel needs a value for the size {missing}.") from None
        end, bits = 10 + len(self.program.buffers), self.listing.index_bits
        parameters: list[int] = []
        for value, number in zip(self.listing.host_values, numbers[end:], strict=True):
            parameters.append(_wrap(number, 64 if value.passing is Passing.WIDE else bits))
            if value.passing is Passing.DIVISOR:
                # A divisor is only proved positive where it is used, which may be nowhere.
                multiplier, shift = division_constants(max(number, 1), bits)
                parameters += [_wrap(multiplier, bits), shift]
        grid, block, buffers = numbers[:3], numbers[3:6], numbers[10:end]
        if self._needs_whole_warps:
            check_whole_warps(block)
        shared, scratch, workspace, counters = numbers[6:10]
        return Shape(grid, block, shared, scratch, workspace, counters, buffers, tuple(parameters))

    def teams(self, shape: Shape) -> int:
        """How many clusters there are, or else how many blocks."""
        return prod(n for axis, n in enumerate(shape.grid) if axis != self._cluster_axis)

    def in_teams(self, shape: Shape, resident: int) -> Shape:
        """A cooperative launch has as many teams as fit among the blocks that run at once."""
        teams = self.teams(shape)
        blocks = prod(shape.grid) // teams
        if blocks > resident:
            raise LaunchError(
                f"A cluster has {blocks} blocks, which wait for each other, but the GPU can run "
                f"only {resident} of them at once. Give each block a larger part of the row."
            )
        rounds = -(-teams // (resident // blocks))
        return replace(shape, grid=(blocks, -(-teams // rounds), 1))

    def parameter_codes(self, added: str) -> str:
        """The C type of each parameter, as `struct` spells it. The device has ``added`` some."""
        index = self.index_code
        codes = {Passing.INDEX: index, Passing.DIVISOR: 3 * index, Passing.WIDE: "q"}
        return (
            "P" * len(self.program.buffers)
            + "".join(argument.dtype.char for argument in self.program.arguments)
            + ("P" if self.listing.workspace.offsets else "")
            + added
            + "".join(codes[value.passing] for value in self.listing.host_values)
        )

    @property
    def gpu_parameters(self) -> struct.Struct:
        return struct.Struct(self.parameter_codes("P" if self.listing.scratch_bytes != 0 else ""))

    @property
    def index_code(self) -> str:
        return np.dtype(f"int{self.listing.index_bits}").char


class Executable(Signature, ABC):
    """A compiled kernel. Two with the same source share their code."""

    @abstractmethod
    def bind(self, sizes: Mapping[Symbol, int]) -> Launch:
        """Does all the work that depends only on sizes and strides."""


def _wrap(number: int, bits: int) -> int:
    """The signed number with the same low bits."""
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half
