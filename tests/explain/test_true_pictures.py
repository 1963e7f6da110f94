"""A picture shows what the kernel does, however many iterations that takes."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.explain.pictures import coverage
from fusersym.explain.pictures.grids import UNKNOWN, UNTOUCHED
from fusersym.explain.pictures.threads import thread_grids
from tests.explain.reading import M, N
from tests.support import parallelize, schedule, tensor


def drawn(k, name, **sizes):
    return thread_grids(k._lowered.question(name, None), k._lowered.bound(sizes, partial=True))


def automatic(function, *shape):
    [k] = fs.fuse(function).kernels(np.empty(shape, np.float32), device="cuda")
    return k


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x.T + 1, (1024, 1024)),
        (lambda x: x[::-1, ::-1] + 1, (600, 700)),
        (lambda x: x[1::2, ::3].T + 1, (1400, 1500)),
        (lambda x: x.sum(0), (2000, 300)),
    ],
)
def test_a_corner_has_the_threads_that_the_lowered_kernel_has(function, shape):
    k, sizes = automatic(function, *shape), dict(zip("MN", shape, strict=True))
    grids, made = drawn(k, "x", **sizes), k.accesses("x", **sizes)
    [(title, panel)] = [item for item in grids.panels.items() if item[0].startswith("thread")]
    thread = np.zeros(len(made), int)
    for name in title.removeprefix("thread (").removesuffix(")").split(", "):
        thread = thread * fs.evaluate(k.ranges[name][1], **sizes) + made[name]
    want = np.full(shape, UNTOUCHED)
    want.flat[made["offset"]] = thread
    (top, left), (height, width) = grids.origin, panel.shape
    shown, want = panel[-top:, -left:], want[: height + top, : width + left]
    assert shown.size >= 4 * 24
    np.testing.assert_array_equal(np.maximum(shown, UNTOUCHED), want)


def test_a_corner_is_found_among_a_trillion_iterations():
    x = tensor("x", M, N)
    s = schedule([x], [(x.T[::-1] + 1).named("y")]).merge("y", 0).split("y", 0, 128)
    k = fs.lower(parallelize(s, "y", "BIDx", "TIDx").propagate("y").inline())
    panels = drawn(k, "y", M=10**6, N=10**6).panels
    rows, columns = np.indices((12, 32))
    np.testing.assert_array_equal(panels["block (bx)"], (rows * 10**6 + columns) // 128)


def test_small_boxes_give_the_picture_that_one_box_gives(monkeypatch):
    x, b = tensor("x", M, N), tensor("b", 2 * N)
    s = schedule([x, b], [(x + b[::2] + b[::-2]).sum(0).named("y")])
    k = fs.lower(s.split("y", 1, 4).split("y", 0, 3).propagate("y").inline())
    whole = {name: drawn(k, name, M=7, N=9) for name in "xby"}
    monkeypatch.setattr(coverage, "LISTED", 2)
    for name, want in whole.items():
        got = drawn(k, name, M=7, N=9)
        np.testing.assert_equal((got.panels, got.repeated), (want.panels, want.repeated))


def test_a_search_that_is_given_up_leaves_no_cell_shown_as_untouched(monkeypatch):
    monkeypatch.setattr(coverage, "BOXES", 9)
    x = tensor("x", M, N)
    grids = drawn(fs.lower(schedule([x], [x + 1])), "x", M=4000, N=4000)
    [panel] = grids.panels.values()
    assert (panel == UNKNOWN).any() and not (panel == UNTOUCHED).any()
    assert "Too many iterations" in grids.notes[-1]


def test_a_tile_too_large_to_list_is_refused():
    x = tensor("x", M, N)
    k = fs.lower(schedule([x], [x + 1]).cache_after(x, "tile").memory("tile", "shared"))
    with pytest.raises(fs.FusersymError, match="smaller sizes"):
        k.draw_banks("tile", M=4000, N=4000)


def test_sliders_show_any_error_in_place_of_the_last_result():
    explorer = fs.explore(lambda n: 1234 // n, n=[0, 1, 2])
    explorer.sliders["n"].value = 0
    for shown in (explorer.output.value, repr(explorer)):
        assert "ZeroDivisionError" in shown and "1234" not in shown
    explorer.sliders["n"].value = 2
    assert repr(explorer) == "617"
