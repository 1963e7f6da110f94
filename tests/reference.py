"""What the operations that NumPy lacks should give, written in NumPy."""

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


def margins(tensor):
    """How many positions a tensor declares invalid, at either end of each axis."""
    return [(0, 0) if a.is_reduction else (a.start, a.stop) for a in tensor.domain.shown]


def valid(margins, axes=None):
    """The index that leaves out the margins, of all axes or of some."""
    return tuple(
        slice(start, -stop or None) if axes is None or k in axes else slice(None)
        for k, (start, stop) in enumerate(margins)
    )
