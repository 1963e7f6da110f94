"""Random fusions and random schedules. Each is a function of its seed."""

from tests.drawing.advice import advised
from tests.drawing.cases import Case, draw_case
from tests.drawing.families import FAMILIES, PARALLEL, SERIAL, draw, seeded
from tests.drawing.steps import any_step, folding_step, pointwise_step, stencil_step, view_step

__all__ = [
    "FAMILIES",
    "PARALLEL",
    "SERIAL",
    "Case",
    "advised",
    "any_step",
    "draw",
    "draw_case",
    "folding_step",
    "pointwise_step",
    "seeded",
    "stencil_step",
    "view_step",
]
