"""Each line, on several shapes and dtypes, against NumPy. Where NumPy refuses, so must we."""

import ast
import os

import numpy as np
import pytest

from tests.frontend.composed.holding import compiled, data, hold

DTYPES = ["wild", "f4", "i1", "?", "f2", "i8", "u1", "f8"]
#: With this set, each line meets every dtype at every shape, and is compiled as well.
THOROUGH = bool(os.environ.get("FUSERSYM_THOROUGH"))

#: The shapes of ``x``, ``y`` and ``z`` in each call, and the lines for them.
TABLE = {
    "3x4 | 5 | 1x3 | 0x2 | 2x3x2 | -": """
        np.imag(x), np.angle(x), np.angle(x, deg=True), np.isreal(x), np.iscomplex(x)
        np.real_if_close(x), np.isrealobj(x), np.iscomplexobj(x), np.can_cast(x, 'f4')
        np.modf(x)
        np.frexp(x)
        np.spacing(x.astype('f4'))
        np.sinc(x), erf(x)
        np.i0(np.clip(x * 1.0, -50, 50))
        np.nansum(x), np.nansum(x, -1, keepdims=True), np.nanprod(np.sign(x * 1), 0, 'f8')
        np.nansum(x, 0, initial=2, where=x > 0)
        np.nanmax(x), np.nanmin(x, 0), np.nanmax(x, -1, keepdims=True)
        np.nanmax(x, 0, initial=1, where=x > 0)
        np.nanmean(x), np.nanmean(x, where=x > -1, keepdims=True)
        np.nanvar(x), np.nanstd(x.reshape(x.size, 1), 0, ddof=1)
        np.nanvar(np.atleast_1d(x), 0, correction=2)
        np.var(x, mean=np.mean(x, keepdims=True)), np.std(x, correction=1)
        np.nanargmax(x), np.nanargmin(np.atleast_1d(x), -1, keepdims=True)
        np.nancumsum(x), np.nancumprod(np.sign(x * 1), -1)
        np.ptp(x), np.ptp(x, 0, keepdims=True)
        np.count_nonzero(x), np.count_nonzero(x, -1, keepdims=True)
        np.average(x), np.average(x, keepdims=True)
        np.average(x, -1, np.ones_like(x), returned=True)
        np.apply_over_axes(np.sum, x[None], [0, -1])
        np.cov(x)
        np.cov(x, rowvar=False, bias=True), np.cov(x, x, ddof=0, dtype='f4')
        np.corrcoef(x)
        np.diff(x), np.diff(x, 2, 0)
        np.diff(x, prepend=0), np.diff(x, 1, 0, x[:1], x)
        np.ediff1d(x), np.ediff1d(x, x.ravel()[:2], x.ravel()[:1])
        np.gradient(x, axis=-1)
        np.gradient(x, 0.5, axis=-1, edge_order=2)
        np.trapezoid(x), np.trapezoid(x, dx=0.5, axis=0)
        np.unwrap(x * 3.0)
        np.unwrap(x.astype('i2'), period=5, axis=0), np.unwrap(x * 1.0, 3, period=4)
        np.cumulative_sum(x, axis=0, include_initial=True)
        np.cumulative_prod(np.sign(x * 1))
        np.atleast_1d(x), np.atleast_2d(x), np.atleast_3d(x, 2)
        [np.rot90(x, k) for k in range(-1, 4)] + [np.rot90(x, 1, (-1, 0))]
        np.rollaxis(x, -1), np.rollaxis(x, 0, x.ndim), np.rollaxis(x, 0, -1)
        [x, *np.unstack(x, axis=-1)]
        np.array_split(x, 3) + np.array_split(x, [1, 7], -1)
        np.hsplit(x, [1])
        np.vsplit(x, 1) + np.dsplit(x, 2)
        np.column_stack([x, x]), np.dstack([x, x])
        np.block([[x, x], [x, x]]), np.block([x, x]), np.block(x)
        np.block([[x, x], x])
        window(x, 2, -1), window(x, (2, 1), (-1, -1)), window(x, 0, 0)
        window(x, (2, 3))
        np.append(x, 1), np.append(x, [[1.5, 2]])
        np.append(x, x, 0)
        np.delete(x, 1), np.delete(x, -1, 0)
        np.delete(x, [0, -1, 0], -1), np.delete(x, np.s_[::2])
        np.insert(x, 1, 1), np.insert(x, -1, 0, -1), np.insert(x, 0, x[0], 0)
        np.insert(x, [1, 0, 1], [1, 0, 1]), np.insert(x, [0], x, 0)
        np.resize(x, 7), np.resize(x, (3, 5)), np.resize(x, (0, 2))
        np.repeat(x, [2, 0, 1], -1)
        [np.diagonal(x, k) for k in (0, 1, -1, 9)] + [x.diagonal(1, -1, 0), la.diagonal(x)]
        np.trace(x), x.trace(-1), la.trace(x, offset=1, dtype='f4')
        np.diag(x), np.diag(x, 2), np.diag(x, -1)
        np.diagflat(x), np.diagflat(x, -2)
        np.tril_indices_from(x, 1), np.triu_indices_from(x)
        np.vander(x), np.vander(x, 3, increasing=True)
        np.polyval([2, -1, 3], x), np.polyval(np.float32([0.5]), x)
        np.isin(x, [1, 0, 40]), np.isin(1, x, invert=True)
        np.select([x > 1, x < 0], [x, 2.5]), np.select([x > 0], [1], 0.5)
        np.choose(x > 0, [x, 1]), np.choose(np.sign(x > 0), [1, 2.5], mode='clip')
        np.piecewise(x, [x < 1, x == 0], [lambda v: v * v, 1, lambda v: v])
        np.piecewise(np.append(x, x.dtype.type(1)), np.append(x, 1) > 0, [1])
        np.digitize(x, [-1, 0, 0, 2]), np.digitize(x, [2, 0.5, 0], right=True), np.digitize(x, [])
        np.interp(x, [-2, 0, 1], [1, -1, 4]), np.interp(x, [0], [3], -1, 5)
        np.packbits(x), np.packbits(x, -1, bitorder='little')
        np.unpackbits(x), np.unpackbits(x, -1, 3, 'little')
        la.norm(x), la.norm(x, keepdims=True), la.vector_norm(x, ord=3)
        [la.norm(x, k, -1) for k in (None, 0, 1, 2, 0.5, -1, inf)]
        la.norm(x, 1), la.norm(x, -1), la.norm(x, inf, keepdims=True), la.norm(x, -inf)
        la.matrix_norm(x), la.matrix_norm(x, ord=1), la.norm(x, inf, (-1, 0))
        la.norm(x, 'fro')
        np.einsum('...', x), np.einsum('i...->...', x), np.einsum('...a->a...', x)
        np.einsum('ba', x), np.einsum(x, [1, 0], [0]), np.einsum('ij->', x, dtype='f8')
    """,
    "3x4 | 5 | 1x3 | 0x2": """
        np.pad(x, (1, 2), 'maximum'), np.pad(x, 1, 'minimum', stat_length=2)
        np.pad(x * 1, (2, 0), 'mean', stat_length=(2, 1))
        np.pad(x * 1, (2, 4), 'linear_ramp', end_values=(1, 3))
        np.pad(x, 1, 'edge', constant_values=1)
        np.pad(x, {-1: (1, 2)}), np.pad(x, 1, 'reflect', reflect_type='even')
    """,
    "3x4 3x4 | 3x4 4 | 5 5 | 2x3 3x2 | 1 4 | 0x3 3 | - 2": """
        np.allclose(x, y), np.allclose(x, x, equal_nan=True), np.isclose(x, y, 0.5)
        np.array_equal(x, y), np.array_equal(x, x), np.array_equal(x, x, equal_nan=True)
        np.array_equiv(x, y), np.array_equiv(x, x[None])
        np.isin(x, y)
        np.average(x, -1, abs(y * 1.0) + 1, keepdims=True)
        np.cov(x, y)
        np.cov(x, aweights=np.isfinite(y) + 1.0), np.cov(x, fweights=(y > 0) + 1)
        np.corrcoef(x, y, rowvar=False)
        np.trapezoid(x, y)
        np.linspace(x, y * 1, 4, retstep=True), np.linspace(0, y, 3, False, axis=-1)
        np.linspace(x > 0, 5, 1), np.linspace(x > 0, 5, 0), np.linspace(x > 0, -7, 4, dtype=int)
        np.logspace(x > 0, 1.5, 3, base=2), np.geomspace(-1.0 - (x > 0), -9, 4, axis=-1)
        np.meshgrid(x, y), np.meshgrid(x, y, [1, 2], indexing='ij', sparse=True)
        np.outer(x, y), np.kron(x, y), np.maximum.outer(x, y), np.add.outer(x, 2)
        np.vdot(x, y)
        np.inner(x, y)
        np.vecdot(x, y), la.vecdot(x, y), np.vecdot(x, y, keepdims=True)
        np.vecdot(x, y, axis=0)
        np.einsum('...i,...i', x, y)
        np.einsum('...i,...j->j...i', x, y)
    """,
    "3x4 4x2 | 4 4 | 4 4x3 | 2x3x4 4 | 2x3x4 4x5 | 2x1x3x4 5x4x2 | 3x0 0x2 | 3x1 1x2 | 3x1 4x2"
    " | 0x3 3x2 | - 3 | 3x4 2x4x3 | 2x3x4 3x4x2": """
        x @ y
        np.matmul(x, y, dtype='f8'), la.matmul(x, y)
        np.dot(x, y), x.dot(y)
        np.tensordot(x, y, 1), np.tensordot(x, y, 0)
        np.tensordot(x, y)
        la.tensordot(x, y, axes=([-1], [0]))
        np.matvec(x, y)
        np.vecmat(x, y)
        np.einsum('...ij,...jk->...ki', np.nan_to_num(x, True, 0, 1, 2), y > 0)
        np.einsum('...,...', x, x, optimize=True)
        np.einsum(x, [..., 0], y, [0, ...])
        np.einsum('ij,jk->i', x, y)
    """,
    "3x4 4x2 2x5 | 4 4x3 3 | 3x1 1x3 3x3 | 3x3 3x3 3x3 | 3x0 0x2 2x2 | 3x1 4x2 2x2": """
        la.multi_dot([x, y * 1.0, z])
        np.einsum('ij,jk,kl', x, y, z), np.einsum('ij,jk,kl->jl', x > 0, y > 0, z > 0)
        np.einsum('ij,jk,kk->', x, y, z)
        np.einsum('i,ij,j', x, y, z)
    """,
    "3x3 | 2x3x3 | 1x1 | 0x0 | 3x1": """
        [la.matrix_power(x, n) for n in (0, 1, 2, 3)]
        np.einsum('...ii', x), np.einsum('...ii->...i', x)
        np.einsum('ii->j', x)
        np.diag_indices_from(x)
    """,
    "7 3 | 7 4 | 2 5 | 3 6 | 4 4 | 1 1 | 3 0 | 2x2 3": """
        [np.convolve(x, y, mode) for mode in ('full', 'same', 'valid')]
        [np.correlate(x, y, mode) for mode in ('full', 'same', 'valid')]
        np.convolve(x, [1, 2]), np.convolve(2, y)
        la.outer(x, y)
    """,
    "7 3 | 2 5 | 1 1 | 3 0": """
        np.polyval(y, x), np.polyadd(x, y), np.polysub(x * 1, y), np.polyder(x, 2)
        np.ix_(x * 1, y * 1, [0, 1])
    """,
    "3 3 | 4x3 3 | 2 2 | 3x2 3x3 | 3 2 | 4 4": """
        np.cross(x, y)
        np.cross(x, y, axis=0)
        la.cross(x, y)
    """,
}


def expressions(text):
    """Commas only save room. Each expression is a test, so that one refusal hides no other."""
    for line in text.strip().splitlines():
        yield from map(ast.unparse, ast.parse(f"{line.strip()},").body[0].value.elts)


CASES = [(line, key) for key, text in TABLE.items() for line in expressions(text)]
NEWER = "unstack", "cumulative_", "matvec", "vecmat", "np.pad(x, {", "inf)]", "la.matrix_norm"


def calls(key, dtypes):
    """Arrays for each set of shapes, with dtypes in turn. Every third call mixes them."""
    for number, words in enumerate(key.split("|")):
        shapes = [[int(n) for n in word.split("x") if n != "-"] for word in words.split()]
        for turn in dtypes(number):
            kinds = [DTYPES[(turn + k * (turn % 3 == 2)) % len(DTYPES)] for k in range(3)]
            yield [data(shape, kinds[k], k) for k, shape in enumerate(shapes)]


@pytest.mark.parametrize(("line", "key"), CASES, ids=[line for line, _ in CASES])
def test_a_line_gives_what_numpy_gives(line, key):
    if np.lib.NumpyVersion(np.__version__) < "2.4.0" and any(word in line for word in NEWER):
        pytest.skip("needs a newer NumPy")
    for arrays in calls(key, lambda n: range(len(DTYPES)) if THOROUGH else [n + 1] + [0] * (not n)):
        hold(line, *arrays)


@pytest.mark.parametrize(("line", "key"), CASES[:: 1 if THOROUGH else 23])
def test_a_compiled_line_gives_the_same(line, key):
    if np.lib.NumpyVersion(np.__version__) < "2.4.0" and any(word in line for word in NEWER):
        pytest.skip("needs a newer NumPy")
    for arrays in calls(key, lambda n: [n] * (n < 1 + THOROUGH)):
        hold(line, *arrays, run=compiled)
