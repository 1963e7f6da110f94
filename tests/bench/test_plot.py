"""The picture of the GPU table."""

from fusersym.bench.plot import plot


def test_every_workload_and_contender_is_drawn(tmp_path):
    cells = {
        "softmax": {"ours": {"speed": 0.9}, "theirs": {"speed": None}},
        "outer": {"ours": {"speed": 1.1}},
    }
    plot({"suites": {"gpu": {"cells": cells}}}, tmp_path / "speed.svg")
    picture = (tmp_path / "speed.svg").read_text()
    assert all(name in picture for name in ("softmax", "outer", "ours", "theirs"))
