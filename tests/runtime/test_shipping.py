"""Bundles, the build of a wheel, `mini2d warmup` and a real PyInstaller build.

To be quick, they work on a copy of the project whose warm-up has only its cheapest stage.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numba
import pytest
from processes import COUNT_COMPILES, TINY_JOB, environment, run_python

import mini2d
from mini2d._cli import main
from mini2d._runtime import cache
from mini2d._runtime.cache import BASELINES, baselines_within

CLONE = Path(__file__).parents[2]
GAME = f"""{TINY_JOB}
for name in [*mini2d.__all__, "io", "scenes"]:  # each is imported by a computed name
    getattr(mini2d, name)
{COUNT_COMPILES}"""
# Only to keep the build quick.
UNUSED = "scipy matplotlib PIL pandas dask distributed IPython pygame tkinter setuptools pytest yaml jinja2"


def append(file, text):
    file.write_text(f"{file.read_text(encoding='utf-8')}\n{text}\n", encoding="utf-8")


def build_wheel(folder, stages='{"results": _results}', **settings):
    """Returns the wheel, and what its build printed."""
    pytest.importorskip("setuptools", minversion="77")
    project = folder / "project"
    shutil.copytree(CLONE / "mini2d", project / "mini2d", ignore=shutil.ignore_patterns("kernels", "*.pyc"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CLONE / name, project)
    append(project / "mini2d" / "_startup" / "warmup.py", f"STAGES = {stages}")
    command = [sys.executable, "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')"]
    settings = environment(folder / "cache", PYTHONPATH="", **settings)
    done = subprocess.run(command, cwd=project, env=settings, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    (wheel,) = (project / "dist").iterdir()
    return wheel, done.stdout + done.stderr


def unpack(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("build"), NUMBA_OPT="1")[0]  # the build drops that setting


@pytest.fixture
def site(wheel, tmp_path):
    return unpack(wheel, tmp_path / "site")


def tiny_job(site, *options, **settings):
    """Whether it compiled anything, and its standard error."""
    script = site.parent / "job.py"
    script.write_text(TINY_JOB + COUNT_COMPILES)
    (answer, compiles), err = run_python(
        site.parent / "cache", *options, script, PYTHONPATH=str(site), **settings
    )
    assert answer == "[3.0]"
    return compiles != "0", err


def edit_manifest(site, **toolchain):
    (file,) = site.glob("mini2d/kernels/*/manifest.json")
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps(manifest | {"toolchain": manifest["toolchain"] | toolchain}))


@pytest.mark.slow
def test_a_wheel_is_tagged_and_compiles_nothing(wheel, site):
    python, _, platform = wheel.stem.split("-")[2:]
    assert wheel.name.startswith(f"mini2d-{mini2d.__version__}-")
    assert python == f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert platform.split("_")[0] == sysconfig.get_platform().split("-")[0]
    assert tiny_job(site) == tiny_job(site, "-OO") == (False, "")
    assert not (site.parent / "cache").exists()


@pytest.mark.slow
def test_an_edit_to_an_installed_file_compiles_only_the_kernels_that_it_changes(site):
    append(site / "mini2d" / "scenes.py", "# a comment")
    assert tiny_job(site) == (False, "")
    append(site / "mini2d" / "_runtime" / "compiler.py", "CHANGED = True")
    has_compiled, err = tiny_job(site)
    assert has_compiled and "source files" in err


@pytest.mark.slow
def test_kernels_that_do_not_fit_are_compiled_once_with_a_notice(site):
    has_compiled, err = tiny_job(site, NUMBA_OPT="1")
    assert has_compiled and err.count("\n") == 1 and "NUMBA_OPT" in err and "`mini2d warmup`" in err
    assert tiny_job(site, NUMBA_OPT="1") == (False, "")


@pytest.mark.slow
def test_the_notice_names_another_numba_and_an_older_processor(site, monkeypatch):
    monkeypatch.setattr(cache, "BUNDLE", site / "mini2d" / "kernels")
    monkeypatch.setattr(cache, "_manifests", cache._manifests.__wrapped__)
    edit_manifest(site, numba="0.1")
    assert f"numba 0.1, and this is {numba.__version__}" in cache.bundle_misfit()
    monkeypatch.setattr(cache, "usable_processors", lambda: {"pentium4": "+sse2"})
    (baseline,) = cache.BUNDLE.iterdir()
    assert f"{baseline.name} processors" in cache.bundle_misfit()


@pytest.mark.parametrize(("quiet", "lines"), [("", 1), ("0", 1), ("1", 0)])
def test_the_notice_comes_once_unless_it_is_hidden(quiet, lines, monkeypatch, capsys):
    monkeypatch.setattr(cache, "_is_notice_due", True)
    monkeypatch.setenv("MINI2D_QUIET", quiet)
    cache.announce_compile()
    cache.announce_compile()
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), err.count("MINI2D_QUIET")) == ("", lines, lines)


def test_a_program_without_standard_error_goes_on(monkeypatch):
    monkeypatch.setattr(cache, "_is_notice_due", True)
    monkeypatch.delenv("MINI2D_QUIET")
    monkeypatch.setattr(sys, "stderr", None)
    cache.announce_compile()
    assert not cache._is_notice_due


@pytest.mark.slow
def test_a_build_that_fails_to_compile_says_so_and_gives_a_working_package(tmp_path):
    wheel, log = build_wheel(tmp_path, stages='{"broken": lambda: 1 / 0}')
    assert "ZeroDivisionError" in log and "could not be compiled" in log
    has_compiled, err = tiny_job(unpack(wheel, tmp_path / "site"))
    assert has_compiled and "none came with this install" in err


@pytest.mark.slow
def test_a_build_can_skip_the_kernels(tmp_path):
    wheel, _ = build_wheel(tmp_path, MINI2D_SKIP_KERNELS="1")
    assert wheel.name.endswith("py3-none-any.whl")
    assert not (unpack(wheel, tmp_path / "site") / "mini2d" / "kernels").exists()


def test_the_build_compiles_with_the_numba_that_the_package_asks_for():
    tomllib = pytest.importorskip("tomllib")
    settings = tomllib.loads((CLONE / "pyproject.toml").read_text(encoding="utf-8"))
    (numba_range,) = (each for each in settings["project"]["dependencies"] if each.startswith("numba"))
    assert numba_range in settings["build-system"]["requires"] and "<=" in numba_range


@pytest.mark.slow
def test_the_command_shows_progress_and_leaves_nothing_to_compile(tmp_path):
    out, err = run_python(tmp_path, "-m", "mini2d", "warmup", "results")
    assert str(tmp_path) in out[0] and "Kernels" in err and "results" in err
    assert run_python(tmp_path, "-c", TINY_JOB + COUNT_COMPILES)[0] == ["[3.0]", "0"]


@pytest.mark.slow
def test_a_bundle_gains_a_folder_for_another_processor(site):
    arguments = "warmup", "--bundle", site / "mini2d" / "kernels", "--cpu", "generic"
    script = site.parent / "command.py"  # `-m mini2d` would find the clone, in the working folder
    script.write_text("from mini2d._cli import main\nif __name__ == '__main__':\n    exit(main())")
    run_python(site.parent / "cache", script, *arguments, PYTHONPATH=str(site))
    assert tiny_job(site, NUMBA_CPU_NAME="generic") == tiny_job(site) == (False, "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["everything"], "give some of"),
        (["--cpu", "generic"], "--bundle"),
        (["--cpu", "z80", "--bundle", "unused"], "generic"),
    ],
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
def test_a_frozen_game_carries_the_kernels_and_else_compiles_once(site, tmp_path):
    pytest.importorskip("PyInstaller")
    own_cache, elsewhere = tmp_path / "cache", tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "game.py").write_text(GAME)
    command = [sys.executable, "-m", "PyInstaller", "game.py"]
    command += [f"--exclude-module={name}" for name in UNUSED.split()]
    settings = environment(own_cache, PYTHONPATH=str(site), PYINSTALLER_CONFIG_DIR=str(tmp_path / "config"))
    built = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=1200)
    assert built.returncode == 0, built.stderr

    def compiles(folder, **more):
        game = tmp_path / "dist" / "game" / ("game.exe" if os.name == "nt" else "game")
        settings = environment(own_cache, PYTHONPATH="", MINI2D_QUIET="1", **more)
        done = subprocess.run([game], cwd=folder, env=settings, capture_output=True, text=True, timeout=300)
        assert (done.stdout.split()[:1], done.stderr) == (["[3.0]"], "")
        return done.stdout.split()[1] != "0"

    assert not compiles(elsewhere) and not own_cache.exists()
    assert [compiles(tmp_path, NUMBA_OPT="1"), compiles(elsewhere, NUMBA_OPT="1")] == [True, False]
