"""The reference and the public names agree, so neither changes by accident."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import fusersym as fs
from fusersym import analysis
from fusersym.cli import main
from fusersym.pytorch.summary import TorchKernels
from tests.foreign.support import cuda
from tests.support import ar, copying

TEXT = (Path(__file__).parent.parent / "docs/reference.md").read_text()
LISTED = defaultdict(dict)
for owner, name, parameters in re.findall(r"`(\w+)\.(\w+)(\(.*?\))?`", TEXT):
    LISTED[owner][name] = parameters or LISTED[owner].get(name)
del LISTED["fusersym"], LISTED["networkx"], LISTED["torch"]


@pytest.fixture(scope="module")
def objects():
    s = copying(fs.sizes("N"), 2).split("y", 0, 4)
    k, derivation = fs.lower(s), fs.derive("i // 4", {"i": (0, 4)})
    proof = k.with_guard("y", True).verify()
    return {
        **{"fs": fs, "t": s.fusion["y"], "fusion": s.fusion, "s": s, "k": k, "f": fs.fuse(abs)},
        **{"derivation": derivation, "step": derivation.steps[0], "report": k.explain()},
        **{"proof": proof, "claim": proof.claims[0], "fault": proof.counterexample},
        **{"domain": s.domain("y"), "axis": s.domain("y").root[0]},
        **{"traffic": k.traffic(N=8), "layout": k.layout("y", N=8)},
        **{"analysis": analysis, "m": fs.index_map("i", {"i": (0, 4)})},
        **{"launch": (launch := k.launch(ar(8, 2))), "argument": launch.arguments[0]},
        "kernels": TorchKernels(),
        "u": cuda("y[i] = 0;"),
        "p": fs.classic_parameters(s.fusion, ar(8, 2)),
    }


def outline(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("owner", LISTED)
def test_what_is_listed_exists_with_those_parameters(objects, owner):
    for name, parameters in LISTED[owner].items():
        found = getattr(objects[owner], name)
        if parameters and owner != "report":
            assert outline(found) == outline(eval(f"lambda {parameters[1:-1]}: 0", {"np": np}))


@pytest.mark.parametrize("owner", ["fs", "t", "fusion", "s", "k", "f", "p", "layout", "m", "u"])
def test_nothing_else_is_public(objects, owner):
    names = fs.__all__ if owner == "fs" else dir(objects[owner])
    assert {name for name in names if not name.startswith("_")} <= LISTED[owner].keys()


@pytest.mark.parametrize("command", ["demo", "simplify", "prove", "check", "explain", "bench"])
def test_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    [row] = re.findall(rf"^\| \[?`{command}\b.*", TEXT, re.M)
    usage = capsys.readouterr().out.split("\n\n")[0]
    assert set(re.findall(r"--\w+", usage)) == set(re.findall(r"--\w+", row))
