"""Tensors made from sizes: fills, ranges, identities and random numbers."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import DefinitionError
from fusersym.ir.dtypes import bfloat16
from tests.reference import philox, uniform

X = np.zeros((3, 7), np.float32)

GENERATORS = {
    "full": lambda m, x: (m.full(x.shape, 2), m.full((), True), m.full(x.shape[1], 0.1, "f2")),
    "full of a size": lambda m, x: (m.full(2, x.shape[0]), m.full((2, x.shape[1]), x[0], int)),
    "like": lambda m, x: (np.zeros_like(x), np.ones_like(x, bool), np.full_like(x, 2.5, shape=4)),
    "like=": lambda m, x: (np.ones(x.shape, like=x), np.arange(x.shape[0], like=x)),
    "arange": lambda m, x: (m.arange(x.shape[1]), m.arange(2, x.size, 3), m.arange(x.size, 0, -4)),
    "typed arange": lambda m, x: (m.arange(1, x.size, dtype="f4"), m.arange(x.size, dtype="u1")),
    "float arange": lambda m, x: (m.arange(0.1, 1, 0.2), m.arange(-1.5, 4, 1.25, dtype=int)),
    "eye": lambda m, x: (m.eye(x.shape[0]), m.eye(*x.shape, 2, bool), m.eye(1, x.shape[0], -1)),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_against_numpy(same, run, name):
    build = GENERATORS[name]
    same(run, lambda x: build(fs, x), X, reference=lambda x: build(np, x), rtol=1e-15)


@pytest.mark.parametrize("bounds", [(2, 11, 3), (9, -3, -2), (4, 2, 1), (0.5, 3.0, 0.3), (0, 1, 5)])
def test_arange_of_run_time_numbers(same, traced, bounds):
    same(traced, fs.arange, *bounds, reference=np.arange, rtol=1e-15)


def test_the_reference_gives_the_published_answers():
    assert philox(0, 0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(*[2**64 - 1] * 3) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


@pytest.mark.parametrize(("dtype", "bits"), [("f4", 24), ("f8", 53), ("f2", 11), (bfloat16, 8)])
def test_random_is_philox(run, dtype, bits):
    seed = 2**63 + 12345
    [y] = run(lambda x: fs.random(x.shape, seed, dtype, stream=7), X)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.astype(float), uniform(X.shape, seed, 7, bits))


def test_draws_take_the_free_streams(run):
    found = run(lambda x: [fs.random_like(x, 5, stream=s) for s in (None, 1, None)], X)
    np.testing.assert_array_equal(found, [uniform(X.shape, 5, s, 24) for s in range(3)])


def test_a_run_time_seed_and_range(traced):
    [y] = traced(lambda n, seed, high: fs.random(n, seed, float, -1, high), 9, -2, 3.0)
    np.testing.assert_allclose(y, -1 + 4 * uniform((9,), 2**64 - 2, 0, 53), rtol=1e-12)


def test_a_value_is_drawn_before_it_is_broadcast(run):
    [y] = run(lambda x, w: x + (w + fs.random_like(x, 3)), np.zeros((5, 1)), np.zeros((5, 5)))
    np.testing.assert_array_equal(y, uniform((5, 1), 3, 0, 53).repeat(5, 1))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: fs.full(-1, 0), "negative"),
        (lambda: fs.full(2.5, 0), "integer"),
        (lambda: fs.full(2, 300, np.uint8), "out of range"),
        (lambda: fs.arange(0, 5, 0), "zero"),
        (lambda: fs.arange(0, np.inf), "never end"),
        (lambda: fs.random(3, 0.5), "seed"),
        (lambda: fs.random(3, 1, int), "float"),
        (lambda: fs.random(3, 1, stream=-1), "stream"),
    ],
)
def test_refusals(build, cause):
    with pytest.raises(DefinitionError, match=cause):
        build()
