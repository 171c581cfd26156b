"""The time to the first answer, with a warm and a cold kernel cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from harness import TIE, Row, beside, race

FIRST_PAIRS = "import mini2d; mini2d.overlap_pairs([[0, 0], [0, 0]])"
WARMUP = "import mini2d; mini2d.warmup()"


def python(code, **settings):
    return partial(subprocess.run, [sys.executable, "-c", code], env=os.environ | settings, check=True)


def rows():
    ours, bare = python(FIRST_PAIRS), python("import numba")
    yield beside("first pairs, warm cache", 1 / 3, ours, "import numba", bare, unit="s")
    for case, code, budget in ("first pairs", FIRST_PAIRS, 10), ("warmup()", WARMUP, 90):
        with tempfile.TemporaryDirectory() as empty:
            (cold,) = race(python(code, NUMBA_CACHE_DIR=empty, XDG_CACHE_HOME=empty), laps=1)
        yield Row(f"{case}, cold cache", cold / 1e3, "budget", budget, TIE, "s")
