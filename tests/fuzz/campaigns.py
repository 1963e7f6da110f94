"""Run campaigns, show their progress, and shrink every fault."""

import argparse
import faulthandler
import functools
import gc
import importlib
import itertools
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor

from tests.fuzz.shrinking import shrink

#: For each campaign: what it counts, how many of those make a full run, and the seconds of
#: processor time after which one example counts as a fault.
CAMPAIGNS = {
    "texts": ("texts", 200_000, 10),
    "expressions": ("expressions", 1_000_000, 10),
    "programs": ("programs", 10_000, 30),
    "proofs": ("proofs", 10_000, 60),
    "sources": ("sources", 5_000, 120),
    "functions": ("kernels", 7_500, 120),
    "statements": ("kernels", 5_000, 120),
    "schedules": ("kernels", 2_500, 120),
    "mutants": ("schedules", 500, 600),
    "graphs": ("graphs", 1_500, 180),
}
#: A refusal is no fault, so a campaign could pass by refusing all. For each: how its refusals and
#: its other verdicts begin, and the greatest share of them that may be refusals.
REFUSALS = {
    "texts": ("refused", "texts", 0.85),
    "expressions": ("refused", "right", 0.01),
    "programs": ("refused", "right", 0.1),
    "proofs": ("refused", ("claims", "maps"), 0.03),
    "sources": ("not understood", "right", 0.4),
    "functions": ("calls refused", "calls right", 0.02),
    "statements": ("calls refused", "calls right", 0.08),
    "schedules": ("schedules refused", ("schedules right", "schedules repaired"), 0.12),
    "mutants": ("schedules refused", "kernels", 0.12),
    "graphs": ("graphs that torch cannot", "calls right", 0.05),
}


def refuses_too_many(name, counts):
    """Whether the refusals pass their bound by more than chance explains."""
    *verdicts, most = REFUSALS[name]
    refused, others = (sum(n for k, n in counts.items() if k.startswith(x)) for x in verdicts)
    allowed = most * (others if name == "texts" else refused + others)
    return refused > allowed + 2 * math.sqrt(allowed * (1 - most))


def _give_up(*_):
    raise TimeoutError("This takes too long.")


def _prepare_process():
    faulthandler.enable()
    signal.signal(signal.SIGPROF, _give_up)
    gc.set_threshold(50_000)  # the default spends a sixth of the time collecting


def run_seed(name, device, seed):
    """The counts of one seed's examples, and a report of each fault."""
    draw = importlib.import_module(f"tests.fuzz.{name}").draw
    counts, reports, (unit, _, patience) = Counter(), [], CAMPAIGNS[name]
    for example in draw(seed, device) if unit in ("kernels", "graphs") else draw(seed):
        signal.setitimer(signal.ITIMER_PROF, patience, patience)
        try:
            counts += example.check()
        except Exception as error:
            small, fault = shrink(example, error)
            cause = "".join(traceback.format_exception(fault, limit=-4, chain=False))
            counts["faults"] += 1
            reports.append(f"FAULT in {name}, seed {seed}:\n{small}\n{cause}")
    signal.setitimer(signal.ITIMER_PROF, 0)
    return counts, reports


def in_order(pool, work, seeds, ahead):
    """Each seed with its result. So the counts of a run do not depend on its processes."""
    pending = deque()
    for seed in seeds:
        pending.append((seed, pool.submit(work, seed)))
        if len(pending) > ahead:
            seed, future = pending.popleft()
            if future.exception():
                print(f"A process failed at or soon after seed {seed}.", file=sys.stderr)
            yield seed, future.result()


def campaign(name, options):
    """Run seeds until the goal is reached. Gives the number of faults."""
    unit, full, _ = CAMPAIGNS[name]
    goal, total, shown = round(full * options.scale), Counter(), time.monotonic()
    work, spawn = (
        functools.partial(run_seed, name, options.device),
        multiprocessing.get_context("spawn"),
    )
    with ProcessPoolExecutor(options.jobs, spawn, _prepare_process) as pool:
        results = in_order(pool, work, itertools.count(options.seed), 4 * options.jobs)
        for seed, (counts, reports) in results:
            total += counts
            for report in reports:
                print(report, flush=True)
            if total[unit] >= goal or total["faults"] >= options.faults:
                break
            if time.monotonic() > shown + 15:
                shown = time.monotonic()
                print(f"{name}: {total[unit]:,} of {goal:,} {unit}, seed {seed}", file=sys.stderr)
        pool.shutdown(cancel_futures=True)
    figures = "".join(f"\n{count:>12,} {what}" for what, count in total.most_common())
    print(f"{name}, seeds {options.seed} to {seed}:{figures}", flush=True)
    if excess := refuses_too_many(name, total):
        print(f"FAULT in {name}: more than {REFUSALS[name][-1]:.0%} were refused.", flush=True)
    return total["faults"] + excess


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("campaigns", nargs="*", help=f"of {', '.join(CAMPAIGNS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="a fraction of the full run")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--faults", type=int, default=10, help="stop a campaign after so many")
    options = parser.parse_args()
    if unknown := set(options.campaigns) - set(CAMPAIGNS):
        parser.error(f"no campaign is called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FUSERSYM_CACHE_DIR"] = cache
        return bool(sum(campaign(name, options) for name in options.campaigns or CAMPAIGNS))
