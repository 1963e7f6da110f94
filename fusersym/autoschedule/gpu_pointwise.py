"""The default pointwise schedule for a GPU: all axes merged, and a vector for each thread.

The vector crosses rows, so an odd row length costs the contiguous tensors nothing. Any other
operand is read as widely as the sizes allow, at worst lane by lane from the cache.
"""

from dataclasses import dataclass
from functools import lru_cache

from fusersym.autoschedule.problem import VECTOR_BYTES, Problem
from fusersym.autoschedule.reference import find_reference, real_rank
from fusersym.autoschedule.steps import (
    cache_inputs,
    fresh_name,
    merge_from_right,
    parallelize_all,
    recompute_misfits,
)
from fusersym.autoschedule.widths import Layouts, Wishes
from fusersym.ir import Fusion
from fusersym.schedule import Schedule

THREADS = 256
#: Enough bytes in flight, at full occupancy, to hide the latency of memory.
BYTES_PER_THREAD = 16
MAX_VECTORS = 4


@dataclass(frozen=True)
class Parameters:
    layouts: Layouts


def parameters(fusion: Fusion, problem: Problem) -> Parameters:
    return Parameters(_plan(fusion)[1].granted(problem))


def schedule(fusion: Fusion, chosen: Parameters) -> Schedule:
    return chosen.layouts.assumed_in(_plan(fusion)[0])


@lru_cache(maxsize=256)
def _plan(fusion: Fusion) -> tuple[Schedule, Wishes]:
    """The loops, which suit all sizes, and the facts that would widen their accesses."""
    y = find_reference(fusion).tensor
    s, caches = cache_inputs(Schedule(fusion))
    if real_rank(y):
        large = [t for t in (*caches, *fusion.outputs) if real_rank(t) == real_rank(y)]
        lanes = VECTOR_BYTES // max(t.dtype.itemsize for t in large)
        loaded = lanes * sum(t.dtype.itemsize for t in large if t in caches)
        vectors = min(-(-BYTES_PER_THREAD // loaded), MAX_VECTORS) if loaded else 1

        s = recompute_misfits(s, y)
        if any(map(s.fusion.is_input, s.fusion.producers(y))):
            # The output's Vectorize is a demand, which its reads of inputs might not meet.
            s = s.cache_before(y, fresh_name(s, y, "out"))
        s = merge_from_right(s, y, range(len(y.extents)))
        s = s.split(y, 0, lanes).split(y, 0, THREADS)
        if vectors > 1:
            s = s.split(y, 0, vectors).reorder(y, {2: 1})
        s = parallelize_all(s.split(y, 0, 1), y, ["BIDx", "Unswitch", "TIDx"])
        s = s.parallelize(y, -1, "Vectorize")
        s = s.propagate(y).inline(t for t in s.fusion.computed if t not in caches.values())
        s = s.inline((cache for cache in caches.values() if cache in s.domains), 3)
    return s, Wishes(s, real_rank(y))
