"""The benchmark's checks, shapes and tables. No test here looks at a time."""

import os
from contextlib import closing

import numpy as np
import pytest
from sympy import isprime

from fusersym.bench.measuring import WrongResult, check, check_outputs
from fusersym.bench.processes import Worker
from fusersym.bench.results import Cell, attempt, summary
from fusersym.bench.suites.sweep import KINDS, LEAST_BYTES, other_shapes
from fusersym.bench.workloads import APPLIED, WORKLOADS
from fusersym.errors import DefinitionError
from fusersym.ir.dtypes import bfloat16


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(bfloat16)])
def test_a_check_passes_rounding_and_nothing_else(dtype):
    expected = np.random.default_rng(0).standard_normal(100_000)
    right = expected.astype(dtype)
    check(right, expected, dtype)
    one_off, unwritten = right.copy(), right.copy()
    one_off[-1] += 1
    unwritten[7] = np.nan
    biased = (expected * (1.05 if dtype == bfloat16 else 1.001)).astype(dtype)
    for wrong in (one_off, unwritten, biased, right[None], expected):
        with pytest.raises(WrongResult):
            check(wrong, expected, dtype)


def test_every_output_is_checked_by_its_type():
    x, positions = np.linspace(1, 2, 100), np.arange(100) + 10**13
    check_outputs((x + 1e-15, positions), (x, positions), x)
    for wrong in (x, (x + 1e-9, positions), (x, positions + 1)):
        with pytest.raises(WrongResult):
            check_outputs(wrong, (x, positions), x)


@pytest.mark.parametrize(
    ("error", "status"),
    [(DefinitionError, "unsupported"), (WrongResult, "wrong"), (KeyError, "failed")],
)
def test_an_error_costs_only_its_cell(error, status):
    def measure():
        raise error("the reason")

    cell = attempt(measure)
    assert str(cell) == status and "the reason" in cell.detail


def test_a_crash_costs_only_its_cell():
    with closing(Worker()) as worker:
        assert worker.measure(os._exit, 3).status == "failed"
        assert worker.measure(Cell, 4.0, 1.0).speed == 0.25


def test_a_mean_is_geometric_and_admits_its_gaps():
    assert summary([Cell(1.0, 1.0), Cell(4.0, 1.0)]) == "0.50"
    assert summary([Cell(1.0, 1.0), Cell(status="wrong")]) == "1.00 (1 of 2)"


def test_the_sweep_has_over_240_large_and_awkward_shapes():
    everything = set()
    for workload in WORKLOADS + APPLIED:
        shapes = other_shapes(workload, LEAST_BYTES)
        assert shapes == other_shapes(workload, LEAST_BYTES)
        for kind, shape in zip(KINDS, shapes, strict=True):
            everything.add(str(shape))
            assert LEAST_BYTES <= shape.largest_bytes < 3 * LEAST_BYTES
            counts = [n / unit for n, unit in zip(shape.sizes, shape.units, strict=True)]
            assert all(count.is_integer() and count > 1 for count in counts)
            assert kind != "odd" or all(count % 2 for count in counts)
            assert kind != "prime" or all(isprime(int(count)) for count in counts)
            assert not kind.startswith("short") or min(counts) <= 128 or shape.limits
            extents = dict(zip(shape.axes, shape.sizes, strict=True))
            assert all(extents[axis] <= limit for axis, limit in shape.limits.items())
            assert min(shape.sizes) >= shape.least
    assert len(everything) >= 240
