"""The kernel cache, tried on a small package of its own in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mini2d
from mini2d._runtime.cache import MOST_BYTES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved through XDG_CACHE_HOME"),
]

ENTRY = """
from mini2d._runtime.kernels import kernel, part
from typing import NamedTuple
from mini2d._runtime.structs import Struct, struct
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

def checked(x):
    if x < 0:
        raise ValueError("too small")
    return answer(x)

@struct
class Inner(Struct):
    a: int
    b: int

@struct
class Outer(Struct):
    inner: Inner

class Pair(NamedTuple):
    left: int
    right: int

@kernel
def fields(outer, pair):
    return 10 * outer.inner.a + pair.left
"""
MIDDLE = """
from mini2d._runtime.kernels import part
from toy import constants

@part
def doubled(x):
    '''Twice, and a bit.'''
    return 2 * x + constants.OFFSET + constants.TABLE[1]
"""
CONSTANTS = "import numpy\nOFFSET = 0\nTABLE = numpy.array([0, 0])\nLIMIT = 9"
REPORT = "from toy.entry import *; print(answer(5), len(answer.stats.cache_hits))"


@pytest.fixture
def toy(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, text in {"__init__": "", "entry": ENTRY, "middle": MIDDLE, "constants": CONSTANTS}.items():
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


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_an_edit_two_imports_away_is_seen_and_nothing_is_left_in_the_package(toy):
    assert [run(toy), run(toy)] == ["10 0", "10 1"]
    for file, old, new, expected in [
        ("constants.py", "OFFSET = 0", "OFFSET = 7", "17 0"),
        ("constants.py", "[0, 0]", "[0, 100]", "117 0"),
        ("middle.py", "2 * x", "3 * x", "122 0"),
    ]:
        replace(toy / file, old, new)
        assert run(toy) == expected
    assert {file.suffix for file in toy.rglob("*")} == {".py"}


def test_edits_to_python_only_code_compile_nothing(toy):
    assert run(toy) == "10 0"
    replace(toy / "entry.py", "too small", "x is negative; give 0 or more")
    replace(toy / "entry.py", "@kernel\ndef answer", "import os  # moves every line\n\n@kernel\ndef answer")
    replace(toy / "middle.py", "Twice, and a bit.", "Reworded.")
    replace(toy / "constants.py", "LIMIT = 9", "LIMIT = 10")
    assert run(toy, PYTHONHASHSEED="7") == "10 1"


def test_fields_that_change_places_are_seen(toy):
    code = "from toy.entry import *; print(fields(Outer(inner=Inner(a=1, b=2)), Pair(left=3, right=4)))"
    assert run(toy, code) == "13"
    replace(toy / "entry.py", "a: int\n    b: int", "b: int\n    a: int")
    assert run(toy, code) == "13"
    replace(toy / "entry.py", "left: int\n    right: int", "right: int\n    left: int")
    assert run(toy, code) == "13"


def test_an_optimised_python_and_another_numpy_compile_nothing(toy):
    assert run(toy) == "10 0"
    other = "import numba, numpy, sys; numpy.__version__ += '1'; "
    other += "sys.version_info = (*sys.version_info[:2], 99); "
    assert run(toy, other + REPORT, PYTHONOPTIMIZE="1") == "10 1"


def test_other_users_can_read_it(toy):
    run(toy, "import os; os.umask(0o022); " + REPORT, NUMBA_CACHE_DIR=str(toy.parent / "shared"))
    (file,) = (toy.parent / "shared" / "mini2d").iterdir()
    assert [path.stat().st_mode & 0o777 for path in (file, *file.parents[:2])] == [0o644, 0o755, 0o755]


def test_settings_that_change_code_have_entries_of_their_own(toy):
    assert [run(toy, NUMBA_OPT="0"), run(toy), run(toy, NUMBA_OPT="0")] == ["10 0", "10 0", "10 1"]


def test_a_full_cache_drops_what_has_gone_unused_for_longest(toy):
    run(toy)
    (used,) = (toy.parent / "home" / "mini2d").iterdir()
    os.utime(used, (0, 0))
    old, recent, draft, foreign = (used.with_name(name) for name in ("a.nbc", "b.nbc", "c.tmp", "notes.txt"))
    for time, file in enumerate([foreign, draft, old, recent], 1):
        with file.open("wb") as opened:
            opened.truncate(MOST_BYTES * 2 // 3)
        os.utime(file, (time, time))
    run(toy, "from toy.entry import *; answer(5); first(5)")
    assert [file.exists() for file in (used, recent, old, draft, foreign)] == [True, True, False, False, True]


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
