"""The fraction of copy speed of any function of torch tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusersym.bench.contenders import EAGER, build
from fusersym.bench.measuring import check, gpu_seconds, host_seconds
from fusersym.bench.results import Cell
from fusersym.bench.workloads import Workload


def tensors(workload: Workload, device: str) -> list[Tensor]:
    """Seeded random inputs, made on the device."""
    random, dtype = torch.Generator(device).manual_seed(0), getattr(torch, workload.dtype)
    return [torch.randn(s, generator=random, dtype=dtype, device=device) for s in workload.shapes]


def reference(workload: Workload, inputs: Sequence[Tensor]) -> Tensor:
    return build(EAGER, workload.formula)(*(x.double() for x in inputs))


def measure_workload(workload: Workload, contender: str, device: str) -> Cell:
    inputs = tensors(workload, device)
    return measure(build(contender, workload.formula), inputs, reference(workload, inputs))


def measure(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], expected: Tensor, dtype: Any = None
) -> Cell:
    """Check ``function(*inputs)`` against float64, then time it beside a copy of as many bytes.

    The result must have the type ``dtype``, which by default is that of the first input.
    """
    call, dtype = functools.partial(function, *inputs), dtype or inputs[0].dtype
    # The result is likely to be given this block, which might otherwise hold a peer's right answer.
    torch.full_like(expected, torch.nan, dtype=dtype)
    check(call(), expected, dtype)

    moved = sum(x.nbytes for x in inputs) + expected.numel() * dtype.itemsize
    source = torch.randint(256, (moved // 2,), dtype=torch.uint8, device=expected.device)
    copy = functools.partial(torch.empty_like(source).copy_, source)
    if not expected.is_cuda:
        return Cell(host_seconds(call), host_seconds(copy))
    return Cell(gpu_seconds(call), gpu_seconds(copy), _extra_bytes(call))


def _extra_bytes(call: Callable[[], Tensor]) -> int:
    """The most that one call holds of torch's memory, less its result."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    result = call()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before - result.nbytes
