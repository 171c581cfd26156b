"""Runs notebooks and stores them with their outputs: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

import mini2d


def shrunk(encoded):
    """A PNG in 64 colours, and no wider than a page."""
    image, smaller = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), io.BytesIO()
    image.thumbnail((850, 850))
    image.quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=2).save(smaller, "PNG", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def is_kept(output):
    """Widgets need a live kernel, and standard error speaks of the machine."""
    is_widget = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
    return not is_widget and output.get("name") != "stderr"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
        NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_kept, cell.outputs))
            for data in (output.data for output in cell.outputs if "image/png" in output.get("data", {})):
                data["image/png"] = shrunk(data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    mini2d.warmup()  # or the notebooks would time the compiler
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        refresh(path)
