"""From a pattern, and the sizes and strides of one call, to a fusion."""

import itertools
import operator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sympy import Integer
from torch.fx.node import map_aggregate

from fusersym.errors import DefinitionError
from fusersym.frontend.ops import with_order
from fusersym.frontend.ops.elementwise import as_tensor, astype
from fusersym.frontend.ops.shapes import extent
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.trace import Trace
from fusersym.frontend.tracing.finishing import finish, put
from fusersym.ir import DType, Fusion, IterDomain, Tensor, TensorDomain
from fusersym.ir.dtypes import HALVES
from fusersym.ir.layout import Layout
from fusersym.ir.orders import Order, by_strides, permuted, permutes
from fusersym.ir.sizes import Sizes, shape_of, size_value
from fusersym.pytorch.operators import OPERATORS, Kind, Result
from fusersym.pytorch.operators.movement import RESHAPES
from fusersym.pytorch.operators.table import converted
from fusersym.pytorch.patterns import Call, Input, Pattern, Step, Value, Variable
from fusersym.symbolic import Expr, equal
from fusersym.symbolic.names import unused_names

_ROUNDED = Kind.POINTWISE, Kind.COSTLY, Kind.REDUCTION
_EXACT = "astype", "where", "negative", "absolute"


def variables(pattern: Pattern, call: Call) -> Sizes:
    """The value of each size variable."""
    found: Sizes = {}
    for parameter, given in zip(pattern.inputs, call, strict=True):
        shape = given.shape if isinstance(given, Layout) else (given,)
        pairs = zip(parameter.shape, shape, strict=False)
        found |= {x.symbol: int(n) for x, n in pairs if isinstance(x, Variable)}
    return found


def arrangement(layout: Layout) -> tuple[Order, tuple[bool, ...]]:
    """All that a fusion knows of a tensor's strides: their order, and which leave no gap."""
    order = by_strides(layout.shape, layout.strides)
    shape, strides = permuted(layout.shape, order), permuted(layout.strides, order)
    flags = Layout(layout.dtype, shape, strides).contiguity
    return order, tuple(flags[order.index(k)] for k in range(len(order)))


class Translation:
    """The fusion of a pattern. It serves all calls with the same `arrangement` that it `fits`.

    Attributes:
        slots: for each input tensor of the fusion, the pattern's input whose memory it has.
        numbers: the pattern's inputs that are the fusion's scalars.
    """

    def __init__(self, pattern: Pattern, call: Call) -> None:
        self._pattern, self._trace = pattern, Trace()
        self._given, self._names = variables(pattern, call), set[str]()
        #: The input tensors, each with its slot.
        self._inputs: dict[Tensor, int] = {}
        self._trace.sizes |= {size: abs(n) for size, n in self._given.items() if abs(n) > 1}
        self._trace.aliases |= {
            size: formula
            for size, formula in pattern.formulas.items()
            if all(self._given[x] > 1 for x in (size, *formula.free_symbols))
        }
        with self._trace.running(), np.errstate(all="ignore"):
            self._values = [*map(self._input, itertools.count(), pattern.inputs, call)]
            for step in pattern.steps:
                self._values.append(self._step(step))
            outputs = [*itertools.starmap(self._output, pattern.outputs)]
        if self._trace.guards:
            raise DefinitionError("An operator asks about the value of a number.")
        self._finish(outputs)
        del self._trace, self._values, self._inputs

    def fits(self, call: Call) -> bool:
        given = variables(self._pattern, call)
        if any(_class_of(n) != _class_of(self._given[size]) for size, n in given.items()):
            return False
        return all(size_value(fact, _magnitudes(given)) for fact in self._facts)

    def sizes(self, call: Call) -> Sizes:
        """The values of the fusion's sizes."""
        given = _magnitudes(variables(self._pattern, call))
        return {name: given[size] for size, name in self._renamed.items()}

    def layouts(self, call: Call, sizes: Sizes) -> list[Layout]:
        """Those of the fusion's input tensors, some of which are reshapes of the call's."""
        found = []
        for x, slot in zip(self.fusion.input_tensors, self.slots, strict=True):
            layout, shape = call[slot], shape_of(x, sizes)
            if shape != layout.shape:
                strides = tuple(size_value(stride, sizes) for stride in self.fusion.strides(x))
                layout = replace(layout, shape=shape, strides=strides)
            found.append(layout)
        return found

    def _extent(self, size: Variable | int) -> Expr:
        """As in any trace, a symbol stands for 2 or more."""
        if not isinstance(size, Variable):
            return Integer(size)
        n, known = self._given[size.symbol], self._trace.aliases.get(size.symbol, size.symbol)
        return Integer(n) if abs(n) < 2 else known if n > 0 else -known

    def _input(self, slot: int, parameter: Input, given: Any) -> Any:
        shape = [*map(self._extent, parameter.shape)]
        if parameter.dtype is None and shape:
            return extent(shape[0], self._trace)
        name = self._unused(parameter.name or "x")
        if not isinstance(given, Layout):
            scalar = self._trace.scalar(name, given)
            return as_tensor(scalar) if parameter.on_host else scalar
        order, flags = arrangement(given)
        domain = TensorDomain.of(map(IterDomain.of_size, shape), flags)
        domain = replace(domain, allocation=order if permutes(order) else None)
        tensor = Tensor(domain, given.dtype, name, self._trace)
        self._inputs[tensor] = slot
        return tensor

    def _unused(self, stem: str) -> str:
        """A stem such as ``float32`` is set apart from its number."""
        numbered = unused_names(stem + "_" * stem[-1].isdigit(), self._names, bare=False)
        self._names.add(name := next(numbered) if stem in self._names else stem)
        return name

    def _argument(self, x: Any) -> Any:
        if isinstance(x, Variable):
            return extent(self._extent(x), self._trace)
        return self._values[x.number] if isinstance(x, Value) else x

    def _step(self, step: Step) -> Any:
        args, kwargs = map_aggregate((step.args, dict(step.kwargs)), self._argument)
        if step.target is operator.getitem:
            return args[0][args[1]]
        kind, function = OPERATORS[step.target]
        about = Result(step.types[0], self._pattern.device.type == "cpu", Sizing(self._trace))
        result = function(about, *args, **kwargs)
        if step.target in RESHAPES and not self._pattern.writes:
            result = self._as_input(result)
        if step.target is torch.ops.aten.copy_.default:
            return put(args[0], result)
        values = result if isinstance(result, tuple) else [result]
        parts = zip(values, step.types, _stems(step), strict=False)
        results = [self._finished(*part, kind) for part in parts]
        return results if isinstance(result, tuple) else results[0]

    def _as_input(self, view: Tensor) -> Tensor:
        """A contiguous input under another shape is as well declared with that shape."""
        [source] = view._sources() if getattr(view._origin, "function", "") == "reshape" else [view]
        is_flat = all(source.domain.contiguity) and source.domain.allocation is None
        if source is view or source not in self._inputs or not is_flat:
            return view
        slot = self._inputs[source]
        for tensor in (x for x, other in self._inputs.items() if other == slot):
            if tensor.extents == view.extents:
                return tensor
        domain = TensorDomain.of(map(IterDomain.of_size, view.extents))
        self._inputs[tensor := Tensor(domain, view.dtype, None, self._trace)] = slot
        return tensor

    def _finished(self, y: Any, dtype: DType, stem: str, kind: Kind) -> Tensor:
        """A result in its type, and with the operator's name.

        Torch rounds each 16-bit result. If a kernel did not, what the backward pass recomputes
        could differ from what the forward pass stored.
        """
        y = converted(as_tensor(y, self._trace), dtype)
        if y.name or y._origin is None:
            return y
        if (
            kind in _ROUNDED
            and dtype in HALVES
            and getattr(y._origin, "function", "") not in _EXACT
        ):
            y = astype(y, dtype)
        return y.named(self._unused(stem))

    def _output(self, value: Value, order: Order | None) -> Tensor:
        """The order is torch's, whichever the tensor took from its operand."""
        y = self._values[value.number]
        is_plain = not (permutes(order) or permutes(y.domain.allocation) or y in self._inputs)
        return y if is_plain or order is None else with_order(y, order)

    def _finish(self, outputs: list[Tensor]) -> None:
        trace = self._trace
        self._facts = [*itertools.starmap(equal, trace.aliases.items()), *trace.facts]
        everything = Fusion([*self._inputs, *trace.inputs], outputs)
        written = set(map(everything.memory_of, everything.outputs))
        used = [x for x in self._inputs if everything.consumers(x) or x in written]
        for x in (x for x in used if x.name is None):
            first = next(y for y, slot in self._inputs.items() if slot == self._inputs[x])
            is_taken = any(y.name == first.name for y in used)
            x.named(self._unused(str(first.name)) if is_taken else str(first.name))
        self.fusion, _, self._renamed = finish(trace, [*used, *trace.inputs], outputs)
        self.slots = [self._inputs[x] for x in used]
        self.numbers = [
            slot
            for slot, x in enumerate(self._pattern.inputs)
            if x.on_host or (x.dtype is None and not x.shape)
        ]


def _stems(step: Step) -> list[str]:
    """What to call its results."""
    name = step.target._opname.strip("_")
    special = {"convert_element_type": [step.types[0].name], "var_mean": ["var", "mean"]}
    return special.get(name, [name, f"arg{name}"])


def _class_of(size: int) -> int:
    return max(-2, min(size, 2))


def _magnitudes(sizes: Sizes) -> Sizes:
    return {size: abs(n) for size, n in sizes.items()}
