"""Comparing a result with the same formula in float64, on whichever device holds both."""

from typing import Any

#: By element size: the error allowed in the whole result, and in any one element. They leave room
#: for a peer that rounds to 16 bits after every operation.
TOLERANCES = {2: (2e-2, 1e-1), 4: (2e-4, 2e-3)}


class WrongResult(Exception):
    """A result that must not be timed."""


def check(result: Any, expected: Any, dtype: Any) -> None:
    """Refuse a NumPy or torch result with the wrong shape, type or values. NaN never passes."""
    if result.shape != expected.shape or result.dtype != dtype:
        raise WrongResult(
            f"Expected {dtype} {tuple(expected.shape)}, not {result.dtype} {tuple(result.shape)}."
        )
    overall, single = TOLERANCES[dtype.itemsize]
    error, typical = abs(result - expected), _root_mean_square(expected)
    # A few bad elements, as from a missed tail, would vanish in the norm of millions.
    if bad := int((~(error <= single * (abs(expected) + typical))).sum()):
        raise WrongResult(f"{bad} elements differ from the float64 result.")
    if (spread := _root_mean_square(error)) > overall * typical:
        raise WrongResult(f"The relative error is {spread / typical:.1e}, above {overall:.0e}.")


def _root_mean_square(x: Any) -> float:
    return float((x * x).mean()) ** 0.5
