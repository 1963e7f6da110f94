"""Random operations. A step is a function of the values so far, be they arrays or tensors.

One that does not apply raises ValueError or a FusersymError, and its case goes on without it.
"""

import numpy as np

import fusersym as fs
from tests import reference


def symbolic(x):
    """In a trace a tensor passes for an array, so ``isinstance`` cannot tell."""
    return type(x) is fs.Tensor


def operand(rng, values):
    """The latest values are the likeliest."""
    return max(rng.randrange(len(values)) for _ in range(3))


def exact(x):
    if x.dtype.kind not in "iu":
        raise ValueError("rounding could decide a comparison")
    return x


def leaving(margins, step):
    """A step whose results have these invalid margins. Those of any other step have none."""
    step.margins = margins
    return step


def elementwise(values, step, *operands):
    return leaving(reference.joined_margins(*(values.margins[k] for k in operands)), step)


def pointwise_step(rng, values):
    a, b, c = operand(rng, values), rng.randrange(len(values)), rng.randrange(len(values))
    rank, k = values[a].ndim, rng.randint(2, 5)
    new = rng.randint(0, rank)
    return rng.choice(
        [
            elementwise(values, lambda v: v[a] + k, a),
            elementwise(values, lambda v: v[a].copy(), a),
            elementwise(values, lambda v: v[a] * k - 1, a),
            elementwise(values, lambda v: v[a] + v[b], a, b),
            elementwise(values, lambda v: v[a] - v[b], a, b),
            elementwise(values, lambda v: np.maximum(v[b], v[a]), a, b),
            elementwise(values, lambda v: np.where(exact(v[a]) > exact(v[b]), v[c], v[a]), a, b, c),
            lambda v: v[a][(slice(None),) * new + (None,)],
            lambda v: np.broadcast_to(v[a], np.broadcast_arrays(v[a], v[b])[0].shape),
        ]
    )


def rearranging_step(rng, values):
    shape = values[a := operand(rng, values)].shape
    if not shape:
        return lambda v: v[a].reshape(1, 1)
    k, order = rng.randrange(len(shape)), rng.sample(range(len(shape)), len(shape))
    part, piece = (divisor(rng, n) for n in (shape[k], values[a].size))
    halves = rng.choice([(part, -1), (-1, part)])
    return rng.choice(
        [
            lambda v: v[a].reshape(*v[a].shape[:k], -1, *v[a].shape[k + 2 :]),
            lambda v: v[a].reshape(*v[a].shape[:k], *halves, *v[a].shape[k + 1 :]),
            lambda v: v[a].reshape(piece, -1),
            lambda v: v[a].reshape([v[a].shape[j] for j in order]),
            lambda v: v[a].transpose(order),
            lambda v: v[a].T,
            lambda v: v[a].squeeze(),
        ]
    )


def divisor(rng, n):
    return rng.choice([d for d in range(2, n) if n % d == 0] or [1, n])


def remapping_step(rng, values):
    a, b = operand(rng, values), rng.randrange(len(values))
    if not (rank := values[a].ndim):
        return lambda v: np.stack([v[a], v[a] + 1])
    k, by = rng.randrange(rank), rng.choice([-2, -1, 1, 3])
    cut = slice(rng.choice([None, 1, 2]), rng.choice([None, -1]), rng.choice([1, 1, 2, 3]))
    widths = [rng.choice([(0, 0), (0, 0), (1, 1), (0, 2), (3, 0)]) for _ in range(rank)]
    mode = rng.choice(["edge", "wrap", "reflect", "symmetric"])
    return rng.choice(
        [
            *[lambda v: v[a][(slice(None),) * k + (cut,)]] * 2,
            lambda v: v[a][(slice(None),) * k + (1,)],
            lambda v: np.flip(v[a], k),
            lambda v: np.pad(v[a], widths, constant_values=by),
            lambda v: np.pad(v[a], widths, mode),
            lambda v: np.concatenate([v[a], v[b]], k),
            lambda v: np.concatenate([v[a], v[a] + 1], k),
            lambda v: np.roll(v[a], by, k),
        ]
    )


def shift(x, offsets, padding):
    return fs.shift(x, offsets, padding) if symbolic(x) else reference.shift(x, offsets)


def gather(x, *how):
    return (fs.gather if symbolic(x) else reference.gather)(x, *how)


def window_step(rng, values):
    """A shift or a gather, often with what a stencil goes on to do with it."""
    shape = values[a := operand(rng, values)].shape
    if not shape:
        return lambda v: v[a][None]
    offsets = [rng.choice([0, 0, 1, -1, 2, -2]) * (n > 1) for n in shape]
    padding = rng.choice([None, [rng.randint(0, abs(k)) for k in offsets]])
    margins = reference.shifted_margins(offsets, padding)
    window = [rng.choice([1, 2, 3]) for _ in shape]
    pad = [rng.choice([(0, 0), (w // 2, (w - 1) // 2), (w - 1, 0)]) for w in window]
    stride = [rng.choice([1, 1, 1, 1, 2]) for _ in shape]
    inner = tuple(range(len(shape), 2 * len(shape)))
    low, high = ((slice(None),) * rng.randint(0, 1) + (s,) for s in (slice(2, None), slice(-2)))
    return rng.choice(
        [
            *[leaving(margins, lambda v: shift(v[a], offsets, padding))] * 4,
            lambda v: gather(v[a], window, pad, stride),
            lambda v: gather(v[a], window, pad, stride).sum(inner),
            lambda v: v[a][low] - v[a][high],
        ]
    )


def random_like(x, seed, stream):
    if symbolic(x):
        return fs.random(x.shape, seed, stream=stream)
    return reference.uniform(x.shape, seed, stream, 24).astype(np.float32)


def generating_step(rng, values):
    shape = values[a := operand(rng, values)].shape
    k, like = rng.randint(-1, 2), lambda x: {"like": x} if symbolic(x) else {}
    stream = len(values)
    steps = [
        lambda v: v[a] + np.full_like(v[a], k),
        lambda v: v[a] + (random_like(v[a], k + 1, stream) * 64).astype(np.int8),
        lambda v: v[a] + np.arange(k, k + 2 * v[a].shape[-1], 2, **like(v[a])),
        lambda v: v[a] + np.eye(*v[a].shape[-2:], k=k, dtype=np.int32, **like(v[a])),
    ]
    return elementwise(values, rng.choice(steps[: len(shape) + 2]), a)


def reducing_step(rng, values):
    a = max((operand(rng, values), rng.randrange(len(values))), key=lambda k: values[k].size > 1)
    rank = values[a].ndim
    axes = tuple(sorted(rng.sample(range(rank), min(rank, rng.choice([1, 1, 1, 2, 3])))))
    how = {"axis": axes, "keepdims": rng.random() < 0.5}
    margins = values.margins[a]

    def seen(v):
        """A reduction skips invalid positions."""
        return v[a] if symbolic(v[a]) else v[a][(*reference.valid(margins, axes), ...)]

    def grouped(x):
        both = x.sum(**how), x.max(**how)
        return fs.reduce_together(*both) if symbolic(x) else both

    step = rng.choice(
        [
            *[lambda v: seen(v).sum(**how)] * 3,
            lambda v: seen(v).min(**how),
            lambda v: (fs.welford if symbolic(v[a]) else reference.welford)(seen(v), **how),
            lambda v: grouped(seen(v)),
        ]
    )
    return leaving(reference.reduced_margins(margins, **how), step)


def mixture(*kinds):
    return lambda rng, values: rng.choice(kinds)(rng, values)


view_step = mixture(pointwise_step, rearranging_step, remapping_step)
stencil_step = mixture(pointwise_step, window_step, window_step)
folding_step = mixture(pointwise_step, reducing_step)
any_step = mixture(
    *[pointwise_step] * 4,
    *[rearranging_step, remapping_step, window_step, reducing_step] * 2,
    generating_step,
)
