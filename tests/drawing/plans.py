"""Random schedules: from those that a person might write, to any primitives in any order."""

from fusersym import ParallelType, Schedule
from tests.drawing.moves import (
    folded,
    maybe,
    new_name,
    on_chip,
    pad,
    parallelize,
    rfactor,
    swizzle,
    transform,
    wild_step,
)

SERIAL = ParallelType.Serial


def with_caches(rng, fusion, chance):
    s = Schedule(fusion)
    for number, x in enumerate(fusion.input_tensors):
        if fusion.consumers(x) and rng.random() < chance:
            s = s.cache_after(x, f"c{number}")
    return s


def leaders(s):
    """Siblings are scheduled together, so one stands for all."""
    return [operation.outputs[0] for operation in s.fusion.operations]


def with_shared(rng, s, chance, may_compact=False):
    for t in on_chip(s):
        if rng.random() < chance:
            s = s.memory(t, "shared")
            s = s.compact(t) if may_compact and rng.random() < 0.3 else s
    return s


def uniform(rng, fusion):
    """Schedule the first output, and propagate. Inlining is left to the caller."""
    s, y = with_caches(rng, fusion, 0.3), fusion.outputs[0]
    for _ in rng.repeat(0, 5):
        s = transform(rng, s, y)
    return parallelize(rng, s, y).propagate(y)


def serial(rng, fusion):
    """Any loops for any tensor, inlined where that is legal. Nothing here may be refused."""
    s = Schedule(fusion)
    for _ in rng.repeat(1, 8):
        t = rng.choice(s.fusion.computed)
        s = transform(rng, s, t)
        if folded(s, t) and rng.random() < 0.5:
            s = rfactor(rng, s, t)
        if rng.random() < 0.4:
            s = s.propagate(t, rng.choice([None, rng.randint(0, len(s.extents(t)))]))
    if (local := on_chip(s)) and rng.random() < 0.3:
        s = s.recompute(*(t for t in local if simple(rng, s, t)))
    for t in rng.sample(s.fusion.computed, rng.randint(0, 1)):
        s = swizzle(rng, s, t, rng.choice(["data", "loop"]))
    s = s.inline(position=rng.choice([None, None, 1, 2]))
    t = rng.choice(s.fusion.computed)
    if s.extents(t):
        s = s.parallelize(t, rng.randrange(len(s.extents(t))), "Unswitch")
    return s


def simple(rng, s, t):
    return not any(axis.is_reduction for axis in s.domain(t).root) and rng.random() < 0.5


def tile(rng, s, t, factors):
    """Split some axes, and move their inner parts last. Gives the positions of the outer ones."""
    rank = len(s.extents(t))
    axes = sorted(rng.sample(range(rank), min(rank, rng.choice([1, 2, 4, 4, 4]))), reverse=True)
    partial = rng.random() < 0.7
    for axis in axes:
        s = s.split(t, axis, rng.choice(factors), partial=partial).reorder(t, {axis + 1: rank})
    return s, axes


def spread(rng, s, t, axes, kinds, chance=0.7):
    for axis, kind in zip(axes, rng.sample(kinds, len(kinds)), strict=False):
        s = s.parallelize(t, axis, kind) if rng.random() < chance else s
    return s


def tiled(rng, fusion):
    """Tiles in shared memory, with halos where they are needed, for a block to work on."""
    s, y = with_caches(rng, fusion, 0.5), fusion.outputs[0]
    outer = len(s.extents(y))
    s, tiled = tile(rng, s, y, rng.choice([[2, 3, 4, 5], [4], [2]]))
    s = spread(rng, s, y, tiled, ["BIDx", "BIDy", "BIDz"], 0.4).propagate(y)
    threads = rng.sample(["TIDx", "TIDy"], 2)
    s = with_shared(rng, s, rng.choice([1, 1, 0.8]))
    for t in s.fusion.computed:
        inner = range(outer, len(s.extents(t)))
        if len(inner) > 1 and rng.random() < 0.3:
            s = maybe(s, lambda s, t=t: s.merge(t, outer).split(t, outer, rng.choice([3, 4, 8])))
        if rng.random() < 0.2:
            s = swizzle(rng, s, t, rng.choice(["data", "loop"]))
    s = s.inline(position=outer)
    for t in s.fusion.computed:
        for axis, kind in zip(range(outer, len(s.extents(t))), threads, strict=False):
            if rng.random() < 0.8:
                s = maybe(s, lambda s, how=(t, axis, kind): s.parallelize(*how))
    for t in s.fusion.computed:
        if t in s._in_shared_memory and rng.random() < 0.3:
            s = pad(rng, s, t)
    return s


def subtiled(rng, fusion):
    """Tiles that are split again, with halos below the last split that is shared."""
    s, y = with_caches(rng, fusion, 0.5), fusion.outputs[0]
    shared = len(s.extents(y))
    s, _ = tile(rng, s, y, [4, 5, 6, 8])
    axes = list(range(shared - len(s.extents(y)), 0))
    for back in axes + rng.sample(axes, min(len(axes), rng.randint(0, 1))):
        axis, inner = len(s.extents(y)) + back, rng.random() < 0.8
        s = s.split(y, axis, rng.choice([2, 3, 4]), inner=inner).reorder(y, {axis: shared})
        shared += 1
    s = spread(rng, s, y, range(shared), ["BIDx", "TIDx", "Unswitch"], rng.choice([0, 0.5]))
    s = with_shared(rng, s.propagate(y), rng.choice([0, 0, 1]))
    return s.inline(position=rng.choice([None, None, shared, max(shared - 1, 0)]))


def staged(rng, fusion):
    """A reduction on threads or blocks, often after a serial first stage, that the rest follow."""
    s = with_caches(rng, fusion, 0.3)
    reductions = [t for t in fusion.computed if folded(s, t)]
    t = rng.choice(reductions[:2] or fusion.outputs)
    s = (in_warps if reductions and rng.random() < 0.5 else anyhow)(rng, s, t).propagate(t)
    for other in s.fusion.computed:
        leaves, kinds = s.domain(other).leaves, s.domain(other).parallel
        first = [k for k in folded(s, other) if not kinds.get(leaves[k], SERIAL).is_hardware]
        if first and rng.random() < 0.6:
            s = maybe(s, lambda s, how=(other, first): s.rfactor(*how, new_name(s)))
        elif rng.random() < 0.3:
            s = rfactor(rng, s, other)
    leaves = s.domain(t).parallel.items()
    blocks = [kind for leaf, kind in leaves if leaf.is_reduction and kind.is_block]
    s = s.cluster(*blocks) if len(blocks) == 1 and rng.random() < 0.5 else s
    return with_shared(rng, s, rng.choice([0, 0, 0.5, 1]), True).inline()


def anyhow(rng, s, t):
    for _ in rng.repeat(0, 2):
        s = transform(rng, s, t)
    for _ in rng.repeat(0, 2) if folded(s, t) else ():
        s = s.split(t, rng.choice(folded(s, t)), rng.choice([2, 3, 4, 8, 32, 40]))
    blocks = rng.choice([[], ["BIDx", "BIDy"]])
    return parallelize(rng, s, t, ["TIDx", "TIDy", "Unroll", "Group", "BIDz", *blocks])


def in_warps(rng, s, t):
    """Whole warps fold the last reduced axis, perhaps in vectors, several rows to a warp."""
    axis, threads = folded(s, t)[-1], rng.choice([4, 8, 16, 32, 32, 64, 96])
    if rng.random() < 0.4:
        s = s.split(t, axis, rng.choice([2, 4])).parallelize(t, axis + 1, "Vectorize")
    s = s.split(t, axis, threads).parallelize(t, axis + 1, "TIDx")
    if rng.random() < 0.3:
        s = s.split(t, axis, rng.choice([2, 3, 5])).parallelize(t, axis + 1, "BIDx")
    others = [k for k, x in enumerate(s.domain(t).leaves) if x not in s.domain(t).parallel]
    if threads < 32 or rng.random() < 0.3:
        axis = rng.choice(others)
        s = s.split(t, axis, max(32 // threads, 2)).parallelize(t, axis + 1, "TIDy")
    return spread(rng, s, t, others[:1], ["BIDy"], 0.4)


def vectorized(rng, fusion):
    """Vectors along the last axis, or the last two, as wide as each access allows."""
    s, y = with_caches(rng, fusion, 0.5), fusion.outputs[0]
    if not (rank := len(s.extents(y))):
        return s
    if rank > 1 and rng.random() < 0.5:
        s = maybe(s, lambda s: s.merge(y, -2))
    s = s.split(y, -1, rng.choice([2, 4, 8]), partial=True)
    s = s.parallelize(y, -1, rng.choice(["Vectorize", "Vectorize", "MisalignedVectorize"]))
    s = spread(rng, s, y, range(len(s.extents(y)) - 1), ["BIDx", "TIDx", "Unswitch"], 0.5)
    s = with_shared(rng, s.propagate(y), rng.choice([0, 0, 0.7]), True)
    return s.recompute(*(t for t in on_chip(s) if simple(rng, s, t)))


def swizzled(rng, fusion):
    """Several swizzles, with more transforms after those of data."""
    s, threads = with_caches(rng, fusion, 0.5), rng.random() < 0.5
    for t in leaders(s):
        if rng.random() < 0.3:
            s = swizzle(rng, s, t, "loop")
        elif rng.random() < 0.3:
            s = transform(rng, swizzle(rng, s, t, "data"), t)
    y = rng.choice(s.fusion.computed)
    kinds = ["TIDx", "TIDy", "Unroll"] if threads else ["Unswitch"]
    s = parallelize(rng, with_shared(rng, s, threads), y, kinds)
    return (s.propagate(y) if rng.random() < 0.3 else s).inline(position=rng.choice([None, 2]))


def in_one_block(rng, fusion):
    """With everything in shared memory, any threads may compute any tensor."""
    s = Schedule(fusion)
    for y in filter(fusion.consumers, fusion.outputs):
        s = s.cache_fork(y, new_name(s))
    for _ in rng.repeat(0, 4):
        s = transform(rng, s, t := rng.choice(s.fusion.computed))
        s = s.propagate(t) if rng.random() < 0.6 else rfactor(rng, s, t)
    s = with_shared(rng, s, 1)
    for t in leaders(s):
        s = parallelize(rng, s, t, ["TIDx", "TIDy", "Unswitch"][: rng.randint(0, 3)], most=32)
    return s.inline(position=rng.choice([None, None, 1, 2]))


def pipelined(rng, fusion):
    """Each input comes through a cache that is loaded one tile ahead."""
    s, y = with_caches(rng, fusion, 1), fusion.outputs[0]
    caches = [t for t in s.fusion.computed if t not in fusion.names]
    y = rng.choice([y, *(t for t in fusion.computed if folded(s, t))])
    outer = len(s.extents(y))
    s, _ = tile(rng, s, y, [2, 3, 4])
    s = spread(rng, s, y, range(outer, len(s.extents(y))), ["TIDx", "TIDy", "Unroll"])
    s = spread(rng, s, y, range(outer - 1), ["BIDx", "Unswitch"], 0.3).propagate(y)
    s = with_shared(rng, s, rng.choice([0, 0.7, 1])).inline(position=rng.choice([outer, None]))
    for t in caches:
        s = s.double_buffer(t) if s.position(t) and rng.random() < 0.8 else s
    return s


def varied(rng, s, fewest, most):
    """After some more random moves, less those that are refused."""
    for _ in rng.repeat(fewest, most):
        s = maybe(s, lambda s: wild_step(rng, s))
    return s


def wild(rng, fusion):
    """Any primitives in any order."""
    s = varied(rng, Schedule(fusion), 3, 16)
    return s.inline() if rng.random() < 0.5 else s
