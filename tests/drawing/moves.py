"""Random uses of one scheduling primitive."""

from contextlib import suppress

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.ir import Merge

HARDWARE = ["BIDx", "BIDy", "BIDz", "TIDx", "TIDy", "TIDz"]
SWIZZLES = ["zshape", "xor", "cyclic", "transpose", "scatter"]
#: Some of these permute only some tiles, and are refused for the others.
OWN_SWIZZLES = [
    ["x", "(y + 2*x) % Y"],
    ["(x + y) % X", "Y - 1 - y"],
    ["x", "y ^ (x // 2 % Y)"],
    ["(y*X + x) // Y", "(y*X + x) % Y"],
    ["x", "(3*y + 1) % Y"],
]
SIZES = {f"N{n}": n for n in range(2, 100)} | {"bdimz": 2}


def maybe(s, move):
    """A move that is refused is left out."""
    with suppress(ScheduleError):
        return move(s)
    return s


def new_name(s):
    taken = set(s.fusion.names.values())
    return next(name for n in range(999) if (name := f"c{len(taken)}_{n}") not in taken)


def folded(s, t):
    return [k for k, leaf in enumerate(s.domain(t).leaves) if leaf.is_reduction]


def on_chip(s):
    return [t for t in s.fusion.computed if not s.fusion.is_output(t)]


def transform(rng, s, t):
    """A split, merge or reorder of a tensor's loops."""
    leaves = s.domain(t).leaves
    kind = rng.choice(["split", "split", "merge", "merge", "reorder"][: 5 if leaves[1:] else 2])
    if not (rank := len(leaves)):
        return s
    if kind == "split":
        factor = rng.choice([1, 2, 2, 3, 4, 4, 5, 8, fs.blockDim.z])
        axis, inner = rng.randrange(rank), rng.random() < 0.75
        partial = rng.random() < 0.7
        return s.split(t, axis, factor, inner=inner, partial=partial)
    if kind == "merge":
        axes = rng.sample(range(rank), 2)
        return s.merge(t, *axes) if Merge.allows(*(leaves[k] for k in axes)) else s
    return s.reorder(t, rng.sample(range(rank), rank))


def parallelize(rng, s, t, kinds=(*HARDWARE, "Unroll", "Unswitch", "Vectorize"), most=64):
    """Give some loops distinct types that their extents allow."""
    kinds, threads = list(kinds), 1
    for axis, extent in enumerate(s.extents(t)):
        if not kinds:
            break
        kind, length = rng.choice(kinds), fs.evaluate(extent, **SIZES)
        if extent.is_Integer and length in (2, 4, 8) and "Vectorize" in kinds:
            kind = rng.choice([kind, "Vectorize"])
        fits = {
            "Unroll": extent.is_Integer and length <= 8,
            "Group": extent.is_Integer and length <= 8,
            "Vectorize": extent.is_Integer and length in (2, 4, 8),
        }.get(kind, not kind.startswith("TID") or (threads * length <= 256 and length <= most))
        if fits and rng.random() < 0.7:
            s = s.parallelize(t, axis, kind)
            kinds.remove(kind)
            threads *= length if kind.startswith("TID") else 1
    return s


def rfactor(rng, s, t):
    """Of some reduction axes, if the tensor has enough and is no first stage."""
    axes = folded(s, t)
    if len(axes) < 2 or s.domain(t).frozen:
        return s
    return s.rfactor(t, rng.sample(axes, rng.randint(1, len(axes) - 1)), new_name(s))


def swizzle(rng, s, t, mode):
    """The first of some random swizzles that the tensor's loops allow."""
    rank = len(s.extents(t))
    for _ in range(8 * (rank > 1)):
        with suppress(ScheduleError):
            kind = rng.choice(SWIZZLES + OWN_SWIZZLES)
            return s.swizzle(t, kind, *rng.sample(range(rank), 2), mode)
    return s


def pad(rng, s, t):
    """Of a loop that the tensor does not share, if it has one."""
    if not (own := range(s.position(t), len(s.extents(t)))):
        return s
    return maybe(s, lambda s: s.pad(t, rng.choice(own), rng.choice([1, 1, 2, 4])))


def wild_step(rng, s):
    fusion = s.fusion
    t, name = rng.choice(fusion.computed), new_name(s)
    position = rng.randint(0, len(s.extents(t)))
    return rng.choice(
        [
            *[lambda: transform(rng, s, t)] * 6,
            *[lambda: s.propagate(t)] * 2,
            lambda: s.propagate(t, position),
            lambda: parallelize(rng, s, t, [*HARDWARE, "Unroll", "Unswitch", "Group"]),
            lambda: parallelize(rng, s, t).propagate(t),
            lambda: s.inline(),
            lambda: s.inline(t, position),
            lambda: s.compute_at(rng.choice(fusion.upstream(t)), t, position),
            lambda: s.cache_after(rng.choice(fusion.tensors), name),
            lambda: s.cache_before(t, name),
            lambda: s.cache_fork(t, name),
            lambda: s.recompute(t),
            lambda: rfactor(rng, s, t),
            *[lambda: s.memory(t, "shared")] * 2,
            lambda: swizzle(rng, s, t, rng.choice(["data", "loop"])),
            lambda: pad(rng, s, t),
            lambda: s.memory(t, "shared").compact(t),
            lambda: s.cluster(rng.choice(HARDWARE[:3])),
            lambda: s.double_buffer(t) if s.position(t) else s,
        ]
    )()
