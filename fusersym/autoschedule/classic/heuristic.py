"""Classic nvFuser's choice of parameters for a pointwise fusion, with the reason for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import takewhile
from math import prod

from fusersym.autoschedule.classic.reference import Reference, find_reference, real_rank
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import ceildiv
from fusersym.ir import Fusion, Tensor
from fusersym.symbolic import Expr
from fusersym.target import MAX_GRID, VECTOR_BYTES, WARP

THREADS = 128
MAX_GRID_Y = MAX_GRID[1]


@dataclass(frozen=True, kw_only=True)
class ClassicParameters:
    """What the classic schedule depends on. Edit one with ``dataclasses.replace``.

    Attributes:
        break_point: the reference's axes before it form one side of a 2D schedule; 0 is 1D.
        factor: how many elements a thread handles.
        vectorize: whether those are one vector, or else a block apart.
        vector_axes: how many trailing real axes together are a multiple of the vector.
        bdimx, bdimy: the shape of a block. ``bdimy`` is for 2D schedules.
        flip: whether the left side, not the right, is on BIDx.
        split_y: whether the BIDy axis is too long for one grid.
        reasons: for each parameter that the heuristic chose, why.
    """

    break_point: int = 0
    factor: int = 1
    vectorize: bool = False
    vector_axes: int = 1
    bdimx: int = THREADS
    bdimy: int = 1
    flip: bool = False
    split_y: bool = False
    reasons: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        names = [f.name for f in fields(self) if f.compare]
        notes = {name: f"  # {reason}" for name, reason in self.reasons.items()}
        lines = [f"{name}={getattr(self, name)},{notes.get(name, '')}" for name in names]
        return "\n    ".join(["ClassicParameters(", *lines]) + "\n)"


def classic_heuristic(fusion: Fusion, problem: Problem) -> ClassicParameters:
    reference = find_reference(fusion)
    shape = [problem.value(size) for size in reference.tensor.extents]
    if not real_rank(reference.tensor) or 0 in shape:
        return ClassicParameters(reasons={"factor": "there is at most one element"})
    reasons: dict[str, str] = {}
    multiprocessors = problem.target.multiprocessors

    tensors = vectorisable(fusion, reference)
    size = max([2, *(x.dtype.itemsize for x in fusion.input_tensors)])
    limit = ceildiv(VECTOR_BYTES // size, max(_pow2(len(tensors)) // 4, 1))
    budget = f"{len(tensors)} vectorisable tensors of up to {size} bytes allow {limit}"

    cut, flip, reasons["break_point"] = _break_point(fusion, reference, shape, limit, problem)
    axes, width, reasons["vectorize"] = _width(fusion, reference, tensors, cut, limit, problem)
    # Unrolling, unlike a vector, saves no instruction. So it must not leave multiprocessors idle.
    factor = width if width > 1 else min(limit, ceildiv(prod(shape), THREADS * multiprocessors))
    reasons["factor"] = budget + (
        "" if factor == limit else f", the {'layout' if width > 1 else 'small size'} {factor}"
    )
    if not cut:
        return ClassicParameters(
            factor=factor, vectorize=width > 1, vector_axes=axes, reasons=reasons
        )

    left, right = prod(shape[:cut]), prod(shape[cut:])
    bdimx = min(ceildiv(right, limit), THREADS)
    bdimy = THREADS // bdimx if left > multiprocessors else 1
    grid_y = ceildiv(right, bdimx * factor) if flip else ceildiv(left, bdimy)
    reasons["bdimx"] = f"a row of {right} elements, {limit} to a thread"
    reasons["bdimy"] = f"{left} rows for {multiprocessors} multiprocessors"
    reasons["flip"] = f"the right side {'would not stay' if flip else 'stays'} in the L2 cache"
    reasons["split_y"] = f"{grid_y} blocks along y, where the limit is {MAX_GRID_Y}"
    return ClassicParameters(
        break_point=cut,
        factor=factor,
        vectorize=width > 1,
        vector_axes=axes,
        bdimx=bdimx,
        bdimy=bdimy,
        flip=flip,
        split_y=grid_y > MAX_GRID_Y,
        reasons=reasons,
    )


def vectorisable(fusion: Fusion, reference: Reference) -> list[Tensor]:
    """The inputs and outputs whose innermost real axis is contiguous, and is the reference's."""
    return [t for t in _in_memory(fusion) if _contiguous_run(fusion, reference, t)]


def free_strides(fusion: Fusion, tensor: Tensor) -> list[Expr]:
    """The strides that are not products of inner extents."""
    return [stride for stride in fusion.strides(tensor) if stride in fusion.stride_symbols]


def _in_memory(fusion: Fusion) -> list[Tensor]:
    return [*filter(fusion.consumers, fusion.input_tensors), *fusion.outputs]


def _contiguous_run(fusion: Fusion, reference: Reference, tensor: Tensor) -> int:
    """How many of the reference's trailing real axes are a dense run at the end of a tensor."""
    is_output = not fusion.is_input(tensor)
    own = zip(reference.places[tensor], tensor.domain.contiguity, tensor.extents, strict=True)
    stored = [(place, flag or is_output) for place, flag, size in own if size != 1]
    wanted = ((place, True) for place in reversed(reference.real_places(reference.tensor)))
    pairs = zip(reversed(stored), wanted, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _break_point(
    fusion: Fusion, reference: Reference, shape: list[int], unroll: int, problem: Problem
) -> tuple[int, bool, str]:
    """The cut that moves fewest bytes, if it saves a tenth, and whether to flip the grid."""
    if 2 * prod(shape) <= THREADS * problem.target.multiprocessors:
        return 0, False, "the problem is less than half a wave of blocks"
    tensors = [(t.dtype.itemsize, reference.real_places(t)) for t in _in_memory(fusion)]
    flat = least = prod(shape) * sum(size for size, _ in tensors) ** 2
    best = 0, False, "no cut saves a tenth of the transfer cost and leaves a row above a warp"
    for cut in reference.cuts:
        left, right = prod(shape[:cut]), prod(shape[cut:])
        lhs = sum(size for size, places in tensors if any(k < cut for k in places))
        rhs = sum(size for size, places in tensors if any(k >= cut for k in places))
        cost = left * lhs * right * rhs
        if left > 1 and cost < least and 10 * cost < 9 * flat and ceildiv(right, unroll) > WARP:
            flip = lhs <= rhs and 2 * right * rhs > problem.target.l2_bytes
            least, best = cost, (cut, flip, f"it costs {cost / flat:.2f} of a 1D schedule")
    return best


def _width(
    fusion: Fusion,
    reference: Reference,
    tensors: list[Tensor],
    cut: int,
    limit: int,
    problem: Problem,
) -> tuple[int, int, str]:
    """The trailing axes that count together, the widest vector, and what limits it."""
    inner = [place for place in reference.real_places(reference.tensor) if place >= cut]
    if not tensors or not inner:
        return 1, 1, "no tensor is contiguous along the innermost axis"
    axes = min(len(inner), *(_contiguous_run(fusion, reference, t) for t in tensors))
    run = prod(problem.value(reference.tensor.extents[place]) for place in inner[-axes:])
    bounds = {"the unroll factor": limit, f"a contiguous run of {run}": run}
    for tensor in tensors:
        name = fusion.names[tensor]
        bounds[f"the alignment of {name}"] = problem.alignment(tensor) // tensor.dtype.itemsize or 1
        for stride in free_strides(fusion, tensor):
            bounds[f"{stride} = {problem.value(stride)}"] = problem.value(stride) or limit
    cause = min(bounds, key=lambda cause: bounds[cause] & -bounds[cause])
    width = bounds[cause] & -bounds[cause]
    return axes, width, f"{cause} allows a width of {width}"


def _pow2(n: int) -> int:
    """The greatest power of two up to ``n``, or 0."""
    return 1 << n.bit_length() >> 1
