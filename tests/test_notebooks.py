"""Every notebook runs with `jupyter execute`, in an empty folder, under this interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mini2d

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

TIME_LIMIT = 900  # seconds for a notebook, which may have to compile its kernels on a busy machine
NEEDS_ONLY_THE_WHEEL = f"""
sys.path.append({str(Path(__file__).parent / "support")!r})
import kernel_guard; kernel_guard.check_this_process()
"""
MOVE_THE_SLIDER = "before = bytes(picture.value); slider.index += 1; assert bytes(picture.value) != before"


@each_notebook
def test_notebook_is_stored_with_its_pictures_and_is_small(path):
    notebook = json.loads(path.read_text(encoding="utf-8"))
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2, "run notebooks/refresh.py"
    assert "widgets" not in notebook["metadata"] and path.stat().st_size < 400_000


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
def test_notebook_runs(path, kernel_name, tmp_path, is_guarding_kernels):
    import nbformat

    notebook, copy = nbformat.read(path, as_version=4), tmp_path / path.name
    checks = [f"import sys; assert (sys.prefix, mini2d.__file__) == {(sys.prefix, mini2d.__file__)!r}"]
    if any("ipywidgets" in cell.source for cell in notebook.cells):
        checks.append(MOVE_THE_SLIDER)
    if is_guarding_kernels:
        checks.append(NEEDS_ONLY_THE_WHEEL)
    notebook.cells += map(nbformat.v4.new_code_cell, checks)
    nbformat.write(notebook, copy)

    command = [sys.executable, "-m", "jupyter", "execute", "--inplace", f"--kernel_name={kernel_name}", copy]
    subprocess.run(command, check=True, timeout=TIME_LIMIT)

    notebook = nbformat.read(copy, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2

    # nbclient answers an Output widget on the channel where it awaits the cell's reply, and may then miss
    # that reply for good. It happens only now and then, so the widget itself is refused.
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    assert "OutputModel" not in [widget["model_name"] for widget in widgets.get("state", {}).values()]
