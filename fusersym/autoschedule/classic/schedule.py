"""Classic nvFuser's pointwise schedule, for given parameters."""

from collections import defaultdict
from numbers import Integral

from sympy import Mul

from fusersym.autoschedule.classic.heuristic import (
    MAX_GRID_Y,
    ClassicParameters,
    free_strides,
    vectorisable,
)
from fusersym.autoschedule.classic.reference import (
    Reference,
    find_reference,
    real_rank,
    recompute_misfits,
)
from fusersym.autoschedule.steps import (
    cache_inputs,
    cache_outputs,
    merge_from_right,
    parallelize_all,
)
from fusersym.errors import ScheduleError
from fusersym.ir import Composite, Fusion, ParallelType, Tensor
from fusersym.schedule import Schedule, blockDim
from fusersym.symbolic import Max, Mod, equal


def classic_schedule(fusion: Fusion, parameters: ClassicParameters) -> Schedule:
    """The schedule that some parameters describe, whether the heuristic or a person chose them."""
    reference = find_reference(fusion)
    _check(fusion, reference.tensor, parameters)
    schedule, caches = cache_inputs(Schedule(fusion))
    schedule = cache_outputs(schedule)
    outputs = dict(zip(fusion.outputs, schedule.fusion.outputs, strict=True))
    if not real_rank(model := outputs[reference.tensor]):
        return schedule
    schedule = recompute_misfits(schedule, model)
    reached = Reference.of(schedule, model)

    rank, cut = len(model.extents), parameters.break_point
    schedule = merge_from_right(schedule, model, range(cut, rank))
    schedule = merge_from_right(schedule, model, range(cut))
    schedule = (_two_dimensional if cut else _one_dimensional)(schedule, model, parameters)
    schedule, apart = _propagate(schedule, model)
    for output in apart:
        schedule = _on_its_own(schedule, output, model, parameters)
    copies = {
        t: c
        for t, c in (caches | outputs).items()
        if c in schedule.domains and c not in apart and reached.covers(c)
    }
    if parameters.vectorize:
        schedule = _vectorize(schedule, fusion, reference, copies, parameters)
    return _inline(schedule, [cache for cache in caches.values() if cache in schedule.domains])


def _propagate(schedule: Schedule, model: Tensor) -> tuple[Schedule, list[Tensor]]:
    """Leave out the outputs that the model's loops do not cover, since a reshape is in the way.

    Those share no tensor with the others.
    """
    apart: list[Tensor] = []
    while True:
        result = schedule.propagate(model, skip=apart) if apart else schedule.propagate(model)
        fusion = result.fusion
        serial = [y for y in fusion.outputs if y not in apart and _has_serial_axis(result, y)]
        if not serial:
            return result, apart
        apart += serial
        read = {t for y in serial for t in fusion.upstream(y) if fusion.consumers(t)}
        if own := [t for t in fusion.computed if t in read]:
            schedule = schedule.recompute(*own)


def _has_serial_axis(schedule: Schedule, tensor: Tensor) -> bool:
    domain = schedule.domain(tensor)
    spread = domain.upstream(leaf for leaf, kind in domain.parallel.items() if kind.is_hardware)
    return any(axis.extent != 1 and axis not in spread for axis in domain.logical)


def _on_its_own(schedule: Schedule, y: Tensor, model: Tensor, p: ClassicParameters) -> Schedule:
    """Flatten an output, and cut it into the model's rows, so that it fits the same launch."""
    schedule = merge_from_right(schedule, y, range(len(schedule.extents(y))))
    if p.break_point:
        row = Max(Mul(*model.extents[p.break_point :]), 1)
        schedule = _two_dimensional(schedule.split(y, 0, row), y, p)
    else:
        schedule = _one_dimensional(schedule, y, p)
    return schedule.parallelize(y, -2, "Vectorize", where_legal=True) if p.vectorize else schedule


def _one_dimensional(schedule: Schedule, y: Tensor, p: ClassicParameters) -> Schedule:
    """``[BIDx, Unswitch, V or U, TIDx]``."""
    if p.vectorize:
        schedule = schedule.split(y, 0, p.factor).split(y, 0, 1).split(y, 0, p.bdimx)
        schedule = schedule.reorder(y, {1: -1})
    else:
        schedule = schedule.split(y, 0, p.bdimx).split(y, 0, p.factor).split(y, 0, 1)
    return parallelize_all(schedule, y, ["BIDx", "Unswitch", "Serial", "TIDx"])


def _two_dimensional(schedule: Schedule, y: Tensor, p: ClassicParameters) -> Schedule:
    """``[L, R]`` becomes ``[r, L, Unswitch, V or U, TIDx]``, with ``r`` what is left of ``R``."""
    if p.vectorize:
        schedule = schedule.split(y, 1, p.factor).split(y, 1, blockDim.x).reorder(y, {2: 3})
    else:
        schedule = schedule.split(y, 1, blockDim.x).split(y, 1, p.factor)
    schedule = schedule.split(y, 0, 1).reorder(y, {2: 0}).launch_with(blockDim.x, p.bdimx)
    kinds = ["BIDy", "BIDx"] if p.flip else ["BIDx", "BIDy"]
    if p.bdimy > 1:
        schedule = schedule.split(y, 1, blockDim.y).launch_with(blockDim.y, p.bdimy)
        kinds.append("TIDy")
    if p.split_y:
        # The serial part goes outermost, where tensors that lack the other side can share it.
        axis = kinds.index("BIDy")
        schedule = schedule.split(y, axis, MAX_GRID_Y).reorder(y, {axis: 0})
        kinds.insert(0, "Serial")
    return parallelize_all(schedule, y, [*kinds, "Unswitch", "Serial", "TIDx"])


def _vectorize(
    schedule: Schedule,
    fusion: Fusion,
    reference: Reference,
    copies: dict[Tensor, Tensor],
    p: ClassicParameters,
) -> Schedule:
    """Mark the copies of the vectorisable tensors, and state what their width relies on."""
    real = [size for size in reference.tensor.extents if size != 1]
    schedule = schedule.assume(equal(Mod(Mul(*real[-p.vector_axes :]), p.factor), 0))
    for tensor in filter(copies.__contains__, vectorisable(fusion, reference)):
        if (axis := _factor_axis(schedule, copy := copies[tensor])) is not None:
            # A copy that recomputes its value also reads inputs, which need not be vectorisable.
            recomputes = isinstance(schedule.fusion.definition(copy), Composite)
            schedule = schedule.parallelize(copy, axis, "Vectorize", where_legal=recomputes)
            for stride in free_strides(fusion, tensor):
                schedule = schedule.assume(equal(Mod(stride, p.factor), 0))
    return schedule


def _inline(schedule: Schedule, caches: list[Tensor]) -> Schedule:
    """Input caches stay outside the ``V`` or ``U`` loop, so all loads come before any use."""
    schedule = schedule.inline(t for t in schedule.fusion.computed if t not in caches)
    by_position: dict[int | None, list[Tensor]] = defaultdict(list)
    for cache in caches:
        by_position[_factor_axis(schedule, cache)].append(cache)
    for position, group in by_position.items():
        schedule = schedule.inline(group, position)
    return schedule


def _factor_axis(schedule: Schedule, tensor: Tensor) -> int | None:
    """The ``V`` or ``U`` leaf, which is just before TIDx, if the tensor has the right side."""
    domain = schedule.domain(tensor)
    kinds = [domain.parallel_type(leaf) for leaf in domain.leaves]
    return kinds.index(ParallelType.TIDx) - 1 if ParallelType.TIDx in kinds else None


def _check(fusion: Fusion, reference: Tensor, p: ClassicParameters) -> None:
    if not isinstance(p, ClassicParameters):
        raise ScheduleError(f"Expected fs.ClassicParameters, not {p!r}.")
    for name in ("break_point", "factor", "vector_axes", "bdimx", "bdimy"):
        value, least = getattr(p, name), int(name != "break_point")
        if not isinstance(value, Integral) or int(value) < least:
            raise ScheduleError(f"{name} is {value!r}. Use an integer of at least {least}.")
    rank = len(reference.extents)
    if not 0 <= p.break_point < max(rank, 1):
        raise ScheduleError(
            f"Cannot cut {fusion.names[reference]} before axis {p.break_point}: it has {rank} "
            f"axes. Use a break_point from 0 to {max(rank - 1, 0)}."
        )
