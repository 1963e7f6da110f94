"""The median time of any callable, by the host's clock or by the GPU's."""

import statistics
import timeit
from collections.abc import Callable

RUNS = 25

#: Half a millisecond or so, which is ample for the host to queue the launches of one call.
SPIN_CYCLES = 1_000_000
#: Several times any GPU's L2 cache.
FLUSH_BYTES = 256 * 2**20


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
