"""Every notebook runs from top to bottom, in an empty folder, under this interpreter."""

import json
import os
import sys
from pathlib import Path

import pytest

import mini2d

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_notebook_is_stored_without_outputs(path):
    notebook = json.loads(path.read_text(encoding="utf-8"))
    assert "widgets" not in notebook["metadata"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook["cells"])


@pytest.fixture
def kernel_name(tmp_path, monkeypatch):
    """A kernel of our own: the one installed as python3 may belong to another environment."""
    for tool in ("nbclient", "ipykernel", "ipywidgets", "distributed", "matplotlib"):
        pytest.importorskip(tool)
    folder = tmp_path / "jupyter" / "kernels" / "mini2d-test"
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": folder.name, "language": "python"}
    (folder / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(Path(mini2d.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    return folder.name


@each_notebook
def test_notebook_runs(path, kernel_name, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    check = f"import sys; assert (sys.prefix, mini2d.__file__) == {(sys.prefix, mini2d.__file__)!r}"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.execute(notebook, cwd=tmp_path, kernel_name=kernel_name, timeout=900)

    # An error under a slider does not stop its cell: it goes to the widget.
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    holders = [*notebook.cells, *(widget["state"] for widget in widgets.get("state", {}).values())]
    outputs = [output for holder in holders for output in holder.get("outputs", [])]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
