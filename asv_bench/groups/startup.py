"""The time to the first answer, with a warm and a cold kernel cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.startup import FIRST_PAIRS, first_frame
from harness import TIE, Row, beside, race, release


def python(*arguments, **settings):
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)


def cold(*arguments, **settings):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            python(*arguments, NUMBA_CACHE_DIR=empty, XDG_CACHE_HOME=empty, **settings)()

    return run


def rows():
    pairs = f"import mini2d; {FIRST_PAIRS}"
    yield beside(
        "first pairs, warm cache",
        1 / 3,
        python("-c", pairs),
        "import numba",
        python("-c", "import numba"),
        unit="s",
    )
    yield Row("first pairs, cold cache", race(cold("-c", pairs), laps=1)[0] / 1e3, "budget", 10, TIE, "s")
    home = str(Path(release.load().__file__).parents[1])
    ours = cold("-c", "import mini2d" + first_frame(300))
    theirs = cold("-c", "import released as mini2d" + first_frame(300), PYTHONPATH=home)
    yield beside("a small game's first frame, cold cache", 2, ours, "released", theirs, unit="s", laps=1)
    on_all_cores, alone = cold("-m", "mini2d", "warmup"), cold("-c", "import mini2d; mini2d.warmup()")
    yield beside("mini2d warmup, cold cache", TIE, on_all_cores, "warmup()", alone, unit="s", laps=1)
