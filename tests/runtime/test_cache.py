"""The kernel cache, tried on a small package of its own in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mini2d

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved through XDG_CACHE_HOME"),
]

ENTRY = """
from mini2d._runtime.compile import kernel, part
from toy.middle import (
    doubled,
)

@kernel
def answer(x):
    return doubled(x)

@kernel
def twice(x):
    return answer(answer(x))

@part
def plus_one(x):
    return x + 1

def kernel_around(part):
    @kernel
    def around(x):
        return part(x)
    return around

first, second = kernel_around(doubled), kernel_around(plus_one)
"""
MIDDLE = """
from mini2d._runtime.compile import part
from toy import constants

@part
def doubled(x):
    return 2 * x + constants.OFFSET
"""
REPORT = "from toy.entry import *; print(answer(5), len(answer.stats.cache_hits))"


@pytest.fixture
def toy(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, text in {"__init__": "", "entry": ENTRY, "middle": MIDDLE, "constants": "OFFSET = 0"}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def start(toy, code=REPORT, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(toy.parent), str(Path(mini2d.__file__).parents[1])])
    environment["XDG_CACHE_HOME"] = str(toy.parent / "home")
    command = [sys.executable, "-B", "-c", code]
    return subprocess.Popen(command, env=environment | settings, stdout=subprocess.PIPE, text=True)


def run(toy, code=REPORT, **settings):
    return start(toy, code, **settings).communicate()[0].strip()


def test_an_edit_two_imports_away_is_seen_and_nothing_is_left_in_the_package(toy):
    assert [run(toy), run(toy)] == ["10 0", "10 1"]
    (toy / "constants.py").write_text("OFFSET = 7")
    assert run(toy) == "17 0"
    assert {file.suffix for file in toy.rglob("*")} == {".py"}


def test_the_same_code_in_another_place_compiles_nothing(toy, tmp_path):
    assert run(toy) == "10 0"
    twin = shutil.copytree(toy, tmp_path / "elsewhere" / "toy")
    assert run(twin, XDG_CACHE_HOME=str(tmp_path / "home")) == "10 1"


def test_a_kernel_that_calls_another_is_loaded_with_it(toy):
    code = (
        "from toy.entry import *; print(twice(5), len(twice.stats.cache_hits), len(answer.stats.cache_hits))"
    )
    assert [run(toy, code), run(toy, code)] == ["20 0 0", "20 1 1"]


def test_closures_do_not_share_a_cache_entry(toy):
    assert run(toy, "from toy.entry import *; print(first(5))") == "10"
    code = "from toy.entry import *; print(second(5), first(5), len(first.stats.cache_hits))"
    assert run(toy, code) == "6 10 1"


def test_racing_processes_leave_one_good_file_and_a_damaged_one_is_rebuilt(toy):
    racers = [start(toy) for _ in range(3)]
    assert [racer.communicate()[0].split()[0] for racer in racers] == ["10"] * 3
    (file,) = (toy.parent / "home" / "mini2d").iterdir()
    assert run(toy) == "10 1"
    file.write_bytes(file.read_bytes()[:-100])
    assert run(toy) == "10 0"


def test_with_no_writable_folder_each_process_compiles(toy):
    (toy.parent / "home").write_text("a file in the way blocks even root")
    assert [run(toy), run(toy)] == ["10 0", "10 0"]
