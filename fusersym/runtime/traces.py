"""The traces of one function, each with its kernels, and which of them holds for a call."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from fusersym.autoschedule import Request
from fusersym.caches import Bounded
from fusersym.compile import Compiler, Compilers
from fusersym.frontend.outlines import Group, Listed
from fusersym.frontend.state.search import Search
from fusersym.frontend.state.watch import Watch
from fusersym.frontend.tracing.orders import orders_for
from fusersym.frontend.tracing.parameters import Parameters
from fusersym.frontend.tracing.premises import Match
from fusersym.frontend.tracing.run import Traced
from fusersym.ir.layout import Layout
from fusersym.ir.orders import Order
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.placement import Constant

#: How many traces, or plans, are kept for calls that differ only in what the function asked.
VARIANTS = 64


class Version(NamedTuple):
    """A trace and its kernels, which take ``literals`` and ``constants`` after the arguments.

    With no watch, it serves only the call that made it.
    """

    watch: Watch | None
    traced: Traced
    compiler: Compiler
    literals: list[Any]
    constants: list[Constant]


class Traces:
    """``doubt`` says why the latest trace could not be kept, if it could not, and ``writes``
    whether it changes an argument.

    ``plans`` has what was made from the traces. Each of its entries begins with a watch.
    """

    def __init__(
        self, function: Callable[..., Any], scheduler: Request, order: str | Order
    ) -> None:
        self.order = order
        self.function, self.parameters, self.scheduler = function, Parameters(function), scheduler
        self.compilers, self.doubt, self.writes = Compilers(VARIANTS), "", False
        self.plans: Bounded[Hashable, tuple[Any, ...]] = Bounded()
        self._versions: Bounded[Hashable, tuple[Version, ...]] = Bounded()

    def find(
        self,
        call: Arguments,
        keywords: tuple[str, ...],
        layouts: list[Layout],
        no_launch: ExitStack,
    ) -> tuple[Version, Match]:
        """A trace that holds for this call, made now if there is none.

        ``no_launch`` is told how to take back what the function stores as it is traced.
        """
        orders = orders_for(self.order, layouts)
        key = tuple(map(_trace_key, call.outlines)), keywords, orders
        varies = False
        for version in self._versions.get(key, ()):
            is_alike = version.watch and version.traced.overlaps_alike(layouts, call)
            if version.watch and is_alike and (match := version.traced.match(layouts, call)):
                if version.watch.holds(self.function, call) and version.traced.has_lists(call):
                    return version, match
                varies = True
        self._forget_waste(call)

        names = self.parameters.label(call.values, keywords)
        labels = dict(zip(map(id, call.values), names, strict=True))
        # Before the trace, to notice a change that the function or another thread makes during it.
        search = Search(
            self.function, [(labels.get(id(x), "an argument"), x) for x in call.objects]
        )
        run = partial(self.parameters.call, keywords)
        traced = Traced(run, names, call, layouts, search, orders)
        no_launch.callback(traced.undo)

        self.doubt, self.writes = traced.doubt, bool(traced.written)
        watch = None if traced.doubt else Watch(search, call, traced.constants, traced.written)
        varies = varies or bool(traced.doubt or traced.lists)
        compiler, literals = self.compilers.of(traced.fusion, self.scheduler, varies=varies)
        version = Version(watch, traced, compiler, literals, list(map(Constant, traced.constants)))
        if watch:
            self._versions.add(key, (version, *self._versions.get(key, ()))[:VARIANTS])
        match = traced.match(layouts, call)
        assert match is not None
        return version, match

    def _forget_waste(self, call: Arguments) -> None:
        """Drop the traces that keep large copies of state that will not come again."""
        caches: list[Any] = [self._versions, self.plans]
        watches = {entry[0] for cache in caches for entries in cache.values() for entry in entries}
        if waste := {watch for watch in watches if watch.is_waste(self.function, call)}:
            for cache in caches:
                for key, entries in cache.items():
                    cache[key] = tuple(entry for entry in entries if entry[0] not in waste)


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
