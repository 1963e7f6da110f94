"""Writes to arguments and through views give NumPy's memory, or leave it untouched."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import DefinitionError, LaunchError
from tests.runtime.programs import holds, program
from tests.support import ar

STATEMENTS = [
    "x -= 0.5 * y",
    "x[1:-1] = x[:-2] + x[2:]",
    "x[:, 1] += y[:, 2]; x[0] = 0; x[..., -1] = x[..., -2]",
    "np.add(x, y, out=y); return x * y",
    "old = x * 1; x[:] = y; y[...] = old",
    "v = x[1:]; x += 1; return v * 2",
    "v = x.T[::2]; v *= 2; v[0][::-1][1:] = 7",
    "a = x[0, 0]; x[0, 0] = x[1, 1]; x[1, 1] = a; a += 1; return a",
    "x /= np.abs(x).sum(1, keepdims=True).clip(64, 64)",
    "x[:] = x[::-1, ::-1]",
    "z = x * 2; z[:, 1] += y[:, 0]; z[None][0, 1:] -= 1; return z",
    "x[x > 3] = 0; y[y > 2] *= x[y > 2]",
    "np.copyto(x, y, where=y > 2); y.fill(3); np.fill_diagonal(y, x[0, :2])",
    "for row in x: row[1:] += row[:-1]",
    "x[2:2] = 1",
    "row = x[y[:, 0].argmax()]; row += 1; x[0] = 9; return row * 1",
]
ARGUMENTS = {
    "apart": lambda m: (m[0].copy(), m[1].copy()),
    "strided": lambda m: (m[0, ::-1, ::2], m[1].T[:6, :4]),
    "interleaved": lambda m: (m[0, :, ::2], m[0, :, 1::2]),
    "the same": lambda m: (m[0],) * 2,
    "shifted": lambda m: (m[0, 1:], m[0, :-1]),
    "crossed": lambda m: (m[0, :, :6], m[0, :, :6].T),
    "swapped bytes": lambda m: (m[0].astype(">f4"), m[1]),
}


@pytest.mark.parametrize("layout", ARGUMENTS)
@pytest.mark.parametrize("statement", STATEMENTS)
def test_writes_give_numpys_memory(statement, layout, device):
    holds(statement, lambda: ARGUMENTS[layout](ar(2, 6, 8) * 5 % 7), device)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (), (300, 70)])
def test_empty_tiny_and_large_arguments(shape, device):
    holds("x[...] = x + y; y *= 2", lambda: (ar(*shape), ar(*shape)), device)
    if len(shape) == 2:
        holds("x[1:-1, 1:] = x[2:, :-1] + y[:-2, 1:]", lambda: (ar(*shape), ar(*shape)), device)


def test_one_function_serves_arguments_that_overlap_in_any_way(device):
    plain = program("x += 1; x += y; return y * 2")
    fused = fs.fuse(plain, device=device)
    for shift in 20, 0, 1, 20, 3, 1, 0:
        ours, theirs = ar(40), ar(40)
        got, want = (f(m[:10], m[shift : shift + 10]) for f, m in ((fused, ours), (plain, theirs)))
        np.testing.assert_array_equal([*got, *ours], [*want, *theirs])


def test_a_written_argument_is_returned_as_itself(device):
    x = ar(3, 4)
    assert fs.fuse(program("x += y; return x"), device=device)(x, 1.0) is x
    assert fs.fuse(program("x += y"), device=device)(x, 1.0) is None


@pytest.mark.parametrize(
    ("statement", "kernels"),
    [
        ("x -= 0.1 * y", 1),
        ("x[3] = y[0]", 1),
        ("x[0] = x[1]", 1),
        ("x[::2] += x[1::2]", 1),
        ("x /= x.sum(1, keepdims=True)", 2),
        ("x[1:] = x[:-1]", 2),
    ],
)
def test_a_write_is_in_place_where_that_is_safe_and_is_proved(statement, kernels):
    found = fs.fuse(program(statement)).kernels(ar(8, 12), ar(8, 12), device="cuda")
    assert len(found) == kernels
    assert all(kernel.verify().ok for kernel in found)


def test_a_kernel_that_writes_can_be_called_itself():
    [kernel] = fs.fuse(program("x += y")).kernels(x := ar(4, 6), ar(4, 6))
    assert kernel(x, ar(4, 6), checked=True) is x
    np.testing.assert_array_equal(x, 2 * ar(4, 6))
    with pytest.raises(LaunchError, match="overlaps"):
        kernel(x, x[::-1].base)


def read_only():
    (x := ar(3, 4)).flags.writeable = False
    return x


TABLE = ar(3, 4)


@pytest.mark.parametrize(
    ("statement", "x", "cause"),
    [
        ("y += 1; x += 1", read_only(), "x, but that is read-only"),
        (
            "y += 1; x[0] = 1",
            np.lib.stride_tricks.as_strided(ar(6), (3, 4), (4, 4)),
            "one in memory",
        ),
        ("y += 1; return np.sort(x)", ar(3, 4), "sort"),
        ("y += 1; y[0] = y[x]", np.array(7), "Index 7 is out of bounds"),
        ("y += 1; y[x] = 0", np.array([0, -4]), "Index -4 is out of bounds"),
        ("y += 1; x.reshape(-1)[0] = 1", ar(4, 3).T, "a view or a copy"),
        ("y += 1; np.broadcast_to(x, (2, 3, 4))[0] = 1", ar(3, 4), "read-only view"),
    ],
)
def test_a_refused_call_leaves_its_arguments_untouched(statement, x, cause, device):
    y, before = ar(3, 4), x.copy()
    with pytest.raises(fs.FusersymError, match=cause):
        fs.fuse(program(statement), device=device)(x, y)
    assert np.array_equal(y, ar(3, 4)) and np.array_equal(x, before)


def test_an_argument_that_is_also_read_from_outside_is_refused():
    def f(x):
        x += 1
        return x + TABLE

    fused = fs.fuse(f)
    fused(ar(3, 4))
    with pytest.raises(DefinitionError, match="also reads that array from outside"):
        fused(TABLE[...])
    np.testing.assert_array_equal(TABLE, ar(3, 4))


def test_autograd_learns_of_a_write_to_a_torch_tensor(device):
    torch = pytest.importorskip("torch")
    w = torch.ones(5, device=device, requires_grad=True)
    loss = (w * w).sum()
    with torch.no_grad():
        fs.fuse(program("x -= 0.25 * y"))(w, w.detach() * 2)
    assert w.tolist() == [0.5] * 5
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_overlapping_torch_tensors(device):
    torch = pytest.importorskip("torch")
    plain, ours, theirs = program("x += y; y *= 2"), torch.arange(9.0, device=device), ar(9)
    fs.fuse(plain)(ours[2:], ours[:-2])
    plain(theirs[2:], theirs[:-2])
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize(
    ("statements", "kernels"),
    [
        ("n += 1; a *= x; b[::2] -= 2", 1),
        ("a += x; b += a.reshape(-1, 1)[:6]", 2),
        ("b[0] += a[:3]; a += 1", 2),
        ("n += 1; a += n", 2),
        ("a[::2] += 1; a[1::2] -= 1", 2),
    ],
)
def test_small_writes_share_a_kernel_unless_one_touches_anothers_target(statements, kernels):
    scope = {}
    exec(f"def f(n, a, b, x): {statements}", scope)
    ours, numpys = ([np.array(3), ar(600), ar(6, 3), ar(600) % 7] for _ in range(2))
    fused = fs.fuse(scope["f"])
    made = fused.kernels(*ours, device="cuda")
    assert [k.verify().status for k in made] == ["proved"] * kernels
    fused(*ours)
    scope["f"](*numpys)
    for got, want in zip(ours, numpys, strict=True):
        np.testing.assert_array_equal(got, want)
