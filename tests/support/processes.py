"""Fresh interpreters that have a kernel cache of their own."""

import os
import subprocess
import sys
from pathlib import Path

import mini2d

# The cheapest real kernel to compile. It prints [3.0].
TINY_JOB = """
import mini2d, numpy
hits = mini2d.Hits(numpy.array([0, 1], "i8"), numpy.zeros(1, "i8"), 1)
print(hits.sum([3.0]).tolist())
"""
COUNT_COMPILES = """
from mini2d._runtime.kernels import KERNELS
print(sum(len(kernel.stats.cache_misses) for kernel in KERNELS))
"""


def environment(cache, **settings):
    usual = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "MINI2D_"))}
    return (
        usual
        | {
            "NUMBA_CACHE_DIR": str(cache),
            "MINI2D_LAZY": "1",
            "PYTHONPATH": str(Path(mini2d.__file__).parents[1]),
        }
        | settings
    )


def run_python(cache, *arguments, **settings):
    """Its standard output as lines, and its standard error."""
    done = subprocess.run(
        [sys.executable, *arguments],
        env=environment(cache, **settings),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr
