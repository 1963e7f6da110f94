import numpy as np
import pytest

import fusersym as fs
from fusersym import examples
from fusersym.analysis import BestEffortReplay
from fusersym.explain.pictures.banks import bank_grids
from fusersym.explain.pictures.grids import GUARDED, OUTSIDE
from fusersym.explain.pictures.threads import thread_grids
from tests.explain.reading import M, N, Page, bias
from tests.support import parallelize, schedule, tensor


def owners(s, name, **sizes):
    lowered = fs.lower(s)._lowered
    return thread_grids(lowered.question(name, None), lowered.bound(sizes, partial=True))


def drawn_text(picture, folder):
    picture.save(folder / "picture.svg")
    return Page((folder / "picture.svg").read_text()).text


def test_owners_of_a_flattened_tensor():
    grids = owners(bias(), "y", M=5, N=7)
    flat = np.arange(49).reshape(7, 7)
    rest = np.where(flat < 48, GUARDED, OUTSIDE)
    for panel, owner in zip(
        grids.panels.values(), (flat // 16, flat // 4 % 4, flat % 4), strict=True
    ):
        assert (panel == np.where(flat < 35, owner, rest)).all()
    assert not grids.repeated.any() and "Guarded off: 13" in grids.notes[1]


def test_owners_agree_with_the_lowered_kernel():
    s = examples.transpose()
    panels = owners(s, "x", M=36, N=40).panels
    made = fs.lower(s).accesses("x", M=36, N=40)
    cells = np.divmod(made["offset"], 40)
    assert (panels["block (by, bx)"][cells] == 2 * made["by"] + made["bx"]).all()
    assert (panels["thread (ty, tx)"][cells] == 32 * made["ty"] + made["tx"]).all()


def test_a_broadcast_operand_is_marked_as_read_repeatedly():
    assert owners(bias(), "b", M=5, N=7).repeated.all()
    assert not owners(bias(), "b", M=1, N=7).repeated.any()


def test_a_reduction_across_blocks_and_a_scalar_result_are_drawn():
    x = tensor("x", N)
    s = schedule([x], [(x.sum().named("total") + 1).named("y")]).split("total", 0, 4)
    s = parallelize(s, "total", "BIDx", "TIDx")
    assert owners(s, "total", N=10).repeated.tolist() == [[True]]
    assert owners(s, "y", N=10).panels["block (bx)"].tolist() == [[2]]


def test_huge_sizes_give_a_corner_and_a_count():
    picture = fs.lower(bias()).draw_threads("y", M=10**6, N=10**6)
    assert "1,000,000,000,000 iterations" in picture.caption and "corner" in picture.caption
    data, size = picture._repr_png_()
    assert data.startswith(b"\x89PNG") and size["width"] < 1200


def test_bad_sizes_are_refused():
    k = fs.lower(bias().assume("N % 4 == 0"))
    for sizes, message in [
        ({"M": 2}, "value for N"),
        ({"M": 0, "N": 4}, "at least 1"),
        ({"M": 2, "N": 6}, "N % 4 == 0"),
    ]:
        with pytest.raises(fs.FusersymError, match=message):
            k.draw_threads("y", **sizes)


def test_banks_before_and_after_a_swizzle():
    k = fs.lower(examples.transpose())
    before, after = bank_grids(k._lowered.indexer, k.schedule.fusion["tile"], {}).panels.values()
    row, column = np.indices((32, 32))
    assert (before == column).all()
    assert (after == 4 * ((row // 4) ^ (column // 4)) + column % 4).all()
    with pytest.raises(fs.FusersymError, match="memory\\('a', 'shared'\\)"):
        fs.lower(bias()).draw_banks("a")


def test_two_halves_share_a_bank():
    x = tensor("x", 128, dtype=np.float16)
    k = fs.lower(schedule([x], [x + 1]).cache_after(x, "tile").memory("tile", "shared"))
    [banks] = bank_grids(k._lowered.indexer, k.schedule.fusion["tile"], {}).panels.values()
    assert (banks.ravel() == np.arange(128) // 2 % 32).all()


@pytest.mark.parametrize(("mode", "classes"), [("exact", 11), ("permissive", 6), ("loop", 2)])
def test_classes_in_the_transform_graph(mode, classes, tmp_path):
    """EXACT has M, N, M*N, and four axes from the two splits of each of M*N and N."""
    text = drawn_text(bias().draw(mode=mode), tmp_path)
    assert f"#{classes}" in text and f"#{classes + 1}" not in text and "⌈M*N/16⌉" in text


def test_a_long_fusion_is_cut_short():
    y = x = tensor("x", N)
    for _ in range(40):
        y = y + 1
    assert "the last 24 of 41 tensors" in schedule([x], [y]).draw().caption


def test_a_replay_shows_its_verdicts(tmp_path):
    s = fs.Schedule(bias().fusion).merge("y", 0).split("y", 0, 4).split("y", 1, 2).split("a", 0, 4)
    picture = BestEffortReplay.producer_as_consumer(s, "a", "y").draw()
    text = drawn_text(picture, tmp_path)
    counts = [text.count(word) for word in ("forward", "match A", "no match", "first mismatch")]
    assert counts == [1, 2, 1, 3] and picture.caption.endswith("at axis 1")


def test_saving(tmp_path):
    picture = schedule([x := tensor("x", M)], [x.sum() + 1]).draw()
    picture.save(tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(fs.FusersymError, match=r"End in \.png"):
        picture.save(tmp_path / "a.gif")


def test_sliders_redraw_and_show_a_refusal():
    explorer = fs.explore(lambda lanes: fs.lower(bias(lanes=lanes)).index("y"), lanes=[0, 2, 8])
    assert Page(explorer.output.value).text == "8·bx + 2·tx + i2"
    explorer.sliders["lanes"].value = 8
    assert Page(explorer._repr_mimebundle_()["text/html"]).text.endswith("= 832·bx + 8·tx + i2")
    explorer.sliders["lanes"].value = 0
    assert "Refused" in explorer.output.value
    with pytest.raises(fs.FusersymError, match="N has no values"):
        fs.explore(print, N=[])
