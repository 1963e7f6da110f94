"""The fraction of copy speed of any function of torch tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusersym.bench.contenders import EAGER, build
from fusersym.bench.measuring import (
    check,
    check_outputs,
    gpu_seconds,
    host_seconds,
    is_float,
    outputs,
    result_types,
)
from fusersym.bench.results import Cell
from fusersym.bench.workloads import Workload


def tensors(workload: Workload, device: str) -> list[Tensor]:
    """Seeded random inputs, made on the device."""
    random, dtype = torch.Generator(device).manual_seed(0), getattr(torch, workload.dtype)
    found = [torch.randn(s, generator=random, dtype=dtype, device=device) for s in workload.shapes]
    if workload.indexes:
        shape = workload.shapes[-1]
        found[-1] = torch.randint(workload.positions, shape, generator=random, device=device)
    if workload.channels_last:
        found[0] = found[0].contiguous(memory_format=torch.channels_last)
    return found


def reference(workload: Workload, inputs: Sequence[Tensor]) -> Any:
    return build(EAGER, workload.formula)(
        *(x.double() if x.is_floating_point() else x for x in inputs)
    )


def measure_workload(workload: Workload, contender: str, device: str) -> Cell:
    inputs = tensors(workload, device)
    return measure(build(contender, workload.formula), inputs, reference(workload, inputs))


def rehearse(workload: Workload, contender: str, device: str) -> Cell:
    """Does what only a first measurement would have to: compiling, and loading torch's kernels."""
    try:
        build(contender, workload.formula)(*tensors(workload, device))
        inputs = tensors(small := workload.miniature(), device)
        for y in outputs(reference(small, inputs)):
            check(y, y, y.dtype)
    finally:
        release()
    return Cell()


def release() -> Cell:
    """Leaves the GPU's memory to other processes."""
    torch.cuda.empty_cache()
    return Cell()


def measure(function: Callable[..., Any], inputs: Sequence[Tensor], expected: Any) -> Cell:
    """Check ``function(*inputs)`` against float64, then time it beside a copy of as many bytes."""
    call, device = functools.partial(function, *inputs), inputs[0].device
    # The results are likely to be given these blocks, which might hold a peer's right answer.
    spoiled = [
        torch.full_like(y, torch.nan if is_float(dtype) else -1, dtype=dtype)
        for y, dtype in zip(outputs(expected), result_types(expected, inputs[0]), strict=True)
    ]
    moved = sum(x.nbytes for x in (*inputs, *spoiled))
    del spoiled
    check_outputs(call(), expected, inputs[0])

    source = torch.randint(256, (moved // 2,), dtype=torch.uint8, device=device)
    copy = functools.partial(torch.empty_like(source).copy_, source)
    if device.type != "cuda":
        return Cell(host_seconds(call), host_seconds(copy))
    return Cell(gpu_seconds(call), gpu_seconds(copy), _extra_bytes(call))


def _extra_bytes(call: Callable[[], Any]) -> int:
    """The most that one call holds of torch's memory, less its results."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    results = sum(y.nbytes for y in outputs(call()))
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before - results
