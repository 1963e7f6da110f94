"""Everything without a reduction, on a GPU.

All the axes of an output are merged, and each thread takes whole vectors of it. A vector crosses
rows, so an odd row length costs the contiguous tensors nothing. Any other operand is read as
widely as the sizes allow, at worst lane by lane from the cache. Only an operand that lies in
memory across the output needs more: it goes through tiles in shared memory.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule import transposes
from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, cache_outputs, fresh_name, real_axes, tile
from fusersym.autoschedule.transposes import Transposition
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.target import VECTOR_BYTES

THREADS = 128
#: Two vectors a thread keep enough loads in flight to hide long arithmetic behind them.
VECTORS = 2


@dataclass(frozen=True)
class GpuPointwise:
    """The elements of a vector, a block's threads and their vectors, and any tiles."""

    lanes: int
    threads: int
    vectors: int
    transposition: Transposition | None
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> GpuPointwise:
    """The widest of the tensors with most axes sets the lanes, at 16 bytes an access."""
    used = list(filter(fusion.consumers, fusion.input_tensors))
    rank = max((len(real_axes(x)) for x in used), default=0)
    large = [*(x for x in used if len(real_axes(x)) == rank), *fusion.outputs]
    itemsize = max(t.dtype.itemsize for t in large)
    tiles = transposes.find(fusion, problem, lanes := VECTOR_BYTES // itemsize)
    reasons = {
        "lanes": f"the largest tensors have elements of up to {itemsize} bytes, and an access "
        f"has {VECTOR_BYTES}",
        "threads": "a tile needs so many" if tiles else "small blocks leave little idle at the end",
        "vectors": "so many to a thread keep enough loads in flight",
        "transposition": transposes.reason(fusion, tiles),
    }
    return GpuPointwise(lanes, transposes.THREADS if tiles else THREADS, VECTORS, tiles, reasons)


def loops(fusion: Fusion, p: GpuPointwise) -> Schedule:
    # Each output is computed in registers first, so that a thread's loads precede its stores.
    s, tiles, staged = cache_outputs(Schedule(fusion)), p.transposition, set[Tensor]()
    for tensor in tiles.operands if tiles else ():
        if fusion.is_input(tensor):
            s = s.cache_after(tensor, name := fresh_name(s, tensor, "tile"))
            staged.add(s.fusion[name])
        else:  # A view that is itself an output is now a copy of its value.
            staged.add(s.fusion.producers(tensor)[0] if s.fusion.is_output(tensor) else tensor)
    values = [s.fusion.producers(y)[0] for y in s.fusion.new_outputs]
    # Threads load a tile in another order than they do all else, so it shares nothing.
    s, _ = anchor(s, {*values, *staged}, lambda site: None if site in staged else site.extents)

    for tensor in s.fusion.computed:
        if tiles and tensor.extents == tiles.shape:
            s = tiles.loops(s, tensor, p.threads, staged=tensor in staged)
        elif real_axes(tensor):
            parts = [(p.vectors, "Serial"), (p.threads, "TIDx"), (p.lanes, "Vectorize")]
            s = arrange(s, tensor, [tuple(range(len(tensor.extents)))])
            s = tile(s, tensor, 0, "Serial", parts).split(tensor, 0, 1)
            s = s.parallelize(tensor, 1, "Unswitch").parallelize(tensor, 0, "BIDx")
    return s.inline(position=1 if tiles else 2)
