"""The steps that the reduction schedulers of both devices share."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.cutting.rows import Places, Rows, rows_of
from fusersym.autoschedule.memory_order import fastest_axes
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import fork_outputs, fresh_name
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.target import VECTOR_BYTES

Role = Literal["computed", "copy in", "staged", "copy out"]


@dataclass(frozen=True)
class Measures:
    """A reduction's sizes in one call.

    Attributes:
        fastest: the axis along which its input is closest together in memory.
        inner: whether that axis is folded.
        run: the length of that axis, with those before it that are alike in being folded or not.
        itemsize: that of the largest tensors in memory, and ``traffic`` their bytes.
    """

    rows: int
    columns: int
    fastest: int
    inner: bool
    run: int
    itemsize: int
    traffic: int

    @property
    def widest(self) -> int:
        """The elements of a whole vector."""
        return VECTOR_BYTES // self.itemsize

    @property
    def is_one_run(self) -> bool:
        """Whether a row lies end to end in memory."""
        return self.inner and self.run == self.columns

    def reasons(self) -> dict[str, str]:
        """Why ``fastest`` and ``inner`` are what they are."""
        return {
            "fastest": "the input is closest together in memory along this axis",
            "inner": f"that axis is {'folded' if self.inner else 'kept'}: there are {self.rows:,} "
            f"rows of {self.columns:,} elements to fold",
        }

    @classmethod
    def of(cls, fusion: Fusion, problem: Problem) -> "Measures":
        rows = rows_of(fusion)
        shape, real = [problem.value(size) for size in rows.shape], rows.kept + rows.folded
        fastest = fastest_axes(fusion, problem).get(rows.first, -1)
        fastest = fastest if fastest in real else max(real, default=-1)
        inner = fastest in rows.folded
        run = trailing_run(rows, fastest)
        stored = [*filter(fusion.consumers, fusion.input_tensors), *fusion.outputs]
        largest = max(map(problem.elements, stored))
        itemsize = max(t.dtype.itemsize for t in stored if 4 * problem.elements(t) >= largest)
        kept, folded, length = (prod(shape[k] for k in ks) for ks in (rows.kept, rows.folded, run))
        traffic = max(largest, prod(shape)) * itemsize
        return cls(kept, folded, fastest, inner, length, itemsize, traffic)


def trailing_run(rows: Rows, fastest: int) -> Places:
    """The fastest axis; if it is the last, with those before it that are of its kind."""
    real = sorted(rows.kept + rows.folded)
    if not real or fastest != real[-1]:
        return (fastest,) * bool(real)
    others = rows.kept if fastest in rows.folded else rows.folded
    return tuple(k for k in real if k > max(others, default=-1))


@dataclass(frozen=True)
class Anchor:
    """A tensor to schedule, with its loop axes for the rows and its others, fastest last."""

    tensor: Tensor
    rows: Places
    columns: Places
    role: Role = "computed"


def anchors(
    fusion: Fusion,
    fastest: int,
    *,
    persistent: bool,
    copied: Mapping[Tensor, str | None] | None = None,
    staged: bool = False,
) -> tuple[Schedule, list[Anchor]]:
    """Group the reductions that can run together, and recompute what lies between them.

    If ``persistent``, what several passes over a row need is kept instead. The ``copied``
    operands are read from copies, each made with an instruction. If ``staged``, an output with
    columns is computed apart, and then copied out.
    """
    rows, s = rows_of(fusion), Schedule(fusion)
    model = {tensor: tensor for tensor in fusion.computed}
    groups: dict[object, list[Tensor]] = defaultdict(list)
    for tensor in rows.reductions:
        groups[max(rows.groups[tensor], key=lambda group: group[0])].append(tensor)
    for group in groups.values():
        s = s.group(*group) if len(group) > 1 else s
    s = fork_outputs(s, reductions=False)
    model |= dict(zip(s.fusion.outputs, fusion.outputs, strict=True))
    roles: dict[Tensor, Role] = {}
    for x, instruction in (copied or {}).items():
        s = s.cache_after(x, name := fresh_name(s, x, "in"), instruction)
        roles[s.fusion[name]], model[s.fusion[name]] = "copy in", rows.first
    for y in s.fusion.outputs if staged else ():
        if model[y] not in rows.per_row and rows.columns(model[y]):
            s = s.cache_before(y, name := fresh_name(s, y, "out"))
            roles |= {y: "copy out", s.fusion[name]: "staged"}
            model[s.fusion[name]] = model[y]

    def layout(site: Tensor) -> Places | None:
        is_copy = roles.get(site) in ("copy in", "copy out")
        whole = persistent and not is_copy and rows.loop_shape(model[site]) == rows.shape
        return rows.rows(model[site]) if whole else None

    # What a row has once is computed once, not for each of its columns.
    wanted = {t for t in rows.per_row if any(map(rows.columns, fusion.consumers(t)))}
    s, shared = anchor(s, wanted | {*roles}, layout)
    found = []
    for first in (operation.outputs[0] for operation in s.fusion.operations):
        like = model[shared.get(first, first)]
        own = dict(zip(rows.kept, rows.rows(like), strict=True))
        places = tuple(own[k] for k in _last(rows.kept, fastest))
        is_whole = rows.loop_shape(like) == rows.shape and rows.rows(like) == rows.kept
        columns = _last(rows.columns(like), fastest) if is_whole else rows.columns(like)
        found.append(Anchor(first, places, columns, roles.get(first, "computed")))
    return s, found


def _last(axes: Places, fastest: int) -> Places:
    return tuple(sorted(axes, key=lambda axis: axis == fastest))
