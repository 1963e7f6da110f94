"""Running a function on symbolic arguments, to get a fusion and the calls that it holds for."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusersym.errors import DefinitionError, FusersymError
from fusersym.frontend.ops.blame import located
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.generators import full
from fusersym.frontend.ops.kinds import in_order, make_native
from fusersym.frontend.ops.ordering import with_order
from fusersym.frontend.ops.scalars import plain
from fusersym.frontend.ops.trace import Trace
from fusersym.frontend.outlines import Call, Group, Symbolic, as_group
from fusersym.frontend.state.search import Search
from fusersym.frontend.state.snapshots import same
from fusersym.frontend.tracing.escapes import Escapes
from fusersym.frontend.tracing.finishing import finish, put
from fusersym.frontend.tracing.namespace import creating
from fusersym.frontend.tracing.orders import Orders, in_orders
from fusersym.frontend.tracing.premises import Match, Premises
from fusersym.frontend.tracing.sharing import Sharing, shared
from fusersym.frontend.tracing.stand_ins import StandIns
from fusersym.frontend.tracing.variables import name_after_variables
from fusersym.ir import Tensor
from fusersym.ir.layout import Layout
from fusersym.ir.limits import NESTING

Result = Callable[[list[Any], Call], Any]


class _Argument(NamedTuple):
    """In a function's result, the array that was passed in this slot."""

    slot: int


class Traced:
    """One run of a function, on stand-ins for these arguments, which have these names.

    Outputs that ask for no order of their own get ``orders``.

    Attributes:
        constants: the arrays for the inputs that follow the arguments.
        doubt: why it holds for no other call. It is usually empty.
        result: puts the outputs where the function returned or stored them, and gives its result.
        written: the slots of the arrays that it changes, and ``shared`` those of them that overlap.
        undo: takes back what the function stored, if no outputs will come.
    """

    def __init__(
        self,
        call: Callable[[list[Any]], Any],
        names: Sequence[str],
        arguments: Call,
        layouts: Sequence[Layout],
        search: Search,
        orders: Orders = "",
    ) -> None:
        trace = Trace(plain_numbers=search.types_numbers)
        trace.reorders, self._orders = bool(orders), orders
        stand_ins = StandIns(trace, iter(layouts), search.places, search.identifies)
        given = list(map(stand_ins.make, names, arguments.outlines, arguments.values))
        escapes = Escapes(trace, search.holders.values(), stand_ins)
        self.undo, self._sharing = escapes.undo, Sharing(trace, arguments.addresses, layouts)
        try:
            self._run(trace, partial(call, given), stand_ins, escapes, search)
            self._check_constants(trace, arguments)
        except BaseException as error:
            escapes.undo()
            if isinstance(error, Exception) and isinstance(ours := located(error), FusersymError):
                raise ours from None
            raise
        finally:
            trace.closed, trace.borrowed, trace.frames = True, [], {}
            del self._sharing, trace.before_write

    def _run(
        self,
        trace: Trace,
        call: Callable[[], Any],
        stand_ins: StandIns,
        escapes: Escapes,
        search: Search,
    ) -> None:
        outputs: list[Tensor] = []
        with trace.running():
            with creating(search):
                returned = call()
            name_after_variables(trace.frames, {x.name or "" for x in trace.inputs})
            written = self._sharing.written()
            structure = _structure(returned, trace, outputs, self._returned())
            writes = escapes.collect() or any(x.is_changed for x in stand_ins.lists)
            stored = {key: _position(t, trace, outputs) for key, t in escapes.tensors.items()}
            outputs = in_orders(outputs, self._orders)
        self.shared = self._sharing.groups
        self.written = {*written, *(slot for group in self.shared for slot in group.slots)}
        if not (outputs or trace.memory.is_written):
            raise DefinitionError("A fused function must return an array, or write to one.")
        if not (outputs or written):
            outputs.append(full((0,), 0))  # A fusion has an output, but this needs no kernel.
        self.doubt = (
            (search.doubt or stand_ins.doubt or search.change())
            or "writes to a list or a dict that it is given" * writes
            or "stores a tensor" * bool(stored)
        )
        self.result = _arranging(structure, outputs, escapes if self.doubt else None, stored)
        if not self.doubt:
            self.undo = _nothing  # so that a trace that is kept refers to no argument

        outputs = outputs + [put(x, trace.memory.current(x)) for x in written.values()]
        make_native([*trace.inputs, *outputs])
        self.fusion, facts, names = finish(trace, trace.inputs, outputs)
        self.premises = Premises(trace, facts, names)
        self.constants = list(trace.constants.values())
        #: The numbers of each list that was used as one, by its place among the lists.
        self.lists = {n: x.seen for n, x in enumerate(stand_ins.lists) if x.seen is not None}

    def match(self, layouts: Sequence[Layout], arguments: Call) -> Match | None:
        """How a call's arguments fit this trace, if they do."""
        arrays: list[Any] = [*layouts, *(x.flat for x in self.shared), *self.constants]
        shapes = [x.shape for x in arrays]
        return self.premises.match(shapes, arguments.numbers)

    def overlaps_alike(self, layouts: Sequence[Layout], arguments: Call) -> bool:
        """Whether the arrays that it writes overlap others just as they did."""
        found = shared(arguments.addresses, layouts, self.written) if self.written else []
        return found == sorted(self.shared, key=lambda group: group.slots)

    def _returned(self) -> dict[Tensor, "_Argument"]:
        """An argument that is written and then returned is that very array."""
        slots = {k for group in self._sharing.groups for k in group.slots} | {
            *self._sharing.written()
        }
        return {x: _Argument(k) for k, x in enumerate(self._sharing.arguments) if k in slots}

    def _check_constants(self, trace: Trace, arguments: Call) -> None:
        arrays = [x for k, x in enumerate(arguments.originals) if k in self.written]
        for array in (x for x in arrays if isinstance(x, np.ndarray)):
            if any(np.shares_memory(array, other) for other in trace.borrowed):
                raise DefinitionError(
                    "The function writes to an argument, and also reads that array from outside, "
                    "as a global or an attribute. Pass it as an argument in both places."
                )

    def has_lists(self, arguments: Call) -> bool:
        """Whether the lists that the function read as lists have the numbers that they had."""
        given = arguments.lists if self.lists else []
        return all(same(given[n], numbers) for n, numbers in self.lists.items())


def _nothing() -> None:
    pass


def _position(tensor: Tensor, trace: Trace, outputs: list[Tensor]) -> int:
    """The place of a stored tensor among the outputs. It is added unless it is returned too."""
    tensor = trace.memory.current(tensor)
    if not any(tensor is y for y in outputs):
        outputs.append(tensor)
    return [tensor is y for y in outputs].index(True)


def _arranging(
    structure: Any, outputs: Sequence[Tensor], escapes: Escapes | None, stored: Mapping[int, int]
) -> Result:
    swapped = {k: y.dtype for k, y in enumerate(outputs) if not y.dtype.isnative}
    if structure is Tensor and not (swapped or escapes):
        return lambda arrays, call: arrays[0]

    def result(arrays: list[Any], call: Call) -> Any:
        arrays = in_order(arrays, swapped) if swapped else arrays
        if escapes:
            escapes.deliver({key: arrays[position] for key, position in stored.items()})
        return _filled(structure, iter(arrays), call)

    return result


def _structure(
    value: Any, trace: Trace, outputs: list[Tensor], own: Mapping[Tensor, _Argument], depth: int = 1
) -> Any:
    """The returned value with the class Tensor in the place of each output."""
    if (value := plain(value)) is None:
        return None
    if type(value) is Tensor and value in own:
        return own[value]
    group = Group(list, (), tuple(value)) if isinstance(value, list) else as_group(value)
    if group:
        if issubclass(group.kind, dict) and group.kind is not OrderedDict:
            group = group._replace(kind=dict)
        NESTING.check(depth)
        items = (_structure(x, trace, outputs, own, depth + 1) for x in group.items)
        return group._replace(items=tuple(items))
    if not isinstance(value, Symbolic | int | float | np.generic | np.ndarray):
        raise DefinitionError(f"A fused function must return arrays, not {value!r}.")
    now = as_tensor(value, trace)
    order = value.domain.allocation if isinstance(value, Tensor) and now is not value else None
    outputs.append(now if order is None else with_order(now, order))  # A write keeps the order.
    return Tensor


def _filled(structure: Any, outputs: Iterator[Any], call: Call) -> Any:
    if isinstance(structure, _Argument):
        return call.originals[structure.slot]
    if isinstance(structure, Group):
        return structure.rebuild([_filled(item, outputs, call) for item in structure.items])
    return None if structure is None else next(outputs)
