"""The tests collect without the optional packages, so a machine with a GPU needs none of them."""

import ast
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OPTIONAL = {
    *("dask", "distributed", "IPython", "ipywidgets", "matplotlib", "nbclient", "nbformat", "PIL"),
    *("pygraphviz", "tensor_layouts", "typst", "z3"),
}


def imported_on_loading(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_no_test_module_loads_an_optional_package():
    """Import one inside the test that needs it: there it fails if absent, and is not skipped."""
    pending, found = list((ROOT / "tests").rglob("*.py")), []
    seen = set(pending)
    for path in pending:
        for name in imported_on_loading(path):
            found += [f"{path.name}: {name}"] * (name.partition(".")[0] in OPTIONAL)
            local = ROOT / f"{name.replace('.', '/')}.py"
            if not name.startswith("fusersym") and local.exists() and local not in seen:
                seen.add(local)
                pending.append(local)
    assert ROOT / "papers" / "build.py" in seen and not found
