"""CuTe layouts against the `tensor-layouts` package, and formulas as Python functions."""

import random
from itertools import product
from math import prod

import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from tests.support import ar, check, parallelize, schedule, tensor


def independent(layout):
    import tensor_layouts as reference

    plain = reference.Layout(layout.shape, layout.stride)
    swizzle = reference.Swizzle(*layout.swizzle) if layout.swizzle else int
    return lambda *coordinates: swizzle(layout.offset + plain(*coordinates))


def assert_describes(layout, kernel, name, write, **sizes):
    """Thread by thread, the kernel's accesses are the layout's values, in order."""
    rows, theirs = kernel.accesses(name, **sizes), independent(layout)
    threads, values, blocks = (prod(extent for extent, _ in mode) for mode in layout._modes)
    want = [theirs(t, v, b) for b, t, v in product(range(blocks), range(threads), range(values))]
    assert rows["offset"][rows["write"] == write].tolist() == want


def random_layout(rng):
    """A bijection onto the first offsets, in three modes of two or three digits."""
    extents = [rng.choice([1, 2, 2, 3, 4]) for _ in range(7)]
    strides, covered = [0] * 7, 1
    for digit in rng.sample(range(7), 7):
        strides[digit], covered = covered, covered * extents[digit]
    return fs.CuteLayout(*((tuple(x[:3]), tuple(x[3:5]), tuple(x[5:])) for x in (extents, strides)))


def doubling(*shape):
    x = tensor("x", *shape)
    return schedule([x], [(2 * x).named("y")])


@pytest.mark.parametrize("seed", range(20))
def test_a_layout_becomes_transforms_and_comes_back(seed):
    import tensor_layouts as reference

    layout = random_layout(random.Random(seed))
    kernel = fs.lower(fs.apply_layout(doubling(*fs.sizes("M N")), "y", str(layout)))
    assert_describes(layout, kernel, "y", True, M=1, N=layout.size)
    found = kernel.layout("y", M=layout.size, N=1)
    assert_describes(found, kernel, "y", True, M=layout.size, N=1)
    ours, theirs = (reference.Layout(x.shape, x.stride) for x in (found, layout))
    for k in range(3):
        assert reference.coalesce(reference.mode(ours, k)) == reference.coalesce(
            reference.mode(theirs, k)
        )


def test_a_layout_repeats_over_blocks_for_any_size():
    s = fs.apply_layout(doubling(*fs.sizes("M N")), "y", "((_4,_8),(_2,_2)):((_32,_1),(_16,_8))")
    kernel = fs.lower(s)
    assert str(kernel.layout("y", M=3, N=128)) == "((4,8),(2,2),3):((32,1),(16,8),128)"
    assert kernel.verify().ok
    check(kernel, [ar(7, 43)], [2 * ar(7, 43)])


@pytest.mark.parametrize(("name", "at"), [("x", None), ("tile", None), ("tile", "y"), ("y", None)])
def test_the_swizzled_transpose_has_layouts(name, at):
    kernel = fs.lower(examples.transpose())
    layout = kernel.layout(name, at, M=64, N=96)
    assert (layout.swizzle is not None) == (name == "tile")
    assert fs.CuteLayout.parse(str(layout)) == layout
    assert_describes(layout, kernel, name, name != "x" and at is None, M=64, N=96)


def test_offsets_reversals_and_broadcasts_have_layouts():
    x, b = tensor("x", 4, 9), tensor("b", 8)
    view = x[::-1, 1:]
    s = schedule([x, b], [(view + b).named("y")]).recompute(view).merge("y", 0).split("y", 0, 16)
    kernel = fs.lower(parallelize(s, "y", "Serial", "TIDx"))
    assert str(kernel.layout(x)) == "28 o ((8,2),2,1):((1,-9),-18,0)"
    assert str(kernel.layout(b)) == "((8,2),2,1):((1,0),0,0)"
    assert_describes(kernel.layout(x), kernel, x, False)


@pytest.mark.parametrize(
    ("columns", "why"), [(5, "ends at thread 5, which does not divide"), (12, "has offset")]
)
def test_an_index_with_no_layout_says_why(columns, why):
    x, b = tensor("x", 8, columns), tensor("b", columns)
    s = schedule([x, b], [(x + b).named("y")]).merge("y", 0).split("y", 0, 8)
    with pytest.raises(fs.FusersymError, match=why):
        fs.lower(parallelize(s, "y", "BIDx", "TIDx")).layout(b)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("(4,2):(1,0)", "twice"),
        ("(4,2):(1,2)", "offset 2 twice"),
        ("(4,2):(1,8)", "skips 4"),
        ("4:-1", "backwards"),
        ("3 o 4:1", "offset 0"),
        ("Sw<1,0,1> o 0 o 4:1", "swizzled"),
        ("(2,2,2,2):(1,2,4,8)", "more modes"),
        ("(4,2):1", "nested alike"),
        ("(4,N):(1,4)", "Cannot read"),
        ("", "Cannot read"),
    ],
)
def test_a_layout_with_no_transforms_says_why(text, why):
    with pytest.raises(fs.FusersymError, match=why):
        fs.apply_layout(doubling(64), "y", text)


@pytest.mark.parametrize(
    "text",
    [
        "(4*i + j) % N - ceildiv(i - 7, N + 1)*j",
        "-ceildiv(-i, 2*N) // 3 + min(i, N) ^ max(j, 2)",
        "i < N and (j % 2 == 0 or ceildiv(i*j, N) > 1)",
    ],
)
def test_an_exported_function_stands_alone(text):
    function, namespace = fs.python_function(text, "i j N"), {}
    exec(function.source, namespace)
    for i, j, n in product(range(-5, 6), range(4), (1, 3)):
        want = eval(text, {"i": i, "j": j, "N": n, "ceildiv": lambda a, b: int(np.ceil(a / b))})
        assert function(i, j, n) == namespace["formula"](i=i, j=j, N=n) == want


def test_an_exported_function_has_legal_parameters():
    odd, keyword = (fs.symbolic.symbol(name) for name in ("a.b", "lambda"))
    assert fs.python_function(odd - 2 * keyword)(a_b=7, lambda_=1) == 5
    with pytest.raises(fs.FusersymError, match="also uses N"):
        fs.python_function("i % N", ["i"])
    with pytest.raises(fs.FusersymError, match="one name"):
        fs.python_function(odd, ["a.b", "a.b"])
