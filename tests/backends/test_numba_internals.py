"""Numba's private parts are used in one folder, and are as that folder takes them to be."""

import ast
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from numba.core import compiler

import fusersym
from fusersym.backends.numba_internals import compiling

PACKAGE = Path(fusersym.__file__).parent
CHECKED = {"numba": (0, 68), "numba-cuda": (0, 30)}
ADVICE = (
    "fusersym/backends/numba_internals uses private parts of {}, and was checked only against "
    "{}.{}. Compare it with the new release's source, run tests/backends and "
    "tests/lowering/test_machine_code.py, and then raise CHECKED and pyproject.toml's ceiling."
)
PUBLIC = re.compile(r"numba(\.(config|from_dtype|types|extending\.\w+))?")


@pytest.mark.parametrize("package", CHECKED)
def test_only_the_checked_release_is_admitted_and_installed(package):
    major, minor = CHECKED[package]
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    lists = project["dependencies"], *project["optional-dependencies"].values()
    found = (re.fullmatch(rf"{package}(\[\w+\])?([<>=].*)", x) for xs in lists for x in xs)
    assert {x[2] for x in found if x} == {f">={major}.{minor},<{major}.{minor + 1}"}
    pytest.importorskip(package.replace("-", "_"))
    assert version(package).startswith(f"{major}.{minor}."), ADVICE.format(package, major, minor)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_other_module_imports_a_private_part():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "numba_internals"]
    used = {(x, path.name) for path in paths for x in imported(path) if x.split(".")[0] == "numba"}
    assert used and not [pair for pair in used if not PUBLIC.fullmatch(pair[0])]


def test_what_is_named_in_a_string_or_overridden_exists():
    """Nothing else would fail if numba renamed one of these: the code would only be worse."""
    pytest.importorskip("numba_cuda")
    compiling.import_cuda()
    from fusersym.backends.numba_internals import cuda

    common = {"no_compile", "no_cpython_wrapper", "no_cfunc_wrapper", "error_model"}
    assert common | {"noalias", "dbg_optnone"} <= set(compiler.Flags.options)
    assert common | {"compute_capability"} <= set(cuda.compiler.CUDAFlags.options)
    assert hasattr(cuda.lowering.CUDALower, "_find_singly_assigned_variable")
    assert hasattr(cuda.compiler.CUDANativeLowering, "lowering_class")
