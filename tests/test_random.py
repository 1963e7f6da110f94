"""Random fusions under random schedules: each is right, or is refused before it runs.

``python -m tests.test_random [draws [first seed]]`` runs more of them, and counts the refusals.
"""

import re
import sys
from collections import Counter
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from tests import drawing
from tests.drawing.features import WANTED, features
from tests.support import check, run

#: The refusals that a launch may give. A failure in checked mode is none of these.
LAUNCH_REFUSALS = "is vectorized|CUDA allows|GPU allows"
SEEDS = range(16)


def agrees(s, case, device):
    kernel = fs.lower(s)
    sizes = {"bdimz": 2} if fs.blockDim.z.expr in kernel.program.sizes else {}
    check(kernel, case.arrays, case.expected, device, **sizes)


def refusal(s, case, device):
    """None if the schedule runs, and is right."""
    try:
        agrees(s, case, device)
    except ScheduleError as error:
        return error
    except LaunchError as error:
        if not re.search(LAUNCH_REFUSALS, str(error)):
            raise
        return error
    return None


def outcome(family, seed, device):
    """Whether a draw is right as it is, right after the repairs it is told of, or refused."""
    case, s = drawing.draw(family, seed)
    finish = drawing.FAMILIES[family].finish
    for repairs in range(2 * len(s.fusion.tensors) + 2):
        if (error := refusal(finish(s), case, device)) is None:
            return "repaired" if repairs else "right"
        if (s := drawing.advised(s, error)) is None:
            return "refused"
    raise AssertionError(f"The advice goes round in circles: {error}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", drawing.SERIAL)
def test_a_serial_schedule_is_never_refused(family, seed, device):
    case, s = drawing.draw(family, seed)
    agrees(s, case, device)


@pytest.mark.parametrize("seed", range(40))
def test_a_uniform_schedule_needs_only_the_repairs_that_it_is_told_of(seed, device):
    assert outcome("uniform pointwise", seed, device) != "refused"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", drawing.PARALLEL)
def test_a_parallel_schedule_is_right_or_refused(family, seed, device):
    assert outcome(family, seed, device) == "right" or family != "one block"


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
@pytest.mark.parametrize("seed", range(12))
def test_fuse_never_refuses_pointwise_functions(seed, scheduler, device):
    case = drawing.draw_case(drawing.seeded(scheduler, seed))
    results = fs.fuse(case.function, scheduler=scheduler, device=device)(*case.arrays)
    for got, want in zip(results, case.expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def fused(seed, device):
    """On the CPU, the GPU's kernels run too, in checked mode."""
    case = drawing.draw_case(drawing.seeded("fuse", seed), drawing.any_step)
    f, arrays, memory = fs.fuse(case.function), case.arrays, {}
    for got, want in zip(f(*arrays, device=device), case.expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6, strict=True)
    if device == "cpu":
        for kernel in f.kernels(*arrays, device="cuda"):
            earlier = [memory[tensor] for tensor in kernel.inputs[len(arrays) :]]
            memory |= zip(kernel.outputs, run(kernel, *arrays, *earlier), strict=True)
        for want in case.expected:
            assert any(
                got.shape == want.shape and np.allclose(got, want) for got in memory.values()
            )


@pytest.mark.parametrize("seed", range(30))
def test_fuse_never_refuses(seed, device):
    fused(seed, device)


def test_the_draws_reach_every_feature():
    missing = set(WANTED)
    for seed, family in product(SEEDS, drawing.FAMILIES):
        with suppress(ScheduleError):
            s = drawing.FAMILIES[family].finish(drawing.draw(family, seed)[1])
            missing -= features(fs.lower(s))
        if not missing:
            break
    assert not missing


if __name__ == "__main__":
    draws, first = map(int, [*sys.argv[1:], *["25", "0"][len(sys.argv) - 1 :]])
    for family in drawing.FAMILIES:
        seeds = range(first, first + draws)
        print(family, dict(Counter(outcome(family, seed, "cpu") for seed in seeds)), flush=True)
