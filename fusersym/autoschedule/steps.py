"""Steps that several schedulers take, each made of public primitives."""

from collections.abc import Iterable, Sequence

from fusersym.ir import Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic.names import unused_names
from fusersym.target import VECTOR_BYTES


def fresh_name(schedule: Schedule, tensor: Tensor, role: str) -> str:
    names = schedule.fusion.names
    return next(unused_names(f"{names[tensor]}_{role}", names.values()))


def cache_inputs(schedule: Schedule) -> tuple[Schedule, dict[Tensor, Tensor]]:
    """Give each input in use a copy, so that it is loaded once, and ahead of the arithmetic."""
    caches = {}
    for tensor in reversed(schedule.fusion.input_tensors):
        if schedule.fusion.consumers(tensor):
            name = fresh_name(schedule, tensor, "in")
            schedule = schedule.cache_after(tensor, name)
            caches[tensor] = schedule.fusion[name]
    return schedule, caches


def fork_outputs(schedule: Schedule, *, reductions: bool = True) -> Schedule:
    """Store a copy of each output that is also read; if it is a reduction, only if asked."""
    for tensor in filter(schedule.fusion.consumers, schedule.fusion.outputs):
        if reductions or not any(axis.is_reduction for axis in tensor.domain.root):
            schedule = schedule.cache_fork(tensor, fresh_name(schedule, tensor, "fork"))
    return schedule


def cache_outputs(schedule: Schedule) -> Schedule:
    """Compute each output in a cache, and copy it out."""
    schedule = fork_outputs(schedule)
    for output in schedule.fusion.new_outputs:
        schedule = schedule.cache_before(output, fresh_name(schedule, output, "out"))
    return schedule


def merge_from_right(schedule: Schedule, tensor: Tensor, axes: range) -> Schedule:
    """Make one loop of adjacent ones, so that the inner ones form runs of their own."""
    for axis in reversed(axes[:-1]):
        schedule = schedule.merge(tensor, axis)
    return schedule


def arrange(s: Schedule, tensor: Tensor, groups: Sequence[Sequence[int]]) -> Schedule:
    """End a tensor's loops with one for each group that has axes. Axes of size 1 go first."""
    listed = [axis for group in groups for axis in group]
    others = [axis for axis in range(len(s.extents(tensor))) if axis not in listed]
    s = s if (order := others + listed) == sorted(order) else s.reorder(tensor, order)
    for done, group in enumerate(filter(None, reversed(groups))):
        for _ in group[1:]:
            s = s.merge(tensor, -2 - done)
    return s


def parallelize_all(schedule: Schedule, tensor: Tensor, kinds: Iterable[str]) -> Schedule:
    for axis, kind in enumerate(kinds):
        schedule = schedule.parallelize(tensor, axis, kind)
    return schedule


def tile(
    schedule: Schedule, tensor: Tensor, axis: int, rest: str, parts: Iterable[tuple[int, str]]
) -> Schedule:
    """Split loops of these extents and types off an axis. Those of extent 1 are left out."""
    kept = [(extent, kind) for extent, kind in parts if extent > 1]
    for extent, kind in reversed(kept):
        schedule = schedule.split(tensor, axis, extent)
        options = {"where_legal": True} if kind.endswith("Vectorize") else {}
        if kind != "Serial":
            schedule = schedule.parallelize(tensor, axis + 1, kind, **options)
    return schedule if rest == "Serial" else schedule.parallelize(tensor, axis, rest)


def in_one_run(
    s: Schedule, tensor: Tensor, rows: int, threads: Iterable[tuple[int, str]], at: int = 0
) -> Schedule:
    """A block's threads move so many rows end to end, in vectors. The rows' loop is ``at``."""
    s = s.split(tensor, at, rows).parallelize(tensor, at, "BIDx")
    s = merge_from_right(s, tensor, range(at + 1, len(s.extents(tensor))))
    vector = VECTOR_BYTES // tensor.dtype.itemsize, "Vectorize"
    return tile(s, tensor, at + 1, "Serial", [*threads, vector])


def real_axes(tensor: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(tensor.extents) if size != 1]


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two_within(n: int) -> int:
    """The greatest power of two that is at most ``n``, or else 0."""
    return 1 << n.bit_length() >> 1


def power_of_two(n: int) -> int:
    """The least power of two that is at least ``n``."""
    return 1 << max(n - 1, 0).bit_length()
