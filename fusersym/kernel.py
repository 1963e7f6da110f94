"""``Kernel``: a lowered schedule that can be read, proved and called."""

import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray
from sympy import S

from fusersym import backends, lowering
from fusersym.autoschedule import Choice
from fusersym.autoschedule.problem import check_changes, decisions, settings
from fusersym.backends.exclusion import PREPARING
from fusersym.calling import Caller
from fusersym.code import Code
from fusersym.compile import Stage
from fusersym.errors import ScheduleError
from fusersym.explain import Picture, Report, recomputed
from fusersym.explain.defaults import with_defaults
from fusersym.explain.indices import explain_index
from fusersym.explain.launches import LaunchDescription
from fusersym.explain.layouts import CuteLayout, fit_layout
from fusersym.explain.pictures.banks import bank_grids
from fusersym.explain.pictures.threads import thread_grids
from fusersym.explain.predicates import explain_predicate
from fusersym.explain.recomputed import explain_recomputed
from fusersym.explain.roles import redundancy
from fusersym.explain.summary import Summary, explain_kernel, explain_parameters, explain_tensor
from fusersym.explain.traffic import Traffic, traffic
from fusersym.explain.views import explain_inlining
from fusersym.explain.widths import explain_vector_width
from fusersym.frontend.tracing.premises import Premises
from fusersym.ir import Scalar, Tensor, TensorRef
from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import Buffer, Program, accesses
from fusersym.lowering import Lowered
from fusersym.lowering.own_guards import own_guard
from fusersym.lowering.questions import Question
from fusersym.maps import IndexMap
from fusersym.maps.kernels import access_map
from fusersym.runtime.libraries.torch_tensors import is_compiling, uncompiled
from fusersym.runtime.placement import Placement, checked_device
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr, formula
from fusersym.verify import Verification, verify

_NARROW = (
    "These 32-bit indices serve each call whose addresses, extents and guards stay below 2**31.",
    "A larger call runs the same code with 64-bit indices.",
)


def lower(schedule: Schedule) -> "Kernel":
    """Turn a schedule into loops, guards and addresses that can be read and run."""
    if not isinstance(schedule, Schedule):
        raise ScheduleError("Only a schedule can be lowered: lower(Schedule(fusion)).")
    lowered = _lowered(schedule)
    if advice := redundancy(lowered):
        warnings.warn(advice, RuntimeWarning, stacklevel=2)
    return Kernel(lowered)


def kernel_of(stage: Stage, placement: Placement, premises: Premises | None = None) -> "Kernel":
    """A stage as a user sees it. If its call needs wide indices on a GPU, it always has them."""
    lowered = stage.lowered
    if placement.gpu is not None and lowered.index_bits(stage.sizes) == 64:
        lowered = lowered.wide
    return Kernel(lowered, stage.reason, stage.choice, premises, stage.sizes)


def _lowered(
    schedule: Schedule, guards: Mapping[Tensor, Condition] | None = None, bits: int = 32
) -> Lowered:
    with PREPARING:
        lowered = lowering.lower(schedule, guards)
    return lowered if bits == 32 else lowered.wide


def _restored(parts: tuple[Any, ...], *rest: Any) -> "Kernel":
    return Kernel(_lowered(*parts), *rest)


class Kernel:
    """One size-generic kernel. It is compiled for a device when it first runs there.

    It holds the stages that made it, which answer all its questions. Indices count elements. If it
    is one of several that a fusion was cut into, ``reason`` says why. One from a torch model has
    the modules and lines that it came from in its ``name``.
    """

    name = ""

    def __init__(
        self,
        lowered: Lowered,
        reason: str = "",
        choice: Choice | None = None,
        premises: Premises | None = None,
        call_sizes: Sizes | None = None,
    ) -> None:
        self.schedule, self.reason = lowered.schedule, reason
        self._lowered, self._program = lowered, lowered.program
        self._choice, self._premises = choice, premises
        self._decisions = tuple(decisions(choice.parameters)) if choice else ()
        self._call_sizes = call_sizes or {}
        self._caller = Caller(lowered, premises)

    # What it was made from.

    @property
    def inputs(self) -> tuple[Tensor | Scalar, ...]:
        return self.schedule.fusion.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.schedule.fusion.outputs

    @property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """The half-open range of each loop variable and stride, as ``simplify`` takes them."""
        return self._lowered.ranges

    @property
    def facts(self) -> tuple[Condition, ...]:
        """What the formulas assume about sizes and strides."""
        return self._lowered.facts

    @property
    def parameters(self) -> dict[str, Any]:
        """The numbers and switches that an automatic scheduler chose."""
        return settings(self._choice.parameters) if self._choice else {}

    def with_parameters(self, **changes: Any) -> "Kernel":
        """The kernel that its scheduler makes with other values for some ``parameters``."""
        if not (changes and self._choice):
            check_changes(None, changes)
            return self
        with PREPARING:
            choice = self._choice.changed(changes)
            lowered = _lowered(choice.schedule(), None, self._program.index_bits)
            lowered.check_block(lowered.checked(dict(choice.problem.sizes)))
        return Kernel(lowered, self.reason, choice, self._premises, self._call_sizes)

    # Formulas.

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

    def index_map(self, tensor: TensorRef, at: TensorRef | None = None) -> IndexMap:
        """``index(tensor, at)`` as a map from the threads, loops and blocks that make it."""
        return access_map(self._lowered, self._question(tensor, at))

    def allocation(self, tensor: TensorRef) -> Expr:
        """How many elements a tensor takes: for each thread if local, each block if shared."""
        return S.Zero if recomputed.hosts(self._lowered, tensor) else self._buffer(tensor).size

    def vector_width(self, tensor: TensorRef) -> int:
        """The widest access to an input or output, or else the widest made to compute a tensor."""
        hosts = recomputed.hosts(self._lowered, tensor) or [self.schedule.fusion[tensor]]
        return max(map(self._lowered.vector_width, hosts))

    def accesses(self, tensor: TensorRef, /, **sizes: int) -> NDArray[Any]:
        """Every access to a tensor at these sizes: ``offset``, ``write``, and ``bx`` to ``tz``.

        There is one row for each element, in program order within each thread.
        """
        buffer = self._buffer(tensor)
        return accesses(self._program, buffer, self._bound(sizes))

    def _bound(self, sizes: Mapping[str, int], *, partial: bool = False) -> Sizes:
        sizes = with_defaults(self._lowered, self._call_sizes, sizes)
        return self._lowered.bound(sizes, partial=partial)

    def _buffer(self, tensor: TensorRef) -> Buffer:
        return self._lowered.buffers.of(recomputed.stored(self._lowered, tensor))

    def _question(self, tensor: TensorRef, at: TensorRef | None) -> Question:
        return recomputed.question(self._lowered, tensor, at)

    # Reasons and pictures. Each reason is given by the code that made the decision.

    def explain(self, tensor: TensorRef | None = None) -> Report:
        """The loops, formulas and reasons of the kernel, or every answer about one tensor."""
        if tensor is None:
            return explain_kernel(self._lowered, self._decisions)
        if report := explain_recomputed(self._lowered, tensor):
            return report
        return explain_tensor(self._lowered, self.schedule.fusion[tensor])

    def explain_index(self, tensor: TensorRef, at: TensorRef | None = None) -> Report:
        """From the loop variables to ``index(tensor, at)``, by transforms and then by rules."""
        if report := explain_recomputed(self._lowered, tensor):
            return report
        first, *others = explain_index(self._question(tensor, at))
        title = f"Indices of {self.schedule.fusion.name(tensor)}"
        return Report(title, first, *others) if others else first

    def explain_predicate(self, tensor: TensorRef, at: TensorRef | None = None) -> Report:
        """What each test in ``predicate(tensor, at)`` is for, and what removed the others."""
        if report := explain_recomputed(self._lowered, tensor):
            return report
        first, *others = explain_predicate(self._question(tensor, at), self._program)
        return Report(first.title, *first.parts, *others)

    def explain_vector_width(self, tensor: TensorRef) -> Report:
        """What limits ``vector_width(tensor)``, and what would widen it."""
        if report := explain_recomputed(self._lowered, tensor):
            return report
        width = self.vector_width(tensor)
        return explain_vector_width(self._lowered.indexer, self.schedule.fusion[tensor], width)

    def explain_inlining(self, tensor: TensorRef | None = None) -> Report:
        """Why a tensor, or each that is read, shares no more loops with its consumers."""
        return explain_recomputed(self._lowered, tensor) or explain_inlining(self.schedule, tensor)

    def explain_parameters(self) -> Report:
        """What the automatic scheduler chose, and why."""
        return explain_parameters(self._decisions)

    def draw_threads(
        self, tensor: TensorRef, at: TensorRef | None = None, /, **sizes: int
    ) -> Picture:
        """Which block, thread, step and lane writes each element, or reads it for ``at``."""
        bound = self._bound(sizes, partial=True)
        return thread_grids(self._question(tensor, at), bound).picture()

    def draw_banks(self, tensor: TensorRef, /, **sizes: int) -> Picture:
        """The bank of each element of a shared tensor, before and after its swizzles."""
        bound = self._bound(sizes, partial=True)
        tile = recomputed.stored(self._lowered, tensor)
        return bank_grids(self._lowered.indexer, tile, bound).picture()

    def _repr_html_(self) -> str:
        return Report("Kernel", *Summary(self._lowered).parts()).html()

    # Code, proofs and traffic.

    def source(self, device: str = "cuda") -> Code:
        """The numba source for ``"cuda"`` or ``"cpu"``."""
        if checked_device(device) == "cpu":
            return Code(backends.source(self._lowered.wide.program, "cpu"), "python")
        return Code(self._for_gpu("#", lambda program: backends.source(program, "cuda")), "python")

    def ptx(self) -> Code:
        """The compiled GPU code. This needs the ``cuda`` extra, but no GPU."""
        return Code(self._for_gpu("//", backends.ptx), "ptx")

    def launch(self, *arrays: Any, sizes: Mapping[Any, int] | None = None) -> LaunchDescription:
        """How another program launches ``ptx()`` on arguments like these. Nothing is run."""
        return self._caller.describe(self._on_gpu(), arrays, sizes)

    def _on_gpu(self) -> Lowered:
        with PREPARING:
            return self._lowered.wide if self._lowered.is_always_wide() else self._lowered

    def _for_gpu(self, comment: str, code: Callable[[Program], str]) -> str:
        """The code that calls run. If their sizes decide that, it says which calls it serves."""
        program = self._on_gpu().program
        remarks = _NARROW if program.index_bits == 32 and program.sizes else ()
        return "".join(f"{comment} {line}\n" for line in remarks) + code(program)

    def verify(self) -> Verification:
        """Prove, for all sizes, that it computes its fusion, with no race or access out of bounds.

        The report has ``ok``, and a ``counterexample`` if one was found.
        """
        return verify(self._lowered)

    def with_guard(self, tensor: TensorRef, condition: Any) -> "Kernel":
        """This kernel with another test that a tensor's indices are in range; True for none.

        It runs only in checked mode, unless the new guard is proved to make no difference.
        """
        tensor, indexer = recomputed.stored(self._lowered, tensor), self._lowered.indexer
        guard = own_guard(indexer, self._program.sizes, tensor, condition)
        guards = indexer.own_guards | {indexer.sites[tensor].tensor: guard}
        lowered = _lowered(self.schedule, guards, self._program.index_bits)
        return Kernel(lowered, self.reason, None, self._premises, self._call_sizes)

    def traffic(self, tensor: TensorRef | None = None, /, **sizes: int) -> Traffic:
        """The sectors or bank conflicts of each access to a tensor, or to any, at these sizes."""
        buffer = None if tensor is None else self._buffer(tensor)
        return traffic(self._program, buffer, self._bound(sizes))

    def layout(self, tensor: TensorRef, /, at: TensorRef | None = None, **sizes: int) -> CuteLayout:
        """``index(tensor, at)`` at these sizes, as a CuTe layout of (thread, value, block)."""
        return fit_layout(self._program, self._question(tensor, at), self._bound(sizes))

    # Running.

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
        return self._caller.run(arrays, sizes, device, stream, checked)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.schedule, self._lowered.indexer.own_guards, self._program.index_bits
        rest = self.reason, self._choice, self._premises, self._call_sizes
        return _restored, (parts, *rest), {"name": self.name}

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
        name = self.name and f"{self.name}: "
        return f"<Kernel {name}({inputs}) -> {outputs}: grid ({grid}), block ({block}){cut}>"
