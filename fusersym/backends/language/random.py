"""Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers" (SC 2011)."""

import numpy as np
from numba import types

from fusersym.backends.language.builtin import always, function
from fusersym.backends.language.number import Number, select

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@function(always(types.uint32))
def philox(key: Number, low: Number, high: Number, word: Number) -> Number:
    """One word of the block for a 128-bit counter. LLVM shares the rounds among a block's words."""
    (k0, k1), (c0, c1), (c2, c3) = (x.cast(np.uint64).halves for x in (key, low, high))
    for _ in range(_ROUNDS):
        low0, high0 = (c0.cast(np.uint64) * _MULTIPLIERS[0]).halves
        low1, high1 = (c2.cast(np.uint64) * _MULTIPLIERS[1]).halves
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return select(word < 2, select(word == 0, c0, c1), select(word == 2, c2, c3))
