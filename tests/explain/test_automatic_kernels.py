"""A kernel from a call can be asked about with no sizes, and its answers display well."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from fusersym.code import Code
from fusersym.explain.pictures.grids import GUARDED
from fusersym.explain.pictures.threads import thread_grids
from tests.explain.reading import M, N, Page
from tests.support import parallelize, schedule, tensor


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def automatic(function, x):
    return fs.fuse(function).kernels(x, device="cuda")[0]


def empty(*shape):
    return np.empty(shape, np.float32)


@pytest.mark.parametrize("shape", [(4, 10), (1000, 3), (33, 33), (64, 1000)])
def test_threads_are_numbered_at_any_size(shape, tmp_path):
    k = automatic(softmax, empty(*shape))
    grids = thread_grids(k._question("x", None), k._bound({})).numbered()
    cells = next(iter(grids.panels.values()))
    assert cells.shape[0] <= shape[0] + 2 and cells.shape[1] <= shape[1] + 4
    assert (cells >= 0).sum() >= 36 and grids._arrangement()[1] >= 0.15
    if shape == (4, 10):
        assert (cells[4:] == GUARDED).all() and "next to the tensor" in grids.notes[2]
        k.draw_threads("x").save(path := tmp_path / "threads.svg")
        assert "guarded off" in path.read_text() and "Too many" not in path.read_text()


def test_sizes_come_from_the_call():
    k = automatic(lambda x: x.T + 1, empty(128, 192))
    [tile] = [t for t in k.schedule.fusion.computed if "Shared" in str(k.schedule.memory_type(t))]
    assert "(128, 192)" in k.draw_threads("x").caption and "banks" in k.draw_banks(tile).caption
    assert k.traffic() == k.traffic(M=128, N=192) == pickle.loads(pickle.dumps(k)).traffic()
    assert len(k.accesses("x")) == 128 * 192 and len(k.accesses("x", M=64)) == 64 * 192
    assert str(k.layout("x")) == str(k.layout("x", M=128, N=192))
    with pytest.raises(fs.FusersymError, match="no size called rows"):
        k.traffic(rows=4)


def test_the_strides_of_a_call_do_not_serve_other_shapes():
    k = automatic(lambda x: x + 1, empty(8, 20)[:, :10])
    assert k.accesses("x")["offset"].max() == 7 * 20 + 9
    with pytest.raises(fs.FusersymError, match="needs a value"):
        k.accesses("x", N=40)


def test_a_recomputed_tensor_can_be_asked_about():
    x = tensor("x", M, N)
    a = (x * 2).named("a")
    s = schedule([x], [(a.T.named("b") + 1).named("y")]).recompute("a", "b")
    k = fs.lower(parallelize(s.split("y", 1, 4), "y", "BIDx", "TIDy", "TIDx"))
    assert k.index(a) == k.index("a", at="b") == k.index("x", at="a") == k.index("x")
    assert k.index("b", at="y") == k.index("y") and k.predicate("a") == k.predicate("y")
    assert k.index_map("a").injective().ok and str(k.layout("a", M=8, N=2))
    assert (k.allocation("a"), k.vector_width("a")) == (0, 1)
    assert "a, recomputed in y" in k.draw_threads("a", M=6, N=3).caption
    for ask in ("", "_index", "_predicate", "_vector_width", "_inlining"):
        assert "a[4*ty + tx, bx]" in str(getattr(k, "explain" + ask)("a"))
    assert "x" in str(k.explain_index("x", at="a")) + str(k.explain_predicate("x", at="a"))
    for ask in (k.traffic, k.accesses, k.draw_banks):
        with pytest.raises(fs.FusersymError, match="Ask about y"):
            ask("a", M=6, N=3)
    with pytest.raises(fs.FusersymError, match="a does not read b"):
        k.index("b", at="a")


def test_code_is_a_string_that_displays_as_code():
    source = automatic(lambda x: x + 1, empty(8)).source()
    assert isinstance(source, str) and Page(source._repr_html_()).text == source
    for language in ("python", "ptx", "no such language"):
        code = pickle.loads(pickle.dumps(Code("if a < 1:\n  '</pre><script>$x$&amp;'\n", language)))
        page = Page(code._repr_html_())
        assert page.text == code and "script" not in page.tags
        assert "span" in page.tags or language != "python"


def test_traffic_displays_as_a_table():
    page = Page(automatic(lambda x: x + 1, empty(4096)).traffic()._repr_html_())
    assert "table" in page.tags and "read x" in page.text and "sectors each" in page.text


def test_sliders_show_figures_and_formulas():
    from IPython.display import Math
    from matplotlib import pyplot

    def draws(n):
        pyplot.figure(figsize=(1, 1))

    for function in (
        draws,
        lambda n: pyplot.figure(figsize=(1, 1)),
        lambda n: pyplot.plot([[n, 2]]),
    ):
        assert fs.explore(function, n=[1]).output.value.count("<img") == 1
        assert not pyplot.get_fignums()
    explorer = fs.explore(lambda n: Math(f"x^{n} < 1"), n=[2])
    assert "x^2 &lt; 1$" in explorer.output.value and "Math" not in repr(explorer)


def test_sliders_leave_a_still_picture_in_an_output_of_its_own(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: shown.append(bundle))
    fs.explore(lambda n: 111 * n, n=[1, 2, 3])._ipython_display_()
    widget, still = shown
    assert any("widget" in kind for kind in widget) and not any("widget" in kind for kind in still)
    assert "n = 2" in still["text/html"] and "222" in still["text/html"]
