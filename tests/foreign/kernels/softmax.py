"""The softmax of each row of a matrix, with one program for each row."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(out, x, stride, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    inside = at < columns
    values = tl.load(x + row * stride + at, mask=inside, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(out + row * stride + at, powers / tl.sum(powers, axis=0), mask=inside)


def softmax(x):
    rows, columns = x.shape
    out = torch.empty_like(x)
    softmax_rows[(rows,)](out, x, columns, columns, BLOCK=triton.next_power_of_2(columns))
    return out
