"""A program's first answers. The scenes are source text, since each needs a fresh process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import TIE, Row, beside, best_times, release, require

FIRST_PAIRS = "mini2d.overlap_pairs([[0, 0], [0, 0]])"


def first_frame(tiles):
    """A step, a slide and a ray on a floor of `tiles`, with a hero and three balls."""
    return f"""
world = mini2d.World(gravity=(0, -10))
world.add_boxes([(x - 5, -1) for x in range({tiles})], (0.5, 0.5), static=True)
hero = world.add_boxes((0, 0.2), (0.4, 0.6))
world.add_circles([(3, 0), (3.5, 0.9), (5, 3)], 0.5)
world.step(1 / 60)
world.move_and_slide(hero, (0.1, -0.1))
world.raycast((0, 1), (1, 0))
"""


class WarmStart:
    timeout = 600

    def setup(self):
        require("World.move_and_slide")
        # Fill the cache.
        exec(self.timeraw_first_frame(), {})
        exec(self.timeraw_first_pairs(), {})

    def timeraw_first_frame(self):
        return "import mini2d" + first_frame(20)

    def timeraw_first_pairs(self):
        return f"import mini2d; {FIRST_PAIRS}"


def python(*arguments, **settings):
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)


def cold(*arguments, **settings):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            python(*arguments, NUMBA_CACHE_DIR=empty, XDG_CACHE_HOME=empty, **settings)()

    return run


def race_warm():
    """With the kernels in the cache."""
    pairs = f"import mini2d; {FIRST_PAIRS}"
    yield beside(
        "first pairs, warm cache",
        1 / 3,
        python("-c", pairs),
        "import numba",
        python("-c", "import numba"),
        unit="s",
    )


def race_cold():
    """With an empty cache, beside a budget and the release."""
    pairs = f"import mini2d; {FIRST_PAIRS}"
    yield Row(
        "first pairs, cold cache", best_times(cold("-c", pairs), laps=1)[0] / 1e3, "budget", 10, TIE, "s"
    )
    home = str(Path(release.load().__file__).parents[1])
    ours = cold("-c", "import mini2d" + first_frame(300))
    theirs = cold("-c", "import released as mini2d" + first_frame(300), PYTHONPATH=home)
    yield beside("a small game's first frame, cold cache", TIE, ours, "released", theirs, unit="s", laps=1)
    on_all_cores, alone = cold("-m", "mini2d", "warmup"), cold("-c", "import mini2d; mini2d.warmup()")
    yield beside("mini2d warmup, cold cache", TIE, on_all_cores, "warmup()", alone, unit="s", laps=1)
