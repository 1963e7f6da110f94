"""What the operations that NumPy lacks should give, written in NumPy."""

import itertools

import numpy as np


def shift(x, offsets):
    padded = np.pad(x, [(max(k, 0), max(-k, 0)) for k in offsets])
    starts = (max(-k, 0) for k in offsets)
    return padded[(*(slice(k, k + n) for k, n in zip(starts, x.shape, strict=True)), ...)]


def gather(x, window, pad, stride):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, pad), window)
    return windows[tuple(slice(None, None, k) for k in stride)]


def welford(x, **how):
    count = np.ones(x.shape, np.int64).sum(**how)
    return x.mean(**how), x.var(**how) * count, count


def shifted_margins(offsets, padding):
    """How many positions a shift leaves invalid, at either end of each axis."""
    lost = [abs(k) - zeros for k, zeros in zip(offsets, padding or map(abs, offsets), strict=True)]
    return [(n * (k > 0), n * (k < 0)) for k, n in zip(offsets, lost, strict=True)]


def joined_margins(*operands):
    """An elementwise result is invalid wherever an operand is. Axes line up from the right."""
    axes = itertools.zip_longest(*map(reversed, operands), fillvalue=(0, 0))
    return [tuple(map(max, zip(*pairs, strict=True))) for pairs in axes][::-1]


def reduced_margins(margins, axis, keepdims):
    kept = [pair for k, pair in enumerate(margins) if k not in axis]
    return [(0, 0) if k in axis else pair for k, pair in enumerate(margins)] if keepdims else kept


def valid(margins, axes=None):
    """The index that leaves out the margins, of all axes or of some."""
    return tuple(
        slice(start, -stop or None) if axes is None or k in axes else slice(None)
        for k, (start, stop) in enumerate(margins)
    )


def philox(seed, stream, block):
    """Philox4x32-10, from its paper's description."""
    low = 2**32 - 1
    words, key = [block & low, block >> 32, stream & low, stream >> 32], [seed & low, seed >> 32]
    for _ in range(10):
        p, q = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [q >> 32 ^ words[1] ^ key[0], q & low, p >> 32 ^ words[3] ^ key[1], p & low]
        key = [key[0] + 0x9E3779B9 & low, key[1] + 0xBB67AE85 & low]
    return words


def uniform(shape, seed, stream, bits):
    def element(i):
        if bits <= 32:
            return (philox(seed, stream, i // 4)[i % 4] >> 32 - bits) / 2**bits
        high, low = philox(seed, stream, i // 2)[2 * (i % 2) :][:2]
        return ((high << 32 | low) >> 64 - bits) / 2**bits

    return np.array([element(i) for i in range(np.prod(shape, dtype=int))]).reshape(shape)
