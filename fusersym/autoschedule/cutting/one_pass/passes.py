"""Which pass over the elements each reduction is in, and the fusion with fewer of them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import networkx as nx

from fusersym.autoschedule.cutting.one_pass.letters import Letters, folds_by
from fusersym.autoschedule.cutting.one_pass.numbers import Numbers
from fusersym.autoschedule.cutting.one_pass.products import Product
from fusersym.autoschedule.cutting.one_pass.summands import products_of
from fusersym.autoschedule.cutting.one_pass.totals import totals
from fusersym.autoschedule.cutting.rewriting import Folding, computing
from fusersym.autoschedule.cutting.segments import Segment, cut_reason, memories, reading
from fusersym.autoschedule.cutting.values import Values
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Operation, Reduction, Tensor, compute_type
from fusersym.symbolic.names import unused_names

#: Each takes registers, and SymPy's time.
MAX_SUMS = 16
#: The sums that can join each pass, with their summands.
Joining = dict[Letters, dict[Tensor, Sequence[Product]]]


class _Wait(NamedTuple):
    """So many passes come before a tensor. The last has reductions of these rows and keepdims."""

    passes: int = 0
    last: Mapping[Folding, bool] = {}


@cached_on_argument
def in_one_pass(fusion: Fusion) -> Fusion:
    """Rescaling has a cost, so rows get it only if they are then read fewer times."""
    before, _ = _passes(fusion, None)
    if all(n == 1 for n in before.values()):
        return fusion
    after, joining = _passes(fusion, values := Values(fusion))
    joining = {x: sums for x, sums in joining.items() if after[x.rows] < before[x.rows]}
    return _rewritten(fusion, joining, values) if joining else fusion


def _passes(fusion: Fusion, values: Values | None) -> tuple[dict[Folding, int], Joining]:
    """The last pass over each set of rows. Given ``values``, sums go as early as they can."""
    waits = dict.fromkeys(fusion.input_tensors, _Wait())
    lasts: dict[Folding, int] = {}
    alphabets: dict[object, Letters] = {}
    joining: Joining = {}
    for operation in fusion.operations:
        passes = max((waits[x].passes for x in operation.producers), default=0)
        latest = (waits[x].last for x in operation.producers if waits[x].passes == passes)
        wait = _Wait(passes, {rows: keeps for last in latest for rows, keeps in last.items()})
        if isinstance(operation, Reduction):
            total, products = operation.outputs[0], None
            rows, dtype = Folding.of(total), compute_type(total.dtype)
            if values and wait.last.keys() == {rows} and folds_by(operation, "add"):
                if (key := (rows, dtype, passes)) not in alphabets:
                    is_late = partial(_is_late, waits, passes)
                    alphabets[key] = Letters(values, rows, dtype, wait.last[rows], is_late)
                if len(joining.get(alphabets[key], ())) < MAX_SUMS:
                    products = products_of(total, alphabets[key])
            if products:
                joining.setdefault(alphabets[key], {})[total] = products
            else:
                wait = _Wait(passes + 1, {rows: total.domain.keepdims})
            lasts[rows] = max(lasts.get(rows, 0), wait.passes)
        waits |= dict.fromkeys(operation.outputs, wait)
    return lasts, joining


def _is_late(waits: Mapping[Tensor, _Wait], passes: int, tensor: Tensor) -> bool:
    return waits[tensor].passes >= passes


def _rewritten(fusion: Fusion, joining: Joining, values: Values) -> Fusion:
    """Each new total takes the name of the old one, and its place among the outputs. Of
    reductions that are the same, the first is read."""
    renewed: dict[Tensor, Tensor] = {}
    added: list[Operation] = []
    for letters, summands in joining.items():
        sums = {y: x for y, x in summands.items() if values.first[y] is y or fusion.is_output(y)}
        numbers = Numbers(letters)
        body, results = computing(totals(sums, numbers), numbers.stand_ins)
        renewed |= zip(sums, results, strict=True)
        added += body
    operations = [x for x in fusion.operations if x.outputs[0] not in renewed] + added
    folded = (y for x in fusion.operations if isinstance(x, Reduction) for y in x.outputs)
    repeated = {y: values.first[y] for y in folded if values.first[y] is not y and y not in renewed}
    for old, new in (*repeated.items(), *renewed.items()):
        operations = reading(operations, old, new)
    names = {renewed.get(tensor, tensor): name for tensor, name in fusion.names.items()}
    fresh = unused_names("v", set(names.values()), bare=False)
    names |= {y: next(fresh) for x in added for y in x.outputs if y not in names}
    outputs = [renewed.get(y, y) for y in fusion.outputs]
    places = zip(fusion.new_outputs, memories(fusion)[len(fusion.input_tensors) :], strict=True)
    fills = {renewed[y]: memory for y, memory in places if y in renewed}
    return Segment(fusion, _in_order(operations), outputs, names, cut_reason(fusion), fills)


def _in_order(operations: Sequence[Operation]) -> list[Operation]:
    """As far as can be in the order given, so that a check of indices stays the first kernel."""
    places = {y: k for k, operation in enumerate(operations) for y in operation.outputs}
    graph: nx.DiGraph[int] = nx.DiGraph()
    for k, operation in enumerate(operations):
        graph.add_node(k)
        graph.add_edges_from((places[x], k) for x in operation.producers if x in places)
    return [operations[k] for k in nx.lexicographical_topological_sort(graph)]
