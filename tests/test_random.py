"""Random fusions under random schedules: each is right, or is refused before it runs."""

import re

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from tests import drawing
from tests.support import check

#: The refusals that a launch may give. A failure in checked mode is none of these.
LAUNCH_REFUSALS = "is vectorized|CUDA allows"

#: The others read one tensor along two axes of the output. On threads, that needs recompute().
UNIFORM_SEEDS = [seed for seed in range(60) if seed not in (10, 41, 54)]


def agrees(s, case, device):
    kernel = fs.lower(s)
    sizes = {"bdimz": 2} if fs.blockDim.z.expr in kernel.program.sizes else {}
    check(kernel, case.arrays, case.expected, device, **sizes)


def serial(seed, device):
    rng = drawing.seeded("serial", seed)
    case = drawing.draw_case(rng)
    agrees(drawing.draw_serial_schedule(rng, case.fusion), case, device)


def uniform(seed, device):
    """Says whether the vector was refused."""
    rng = drawing.seeded("uniform", seed)
    case = drawing.draw_case(rng, joined=True)
    s = drawing.draw_uniform_schedule(rng, case.fusion)
    try:
        agrees(s, case, device)
    except (ScheduleError, LaunchError) as error:
        named = re.search(r"[Aa]xis (\d+) of (\w+).*Unroll", str(error))
        if not named or "vectorize" not in str(error):
            raise
        axis, name = named.groups()
        assert s.fusion[name] is s.fusion.outputs[0]
        agrees(s.parallelize(name, int(axis), "Unroll"), case, device)
        return True
    return False


def wild(seed, device):
    """Says whether the schedule was refused."""
    rng = drawing.seeded("wild", seed)
    case = drawing.draw_case(rng)
    s = drawing.draw_wild_schedule(rng, case.fusion)
    try:
        agrees(s, case, device)
    except ScheduleError:
        return True
    except LaunchError as error:
        if not re.search(LAUNCH_REFUSALS, str(error)):
            raise
        return True
    return False


@pytest.mark.parametrize("seed", range(50))
def test_a_serial_schedule_is_never_refused(seed, device):
    serial(seed, device)


@pytest.mark.parametrize("seed", UNIFORM_SEEDS)
def test_a_uniform_schedule_is_refused_only_for_its_vector(seed, device):
    uniform(seed, device)


@pytest.mark.parametrize("seed", range(60))
def test_a_wild_schedule_is_right_or_refused(seed, device):
    wild(seed, device)


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
@pytest.mark.parametrize("seed", range(20))
def test_fuse_never_refuses(seed, scheduler, device):
    case = drawing.draw_case(drawing.seeded(scheduler, seed))
    results = fs.fuse(case.function, scheduler=scheduler, device=device)(*case.arrays)
    for got, want in zip(results, case.expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


if __name__ == "__main__":
    for kind, seeds in ((serial, range(200)), (uniform, UNIFORM_SEEDS), (wild, range(60))):
        refused = sum(bool(kind(seed, "cpu")) for seed in seeds)
        print(f"{kind.__name__}: {refused} of {len(seeds)} refused")
