"""Steps that several schedulers take, each made of public primitives."""

from collections.abc import Iterable
from itertools import count

from fusersym.autoschedule.reference import Reference, real_rank
from fusersym.ir import Tensor
from fusersym.schedule import Schedule


def fresh_name(schedule: Schedule, tensor: Tensor, role: str) -> str:
    taken = set(schedule.fusion.names.values())
    names = (f"{schedule.fusion.names[tensor]}_{role}{n or ''}" for n in count())
    return next(name for name in names if name not in taken)


def cache_inputs(schedule: Schedule) -> tuple[Schedule, dict[Tensor, Tensor]]:
    """Give each input in use a copy, so that it is loaded once, and ahead of the arithmetic."""
    caches = {}
    for tensor in reversed(schedule.fusion.input_tensors):
        if schedule.fusion.consumers(tensor):
            name = fresh_name(schedule, tensor, "in")
            schedule = schedule.cache_after(tensor, name)
            caches[tensor] = schedule.fusion[name]
    return schedule, caches


def cache_outputs(schedule: Schedule) -> Schedule:
    """Compute each output in a cache, and copy it out. One that is read is forked first."""
    for position, tensor in enumerate(schedule.fusion.outputs):
        if schedule.fusion.consumers(tensor):
            schedule = schedule.cache_fork(tensor, fresh_name(schedule, tensor, "fork"))
        output = schedule.fusion.outputs[position]
        schedule = schedule.cache_before(output, fresh_name(schedule, tensor, "out"))
    return schedule


def merge_from_right(schedule: Schedule, tensor: Tensor, axes: range) -> Schedule:
    """Make one loop of adjacent ones, so that the inner ones form runs of their own."""
    for axis in reversed(axes[:-1]):
        schedule = schedule.merge(tensor, axis)
    return schedule


def parallelize_all(schedule: Schedule, tensor: Tensor, kinds: Iterable[str]) -> Schedule:
    for axis, kind in enumerate(kinds):
        schedule = schedule.parallelize(tensor, axis, kind)
    return schedule


def recompute_misfits(schedule: Schedule, reference: Tensor, *, rank: int = 0) -> Schedule:
    """Recompute each tensor that cannot share the reference's loops, and all that it reads.

    In ``a[:, None] + a[None, :]``, the axis of ``a`` runs along both axes of the output.
    A tensor with fewer than ``rank`` real axes is a misfit too. An output that is one is
    forked, so that only its copy is stored.
    """
    fusion, places = schedule.fusion, Reference.of(schedule, reference).places
    misfits: dict[Tensor, None] = {}
    for tensor in reversed(fusion.computed):
        for consumer in fusion.consumers(tensor):
            placement = fusion.definition(consumer).placement(tensor)
            seen = zip(tensor.extents, places[tensor], placement, strict=True)
            fits = all(
                size == 1 or (k is not None and own is not None and own == places[consumer][k])
                for size, own, k in seen
            )
            if consumer in misfits or not fits or real_rank(tensor) < rank:
                misfits[tensor] = None
    for tensor in misfits:
        if fusion.is_output(tensor):
            schedule = schedule.cache_fork(tensor, fresh_name(schedule, tensor, "fork"))
    return schedule.recompute(*misfits) if misfits else schedule
