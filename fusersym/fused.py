"""``fuse``: a NumPy function as kernels, with three caches between a call and a compiler.

1. The outlines of the arguments lead to plans, whose launches are ready to go.
2. Their types and contiguity lead to traces, each of which knows the sizes that it holds for.
3. A trace's fusion and the scheduler's parameters lead to a kernel.

A trace, and each plan made from it, holds only while its watch finds nothing changed. A function
that no watch can vouch for is traced on every call, and has only the last cache.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

from fusersym import autoschedule, backends
from fusersym.backends.exclusion import PREPARING
from fusersym.caches import Bounded
from fusersym.compile import Compiler, Compilers, Stage
from fusersym.errors import DefinitionError
from fusersym.frontend.ops.trace import is_tracing
from fusersym.frontend.outlines import Group, Listed, Symbolic
from fusersym.frontend.state.search import Search, Wrapper
from fusersym.frontend.state.watch import Watch
from fusersym.frontend.tracing.parameters import Parameters
from fusersym.frontend.tracing.premises import Match, Premises
from fusersym.frontend.tracing.run import Result, Traced
from fusersym.ir.layout import Layout
from fusersym.ir.sizes import Sizes
from fusersym.kernel import Kernel
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.binding import alignments, bind
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.libraries.torch_modes import is_compiling, uncompiled
from fusersym.runtime.placement import Constant, Placement, checked_device, place
from fusersym.runtime.plan import Plan

#: How many traces, or plans, are kept for calls that differ only in what the function asked.
_VARIANTS = 64
_WRAPPED = ".__wrapped__"
#: The kernels of all unpickled functions. A cluster may send a new copy with every task.
_RECEIVED = Compilers(256)


@overload
def fuse(
    function: Callable[..., Any], /, *, scheduler: str = "auto", device: str | None = None
) -> "Fused": ...
@overload
def fuse(
    *, scheduler: str = "auto", device: str | None = None
) -> Callable[[Callable[..., Any]], "Fused"]: ...
def fuse(function: Any = None, /, *, scheduler: str = "auto", device: str | None = None) -> Any:
    """Run a NumPy function as fused, size-generic kernels, on the device of its arguments.

    ``scheduler`` is ``"auto"`` or ``"classic"``. With ``device="cuda"``, NumPy arrays are copied
    to the GPU and back.
    """
    if function is None:
        return functools.partial(fuse, scheduler=scheduler, device=device)
    return Fused(function, scheduler, device)


class _Version(NamedTuple):
    """A trace and its kernels, which take ``literals`` after the call's own numbers."""

    watch: Watch | None
    traced: Traced
    compiler: Compiler
    literals: list[Any]
    constants: list[Constant]


Test = Callable[[Arguments], bool]
_Ready = tuple[Watch, Test | None, Plan, list[Any], Result]


class _Choice(NamedTuple):
    """What a call comes to, short of compiling it."""

    version: _Version
    test: Test | None
    sizes: Sizes
    stages: list[Stage]


class Fused(Wrapper):
    """A fused function. A call also takes ``device=`` and ``stream=``, if the function does not."""

    def __init__(self, function: Callable[..., Any], scheduler: str, device: str | None) -> None:
        if not callable(function):
            raise DefinitionError(f"fuse takes a function, not {function!r}.")
        checked_device(device)
        autoschedule.scheduler(scheduler)  # checks the name
        functools.update_wrapper(self, function, updated=())
        self._function, self._scheduler, self._device = function, scheduler, device
        self._parameters = Parameters(function)
        self._plans: Bounded[Hashable, tuple[_Ready, ...]] = Bounded()
        self._versions: Bounded[Hashable, tuple[_Version, ...]] = Bounded()
        self._compilers = Compilers(_VARIANTS)
        self._sources: set[int] = set()
        self._doubt = ""

    @property
    def compilations(self) -> int:
        """How many distinct kernels it has needed so far."""
        return len(self._sources)

    @property
    def retrace_reason(self) -> str:
        """Why its latest trace could serve only one call. It is empty if traces are reused."""
        return self._doubt and f"It is traced on every call, because it {self._doubt}."

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_compiling():
            return uncompiled(self.__call__)(*args, **kwargs)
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
                return result(plan.run(arguments, stream))
        if self._is_inside_a_fusion(arguments):
            return self._function(*args, **kwargs)

        layouts = [layout_of(reading) for reading in arguments.readings]
        placement = place(layouts, device)
        with ExitStack() as failure:
            with PREPARING:
                choice = self._choose(arguments, keywords, layouts, placement, failure)
                plan = self._plan(choice, arguments, layouts, placement, key)
            arguments.numbers += choice.version.literals
            outputs = plan.run(arguments, stream)
            failure.pop_all()
        return choice.version.traced.result(outputs)

    def kernels(self, /, *args: Any, **kwargs: Any) -> list[Kernel]:
        """The kernels that this call would run, in order. ``device="cuda"`` needs no GPU."""
        device, _ = self._options(kwargs)
        values, keywords = self._parameters.complete(args, kwargs)
        arguments = Arguments(values)
        layouts = [layout_of(reading) for reading in arguments.readings]
        placement = Placement(None) if device == "cpu" else place(layouts, device)
        with PREPARING, ExitStack() as no_launch:
            choice = self._choose(arguments, keywords, layouts, placement, no_launch)
        return [
            _kernel(stage, choice.version.traced.premises, placement) for stage in choice.stages
        ]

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
        """``no_launch`` is told how to take back what the function has stored."""
        version, (given, passes) = self._version(arguments, keywords, layouts, no_launch)
        layouts = layouts + [constant.layout for constant in version.constants]
        fusion = version.compiler.fusion
        sizes = bind(fusion, layouts, given)
        stages = list(version.compiler.stages(sizes, alignments(fusion, layouts), placement.target))
        for stage in stages:
            self._sources.add(hash(backends.source(placement.program(stage), placement.device)))
        return _Choice(version, _test(version.traced, passes), sizes, stages)

    def _plan(
        self,
        choice: _Choice,
        arguments: Arguments,
        layouts: list[Layout],
        placement: Placement,
        key: Hashable,
    ) -> Plan:
        (watch, traced, compiler, literals, constants), test, sizes, stages = choice
        sources = [(r[0], x) for r, x in zip(arguments.readings, layouts, strict=True)]
        plan = Plan(compiler.fusion, stages, sizes, sources, placement, constants=constants)
        if watch is not None:
            ready = watch, test, plan, literals, traced.result
            for entry in {key, (key, *map(id, arguments.objects)) if arguments.objects else key}:
                self._plans.add(entry, (ready, *self._plans.get(entry, ()))[:_VARIANTS])
        return plan

    def _version(
        self,
        arguments: Arguments,
        keywords: tuple[str, ...],
        layouts: list[Layout],
        no_launch: ExitStack,
    ) -> tuple[_Version, Match]:
        """A trace that holds for this call, made now if there is none."""
        key = tuple(map(_trace_key, arguments.outlines)), keywords
        varies = False
        for version in self._versions.get(key, ()):
            assert version.watch is not None
            if match := version.traced.match(layouts, arguments):
                holds = version.watch.holds(self._function, arguments)
                if holds and version.traced.has_lists(arguments):
                    return version, match
                varies = True
        self._forget_waste(arguments)

        names = self._parameters.label(arguments.values, keywords)
        # Before the trace, to notice a change that the function or another thread makes during it.
        search = Search(self._function, _labelled(names, arguments))
        traced = Traced(
            functools.partial(self._parameters.call, keywords), names, arguments, layouts, search
        )
        no_launch.callback(traced.undo)
        self._doubt = search.doubt or traced.doubt
        watch = (
            None
            if self._doubt
            else Watch(search, arguments, sum(x.nbytes for x in traced.constants))
        )
        if watch and not watch.holds(self._function, arguments):
            self._doubt, watch = f"changes {search.changed()}", None

        varies = varies or watch is None or bool(traced.lists)
        compiler, literals = self._compilers.of(traced.fusion, self._scheduler, varies=varies)
        version = _Version(watch, traced, compiler, literals, list(map(Constant, traced.constants)))
        if watch:
            self._versions.add(key, (version, *self._versions.get(key, ()))[:_VARIANTS])
        match = traced.match(layouts, arguments)
        assert match is not None
        return version, match

    def _forget_waste(self, arguments: Arguments) -> None:
        """Drop the traces that keep large copies of state that will not come again."""
        caches: list[Any] = [self._versions, self._plans]
        watches = {entry[0] for cache in caches for entries in cache.values() for entry in entries}
        if waste := {watch for watch in watches if watch.is_waste(self._function, arguments)}:
            for cache in caches:
                cache.update(
                    {k: tuple(x for x in xs if x[0] not in waste) for k, xs in cache.items()}
                )

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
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
        return _restored, (function, self._scheduler, self._device)

    def __repr__(self) -> str:
        path = self._doubt and f", traced on every call because it {self._doubt}"
        return f"<fused {getattr(self, '__name__', self._function)}{path}>"


def _trace_key(outline: Any) -> Hashable:
    """What a trace takes for granted of an argument, before it has asked anything."""
    if isinstance(outline, Group):
        return outline._replace(items=tuple(map(_trace_key, outline.items)))
    if isinstance(outline, Listed):
        return list, _trace_key(outline.reading)
    if type(outline) is not tuple:
        return outline
    layout = layout_of(outline)
    return layout.own_dtype, tuple(min(size, 2) for size in layout.shape), layout.contiguity


def _kernel(stage: Stage, premises: Premises, placement: Placement) -> Kernel:
    """A stage as a user sees it. If its call needs wide indices on a GPU, it always has them."""
    lowered = stage.lowered
    if placement.gpu is not None and lowered.index_bits(stage.sizes) == 64:
        lowered = lowered.wide
    inputs = tuple(x.name for x in lowered.schedule.fusion.inputs)
    checks = premises.guards and inputs[: len(premises.inputs)] == premises.inputs
    return Kernel(lowered, stage.reason, stage.decisions, premises if checks else None)


def _test(traced: Traced, passes: Callable[[list[Any]], bool] | None) -> Test | None:
    """What the numbers and the lists of a later call must pass, if anything."""
    if not (passes or traced.lists):
        return None
    return lambda given: (not passes or passes(given.numbers)) and traced.has_lists(given)


def _labelled(names: list[str], arguments: Arguments) -> list[tuple[str, Any]]:
    """Each object with the name of its parameter, for messages."""
    known = dict(zip(map(id, arguments.values), names, strict=True))
    return [(known.get(id(x), "an argument"), x) for x in arguments.objects]


def _named(module: str, path: str) -> Any:
    found = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _restored(function: Callable[..., Any], scheduler: str, device: str | None) -> Fused:
    """A function that came by name is fused here already, and keeps its kernels."""
    name = getattr(function, "__qualname__", "")
    if name.endswith(_WRAPPED):
        known = _named("__main__", name.removesuffix(_WRAPPED))
        if isinstance(known, Fused) and known._function is function:
            return known
    fused = Fused(function, scheduler, device)
    fused._compilers = _RECEIVED
    return fused
