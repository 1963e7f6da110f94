"""The fused part of a graph at run time: from the tensors of a call to its launches."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from math import gcd
from typing import Any, NamedTuple

import torch
from torch._C._dynamo.guards import TensorGuards
from torch.fx.node import map_aggregate

from fusersym import backends
from fusersym.backends.exclusion import PREPARING
from fusersym.caches import Bounded
from fusersym.compile import Action, Compiler, Stage
from fusersym.errors import FusersymError
from fusersym.ir.layout import MAX_ALIGNMENT, Layout, dense_strides
from fusersym.ir.sizes import Sizes
from fusersym.pytorch.assertions import Asserter
from fusersym.pytorch.nodes import NUMPY_TYPES
from fusersym.pytorch.patterns import Call, Pattern, Value, Variable
from fusersym.pytorch.translation import Translation, arrangement, variables
from fusersym.runtime.binding import alignments, bind
from fusersym.runtime.checks import Checker
from fusersym.runtime.libraries.base import alignment_of
from fusersym.runtime.libraries.torch_tensors import torch_library
from fusersym.runtime.placement import Placement
from fusersym.runtime.plan import Plan, picker
from fusersym.runtime.traces import VARIANTS

#: Takes the values of a call, and the addresses of its tensors.
Launcher = Callable[[Sequence[Any], list[int]], Sequence[Any]]

_ADDRESS = torch.Tensor.data_ptr
_REGIONS: Bounded[str, "Region"] = Bounded(1 << 12)


class Choice(NamedTuple):
    """What a call comes to, short of compiling it."""

    translation: Translation
    layouts: list[Layout]
    sizes: Sizes
    actions: list[Action]

    @property
    def stages(self) -> list[Stage]:
        return [x for x in self.actions if isinstance(x, Stage)]


def region_of(pattern: Pattern) -> "Region":
    """Equal patterns, as in the layers of a model, share their kernels and their plans."""
    return _REGIONS.get(pattern.key) or _REGIONS.add(pattern.key, Region(pattern))


class Region:
    """A call takes the pattern's inputs, and gives its outputs.

    Attributes:
        count: how many of the inputs, from the first, are tensors in the device's memory.
        sizes: the places of those that are sizes.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.count = sum(x.dtype is not None and not x.on_host for x in pattern.inputs)
        self.sizes = [k for k, x in enumerate(pattern.inputs) if x.dtype is None and x.shape]
        self._launchers: Bounded[Hashable, Launcher] = Bounded()
        self._versions: Bounded[Hashable, tuple[tuple[Translation, Compiler], ...]] = Bounded()

    def launcher(self, values: Sequence[Any], addresses: Sequence[int]) -> Launcher:
        """It serves all calls with these sizes, strides and alignments."""
        key = [values[k] for k in self.sizes]
        for x, address in zip(values, addresses, strict=False):
            key += x.shape, x.stride(), address % MAX_ALIGNMENT
        if (launcher := self._launchers.get(tuple(key))) is None:
            with PREPARING:
                launcher = self._launchers.add(tuple(key), self._launcher(values))
        return launcher

    def expect(self, call: Call) -> None:
        """Starts to compile the kernels of a call. A refusal can wait until it is made."""
        placement = self.placement
        with suppress(FusersymError):
            for stage in self.choose(call, placement).stages:
                backends.expect(placement.program(stage), placement.device, placement.gpu or 0)

    def choose(self, call: Call, placement: Placement) -> Choice:
        key: Any = tuple(arrangement(x) if isinstance(x, Layout) else type(x) for x in call)
        known = self._versions.get(key, ())
        if (version := next((x for x in known if x[0].fits(call)), None)) is None:
            translation = Translation(self.pattern, call)
            version = translation, Compiler(translation.fusion, "auto")
            self._versions.add(key, (version, *known)[:VARIANTS])
        translation, compiler = version
        fusion, given = translation.fusion, translation.sizes(call)
        layouts = translation.layouts(call, given)
        sizes = bind(fusion, layouts, given)
        actions = compiler.stages(sizes, alignments(fusion, layouts), placement.target)
        return Choice(translation, layouts, sizes, actions)

    @property
    def placement(self) -> Placement:
        device = self.pattern.device
        return Placement(device.index if device.type == "cuda" else None)

    def call_of(self, values: Sequence[Any]) -> Call:
        def layout(x: Any) -> Layout:
            alignment = alignment_of(x.data_ptr() % MAX_ALIGNMENT)
            dtype = NUMPY_TYPES[x.dtype]
            return Layout(dtype, tuple(x.shape), x.stride(), alignment, self.placement.gpu)

        return [*map(layout, values[: self.count]), *map(_number, values[self.count :])]

    def _launcher(self, values: Sequence[Any]) -> Launcher:
        placement, library = self.placement, torch_library()
        try:
            translation, layouts, sizes, actions = self.choose(self.call_of(values), placement)
            sources = [(library, layout) for layout in layouts]
            checker = Checker if placement.gpu is None else Asserter
            fusion = translation.fusion
            plan = Plan(fusion, actions, sizes, sources, placement, home=library, checker=checker)
        except FusersymError as error:
            warnings.warn(f"A fusion is left to ATen. {error}", RuntimeWarning, stacklevel=1)
            return lambda values, _: self.in_aten(values)
        stream = int if placement.gpu is None else library.current_stream(placement.gpu)
        slots, numbers = translation.slots, translation.numbers
        if not numbers and slots == list(range(self.count)):
            return lambda _, addresses: plan.launch(addresses, [], stream())
        some_addresses, some_values = picker(slots), picker(numbers)
        on_host = any(x.on_host for x in self.pattern.inputs)

        def launch(values: Sequence[Any], addresses: list[int]) -> Sequence[Any]:
            own = map(_number, some_values(values)) if on_host else some_values(values)
            return plan.launch([*some_addresses(addresses)], [*own], stream())

        return launch

    def in_aten(self, values: Sequence[Any]) -> list[Any]:
        """The same outputs, by torch's own kernels."""
        known, sizes = list(values), variables(self.pattern, self.call_of(values))

        def argument(x: Any) -> Any:
            if isinstance(x, Variable):
                return sizes[x.symbol]
            return known[x.number] if isinstance(x, Value) else x

        for step in self.pattern.steps:
            args, kwargs = map_aggregate((step.args, dict(step.kwargs)), argument)
            known.append(step.target(*args, **kwargs))
        results = []
        for value, order in self.pattern.outputs:
            if order is not None:
                y = known[value.number]
                results.append(y.new_empty_strided(y.shape, dense_strides(y.shape, order)).copy_(y))
        return results


class Caller:
    """One node's calls of a region. Most are like the one before, which torch can tell quickly."""

    def __init__(self, region: Region) -> None:
        self._region, self._count = region, region.count
        self._sizes = picker(region.sizes)
        self._last: tuple[Any, Any, Any] = None, None, None

    def run(self, *values: Any) -> Sequence[Any]:
        tensors, (sizes, are_alike, launcher) = values[: self._count], self._last
        addresses = [*map(_ADDRESS, tensors)]
        if gcd(MAX_ALIGNMENT, *addresses) < MAX_ALIGNMENT:
            launcher = self._region.launcher(values, addresses)
        elif sizes != self._sizes(values) or not are_alike(*tensors):
            shapes: Any = [[*x.shape] for x in tensors]
            strides: Any = [[*x.stride()] for x in tensors]
            guards = TensorGuards(*tensors, dynamic_dims_sizes=shapes, dynamic_dims_strides=strides)
            launcher = self._region.launcher(values, addresses)
            self._last = self._sizes(values), guards.check, launcher
        return launcher(values, addresses)


def _number(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return NUMPY_TYPES[value.dtype].type(value.item())
    return value
