"""``fuse``: a NumPy function as kernels, with three caches between a call and a compiler.

1. The outlines of the arguments lead to plans, whose launches are ready to go.
2. Their types and contiguity lead to traces, each of which knows the sizes that it holds for.
3. A trace's fusion and the scheduler's parameters lead to a kernel.

A trace, and each plan made from it, holds only while its watch finds nothing changed. A function
that no watch can vouch for is traced on every call, and has only the last cache.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

from fusersym import autoschedule, backends
from fusersym.autoschedule import Request
from fusersym.backends.exclusion import PREPARING
from fusersym.caches import Bounded
from fusersym.compile import Action, Compilers, Stage
from fusersym.errors import DefinitionError, FusersymError
from fusersym.frontend.ops.trace import is_tracing
from fusersym.frontend.outlines import Symbolic
from fusersym.frontend.state.search import Search, Wrapper
from fusersym.frontend.state.watch import Watch
from fusersym.frontend.tracing.orders import checked_option
from fusersym.frontend.tracing.premises import Premises
from fusersym.frontend.tracing.run import Result, Traced
from fusersym.ir.layout import Layout
from fusersym.ir.sizes import Sizes
from fusersym.kernel import Kernel, kernel_of
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.binding import alignments, bind
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.libraries.torch_tensors import is_compiling
from fusersym.runtime.placement import Placement, checked_device, place
from fusersym.runtime.plan import Plan
from fusersym.runtime.traces import VARIANTS, Traces, Version

_WRAPPED = ".__wrapped__"
#: The kernels of all unpickled functions. A cluster may send a new copy with every task.
_RECEIVED = Compilers(256)


@overload
def fuse(
    function: Callable[..., Any],
    /,
    *,
    scheduler: Request = "auto",
    device: str | None = None,
    order: str | Sequence[int] = "C",
) -> "Fused": ...
@overload
def fuse(
    *, scheduler: Request = "auto", device: str | None = None, order: str | Sequence[int] = "C"
) -> Callable[[Callable[..., Any]], "Fused"]: ...
def fuse(
    function: Any = None,
    /,
    *,
    scheduler: Request = "auto",
    device: str | None = None,
    order: str | Sequence[int] = "C",
) -> Any:
    """Run a NumPy function as fused, size-generic kernels, on the device of its arguments.

    ``scheduler`` is ``"auto"``, ``"classic"``, or a function from a fusion to its schedule. With
    ``device="cuda"``, NumPy arrays are copied to the GPU and back. ``order`` is that of the outputs
    in memory: ``"C"``, ``"F"``, ``"K"`` for that of the largest argument of the same rank, or axes
    from the slowest to the fastest.
    """
    if function is None:
        return functools.partial(fuse, scheduler=scheduler, device=device, order=order)
    return Fused(function, scheduler, device, order)


Test = Callable[[Arguments], bool]
_Ready = tuple[Watch, Test | None, Plan, list[Any], Result]


class _Choice(NamedTuple):
    """What a call comes to, short of compiling it."""

    version: Version
    test: Test | None
    sizes: Sizes
    actions: list[Action]


class Fused(Wrapper):
    """A fused function. A call also takes ``device=`` and ``stream=``, if the function does not."""

    def __init__(
        self, function: Callable[..., Any], scheduler: Request, device: str | None, order: Any
    ) -> None:
        if not callable(function):
            raise DefinitionError(f"fuse takes a function, not {function!r}.")
        checked_device(device)
        autoschedule.scheduler(scheduler)  # checks the name
        functools.update_wrapper(self, function, updated=())
        self._function, self._device = function, device
        self._traces = Traces(function, scheduler, checked_option(order))
        self._parameters = self._traces.parameters
        self._plans: Bounded[Hashable, tuple[_Ready, ...]] = self._traces.plans
        self._sources: set[int] = set()

    @property
    def compilations(self) -> int:
        """How many distinct kernels it has needed so far."""
        return len(self._sources)

    @property
    def retrace_reason(self) -> str:
        """Why its latest trace could serve only one call. It is empty if traces are reused."""
        return (
            self._traces.doubt and f"It is traced on every call, because it {self._traces.doubt}."
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_compiling():
            from fusersym.torch_operator import recorded  # which imports torch

            return recorded(self, args, kwargs)
        if kwargs or len(args) not in self._parameters.enough:
            device, stream = self._options(kwargs)
            values, keywords = self._parameters.complete(args, kwargs)
        else:
            device, stream, values, keywords = self._device, None, args, ()
        arguments = Arguments(values)
        key = arguments.outlines, keywords, device
        ready = self._plans.get(key, ())
        if arguments.objects:  # those made for the very same objects are the likeliest
            ready = self._plans.get((key, *map(id, arguments.objects)), ()) + ready
        for watch, test, plan, literals, result in ready:
            if watch.holds(self._function, arguments) and (test is None or test(arguments)):
                arguments.numbers += literals
                return result(plan.run(arguments, stream), arguments)
        if self._is_inside_a_fusion(arguments):
            return self._function(*args, **kwargs)

        try:
            return self._first_call(arguments, keywords, key, stream)
        except FusersymError as error:  # Where it has the user's line, our frames would bury that.
            raise error.with_traceback(
                None if error.is_located else error.__traceback__
            ) from error.__cause__

    def _first_call(
        self, arguments: Arguments, keywords: tuple[str, ...], key: Any, stream: Any
    ) -> Any:
        layouts = [layout_of(reading) for reading in arguments.readings]
        placement = place(layouts, key[-1])
        with ExitStack() as failure:
            with PREPARING:
                choice = self._choose(arguments, keywords, layouts, placement, failure)
                plan = self._plan(choice, arguments, layouts, placement, key)
            arguments.numbers += choice.version.literals
            arguments.add(choice.version.traced.shared)
            outputs = plan.run(arguments, stream)
            failure.pop_all()
        return choice.version.traced.result(outputs, arguments)

    def kernels(self, /, *args: Any, **kwargs: Any) -> list[Kernel]:
        """The kernels that this call would run, in order. ``device="cuda"`` needs no GPU."""
        return self._kernels_on(None, args, kwargs)

    def _kernels_on(self, device: str | None, args: Any, kwargs: dict[str, Any]) -> list[Kernel]:
        """A device that is given wins over the call's own."""
        own, _ = self._options(kwargs)
        device = checked_device(device) or own
        values, keywords = self._parameters.complete(args, kwargs)
        arguments = Arguments(values)
        layouts = [layout_of(reading) for reading in arguments.readings]
        placement = Placement(None) if device == "cpu" else place(layouts, device)
        with PREPARING, ExitStack() as no_launch:
            choice = self._choose(arguments, keywords, layouts, placement, no_launch)
        stages = (x for x in choice.actions if isinstance(x, Stage))
        return [_kernel(stage, choice.version.traced.premises, placement) for stage in stages]

    def _values(self, args: Any, kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[str, ...]]:
        """The function's own arguments, with its defaults, and the keywords of the last ones."""
        self._options(kwargs)
        return self._parameters.complete(args, kwargs)

    def _traced(self, arguments: Arguments, keywords: tuple[str, ...]) -> Traced:
        """The trace that a call would run."""
        layouts = [layout_of(reading) for reading in arguments.readings]
        place(layouts, None)
        with PREPARING, ExitStack() as no_launch:
            return self._traces.find(arguments, keywords, layouts, no_launch)[0].traced

    def _is_inside_a_fusion(self, arguments: Arguments) -> bool:
        """Whether the function would meet the symbolic values of a larger one."""
        values = arguments.objects
        if is_tracing():
            values = Search(self._function, [("", x) for x in values]).values
        return any(issubclass(type(value), Symbolic) for value in values)

    def _options(self, kwargs: dict[str, Any]) -> tuple[str | None, Any]:
        """Take out the keywords that are not the function's."""
        own = self._parameters.names
        device = None if "device" in own else checked_device(kwargs.pop("device", None))
        return device or self._device, None if "stream" in own else kwargs.pop("stream", None)

    def _choose(
        self,
        arguments: Arguments,
        keywords: tuple[str, ...],
        layouts: list[Layout],
        placement: Placement,
        no_launch: ExitStack,
    ) -> _Choice:
        version, (given, passes) = self._traces.find(arguments, keywords, layouts, no_launch)
        test, flats = (
            _test(version.traced, passes, layouts),
            [x.flat for x in version.traced.shared],
        )
        layouts = [*layouts, *flats, *(constant.layout for constant in version.constants)]
        fusion = version.compiler.fusion
        sizes = bind(fusion, layouts, given)
        actions = version.compiler.stages(sizes, alignments(fusion, layouts), placement.target)
        for program in {placement.program(x) for x in actions if isinstance(x, Stage)}:
            self._sources.add(hash(backends.source(program, placement.device)))
        return _Choice(version, test, sizes, actions)

    def _plan(
        self,
        choice: _Choice,
        arguments: Arguments,
        layouts: list[Layout],
        placement: Placement,
        key: Hashable,
    ) -> Plan:
        (watch, traced, compiler, literals, constants), test, sizes, actions = choice
        sources = [(r[0], x) for r, x in zip(arguments.readings, layouts, strict=True)]
        sources += [(sources[group.slots[0]][0], group.flat) for group in traced.shared]
        plan = Plan(
            compiler.fusion,
            actions,
            sizes,
            sources,
            placement,
            constants=constants,
            also_written=traced.written,
        )
        if watch is not None:
            ready = watch, test, plan, literals, traced.result
            for entry in {key, (key, *map(id, arguments.objects)) if arguments.objects else key}:
                self._plans.add(entry, (ready, *self._plans.get(entry, ()))[:VARIANTS])
        return plan

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and "torch._dynamo" in sys.modules and is_compiling():
            return functools.partial(self, instance)  # which, unlike a method, torch can follow
        return self if instance is None else MethodType(self, instance)

    def __reduce_ex__(self, protocol: Any) -> str | tuple[Any, ...]:
        """A decorated function pickles as the function that it replaced would.

        That is by name, except that cloudpickle sends the functions of ``__main__`` by value. So
        there the choice is left to the pickler, by giving the function a name that leads to it.
        """
        name, function = getattr(self, "__qualname__", ""), self._function
        if _named(self.__module__, name) is self:
            dotted = protocol >= 4 and isinstance(function, FunctionType)  # can take such a name
            if self.__module__ != "__main__" or not dotted:
                return name
            function.__qualname__ = name + _WRAPPED
        return _restored, (function, self._traces.scheduler, self._device, self._traces.order)

    def __repr__(self) -> str:
        path = self._traces.doubt and f", traced on every call because it {self._traces.doubt}"
        return f"<fused {getattr(self, '__name__', self._function)}{path}>"


def _kernel(stage: Stage, premises: Premises, placement: Placement) -> Kernel:
    """One that takes the function's own arguments checks what the trace asked of them."""
    inputs = tuple(x.name for x in stage.lowered.schedule.fusion.inputs)
    checks = (
        premises.guards
        and stage.scalars is None
        and inputs[: len(premises.inputs)] == premises.inputs
    )
    return kernel_of(stage, placement, premises if checks else None)


def _test(
    traced: Traced, passes: Callable[[list[Any]], bool] | None, layouts: list[Layout]
) -> Test | None:
    """What the numbers, the lists and the addresses of a later call must pass, if anything.

    A call that passes gets the arrays which stand for those of its own that overlap.
    """
    if not (passes or traced.lists or traced.written):
        return None

    def test(given: Arguments) -> bool:
        holds = (not passes or passes(given.numbers)) and traced.has_lists(given)
        if holds := holds and traced.overlaps_alike(layouts, given):
            given.add(traced.shared)
        return holds

    return test


def _named(module: str, path: str) -> Any:
    found = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _restored(
    function: Callable[..., Any], scheduler: Request, device: str | None, order: Any
) -> Fused:
    """A function that came by name is fused here already, and keeps its kernels."""
    name = getattr(function, "__qualname__", "")
    if name.endswith(_WRAPPED):
        known = _named("__main__", name.removesuffix(_WRAPPED))
        if isinstance(known, Fused) and known._function is function:
            return known
    fused = Fused(function, scheduler, device, order)
    fused._traces.compilers = _RECEIVED
    return fused
