"""A lowered schedule, and the questions that can be asked of it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import LaunchError, ScheduleError
from fusersym.indexing import Indexer
from fusersym.ir import MemoryType, Tensor, TensorRef
from fusersym.lowering.accesses import accesses
from fusersym.lowering.buffers import Buffers
from fusersym.lowering.passes import build, requirements
from fusersym.lowering.program import walk
from fusersym.lowering.questions import Question
from fusersym.lowering.touches import touches
from fusersym.schedule import Schedule
from fusersym.schedule.launch import DIMENSIONS
from fusersym.symbolic import Condition, Expr, compile_expressions, evaluate, less_equal, size_facts

#: A launch dimension that nothing else sets, along x, y and z.
DEFAULT_DIMENSIONS = dict(zip(DIMENSIONS.values(), (128, 4, 2) * 2, strict=True))
#: The least number that a 32-bit index cannot hold.
_WIDE = 2**31


class Lowered:
    """The kernel IR of a schedule, with its formulas. All indices count elements.

    Attributes:
        _program: the kernel IR, with 32-bit indices.
        _requirements: the conditions on sizes and strides that each launch must check.
    """

    def __init__(
        self, schedule: Schedule, own_guards: Mapping[Tensor, Condition] | None = None
    ) -> None:
        if not isinstance(schedule, Schedule):
            raise ScheduleError("Only a schedule can be lowered: lower(Schedule(fusion)).")
        self.schedule = schedule
        self._indexer, self._requirements = requirements(schedule)
        if own_guards:
            usual = self._indexer
            self._indexer = Indexer(usual.schedule, usual.facts, usual.loops, own_guards)
        self._buffers = Buffers(self._indexer)
        self._program, self._peaks = build(self._indexer, self._buffers)

    @property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """The half-open range of each loop variable and stride, as ``simplify`` takes them."""
        tickets = {x.ticket: x.count for x in self._indexer.finishers.values()}
        loops = {i.name: (0, extent) for i, extent in (self._indexer.ranges | tickets).items()}
        strides = sorted(stride.name for stride in self.schedule.fusion.stride_symbols)
        return {**loops, **dict.fromkeys(strides, (None, None))}

    @property
    def facts(self) -> tuple[Condition, ...]:
        """What the formulas assume about sizes and strides."""
        facts = self._indexer.facts
        return *facts, *size_facts(self._program.sizes, self.ranges, facts)

    def index(self, tensor: TensorRef, at: TensorRef | None = None, simplify: bool = True) -> Expr:
        """The offset at which a tensor is written, or at which the consumer ``at`` reads it.

        An input is only read, so ``at`` may be left out if all its consumers agree.
        """
        return self._question(tensor, at).address(simplify)

    def predicate(
        self, tensor: TensorRef, at: TensorRef | None = None, simplify: bool = True
    ) -> Condition:
        """The guard under which a tensor is written, or under which it is read.

        For a reduction, it is the guard under which an element is folded in.
        """
        return self._question(tensor, at).guard(simplify)

    def allocation(self, tensor: TensorRef) -> Expr:
        """How many elements a tensor takes: for each thread if local, each block if shared."""
        return self._buffers.of(self.schedule.fusion[tensor]).size

    def vector_width(self, tensor: TensorRef) -> int:
        """The widest access to an input or output, or else the widest made to compute a tensor."""
        tensor = self.schedule.fusion[tensor]
        external = self._buffers.external
        sources = [tensor] if tensor in external else self.schedule.fusion.producers(tensor)
        buffers = {
            self._buffers.of(x)
            for x in (tensor, *sources)
            if self.schedule.memory_type(x) is not MemoryType.Local
        }
        found = (touch for statement in walk(self._program.body) for touch in touches(statement))
        return max((touch.width for touch in found if touch.buffer in buffers), default=1)

    def accesses(self, tensor: TensorRef, /, **sizes: int) -> NDArray[Any]:
        """Every access to a tensor at these sizes: ``offset``, ``write``, and ``bx`` to ``tz``.

        There is one row for each element, in program order within each thread.
        """
        buffer = self._buffers.of(self.schedule.fusion[tensor])
        return accesses(self._program, buffer, self._bound(sizes))

    def _bound(self, sizes: Mapping[str, int], *, partial: bool = False) -> dict[Symbol, int]:
        """Sizes by name, if the kernel could run with them. Unless ``partial``, all are needed."""
        names = {size.name: size for size in self._program.sizes}
        strides = {stride.name for stride in self.schedule.fusion.stride_symbols}
        for name, value in sizes.items():
            if not isinstance(value, Integral) or (value < 1 and name not in strides):
                raise LaunchError(f"A size is an integer of at least 1, but {name} = {value!r}.")
        bound = self._launch_sizes({names[n]: value for n, value in sizes.items() if n in names})
        missing = [name for name, size in names.items() if size not in bound]
        if missing and not partial:
            raise LaunchError(f"Listing accesses needs a value for {', '.join(missing)}.")
        named = {size.name: value for size, value in bound.items()}
        for requirement in self._requirements:
            is_decided = not partial or requirement.condition.free_symbols <= bound.keys()
            if is_decided and not evaluate(requirement.condition, **named):
                raise LaunchError(requirement.reason)
        return {size: int(value) for size, value in bound.items()}

    def _launch_sizes(self, sizes: Mapping[Symbol, int]) -> dict[Symbol, int]:
        """The sizes, with a value for each launch dimension that a split factor names."""
        bound = {**self.schedule._launch_defaults, **sizes}
        named = {size.name: value for size, value in bound.items()}
        for kind, dimension in DIMENSIONS.items():
            if dimension in self._program.sizes and dimension not in bound:
                loops = (n for loop, n in self._indexer.extents.items() if loop.parallel is kind)
                others = [evaluate(n, **named) for n in loops if n.free_symbols <= sizes.keys()]
                bound[dimension] = max(others, default=DEFAULT_DIMENSIONS[dimension])
        return bound

    def _index_bits(self, sizes: Mapping[Symbol, int]) -> int:
        """32 if that is enough for every tensor and loop at these sizes, and else 64."""
        values = [sizes[size] for size in self._program.sizes]
        return 32 if max((*self._peak_values(*values), *map(abs, values), 0)) < _WIDE else 64

    def _is_always_wide(self) -> bool:
        """Whether it is proved that 32 bits are too few for every call."""
        values = *self._peaks, *self._program.sizes
        return any(self._indexer.sizes.proves(less_equal(_WIDE, value)) for value in values)

    @cached_property
    def _peak_values(self) -> Callable[..., tuple[int, ...]]:
        return compile_expressions(self._peaks, self._program.sizes)

    def _question(self, tensor: TensorRef, at: TensorRef | None) -> Question:
        return Question(self._indexer, self._buffers, self.schedule.fusion[tensor], at)
