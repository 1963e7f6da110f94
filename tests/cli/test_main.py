"""The command line, as a user types it."""

import json
import subprocess
import sys
import threading

import pytest

from fusersym.bench.results import Cell, Results
from fusersym.cli import heartbeat, main
from fusersym.cli.bench import SUITES
from fusersym.errors import FusersymError


def test_the_demo_shows_formulas_and_agrees_with_numpy(capsys, device):
    assert main(["demo", "--device", device]) == 0
    out = capsys.readouterr().out
    assert "schedule(x: float32[M, N], b: float32[N])" in out
    [index_of_b] = [line for line in out.splitlines() if "index of b" in line]
    assert "%" in index_of_b and "N" in index_of_b
    assert "guard" in out
    assert out.count("equals NumPy") == 3


def test_an_error_is_a_message_and_status_1():
    command = [sys.executable, "-m", "fusersym", "simplify", "(4*i +"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("fusersym simplify: ")
    assert "Traceback" not in done.stderr


def test_bench_refuses_a_bad_suite_or_path_before_it_measures(capsys, tmp_path):
    assert main(["bench", "tpu"]) == 1
    assert "no suite 'tpu'" in capsys.readouterr().err
    assert main(["bench", "cpu", "--json", str(tmp_path / "absent" / "figures.json")]) == 1
    assert "Cannot write" in capsys.readouterr().err


def test_bench_saves_the_suites_that_follow_a_broken_one(capsys, monkeypatch, tmp_path):
    def broken(options):
        raise FusersymError("No such hardware.")

    def echo(options):
        assert options.peers == []
        return Results("a table", {w.name: {"ours": Cell(2.0, 1.0)} for w in options.workloads})

    monkeypatch.setitem(SUITES, "broken", broken)
    monkeypatch.setitem(SUITES, "echo", echo)
    path = tmp_path / "figures.json"
    assert main(["bench", "broken", "echo", "--only", "outer", "--peers", "--json", str(path)]) == 1
    out, err = capsys.readouterr()
    assert "## echo\n\na table" in out and "No such hardware." in err
    figures = json.loads(path.read_text())
    assert figures["cores"] >= 1 and "numba" in figures["versions"]
    assert figures["suites"]["echo"]["cells"]["outer"]["ours"]["speed"] == 0.5


@pytest.mark.parametrize(("status", "exit_status"), [("unsupported", 0), ("wrong", 1)])
def test_bench_fails_on_a_wrong_result_but_not_on_a_refusal(monkeypatch, status, exit_status):
    monkeypatch.setitem(SUITES, "one", lambda _: Results("", {"a": {"b": Cell(status=status)}}))
    assert main(["bench", "one"]) == exit_status


def test_a_long_command_shows_progress_on_stderr(capsys, monkeypatch):
    def waiting(options):
        assert shown.wait(60)
        return Results("a table")

    shown, show = threading.Event(), heartbeat.progress
    monkeypatch.setattr(heartbeat, "SECONDS", 0.001)
    monkeypatch.setattr(heartbeat, "progress", lambda line: show(line) or shown.set())
    monkeypatch.setitem(SUITES, "waiting", waiting)
    assert main(["bench", "waiting"]) == 0
    out, err = capsys.readouterr()
    assert "Running the waiting suite" in err and "fusersym bench: working, " in err
    assert "working" not in out and "\r" not in err


def test_importing_loads_no_optional_library():
    script = "import sys, fusersym, fusersym.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    optional = "torch cupy cuda numba_cuda z3 matplotlib pygraphviz ipywidgets IPython dask"
    assert not {name.partition(".")[0] for name in loaded} & set(optional.split())
    assert "numba.cuda" not in loaded
