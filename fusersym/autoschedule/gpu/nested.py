"""Reductions of reductions on a GPU, where each has little memory to read.

In ``(p[:, None] * c).sum(2).max(1)`` the two reductions fold different axes, but both keep the
first. One thread takes all the work of such a *row*, so nothing passes between kernels. The kernel
assumes a bound on each small axis, and unrolls it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from math import prod

from sympy import S

from fusersym.autoschedule.anchors import anchor, loop_shape, readers
from fusersym.autoschedule.cutting.rows import moved
from fusersym.autoschedule.cutting.segments import has_reductions, segments
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import (
    arrange,
    ceildiv,
    fork_outputs,
    fresh_name,
    in_one_run,
    merge_from_right,
    power_of_two,
    tile,
)
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Put, Reduction, Scan, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr, equal, less_equal
from fusersym.target import VECTOR_BYTES

THREADS = 128
#: The longest axis that is unrolled, the longest with a kernel of its own, and the most iterations.
SMALL, EXACT, MOST_UNROLLED = 16, 8, 256
#: The most bytes that a row may have in memory, and those that a block should have in flight.
ROW_BYTES, BLOCK_BYTES = 256, 8 << 10
#: With more iterations than this in a row, there must be enough rows to fill the device.
LITTLE_WORK = 1024


@dataclass(frozen=True)
class GpuNested:
    """A block's ``threads`` take ``batch`` rows each.

    ``bounds`` pairs each small size with its bound. Those that are ``full`` reach it.
    """

    threads: int
    batch: int
    bounds: tuple[tuple[Expr, int], ...]
    full: tuple[Expr, ...]
    reasons: Reasons = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Nest:
    """The sizes of the leading axes that are rows, and the inputs and anchors that have them."""

    shape: tuple[Expr, ...]
    members: frozenset[Tensor]

    def own(self, tensor: Tensor, shape: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """A tensor's shape, less the rows."""
        return shape[len(self.shape) :] if tensor in self.members else shape


def is_nested(fusion: Fusion) -> bool:
    """Whether a fusion that would otherwise be cut has rows that a thread could take."""
    return has_reductions(fusion) and len(segments(fusion)) > 1 and nest_of(fusion) is not None


@cached_on_argument
def nest_of(fusion: Fusion) -> Nest | None:
    """The most leading axes of the outputs that every operation after a reduction keeps."""
    if any(isinstance(operation, Put | Scan) for operation in fusion.operations):
        return None
    for count in range(min(len(y.extents) for y in fusion.outputs), 0, -1):
        shape = fusion.outputs[0].extents[:count]
        alike = [t for t in (*fusion.input_tensors, *_anchors(fusion)) if _has(fusion, t, shape)]
        members = frozenset(t for t in alike if _stays(fusion, t, count))
        if 1 not in shape and members >= {
            *fusion.outputs,
            *(t for t in alike if not fusion.is_input(t)),
        }:
            return Nest(shape, members)
    return None


def _nest(fusion: Fusion) -> Nest:
    nest = nest_of(fusion)
    assert nest is not None
    return nest


def _anchors(fusion: Fusion) -> list[Tensor]:
    return [t for t in fusion.computed if fusion.is_output(t) or _folds(fusion, t)]


def _folds(fusion: Fusion, tensor: Tensor) -> bool:
    return not fusion.is_input(tensor) and isinstance(fusion.definition(tensor), Reduction)


def _shape(fusion: Fusion, tensor: Tensor) -> tuple[Expr, ...]:
    return (
        tensor.extents if fusion.is_input(tensor) else loop_shape(fusion.definition(tensor), tensor)
    )


def _has(fusion: Fusion, tensor: Tensor, shape: tuple[Expr, ...]) -> bool:
    is_folded = any(axis.is_reduction for axis in tensor.domain.root[: len(shape)])
    return _shape(fusion, tensor)[: len(shape)] == shape and not is_folded


def _stays(fusion: Fusion, tensor: Tensor, count: int) -> bool:
    """Whether all that is computed from a tensor needs, in each row, only that row of it."""
    rows, later = tuple(range(count)), fusion.downstream(tensor)
    return all(
        moved(fusion.definition(consumer), producer, rows) == rows
        and not any(axis.is_reduction for axis in consumer.domain.root[:count])
        for producer in later
        for consumer in fusion.consumers(producer)
    )


def pays(fusion: Fusion, problem: Problem) -> bool:
    """Whether rows are small in memory, and all that a thread must keep fits in its registers."""
    if not is_nested(fusion):
        return False
    nest = _nest(fusion)
    rows, bounds = prod(map(problem.value, nest.shape)), dict(_bounds(fusion, problem))
    loops = [nest.own(t, _shape(fusion, t)) for t in _anchors(fusion)]
    work = max(prod(map(problem.value, own)) for own in loops)
    tables = (x for x in fusion.input_tensors if x not in nest.members and fusion.consumers(x))
    # Every thread computes all of a reduction that lacks the rows.
    repeated = [_shape(fusion, t) for t in _anchors(fusion) if t not in nest.members]
    return (
        any(_folds(fusion, t) for t in nest.members)
        and sum(prod(map(problem.value, shape)) for shape in repeated) <= MOST_UNROLLED
        and (work <= LITTLE_WORK or rows >= THREADS * problem.target.multiprocessors)
        and all(prod(bounds.get(size, 1) for size in own) <= MOST_UNROLLED for own in loops)
        and _kept(fusion) <= {*bounds, S.One}
        and _row_bytes(fusion, nest, problem) <= ROW_BYTES
        and all(problem.elements(x) * x.dtype.itemsize <= ROW_BYTES * rows for x in tables)
    )


def _kept(fusion: Fusion) -> set[Expr]:
    """The sizes of what a thread keeps, as it cannot be computed in the loops of one reader."""
    nest, anchors = _nest(fusion), {*_anchors(fusion)}
    tables = readers(fusion, lambda tensor, _: tensor in anchors)
    inlined = {t for t in anchors if t in nest.members and [*tables[t].values()] == [True]}
    return {n for t in anchors if tables[t] and t not in inlined for n in nest.own(t, t.extents)}


def _bounds(fusion: Fusion, problem: Problem) -> Iterable[tuple[Expr, int]]:
    """What is kept is unrolled. So are the innermost axes, among which a row's inputs' count."""
    nest = _nest(fusion)
    loops = [nest.own(t, _shape(fusion, t)) for t in _anchors(fusion)]
    innermost = {own[-1] for own in loops if own and len(own) == max(map(len, loops))}
    innermost |= {n for x in nest.members & {*fusion.input_tensors} for n in nest.own(x, x.extents)}
    for size in sorted(innermost | _kept(fusion), key=str):
        if 1 < (value := problem.value(size)) <= SMALL:
            is_exact = size.is_Integer or (size in innermost and value <= EXACT) or value < 4
            yield size, value if is_exact else power_of_two(value)


def _row_bytes(fusion: Fusion, nest: Nest, problem: Problem) -> int:
    stored = nest.members & {*fusion.input_tensors, *fusion.outputs}
    count = len(nest.shape)
    return sum(prod(map(problem.value, t.extents[count:])) * t.dtype.itemsize for t in stored)


def parameters(fusion: Fusion, problem: Problem) -> GpuNested:
    nest = _nest(fusion)
    size, rows = _row_bytes(fusion, nest, problem), prod(map(problem.value, nest.shape))
    fills = rows // (8 * THREADS * problem.target.multiprocessors)
    batch = min(power_of_two(ceildiv(BLOCK_BYTES, THREADS * size)), power_of_two(fills), 8)
    reasons = {
        "threads": "each takes whole rows, so that nested reductions need no second kernel",
        "batch": f"a row has {size} bytes, and a block should move about {BLOCK_BYTES:,}",
        "bounds": f"an axis of at most {SMALL} is unrolled, up to a power of two",
    }
    bounds = tuple(_bounds(fusion, problem))
    full = tuple(size for size, bound in bounds if problem.value(size) == bound)
    return GpuNested(THREADS, batch, bounds, full, reasons)


def loops(fusion: Fusion, p: GpuNested) -> Schedule:
    """A block's rows come and go through shared memory, each tensor as one run of vectors."""
    nest, s, bounds = _nest(fusion), fork_outputs(Schedule(fusion)), dict(p.bounds)
    count, copies, staged = len(nest.shape), list[Tensor](), list[Tensor]()
    for x in (x for x in fusion.input_tensors if x in nest.members and fusion.consumers(x)):
        s = s.cache_after(x, name := fresh_name(s, x, "in"), "async")
        copies.append(s.fusion[name])
    staged += copies
    for y in (y for y in s.fusion.outputs if any(size != 1 for size in y.extents[count:])):
        if not s.fusion.siblings(y):
            s = s.cache_before(y, name := fresh_name(s, y, "out"))
            copies.append(y)
            staged.append(s.fusion[name])
    s, _ = anchor(s, {*staged}, lambda site: None)
    for size, bound in (x for x in p.bounds if not x[0].is_Integer):
        s = s.assume((equal if size in p.full else less_equal)(size, bound))

    def is_serial(size: Expr) -> bool:
        return size != 1 and size not in bounds

    has_serial = any(is_serial(n) for t in _anchors(fusion) for n in nest.own(t, _shape(fusion, t)))
    for tensor in (operation.outputs[0] for operation in s.fusion.operations):
        rank = len(s.extents(tensor))
        if tensor in copies:
            s = arrange(s, tensor, [range(count), range(count, rank)])
            s = in_one_run(s, tensor, p.batch * p.threads, [(p.threads, "TIDx")])
            continue
        has_rows = tensor in nest.members or tensor not in fusion.computed
        serial = sum(1 for _ in takewhile(is_serial, s.extents(tensor)[count:]))
        for axis in reversed(range(count * has_rows, rank)):
            s = _unrolled(s, tensor, axis, bounds, is_last=axis == rank - 1)
        if has_rows:
            s = merge_from_right(s, tensor, range(count))
            s = _by_threads(s, tensor, p, serial if has_serial and p.batch > 1 else None)
    for tensor in staged:
        s = s.memory(tensor, "shared").compact(tensor)
    return s.inline([t for t in s.fusion.computed if t not in staged])


def _by_threads(s: Schedule, tensor: Tensor, p: GpuNested, serial: int | None) -> Schedule:
    """A thread's rows go inside so many serial loops, so that they share the loads of a table."""
    s = s.split(tensor, 0, p.threads).parallelize(tensor, 1, "TIDx").split(tensor, 0, p.batch)
    if serial is not None:
        s = s.parallelize(tensor, 1, "Unroll").reorder(tensor, {1: 2 + serial})
        s = s.split(tensor, 0, 1).parallelize(tensor, 1, "Unswitch")
    return s.parallelize(tensor, 0, "BIDx")


def _unrolled(
    s: Schedule, tensor: Tensor, axis: int, bounds: dict[Expr, int], *, is_last: bool
) -> Schedule:
    if (bound := bounds.get(s.extents(tensor)[axis], 1)) == 1:
        return s
    lanes = min(bound & -bound, VECTOR_BYTES // tensor.dtype.itemsize) if is_last else 1
    return tile(s, tensor, axis, "Serial", [(bound // lanes, "Unroll"), (lanes, "Vectorize")])
