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
    found = [torch.randn(s, generator=random, dtype=dtype, device=device) for s in workload.shapes]
    if workload.indexes:
        shape = workload.shapes[-1]
        found[-1] = torch.randint(workload.positions, shape, generator=random, device=device)
    return found


def reference(workload: Workload, inputs: Sequence[Tensor]) -> Tensor:
    return build(EAGER, workload.formula)(
        *(x.double() if x.is_floating_point() else x for x in inputs)
    )


def measure_workload(workload: Workload, contender: str, device: str) -> Cell:
    inputs = tensors(workload, device)
    return measure(build(contender, workload.formula), inputs, reference(workload, inputs))


def measure(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], expected: Tensor, dtype: Any = None
) -> Cell:
    """Check ``function(*inputs)`` against float64, then time it beside a copy of as many bytes.

    The result must have the type ``dtype``, which by default is that of the first input if it is
    a float.
    """
    call, is_float = functools.partial(function, *inputs), expected.is_floating_point()
    dtype = dtype or (inputs[0].dtype if is_float else expected.dtype)
    # The result is likely to be given this block, which might otherwise hold a peer's right answer.
    torch.full_like(expected, torch.nan if is_float else -1, dtype=dtype)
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
