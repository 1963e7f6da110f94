"""Each notebook runs without a GPU, and is committed with small, portable outputs."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.name.partition("_")[0]))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def test_all_run_and_print_what_is_committed(tmp_path, monkeypatch):
    """A kernel takes longer to start than most notebooks to run, so they take turns in one."""
    import nbformat

    from notebooks.refresh import run

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    committed, origins = nbformat.v4.new_notebook(), []
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, as_version=4)
        cells = [nbformat.v4.new_code_cell("%reset -f"), *code_cells(notebook)]
        committed.metadata, origins = notebook.metadata, origins + [path.name] * len(cells)
        committed.cells += cells
    for number, cell in enumerate(committed.cells):
        cell.id = str(number)
    nbformat.write(committed, joined := tmp_path / "all.ipynb")
    for name, old, new in zip(origins, committed.cells, run(joined).cells, strict=True):
        assert printed(new) == printed(old), f"Is {name} stale? Run python -m notebooks.refresh."


@each_notebook
def test_is_committed_with_small_outputs_from_one_run(path):
    import nbformat

    text = path.read_text(encoding="utf-8")
    cells = code_cells(nbformat.reads(text, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert len(text) < 300_000
    assert not re.search(r"/(home|root|tmp|work|Users)/|site-packages", text)


def test_the_contents_list_every_notebook_in_order():
    listed = re.findall(r"\]\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
