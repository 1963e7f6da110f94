"""Which tensors get loops of their own. All the others are recomputed where they are read.

That is what lets one schedule serve any mix of arithmetic, views, slices and joins: only these
*anchors* are scheduled, and every other operation becomes part of an index formula or a value.
"""

from collections.abc import Callable, Collection, Hashable

from fusersym.autoschedule.steps import fresh_name
from fusersym.ir import Fusion, Operation, Reduction, Scan, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr


def reads_in_place(fusion: Fusion, consumer: Tensor, producer: Tensor) -> bool:
    """Whether each iteration of the consumer reads just the element with its own coordinates."""
    operation, domain = fusion.definition(consumer), consumer.domain
    return (
        (isinstance(operation, Reduction) or domain.root == domain.logical)
        and operation.placement(producer) == tuple(range(len(producer.extents)))
        and not any(map(any, operation.reach(producer)))
        and producer.extents == loop_shape(operation, consumer)
    )


def loop_shape(operation: Operation, tensor: Tensor) -> tuple[Expr, ...]:
    """The shape of a tensor's iterations, which for a reduction includes the folded axes."""
    if isinstance(operation, Reduction):
        return tuple(axis.extent for axis in tensor.domain.root)
    return tensor.extents


def readers(
    fusion: Fusion, is_anchor: Callable[[Tensor, dict[Tensor, bool]], bool]
) -> dict[Tensor, dict[Tensor, bool]]:
    """For each anchor, the anchors that read it, and whether each does so only in place.

    ``is_anchor`` decides for a tensor, given such a table of its own. Consumers are asked first.
    """
    tables: dict[Tensor, dict[Tensor, bool]] = {}
    anchors: dict[Tensor, dict[Tensor, bool]] = {}
    for tensor in reversed(fusion.tensors):
        table = tables[tensor] = {}
        for consumer in fusion.consumers(tensor):
            leader = fusion.definition(consumer).outputs[0]
            in_place = reads_in_place(fusion, consumer, tensor)
            for site, so_far in (
                {leader: True} if consumer in anchors else tables[consumer]
            ).items():
                table[site] = table.get(site, True) and so_far and in_place
        if is_anchor(tensor, table):
            anchors[tensor] = table
    return anchors


def anchor(
    schedule: Schedule, wanted: Collection[Tensor], layout: Callable[[Tensor], Hashable | None]
) -> tuple[Schedule, dict[Tensor, Tensor]]:
    """Recompute all but the outputs, the reductions, ``wanted``, and what is worth sharing.

    A tensor is shared if several anchors read it in place, and ``layout`` gives them all the same
    answer, other than None. An input is shared through a cache. Each shared tensor is returned
    with an anchor whose loops it must take.
    """
    fusion, models = schedule.fusion, dict[Tensor, Tensor]()

    def is_anchor(tensor: Tensor, table: dict[Tensor, bool]) -> bool:
        operation = None if fusion.is_input(tensor) else fusion.definition(tensor)
        if tensor in wanted or fusion.is_output(tensor) or isinstance(operation, Reduction | Scan):
            return True
        sites = [models.get(site, site) for site in table]
        layouts = set(map(layout, sites))
        if len(sites) > 1 and all(table.values()) and len(layouts) == 1 and None not in layouts:
            models[tensor] = sites[0]
        return tensor in models

    anchors = readers(fusion, is_anchor)
    for tensor in filter(fusion.is_input, list(models)):
        schedule = schedule.cache_after(tensor, name := fresh_name(schedule, tensor, "in"))
        models[schedule.fusion[name]] = models.pop(tensor)
    return schedule.recompute(*(t for t in fusion.computed if t not in anchors)), models
