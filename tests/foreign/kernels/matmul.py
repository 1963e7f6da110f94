"""A product of row-major matrices, whose tiles are taken in groups of rows."""

import triton
import triton.language as tl


@triton.jit
def tile_of(number, rows, columns, GROUP: tl.constexpr):
    first = number // (GROUP * columns) * GROUP
    height = min(rows - first, GROUP)
    within = number % (GROUP * columns)
    return first + within % height, within // height


@triton.autotune(
    configs=[triton.Config({"BM": 64, "BN": 32, "BK": 16, "GROUP": 8}, num_warps=4)],
    key=["M", "N", "K"],
)
@triton.jit
def matmul(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr
):
    m, n = tile_of(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), GROUP)
    rows = m * BM + tl.arange(0, BM)
    columns = n * BN + tl.arange(0, BN)
    depths = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * K + depths[None, :]
    right = b + depths[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, tl.cdiv(K, BK)):
        x = tl.load(left, mask=depths[None, :] < K - k * BK, other=0.0)
        y = tl.load(right, mask=depths[:, None] < K - k * BK, other=0.0)
        total = tl.dot(x, y, total)
        left += BK
        right += BK * N
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=inside)
