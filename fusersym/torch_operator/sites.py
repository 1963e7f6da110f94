"""One call in a graph: all of it but its tensors and integers, and what it will give for those."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import torch

from fusersym.errors import LaunchError
from fusersym.frontend.outlines import Call
from fusersym.frontend.tracing.run import Traced
from fusersym.ir.layout import Layout, dense_strides
from fusersym.ir.sizes import size_value
from fusersym.kernel import Kernel
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries.sketches import Sketch
from fusersym.runtime.libraries.torch_tensors import element_of
from fusersym.torch_operator.trees import (
    NUMBER,
    OBJECT,
    TENSOR,
    Tree,
    flattened,
    no_leaves,
    rebuilt,
)


class Function(Protocol):
    """What is needed of a fused function."""

    __wrapped__: Any

    @property
    def retrace_reason(self) -> str: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _kernels_on(self, device: str | None, args: Any, kwargs: Any) -> list[Kernel]: ...
    def _values(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], tuple[str, ...]]: ...
    def _traced(self, arguments: Arguments, keywords: tuple[str, ...]) -> Traced: ...


class Output(NamedTuple):
    """Its sizes and strides are integers, symbolic or not."""

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    dtype: Any


class _Operand(NamedTuple):
    """The place of a tensor or an integer among the operator's."""

    position: int


class Site:
    """A call with the arguments of this tree. Its floats are constants, as in any operator.

    The ``tensors`` and ``numbers`` are examples, which may be symbolic.

    Attributes:
        integers: the places of those among the numbers.
        result: the tree of what the function returns.
    """

    def __init__(
        self,
        function: Function,
        tree: Tree,
        tensors: Sequence[Any],
        numbers: Sequence[Any],
        objects: Sequence[Any],
    ) -> None:
        self.function, self._tree, self._objects = function, tree, objects
        self.integers = [k for k, x in enumerate(numbers) if isinstance(x, int | torch.SymInt)]
        self._numbers = [0 if k in self.integers else float(x) for k, x in enumerate(numbers)]
        integers = [example(numbers[k]) for k in self.integers]
        if not all(-(2**63) <= n < 2**63 for n in integers):
            raise LaunchError("An integer of its arguments needs over 64 bits.")
        values, keywords = function._values(*self.arguments([*map(sketch, tensors)], integers))
        arguments = Arguments(values)
        arrays = arguments.originals
        if not (arrays and type(arrays[0]) is Sketch and {*map(type, arrays)} <= {Sketch, list}):
            raise LaunchError(
                "Its first array is not a torch tensor, or it takes another library's."
            )
        traced = function._traced(arguments, keywords)
        if traced.doubt or traced.written:
            raise LaunchError(function.retrace_reason or "It writes to an argument.")
        self._premises, self._outputs = traced.premises, traced.fusion.outputs
        outputs = [torch.empty(0, device="meta")] * len(self._outputs)
        self.result = flattened(traced.result(outputs, arguments), leaves := no_leaves())
        if leaves[OBJECT]:
            raise LaunchError("It returns a container of a class of its own.")

        # The same walk over stand-ins finds where each of the trace's inputs comes from.
        places = ([*map(_Operand, range(len(x)))] for x in (tensors, integers))
        call = Call()
        call.values, _ = function._values(*self.arguments(*places))
        call.outlines = arguments.outlines
        pairs = zip(call.originals, arguments.readings, strict=True)
        self._shapes = [x if type(x) is _Operand else reading[3] for x, reading in pairs]
        self._shapes += (x.shape for x in traced.constants)
        self._scalars = call.scalars
        free = {x.position for x in self._scalars if type(x) is _Operand}
        #: The integers in lists, whose values a trace may have read.
        self._listed = [k for k in range(len(integers)) if k not in free]

    def arguments(self, tensors: Sequence[Any], integers: Any) -> tuple[Any, dict[str, Any]]:
        """Those by position and by keyword."""
        numbers = self._numbers.copy()
        for k, value in zip(self.integers, integers, strict=True):
            numbers[k] = value
        return rebuilt(self._tree, {TENSOR: [*tensors], NUMBER: numbers, OBJECT: [*self._objects]})

    def outputs(self, shapes: Sequence[Sequence[Any]], integers: Sequence[Any]) -> list[Output]:
        """What a call gives. Each question about a symbolic integer leaves torch a guard."""
        for k in self._listed:
            int(integers[k])
        shapes = [tuple(n if n > 1 else int(n) for n in shape) for shape in shapes]
        with suppress(LaunchError, TypeError):  # as where NumPy is given a symbolic integer
            return self._predicted(shapes, integers)
        return self._predicted([tuple(map(int, x)) for x in shapes], [*map(int, integers)])

    def _predicted(self, shapes: Sequence[Any], integers: Sequence[Any]) -> list[Output]:
        shapes = [shapes[x.position] if type(x) is _Operand else x for x in self._shapes]
        numbers = [integers[x.position] if type(x) is _Operand else x for x in self._scalars]
        if (match := self._premises.match(shapes, numbers)) is None:
            raise LaunchError(
                "The graph of a fused function is run at sizes for which it was not traced. "
                "Compile it again, with torch's guards."
            )
        found = []
        for y in self._outputs:
            shape = tuple(size_value(extent, match.sizes) for extent in y.extents)
            strides = dense_strides(shape, y.domain.allocation)
            found.append(Output(shape, strides, getattr(torch, y.dtype.name)))
        return found


def example(number: Any) -> int:
    """The value that an integer has in the call which is being compiled. It leaves no guard."""
    value = number.node.hint if isinstance(number, torch.SymInt) else number
    if value is None:
        raise LaunchError("A size or an integer of its arguments depends on a tensor's values.")
    return int(value)


def sketch(tensor: Any) -> Sketch:
    """A tensor, which may be fake, without its memory."""
    if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided:
        raise LaunchError("A tensor is not a dense one on the CPU or a GPU.")
    shape, strides = (tuple(map(example, x)) for x in (tensor.shape, tensor.stride()))
    device = tensor.device.index or 0 if tensor.is_cuda else None
    return Sketch(Layout(element_of(tensor.dtype), shape, strides, gpu=device))
