"""Runs the notebooks, or those that are named, and saves them with small outputs."""

import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image

FOLDER = Path(__file__).resolve().parent


def run(path: Path) -> NotebookNode:
    """The notebook with fresh outputs, from this checkout. An error in a cell is raised."""
    return NotebookClient(
        nbformat.read(path, as_version=4),
        resources={"metadata": {"path": FOLDER}},
        coalesce_streams=True,
        record_timing=False,
        store_widget_state=False,
    ).execute(env=os.environ | {"PYTHONPATH": str(FOLDER.parent)})


def shrink(notebook: NotebookNode) -> None:
    """Drop what only this machine or this run could use, and give the pictures a palette."""
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _is_lasting(output)]
            for data in (output.data for output in cell.outputs if "data" in output):
                if "image/png" in data:
                    data["image/png"] = _with_palette(data["image/png"])


def _is_lasting(output: NotebookNode) -> bool:
    is_widget = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
    return not is_widget and output.get("name") != "stderr"


def _with_palette(png: str) -> str:
    image, smaller = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(FOLDER.glob("*.ipynb"))):
        shrink(notebook := run(path))
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
