"""The register of everyday functions, and the comparison of each with plain NumPy."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import fusersym as fs

SCALES = (12, 17)
#: By the bytes of a float. It is relative to each element, plus the greatest finite one.
TOLERANCE = {2: 1e-2, 4: 2e-5, 8: 1e-9}


@dataclass(frozen=True)
class Case:
    name: str
    field: str
    function: Callable
    make: Callable

    def arguments(self, scale):
        return self.make(np.random.default_rng(scale), scale)


CASES: dict[str, Case] = {}


def case(make):
    """Register a function. `make(r, n)` gives a tuple of arguments from a Generator and a scale."""

    def register(function):
        name, field = function.__name__, function.__module__.rpartition(".")[2]
        assert name not in CASES, name
        CASES[name] = Case(name, field, function, make)
        return function

    return register


def differences(got, want, where, tolerance):
    """How two nests of arrays differ. A scalar is as good as a 0-d array of its dtype."""
    if want is None or isinstance(want, tuple | list | dict):
        if type(got) is not type(want):
            yield f"{where} is a {type(got).__name__}, not a {type(want).__name__}"
        elif isinstance(want, dict) and got.keys() != want.keys():
            yield f"{where} has keys {list(got)}, not {list(want)}"
        elif want is not None and len(got) != len(want):
            yield f"{where} has {len(got)} items, not {len(want)}"
        elif want is not None:
            for key in want if isinstance(want, dict) else range(len(want)):
                yield from differences(got[key], want[key], f"{where}[{key!r}]", tolerance)
        return
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        yield f"{where} has shape {got.shape}, not {want.shape}"
    elif got.dtype != want.dtype:
        yield f"{where} has dtype {got.dtype}, not {want.dtype}"
    elif not (same := close(got, want, tolerance)).all():
        yield (
            f"{where} differs in {np.sum(~same)} of {same.size} elements, "
            f"first {got[~same][0]} for {want[~same][0]}"
        )


def close(got, want, tolerance):
    if want.dtype.kind not in "fc":
        return np.asarray(got == want)
    greatest = np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.asarray(np.isclose(got, want, tolerance, tolerance * greatest, equal_nan=True))


def tolerance_of(value):
    """That of the narrowest float in a nest: a float64 result may have passed through float32."""
    if isinstance(value, tuple | list | dict):
        items = value.values() if isinstance(value, dict) else value
        return max(map(tolerance_of, items), default=0)
    value = np.asarray(value)
    return TOLERANCE[value.real.dtype.itemsize] if value.dtype.kind in "fc" else 0


def in_one_line(error):
    return " ".join(str(error).split())


def outcome(case, device="cpu", scales=SCALES):
    """One of "right", "wrong: ...", "refused: ..." and "error: ...", over all scales."""
    fused = None
    for scale in scales:
        arguments = case.arguments(scale)
        theirs, ours = copy.deepcopy(arguments), copy.deepcopy(arguments)
        want = case.function(*theirs)
        try:
            if fused is None:
                fused = fs.fuse(case.function, device=device)
            got = fused(*ours)
        except fs.FusersymError as error:
            if touched := next(differences(ours, arguments, "arguments", 0), None):
                return f"wrong: after a refusal, {touched}"
            return f"refused: {in_one_line(error)}"
        except Exception as error:
            return f"error: {type(error).__name__}: {in_one_line(error)}"
        tolerance = tolerance_of((arguments, want))
        found = [
            *differences(got, want, "result", tolerance),
            *differences(ours, theirs, "arguments", tolerance),
        ]
        if found:
            return f"wrong: at scale {scale}, {found[0]}"
    return "right"
