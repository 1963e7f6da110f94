"""Which schedules are drawn for which fusions."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fusersym import Schedule
from tests.drawing import plans, steps
from tests.drawing.cases import draw_case
from tests.drawing.dice import Dice

JOINED = {"joined": True}
#: Long enough for whole warps, and for more threads than a warp has.
LONG = {"lengths": (3, 5, 8, 12, 33, 64)}
WIDE, EVEN = {"lengths": (4, 5, 7, 12), **JOINED}, {"lengths": (2, 4, 8, 12, 16)}


@dataclass
class Family:
    """A third of the schedules take ``moves`` more at random. ``finish`` follows any repairs."""

    step: Callable
    plan: Callable
    options: dict = field(default_factory=dict)
    moves: int = 0
    finish: Callable = lambda s: s


SERIAL = {
    "serial pointwise": Family(steps.pointwise_step, plans.serial),
    "serial stencils": Family(steps.stencil_step, plans.serial, JOINED),
    "serial reductions": Family(steps.folding_step, plans.serial),
    "serial": Family(steps.any_step, plans.serial),
}
PARALLEL = {
    "uniform": Family(steps.any_step, plans.uniform, JOINED, finish=Schedule.inline),
    "uniform reductions": Family(steps.folding_step, plans.uniform, JOINED, finish=Schedule.inline),
    "one block": Family(steps.any_step, plans.in_one_block, JOINED),
    "swizzled": Family(steps.any_step, plans.swizzled, {"lengths": (4, 4, 4, 8), "symbols": 0}, 3),
    "vectors": Family(steps.any_step, plans.vectorized, EVEN, finish=Schedule.inline),
    "tiled views": Family(steps.view_step, plans.tiled, moves=3),
    "tiled stencils": Family(steps.stencil_step, plans.tiled, WIDE, 3),
    "subtiled stencils": Family(steps.stencil_step, plans.subtiled, WIDE, 3),
    "staged reductions": Family(steps.folding_step, plans.staged, LONG, 3),
    "staged": Family(steps.any_step, plans.staged, moves=3),
    "pipelined": Family(steps.any_step, plans.pipelined, moves=3),
    "pipelined stencils": Family(steps.stencil_step, plans.pipelined, WIDE, 3),
    "wild pointwise": Family(steps.pointwise_step, plans.wild),
    "wild stencils": Family(steps.stencil_step, plans.wild, JOINED),
    "wild reductions": Family(steps.folding_step, plans.wild),
    "wild": Family(steps.any_step, plans.wild),
}
FAMILIES = {
    **SERIAL,
    "uniform pointwise": Family(steps.pointwise_step, plans.uniform, JOINED, 0, Schedule.inline),
    **PARALLEL,
}


def seeded(kind, seed):
    return Dice(f"{kind} {seed}")


def draw(name, rng):
    """A case, and a schedule for it."""
    family = FAMILIES[name]
    case = draw_case(rng, family.step, **family.options)
    s = family.plan(rng, case.fusion)
    return case, plans.varied(rng, s, *[family.moves * (rng.random() < 1 / 3)] * 2)
