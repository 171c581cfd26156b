"""What only a fresh process shows: the user's disk cache, and the memory that a loop takes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mini2d

pytestmark = pytest.mark.slow

PROGRAM = """
import numba, numpy as np, mini2d
from mini2d import jit

@numba.njit
def count_pairs(points):
    return len([pair for pair in jit.radius_pairs(points, 1.5)])

@numba.njit(cache=True)
def outer(points):
    return count_pairs(points)

@numba.njit(cache=True, parallel=True)
def total(space, points):
    result = 0.0
    for row in numba.prange(len(points)):
        result += jit.nearest(space, points[row, 0], 3.0)[1]
    return result

points = np.array([[0.0, 0], [1, 0], [2, 0]])
print(outer(points), total(mini2d.Grid(points), points))
print(len(outer.stats.cache_hits), len(total.stats.cache_hits))
"""


def output_of(*command, folder):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    done = subprocess.run(
        [sys.executable, *command], capture_output=True, text=True, cwd=folder, env=environment, timeout=900
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_cached_function_loads_from_disk_until_mini2d_changes(tmp_path):
    package = tmp_path / "mini2d"
    shutil.copytree(Path(mini2d.__file__).parent, package)
    (tmp_path / "program.py").write_text(PROGRAM)
    assert output_of("program.py", folder=tmp_path) == ["2", "9.0", "0", "0"]
    assert output_of("program.py", folder=tmp_path) == ["2", "9.0", "1", "1"]

    # An upgrade that changes what is compiled into the user's function, and no kernel.
    glue = package / "_jit" / "overloads.py"
    glue.write_text(glue.read_text().replace("(math.inf, math.inf, 2)", "(3.0, 3.0, 2)"))
    assert output_of("program.py", folder=tmp_path) == ["3", "9.0", "0", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's unit of memory")
def test_memory_follows_the_points_and_not_the_pairs():
    code = """
import resource, numba, numpy as np
from mini2d import jit

@numba.njit
def count(points):
    total = 0
    for _ in jit.radius_pairs(points, 1.0):
        total += 1
    for _ in jit.overlap_pairs(points):
        total += 1
    return total

count(np.zeros((9, 2)))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(count(np.zeros((10_000, 2))), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    pairs, kilobytes = map(int, output_of("-c", code, folder=Path(mini2d.__file__).parents[1]))
    assert pairs == 10_000 * 9_999
    assert kilobytes < 20_000
