"""`mini2d warmup`, its bundles, and a real PyInstaller build."""

import os
import subprocess
import sys

import pytest
from processes import COUNT_COMPILES, TINY_JOB, environment, run_python

from mini2d._cli import main
from mini2d._runtime.cache import BASELINES, baselines_within

GAME = f"""{TINY_JOB}
for name in [*mini2d.__all__, "io", "scenes"]:  # each is imported by a computed name
    getattr(mini2d, name)
{COUNT_COMPILES}"""
# Only to keep the build quick.
UNUSED = "scipy matplotlib PIL pandas dask distributed IPython pygame tkinter setuptools pytest yaml jinja2"


@pytest.mark.slow
def test_the_command_shows_progress_and_leaves_nothing_to_compile(tmp_path):
    out, err = run_python(tmp_path, "-m", "mini2d", "warmup", "results")
    assert str(tmp_path) in out[0] and "Kernels" in err and "results" in err
    assert run_python(tmp_path, "-c", TINY_JOB + COUNT_COMPILES)[0] == ["[3.0]", "0"]


@pytest.mark.parametrize(
    ("arguments", "words"), [(["everything"], "steps, pairs"), (["--cpu", "generic"], "--bundle")]
)
def test_bad_arguments_are_named(arguments, words, capsys):
    assert main(["warmup", *arguments]) == 1
    assert words in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_is_refused_at_once(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "file"))
    assert main(["warmup"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_a_baseline_fits_only_a_processor_with_all_its_features():
    newest = BASELINES["x86-64-v3"]
    assert baselines_within(newest + ",-avx512f") == ["x86-64-v3", "x86-64-v2", "generic"]
    assert baselines_within(newest.replace("+avx2", "-avx2")) == ["x86-64-v2", "generic"]
    assert baselines_within("+neon") == baselines_within("") == ["generic"]


@pytest.mark.slow
def test_a_frozen_game_uses_its_bundle_where_that_fits_and_else_compiles_once(tmp_path):
    pytest.importorskip("PyInstaller")
    cache, elsewhere = tmp_path / "cache", tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "game.py").write_text(GAME)
    run_python(cache, "-m", "mini2d", "warmup", "results", "--bundle", tmp_path / "kernels")
    command = [sys.executable, "-m", "PyInstaller", "game.py", "--add-data", "kernels:mini2d/kernels"]
    command += [f"--exclude-module={name}" for name in UNUSED.split()]
    settings = environment(cache, PYINSTALLER_CONFIG_DIR=str(tmp_path / "config"))
    built = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=1200)
    assert built.returncode == 0, built.stderr

    def compiles(folder, **more):
        game = tmp_path / "dist" / "game" / ("game.exe" if os.name == "nt" else "game")
        settings = environment(cache, PYTHONPATH="", **more)
        done = subprocess.run([game], cwd=folder, env=settings, capture_output=True, text=True, timeout=300)
        assert (done.stdout.split()[:1], done.stderr) == (["[3.0]"], "")
        return done.stdout.split()[1] != "0"

    assert not compiles(elsewhere) and not cache.exists()
    (baseline,) = (tmp_path / "kernels").iterdir()
    misfit = {"NUMBA_OPT": "1"} if baseline.name == "generic" else {"NUMBA_CPU_NAME": "generic"}
    assert [compiles(tmp_path, **misfit), compiles(elsewhere, **misfit)] == [True, False]
