"""A lowered schedule, and the sizes that it can run with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from sympy import Symbol

from fusersym.errors import LaunchError, ScheduleError
from fusersym.indexing import Indexer
from fusersym.ir import MemoryType, Tensor, TensorRef
from fusersym.ir.sizes import Sizes, require, size_value, where
from fusersym.kernel_ir import Program, touches_in
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.passes import Requirement, build, requirements
from fusersym.lowering.questions import Question
from fusersym.schedule import Schedule
from fusersym.schedule.launch import DIMENSIONS
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    compile_expressions,
    formula,
    less_equal,
    negate,
    size_facts,
)
from fusersym.symbolic.evaluation import value_of
from fusersym.target import block_limits, check_threads

#: A launch dimension that nothing else sets, along x, y and z.
DEFAULT_DIMENSIONS = dict(zip(DIMENSIONS.values(), (128, 4, 2) * 2, strict=True))
#: The least number that a 32-bit index cannot hold.
_WIDE = 2**31


def lower(schedule: Schedule, own_guards: Mapping[Tensor, Condition] | None = None) -> "Lowered":
    """Index a schedule, give it buffers, and build its program."""
    indexer, needs = requirements(schedule)
    if own_guards:
        indexer = Indexer(indexer.schedule, indexer.facts, indexer.loops, own_guards)
    buffers = Buffers(indexer)
    program, peaks = build(indexer, buffers)
    block_facts = tuple(_block_facts(program, indexer.sizes))
    return Lowered(schedule, indexer, buffers, program, needs, block_facts, peaks)


def _block_facts(program: Program, sizes: Context) -> Iterator[Condition]:
    """Refuse a block that is too large at all sizes. Gives the limits that sizes decide."""
    for condition, message in block_limits(program.block):
        if sizes.proves(negate(condition)):
            raise ScheduleError(message)
        if not sizes.proves(condition):
            sizes = sizes.assuming(condition)
            yield condition


@dataclass(frozen=True, eq=False)
class Lowered:
    """The kernel IR of a schedule, and the formulas that it was made from.

    Attributes:
        requirements: the conditions on sizes and strides that each launch must check.
        block_facts: those under which a GPU can run its block.
        peaks: the formulas that decide how wide its indices must be.
    """

    schedule: Schedule
    indexer: Indexer
    buffers: Buffers
    program: Program
    requirements: tuple[Requirement, ...]
    block_facts: tuple[Condition, ...]
    peaks: tuple[Expr, ...]

    @cached_property
    def wide(self) -> "Lowered":
        """The same with 64-bit indices."""
        return replace(self, program=replace(self.program, index_bits=64))

    @property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """The half-open range of each variable and stride, as ``simplify`` takes them."""
        others = {x.ticket: x.count for x in self.indexer.last_blocks.values()}
        others |= {i: x.extent for i, x in self.indexer.loaded.items()}
        loops = {i.name: (0, extent) for i, extent in (self.indexer.ranges | others).items()}
        strides = sorted(stride.name for stride in self.schedule.fusion.stride_symbols)
        return {**loops, **dict.fromkeys(strides, (None, None))}

    @property
    def facts(self) -> tuple[Condition, ...]:
        """What the formulas assume about sizes and strides."""
        facts = self.indexer.facts
        return *facts, *size_facts(self.program.sizes, self.ranges, facts)

    def vector_width(self, tensor: TensorRef) -> int:
        """The widest access to an input or output, or else the widest made to compute a tensor."""
        tensor = self.schedule.fusion[tensor]
        external = self.buffers.external
        sources = [tensor] if tensor in external else self.schedule.fusion.producers(tensor)
        buffers = {
            self.buffers.of(x)
            for x in (tensor, *sources)
            if self.schedule.memory_type(x) is not MemoryType.Local
        }
        found = (touch for touch in touches_in(self.program.body) if touch.aligned)
        return max((touch.width for touch in found if touch.buffer in buffers), default=1)

    def bound(self, sizes: Mapping[str, int], *, partial: bool = False) -> Sizes:
        """Sizes by name, if the kernel could run with them. Unless ``partial``, all are needed."""
        names = {size.name: size for size in self.program.sizes}
        strides = {stride.name for stride in self.schedule.fusion.stride_symbols}
        for name, value in sizes.items():
            if not isinstance(value, Integral) or (value < 1 and name not in strides):
                raise LaunchError(f"A size is an integer of at least 1, but {name} = {value!r}.")
        bound = self.launch_sizes({names[n]: int(x) for n, x in sizes.items() if n in names})
        missing = [name for name, size in names.items() if size not in bound]
        if missing and not partial:
            raise LaunchError(f"Listing accesses needs a value for {', '.join(missing)}.")
        for requirement in self.requirements:
            is_decided = not partial or requirement.condition.free_symbols <= bound.keys()
            if is_decided and not value_of(requirement.condition, bound):
                raise LaunchError(requirement.reason)
        self.check_block(bound)
        return bound

    def checked(self, bound: Sizes) -> Sizes:
        """The sizes of a launch, once they are known to meet all that the kernel assumed."""
        sizes = self.launch_sizes(bound)
        for requirement in self.requirements:
            condition = requirement.condition
            require(condition.free_symbols, sizes)
            if not size_value(condition, sizes):
                raise LaunchError(
                    f"{formula(condition)} does not hold{where(condition, sizes)}. "
                    f"{requirement.reason}"
                )
        if self.buffers.slots:  # The CPU can run a larger block, unless its threads fold.
            self.check_block(sizes)
        return sizes

    def check_block(self, sizes: Sizes) -> None:
        """Refuse a block that no GPU can run. An extent that the sizes leave open is at least 1."""
        block = self.program.block
        known = (size_value(n, sizes) if n.free_symbols <= sizes.keys() else 1 for n in block)
        check_threads(tuple(map(int, known)))

    def launch_sizes(self, sizes: Mapping[Symbol, int]) -> dict[Symbol, int]:
        """The sizes, with a value for each launch dimension that a split factor names."""
        bound = {**self.schedule._launch_defaults, **sizes}
        for kind, dimension in DIMENSIONS.items():
            if dimension in self.program.sizes and dimension not in bound:
                loops = (n for loop, n in self.indexer.extents.items() if loop.parallel is kind)
                others = [value_of(n, bound) for n in loops if n.free_symbols <= sizes.keys()]
                bound[dimension] = max(others, default=DEFAULT_DIMENSIONS[dimension])
        return bound

    def index_bits(self, sizes: Mapping[Symbol, int]) -> int:
        """32 if that is enough for every tensor and loop at these sizes, and else 64."""
        values = [sizes[size] for size in self.program.sizes]
        return 32 if max((*self._peak_values(*values), *map(abs, values), 0)) < _WIDE else 64

    def is_always_wide(self) -> bool:
        """Whether it is proved that 32 bits are too few for every call."""
        values = *self.peaks, *self.program.sizes
        return any(self.indexer.sizes.proves(less_equal(_WIDE, value)) for value in values)

    @cached_property
    def _peak_values(self) -> Callable[..., tuple[int, ...]]:
        return compile_expressions(self.peaks, self.program.sizes)

    def question(self, tensor: TensorRef, at: TensorRef | None) -> Question:
        return Question(self.indexer, self.buffers, self.schedule.fusion[tensor], at)
