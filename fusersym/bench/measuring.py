"""Checking a result against float64, and timing a call by the host's clock or by the GPU's."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

#: By element size: the error allowed in the whole result, and in any one element. They leave room
#: for a peer that rounds to 16 bits after every operation. Integers must be exact.
TOLERANCES = {2: (2e-2, 1e-1), 4: (2e-4, 2e-3), 8: (1e-13, 1e-12)}

RUNS = 25
#: Half a millisecond or so, which is ample for the host to queue the launches of one call.
SPIN_CYCLES = 1_000_000
#: Several times any GPU's L2 cache.
FLUSH_BYTES = 256 * 2**20


class WrongResult(Exception):
    """A result that must not be timed."""


def outputs(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def is_float(dtype: Any) -> bool:
    return "float" in str(dtype)


def result_types(expected: Any, first: Any) -> list[Any]:
    """The type that each output must have: if it is a float, that of the first input."""
    return [first.dtype if is_float(y.dtype) else y.dtype for y in outputs(expected)]


def check_outputs(result: Any, expected: Any, first: Any) -> None:
    """Check each output of a call, given its first input."""
    found, wanted = outputs(result), outputs(expected)
    if len(found) != len(wanted):
        raise WrongResult(f"Expected {len(wanted)} outputs, not {len(found)}.")
    for one in zip(found, wanted, result_types(expected, first), strict=True):
        check(*one)


def check(result: Any, expected: Any, dtype: Any) -> None:
    """Refuse a NumPy or torch result with the wrong shape, type or values. NaN never passes."""
    if result.shape != expected.shape or result.dtype != dtype:
        raise WrongResult(
            f"Expected {dtype} {tuple(expected.shape)}, not {result.dtype} {tuple(result.shape)}."
        )
    overall, single = TOLERANCES[dtype.itemsize] if is_float(dtype) else (0, 0)
    error, typical = abs(result - expected), _root_mean_square(expected)
    # A few bad elements, as from a missed tail, would vanish in the norm of millions.
    if bad := int((~(error <= single * (abs(expected) + typical))).sum()):
        raise WrongResult(f"{bad} elements differ from the float64 result.")
    if (spread := _root_mean_square(error)) > overall * typical:
        raise WrongResult(f"The relative error is {spread / typical:.1e}, above {overall:.0e}.")


def _root_mean_square(x: Any) -> float:
    return float((1.0 * x * x).mean()) ** 0.5


def host_seconds(call: Callable[[], object], runs: int = RUNS) -> float:
    """The time until ``call`` returns, after one call to warm up."""
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=runs))


def gpu_seconds(call: Callable[[], object], runs: int = RUNS) -> float:
    """The device time of what ``call`` queues on torch's current stream, from a cold L2 cache.

    A spin kernel keeps the GPU busy while the host queues each run, so no host latency is counted.
    """
    import torch

    call()
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
    for start, end in events:
        torch.cuda._sleep(SPIN_CYCLES)
        flush.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events) / 1000
