"""Every question has an answer for random schedules, and the answers agree with the kernel."""

import pytest

import fusersym as fs
from fusersym.explain.pictures.threads import thread_grids
from tests import drawing
from tests.explain.reading import Page
from tests.support import bindings


def first_accepted(family):
    for seed in range(20):
        case, s = drawing.draw(family, drawing.seeded(family, seed))
        try:
            k = fs.lower(drawing.FAMILIES[family].finish(s))
            return k, {s.name: n for s, n in k._lowered.bound(bindings(k, case.arrays)).items()}
        except fs.FusersymError:
            continue
    raise AssertionError(f"No schedule of the family {family} is accepted.")


@pytest.mark.parametrize("family", drawing.FAMILIES)
def test_answers_agree_with_the_kernel(family):
    k, sizes = first_accepted(family)
    assert "table" in Page(k.explain().html()).tags
    for t in k.schedule.fusion.computed:
        assert f"Vector width of {k.schedule.fusion.names[t]}" in str(k.explain(t))
    for y in k.outputs:
        grids = thread_grids(k._lowered.question(y, None), k._lowered.bound(sizes))
        made = k.accesses(y, **sizes)
        owned, written = (next(iter(grids.panels.values())) >= 0).sum(), made["write"].sum()
        assert owned <= written if "corner" in str(grids.notes) else owned == written
